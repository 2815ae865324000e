"""Switches the runtime's recorder on for the processes of a trial, and reads what it logged."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from gatekeeper.repo.layout import Layout
from gatekeeper.runtime.site.gatekeeper_runtime.events import (
    LOG_SUFFIX,
    CreatedOutside,
    LookedFor,
    ReadOutside,
    UsedUnknown,
)
from gatekeeper.testing.experiment import Record
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome
from gatekeeper.trial.trial import Trial

RESULTS_PLUGIN = "gatekeeper_runtime.results_plugin"


def new_log(trial: Trial, logs_each_test: bool = True) -> Path:
    """Return the path for a new log, to which the trial's connections are written too.

    With `logs_each_test`, a log that stops growing shows that the process is stuck on a refused connection.
    """
    log = trial.spare / (os.urandom(6).hex() + LOG_SUFFIX)
    trial.connections.begin(log, logs_each_test and trial.access.is_sandboxed)
    return log


def variables(
    trial: Trial, log: Path, layout: Layout, record: Record, for_pytest: Mapping[str, object] | None = None
) -> dict[str, str]:
    """Write the recorder's plan, and return the environment variables that lead a process to it."""
    change = trial.host.change
    plan = {
        **vars(record),
        "runner": record.runner and vars(record.runner),
        "reads_outside": not trial.access.is_sandboxed and record.instrumented,  # a cached pass depends on those files
        "log": str(log),
        "root": str(trial.root),
        "scratch": str(trial.host.scratch),
        "test_code": layout.test_code,
        "removed": [path for path in change.touched if path.endswith(".py") and path not in trial.tree],
        "fail_fast": False,
        "pending": [],
        **(for_pytest or {}),
    }
    return {"GATEKEEPER_PLAN": str(trial.write(log.with_suffix(".plan"), json.dumps(plan).encode()))}


def read(trial: Trial, log: Path, run: Observations) -> Observations:
    """Add a log's events to `run`, and return it. Those about things outside the copy go to the host instead."""
    trial.connections.end(log)
    run.read(trial.read(log).replace(os.fsencode(trial.root) + b"/", b""))
    used = trial.host.outside_use
    used.files_read.update(event.absolute_path for event in run.of(ReadOutside))
    used.paths_looked_for.update(event.absolute_path for event in run.of(LookedFor))
    used.paths_created.update(event.absolute_path for event in run.of(CreatedOutside))
    used.used_unknown |= bool(run.of(UsedUnknown))
    used.skipped_tests |= any(each.outcome is Outcome.SKIPPED for each in (run.results | run.uncollected).values())
    for kind in (ReadOutside, LookedFor, CreatedOutside, UsedUnknown):
        run.events.pop(kind, None)
    return run
