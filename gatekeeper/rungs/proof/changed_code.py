"""The functions that a change wrote, and which tests executed their changed statements in the main run."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gatekeeper.rungs.context import Context
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Line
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
    context: Context
    collection: Collection
    new_tests: dict[str, TestFunction]  # those that passed here, by the id of the function

    @cached_property
    def functions(self) -> list[ChangedFunction]:
        """Empty where the main run could not record lines. A nested function is part of the one that holds it."""
        code, found = self.context.code, defaultdict(list)
        recorded = self.collection.run.measured(code.statements) if self.context.main_run.instrumented else {}
        for path, statements in recorded.items():
            if (file := code.file(path)) and not code.layout.is_check(path):
                for statement in statements:
                    if holders := [node for node in file.around(statement) if isinstance(node, Function)]:
                        found[file, holders[-1]].append(statement)
        return [ChangedFunction(file, node, tuple(statements)) for (file, node), statements in found.items()]

    def reaching(self, file: Source, statements: Iterable[ast.stmt]) -> list[str]:
        """The passing test functions that executed any of these changed statements, new ones first."""
        tests = {test for statement in statements for test in self._by_line.get((file.path, statement.lineno), ())}
        return sorted(tests - self._failed - {AT_IMPORT}, key=lambda test: (test not in self.new_tests, test))

    def was_executed(self, file: Source, statement: ast.stmt) -> bool:
        return (file.path, statement.lineno) in self._by_line

    def is_new(self, function: ChangedFunction) -> bool:
        return self.context.code.is_changed(function.node)

    @cached_property
    def _by_line(self) -> dict[tuple[str, int], set[str]]:
        found: dict[tuple[str, int], set[str]] = defaultdict(set)
        for test, places in self.collection.run.by_test(Line).items():
            for place in places:
                found[place].add(function_of(test))
        return dict(found)

    @cached_property
    def _failed(self) -> set[str]:
        return {*map(function_of, self.collection.run.failures)}
