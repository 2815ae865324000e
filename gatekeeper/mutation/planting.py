"""Plants one fault, runs some tests again, and says whether they caught it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Result, function_of

# Given a test's id and its failure: whether that failure shows that the test noticed the fault.
Counts = Callable[[str, Result], bool]

_LEAST_SECONDS = 0.5  # for a fork to start, however quick the tests are
_SLOWDOWN_ALLOWED = 4  # a fault that makes the tests this many times as slow has probably made an endless loop


class Fate(Enum):
    CAUGHT = "a test failed, in a way that counts"
    SURVIVED = "every test ran, and none failed"
    UNDECIDED = "the tests hung, did not load, lacked a service, or failed in a way that does not count"


@dataclass(frozen=True)
class Rerun:
    fate: Fate
    catchers: dict[str, Result]  # the failures that count, by test
    run: Observations


def any_failure(_test: str, _failure: Result) -> bool:
    return True


def time_limit(usual_seconds: float) -> float:
    """How long tests may take with a fault, given how long they took without one."""
    return _LEAST_SECONDS + _SLOWDOWN_ALLOWED * usual_seconds


def plant(
    executor: Executor,
    mutant: Mutant,
    experiment: Experiment,
    counts: Counts = any_failure,
    cold: bool = False,
    will_confirm: bool = False,
) -> Rerun:
    """Run `experiment` with the mutant in its code.

    By default that happens in a fork of a warm pytest process. A `cold` run starts a new process on an altered file,
    which is cheaper if there is only one fault to try, and also reaches code that runs at import.

    A test that then fails with no mutant too has caught nothing, unless the caller `will_confirm` that in a new copy.
    """
    if cold:
        run = executor.run(replace(experiment, tree=experiment.tree.overlay({mutant.path: mutant.data})))
    else:
        run = executor.run(replace(experiment, mutant=mutant))
    tests = experiment.tests or ()

    def is_a_catch(test: str, failure: Result) -> bool:
        return (will_confirm or test not in run.failing_anyway) and counts(test, failure)

    return judge(run, tests, is_a_catch, lacks_a_service=executor.workspace.unchecked.has_any(tests))


def judge(
    run: Observations, tests: Sequence[str], counts: Counts = any_failure, lacks_a_service: bool = False
) -> Rerun:
    """What a run of these tests, with a fault in the code, has shown."""
    catchers = {test: failure for test, failure in run.failures.items() if counts(test, failure)}
    if catchers:
        return Rerun(Fate.CAUGHT, catchers, run)
    with_a_result = {*run.results, *map(function_of, run.results)}
    all_ran = run.finished and with_a_result.issuperset(tests) and not lacks_a_service
    return Rerun(Fate.SURVIVED if all_ran and not run.failures else Fate.UNDECIDED, {}, run)
