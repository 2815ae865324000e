"""Finds the data files that a test depends on, and makes mutants of them."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.collection import Test
from gatekeeper.testing.observations import Observations

_LARGEST_DATA = 2_000_000
_PER_DATA_FILE = 8


def used_by(code: ParsedChange, test: Test, traced: Observations, modules: set[str]) -> list[str]:
    """The files that the test reads or names, and those that its `modules` may have read at import."""
    head, layout = code.change.head, code.layout
    named = {posixpath.basename(text) for text in test.literals if isinstance(text, str) and "." in text}
    read = traced.files_read()
    collecting = traced.collection.of(events.Read) if traced.collection else []
    at_import = [path for path, by_test in collecting if layout.is_in_package(path) and not by_test]
    at_import = [path for path in at_import if _may_be_read_by(code, modules, path)]
    mentioned = [path for path in head.files if posixpath.basename(path) in named and not path.endswith(".py")]
    return [
        path for path in dict.fromkeys([*read, *mentioned, *at_import]) if path in head and not layout.is_test(path)
    ]


def _may_be_read_by(code: ParsedChange, modules: set[str], path: str) -> bool:
    """False if only other modules name the data file. Each mutant of it would cost a new process."""
    head, name = code.change.head, posixpath.basename(path)
    readers = {source for source in head.files if code.layout.is_source(source) and name in head.text(source)}
    return path in code.change.touched or not readers or not readers.isdisjoint(modules)


def mutants_of(code: ParsedChange, path: str, test: Test) -> list[Mutant]:
    data = code.change.head.read(path) or b""
    expected = {str(value).encode() for value in test.literals if isinstance(value, str | int | float)}
    added = code.change.added_lines(path)
    lines = data.splitlines(keepends=True) if len(data) < _LARGEST_DATA and b"\0" not in data else []
    tokens = [
        (token[0] not in expected, number not in added, not token[0][:1].isdigit(), number, token.span())
        for number, line in enumerate(lines, 1)
        for token in re.finditer(rb"\d+(\.\d+)?|[^\W\d]+", line)
    ]
    found = []
    for *_, number, (start, end) in sorted(tokens)[:_PER_DATA_FILE]:
        line = lines[number - 1]
        other = (
            b"XX"
            if not line[start:end][:1].isdigit()
            else line[start : end - 1] + (b"8" if line[end - 1] == 55 else b"7")
        )
        altered = line[:start] + other + line[end:]
        before, after = (text.decode(errors="replace").strip() for text in (line, altered))
        whole = b"".join([*lines[: number - 1], altered, *lines[number:]])
        found.append(Mutant(path, number, Kind.CONSTANT, before, after, text=whole))
    if absent := sorted(text for text in expected if lines and text not in data and b"\n" not in text):
        more = b" ".join(absent)  # for a test which says that something is not there
        found.append(Mutant(path, len(lines), Kind.TEXT, "its end", more.decode(), text=data + b"\n" + more))
    return [*found, Mutant(path, 1, Kind.DROPPED, "the whole file", "nothing", text=b"")] if data else []
