"""Lets an experiment write to paths that are only linked into its copy or its scratch home folder.

Just before Python writes through such a link, the link is replaced by a copy. This module also logs the writes that
the sandbox is about to deny. Denying them is the kernel's job; this module does it only where the kernel cannot, as for
`chmod`, or on a machine with no sandbox.
"""

from __future__ import annotations

import errno
import os
import sys
from _thread import get_ident

from . import fixed_paths
from .paths import COPY, inside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Record = Callable[..., None]  # takes the name of a type in `events`, then its fields

_WRITABLE = [os.path.realpath(path) for path in os.environ.get("GATEKEEPER_WRITABLE", "").split(os.pathsep) if path]
_KERNEL_DENIES_WRITES = "kernel" in os.environ.get("GATEKEEPER_SANDBOX", "").split()
_HOME = os.environ.get("HOME", "")
_FOLDERS_WITH_LINKS = [COPY, _HOME] if os.path.realpath(_HOME) in _WRITABLE else [COPY]
_MOST_BYTES_COPIED = 2**30  # a write to a larger file stays denied


class _PathArgument:
    """Where an audit event's arguments hold a path. No NamedTuple, since typing is slow to import."""

    def __init__(self, at: int, dir_fd_at: int | None = None, follows_link: bool = True) -> None:
        self.at = at
        self.dir_fd_at = dir_fd_at
        self.follows_link = follows_link  # if the path itself is a link, the call acts on what it leads to


# For each audit event, the paths that it writes to.
_WRITTEN_PATHS = {
    "open": [_PathArgument(0)],
    "sqlite3.connect": [_PathArgument(0)],
    "shutil.rmtree": [_PathArgument(0, dir_fd_at=1)],
    "os.truncate": [_PathArgument(0)],
    "os.chmod": [_PathArgument(0, dir_fd_at=2)],
    "os.chown": [_PathArgument(0, dir_fd_at=3)],
    "os.utime": [_PathArgument(0, dir_fd_at=3)],
    "os.rmdir": [_PathArgument(0, dir_fd_at=1)],
    "os.mkdir": [_PathArgument(0, dir_fd_at=2, follows_link=False)],
    "os.remove": [_PathArgument(0, dir_fd_at=1, follows_link=False)],
    "os.rename": [_PathArgument(0, dir_fd_at=2, follows_link=False), _PathArgument(1, dir_fd_at=3, follows_link=False)],
    "os.link": [_PathArgument(1, dir_fd_at=3, follows_link=False)],
    "os.symlink": [_PathArgument(1, dir_fd_at=2, follows_link=False)],
}
_NOT_COVERED_BY_LANDLOCK = ("os.chmod", "os.chown", "os.utime")
_NEEDS_AN_EXISTING_PATH = ("shutil.rmtree", "os.remove", "os.rmdir", *_NOT_COVERED_BY_LANDLOCK)
written: set[str] = set()  # the files that this process may have written, and the folders that it made
_busy: set[int] = set()  # the threads that are inside the hook, whose own writes raise events too


def start(record: Record, log_suffix: str | None) -> None:
    """Install the hook that sees each write. Writes to our own logs, whose names end in `log_suffix`, pass unseen."""

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if event not in _WRITTEN_PATHS or get_ident() in _busy:
            return
        if event == "open":
            name, _mode, flags = args
            if not flags & fixed_paths.WRITE_FLAGS or (log_suffix and str(name).endswith(log_suffix)):
                return
        _busy.add(get_ident())
        try:
            denied = [not _make_writable(record, event, args, argument) for argument in _WRITTEN_PATHS[event]]
        except Exception:  # a test may have replaced any function that is used here
            return
        finally:
            _busy.discard(get_ident())
        if any(denied) and (not _KERNEL_DENIES_WRITES or event in _NOT_COVERED_BY_LANDLOCK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), args[0])

    sys.addaudithook(on_event)


def _make_writable(record: Record, event: str, args: tuple[Any, ...], argument: _PathArgument) -> bool:
    """Replace our links on the way to a path by copies, and log the write. Return whether the write may go ahead."""
    path = _absolute_path(event, args, argument)
    if not path or "__pycache__" in path or path.startswith(("/dev/", "/proc/")):
        return True
    if event == "shutil.rmtree":  # the functions that it calls will each go to the private copy
        path = fixed_paths.private(path, writes=True)
    exists = os.path.lexists(path)
    if (exists and event == "os.mkdir") or (not exists and event in _NEEDS_AN_EXISTING_PATH):
        return True  # it fails by itself, and changes nothing
    if not os.path.isdir(path):  # a file with no name is made by opening its folder
        written.add(path)
    folder, name = os.path.split(path)
    for root in _FOLDERS_WITH_LINKS:
        if inside(path, root):
            _replace_links(root, path if argument.follows_link else folder)
            if exists:
                record("Overwrote", path[len(root) + 1 :] if root == COPY else f"~{path[len(root) :]}")
            elif root == COPY:
                record("Created", path[len(root) + 1 :])
    real_path = os.path.realpath(path) if argument.follows_link else os.path.join(os.path.realpath(folder), name)
    if _is_writable(real_path):
        return True
    if event != "sqlite3.connect":  # which may only be going to read
        record("Denied", path)
    return False


def _absolute_path(event: str, args: tuple[Any, ...], argument: _PathArgument) -> str:
    """Return the path that is written to. Empty for a descriptor, and for a database in memory or only read."""
    if isinstance(args[argument.at], int):
        return ""
    path = os.fsdecode(args[argument.at])
    if event == "sqlite3.connect":
        if not path or any(part in path for part in (":memory:", "mode=memory", "mode=ro")):
            return ""
        if path.startswith("file:"):
            path = path.removeprefix("file:").partition("?")[0]
    if argument.dir_fd_at is not None and argument.dir_fd_at < len(args):  # an older Python passes fewer
        dir_fd = args[argument.dir_fd_at]
        if dir_fd is not None and dir_fd >= 0:
            path = os.path.join(os.readlink(f"/proc/self/fd/{dir_fd}"), path)
    return os.path.abspath(path)


def _is_writable(real_path: str) -> bool:
    return any(inside(real_path, folder) for folder in _WRITABLE)


def _replace_links(root: str, path: str) -> None:
    """Replace each link on the way to `path`: a folder by a folder of links, and a file by a copy."""
    place = root
    for name in filter(None, path[len(root) :].split(os.sep)):
        place = os.path.join(place, name)
        if not os.path.islink(place) or _is_writable(target := os.path.realpath(place)):
            continue
        if os.path.isdir(target):
            names = os.listdir(target)
            os.unlink(place)
            os.mkdir(place)
            for inner in names:
                os.symlink(os.path.join(target, inner), os.path.join(place, inner))
        elif os.path.isfile(target) and os.path.getsize(target) <= _MOST_BYTES_COPIED:
            import shutil

            os.unlink(place)
            shutil.copy2(target, place)
