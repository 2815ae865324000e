"""Finds the code that a model needs beside the diff: the changed functions, their callers and a test to imitate."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.text import clip
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Function, Source, bound_by, names_in, own_lines

_MOST_CALLERS = 4  # of one name
_CALLER_LEVELS = 3
_LONGEST_CALLER = 3000
_LONGEST_TEST = 4000


@dataclass(frozen=True)
class Unit:
    """A function, a method, or another statement of a module or a class."""

    file: Source
    node: ast.stmt
    owner: str  # its class, if any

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
        texts = [unit.text for unit in self._changed if isinstance(unit.node, Function)]
        return _fitting([*texts, *(clip(unit.text, _LONGEST_CALLER) for unit in self._callers)], limit)

    @cached_property
    def test_module(self) -> str | None:
        """The base's test module that has most to do with the changed code."""
        layout = self.code.base_layout
        stems = {posixpath.basename(path).removesuffix(".py").strip("_") for path in self.paths}

        def closeness(path: str) -> tuple[int, int]:
            words = set(re.findall(r"\w+", layout.tree.text(path)))
            is_edited, is_namesake = path in self.code.change.touched, any(s in posixpath.basename(path) for s in stems)
            return 3 * is_edited + 3 * is_namesake + len(words & self._names), -len(path)

        return max((path for path in layout.test_modules if not self.is_excluded(path)), key=closeness, default=None)

    def test_pattern(self) -> str:
        """That module's imports and its closest tests, with the fixtures that they use."""
        if not (self.test_module and (file := self.code.base_file(self.test_module))):
            return ""
        units = list(_units(file))
        imports = [unit.code for unit in units if isinstance(unit.node, ast.Import | ast.ImportFrom)]
        tests = [unit for unit in units if isinstance(unit.node, Function) and unit.node.name.startswith("test")]
        tests = [unit for unit in tests if len(unit.code) < _LONGEST_TEST // 2] or tests
        closest = sorted(tests, key=lambda unit: -len(names_in(unit.node) & self._names))[:2]
        used = names_in(*(unit.node for unit in closest))
        visible = (module.file for module in self.code.base_outline.visible_from(file.path))
        support = [u for each in visible if not self.is_excluded(each.path) for u in _units(each) if u not in tests]
        fixtures = [unit for unit in support if isinstance(unit.node, Function) and unit.names & used]
        texts = [
            "\n".join([f"# {file.path}", *imports]),
            *(clip(u.text, _LONGEST_TEST // 2) for u in closest + fixtures),
        ]
        return "\n\n".join(_fitting(texts, _LONGEST_TEST))

    @cached_property
    def _changed(self) -> list[Unit]:
        found = []
        for file in filter(None, map(self.code.file, sorted(self.paths))):
            # Where lines were only removed, the line before them stands for the edit.
            lines = {line for hunk in self.code.change.hunks(file.path) for line in hunk.new or [hunk.new.start - 1]}
            edited = (unit for unit in _units(file) if not lines.isdisjoint(unit.lines))
            found += [unit for unit in edited if not isinstance(unit.node, ast.Import | ast.ImportFrom)]
        return found

    @cached_property
    def _callers(self) -> list[Unit]:
        """Callers of the changed code. Private ones are followed further, to where a probe can call in."""
        layout = self.code.layout
        paths = [path for path in layout.tree.files if layout.is_source(path) and not self.is_excluded(path)]
        layout.tree.load(paths)
        paths.sort(key=lambda path: path not in self.paths)
        texts = {path: layout.tree.text(path) for path in paths}
        found: list[Unit] = []
        called = self._changed
        for _ in range(_CALLER_LEVELS):
            before = len(found)
            for name in sorted({name for unit in called for name in unit.names})[:30]:
                files = filter(None, (self.code.file(path) for path in paths if name in texts[path]))
                users = (u for file in files for u in _units(file) if isinstance(u.node, Function))
                fresh = (u for u in users if name in names_in(u.node) and u not in self._changed and u not in found)
                found += [unit for _, unit in zip(range(_MOST_CALLERS), fresh, strict=False)]
            called = [unit for unit in found[before:] if all(name.startswith("_") for name in unit.names)]
        return found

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
    kept = []
    for text in texts:
        if len(text) <= limit:
            kept.append(text)
            limit -= len(text)
    return kept
