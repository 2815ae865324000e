"""Lists what goes into a copy: a tree's files, its submodules, and a .git folder with no credentials."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.repo.tree import EXECUTABLE, LINK, SUBMODULE, Tree
from gatekeeper.system.cache import digest
from gatekeeper.system.user import User
from gatekeeper.trial import ignored_files
from gatekeeper.trial.copy import FileSource

_CONVERSIONS = ("filter", "eol", "working-tree-encoding")
_AS_STORED = ("unspecified", "unset", "lf")


@dataclass(eq=False)
class Contents:
    change: Change
    scratch: Path
    user: User | None
    # Paths whose real content in a commit could not be had: a submodule's commit or a filter is missing.
    unavailable: set[str] = field(default_factory=set)
    _filtered: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    _submodules: dict[tuple[str, str], dict[str, FileSource] | None] = field(default_factory=dict)

    def of(self, tree: Tree, ignored: Mapping[str, FileSource]) -> dict[str, FileSource]:
        """Everything that a copy of `tree` holds, by its path from the repository's root."""
        change = self.change
        # The working tree has what checkout filters (LFS, line ends) made of a file, and is quicker to read.
        on_disk = change.head.entries if change.in_working_tree else {}
        sources = dict(ignored)
        for path, entry in tree.entries.items():
            is_checked_out = tree.ref == change.head.ref and on_disk.get(path) == entry
            if entry.mode == SUBMODULE and not is_checked_out:
                self._replace_submodule(sources, change.to_root(path), entry.oid)
        from_git = []
        for path, entry in tree.entries.items():
            name = change.to_root(path) if change.project else path
            if entry.is_file and on_disk.get(path) == entry and name not in self._absent:
                read = partial(self._checked_out, name, entry.oid)
                sources[name] = FileSource(entry.oid, entry.mode == EXECUTABLE, read=read)
            elif entry.mode != SUBMODULE:
                from_git.append(path)
        return sources | self._from_git(tree, from_git, change.to_root) | self._git_folder

    def _checked_out(self, name: str, oid: str) -> bytes:
        """The file in the working tree if it still has this content, and else what a checkout of that would write."""
        git = self.change.git
        with contextlib.suppress(OSError):
            data = (git.root / name).read_bytes()
            if _is_blob(data, oid) or _is_blob(data.replace(b"\r\n", b"\n"), oid):
                return data
            if git.attempt("hash-object", "--stdin", f"--path={name}", stdin=data).stdout.strip() == oid.encode():
                return data
        return git.run("cat-file", "--filters", f"--path={name}", oid)

    def _from_git(self, tree: Tree, paths: list[str], to_root: Callable[[str], str]) -> dict[str, FileSource]:
        tree.load(paths)
        entries = {to_root(path): tree.entries[path] for path in paths}
        stored = {name: e.oid for name, e in entries.items() if e.is_file and e.oid not in tree.made_up}
        self._run_filters(tree.git, stored)
        sources = {}
        for name, (mode, oid) in entries.items():
            filtered = self._filtered.get((name, oid))
            data = tree.contents[oid] if filtered is None else filtered
            link = os.fsdecode(data) if mode == LINK else None
            sources[name] = FileSource(oid if filtered is None else digest(data), mode == EXECUTABLE, data, link=link)
        return sources

    def _run_filters(self, git: Git, blobs: Mapping[str, str]) -> None:
        """Work out what a checkout would write for the files that have a filter, such as git-lfs or git-crypt."""
        new = {name: oid for name, oid in blobs.items() if (name, oid) not in self._filtered}
        if not new:
            return
        asked = os.fsencode("\0".join(new) + "\0")
        fields = os.fsdecode(git.run("check-attr", "-z", "--stdin", *_CONVERSIONS, stdin=asked)).split("\0")
        converted = {name for name, value in zip(fields[::3], fields[2::3], strict=False) if value not in _AS_STORED}
        for name, oid in new.items():
            done = git.attempt("cat-file", "--filters", f"--path={name}", oid) if name in converted else None
            if done and (done.code or done.stderr.startswith(b"error")):
                self.unavailable.add(name)
            self._filtered[name, oid] = done.stdout if done and name not in self.unavailable else None

    def _replace_submodule(self, sources: dict[str, FileSource], name: str, commit: str) -> None:
        """Put the submodule's files at `commit` in place of those that are checked out."""
        if (name, commit) not in self._submodules:
            self._submodules[name, commit] = self._submodule(self.change.git, name, commit)
        if (files := self._submodules[name, commit]) is not None:
            for path in [path for path in sources if f"{path}/".startswith(f"{name}/")]:
                del sources[path]
            sources |= files

    def _submodule(self, parent: Git, name: str, commit: str) -> dict[str, FileSource] | None:
        """None where what is checked out will do, or is all that there is."""
        git = parent.submodule(name)
        if git is None:
            return None
        checked_out = git.root == parent.root / name
        if checked_out and git.commit("HEAD") == commit and not git.run("status", "--porcelain"):
            return None
        if not git.commit(commit):
            self.unavailable.add(name)
            return None
        tree = Tree.of(git, commit)
        files = ignored_files.ignored(git) if checked_out else {}
        for path, entry in tree.entries.items():
            if entry.mode == SUBMODULE and (inner := self._submodule(git, path, entry.oid)) is not None:
                files = {other: source for other, source in files.items() if not f"{other}/".startswith(f"{path}/")}
                files |= inner
        files |= self._from_git(tree, [p for p, entry in tree.entries.items() if entry.mode != SUBMODULE], str)
        return {f"{name}/{path}": source for path, source in files.items()}

    @cached_property
    def _absent(self) -> frozenset[str]:
        """What a sparse checkout leaves out."""
        return frozenset(line[2:] for line in self.change.git.names("ls-files", "-z", "-t") if line[0] == "S")

    @cached_property
    def _git_folder(self) -> dict[str, FileSource]:
        """A .git with the history and the tags, for tests that ask git, and with no settings or credentials."""
        git = self.change.git
        stores = [git.common / "objects", *map(Path, filter(None, [git.env.get("GIT_OBJECT_DIRECTORY")]))]
        if self.user:  # who may not be let into the checkout
            shared = Path(tempfile.mkdtemp(prefix="objects-", dir=self.scratch))
            for store in stores:
                shutil.copytree(store, shared, dirs_exist_ok=True, ignore=shutil.ignore_patterns("alternates"))
            stores = [shared]
        sha256 = b"\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
        files = {
            "HEAD": f"{git.commit(self.change.head_sha) or 'ref: refs/heads/main'}\n".encode(),
            "config": b"[core]\n" + (sha256 if len(self.change.head_sha) == 64 else b""),
            "packed-refs": self.change.refs,
            "refs/heads/.keep": b"",
            "objects/info/alternates": b"".join(os.fsencode(store) + b"\n" for store in stores),
        }
        for name, path in (("shallow", git.common / "shallow"), ("index", Path(git.env.get("GIT_INDEX_FILE", "")))):
            if path.is_file():
                files[name] = path.read_bytes()
        return {f".git/{name}": FileSource(digest(data), data=data) for name, data in files.items()}


def _is_blob(data: bytes, oid: str) -> bool:
    digester = hashlib.new("sha1" if len(oid) == 40 else "sha256", b"blob %d\0" % len(data), usedforsecurity=False)
    digester.update(data)
    return digester.hexdigest() == oid
