"""Works out whose fault a failing test is: the change's, the base's, chance's, or that of our instrumentation."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace

from gatekeeper.core.text import one_line
from gatekeeper.testing.base_results import id_on_base, results_on_base
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import UNINSTRUMENTED, Database, Experiment, Record, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Result, file_of
from gatekeeper.trial.access import Access


@dataclass(frozen=True)
class Blame:
    """A run of the head's tests. Its failures are the change's fault, except those that are `red_on_base`."""

    run: Observations
    red_on_base: frozenset[str] = frozenset()
    flaky: dict[str, Result] = field(default_factory=dict)  # failed once and then passed, each with that failure
    is_conclusive: bool = True  # False if tests were left out, and the result may be different with them
    # The failures that were not seen to fail alone. Users are not shown this. The usage map keeps it, so that a later
    # run of such a test by itself cannot clear it.
    order_dependent: frozenset[str] = frozenset()
    instrumented: bool = True  # False if our instrumentation broke a test, so that `run` was made without it


def run_and_blame(
    executor: Executor,
    experiment: Experiment,
    started: Callable[[], None] = lambda: None,
    passed_before: Container[str] = (),
) -> Blame:
    """Run an experiment on the head, and rerun what failed until it is known whose fault that is.

    Each failure is tried alone, then on the base, then with the whole suite again. `passed_before` are the tests that
    passed in an earlier run of the gate. For them our instrumentation is known to be harmless, which can spare a run.
    """
    first = executor.run(experiment, started)
    failures = first.failures
    if first.timed_out or not first.finished or not failures:
        return Blame(first)
    name, failure = next(iter(failures.items()))
    executor.workspace.notify(f"{name} failed ({one_line(failure.first_line)}); checking whose fault that is")
    stops_early = experiment.until is not Until.THE_END
    if stops_early:  # this is usually all that the base has to say, and offline it cannot disturb the rerun
        executor.workspace.in_background(lambda: results_on_base(executor, failures, Access.OFFLINE))

    # 1. Does it pass alone, with no instrumentation? If it then fails alone with it, our instrumentation is the cause.
    already_failed_alone = all(name in passed_before and first.failed_twice(name) for name in failures)
    recovered = [] if already_failed_alone else _passing_alone(executor, experiment, first)
    if recovered and experiment.record.instrumented and executor.run(_only(experiment, recovered)).failures:
        return _run_without_instrumentation(executor, experiment)
    passed_alone = {test: failures[test] for test in recovered if test in first.results}

    # 2. Does it fail on the base too? If not, it is the change's fault.
    lasting = [name for name in failures if name not in passed_alone]
    on_base = _run_on_base(executor, lasting, started_early=list(failures) if stops_early else [])
    red_on_base = _failed(on_base)
    if blamed := set(lasting) - red_on_base:
        is_a_regression = any(name in on_base and on_base[name].passed for name in blamed)
        is_whole_suite = experiment.tests is None
        is_conclusive = is_whole_suite or is_a_regression or _fails_with_its_whole_file(executor, experiment, blamed)
        # The change fails anyway, so no run is spent on finding out whether those that passed alone are only flaky.
        return Blame(first, red_on_base, is_conclusive=is_conclusive, order_dependent=frozenset(passed_alone))

    # 3. A test that passes alone is flaky, unless it fails each time that it runs after the others.
    if stops_early or experiment.tests is not None:
        return Blame(first, red_on_base, flaky=passed_alone, is_conclusive=False)
    if not passed_alone:
        return Blame(first, red_on_base)
    second = executor.run(experiment)
    if second.failures.keys() - red_on_base:
        red_on_base |= _failed(results_on_base(executor, second.failures, Access.ONLINE, whole_suite=True))
    only_among_others = frozenset(test for test in second.failures if test in second.results and test not in lasting)
    return Blame(second, red_on_base, flaky=passed_alone, order_dependent=only_among_others)


def _run_without_instrumentation(executor: Executor, experiment: Experiment) -> Blame:
    plain = replace(experiment.record, lines={}, usage=False, instrumented=False)
    blame = run_and_blame(executor, replace(experiment, record=plain, database=Database.FRESH))
    return replace(blame, instrumented=False)


def _run_on_base(executor: Executor, tests: list[str], started_early: list[str]) -> dict[str, Result]:
    """Return the results of these tests on the base. An offline run of `started_early` is already under way.

    That run settles it if all pass. A failure there may only be for want of a service, so then they run again.
    """
    offline = results_on_base(executor, started_early, Access.OFFLINE) if tests else {}
    if offline and all(result.passed for result in offline.values()):
        return offline
    return results_on_base(executor, tests, Access.ONLINE)


def _fails_with_its_whole_file(executor: Executor, experiment: Experiment, failed: set[str]) -> bool:
    """Whether a `failed` test still fails when all its file runs. A new test may build on those above it."""
    run = executor.run(Experiment(experiment.tree, sorted({*map(file_of, failed)}), Access.FULL))
    return not failed.isdisjoint(run.failures)


def _passing_alone(executor: Executor, experiment: Experiment, run: Observations) -> list[str]:
    """Rerun the failures of `run` in a new process, and return the tests that now pass and the files that now load."""
    rewrites_code = experiment.record.lines or experiment.record.usage
    # A file that failed to load is tried again only if our rewriting may be why. The name "" is the whole session.
    again = [name for name in run.failures if name in run.results or (name and rewrites_code)]
    if not again:
        return []
    alone = executor.run(Experiment(experiment.tree, again, Access.FULL, UNINSTRUMENTED, database=Database.FRESH))
    loaded = {name for name in again if name not in run.results and alone.finished and name not in alone.uncollected}
    recovered = [name for name in again if name in alone.passed or name in loaded]
    broken = _broken_on_a_new_machine(executor, experiment, run, recovered)
    return [name for name in recovered if name not in broken]


def _broken_on_a_new_machine(
    executor: Executor, experiment: Experiment, run: Observations, tests: list[str]
) -> set[str]:
    """Return the `tests` that the change breaks on a new machine, although they passed when rerun.

    Such a test needs a file in the home folder that the first run went on to create. So each is run once more, with the
    home folder as it was before, on the head and on the base.
    """
    change = executor.workspace.change
    if not (tests and executor.workspace.outside_use.paths_created):
        return set()
    failures = executor.run(Experiment(experiment.tree, tests, Access.OFFLINE, first_home=True)).failures
    failing = {
        name
        for name in tests
        if name in failures
        and failures[name].exception == run.failures[name].exception
        and failures[name].kind is not Cause.DENIED
    }
    old_ids = [old for old in (id_on_base(change, name) for name in failing) if file_of(old) in change.base]
    if not old_ids:
        return failing
    on_base = executor.run(Experiment(change.base, old_ids, Access.OFFLINE, first_home=True)).failures
    return {name for name in failing if id_on_base(change, name) not in on_base}


def _only(experiment: Experiment, tests: list[str]) -> Experiment:
    """Return an experiment that runs only these tests, with the instrumentation of `experiment`."""
    record = Record(lines=experiment.record.lines, usage=experiment.record.usage)
    database = experiment.database if experiment.repeatable else Database.SAVED
    return Experiment(experiment.tree, tests, Access.FULL, record, database=database)


def _failed(results: dict[str, Result]) -> frozenset[str]:
    """Return the tests that failed, except where the sandbox caused it."""
    return frozenset(name for name, result in results.items() if result.failed and result.kind is not Cause.DENIED)
