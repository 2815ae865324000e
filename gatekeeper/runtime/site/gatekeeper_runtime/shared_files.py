"""Keeps one fork from passing state to the next through the files that collection opened or wrote.

A fork gets its own copy of memory, but not of those files, nor of the positions in them. If a module empties its
database as it is imported, each new process starts with an empty one, and only the first fork does.
"""

from __future__ import annotations

import _socket
import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from typing import Any

from . import copy_on_write
from .paths import COPY, inside

_DESCRIPTORS = "/proc/self/fd"
_Identity = tuple[int, int]  # of a file: its device and its inode


class SharedFiles:
    """The state of those files at one moment. Linux only."""

    def __init__(self, config: Any) -> None:
        never_read = set(_captured_output(config))
        self._positions: dict[int, int] = {}  # by descriptor
        self.has_connection = False  # to a server, whose state cannot be seen
        paths = []
        for descriptor, status in _open_descriptors():
            if stat.S_ISSOCK(status.st_mode):
                self.has_connection |= _has_a_named_peer(descriptor)
            elif stat.S_ISDIR(status.st_mode):  # as `os.scandir` holds
                with contextlib.suppress(OSError):  # one that was opened only as a path has no position
                    self._positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
            elif stat.S_ISREG(status.st_mode) and _identity(status) not in never_read:
                access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
                if access == os.O_WRONLY:  # a log
                    never_read.add(_identity(status))
                    continue
                self._positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
                if access == os.O_RDWR:
                    paths.append(f"{_DESCRIPTORS}/{descriptor}")
        for path in copy_on_write.written:
            with contextlib.suppress(OSError):
                is_tidied = os.path.isdir(path) and inside(path, COPY)  # each job removes what earlier ones made there
                if not is_tidied and _identity(os.stat(path)) not in never_read:
                    paths.append(path)
        self._contents = {path: _sign_of_contents(path) for path in paths}

    def rewind(self) -> bool:
        """Go back to the old positions. Returns whether the files are as they were, so that a fork may run."""
        for descriptor, position in self._positions.items():
            os.lseek(descriptor, position, os.SEEK_SET)
        return all(_sign_of_contents(path) == before for path, before in self._contents.items())


def _open_descriptors() -> Iterator[tuple[int, os.stat_result]]:
    for descriptor in map(int, os.listdir(_DESCRIPTORS)):
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            yield descriptor, os.fstat(descriptor)


def _captured_output(config: Any) -> list[_Identity]:
    """The files in which pytest collects what a test prints."""
    capture = config.pluginmanager.get_plugin("capturemanager")
    if capture is None:
        return []
    capture.resume_global_capture()
    try:
        return [_identity(os.fstat(descriptor)) for descriptor in (1, 2)]
    finally:
        capture.suspend_global_capture()


def _has_a_named_peer(descriptor: int) -> bool:
    """False for a socket that only listens, and for one of a pair, as an event loop has."""
    with contextlib.suppress(OSError), contextlib.closing(_socket.socket(fileno=os.dup(descriptor))) as connection:
        return bool(connection.getpeername())
    return False


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino


def _sign_of_contents(path: str) -> object:
    try:
        status = os.stat(path)
        return sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_mtime_ns)
    except OSError:
        return None
