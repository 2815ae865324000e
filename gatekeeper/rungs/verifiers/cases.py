"""Reads a verifier's cases: the sample results that it must accept or reject."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import EXECUTABLE, Tree

MOST_BYTES = 100 * 2**20
_KEEP_FILE = re.compile(r"\.(git(keep|ignore|attributes)|keep|placeholder|empty|ds_store)", re.IGNORECASE)
_NOTE = re.compile(r"(readme|placeholder|todo)(\.(md|rst|txt))?", re.IGNORECASE)
_PLACEHOLDER_TEXT = re.compile(rb"\W*(todo|tbd|placeholder)?\W*", re.IGNORECASE)
_MEANT_EMPTY = re.compile(r"empty|blank|nothing|zero|whitespace", re.IGNORECASE)
BEFORE_THE_FIX = "before-the-fix"  # the name of the bad case that `verifier done` saves


class File(NamedTuple):
    data: bytes
    executable: bool = False


@dataclass(frozen=True, eq=False)
class Case:
    path: str
    files: Mapping[str, File]  # by their paths inside a folder; a case that is one file has the one key ""

    @classmethod
    def on_disk(cls, path: Path) -> Case:
        if not (path.is_file() or path.is_dir()):
            raise UsageError(f"{path} is not a file or a folder; name the result to judge")
        found = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
        if sum(file.stat().st_size for file in found) > MOST_BYTES:
            raise UsageError(f"{path} is over {MOST_BYTES >> 20} MB, the most that a verifier is handed")
        inner = {file: "" if file == path else file.relative_to(path).as_posix() for file in found}
        return cls(str(path), {inner[file]: File(file.read_bytes(), os.access(file, os.X_OK)) for file in found})

    @classmethod
    def in_tree(cls, tree: Tree, path: str, saved_as: str | None = None) -> Case:
        """The file or folder at `path`."""
        paths = [path] if path in tree else [inner for inner in tree.under(path) if inner in tree]
        return cls(saved_as or path, {inner[len(path) + 1 :]: _file(tree, inner) for inner in paths})

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def data(self) -> bytes | None:
        """None for a folder."""
        return self.files[""].data if "" in self.files else None

    @property
    def suffix(self) -> str:
        return "" if self.data is None else suffix_of(self.name)

    @property
    def is_patch(self) -> bool:
        return self.suffix in (".patch", ".diff")

    @property
    def altered(self) -> frozenset[str]:
        """The project's files that this case changes when it is laid over the tree."""
        if not self.is_patch:
            return frozenset(self.files)
        names = re.findall(rb'^(?:---|\+\+\+) "?(?:[ab]/)?([^\t\r\n"]+)', self.data or b"", re.MULTILINE)
        return frozenset(posixpath.normpath(os.fsdecode(name)) for name in names) - {"/dev/null"}

    def with_data(self, data: bytes) -> Case:
        return replace(self, files={"": File(data)})


def suffix_of(name: str) -> str:
    """All that a verifier is told of a case's name: enough to choose a parser."""
    match = re.search(r"(\.tar)?\.[A-Za-z0-9]{1,10}\Z", name)
    return match[0] if match else ""


def read(tree: Tree, folder: str, paths: Iterable[str], named: Container[str]) -> tuple[Case, ...]:
    """The cases in `folder`. Links are skipped, and so are placeholders that are not in `named`."""
    inside = [path for path in paths if path.startswith(folder + "/") and path in tree]
    tree.load(inside)
    grouped: dict[str, dict[str, File]] = {}
    for path in inside:
        name, _, inner = path[len(folder) + 1 :].partition("/")
        grouped.setdefault(name, {})[inner] = _file(tree, path)
    found = (Case(f"{folder}/{name}", files) for name, files in sorted(grouped.items()))
    return tuple(case for case in found if case.name in named or not _is_placeholder(case))


def _file(tree: Tree, path: str) -> File:
    return File(tree.read(path) or b"", tree.entries[path].mode == EXECUTABLE)


def _is_placeholder(case: Case) -> bool:
    if case.data is None:
        return all(_KEEP_FILE.fullmatch(inner) for inner in case.files)
    if _KEEP_FILE.fullmatch(case.name) or _NOTE.fullmatch(case.name):
        return True
    is_blank = not case.data.strip() or (re.search(rb"\w", case.data) and _PLACEHOLDER_TEXT.fullmatch(case.data[:200]))
    return bool(is_blank) and not _MEANT_EMPTY.search(case.name)
