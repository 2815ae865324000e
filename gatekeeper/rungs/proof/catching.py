"""Decides whether a new test's failure shows that it noticed a fault. A mere crash shows nothing."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from itertools import groupby

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import NO_ITEM
from gatekeeper.rungs.proof.attempt import Assertions, Attempt
from gatekeeper.syntax.assertions import asserts, compares, is_vacuous
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Function
from gatekeeper.testing.results import Cause, Result, function_of


@dataclass(frozen=True)
class Catching:
    code: ParsedChange
    attempt: Attempt

    def catches(self, mutant: Mutant, case: str, failure: Result) -> bool:
        """Whether this failure of `case`, with the mutant in the code, shows that the test noticed the mutant."""
        attempt = self.attempt
        did_not_pass_before = case in attempt.traced.results and case not in attempt.passing_cases
        if function_of(case) not in attempt.functions or did_not_pass_before:
            return False
        if failure.failed_assertion:
            return self._is_a_real_check(failure, mutant)
        return self._source_raised_on_purpose(failure) or (mutant.text == NO_ITEM and self._missed_an_entry(failure))

    def shows_a_regression(self, failure: Result) -> bool:
        """Whether a failure on the base's code proves the test.

        An error in the source does: it is the bug that was fixed.
        """
        return failure.kind in (Cause.ASSERTION, Cause.VALIDATION, Cause.ERROR) or self._missed_an_entry(failure)

    def _is_a_real_check(self, failure: Result, mutant: Mutant) -> bool:
        """Whether the assertion that failed is one that checks the code's result."""
        failed = [statement for statement in self._raised_by(failure) if asserts(statement)]
        compared_something = any(map(compares, failed))
        if failed and all(map(is_vacuous, failed)):
            # `f(x) == f(x)` fails once f returns something incomparable. It is a check only of equality itself.
            return _alters_equality(mutant) or not compared_something
        # The mutant may only have led a test that asserts nothing to an assertion which the real code never reaches.
        asserts_nothing = self.attempt.traced.reached() and self.attempt.assertions(self.code) is Assertions.NONE
        return not (asserts_nothing and compared_something)

    def _source_raised_on_purpose(self, failure: Result) -> bool:
        """Whether the test's point is that nothing is raised, and the source's own `raise` or `assert` fired.

        That is not the point of a test which calls old code that has a result, and only forgets to look at the result.
        """
        file = self.code.file(failure.path) if failure.kind is Cause.ERROR else None
        refusals = [each for each in self._raised_by(failure) if isinstance(each, ast.Raise | ast.Assert)]
        if not (file and refusals) or self._has_an_assertion():
            return False
        function = file.function_around(refusals[0])
        if function and not self._ran_last(failure.path, function):
            return False  # it was only a step on the way to what the test is about
        statements = [node for node in ast.walk(function or file.module) if isinstance(node, ast.stmt)]
        return not any(map(_returns_a_computed_value, statements)) or any(map(self.code.is_changed, statements))

    def _has_an_assertion(self) -> bool:
        """Whether the test executed an assertion, or has a comparing one in its body that it never reached."""
        test = self.attempt.test
        parts = ast.walk(test.node) if isinstance(test, TestFunction) else ()
        spells_one = any(isinstance(part, ast.stmt) and compares(part) for part in parts)
        return spells_one or self.attempt.assertions(self.code) is not Assertions.NONE

    def _ran_last(self, path: str, function: Function) -> bool:
        """Whether a function ran in the last unbroken stretch of the trace outside the test's own file.

        The trace lists a line only the first time that it runs, so a call that only repeats lines adds nothing.
        """
        stretches = groupby(self.attempt.traced.reached(), key=lambda place: place.path == self.attempt.test.path)
        in_source = [list(places) for is_in_the_test, places in stretches if not is_in_the_test]
        lines = range(function.lineno, (function.end_lineno or 0) + 1)
        return bool(in_source) and any(place.path == path and place.line in lines for place in in_source[-1])

    def _missed_an_entry(self, failure: Result) -> bool:
        """Whether a real assertion raised KeyError or IndexError, as `assert bill["tip"] == 5` does with no tip."""
        is_a_failed_lookup = failure.message.startswith(("KeyError", "IndexError"))
        return is_a_failed_lookup and any(asserts(each) and not is_vacuous(each) for each in self._raised_by(failure))

    def _raised_by(self, failure: Result) -> list[ast.stmt]:
        """The statements on the line that a failure came from."""
        file = self.code.file(failure.path)
        return file.statements_on(failure.line) if file else []


def _alters_equality(mutant: Mutant) -> bool:
    """Whether the mutant is in `__eq__` or `__hash__`, or in a class's header, where `@dataclass` makes those."""
    statements = mutant.file.statements_on(mutant.line) if mutant.file else []
    is_in_a_class_header = any(isinstance(statement, ast.ClassDef) for statement in statements)
    return is_in_a_class_header or (mutant.function is not None and mutant.function.name in ("__eq__", "__hash__"))


def _returns_a_computed_value(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Return) and not isinstance(statement.value, ast.Constant | ast.Name | None)
