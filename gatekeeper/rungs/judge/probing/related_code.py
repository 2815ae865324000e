"""Finds the code that a model needs beside the diff: the changed functions, their callers and a test to imitate."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from gatekeeper.core.text import clip
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Function, Source, bound_by, names_in, own_lines

# These numbers are judgements. They keep a request short.
_MOST_CALLERS = 4  # of one name
_MOST_NAMES = 30  # whose callers are looked for, at each level
_CALLER_LEVELS = 3
_LONGEST_CALLER = 3000  # characters, as are the next two
_LONGEST_PATTERN = 4000
_LONGEST_TEST = 2000
_TESTS_IN_PATTERN = 2
_WORTH_OF_A_HINT = 3  # that a test module is edited, or is named after the source, counts as much as this many names


@dataclass(frozen=True)
class Unit:
    """A function, a method, or another statement of a module or a class."""

    file: Source
    node: ast.stmt
    owner: str  # its class, if any

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, Function)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def lines(self) -> range:
        return range(own_lines(self.node).start, (self.node.end_lineno or self.node.lineno) + 1)

    @property
    def names(self) -> set[str]:
        """What other code says in order to use it. A special method is used through its class."""
        return {self.owner if name.startswith("__") and self.owner else name for name in bound_by(self.node)}

    @property
    def code(self) -> str:
        return b"".join(self.file.lines[self.lines.start - 1 : self.lines.stop - 1]).decode().rstrip()

    @property
    def text(self) -> str:
        owner = f", in class {self.owner}" if self.owner else ""
        return f"# {self.file.path}, line {self.lines.start}{owner}\n{self.code}"


@dataclass(frozen=True)
class RelatedCode:
    code: ParsedChange
    paths: frozenset[str]  # the changed source files to look at
    is_excluded: Callable[[str], bool]

    def functions(self, limit: int) -> list[str]:
        """The changed functions whole, then their callers, in `limit` characters."""
        texts = [unit.text for unit in self._changed if unit.is_function]
        return _fitting([*texts, *(clip(unit.text, _LONGEST_CALLER) for unit in self._callers)], limit)

    @cached_property
    def test_module(self) -> str | None:
        """The base's test module that has most to do with the changed code."""
        layout = self.code.base_layout
        stems = {posixpath.basename(path).removesuffix(".py").strip("_") for path in self.paths}

        def closeness(path: str) -> tuple[int, int]:
            score = len(self._names.intersection(re.findall(r"\w+", layout.tree.text(path))))
            if path in self.code.change.touched:
                score += _WORTH_OF_A_HINT
            if any(stem in posixpath.basename(path) for stem in stems):
                score += _WORTH_OF_A_HINT
            return score, -len(path)

        return max((path for path in layout.test_modules if not self.is_excluded(path)), key=closeness, default=None)

    def test_pattern(self) -> str:
        """Return a sample to imitate: the imports of `test_module`, its closest tests, and their fixtures."""
        file = self.code.base_file(self.test_module) if self.test_module else None
        if file is None:
            return ""
        units = list(_units(file))
        tests = [unit for unit in units if isinstance(unit.node, Function) and unit.node.name.startswith("test")]
        tests = [unit for unit in tests if len(unit.code) < _LONGEST_TEST] or tests
        closest = sorted(tests, key=lambda unit: -len(names_in(unit.node) & self._names))[:_TESTS_IN_PATTERN]
        fixtures = [unit for unit in self._functions_used_by(closest, file) if unit not in tests]
        header = "\n".join([f"# {file.path}", *(unit.code for unit in units if unit.is_import)])
        texts = [header, *(clip(unit.text, _LONGEST_TEST) for unit in closest + fixtures)]
        return "\n\n".join(_fitting(texts, _LONGEST_PATTERN))

    def _functions_used_by(self, tests: list[Unit], file: Source) -> Iterator[Unit]:
        used = names_in(*(test.node for test in tests))
        for module in self.code.base_outline.visible_from(file.path):
            if not self.is_excluded(module.file.path):
                yield from (unit for unit in _units(module.file) if unit.is_function and unit.names & used)

    @cached_property
    def _changed(self) -> list[Unit]:
        found = []
        for file in filter(None, map(self.code.file, sorted(self.paths))):
            # Where lines were only removed, the line before them stands for the edit.
            lines = {line for hunk in self.code.change.hunks(file.path) for line in hunk.new or [hunk.new.start - 1]}
            found += [unit for unit in _units(file) if not lines.isdisjoint(unit.lines) and not unit.is_import]
        return found

    @cached_property
    def _callers(self) -> list[Unit]:
        """Callers of the changed code. Private ones are followed further, to where a probe can call in."""
        found: list[Unit] = []
        called = self._changed
        for _ in range(_CALLER_LEVELS):
            start_of_level = len(found)
            for name in sorted({name for unit in called for name in unit.names})[:_MOST_NAMES]:
                new = (unit for unit in self._functions_naming(name) if unit not in self._changed and unit not in found)
                found += list(islice(new, _MOST_CALLERS))
            called = [unit for unit in found[start_of_level:] if all(name.startswith("_") for name in unit.names)]
        return found

    def _functions_naming(self, name: str) -> Iterator[Unit]:
        for path, text in self._source_texts.items():
            if name in text and (file := self.code.file(path)):  # searching costs far less than parsing
                yield from (unit for unit in _units(file) if unit.is_function and name in names_in(unit.node))

    @cached_property
    def _source_texts(self) -> dict[str, str]:
        """The text of each source file by its path, with the changed files first."""
        layout = self.code.layout
        paths = [path for path in layout.tree.files if layout.is_source(path) and not self.is_excluded(path)]
        layout.tree.load(paths)
        return {path: layout.tree.text(path) for path in sorted(paths, key=lambda path: path not in self.paths)}

    @cached_property
    def _names(self) -> set[str]:
        return {name for unit in (*self._changed, *self._callers) for name in (*unit.names, unit.owner) if name}


def _units(file: Source, body: Iterable[ast.stmt] | None = None, owner: str = "") -> Iterator[Unit]:
    for node in file.module.body if body is None else body:
        if isinstance(node, ast.ClassDef):
            yield from _units(file, node.body, node.name)
        elif isinstance(node, ast.If | ast.Try):
            yield from _units(file, (*node.body, *node.orelse), owner)
        else:
            yield Unit(file, node, owner)


def _fitting(texts: Iterable[str], limit: int) -> list[str]:
    """Return the texts, in order, that fit into `limit` characters together. One that is too long is skipped."""
    kept = []
    for text in texts:
        if len(text) <= limit:
            kept.append(text)
            limit -= len(text)
    return kept
