"""The functions that a change wrote, and which tests executed their changed statements in the main run."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Line
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Function, Source
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import function_of


class ChangedFunction(NamedTuple):
    file: Source
    node: Function
    statements: tuple[ast.stmt, ...]  # the changed ones in its body


@dataclass(eq=False)
class ChangedCode:
    collection: Collection  # of the main run
    recorded: Mapping[str, list[ast.stmt]]  # the changed statements whose execution that run could record, by file
    new_tests: dict[str, TestFunction]  # those that passed there, by the id of the function
    sharded: bool = False  # that run was one shard of the suite

    @property
    def code(self) -> ParsedChange:
        return self.collection.code

    @property
    def head(self) -> Tree:
        return self.code.change.head

    @cached_property
    def functions(self) -> list[ChangedFunction]:
        """The source functions with changed statements. A nested function counts as part of the one that holds it."""
        found = defaultdict(list)
        for path, statements in self.recorded.items():
            file = self.code.file(path)
            if file is None or self.code.layout.is_check(path):
                continue
            for statement in statements:
                if holders := [node for node in file.around(statement) if isinstance(node, Function)]:
                    found[file, holders[-1]].append(statement)
        return [ChangedFunction(file, node, tuple(statements)) for (file, node), statements in found.items()]

    def reaching(self, file: Source, statements: Iterable[ast.stmt]) -> list[str]:
        """The passing test functions that executed any of these changed statements, new ones first."""
        lines = (Line(file.path, statement.lineno) for statement in statements)
        tests = {test for line in lines for test in self._tests_by_line.get(line, ())}
        return sorted(tests - self._failed - {AT_IMPORT}, key=lambda test: (test not in self.new_tests, test))

    def was_executed(self, file: Source, statement: ast.stmt) -> bool:
        return Line(file.path, statement.lineno) in self._tests_by_line

    def is_new(self, function: ChangedFunction) -> bool:
        return self.code.is_changed(function.node)

    @cached_property
    def _tests_by_line(self) -> dict[Line, set[str]]:
        return self.collection.run.functions_by_line()

    @cached_property
    def _failed(self) -> set[str]:
        return {*map(function_of, self.collection.run.failures)}
