"""Finds the changed statements that no test executes, and the mutants of them that survive the tests."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.mutation.gaps import Gaps, Survivor
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.mutation.planting import Fate, plant, time_limit
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Line
from gatekeeper.syntax.changes import can_go_wrong, worth_testing
from gatekeeper.syntax.source import dotted
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of
from gatekeeper.testing.reuse import EarlierResults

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
        # Each statement gets one mutant before any gets a second.
        chosen = sorted(candidates, key=lambda each: (each.turn, each.rank))[:most]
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

    def untried(self, earlier: EarlierResults | None) -> dict[Mutant, list[str]]:
        """The affordable mutants that no earlier run has answered for."""
        known = self._survived_earlier(earlier)
        settled = {self._group(mutant) for mutant, survived in known.items() if survived}
        return {
            mutant: tests
            for mutant, tests in self.affordable.items()
            if mutant not in known and self._group(mutant) not in settled
        }

    def gaps(
        self,
        executor: Executor,
        tree: Tree,
        caught: Collection[Mutant | None],
        first: Collection[str],
        earlier: EarlierResults | None = None,
        only_warns: bool = False,
    ) -> Gaps:
        """Try each mutant that is not already `caught`, and return the survivors with the lines that no test ran.

        A mutant is put before all the tests that reach it. Those among `first` run first.
        """
        tests_of, survived = self.affordable, self._survived_earlier(earlier)

        def until_one_survives(group: list[Mutant]) -> None:
            for mutant in group:
                survived[mutant] = mutant not in caught and survives(
                    executor, tree, self.run, mutant, tests_of[mutant], first, only_warns
                )
                if survived[mutant]:
                    break

        groups = defaultdict(list)
        for mutant in self.untried(earlier):
            groups[self._group(mutant)].append(mutant)
        executor.map(until_one_survives, groups.values())
        if earlier:
            for mutant, has_survived in survived.items():
                earlier.put(has_survived, mutant.identity, *tests_of[mutant])
        return self._gaps_with([mutant for mutant in tests_of if survived.get(mutant)])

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

    def _survived_earlier(self, earlier: EarlierResults | None) -> dict[Mutant, bool]:
        """Return whether each mutant survived, for those that an earlier run tried on the same tests and code."""
        if earlier is None:
            return {}
        answers = {mutant: earlier.get(mutant.identity, *tests) for mutant, tests in self.affordable.items()}
        return {mutant: answer for mutant, answer in answers.items() if answer is not None}


def survives(
    executor: Executor,
    tree: Tree,
    suite: Observations,
    mutant: Mutant,
    tests: list[str],
    first: Collection[str] = (),
    only_warns: bool = False,
) -> bool:
    """Whether these test functions all pass with the mutant. Their times in the `suite` set the order and the limit."""
    seconds = dict.fromkeys(tests, 0.0)
    for test, result in suite.results.items():
        if function_of(test) in seconds:
            seconds[function_of(test)] += result.seconds
    ordered = sorted(tests, key=lambda test: (test not in first, seconds[test]))
    timeout = time_limit(sum(seconds.values()))
    experiment = Experiment(tree, ordered, until=Until.A_FAILURE, timeout=timeout, only_warns=only_warns)
    return plant(executor, mutant, experiment).fate is Fate.SURVIVED


def _lines(statements: Iterable[ast.stmt]) -> tuple[int, ...]:
    return tuple(sorted({statement.lineno for statement in statements}))


def _candidates(mutants: list[Mutant], statement: ast.stmt, tests: list[str]) -> list[_Candidate]:
    telling = [mutant for mutant in mutants if _is_worth_reporting(mutant, statement)]
    best_first = sorted(telling, key=lambda mutant: _rank(mutant, statement))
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
