"""The unprivileged user that runs the change's code when Gatekeeper is root."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class User:
    uid: int = 65534
    gid: int = 65534
    reads_all: bool = False  # may read any file, for an interpreter that is kept where only root can reach it
    groups: tuple[int, ...] = ()  # more groups, such as the one that may use Docker

    def launch(self, args: Sequence[str | Path]) -> tuple[Sequence[str | Path], dict[str, Any]]:
        """The command, and the arguments of Popen, that run `args` as this user."""
        if not self.reads_all:
            return args, {"user": self.uid, "group": self.gid, "extra_groups": list(self.groups)}
        groups = f"--groups={','.join(map(str, self.groups))}" if self.groups else "--clear-groups"
        ids = (f"--reuid={self.uid}", f"--regid={self.gid}", groups)
        right = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", "--securebits=+no_setuid_fixup")
        return (shutil.which("setpriv", path=os.defpath) or "setpriv", *ids, *right, "--", *args), {}

    def can_enter(self, folder: Path) -> bool:
        with acting_as(self):
            return self.reads_all or os.path.exists(f"{folder}/.")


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
