"""Lists the tests that the base collects, without running any."""

from __future__ import annotations

from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Record
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.access import Access


def collect(executor: Executor) -> Observations:
    """List the base's tests. Only those that a mark skips get a result.

    They are collected offline, and again with services if that fails or the sandbox refused something.
    """
    run = collect_with(executor, Access.OFFLINE)
    may_differ = run.was_denied(AT_IMPORT)
    return run if run.finished and not (run.failures or may_differ) else collect_with(executor, Access.ONLINE)


def collect_with(executor: Executor, access: Access) -> Observations:
    base, record = executor.workspace.change.base, Record(tracebacks=True, all_tests=True)
    return executor.run(Experiment(base, (), access, record, tolerate_missing_imports=True, may_reuse=True))
