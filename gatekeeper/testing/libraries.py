"""Learns from runs of pytest which libraries the warm process is to import, and whether that has spoiled a run."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping, Set
from pathlib import Path

from gatekeeper.core.schema import SchemaError, build
from gatekeeper.runtime.site.gatekeeper_runtime.events import LIBRARIES_SUFFIX
from gatekeeper.system.cancellation import TICK
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, function_of
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.warm import Imported
from gatekeeper.trial.workspace import Workspace


@contextlib.contextmanager
def learning(workspace: Workspace, trial: Trial, log: Path, env: Mapping[str, str]) -> Iterator[None]:
    """For a block in which pytest runs on the head, with this log and these variables.

    The warm process is told as soon as the tests are collected.
    """
    has_ended = threading.Event()

    def wait_for_the_list() -> None:
        is_last_look = False
        while not is_last_look:
            is_last_look = has_ended.wait(TICK)
            with contextlib.suppress(ValueError, SchemaError):  # it is not there yet, or only in part
                imported = build(Imported, json.loads(trial.read(Path(f"{log}{LIBRARIES_SUFFIX}"))))
                workspace.warm.learn(imported, env)
                return

    thread = threading.Thread(target=wait_for_the_list, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def may_have_spoiled(run: Observations, experiment: Experiment, usually_pass: Set[str]) -> bool:
    """Whether unaltered tests did not pass, for no known reason, in a process that began with the libraries."""
    skipped = (function_of(test) for test, result in run.results.items() if result.outcome is Outcome.SKIPPED)
    did_not_pass = run.failures or not run.finished or not usually_pass.isdisjoint(skipped)
    return bool(run.had_libraries and not experiment.mutant and did_not_pass and not run.refused())


def fared_better(run: Observations, than: Observations) -> bool:
    got_further = run.finished and not than.finished
    return got_further or bool(run.passed - than.passed or than.failures.keys() - run.failures.keys())
