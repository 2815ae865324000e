"""The unprivileged user that runs the change's code when Gatekeeper is root."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class User:
    uid: int = 65534
    gid: int = 65534


@contextlib.contextmanager
def acting_as(user: User | None) -> Iterator[None]:
    """Give this thread only `user`'s rights to files.

    The change's code can swap any file that it owns for a link to a secret, so root never opens one as root.
    """
    if user is None:
        yield
        return
    import ctypes

    libc = ctypes.CDLL(None)
    gid, uid = libc.setfsgid(user.gid), libc.setfsuid(user.uid)
    try:
        yield
    finally:
        libc.setfsuid(uid)
        libc.setfsgid(gid)
