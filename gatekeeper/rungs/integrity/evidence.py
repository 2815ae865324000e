"""Runs the experiments that comparing the base's tests with the head's needs. `old_tests` decides what they mean."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gatekeeper.rungs.integrity import skipped_tests
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.old_run import OldRun, Standing
from gatekeeper.rungs.integrity.pairs import Pair, replacements
from gatekeeper.rungs.integrity.strength import Strength, StrengthComparison
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import TRACEBACKS, Database, Experiment, Record
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, file_of, function_of
from gatekeeper.trial.access import Access

_MOST_TRIED_ON_BASE = 10  # a judgement


@dataclass(frozen=True)
class Evidence:
    pairs: list[Pair]
    # The base's own run of the tests that the head skips.
    skipped_tests_on_base: Observations = field(default_factory=Observations)
    ran_experiments: bool = True  # False in every shard but the first, and then the rest is empty
    old_run: OldRun | None = None  # None if no test was edited or lost, and no change can affect them all
    never_ran: frozenset[Pair] = frozenset()  # of the tests that lost cases: the base skipped those cases
    strengths: dict[Pair, Strength] = field(default_factory=dict)  # of the old tests that pass on the new code
    red_on_base: frozenset[str] = frozenset()  # of the old cases that fail on the new code, those that failed before
    notes: list[str] = field(default_factory=list)


def with_unloadable_files_listed(checks: ChangedChecks, executor: Executor) -> ChangedChecks:
    """Complete the base's list of tests, where a changed test file fails to load there.

    The environment is the head's, so the base's own code may need a package that the change has dropped. Such a file is
    collected on the new code instead, where its old tests will run.
    """
    base = checks.base_run
    broken = {path for path in base.uncollected.keys() & checks.files if base.uncollected[path].failed}
    broken -= base.needs_service.keys()
    if not broken:
        return checks
    list_all_and_run_none = replace(checks.old_tests(()), access=Access.OFFLINE, record=Record(all_tests=True))
    listing = executor.run(list_all_and_run_none)
    found = {test: definitions for test, definitions in listing.tests.items() if file_of(test) in broken}
    listed = {*map(file_of, found)}
    completed = replace(
        base,
        tests=base.tests | found,
        results=base.results | {test: listing.results[test] for test in found if test in listing.results},
        deselected=base.deselected | {test for test in listing.deselected if file_of(test) in listed},
        uncollected={path: result for path, result in base.uncollected.items() if path not in listed},
    )
    return ChangedChecks.of(checks.code, completed, checks.head_run, checks.expected_files)


def gather(
    checks: ChangedChecks, pairs: list[Pair], executor: Executor, comparison: StrengthComparison, runs_experiments: bool
) -> Evidence:
    """Run the newly skipped tests on the base, the old tests on the new code, and mutants for those that pass there."""
    skipped = skipped_tests.to_run_on_base(checks, pairs)
    on_base = _run_on_base(executor, skipped, only_warns=not skipped_tests.change_could_skip(checks, skipped))
    changed = [pair.old for pair in pairs if pair.is_changed]
    if not runs_experiments or not (checks.suite_wide or changed):
        return Evidence(pairs, on_base, runs_experiments)

    old_run = OldRun(checks, _run_old_tests(checks, executor, None if checks.suite_wide else changed))
    denied = (pair for pair in pairs if old_run.was_only_denied(pair))
    old_run = replace(old_run, sandboxed=frozenset(pair for pair in denied if _sandbox_stops(executor, pair)))
    perhaps_skipped = (pair for pair in pairs if old_run.may_have_lost_only_skipped_cases(pair))
    never_ran = frozenset(pair for pair in perhaps_skipped if _base_skips(executor, pair.missing))

    passing = [pair for pair in pairs if old_run.standing(pair) is Standing.PASSES]
    new_tests = replacements(checks, pairs)
    strengths = comparison.compare(passing, new_tests)
    for pair, strength in strengths.items():
        strength.lacked_a_service = executor.workspace.unchecked.has_any([pair.new] if pair.new else new_tests)
    red_on_base = _failing_on_base_too(old_run, pairs, executor)
    return Evidence(pairs, on_base, True, old_run, never_ran, strengths, red_on_base, comparison.notes)


def _failing_on_base_too(old_run: OldRun, pairs: list[Pair], executor: Executor) -> frozenset[str]:
    """Return the old cases that the change's edits made pass, and that fail in the same way on the base.

    That affects only what a person is told. So a few are tried, and none that lacks a name which the change removed.
    """
    head_failures = {*map(function_of, old_run.checks.head_run.failures)}
    failing = (pair for pair in pairs if pair.new not in head_failures and old_run.standing(pair) is Standing.FAILS)
    failures = {
        case: each
        for pair in failing
        for case, each in old_run.failures(pair).items()
        if each.kind is not Cause.MISSING
    }
    on_base = _run_on_base(executor, list(failures)[:_MOST_TRIED_ON_BASE], only_warns=True).failures
    return frozenset(
        case for case in failures if case in on_base and on_base[case].first_line == failures[case].first_line
    )


def _run_on_base(executor: Executor, tests: Sequence[str], only_warns: bool = False) -> Observations:
    """Run these tests on the base, with the disposable services, since a test may skip itself for want of one.

    With `only_warns`, a service that they cannot have gives a warning in place of a hold.
    """
    if not tests:
        return Observations()
    base = executor.workspace.change.base
    return executor.run(Experiment(base, tests, Access.ONLINE, only_warns=only_warns, may_reuse=True))


def _base_skips(executor: Executor, cases: Sequence[str]) -> bool:
    """Run these cases on the base, and return whether each is skipped or expected to fail there."""
    return all(result.checked_nothing for result in _run_on_base(executor, cases).results.values())


def _run_old_tests(checks: ChangedChecks, executor: Executor, tests: list[str] | None) -> Observations:
    """Run these tests of the base, or all of them, on the new code."""
    experiment = replace(checks.old_tests(tests), record=TRACEBACKS)
    run = executor.run(experiment)
    if not (run.finished or run.needs_service) and checks.settings:
        # The old settings may ask for a plugin that is gone.
        experiment = replace(experiment, tree=experiment.tree.taking(checks.change.head, checks.settings))
        run = executor.run(experiment)

    explained = run.needs_service.keys() | executor.needs.failing
    failed = (test for test, result in run.results.items() if result.failed and result.kind is not Cause.MISSING)
    if files := {file_of(test) for test in failed if function_of(test) not in explained}:
        # Run their whole files again, to rule out a flaky test or one that depends on the order.
        again = executor.run(replace(experiment, tests=sorted(files), database=Database.FRESH))
        run.results |= {test: again.results[test] for test in again.passed if test in run.results}
    return run


def _sandbox_stops(executor: Executor, pair: Pair) -> bool:
    """Whether the sandbox also stops the test's new version, so that the old one's failure says nothing of the change.

    The new version is run, unless the answer is already known.
    """
    assert pair.new
    if executor.needs.is_blocked(pair.old):
        return True
    executor.learn_needs(Experiment(executor.workspace.change.head, [pair.new]))
    return executor.needs.is_blocked(pair.old) or executor.needs.is_blocked(pair.new)
