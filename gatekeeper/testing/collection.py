"""Matches the tests that pytest collected with the functions that they are written as."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.generated_tests import GeneratedTest
from gatekeeper.syntax.outline import Outline, TestFunction, shape
from gatekeeper.syntax.source import Definition
from gatekeeper.system.cache import digest
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of, function_of, name_of

Test = TestFunction | GeneratedTest


@dataclass(eq=False)
class Collection:
    code: ParsedChange
    run: Observations
    outline: Outline
    _written: dict[str, TestFunction | None] = field(default_factory=dict)

    @classmethod
    def of(cls, code: ParsedChange, run: Observations) -> Collection:
        """For a run of the head's tests."""
        return cls(code, run, code.outline)

    @cached_property
    def cases(self) -> dict[str, list[str]]:
        """Each function's id to the ids of its parameter sets."""
        found = defaultdict(list)
        for test in self.run.tests:
            found[function_of(test)].append(test)
        return dict(found)

    def written(self, test: str) -> TestFunction | None:
        function = function_of(test)
        if function not in self._written:
            definitions = self.run.tests[self.cases[function][0]] if function in self.cases else ()
            self._written[function] = self.outline.function(function, definitions)
        return self._written[function]

    def describe(self, test: str) -> Test:
        """The test's function, or else the text that it is generated from."""
        if written := self.written(test):
            return written
        function, path, tree = function_of(test), file_of(test), self.outline.layout.tree
        file = self.outline.parser.read(tree, path) if path.endswith(".py") else None
        name = name_of(function).rpartition(".")[2]
        for node in ast.walk(file.module) if file and not self.run.tests.get(self.cases[function][0]) else ():
            if isinstance(node, Definition) and node.name == name and ">>>" in (text := ast.get_docstring(node) or ""):
                return GeneratedTest(path, function, f"{text}\n", node.lineno)
        return GeneratedTest(path, function, tree.text(path))

    def new_generated(self, base: Callable[[], Observations]) -> list[str]:
        """The new tests that have no function of their own. Only the `base`'s collection can tell which are new."""
        change = self.code.change
        data_changed = not change.touched.isdisjoint(self.code.layout.test_data)

        def may_be_new(function: str, definitions: tuple[tuple[str, str], ...]) -> bool:
            is_made_by_a_plugin = data_changed and any(path.startswith("/") for path, _ in definitions)
            return (file_of(function) in change.touched or is_made_by_a_plugin) and not self.written(function)

        found = [function for function, cases in self.cases.items() if may_be_new(function, self.run.tests[cases[0]])]
        if not found or not (before := base()).finished:
            return []
        old = {*map(function_of, before.tests)}
        gone = {_short_name(function) for function in old - self.cases.keys()}  # these may only have moved
        return [function for function in found if function not in old and _short_name(function) not in gone]

    def is_touched(self, test: str) -> bool:
        """Whether the change added or edited the lines of this test."""
        written = self.written(test)
        if written is None:
            return test.partition("::")[0] in self.code.change.touched
        first = min(node.lineno for node in (written.node, *written.node.decorator_list))
        lines = range(first, (written.node.end_lineno or first) + 1)
        hunks = self.code.change.hunks(written.path)
        return any(hunk.new.start < lines.stop + (not hunk.new) and hunk.new.stop > first for hunk in hunks)

    def new_functions(self) -> dict[TestFunction, list[str]]:
        """The test functions that the change added, with the ids that each runs under. Moved or renamed is not new."""
        change = self.code.change
        before, after = self.code.base_outline, self.code.outline
        gone = []
        for old, new in change.files:
            module = before.module(old) if old and old.endswith(".py") else None
            kept = after.module(new) if module and new else None
            functions = module.functions if module else {}
            gone += [node for name, node in functions.items() if not kept or name not in kept.functions]
        names = Counter(node.name for node in gone)
        bodies = Counter(digest(shape(node.body)) for node in gone)

        users: dict[tuple[str, str], tuple[TestFunction, list[str]]] = {}
        for function, cases in self.cases.items():
            touched = any(path in change.touched for path, _ in self.run.tests[cases[0]])
            if touched and (written := self.written(function)):
                module = before.module(change.old_path(written.path))
                if not module or written.qualname not in module.functions:
                    users.setdefault((written.path, written.qualname), (written, []))[1].append(function)
        found = {}
        for written, functions_using in users.values():
            body = digest(shape(written.node.body))
            if bodies[body] > 0 or names[written.node.name] > 0:  # each old function accounts for one new one
                bodies[body] -= 1
                names[written.node.name] -= 1
            else:
                found[written] = functions_using
        return found


def _short_name(function: str) -> str:
    return name_of(function).rpartition(".")[2] if "::" in function else function.rpartition("/")[2]
