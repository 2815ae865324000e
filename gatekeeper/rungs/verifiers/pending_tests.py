"""Finds the tests that may fail for now, because a pending verifier runs them and waits for them to pass."""

from __future__ import annotations

from gatekeeper.repo.change import Change
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.testing.base_results import id_on_base
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, file_of, function_of
from gatekeeper.trial.access import Access


def find(runner: Runner, sides: Sides) -> frozenset[str]:
    """Return the pytest ids, without parameters, of the tests that may fail.

    A test that a required verifier runs, or that the change broke, is left out.
    """
    may_fail: set[str] = set()
    must_pass: set[str] = set()
    for verifier in sides.head.values():
        if not (verifier.pending and verifier.whole_tree and dependencies_of(verifier).runs_tests):
            continue
        answer = runner.on_project(verifier)
        failing = set(map(function_of, answer.tests.failed)) if answer.rejected else set()
        if verifier in sides.required.values():
            must_pass |= failing
        else:
            may_fail |= failing
    may_fail -= must_pass
    if not may_fail:
        return frozenset()
    return frozenset(may_fail - _broken_by_change(runner.executor, sides, may_fail))


def _broken_by_change(executor: Executor, sides: Sides, functions: set[str]) -> set[str]:
    """Return the `functions` that passed on the base's code, in their old or new version, and fail on the head."""
    passed = _old_versions_that_pass(executor, sides.change, functions)
    passed |= _new_versions_that_pass(executor, sides, functions)
    # Some parameters of a test may pass while others wait for the fix. The passing ones must still pass.
    partly_passed = functions.intersection(map(function_of, passed))
    if not partly_passed:
        return set()
    now = executor.run(Experiment(sides.change.head, sorted(partly_passed), Access.FULL))
    return functions.intersection(map(function_of, passed - now.passed))


def _old_versions_that_pass(executor: Executor, change: Change, functions: set[str]) -> set[str]:
    """Run the base's tests on the base, and return the head's ids, with parameters, of those that pass."""
    new_ids = {id_on_base(change, function): function for function in functions}
    on_base = [function for function in new_ids if file_of(function) in change.base]
    if not on_base:
        return set()
    passed = set()
    for test in _not_failing(executor.run(Experiment(change.base, on_base, Access.ONLINE))):
        function = function_of(test)
        if function in new_ids:
            passed.add(new_ids[function] + test.removeprefix(function))
    return passed


def _new_versions_that_pass(executor: Executor, sides: Sides, functions: set[str]) -> set[str]:
    """Run the head's tests on the base's code, if the change edits any test, and return those that pass."""
    change = sides.change
    edited = [path for path in change.touched if sides.layout.is_test(path) or sides.base_layout.is_test(path)]
    if not edited:
        return set()
    new_tests_on_old_code = change.base.taking(change.head, edited)
    return _not_failing(executor.run(Experiment(new_tests_on_old_code, sorted(functions), Access.ONLINE)))


def _not_failing(run: Observations) -> set[str]:
    """Return the tests that passed, and those that the sandbox stopped, which may well pass outside it."""
    return run.passed | {test for test, result in run.results.items() if result.kind is Cause.DENIED}
