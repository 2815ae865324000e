"""Tells which files of a folder were opened, by any process in any language. It needs Linux's inotify."""

from __future__ import annotations

import contextlib
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

# From linux/inotify.h.
_OPEN, _QUEUE_OVERFLOW, _IS_FOLDER = 0x20, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, a mask, a cookie, and the length of the name that follows
_MOST_FOLDERS = 2000  # each takes one of the user's watches, of which old kernels allow 8,192


@dataclass
class Watch:
    descriptor: int = -1
    folders: dict[int, str] = field(default_factory=dict)
    is_complete: bool = False

    def take(self) -> set[str] | None:
        """The files that were opened since the last call, by their paths in the folder. None if some may be missing."""
        found = set()
        with contextlib.suppress(BlockingIOError):
            while self.is_complete:
                data, at = os.read(self.descriptor, 2**16), 0
                while at < len(data):
                    watch, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    self.is_complete &= not mask & _QUEUE_OVERFLOW
                    if mask & _OPEN and not mask & _IS_FOLDER:
                        found.add(os.path.join(self.folders[watch], os.fsdecode(data[at - length : at].rstrip(b"\0"))))
        return found if self.is_complete else None


@contextlib.contextmanager
def watching(root: Path, folders: Iterable[str]) -> Iterator[Watch]:
    """Watch the files directly in these folders of `root`. One that does not exist is left out."""
    import ctypes

    wanted, libc = [folder for folder in folders if (root / folder).is_dir()], ctypes.CDLL(None)
    can_watch = sys.platform == "linux" and len(wanted) <= _MOST_FOLDERS
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if can_watch else -1
    if descriptor < 0:
        yield Watch()
        return
    try:
        watches = {libc.inotify_add_watch(descriptor, os.fsencode(root / folder), _OPEN): folder for folder in wanted}
        yield Watch(descriptor, watches, is_complete=-1 not in watches)
    finally:
        os.close(descriptor)
