"""Finds the changed statements that no test executes, and the mutants of them that survive the tests."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.mutation.gaps import Gaps, Survivor
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import can_go_wrong, worth_testing
from gatekeeper.syntax.source import dotted
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import (
    Experiment,
    Until,
    mutant_timeout,
)
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of
from gatekeeper.testing.reuse import EarlierResults

# A survivor costs a run of every test that reaches it, so lines that much of the suite reaches are left out.
MOST_FUNCTIONS = 20
_KINDS_TO_TRY = (Kind.CONDITION, Kind.OPERATOR, Kind.RESULT, Kind.BOUNDARY, Kind.DROPPED, Kind.CONSTANT)
_CHECKS = re.compile(r"(?i)valid|check|verif|ensure|requir|assert|auth|permi|sanit|escape|raise_for|commit|save")
_ONLY_SHOWS_OR_WAITS = re.compile(r"(^|\.)(print|echo|secho|sleep|flush|update_progress|write_line)$")


@dataclass(frozen=True)
class SurvivorSearch:
    run: Observations
    statements: int
    unexecuted: dict[str, tuple[int, ...]]
    risky: dict[str, tuple[int, ...]]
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
        """Choose up to `most` mutants of the statements that `run` recorded."""
        code = finder.code
        by_line: dict[tuple[str, int], set[str]] = defaultdict(set)
        for test, places in run.by_test(events.Line).items():
            for place in places:
                by_line[place].add(function_of(test))
        total, unexecuted, risky, candidates = 0, {}, {}, []
        for path, statements in recorded.items():
            file = code.file(path)
            if file is None or not code.layout.is_in_package(path):
                continue
            worth = [statement for statement in statements if worth_testing(file, statement)]
            total += len(worth)
            unexecuted[path] = tuple(sorted({s.lineno for s in worth if (path, s.lineno) not in by_line}))
            missed = (statement for statement in statements if (path, statement.lineno) not in by_line)
            risky[path] = tuple(sorted({statement.lineno for statement in missed if can_go_wrong(file, statement)}))
            for statement in worth[: 10 * most]:
                ranks = ((_rank(mutant, statement), mutant) for mutant in finder.of_statement(file, statement))
                ranked = sorted(((rank, m) for rank, m in ranks if rank is not None), key=lambda pair: pair[0])
                tests = sorted(by_line.get((path, statement.lineno), ()))
                if tests or sharded:  # every shard must choose the same mutants
                    candidates += [(turn, rank, mutant, tests) for turn, (rank, mutant) in enumerate(ranked)]
        chosen = sorted(sorted(candidates, key=lambda each: each[:2])[:most], key=lambda each: each[1])
        return cls(run, total, unexecuted, risky, {mutant: tests for *_, mutant, tests in chosen}, sharded)

    @property
    def affordable(self) -> dict[Mutant, list[str]]:
        """The mutants that few enough tests reach. A line that runs at import (owner \"\") could affect any test."""
        return {m: tests for m, tests in self.reaching.items() if 0 < len(tests) <= MOST_FUNCTIONS and "" not in tests}

    def untried(self, earlier: EarlierResults | None) -> dict[Mutant, list[str]]:
        known = self._known(earlier)
        settled = {self._group(mutant) for mutant, survived in known.items() if survived}
        return {
            m: tests for m, tests in self.affordable.items() if known.get(m) is None and self._group(m) not in settled
        }

    def _group(self, mutant: Mutant) -> object:
        """One survivor is reported for a line. But a shard must try them all, since another may catch that one."""
        return mutant if self.sharded else (mutant.path, mutant.line)

    def _known(self, earlier: EarlierResults | None) -> dict[Mutant, bool | None]:
        """Whether each mutant survived an earlier run of the very same tests on the very same code."""
        return {m: earlier.get(m.identity, *tests) for m, tests in self.affordable.items()} if earlier else {}

    def gaps(
        self,
        executor: Executor,
        tree: Tree,
        killed: Collection[Mutant | None],
        first: Collection[str],
        earlier: EarlierResults | None = None,
        only_warns: bool = False,
    ) -> Gaps:
        """Try each mutant that is not already `killed` against the tests that reach it, the `first` ones first."""
        affordable = self.affordable

        def until_one_survives(group: list[Mutant]) -> None:
            for mutant in group:
                survived[mutant] = mutant not in killed and survives(
                    executor, tree, self.run, mutant, affordable[mutant], first, only_warns
                )
                if survived[mutant]:
                    break

        survived, groups = self._known(earlier), defaultdict(list)
        for mutant in self.untried(earlier):
            groups[self._group(mutant)].append(mutant)
        executor.map(until_one_survives, groups.values())
        alive = [mutant for mutant in affordable if survived.get(mutant)]
        for mutant, outcome in survived.items():
            if earlier and outcome is not None:
                earlier.put(outcome, mutant.identity, *affordable[mutant])
        return Gaps(
            self.statements,
            self.unexecuted,
            tuple(Survivor(mutant.path, mutant.line, str(mutant), mutant.diff) for mutant in alive),
            tuple(str(mutant) for mutant, tests in self.reaching.items() if tests and mutant not in alive),
            self.risky,
        )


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
        if (function := function_of(test)) in seconds:
            seconds[function] += result.seconds
    ordered, timeout = sorted(tests, key=lambda t: (t not in first, seconds[t])), mutant_timeout(sum(seconds.values()))
    experiment = Experiment(tree, ordered, mutant=mutant, until=Until.A_FAILURE, timeout=timeout, only_warns=only_warns)
    run = executor.run(experiment)
    all_ran = run.finished and bool(run.results) and not executor.workspace.unchecked.has_any(tests)
    return all_ran and not run.failures


def _rank(mutant: Mutant, statement: ast.stmt) -> int | None:
    """How much it would matter that no test notices this mutant: 0 is the most. None if it would be noise."""
    if not mutant.function or mutant.kind not in _KINDS_TO_TRY:
        return None
    value = statement.value if isinstance(statement, ast.Expr) else statement
    called = dotted(value.value if isinstance(value, ast.Await) else value)
    if _ONLY_SHOWS_OR_WAITS.search(called):
        return None
    if mutant.kind is Kind.CONSTANT and mutant.text not in ("True", "False", "1", "2"):
        return None  # a time-out or a size that is one more is no bug
    if (mutant.kind is Kind.DROPPED and _CHECKS.search(called)) or isinstance(statement, ast.Raise):
        return 0
    return 1 + _KINDS_TO_TRY.index(mutant.kind)
