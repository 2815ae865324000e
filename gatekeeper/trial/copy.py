"""A folder that holds one tree after another, rewriting only the files that differ."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gatekeeper.system.user import User, acting_as

KEPT = ("__pycache__", ".mypy_cache")  # safe to keep between trees: see `_stamp`


class FileSource(NamedTuple):
    """Where one file of a copy comes from: `data`, a `file`, a `link` or `read`. `key` identifies the content."""

    key: str
    executable: bool = False
    data: bytes | None = None
    file: str | None = None
    link: str | None = None
    untrusted: bool = False  # `file` was written by the change's code
    read: Callable[[], bytes] | None = None
    is_folder: bool = False  # an empty one, and no file at all

    @property
    def identity(self) -> str:
        """The same content may be a link, a program or a plain file."""
        return f"{'link' if self.link is not None else 'program' if self.executable else 'file'} {self.key}"


def walk(folder: str, skip: frozenset[str] = frozenset(), prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below `folder`, a folder after what it holds. Links are not followed."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        for entry in list(os.scandir(folder)):
            if entry.name not in skip:
                if entry.is_dir(follow_symlinks=False):
                    yield from walk(entry.path, skip, f"{prefix}{entry.name}/")
                yield prefix + entry.name, entry


def signature(info: os.stat_result) -> str:
    return f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"


def remove(path: str | Path) -> None:
    """Delete a file or a folder, even one that a test made read-only."""
    if not os.path.isdir(path) or os.path.islink(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    if os.path.exists(path):
        with contextlib.suppress(OSError):
            os.chmod(path, 0o700)
            for entry in list(os.scandir(path)):
                remove(entry.path)
            os.rmdir(path)


@dataclass
class Copy:
    folder: Path
    user: User | None
    known: dict[str, list[str]] = field(default_factory=dict)  # path to its identity and its signature

    def sync(self, wanted: Mapping[str, FileSource], *, first: bool = False) -> None:
        """Make the folder hold `wanted` and nothing else. On the `first` use in a run, tool caches are verified too."""
        folders = {folder for path in wanted for folder in parents(path)}
        folders |= {path for path, source in wanted.items() if source.is_folder}
        present = set()
        with acting_as(self.user):
            self.folder.mkdir(parents=True, exist_ok=True)
            for path, entry in walk(str(self.folder)):
                kept = _kept_in(path) in folders
                if entry.is_dir(follow_symlinks=False):
                    if path not in folders and not kept:
                        remove(entry.path)
                    continue
                key = wanted[path].identity if path in wanted else "" if kept else None
                if (key == "" and not first) or self.known.get(path) == [
                    key,
                    signature(entry.stat(follow_symlinks=False)),
                ]:
                    present.add(path)
                else:
                    with contextlib.suppress(PermissionError):
                        remove(entry.path)
            for folder in sorted(folders):
                (self.folder / folder).mkdir(exist_ok=True)
        self.known = {path: seen for path, seen in self.known.items() if path in present}
        for path in wanted.keys() - present - folders:
            self._create(path, wanted[path])

    def write(self, path: str, source: FileSource) -> None:
        with acting_as(self.user):
            self._make_parents(path)
        self._create(path, source)

    def _create(self, path: str, source: FileSource) -> None:
        target, data = os.path.join(self.folder, path), source.read() if source.read else source.data
        with contextlib.ExitStack() as stack:
            with acting_as(self.user if source.untrusted else None):
                file = stack.enter_context(open(source.file, "rb")) if source.file else None
            stack.enter_context(acting_as(self.user))
            remove(target)
            if source.link is not None:
                os.symlink(source.link, target)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(target, flags, 0o755 if source.executable else 0o644), "wb") as out:
                    if file:
                        shutil.copyfileobj(file, out)
                    else:
                        out.write(data or b"")
                os.utime(target, (_stamp(source.key),) * 2)
            self.known[path] = [source.identity, signature(os.lstat(target))]

    def _make_parents(self, path: str) -> None:
        """An experiment may have removed a folder, or put a link in its place."""
        for parent in list(parents(path))[-2::-1]:
            place = os.path.join(self.folder, parent)
            if os.path.islink(place) or not os.path.isdir(place):
                remove(place)
                os.mkdir(place)

    def file_record(self) -> dict[str, list[str]]:
        """Return the record of this folder's files that the next run may rely on."""
        for path, entry in walk(str(self.folder)):
            if _kept_in(path) is not None and stat.S_ISREG((info := entry.stat(follow_symlinks=False)).st_mode):
                self.known.setdefault(path, ["", ""])[1] = signature(info)
        return self.known


def _stamp(key: str) -> int:
    """A modification time that follows from the content.

    Bytecode and mypy's cache trust a file's size and time, so this keeps them right when one tree replaces
    another within the same second, and keeps them warm when the same content comes back.
    """
    return 1_000_000_000 + int(key[-12:], 16) % 600_000_000


def parents(path: str) -> Iterator[str]:
    while path:
        path = posixpath.dirname(path)
        yield path


def _kept_in(path: str) -> str | None:
    """For a path in a tool's cache, the folder that holds that cache."""
    parts = path.split("/")
    return next(("/".join(parts[:at]) for at, part in enumerate(parts) if part in KEPT), None)
