"""Gives an experiment its own copy of a fixed path in a temporary folder, such as /tmp/test.db.

At the first write, the file or folder is copied to the trial's own space. From then on Python's file functions and
sqlite3 use the copy, in every Python process of the trial. Other programs still see the real path, which the sandbox
does not let them change: the protection is the kernel's, not this module's.
"""

from __future__ import annotations

import builtins
import io
import os
import stat
from _thread import get_ident

from .paths import inside
from .stand_in import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _folders(variable: str) -> tuple[str, ...]:
    return tuple(folder for folder in os.environ.get(variable, "").split(os.pathsep) if folder)


# `start` sets these.
_COPIES = ""
_TEMPORARY: tuple[str, ...] = ()
# What may lie in a temporary folder and is no scratch data, such as the checkout, or may be written to as it is.
_LEFT_ALONE: tuple[str, ...] = ()
_LEFT_ALONE_PREFIXES: tuple[str, ...] = ()
# Anything larger is not a test's scratch data, and a write to it stays denied.
_MOST_FILES = 5000
_MOST_BYTES = 256 * 2**20

_READING = ("stat", "lstat", "access", "listdir", "scandir", "readlink", "listxattr", "getxattr")
_WRITING = ("mkdir", "rmdir", "remove", "unlink", "truncate", "chmod", "chown", "utime", "mkfifo", "setxattr", "chdir")
_WRITING_TWO_PATHS = ("rename", "replace", "link")
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_WRITE_MODES = frozenset("wax+")
_copying: set[int] = set()  # the threads that are making a copy, and so must see the real paths


def start() -> None:
    global _COPIES, _TEMPORARY, _LEFT_ALONE, _LEFT_ALONE_PREFIXES
    _COPIES = os.environ["GATEKEEPER_FIXED_PATHS"]
    _TEMPORARY = _folders("GATEKEEPER_TEMPORARY")
    _LEFT_ALONE = _folders("GATEKEEPER_NOT_TEMPORARY") + _folders("GATEKEEPER_WRITABLE")
    _LEFT_ALONE_PREFIXES = tuple(folder + os.sep for folder in _LEFT_ALONE)
    wrap_file_functions()


def wrap_file_functions() -> None:
    """They act as before until `start`. The warm process wraps them before any library can keep the originals."""
    wrappers: dict[str, Callable[..., Any]] = {"open": _open_descriptor, "symlink": _write_second_path}
    wrappers.update(dict.fromkeys(_READING, _read))
    wrappers.update(dict.fromkeys(_WRITING, _write))
    wrappers.update(dict.fromkeys(_WRITING_TWO_PATHS, _write_two_paths))
    for name, wrapper in wrappers.items():
        if hasattr(os, name):
            wrap(os, name, wrapper)
    wrap(io, "open", _open_file)
    vars(builtins)["open"] = io.open
    try:
        wrap(__import__("_sqlite3"), "connect", _connect)
    except ImportError:  # this Python was built without SQLite
        return


def private(name: Any, writes: bool) -> Any:
    """Return the path of the private copy of `name`, or `name` itself if it has none. A write makes the copy."""
    path = os.fspath(name) if isinstance(name, (str, os.PathLike)) else None
    if not _COPIES or not isinstance(path, str):
        return name
    if not path.startswith(_TEMPORARY) or path.startswith(_LEFT_ALONE_PREFIXES):  # a quick answer for most paths
        return name
    path = os.path.normpath(path)
    if get_ident() in _copying or not (top := _top_of(path)):
        return name
    # A folder for each copy, so that it is known to have been made even after a test has deleted it.
    holder = os.path.join(_COPIES, top.replace(os.sep, "%"))
    has_copy = os.path.isdir(holder) or (writes and _make_copy(top, holder))
    return holder + path[len(os.path.dirname(top)) :] if has_copy else name


def _top_of(path: str) -> str:
    """Return the file or folder to copy for `path`: /tmp/app for /tmp/app/db/x. Empty if nothing may be copied.

    It is the outermost one that holds nothing which must be left alone.
    """
    if any(inside(path, folder) for folder in _LEFT_ALONE):
        return ""
    top = ""
    while not any(inside(folder, path) for folder in (*_TEMPORARY, *_LEFT_ALONE)) and path != os.sep:
        top, path = path, os.path.dirname(path)
    return top if any(inside(path, folder) for folder in _TEMPORARY) else ""


def _make_copy(top: str, holder: str) -> bool:
    """Copy `top` into the new folder `holder`. Returns whether the copy is there now."""
    import shutil

    _copying.add(get_ident())
    try:
        if (entries := _entries(top)) is None:
            return False
        unfinished = f"{holder}.{os.getpid()}.{get_ident()}"
        os.makedirs(unfinished)
        for path, mode in entries:
            target = unfinished + path[len(os.path.dirname(top)) :]
            if stat.S_ISDIR(mode):
                os.mkdir(target)
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                shutil.copy2(path, target, follow_symlinks=False)
        os.rename(unfinished, holder)
    except OSError:  # it cannot be read, or another process was quicker
        return os.path.isdir(holder)
    finally:
        _copying.discard(get_ident())
    return True


def _entries(top: str) -> list[tuple[str, int]] | None:
    """Each path at or below `top` with its mode, outer ones first. None if there is too much to copy."""
    paths = [top] if os.path.lexists(top) else []
    found = []
    size = 0
    for path in paths:  # the list grows while it is read
        info = os.lstat(path)
        found.append((path, info.st_mode))
        size += info.st_size
        if stat.S_ISDIR(info.st_mode):
            paths += [os.path.join(path, name) for name in os.listdir(path)]
        if len(paths) > _MOST_FILES or size > _MOST_BYTES:
            return None
    return found


def _redirected(args: tuple[Any, ...], writes: bool) -> tuple[Any, ...]:
    """The arguments of a call, with the private path in place of the first."""
    return (private(args[0], writes), *args[1:]) if args else args


def _read(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return original(*_redirected(args, writes=False), **options)


def _write(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return original(*_redirected(args, writes=True), **options)


def _write_two_paths(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return original(*(private(name, writes=True) for name in args), **options)


def _write_second_path(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    return original(*args[:1], *_redirected(args[1:], writes=True), **options)


def _open_descriptor(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    flags = args[1] if len(args) > 1 else options.get("flags", 0)
    return original(*_redirected(args, writes=bool(flags & WRITE_FLAGS)), **options)


def _open_file(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    mode = args[1] if len(args) > 1 else options.get("mode", "r")
    return original(*_redirected(args, writes=not _WRITE_MODES.isdisjoint(str(mode))), **options)


def _connect(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Redirect `sqlite3.connect`, which takes a path or a URI such as file:///tmp/test.db?cache=shared."""
    name = args[0] if args else options.pop("database", None)
    if isinstance(name, str) and name.startswith("file:/"):
        path, question_mark, query = name.removeprefix("file:").partition("?")
        path = private(os.sep + path.lstrip(os.sep), writes=True)
        return original(f"file:{path}{question_mark}{query}", *args[1:], **options)
    return original(private(name, writes=True), *args[1:], **options)
