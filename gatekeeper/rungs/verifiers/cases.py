"""Reads a verifier's cases: the sample results that it must accept or reject."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gatekeeper.core.text import clip, decode
from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import EXECUTABLE, Tree

MOST_BYTES = 100 * 2**20
_KEEP_FILE = re.compile(r"\.(git(keep|ignore|attributes)|keep|placeholder|empty|ds_store)", re.IGNORECASE)
_NOTE = re.compile(r"(readme|placeholder|todo)(\.(md|rst|txt))?", re.IGNORECASE)
_PLACEHOLDER_TEXT = re.compile(rb"\W*(todo|tbd|placeholder)?\W*", re.IGNORECASE)
_MEANT_EMPTY = re.compile(r"empty|blank|nothing|zero|whitespace", re.IGNORECASE)
_BYTES_SEARCHED_FOR_A_PLACEHOLDER = 200
_BYTES_READ_FOR_AN_EXCERPT = 4000  # of each file
_LONGEST_EXCERPT = 1500
_FILE_OF_A_PATCH = re.compile(rb'^(?:---|\+\+\+) "?(?:[ab]/)?([^\t\r\n"]+)', re.MULTILINE)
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
        files = {}
        for file in found:
            inner = "" if file == path else file.relative_to(path).as_posix()
            files[inner] = File(file.read_bytes(), os.access(file, os.X_OK))
        return cls(str(path), files)

    @classmethod
    def of_file(cls, path: str, data: bytes) -> Case:
        return cls(path, {"": File(data)})

    @classmethod
    def in_tree(cls, tree: Tree, path: str, saved_as: str | None = None) -> Case:
        """Return the file or folder at `path` as a case. With `saved_as`, that is the case's path."""
        paths = [path] if path in tree else [inner for inner in tree.under(path) if inner in tree]
        return cls(saved_as or path, {inner[len(path) + 1 :]: _file(tree, inner) for inner in paths})

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def data(self) -> bytes | None:
        """The content of a case that is one file; None for a folder."""
        return self.files[""].data if "" in self.files else None

    @property
    def is_folder(self) -> bool:
        return self.data is None

    @property
    def label(self) -> str:
        """How a message names the case, such as `bad/long.txt`."""
        return "/".join(self.path.split("/")[-2:])

    @property
    def suffix(self) -> str:
        return "" if self.is_folder else suffix_of(self.name)

    @property
    def is_patch(self) -> bool:
        return self.suffix in (".patch", ".diff")

    @property
    def altered(self) -> frozenset[str]:
        """The project's files that this case changes when it is laid over the tree."""
        if not self.is_patch:
            return frozenset(self.files)
        names = _FILE_OF_A_PATCH.findall(self.data or b"")
        return frozenset(posixpath.normpath(os.fsdecode(name)) for name in names) - {"/dev/null"}

    @property
    def file_paths(self) -> list[str]:
        """Where its files lie, in the order of `files`."""
        return [posixpath.join(self.path, inner).rstrip("/") for inner in self.files]

    @property
    def excerpt(self) -> str:
        """Its content, for a finding's detail."""
        starts = {inner: file.data[:_BYTES_READ_FOR_AN_EXCERPT] for inner, file in self.files.items()}
        if any(b"\0" in start for start in starts.values()):
            return "(binary)"
        parts = (f"{inner}:\n{decode(start)}" if inner else decode(start) for inner, start in starts.items())
        return clip("\n".join(parts), _LONGEST_EXCERPT)

    def is_among(self, others: Iterable[Case]) -> bool:
        """Whether one of `others` has the same content as this case, under any name."""
        return any(other.files == self.files for other in others)


def label(case: Case | None) -> str:
    return case.label if case else "the repository"


def suffix_of(name: str) -> str:
    """Return the extension, such as ".md" or ".tar.gz". That is all that a verifier is told of a case's name."""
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
    """Whether it only stands in for a case: a .gitkeep, a README, or a file that is blank or says "TODO".

    A blank file is a real case if its name says so, as `empty.txt` does.
    """
    if case.data is None:
        return all(_KEEP_FILE.fullmatch(inner) for inner in case.files)
    if _KEEP_FILE.fullmatch(case.name) or _NOTE.fullmatch(case.name):
        return True
    is_blank = not case.data.strip()
    has_a_word = re.search(rb"\w", case.data) is not None  # without one it may be a real case, such as `{}`
    only_says_todo = has_a_word and bool(_PLACEHOLDER_TEXT.fullmatch(case.data[:_BYTES_SEARCHED_FOR_A_PLACEHOLDER]))
    return (is_blank or only_says_todo) and not _MEANT_EMPTY.search(case.name)
