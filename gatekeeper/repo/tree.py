"""A set of files: the base, the head, or either with something laid over it."""

from __future__ import annotations

import hashlib
import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from gatekeeper.core.text import decode
from gatekeeper.repo.git import Git

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"


class Entry(NamedTuple):
    mode: str
    oid: str

    @property
    def is_file(self) -> bool:
        return self.mode in (FILE, EXECUTABLE)


def from_project(project: str, path: str) -> str:
    """A path from the repository's root, as seen from the project's folder."""
    return posixpath.relpath(f"/{path}", f"/{project}") if project else path


def folders_above(path: str) -> list[str]:
    """The folders that a file is in, nearest first. The last is "", which stands for the top."""
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """Paths are relative to the project. In a monorepo, those outside it start with '../'."""

    git: Git
    entries: Mapping[str, Entry]
    contents: dict[str, bytes] = field(default_factory=dict, repr=False)  # by object id; shared between trees
    ref: str = ""  # the commit or tree that this one was made from
    made_up: frozenset[str] = frozenset()  # the ids of contents that an overlay wrote, which git does not have

    @classmethod
    def of(cls, git: Git, ref: str, project: str = "", contents: dict[str, bytes] | None = None) -> Tree:
        entries = {}
        for line in git.names("ls-tree", "-r", "-z", "--full-tree", ref):
            info, _, path = line.partition("\t")
            mode, _, oid = info.split()
            if not {"..", ".git"} & set(path.lower().split("/")):  # git would refuse to check these out
                entries[from_project(project, path)] = Entry(mode, oid)
        return cls(git, entries, {} if contents is None else contents, ref)

    @cached_property
    def files(self) -> tuple[str, ...]:
        """The project's regular files: no links, no submodules."""
        return tuple(sorted(p for p, entry in self.entries.items() if entry.is_file and not p.startswith("../")))

    def __repr__(self) -> str:
        """Stands for the content, so that a tree can be part of a cache's key."""
        return f"Tree({self.digest})"

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and path in self.entries and self.entries[path].is_file

    def under(self, folder: str) -> list[str]:
        """Every entry below `folder`, links too."""
        return sorted(path for path in self.entries if path.startswith(folder.rstrip("/") + "/"))

    def load(self, paths: Iterable[str]) -> None:
        """Fetch many files' contents with one git process."""
        entries = (self.entries[path] for path in paths if path in self.entries)
        if missing := [e.oid for e in entries if e.mode != SUBMODULE and e.oid not in self.contents]:
            self.contents.update(self.git.blobs(missing))

    def read(self, path: str) -> bytes | None:
        """A regular file's content."""
        if path not in self:
            return None
        self.load([path])
        return self.contents[self.entries[path].oid]

    def text(self, path: str) -> str:
        return decode(self.read(path) or b"")

    def resolve(self, path: str) -> str:
        """The path that a symbolic link leads to. Any other path is returned as it is."""
        for _ in range(8):
            if path not in self.entries or self.entries[path].mode != LINK:
                break
            self.load([path])
            target = self.contents[self.entries[path].oid].decode(errors="replace")
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        return path

    def overlay(self, changes: Mapping[str, bytes | Entry | None]) -> Tree:
        """This tree with files written, taken from another tree, or (None) removed."""
        entries, made_up = dict(self.entries), set(self.made_up)
        for path, change in changes.items():
            if isinstance(change, bytes):
                oid = hashlib.sha256(change).hexdigest()
                self.contents[oid] = change
                made_up.add(oid)
                change = Entry(entries[path].mode if path in self else FILE, oid)
            if change is None:
                entries.pop(path, None)
            else:
                entries[path] = change
        return replace(self, entries=entries, made_up=frozenset(made_up))

    def without(self, paths: Iterable[str]) -> Tree:
        """This tree with these files removed."""
        return self.overlay(dict.fromkeys(paths, None))

    def taking(self, other: Tree, paths: Iterable[str]) -> Tree:
        """This tree with `paths` as they are in `other`, absent ones included."""
        taken = self.overlay({path: other.entries.get(path) for path in paths})
        self.contents.update({oid: other.contents[oid] for oid in other.made_up})  # git could not supply these
        return replace(taken, made_up=self.made_up | other.made_up)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(os.fsencode(repr(sorted(self.entries.items())))).hexdigest()
