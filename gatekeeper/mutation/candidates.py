"""Chooses the mutants to try against a test, the likeliest to be caught first."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, dropwhile, islice

from gatekeeper.core.sequences import in_turns
from gatekeeper.mutation import declarations, mutants
from gatekeeper.mutation.data_files import DataFiles
from gatekeeper.mutation.declared_code import DeclaredCode, declarations_of
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.mutation.untraced import Place, UntracedCode, body_of
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Definition, Source, Span, bound_by
from gatekeeper.testing.collection import Test
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of

# A test has a budget of mutants. These limits keep a group of mere guesses from using it up before the next group.
# The numbers are judgements.
_MOST_OF_DECLARATIONS = 3
_MOST_IN_CLASSES_USED_BY_A_LIBRARY = 8
_MOST_OF_ROUTES = 2
_MOST_EMPTYING_ARGUMENTS = 6
_MOST_WITHOUT_ROWS = 2
_MOST_WITHOUT_OBJECTS = 2
_MOST_IN_DECORATED_FUNCTIONS = 12
_MOST_IN_FUNCTIONS_CALLED_AT_IMPORT = 12
_MOST_IN_CHILD_PROCESSES = 12
# Of code that the test ran and does not name, as a view that it reaches by URL. This many come before the mutants of
# what ran at import, each of which costs a new process.
_EARLY_IN_UNNAMED_CODE = 40
_SHORTEST_TELLING_STRING = 3  # a shorter one is part of many lines by chance
_PENALTY_FOR_SAME_STATEMENT = 2  # a statement's next mutant ranks as if its `Kind` came this much later


@dataclass
class _ExecutedGroups:
    """The statements that a test executed, by how likely it is to notice a fault in them."""

    changed: list[Place] = field(default_factory=list)
    named: list[Place] = field(default_factory=list)  # in a function or a class that the test names
    unnamed: list[Place] = field(default_factory=list)
    set_up: list[Place] = field(default_factory=list)  # ran only before the test's body


class MutantFinder:
    """Finds the mutants for a change's tests. It makes those of each statement only once."""

    def __init__(self, code: ParsedChange) -> None:
        self.code = code
        self._untraced = UntracedCode(code)
        self._declared = DeclaredCode(self._untraced)
        self._data_files = DataFiles(code)
        self._mutants: dict[ast.stmt, list[Mutant]] = {}

    def of_statement(self, file: Source, statement: ast.stmt) -> list[Mutant]:
        if statement not in self._mutants:
            self._mutants[statement] = mutants.of_statement(file, statement, self.code.change.added_lines(file.path))
        return self._mutants[statement]

    def executed(self, run: Observations, test_files: frozenset[str] = frozenset()) -> list[Place]:
        """The source statements that a traced run reached, in the order that it did."""
        found: dict[ast.stmt, Source] = {}
        for path, line in run.reached():
            if self.code.layout.is_source(path) and path not in test_files and (file := self.code.file(path)):
                found |= dict.fromkeys(file.statements_on(line), file)
        return [(file, statement) for statement, file in found.items()]

    def against(self, test: Test, traced: Observations, rewritten_as: Iterable[Test] = ()) -> Iterator[Mutant]:
        """Yield the mutants to try against a test. One may come twice; the caller skips those that it has tried.

        `rewritten_as` are other versions of it, which will face the same mutants.
        """
        return self._planted_in_time(self._likeliest_first(test, traced), [test, *rewritten_as], traced)

    def _planted_in_time(self, found: Iterable[Mutant], tests: list[Test], traced: Observations) -> Iterator[Mutant]:
        """Have the mutants planted before the import, if a test calls a function that was called for it then too.

        Otherwise `assert f(1) == EXPECTED` would catch them all, with `EXPECTED = f(1)` from the unaltered code.
        """
        called = {node for test in tests for _, node in self._untraced.called_at_import(test)}
        executed = self.executed(traced) if called else []  # most tests have no such function
        calls_it_again = any(file.function_around(statement) in called for file, statement in executed)
        for mutant in found:
            yield replace(mutant, at_import=True) if calls_it_again else mutant

    def _likeliest_first(self, test: Test, traced: Observations) -> Iterator[Mutant]:
        """Yield mutants of changed lines first, then of what the test names, then of the rest, its set-up last.

        The caller stops at the first that is caught, so a group is worked out only when its turn comes.
        """
        change = self.code.change
        test_files = _own_files(test, traced)
        executed = self.executed(traced, test_files)[::-1]  # what ran last is nearest to the answer
        groups = self._grouped(executed, test, traced)
        strings = [text for text in test.literals if isinstance(text, str) and len(text) >= _SHORTEST_TELLING_STRING]

        # What the change wrote.
        yield from self._ranked(groups.changed, strings)
        at_import = [place for place in self._untraced.run_at_import(test, executed) if place[0].path not in test_files]
        declared = list(
            islice(declarations.aimed_at(test, test.names, at_import, self.of_statement), _MOST_OF_DECLARATIONS)
        )
        in_classes = self._in_classes_used_by_a_library(test, traced, executed, strings)
        aimed = (*declared, *in_classes[:_MOST_OF_DECLARATIONS])
        yield from (mutant for mutant in aimed if mutant.line in change.added_lines(mutant.path))
        yield from self._ranked([place for place in at_import if self.code.is_changed(place[1])], strings)
        modules = {file.path for file, _ in (*executed, *at_import)}
        data_files = [path for path in self._data_files.used_by(test, traced, modules) if path != test.path]
        yield from self._of_data_files((path for path in data_files if path in change.touched), test)

        # What the test seems to be about.
        yield from self._ranked(groups.named, strings)
        unnamed = self._ranked(groups.unnamed, strings)
        yield from unnamed[:_EARLY_IN_UNNAMED_CODE]
        yield from declared
        yield from in_classes[:_MOST_OF_DECLARATIONS]
        for file, _, pattern in self._declared.routes(test)[:_MOST_OF_ROUTES]:
            yield mutants.make(file, Span.of(pattern), '"/XX"' if str(pattern.value)[0] == "/" else '"XX"', Kind.TEXT)
        yield from self._ranked([place for place in at_import if bound_by(place[1]) & test.names], strings)
        yield from self._of_data_files(data_files, test)
        emptying = (mutant for place in groups.changed + groups.named for mutant in mutants.emptying_arguments(*place))
        yield from islice(emptying, _MOST_EMPTYING_ARGUMENTS)
        decorated = self._ranked(self._untraced.in_decorated_functions(test, executed), strings)
        yield from (replace(mutant, at_import=True) for mutant in decorated[:_MOST_IN_DECORATED_FUNCTIONS])
        called = [place for each in self._untraced.called_at_import(test) for place in body_of(*each)]
        in_called = self._ranked([place for place in called if place[0].path not in test_files], strings)
        yield from (replace(mutant, at_import=True) for mutant in in_called[:_MOST_IN_FUNCTIONS_CALLED_AT_IMPORT])

        # Anything else that it may depend on.
        yield from unnamed[_EARLY_IN_UNNAMED_CODE:]
        yield from self._ranked(groups.set_up, strings)
        yield from in_classes[_MOST_OF_DECLARATIONS:]
        yield from self._ranked(at_import, strings)
        if traced.of(events.StartedProcess):  # a child with an environment of its own is not traced
            in_children = self._ranked(self._untraced.in_child_processes(test, executed), strings)
            yield from in_children[:_MOST_IN_CHILD_PROCESSES]

    def last_resorts(self, test: Test, traced: Observations) -> Iterator[Mutant]:
        """Yield mutants for a test of an array or of a 404. They crash most tests, so they cannot compare two."""
        last_first = self.executed(traced, _own_files(test, traced))[::-1]
        found = (each for place in last_first for each in mutants.without_rows(*place))
        yield from self._planted_in_time(islice(found, _MOST_WITHOUT_ROWS), [test], traced)
        classes = self._declared.classes(test, last_first, _instantiated(test, traced))
        unusable = (each for place in classes for each in mutants.without_objects(*place))
        yield from islice(unusable, _MOST_WITHOUT_OBJECTS)

    def of_all_declarations(self, test: Test, traced: Observations) -> list[Mutant]:
        """Return every mutant of what a library reads for the test. `against` yields only a few of these."""
        executed, routes = self.executed(traced, _own_files(test, traced)), self._declared.routes(test)
        classes = self._declared.classes(test, executed, _instantiated(test, traced), routes)
        in_classes = [place for each in classes for place in declarations_of(*each)]
        return self._ranked([*in_classes, *((route.file, route.statement) for route in routes)], [])

    def _in_classes_used_by_a_library(
        self, test: Test, traced: Observations, executed: list[Place], strings_in_test: list[str]
    ) -> list[Mutant]:
        """Return a few mutants of their declarations: those aimed at the test, then the best of each class in turn."""
        classes = self._declared.classes(test, executed, _instantiated(test, traced))
        bodies = [declarations_of(*each) for each in classes]
        aimed = declarations.aimed_at(test, {node.name for _, node in classes}, chain(*bodies), self.of_statement)
        best_first = in_turns(self._ranked(body, strings_in_test) for body in bodies)
        found = dict.fromkeys([*islice(aimed, _MOST_OF_DECLARATIONS - 1), *best_first])
        return list(found)[:_MOST_IN_CLASSES_USED_BY_A_LIBRARY]

    def _grouped(self, executed: list[Place], test: Test, traced: Observations) -> _ExecutedGroups:
        groups = _ExecutedGroups()
        after_set_up = self._run_after_set_up(test, traced)
        for place in executed:
            file, statement = place
            if self.code.is_changed(statement):
                groups.changed.append(place)
            elif after_set_up and statement not in after_set_up:
                groups.set_up.append(place)
            elif any(node.name in test.names for node in file.around(statement) if isinstance(node, Definition)):
                groups.named.append(place)
            else:
                groups.unnamed.append(place)
        return groups

    def _run_after_set_up(self, test: Test, traced: Observations) -> set[ast.stmt]:
        """Return the source statements that ran once the test's body had begun. Empty if that is not known."""
        if not isinstance(test, TestFunction):
            return set()
        body = range(test.node.body[0].lineno, (test.node.end_lineno or 0) + 1)
        from_body_on = dropwhile(
            lambda reached: reached.path != test.path or reached.line not in body, traced.reached()
        )
        found: set[ast.stmt] = set()
        for path, line in from_body_on:
            if self.code.layout.is_source(path) and (file := self.code.file(path)):
                found.update(file.statements_on(line))
        return found

    def _of_data_files(self, paths: Iterable[str], test: Test) -> Iterator[Mutant]:
        for path in paths:
            yield from self._data_files.mutants_of(path, test)

    def _ranked(self, places: list[Place], strings_in_test: list[str]) -> list[Mutant]:
        """Return these statements' mutants, the best of each first, so that no long line uses up the budget."""

        def rank(mutant: Mutant) -> int:
            alters_expected_text = mutant.kind is Kind.TEXT and any(text in mutant.before for text in strings_in_test)
            return Kind.RESULT if alters_expected_text else mutant.kind

        scored = []
        for place in places:
            for position, mutant in enumerate(sorted(self.of_statement(*place), key=rank)):
                scored.append((rank(mutant) + position * _PENALTY_FOR_SAME_STATEMENT, mutant))
        return [mutant for _, mutant in sorted(scored, key=lambda pair: pair[0])]


def _own_files(test: Test, traced: Observations) -> frozenset[str]:
    """The files that hold this test. They may count as source, but a fault in the test itself proves nothing."""
    return frozenset({test.path, *map(file_of, traced.results)} if isinstance(test, TestFunction) else ())


def _instantiated(test: Test, traced: Observations) -> list[events.Instantiated]:
    """The classes outside the test's own files of which a library made objects, the last first."""
    own_files = _own_files(test, traced)
    return [each for each in reversed(traced.of(events.Instantiated)) if each.path not in own_files]
