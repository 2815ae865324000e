"""Makes sure that a test did not fail merely because it ran in a fork.

Forks share more than can be listed: a file that was named at import, a pipe, shared memory. And they lose some things,
such as the seed of `random`. So a failure is followed by a control, which is the same run with no mutant.
"""

from __future__ import annotations

from dataclasses import replace

from gatekeeper.testing.experiment import Experiment, Until
from gatekeeper.testing.fork_server import ForkServer
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause
from gatekeeper.trial.warm import WarmProcesses


def run_with_control(server: ForkServer, experiment: Experiment, warm: WarmProcesses) -> Observations:
    """Run the experiment. If a test fails in forks and passes in a new process, no fork server forks again."""
    run, pool = server.run(experiment), server.pool
    if not run.was_forked or server.is_closed or experiment.is_meant_to_fail or run.refused():
        return run
    failed = {test for test, result in run.results.items() if result.failed and result.kind is not Cause.DENIED}
    run.failing_anyway = failed & pool.always_fail
    suspects = failed - pool.always_fail - pool.pass_again
    if not suspects:
        return run

    unaltered = replace(experiment, tests=list(run.results), mutant=None, mutate_after_setup=False, until=Until.THE_END)
    control = server.run(unaltered)
    run.passing_anyway = suspects & control.passed
    if experiment.mutant and control.was_forked:
        pool.pass_again |= run.passing_anyway
    failing = suspects & control.failures.keys()
    if not failing:
        return run

    server.stop_forking()
    if failing & server.run(unaltered).passed:
        warm.trusts_fork_servers = False
        return server.run(experiment)
    server.close()  # the next one can fork again, and its copy is clean
    run.failing_anyway |= failing
    if not experiment.mutant:
        pool.always_fail |= failing
    return run
