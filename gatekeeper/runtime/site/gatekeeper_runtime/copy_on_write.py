"""Lets an experiment write to paths that are only linked into its copy or its scratch home folder.

Just before Python writes through such a link, the link is replaced by a copy. This module also logs the writes that
the sandbox is about to deny. The protection itself is the kernel's, not this module's.
"""

from __future__ import annotations

import errno
import os
import sys

from . import fixed_paths
from .paths import COPY, inside

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Record = Callable[..., None]  # takes the name of a type in `events`, then its fields

_WRITABLE = [os.path.realpath(path) for path in os.environ.get("GATEKEEPER_WRITABLE", "").split(os.pathsep) if path]
_SANDBOX = os.environ.get("GATEKEEPER_SANDBOX", "").split()
_HOME = os.environ.get("HOME", "")
_OVERLAYS = [COPY, *([_HOME] if os.path.realpath(_HOME) in _WRITABLE else [])]
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LARGEST_COPY = 2**30

# For each audit event: the positions of a path and of its dir_fd, and whether a link at the path itself is followed.
_EVENTS: dict[str, tuple[tuple[int, int | None, bool], ...]] = {
    "open": ((0, None, True),),
    "sqlite3.connect": ((0, None, True),),
    "shutil.rmtree": ((0, 1, True),),
    "os.truncate": ((0, None, True),),
    "os.chmod": ((0, 2, True),),
    "os.chown": ((0, 3, True),),
    "os.utime": ((0, 3, True),),
    "os.rmdir": ((0, 1, True),),
    "os.mkdir": ((0, 2, False),),
    "os.remove": ((0, 1, False),),
    "os.rename": ((0, 2, False), (1, 3, False)),
    "os.link": ((1, 3, False),),
    "os.symlink": ((1, 2, False),),
}
_NOT_COVERED_BY_LANDLOCK = ("os.chmod", "os.chown", "os.utime")
_NEEDS_AN_EXISTING_PATH = ("shutil.rmtree", "os.remove", "os.rmdir", *_NOT_COVERED_BY_LANDLOCK)
_busy: set[int] = set()  # the threads that are inside the hook, whose own writes raise events too


def start(record: Record, log_suffix: str | None) -> None:
    from _thread import get_ident

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            if (
                event == "open" and (not args[2] & _WRITE_FLAGS or (log_suffix and str(args[0]).endswith(log_suffix)))
            ) or get_ident() in _busy:
                return
            _busy.add(get_ident())
            try:
                refused = [_before_write(record, event, args, *place) for place in _EVENTS[event]]
            except Exception:  # a test may have replaced any function that is used here
                return
            finally:
                _busy.discard(get_ident())
            if any(refused):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), args[0])

    sys.addaudithook(on_event)


def _before_write(
    record: Record, event: str, args: tuple[Any, ...], at: int, dir_fd_at: int | None, follows: bool
) -> bool:
    """Return True if the write must be refused here, because the kernel would allow it."""
    path = _absolute(args[at], args[dir_fd_at] if dir_fd_at and dir_fd_at < len(args) else None, event)
    if not path or "__pycache__" in path or path.startswith(("/dev/", "/proc/")):
        return False
    if event == "shutil.rmtree":  # the functions that it calls will each go to the private copy
        path = fixed_paths.private(path, writes=True)
    exists = os.path.lexists(path)
    if (exists and event == "os.mkdir") or (not exists and event in _NEEDS_AN_EXISTING_PATH):
        return False  # it fails by itself, and changes nothing
    folder, name = os.path.split(path)
    for root in _OVERLAYS:
        if inside(path, root):
            _replace_links(root, path if follows else folder)
            if exists:
                record("Overwrote", path[len(root) + 1 :] if root == COPY else f"~{path[len(root) :]}")
    if _is_writable(os.path.realpath(path) if follows else os.path.join(os.path.realpath(folder), name)):
        return False
    if event == "sqlite3.connect":  # it may only read
        return "kernel" not in _SANDBOX
    record("Denied", path)
    return "kernel" not in _SANDBOX or event in _NOT_COVERED_BY_LANDLOCK


def _absolute(name: Any, dir_fd: int | None, event: str) -> str:
    if isinstance(name, int):
        return ""
    path = os.fsdecode(name)
    if event == "sqlite3.connect":
        if path in ("", ":memory:") or any(part in path for part in (":memory:", "mode=memory", "mode=ro")):
            return ""
        path = path[5:].partition("?")[0] if path.startswith("file:") else path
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
        elif os.path.isfile(target) and os.path.getsize(target) <= _LARGEST_COPY:
            import shutil

            os.unlink(place)
            shutil.copy2(target, place)
