"""Runs probes on the base and the head, and repeats each difference until chance is ruled out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gatekeeper.probes.results import Probe, Run
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import TRACEBACKS, Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of
from gatekeeper.trial.access import Access

ROUNDS = 8  # a probe that passes at random looks like a regression in all of them at most once in 4**8 times
FIRST_LIMIT = 3.0  # seconds for one test, while nothing is known of it
LONGEST_LIMIT = 20.0  # for one that has not yet ended on either side
_LONGEST_IMPORT = 120.0  # for the base to start pytest, which may migrate a database


def _limit_after(seconds: float) -> float:
    """The time after which a test has hung, given how long the other side took."""
    return max(FIRST_LIMIT, 1 + 10 * seconds)


def run(
    executor: Executor,
    files: Mapping[str, bytes],
    repeat_if: Callable[[Probe], bool] = lambda probe: probe.differs,
    only: Sequence[str] = (),
) -> list[Probe]:
    """`files` are written into both trees. Each gets at least one result. `only` names some of their tests."""
    if not files:
        return []
    change = executor.workspace.change
    base = executor.run(
        first := _experiment(change.base.overlay(files), [t for t in only if file_of(t) in files] or list(files))
    )
    import_limit = 5 + 5 * base.seconds if base.finished else _LONGEST_IMPORT
    head = executor.run(second := replace(first, tree=change.head.overlay(files), timeout=import_limit))
    if len(files) > 1 and not (base.finished and head.finished):  # one file may have ended or hung the process
        return [probe for path in files for probe in run(executor, {path: files[path]}, repeat_if, only)]
    sides = _Sides(executor, first, second)
    found = [*dict.fromkeys([*base.tests, *head.tests])]
    tests = [test for path in files for test in [t for t in found if file_of(t) == path] or [path]]
    rounds = {test: [sides.with_enough_time(test, base, head)] for test in tests}
    repeated = [test for test in tests if repeat_if(Probe.of(test, rounds[test]))]
    limit = max((_limit_after(each.seconds) for test in repeated for each in rounds[test][0]), default=0)
    for observed in sides.repeat(repeated, limit) if repeated else ():
        for test in repeated:
            rounds[test].append((Run.of(test, observed[0], limit), Run.of(test, observed[1], limit)))
    return [Probe.of(test, rounds[test]) for test in tests]


def _experiment(tree: Tree, tests: Sequence[str]) -> Experiment:
    return Experiment(tree, tests, Access.SEALED, TRACEBACKS, timeout=_LONGEST_IMPORT, timeout_each=FIRST_LIMIT)


@dataclass(frozen=True)
class _Sides:
    executor: Executor
    base: Experiment
    head: Experiment

    def with_enough_time(self, test: str, base: Observations, head: Observations) -> tuple[Run, Run]:
        """The first round. A test that ran out of time is run again, unless the other side shows that it had enough."""
        runs = Run.of(test, base, FIRST_LIMIT), Run.of(test, head, FIRST_LIMIT)
        # A failure can come early, so only a pass says how long the test needs.
        limit = next((_limit_after(each.seconds) for each in runs if each.passed), LONGEST_LIMIT)
        if limit == FIRST_LIMIT or not (test in base.hung or test in head.hung):
            return runs
        again = self.executor.run_sealed([replace(s, tests=[test], timeout_each=limit) for s in (self.base, self.head)])
        return Run.of(test, again[0], limit), Run.of(test, again[1], limit)

    def repeat(self, tests: Sequence[str], limit: float) -> list[tuple[Observations, Observations]]:
        """The other rounds. Each has new processes and another hash seed, so that chance at import time shows too."""
        observed = self.executor.run_sealed(
            [
                replace(side, tests=tests, timeout_each=limit, hash_seed=seed)
                for seed in range(1, ROUNDS)
                for side in (self.base, self.head)
            ]
        )
        return list(zip(observed[::2], observed[1::2], strict=True))
