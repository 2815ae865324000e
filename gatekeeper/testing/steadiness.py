"""Finds the tests that a change made unsteady: their result now depends on the hash seed, or on chance."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import replace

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

MORE_SEEDS = (1, 2, 3, 4, 5)
_MOST_FUNCTIONS = 40  # to run under each of them
# A test that fails this often on the head, and never on the base. One that is equally flaky on both does so under 1%
# of the time.
_LEAST_FAILURES, _HEAD_RUNS, _BASE_RUNS = 4, 20, 40
_MOST_FLAKY = 3


def settle(executor: Executor, code: ParsedChange, blame: Blame) -> Blame:
    """Record each test that the change made unsteady as a failure, and each that was unsteady before as flaky."""
    run, flaky, red_on_base = blame.run, dict(blame.flaky), set(blame.red_on_base)
    if not run.finished or run.failures.keys() - red_on_base:
        return blame
    unsteady: dict[str, Result] = {}
    if executor.workspace.chooses_hash_seed:
        for test, result in _passing_under_another_seed(executor, code, run).items():
            flaky[test], run.results[test] = run.results[test], result
            red_on_base.remove(test)
        by_seed, others = _failing_under_another_seed(executor, code, run)
        unsteady |= by_seed
        flaky |= others
    suspects = [test for test in flaky if test in run.passed and test not in blame.red_on_base and run.reached([test])]
    for test in suspects[:_MOST_FLAKY]:
        if failures := _failures_by_chance(executor, code, test):
            how = f"fails in {failures} of {_HEAD_RUNS} runs, and in none of {_BASE_RUNS} on the base"
            unsteady[test] = replace(flaky.pop(test), unsteady=how)
    if red_on_base != blame.red_on_base and not run.failures:
        run.code = 0
    run.results |= unsteady
    return replace(blame, flaky=flaky, red_on_base=frozenset(red_on_base))


def _passing_under_another_seed(executor: Executor, code: ParsedChange, run: Observations) -> dict[str, Result]:
    """A test that always depended on the seed must not stay red just because the seed is now fixed."""
    red = [test for test, result in run.results.items() if result.failed_assertion][:_MOST_FUNCTIONS]
    runs = _under_seeds(executor, Experiment(code.change.head, red, Access.OFFLINE), MORE_SEEDS[:3])
    passing = {test: other.results[test] for other in runs.values() for test in red if test in other.passed}
    if not passing:
        return {}
    alone = executor.run(Experiment(code.change.head, sorted(passing), Access.OFFLINE))
    return {test: result for test, result in passing.items() if test in alone.failures}


def _failing_under_another_seed(
    executor: Executor, code: ParsedChange, run: Observations
) -> tuple[dict[str, Result], dict[str, Result]]:
    """Those that do so each time and by the change's fault, and the others."""
    head = code.change.head
    runs = _under_seeds(executor, Experiment(head, _reaching(code, run), record=TRACEBACKS), MORE_SEEDS)
    failed = {
        test: (seed, result)
        for seed, other in reversed(runs.items())
        for test, result in other.failures.items()
        if test in run.passed and result.kind is not Cause.DENIED
    }
    seeds = sorted({HASH_SEED, *(seed for seed, _ in failed.values())})
    again = _under_seeds(executor, Experiment(head, sorted(failed)), seeds)
    # One that fails under the usual seed too needs something that these runs lack, such as an earlier test.
    failed = {test: found for test, found in failed.items() if test in again[HASH_SEED].passed}
    repeated = [test for test, (seed, _) in failed.items() if test in again[seed].failures]
    old = {id_on_base(code.change, test): test for test in repeated}
    on_base = Experiment(code.change.base, [test for test in old if file_of(test) in code.change.base], Access.ONLINE)
    runs = _under_seeds(executor, on_base, MORE_SEEDS)
    blamed = set(repeated) - {old.get(test) for other in runs.values() for test in other.failures}
    return (
        {
            test: replace(
                result, unsteady=f"passes with PYTHONHASHSEED={HASH_SEED} and fails with PYTHONHASHSEED={seed}"
            )
            for test, (seed, result) in failed.items()
            if test in blamed
        },
        {test: result for test, (_, result) in failed.items() if test not in blamed},
    )


def _failures_by_chance(executor: Executor, code: ParsedChange, test: str) -> int:
    """How often a flaky test fails on the head. 0 unless that is often, and it never does on the base."""
    change, old = code.change, id_on_base(code.change, test)
    if file_of(old) not in change.base:
        return 0
    with executor.warm(change.head, [test]):
        failures = sum(test in executor.run(Experiment(change.head, [test])).failures for _ in range(_HEAD_RUNS))
    if (
        not _LEAST_FAILURES <= failures < _HEAD_RUNS
    ):  # if it never passes here, the sandbox or a missing neighbour is why
        return 0
    with executor.warm(change.base, [old]):
        runs = (executor.run(Experiment(change.base, [old], Access.ONLINE)) for _ in range(_BASE_RUNS))
        return failures if all(old in run.passed for run in runs) else 0


def _under_seeds(executor: Executor, experiment: Experiment, seeds: Iterable[int]) -> dict[int, Observations]:
    if not experiment.tests:
        return {}
    return dict(executor.map(lambda seed: (seed, executor.run(replace(experiment, hash_seed=seed))), seeds, long=True))


def _reaching(code: ParsedChange, run: Observations) -> list[str]:
    """The passing test functions that execute a changed statement whose result may depend on the seed."""
    found, words = set(), set()
    for path, statement in order_sensitive(code):
        by_test = run.by_test(Line)
        tests = {test for test in by_test if Line(path, statement.lineno) in by_test[test]}
        found |= tests
        # What runs at import, and what was deleted, leaves no trace in a test. Take those that name the module.
        if AT_IMPORT in tests or isinstance(statement, Function):
            words.add(posixpath.basename(path.removesuffix(".py").removesuffix("/__init__")))
    files = {file for file in map(file_of, run.passed) if words}
    files = {file for file in files if any(word in code.change.head.text(file) for word in words)}
    functions = sorted({function_of(test) for test in run.passed if test in found or file_of(test) in files})
    new_first = sorted(functions, key=lambda test: (test not in found, file_of(test) not in code.change.touched))
    return new_first[:_MOST_FUNCTIONS]
