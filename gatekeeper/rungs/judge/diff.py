"""Numbers the lines of a diff for the judge, and splits it into parts that each fit one request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_LONGEST_LINE = 1000


class Line(NamedTuple):
    text: str
    number: int | None = None  # in the new file; for a removed line, in the old one


@dataclass(frozen=True)
class FileDiff:
    path: str
    header: str
    lines: tuple[Line, ...] = ()


@dataclass(frozen=True)
class Part:
    """What one request shows."""

    text: str
    places: frozenset[tuple[str, int | None]]  # what an objection may point at

    def place(self, path: str, line: int | None) -> tuple[str, int | None] | None:
        """The place that a model means by this path and line, if the part shows it."""
        paths = (path, re.sub(r"^(a|b|\.)/", "", path))
        return next((place for each in paths for at in (line, None) if (place := (each, at)) in self.places), None)


def numbered(patch: str) -> tuple[Line, ...]:
    """The hunks of one file's unified diff."""
    _, mark, hunks = f"\n{patch}".partition("\n@@ -")
    return parse(f"--- a/_\n+++ b/_{mark}{hunks}")[0].lines


def parse(patch: str) -> list[FileDiff]:
    """A unified diff. Whatever stands outside its hunks, such as a commit message, is dropped."""
    files: list[tuple[str, str, list[Line]]] = []
    old = new = old_left = new_left = 0
    previous = ""
    for text in patch.replace("\r\n", "\n").split("\n"):
        sign = text[:1] or " "
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            files[-1][2].append(Line(text or " ", old if sign == "-" else new))
            old, old_left = (old, old_left) if sign == "+" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if sign == "-" else (new + 1, new_left - 1)
            continue
        if text.startswith("+++ ") and previous.startswith("--- "):
            name = (previous if text.startswith("+++ /dev/null") else text)[4:].partition("\t")[0]
            files.append((re.sub(r"^[ab]/", "", name), f"{previous}\n{text}", []))
        elif files and (hunk := _HUNK.match(text)):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            files[-1][2].append(Line(text))
        previous = text
    return [FileDiff(path, header, tuple(lines)) for path, header, lines in files]


def split(files: Iterable[FileDiff], limit: int) -> Iterator[Part]:
    """Parts of about `limit` characters at most. A file is divided only if it is too large for a part of its own."""
    texts: list[str] = []
    places: set[tuple[str, int | None]] = set()
    size = 0
    for piece in (piece for file in files for piece in _pieces(file, limit)):
        if texts and size + len(piece.text) > limit:
            yield Part("\n".join(texts), frozenset(places))
            texts, places, size = [], set(), 0
        texts.append(piece.text)
        places |= piece.places
        size += len(piece.text) + 1
    if texts:
        yield Part("\n".join(texts), frozenset(places))


def _pieces(file: FileDiff, limit: int) -> Iterator[Part]:
    rows, size = [file.header], len(file.header)
    places: set[tuple[str, int | None]] = set() if file.lines else {(file.path, None)}
    for text, number in file.lines:
        for at in range(0, len(text), _LONGEST_LINE):
            row = f"{number or ''!s:>5} {'(line continues) ' if at else ''}{text[at : at + _LONGEST_LINE]}"
            if size + len(row) >= limit and len(rows) > 1:
                yield Part("\n".join(rows), frozenset(places))
                rows, places = [f"{file.header} (continued)"], set()
                size = len(rows[0])
            rows.append(row)
            size += len(row) + 1
            if number:
                places.add((file.path, number))
    yield Part("\n".join(rows), frozenset(places))
