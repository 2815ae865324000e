"""Matches the tests that pytest collected with the functions that they are written as."""

from __future__ import annotations

import ast
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.repo.tree import Tree
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.generated_tests import GeneratedTest
from gatekeeper.syntax.outline import Outline, TestFunction, shape
from gatekeeper.syntax.source import Definition, Function
from gatekeeper.system.cache import digest
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of, function_of, name_of

Test = TestFunction | GeneratedTest


@dataclass(eq=False)
class Collection:
    """The tests of one run, each linked to its code."""

    code: ParsedChange
    run: Observations
    outline: Outline
    _written: dict[str, TestFunction | None] = field(default_factory=dict)

    @classmethod
    def of(cls, code: ParsedChange, run: Observations) -> Collection:
        """Make the collection for a run of the head's tests."""
        return cls(code, run, code.outline)

    @cached_property
    def cases(self) -> dict[str, list[str]]:
        """Each function's id to the ids of its parameter sets."""
        found = defaultdict(list)
        for test in self.run.tests:
            found[function_of(test)].append(test)
        return dict(found)

    def definitions(self, test: str) -> tuple[tuple[str, str], ...]:
        """Return where a test's function may be written, as files and qualified names.

        Empty for a doctest or the like.
        """
        cases = self.cases.get(function_of(test))
        return self.run.tests[cases[0]] if cases else ()

    def written(self, test: str) -> TestFunction | None:
        """Return the function behind a test's id. None if the project has no such function, as for a doctest."""
        function = function_of(test)
        if function not in self._written:
            self._written[function] = self.outline.function(function, self.definitions(function))
        return self._written[function]

    def describe(self, test: str) -> Test:
        """Return the test's function. If it has none, return the docstring or the file that it is generated from."""
        function, path = function_of(test), file_of(test)
        return self.written(test) or self._doctest(function) or GeneratedTest(path, function, self._tree.text(path))

    def new_generated(self, collect_base: Callable[[], Observations]) -> list[str]:
        """The new tests that have no function of their own. Only the base's list can tell which are new."""
        touched = self.code.change.touched
        data_changed = not touched.isdisjoint(self.code.layout.test_data)

        def may_be_new(function: str) -> bool:
            is_made_by_a_plugin = any(posixpath.isabs(path) for path, _ in self.definitions(function))
            input_changed = file_of(function) in touched or (data_changed and is_made_by_a_plugin)
            return input_changed and not self.written(function)

        candidates = list(filter(may_be_new, self.cases))
        if not candidates or not (on_base := collect_base()).finished:
            return []
        old = {*map(function_of, on_base.tests)}
        gone = {_short_name(function) for function in old - self.cases.keys()}  # these may only have moved
        return [function for function in candidates if function not in old and _short_name(function) not in gone]

    def is_touched(self, test: str) -> bool:
        """Whether the change added or edited the lines of this test."""
        written = self.written(test)
        if written is None:
            return file_of(test) in self.code.change.touched
        first = min(node.lineno for node in (written.node, *written.node.decorator_list))
        last = written.node.end_lineno or first
        for hunk in self.code.change.hunks(written.path):
            # A hunk that only deletes starts at the line after the gap, which may be just past the test.
            last_start = last if hunk.new else last + 1
            if hunk.new.start <= last_start and hunk.new.stop > first:
                return True
        return False

    def new_functions(self) -> dict[TestFunction, list[str]]:
        """Return the test functions that the change added, each with the ids that it runs under.

        A function is not new if it has the name or the body of one that is gone: it was moved or renamed.
        """
        gone = self._functions_that_left_their_file()
        old_names = Counter(node.name for node in gone)
        old_bodies = Counter(digest(shape(node.body)) for node in gone)
        found = {}
        for written, ids in self._functions_new_to_their_file():
            body = digest(shape(written.node.body))
            if old_bodies[body] > 0 or old_names[written.node.name] > 0:  # each old function accounts for one new one
                old_bodies[body] -= 1
                old_names[written.node.name] -= 1
            else:
                found[written] = ids
        return found

    def _functions_that_left_their_file(self) -> list[Function]:
        gone = []
        for old_path, new_path in self.code.change.files:
            before = self.code.base_outline.module(old_path) if old_path and old_path.endswith(".py") else None
            if before:
                after = self.code.outline.module(new_path) if new_path else None
                gone += [node for name, node in before.functions.items() if not after or name not in after.functions]
        return gone

    def _functions_new_to_their_file(self) -> list[tuple[TestFunction, list[str]]]:
        change = self.code.change
        found: dict[tuple[str, str], tuple[TestFunction, list[str]]] = {}
        for function in self.cases:
            is_in_a_changed_file = any(path in change.touched for path, _ in self.definitions(function))
            if is_in_a_changed_file and (written := self.written(function)):
                before = self.code.base_outline.module(change.old_path(written.path))
                if not before or written.qualname not in before.functions:
                    _, ids = found.setdefault((written.path, written.qualname), (written, []))
                    ids.append(function)
        return list(found.values())

    def _doctest(self, function: str) -> GeneratedTest | None:
        """Return the docstring of the function or class that a doctest is named after. None for any other test."""
        path = file_of(function)
        file = self.outline.parser.read(self._tree, path) if path.endswith(".py") else None
        if file is None or self.definitions(function):
            return None
        for node in ast.walk(file.module):
            if isinstance(node, Definition) and node.name == _short_name(function):
                docstring = ast.get_docstring(node) or ""
                if ">>>" in docstring:
                    return GeneratedTest(path, function, f"{docstring}\n", node.lineno)
        return None

    @property
    def _tree(self) -> Tree:
        return self.outline.layout.tree


def _short_name(function: str) -> str:
    """The last part of a doctest's dotted name. For a test that is a whole file, the file's name."""
    return name_of(function).rpartition(".")[2] if "::" in function else posixpath.basename(function)
