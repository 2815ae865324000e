"""The change that is being checked: a base tree, a head tree, and what differs between them."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gatekeeper.errors import UsageError
from gatekeeper.repo import snapshot
from gatekeeper.repo.git import Git
from gatekeeper.repo.tree import Tree, from_project

_PROJECT_MARKS = ("gatekeeper.toml", "pyproject.toml", "setup.py", "setup.cfg")
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class FileChange(NamedTuple):
    old: str | None  # None: added
    new: str | None  # None: deleted

    @property
    def path(self) -> str:
        return self.new or self.old or ""


class Hunk(NamedTuple):
    old: range
    new: range


@dataclass(frozen=True, eq=False)
class Change:
    git: Git
    project: str  # the project's folder from the repository's root; "" at the root
    base_sha: str
    head_sha: str
    head_tree: str  # the id of what is judged; for a working tree it may differ from head_sha's
    in_working_tree: bool
    base_name: str = ""  # the branch or other ref that the base was found from
    conflicts: tuple[str, ...] = ()  # unresolved, by their paths from the repository's root
    _contents: dict[str, bytes] = field(default_factory=dict, repr=False)
    _hunks: dict[str, tuple[Hunk, ...]] = field(default_factory=dict, repr=False)
    _added: dict[str, frozenset[int]] = field(default_factory=dict, repr=False)

    @classmethod
    def of_working_tree(
        cls, git: Git, start: Path, base: str | None, scratch: Path, project: str | None = None
    ) -> Change:
        """Everything since the merge base with `base`, uncommitted and untracked files included."""
        head, name = git.commit("HEAD"), ""
        if head is None:
            if base not in (None, "HEAD"):
                raise UsageError(f"unknown ref '{base}': the repository has no commit yet; leave out --base")
            head = base_sha = git.empty_tree
        else:
            name, base_sha = git.merge_base(base, head)
        git, tree, conflicts = snapshot.take(git, scratch)
        project = project_of(start, git.root) if project is None else project
        return cls(git, project, base_sha, head, tree, True, name, conflicts)

    @classmethod
    def between(cls, git: Git, base_sha: str, head_sha: str, project: str = "") -> Change:
        """Two commits, read from git's objects alone."""
        return cls(git, project, base_sha, head_sha, git.text("rev-parse", f"{head_sha}^{{tree}}"), False)

    def since(self, commit: str) -> Change:
        """The same head, against another base."""
        return replace(self, base_sha=commit, _hunks={}, _added={})

    @property
    def root(self) -> Path:
        """The project's folder in the user's checkout."""
        return self.git.root / self.project

    @cached_property
    def base(self) -> Tree:
        return Tree.of(self.git, self.base_sha, self.project, self._contents)

    @cached_property
    def head(self) -> Tree:
        return Tree.of(self.git, self.head_tree, self.project, self._contents)

    @cached_property
    def refs(self) -> bytes:
        """Every branch and tag with its commit, in the format of git's packed-refs file."""
        return self.git.run("for-each-ref", "--format=%(objectname) %(refname)")

    @cached_property
    def files_in_repository(self) -> tuple[FileChange, ...]:
        """Every changed path, those outside a monorepo's project too."""
        listing = self.git.names(
            "diff-tree", "-r", "-z", "-M30%", "-l0", "--name-status", self.base_sha, self.head_tree
        )
        fields, changes = iter(listing), []
        for status in fields:
            old = self.from_root(next(fields))
            new = self.from_root(next(fields)) if status[0] == "R" else old
            changes.append(FileChange(None if status == "A" else old, None if status == "D" else new))
        return tuple(changes)

    @cached_property
    def files(self) -> tuple[FileChange, ...]:
        """What changed in the project. A file that moved in or out of it is added or deleted."""
        inside = (
            FileChange(*(p if p and not p.startswith("../") else None for p in f)) for f in self.files_in_repository
        )
        return tuple(file for file in inside if file.path)

    @cached_property
    def touched(self) -> frozenset[str]:
        """The old and the new path of each of `files`."""
        return frozenset(path for file in self.files for path in file if path)

    @cached_property
    def renames(self) -> dict[str, str]:
        """Old path to new path."""
        return {file.old: file.new for file in self.files if file.old and file.new and file.old != file.new}

    @cached_property
    def _origins(self) -> dict[str, str]:
        return {new: old for old, new in self.renames.items()}

    def old_path(self, path: str) -> str:
        return self._origins.get(path, path)

    def from_root(self, path: str) -> str:
        """A path from the repository's root, such as '.github/CODEOWNERS', as the trees name it."""
        return from_project(self.project, path)

    def to_root(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.project, path))

    def hunks(self, path: str) -> tuple[Hunk, ...]:
        """The lines that differ in the head's `path`, counted from 1."""
        if path not in self._hunks:
            self._hunks[path] = self._diff(path) if path in self.touched and path in self.head else ()
        return self._hunks[path]

    def added_lines(self, path: str) -> frozenset[int]:
        if path not in self._added:
            self._added[path] = frozenset(line for hunk in self.hunks(path) for line in hunk.new)
        return self._added[path]

    def size_of(self, path: str) -> int:
        """How many lines of a changed file were added, edited or removed. A binary file counts as one."""
        data = (self.head if path in self.head else self.base).read(path) or b""
        if b"\0" in data:
            return 1
        if path not in self.head:
            return len(data.splitlines())
        return sum(max(len(hunk.old), len(hunk.new)) for hunk in self.hunks(path))

    def _diff(self, path: str) -> tuple[Hunk, ...]:
        old = self.old_path(path)
        if old not in self.base:
            return (Hunk(range(1, 1), range(1, len((self.head.read(path) or b"").splitlines()) + 1)),)
        flags = ("-U0", "--inter-hunk-context=0", "--text", "--no-ext-diff", "--no-textconv", "--no-color")
        patch = self.git.run(
            "diff", *flags, "--ignore-cr-at-eol", self.base.entries[old].oid, self.head.entries[path].oid
        )
        return hunks_in(patch)


def hunks_in(patch: bytes) -> tuple[Hunk, ...]:
    """Parse the hunks of one file's patch, made with -U0."""
    return tuple(Hunk(_span(a, b), _span(c, d)) for a, b, c, d in _HUNK.findall(patch))


def _span(start: bytes, length: bytes) -> range:
    size = int(length or 1)
    first = int(start) + (size == 0)  # git names the line before an empty span
    return range(first, first + size)


def project_of(start: Path, root: Path) -> str:
    """The nearest folder, from `start` up, that has project settings of its own."""
    start = start.resolve()
    for folder in (start, *start.parents):
        if folder == root or not folder.is_relative_to(root):
            break
        if any((folder / mark).is_file() for mark in _PROJECT_MARKS):
            return folder.relative_to(root).as_posix()
    return ""
