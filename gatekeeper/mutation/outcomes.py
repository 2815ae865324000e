"""Tries faults in changed code, each only once, and keeps what became of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.planting import Fate, Rerun, plant, time_limit
from gatekeeper.mutation.undoing import Undo
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, function_of
from gatekeeper.testing.reuse import EarlierResults


class Outcome(StrEnum):
    NOTICED = "noticed"  # an assertion failed
    SURVIVED = "survived"
    # Any test that runs the line fails on a crash, so that shows nothing of what the tests check.
    SHOWED_NOTHING = "showed-nothing"


@dataclass(eq=False)
class Faults:
    executor: Executor
    tree: Tree
    suite: Observations  # with no fault
    first: Collection[str] = ()  # the test functions that are likeliest to notice one
    earlier: EarlierResults | None = None
    only_warns: bool = False  # see `Experiment`
    outcomes: dict[Mutant, Outcome] = field(default_factory=dict)

    def known(self, mutant: Mutant, tests: Sequence[str]) -> Outcome | None:
        """Return the outcome from this check, or from an earlier one on the same tests and code."""
        if mutant not in self.outcomes and self.earlier and (kept := self.earlier.get(_key(mutant), *tests)):
            self.outcomes[mutant] = Outcome(kept)
        return self.outcomes.get(mutant)

    def outcome(self, mutant: Mutant, tests: Sequence[str]) -> Outcome:
        if known := self.known(mutant, tests):
            return known
        rerun = rerun_with(self.executor, self.tree, self.suite, mutant, tests, self.first, self.only_warns)
        self.outcomes[mutant] = outcome = _outcome_of(mutant, rerun)
        if self.earlier and rerun.fate is not Fate.UNDECIDED:  # it may have run out of time on a busy machine
            self.earlier.put(outcome.value, _key(mutant), *tests)
        return outcome


def _key(mutant: Mutant) -> tuple[object, ...]:
    return "fault", mutant.identity, mutant.is_preview


def rerun_with(
    executor: Executor,
    tree: Tree,
    suite: Observations,
    mutant: Mutant,
    tests: Sequence[str],
    first: Collection[str] = (),
    only_warns: bool = False,
) -> Rerun:
    """Run these test functions with the mutant, up to the first failure. Their times in the `suite` set the limit."""
    wanted = set(tests)
    seconds = sum(result.seconds for test, result in suite.results.items() if function_of(test) in wanted)
    ordered = sorted(tests, key=lambda test: (test not in first, test))  # not by time: the first failure must not vary
    experiment = Experiment(tree, ordered, until=Until.A_FAILURE, timeout=time_limit(seconds), only_warns=only_warns)
    return plant(executor, mutant, experiment)


def _outcome_of(mutant: Mutant, rerun: Rerun) -> Outcome:
    if rerun.fate is Fate.SURVIVED:
        return Outcome.SURVIVED
    failures = rerun.catchers.values()
    # An error in the old code is the bug that the edit fixed.
    shows_the_old_bug = isinstance(mutant, Undo) and any(failure.kind is Cause.ERROR for failure in failures)
    is_noticed = shows_the_old_bug or any(failure.failed_assertion for failure in failures)
    return Outcome.NOTICED if is_noticed else Outcome.SHOWED_NOTHING
