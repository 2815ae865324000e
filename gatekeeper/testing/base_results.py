"""Finds out how tests fare on the base, and remembers those that pass there."""

from __future__ import annotations

from collections.abc import Iterable

from gatekeeper.repo.change import Change
from gatekeeper.system.cache import Entry
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, Result, file_of
from gatekeeper.trial.access import Access


def id_on_base(change: Change, test: str) -> str:
    """The id that a test had before its file was renamed."""
    return change.old_path(file_of(test)) + test.removeprefix(file_of(test))


def results_on_base(
    executor: Executor, tests: Iterable[str], access: Access, whole_suite: bool = False
) -> dict[str, Result]:
    """Run these tests of the head on the base, and return their results by their ids on the head.

    A test that the base lacks has no result. With `whole_suite`, all the base's other tests run too. An offline call
    runs nothing if each of the tests is remembered to have passed there.
    """
    workspace = executor.workspace
    change = workspace.change
    old_ids = {name: id_on_base(change, name) for name in tests if file_of(id_on_base(change, name)) in change.base}
    if not old_ids:
        return {}
    if access is Access.OFFLINE and set(_passing(executor).get() or ()).issuperset(old_ids.values()):
        return dict.fromkeys(old_ids, Result(Outcome.PASSED))
    chosen = None if whole_suite else sorted(old_ids.values())
    run = executor.run(Experiment(change.base, chosen, access, may_reuse=access is Access.OFFLINE))
    if workspace.contents.unavailable:  # what ran was not quite the base, so it excuses nothing
        return {}
    remember(executor, run)
    results = run.uncollected | run.results
    return {name: results[old] for name, old in old_ids.items() if old in results}


def remember(executor: Executor, run: Observations) -> None:
    """Add the tests that passed in a run of the base to the remembered ones, and forget those that failed."""
    entry = _passing(executor)
    entry.put(sorted({*(entry.get() or ()), *run.passed} - run.failures.keys()))


def _passing(executor: Executor) -> Entry:
    return executor.launcher.cache_entry("passing on the base", executor.workspace.change.base_sha)
