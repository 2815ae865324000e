"""Numbers the lines of a diff for the judge, and splits it into parts that each fit one request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

# Where a hunk starts in the old file and how many lines it has there, then the same for the new file.
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_LONGEST_ROW = 1000  # characters; a longer line is wrapped, so that a part can end inside it

Place = tuple[str, int | None]  # a path and a line; None for a file whose diff has no lines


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
    places: frozenset[Place]  # what an objection may point at

    @property
    def paths(self) -> frozenset[str]:
        return frozenset(path for path, _ in self.places)

    def place(self, path: str, line: int | None) -> Place | None:
        """The place that a model means by this path and line, if the part shows it."""
        without_prefix = re.sub(r"^(a|b|\.)/", "", path)
        readings = ((path, line), (path, None), (without_prefix, line), (without_prefix, None))
        return next((place for place in readings if place in self.places), None)


@dataclass
class _Side:
    """How far the old or the new side of a hunk has been read."""

    next_number: int = 0
    lines_left: int = 0

    def advance(self) -> None:
        self.next_number += 1
        self.lines_left -= 1


def numbered(patch: str) -> tuple[Line, ...]:
    """Return the lines of one file's unified diff, each with its number, without the file's header."""
    _, mark, hunks = f"\n{patch}".partition("\n@@ -")
    return parse(f"--- a/_\n+++ b/_{mark}{hunks}")[0].lines


def parse(patch: str) -> list[FileDiff]:
    """Read a unified diff. Whatever stands outside its hunks, such as a commit message, is dropped."""
    files: list[tuple[str, str, list[Line]]] = []
    lines: list[Line] = []  # of the last file
    old, new = _Side(), _Side()
    previous = ""
    for text in patch.replace("\r\n", "\n").split("\n"):
        text = text or " "  # an editor may have trimmed an empty line of context
        is_in_hunk = old.lines_left > 0 or new.lines_left > 0
        if is_in_hunk and text[0] in "+- ":
            lines.append(Line(text, old.next_number if text[0] == "-" else new.next_number))
            if text[0] != "+":
                old.advance()
            if text[0] != "-":
                new.advance()
            continue
        if text.startswith("+++ ") and previous.startswith("--- "):
            lines = []
            files.append((_path_in_header(previous, text), f"{previous}\n{text}", lines))
        elif files and (hunk := _HUNK.match(text)):
            old_start, old_length, new_start, new_length = (int(number or 1) for number in hunk.groups())
            old, new = _Side(old_start, old_length), _Side(new_start, new_length)
            lines.append(Line(text))
        previous = text
    return [FileDiff(path, header, tuple(lines)) for path, header, lines in files]


def _path_in_header(old_line: str, new_line: str) -> str:
    is_removed = new_line.startswith("+++ /dev/null")
    name = old_line.removeprefix("--- ") if is_removed else new_line.removeprefix("+++ ")
    return re.sub(r"^[ab]/", "", name.partition("\t")[0])


class _Draft:
    """A part that is being filled."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.places: set[Place] = set()
        self.size = 0  # with a line break after each text

    def add(self, text: str, places: Iterable[Place] = ()) -> None:
        self.texts.append(text)
        self.places.update(places)
        self.size += len(text) + 1

    def has_room_for(self, text: str, limit: int) -> bool:
        return self.size + len(text) <= limit

    def finished(self) -> Part:
        return Part("\n".join(self.texts), frozenset(self.places))


def split(files: Iterable[FileDiff], limit: int) -> Iterator[Part]:
    """Parts of about `limit` characters at most. A file is divided only if it is too large for a part of its own."""
    draft = _Draft()
    for piece in (piece for file in files for piece in _pieces(file, limit)):
        if draft.texts and not draft.has_room_for(piece.text, limit):
            yield draft.finished()
            draft = _Draft()
        draft.add(piece.text, piece.places)
    if draft.texts:
        yield draft.finished()


def _pieces(file: FileDiff, limit: int) -> Iterator[Part]:
    """One file's diff, in as many parts as it needs. Each starts with the file's header."""
    draft = _Draft()
    draft.add(file.header, [] if file.lines else [(file.path, None)])
    for line in file.lines:
        for row in _rows(line):
            has_more_than_header = len(draft.texts) > 1
            if has_more_than_header and not draft.has_room_for(row, limit):
                yield draft.finished()
                draft = _Draft()
                draft.add(f"{file.header} (continued)")
            draft.add(row, [(file.path, line.number)] if line.number else [])
    yield draft.finished()


def _rows(line: Line) -> Iterator[str]:
    number = str(line.number or "").rjust(5)
    for start in range(0, len(line.text), _LONGEST_ROW):
        note = "(line continues) " if start else ""
        yield f"{number} {note}{line.text[start : start + _LONGEST_ROW]}"
