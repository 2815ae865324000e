"""Finds the data files that a test depends on, and makes mutants of them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.collection import Test
from gatekeeper.testing.observations import Observations

_MOST_BYTES = 2_000_000  # a larger file is only emptied: each mutant holds a whole copy of it
_MOST_TOKENS_ALTERED = 8  # in one file, since each mutant costs a new process
_NUMBER_OR_WORD = re.compile(rb"\d+(\.\d+)?|[^\W\d]+")


@dataclass(eq=False)
class DataFiles:
    code: ParsedChange
    _readers: dict[str, set[str]] = field(default_factory=dict)

    def used_by(self, test: Test, traced: Observations, modules: set[str]) -> list[str]:
        """The files that the test reads or names, and those that its `modules` may have read at import."""
        head, layout = self.code.change.head, self.code.layout
        names = {posixpath.basename(text) for text in test.literals if isinstance(text, str) and "." in text}
        named = [path for path in head.files if posixpath.basename(path) in names and not path.endswith(".py")]
        reads_in_collection = traced.collection.of(events.Read) if traced.collection else []
        package_data = (path for path, by_test in reads_in_collection if layout.is_in_package(path) and not by_test)
        at_import = [path for path in package_data if self._may_be_read_by(modules, path)]
        used = dict.fromkeys([*traced.files_read(), *named, *at_import])
        return [path for path in used if path in head and not layout.is_test(path)]

    def mutants_of(self, path: str, test: Test) -> list[Mutant]:
        data = self.code.change.head.read(path)
        if not data:
            return []
        emptied = Mutant(path, 1, Kind.DROPPED, "the whole file", "nothing", text=b"")
        is_binary = b"\0" in data
        if is_binary or len(data) >= _MOST_BYTES:
            return [emptied]
        in_test = {str(value).encode() for value in test.literals if isinstance(value, str | int | float)}
        lines, added = data.splitlines(keepends=True), self.code.change.added_lines(path)
        return [*_altering_tokens(path, lines, in_test, added), *_adding_absent_values(path, lines, in_test), emptied]

    def _may_be_read_by(self, modules: set[str], path: str) -> bool:
        """Whether one of `modules` may read a data file.

        It may if the file has changed, if one of them names it, or if no source file names it.
        """
        if path in self.code.change.touched:
            return True
        readers = self._sources_naming(posixpath.basename(path))
        return not readers or not readers.isdisjoint(modules)

    def _sources_naming(self, name: str) -> set[str]:
        if name not in self._readers:
            head = self.code.change.head
            sources = filter(self.code.layout.is_source, head.files)
            self._readers[name] = {source for source in sources if name in head.text(source)}
        return self._readers[name]


def _altering_tokens(path: str, lines: list[bytes], in_test: set[bytes], added: frozenset[int]) -> Iterator[Mutant]:
    """Yield mutants that each alter one number or word.

    Those that the test mentions come first, then those on an added line, and numbers before words.
    """
    ranked = sorted(
        (token[0] not in in_test, number not in added, not _is_number(token[0]), number, token.span())
        for number, line in enumerate(lines, 1)
        for token in _NUMBER_OR_WORD.finditer(line)
    )
    for *_, number, (start, end) in ranked[:_MOST_TOKENS_ALTERED]:
        line = lines[number - 1]
        altered = line[:start] + _other_token(line[start:end]) + line[end:]
        before, after = (text.decode(errors="replace").strip() for text in (line, altered))
        whole = b"".join([*lines[: number - 1], altered, *lines[number:]])
        yield Mutant(path, number, Kind.CONSTANT, before, after, text=whole)


def _is_number(token: bytes) -> bool:
    return token[:1].isdigit()


def _other_token(token: bytes) -> bytes:
    """Return "XX" for a word. A number gets another last digit, so that the file keeps its format."""
    if not _is_number(token):
        return b"XX"
    return token[:-1] + (b"8" if token.endswith(b"7") else b"7")


def _adding_absent_values(path: str, lines: list[bytes], in_test: set[bytes]) -> Iterator[Mutant]:
    """Yield a mutant that appends the test's values which the file lacks. The test may assert their absence."""
    data = b"".join(lines)
    if absent := sorted(text for text in in_test if text not in data and b"\n" not in text):
        more = b" ".join(absent)
        yield Mutant(path, len(lines), Kind.TEXT, "its end", more.decode(), text=data + b"\n" + more)
