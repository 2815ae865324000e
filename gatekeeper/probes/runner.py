"""Runs probes on the base and the head, and repeats each difference until chance is ruled out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gatekeeper.probes.results import Probe, Run, Status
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
    """The time after which a test has hung, given how long the other side took. The margin is a judgement."""
    return max(FIRST_LIMIT, 1 + 10 * seconds)


def _import_limit_after(base: Observations) -> float:
    """Likewise, for the head to start pytest."""
    return 5 + 5 * base.seconds if base.finished else _LONGEST_IMPORT


def run(
    executor: Executor,
    files: Mapping[str, bytes],
    repeat_if: Callable[[Probe], bool] = lambda probe: probe.differs,
    only: Sequence[str] = (),
    lines: Mapping[str, Sequence[int]] | None = None,
) -> list[Probe]:
    """`files` are written into both trees. Each gets at least one result. `only` names some of their tests.

    Each run on the head says which of `lines` it reached.
    """
    if not files:
        return []
    change = executor.workspace.change
    chosen = [test for test in only if file_of(test) in files] or list(files)
    on_base = _experiment(change.base.overlay(files), chosen)
    base = executor.run(on_base)
    record = replace(TRACEBACKS, lines=lines or {})
    on_head = replace(on_base, tree=change.head.overlay(files), timeout=_import_limit_after(base), record=record)
    head = executor.run(on_head)
    if len(files) > 1 and not (base.finished and head.finished):  # one file may have ended or hung the process
        return [probe for path in files for probe in run(executor, {path: files[path]}, repeat_if, only, lines)]
    sides = _Sides(executor, on_base, on_head)
    first_round = {test: sides.with_enough_time(test, base, head) for test in _tests_in(files, base, head)}
    later_rounds = sides.repeat({test: runs for test, runs in first_round.items() if repeat_if(Probe.of(test, [runs]))})
    return [Probe.of(test, [runs, *later_rounds.get(test, ())]) for test, runs in first_round.items()]


def _experiment(tree: Tree, tests: Sequence[str]) -> Experiment:
    return Experiment(tree, tests, Access.SEALED, TRACEBACKS, timeout=_LONGEST_IMPORT, timeout_each=FIRST_LIMIT)


def _tests_in(files: Iterable[str], base: Observations, head: Observations) -> Iterator[str]:
    """A file in which neither side found a test stands for itself."""
    collected = dict.fromkeys([*base.tests, *head.tests])
    for path in files:
        yield from [test for test in collected if file_of(test) == path] or [path]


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
        experiments = [replace(side, tests=[test], timeout_each=limit) for side in (self.base, self.head)]
        base, head = self.executor.run_sealed(experiments)
        return Run.of(test, base, limit), Run.of(test, head, limit)

    def repeat(self, first_round: Mapping[str, tuple[Run, Run]]) -> dict[str, list[tuple[Run, Run]]]:
        """The other rounds. Each has new processes and another hash seed, so that chance at import time shows too.

        A test that passed on neither side says nothing of the base, and is repeated on the head alone.
        """
        differing = {test: runs for test, runs in first_round.items() if any(each.passed for each in runs)}
        on_base = self._again(self.base, differing, side=0)
        on_head = self._again(self.head, first_round, side=1)
        return {
            test: list(zip(on_base.get(test, [base] * (ROUNDS - 1)), on_head[test], strict=True))
            for test, (base, _) in first_round.items()
        }

    def _again(
        self, experiment: Experiment, first_round: Mapping[str, tuple[Run, Run]], side: int
    ) -> dict[str, list[Run]]:
        """Repeat these tests on one side. If they all ended there, they get ample time, in case the machine is busy."""
        if not first_round:
            return {}
        limit = max(_limit_after(each.seconds) for runs in first_round.values() for each in runs)
        if all(runs[side].status is not Status.HUNG for runs in first_round.values()):
            limit = max(limit, LONGEST_LIMIT)
        experiment = replace(experiment, tests=list(first_round), timeout_each=limit)
        observed = self.executor.run_sealed([replace(experiment, hash_seed=seed) for seed in range(1, ROUNDS)])
        return {test: [Run.of(test, each, limit) for each in observed] for test in first_round}
