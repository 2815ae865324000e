"""Finds the tests that a change made unsteady: their result now depends on the hash seed, or on chance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.project.modules import short_module_name
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Line
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.set_order import order_sensitive
from gatekeeper.syntax.source import Function
from gatekeeper.testing.base_results import id_on_base
from gatekeeper.testing.blame import Blame
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import TRACEBACKS, Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Result, file_of, function_of
from gatekeeper.trial.access import Access
from gatekeeper.trial.host import HASH_SEED

MORE_SEEDS = (1, 2, 3, 4, 5)  # a set of two strings keeps its order under all five once in 32 times
_SEEDS_FOR_A_RED_TEST = MORE_SEEDS[:3]
_MOST_FUNCTIONS = 40  # to run under each seed
# A flaky test is blamed on the change if it fails this often on the head, and never on the base. One that is equally
# flaky on both does so under 1% of the time.
_LEAST_FAILURES = 4
_HEAD_RUNS = 20
_BASE_RUNS = 40
_MOST_FLAKY = 3  # tests that get those runs


class _SeedFailure(NamedTuple):
    seed: int
    result: Result


def settle(executor: Executor, code: ParsedChange, blame: Blame) -> Blame:
    """Record each test that the change made unsteady as a failure, and each that was unsteady before as flaky."""
    run, flaky, red_on_base = blame.run, dict(blame.flaky), set(blame.red_on_base)
    if not run.finished or run.failures.keys() - red_on_base:
        return blame
    unsteady: dict[str, Result] = {}
    if executor.workspace.chooses_hash_seed:
        for test, passing in _passing_under_another_seed(executor, code, run).items():
            flaky[test] = run.results[test]
            run.results[test] = passing
            red_on_base.remove(test)
        failed = _failing_under_another_seed(executor, code, run)
        blamed = _by_fault_of_the_change(executor, code, failed)
        for test, (seed, result) in failed.items():
            if test in blamed:
                how = f"passes with PYTHONHASHSEED={HASH_SEED} and fails with PYTHONHASHSEED={seed}"
                unsteady[test] = replace(result, unsteady=how)
            else:
                flaky[test] = result
    suspects = [test for test in flaky if test in run.passed and test not in blame.red_on_base and run.reached([test])]
    for test in suspects[:_MOST_FLAKY]:
        if failures := _failures_by_chance(executor, code, test):
            how = f"fails in {failures} of {_HEAD_RUNS} runs, and in none of {_BASE_RUNS} on the base"
            unsteady[test] = replace(flaky.pop(test), unsteady=how)
    if red_on_base != blame.red_on_base and not run.failures:
        run.code = 0  # pytest's exit code was for the failures that another seed has just cleared
    run.results |= unsteady
    return replace(blame, flaky=flaky, red_on_base=frozenset(red_on_base))


def _passing_under_another_seed(executor: Executor, code: ParsedChange, run: Observations) -> dict[str, Result]:
    """Return the tests that fail under the usual hash seed and pass under another, each with its passing result.

    A test that always depended on the seed must not stay red just because Gatekeeper fixes the seed.
    """
    red = [test for test, result in run.results.items() if result.failed_assertion][:_MOST_FUNCTIONS]
    runs = _under_seeds(executor, Experiment(code.change.head, red, Access.OFFLINE), _SEEDS_FOR_A_RED_TEST)
    passing = {test: other.results[test] for other in runs.values() for test in red if test in other.passed}
    if not passing:
        return {}
    # If it passes alone under the usual seed too, the seed is not the cause.
    alone = executor.run(Experiment(code.change.head, sorted(passing), Access.OFFLINE))
    return {test: result for test, result in passing.items() if test in alone.failures}


def _failing_under_another_seed(executor: Executor, code: ParsedChange, run: Observations) -> dict[str, _SeedFailure]:
    """The passing tests that fail under some other seed, each with the first such seed."""
    head = code.change.head
    runs = _under_seeds(executor, Experiment(head, _may_depend_on_the_seed(code, run), record=TRACEBACKS), MORE_SEEDS)
    failed: dict[str, _SeedFailure] = {}
    for seed, other in runs.items():
        for test, result in other.failures.items():
            if test in run.passed and result.kind is not Cause.DENIED:
                failed.setdefault(test, _SeedFailure(seed, result))
    if not failed:
        return {}
    # One that fails under the usual seed too needs something that these runs lack, such as an earlier test.
    control = executor.run(Experiment(head, sorted(failed), hash_seed=HASH_SEED))
    return {test: failure for test, failure in failed.items() if test in control.passed}


def _by_fault_of_the_change(executor: Executor, code: ParsedChange, failed: dict[str, _SeedFailure]) -> set[str]:
    """Return the `failed` tests that fail again under their seed, and under no seed on the base."""
    change, seeds = code.change, sorted({failure.seed for failure in failed.values()})
    again = _under_seeds(executor, Experiment(change.head, sorted(failed)), seeds)
    repeated = {id_on_base(change, test): test for test in failed if test in again[failed[test].seed].failures}
    on_base = Experiment(change.base, [old for old in repeated if file_of(old) in change.base], Access.ONLINE)
    fail_on_base = {old for run in _under_seeds(executor, on_base, MORE_SEEDS).values() for old in run.failures}
    return {test for old, test in repeated.items() if old not in fail_on_base}


def _failures_by_chance(executor: Executor, code: ParsedChange, test: str) -> int:
    """Repeat a flaky test. Return how often it failed on the head if the change is to blame, and else 0.

    The change is to blame if the test fails often, but not always, and never fails on the base.
    """
    change, old = code.change, id_on_base(code.change, test)
    if file_of(old) not in change.base:
        return 0
    with executor.warm(change.head, [test]):
        failures = sum(test in executor.run(Experiment(change.head, [test])).failures for _ in range(_HEAD_RUNS))
    never_passes = failures == _HEAD_RUNS  # then the sandbox or a missing neighbour is why
    if failures < _LEAST_FAILURES or never_passes:
        return 0
    with executor.warm(change.base, [old]):
        runs = (executor.run(Experiment(change.base, [old], Access.ONLINE)) for _ in range(_BASE_RUNS))
        return failures if all(old in run.passed for run in runs) else 0


def _under_seeds(executor: Executor, experiment: Experiment, seeds: Sequence[int]) -> dict[int, Observations]:
    if not experiment.tests:
        return {}
    runs = executor.map(lambda seed: executor.run(replace(experiment, hash_seed=seed)), seeds, long=True)
    return dict(zip(seeds, runs, strict=True))


def _may_depend_on_the_seed(code: ParsedChange, run: Observations) -> list[str]:
    """The passing test functions that execute a changed statement whose result may depend on a set's order."""
    seen_running: set[str] = set()
    modules = set()
    for path, statement in order_sensitive(code):
        tests = {test for test, lines in run.by_test(Line).items() if Line(path, statement.lineno) in lines}
        seen_running |= tests
        # What runs at import, and what was deleted, leaves no trace in a test. Take those that name the module.
        if AT_IMPORT in tests or isinstance(statement, Function):
            modules.add(short_module_name(path))
    head = code.change.head
    naming = {file for file in set(map(file_of, run.passed)) if any(module in head.text(file) for module in modules)}
    functions = sorted({function_of(test) for test in run.passed if test in seen_running or file_of(test) in naming})
    likeliest = sorted(functions, key=lambda test: (test not in seen_running, file_of(test) not in code.change.touched))
    return likeliest[:_MOST_FUNCTIONS]
