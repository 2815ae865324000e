"""What is known so far about one new test: which faults it has faced, and whether it caught one."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.assertions import (
    Looseness,
    asserts,
    expects_any_exception,
    is_constant,
    is_swallowed,
    is_vacuous,
    looseness,
    said_to_exist,
)
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.generated_tests import GeneratedTest
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Source
from gatekeeper.testing.collection import Test
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of

_MOST_GENERAL_FAULTS = 4  # each costs a run of the witnesses; a judgement


class Assertions(Enum):
    """The best of the assertions that a test executed."""

    NONE = "it executed none"
    VACUOUS = "each holds whatever the code does"
    REAL = "one could have failed"


@dataclass(eq=False)
class Attempt:
    """The search for one test function's bad case."""

    test: Test
    functions: list[str]  # the ids that it runs under: a mixin has several
    prerequisites: list[str] = field(default_factory=list)  # tests that must run before it
    traced: Observations = field(default_factory=Observations)  # its run with no mutant, and every line recorded
    witnesses: list[str] = field(default_factory=list)  # old tests: a mutant that they all catch too proves nothing
    # The search.
    candidates: Iterator[Mutant] = field(default_factory=lambda: iter(()))
    tried: set[Mutant] = field(default_factory=set)
    costly: list[Mutant] = field(default_factory=list)  # the candidates so far that need a new process
    spent: int = 0  # of the change's budget
    exhausted: bool = False  # every mutant was tried, or very many if it accepts nearly anything
    # The outcome.
    proof: str = ""  # what it caught, in words: a mutant, the base's code or a verifier's bad case
    caught_mutant: Mutant | None = None
    general_faults: list[Mutant] = field(default_factory=list)  # those that it caught, and its witnesses too
    flaky: bool = False  # it fails with no mutant in the code
    blocked: str = ""  # why it fails in the sandbox, although it passes outside
    unreachable: str = ""  # why mutants may not reach the code that it tests
    is_only_a_benchmark: bool = False  # a benchmark that asserts nothing, so no mutant can prove it

    @property
    def name(self) -> str:
        return self.functions[0]

    @property
    def tests_to_run(self) -> list[str]:
        return [*self.prerequisites, *self.functions]

    @property
    def passing_cases(self) -> set[str]:
        """Its own cases that pass with no mutant."""
        return self.cases_passing_in(self.traced)

    def cases_passing_in(self, run: Observations) -> set[str]:
        return {case for case in run.passed if function_of(case) in self.functions}

    @property
    def expects_no_exception(self) -> bool:
        return not any("raises" in name.lower() for name in self.test.names)

    @property
    def accepts_nearly_anything(self) -> bool:
        """Whether it asks only that there is a result or an exception, or that the result is one of several."""
        assertions = list(filter(asserts, self.test.statements))
        return bool(assertions) and all(map(_accepts_nearly_anything, assertions))

    @property
    def may_yet_be_proven(self) -> bool:
        return not (self.proof or self.flaky or self.blocked or self.is_only_a_benchmark)

    @property
    def needs_more_mutants(self) -> bool:
        return self.may_yet_be_proven and not self.exhausted and len(self.general_faults) < _MOST_GENERAL_FAULTS

    @property
    def denied_paths(self) -> list[str]:
        """Where the sandbox kept it from writing, if that is why it is blocked."""
        return [denial.path for denial in self.traced.of(events.Denied)] if self.blocked else []

    @property
    def untried_costly(self) -> list[Mutant]:
        return [mutant for mutant in self.costly if mutant not in self.tried]

    def assertions(self, code: ParsedChange) -> Assertions:
        """Return the best kind of assertion that the test executed with no mutant.

        `assert True` counts as no assertion, and `assert f(x) == f(x)` as a vacuous one.
        """
        executed: dict[ast.stmt, Source] = {}
        for path, line in self.traced.reached(self.passing_cases):
            is_own_file = path == self.test.path and isinstance(self.test, TestFunction)
            if (is_own_file or code.layout.is_check(path)) and (file := code.file(path)):
                executed |= dict.fromkeys(file.statements_on(line), file)
        if assertions := list(filter(asserts, executed)):
            of_values = [statement for statement in assertions if not is_constant(statement)]
            if not of_values:
                return Assertions.NONE
            cannot_fail = all(is_vacuous(each) or is_swallowed(executed[each], each) for each in of_values)
            return Assertions.VACUOUS if cannot_fail else Assertions.REAL
        # A doctest's example, or a library's function, checks something with no statement of the project's.
        test = self.test
        checks_in_a_notebook = isinstance(test, GeneratedTest) and test.path.endswith(".ipynb") and test.spells_a_check
        return Assertions.REAL if self.traced.of(events.Asserted) or checks_in_a_notebook else Assertions.NONE


def _accepts_nearly_anything(assertion: ast.stmt) -> bool:
    """`assert order.paid_at is not None` does not: it says that one field was set."""
    subject = said_to_exist(assertion)
    asks_for_any_result = subject is not None and not isinstance(subject, ast.Attribute)
    accepts_several = looseness(assertion) is Looseness.EITHER or expects_any_exception(assertion)
    return asks_for_any_result or accepts_several or is_vacuous(assertion)
