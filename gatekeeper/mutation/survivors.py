"""Finds the changed statements that no test executes, and the mutants of them that survive the tests."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.mutation.gaps import Gaps, Survivor
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.mutation.outcomes import Faults, Outcome
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Line
from gatekeeper.syntax.changes import can_go_wrong, worth_testing
from gatekeeper.syntax.source import dotted
from gatekeeper.testing.observations import Observations

# A survivor costs a run of every test that reaches it, so lines that much of the suite reaches are left out.
MOST_TEST_FUNCTIONS = 20
_STATEMENTS_LOOKED_AT = 10  # in one file, for each mutant wanted; making a huge file's mutants would be wasted work
_KINDS_TO_TRY = (Kind.CONDITION, Kind.OPERATOR, Kind.RESULT, Kind.BOUNDARY, Kind.DROPPED, Kind.CONSTANT)
_CONSTANTS_THAT_MATTER = ("True", "False", "1", "2")  # after the mutation. A time-out that is one longer is no bug.
_GUARDS = re.compile(r"(?i)valid|check|verif|ensure|requir|assert|auth|permi|sanit|escape|raise_for|commit|save")
_ONLY_SHOWS_OR_WAITS = re.compile(r"(^|\.)(print|echo|secho|sleep|flush|update_progress|write_line)$")


class _Candidate(NamedTuple):
    turn: int  # 0 for the best mutant of its statement, 1 for the second best
    rank: int  # see `_rank`
    mutant: Mutant
    tests: list[str]


@dataclass(frozen=True)
class SurvivorSearch:
    run: Observations  # of the suite, with no mutant
    statements: int  # how many changed statements are worth testing
    unexecuted: dict[str, tuple[int, ...]]  # the lines of those that no test ran, by file
    risky: dict[str, tuple[int, ...]]  # the lines that no test ran and that are worth a warning
    reaching: Mapping[Mutant, list[str]]  # the mutants to try, each with the test functions that execute its line
    sharded: bool = False

    @classmethod
    def of(
        cls,
        finder: MutantFinder,
        run: Observations,
        recorded: Mapping[str, list[ast.stmt]],
        most: int,
        sharded: bool = False,
    ) -> SurvivorSearch:
        """Choose up to `most` mutants of the statements that `run` recorded. This starts no process."""
        code, tests_by_line = finder.code, run.functions_by_line()
        total = 0
        unexecuted, risky = {}, {}
        candidates: list[_Candidate] = []
        for path, statements in recorded.items():
            file = code.file(path)
            if file is None or not code.layout.is_in_package(path):
                continue
            testable = [statement for statement in statements if worth_testing(file, statement)]
            missed = {statement for statement in statements if Line(path, statement.lineno) not in tests_by_line}
            total += len(testable)
            unexecuted[path] = _lines(missed.intersection(testable))
            risky[path] = _lines(statement for statement in missed if can_go_wrong(file, statement))
            for statement in testable[: _STATEMENTS_LOOKED_AT * most]:
                tests = sorted(tests_by_line.get(Line(path, statement.lineno), ()))
                if tests or sharded:  # every shard must choose the same mutants
                    candidates += _candidates(finder.of_statement(file, statement), statement, tests)
        # The functions take turns. In each, every statement gets one mutant before any gets a second.
        by_function = defaultdict(list)
        for each in sorted(candidates, key=lambda each: (each.turn, each.rank)):
            by_function[each.mutant.function].append(each)
        chosen = [each for turn in zip_longest(*by_function.values()) for each in turn if each][:most]
        reaching = {each.mutant: each.tests for each in sorted(chosen, key=lambda each: each.rank)}
        return cls(run, total, unexecuted, risky, reaching, sharded)

    @property
    def affordable(self) -> dict[Mutant, list[str]]:
        """The mutants that few enough tests reach. A line that runs at import could affect any test."""
        return {
            mutant: tests
            for mutant, tests in self.reaching.items()
            if 0 < len(tests) <= MOST_TEST_FUNCTIONS and AT_IMPORT not in tests
        }

    def gaps(self, faults: Faults) -> Gaps:
        """Put each mutant before all the tests that reach it. Return the survivors, and the lines that no test ran."""
        tests_of = self.affordable

        def until_one_survives(group: list[Mutant]) -> None:
            if not any(faults.known(mutant, tests_of[mutant]) is Outcome.SURVIVED for mutant in group):
                for mutant in group:
                    if faults.outcome(mutant, tests_of[mutant]) is Outcome.SURVIVED:
                        break

        groups = defaultdict(list)
        for mutant in tests_of:
            groups[self._group(mutant)].append(mutant)
        faults.executor.map(until_one_survives, groups.values())
        return self._gaps_with([mutant for mutant in tests_of if faults.outcomes.get(mutant) is Outcome.SURVIVED])

    def _gaps_with(self, survivors: list[Mutant]) -> Gaps:
        return Gaps(
            self.statements,
            self.unexecuted,
            tuple(Survivor(mutant.path, mutant.line, str(mutant), mutant.diff) for mutant in survivors),
            tuple(str(mutant) for mutant, tests in self.reaching.items() if tests and mutant not in survivors),
            self.risky,
        )

    def _group(self, mutant: Mutant) -> object:
        """Return a key that is shared by the mutants of which one survivor is enough: those of one line.

        In a shard each mutant is its own group, since another shard may catch the one that survived here.
        """
        return mutant if self.sharded else (mutant.path, mutant.line)


def _lines(statements: Iterable[ast.stmt]) -> tuple[int, ...]:
    return tuple(sorted({statement.lineno for statement in statements}))


def worth_reporting(mutants: list[Mutant], statement: ast.stmt) -> list[Mutant]:
    """Return those of a statement's mutants whose survival would matter, the one that would matter most first."""
    telling = [mutant for mutant in mutants if _is_worth_reporting(mutant, statement)]
    return sorted(telling, key=lambda mutant: _rank(mutant, statement))


def _candidates(mutants: list[Mutant], statement: ast.stmt, tests: list[str]) -> list[_Candidate]:
    best_first = worth_reporting(mutants, statement)
    return [_Candidate(turn, _rank(mutant, statement), mutant, tests) for turn, mutant in enumerate(best_first)]


def _is_worth_reporting(mutant: Mutant, statement: ast.stmt) -> bool:
    if not mutant.function or mutant.kind not in _KINDS_TO_TRY or _ONLY_SHOWS_OR_WAITS.search(_called_by(statement)):
        return False
    return mutant.kind is not Kind.CONSTANT or mutant.text in _CONSTANTS_THAT_MATTER


def _rank(mutant: Mutant, statement: ast.stmt) -> int:
    """Rank a mutant by how much its survival would matter.

    0 matters most: a dropped guard, or a mutant of a `raise`.
    """
    drops_a_guard = mutant.kind is Kind.DROPPED and _GUARDS.search(_called_by(statement))
    if drops_a_guard or isinstance(statement, ast.Raise):
        return 0
    return 1 + _KINDS_TO_TRY.index(mutant.kind)


def _called_by(statement: ast.stmt) -> str:
    """For a statement that is only a call, the dotted name of the function. Empty for any other."""
    value = statement.value if isinstance(statement, ast.Expr) else statement
    return dotted(value.value if isinstance(value, ast.Await) else value)
