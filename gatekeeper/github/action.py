"""Starts the action, and chooses between the gate, the audit and filling the cache."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path

from gatekeeper.errors import GateError, UsageError
from gatekeeper.github import confinement, gating, runner
from gatekeeper.github.event import Event
from gatekeeper.github.inputs import Inputs
from gatekeeper.github.job import Job
from gatekeeper.report import Verdict


def run(options: Mapping[str, str | None]) -> int:
    """Returns the step's exit code."""
    event = Event.read()
    try:
        with tempfile.TemporaryDirectory(prefix="gk-") as scratch:
            inputs = Inputs.take(options)
            search_paths = confinement.distrust_open_folders() if inputs.may_run_the_change else {}
            job = Job(event, inputs, Path(scratch), search_paths)
            if event.name in ("schedule", "workflow_dispatch"):
                from gatekeeper.github import audit_issue  # brings in the whole audit

                return audit_issue.run(job)
            if event.name == "push" and job.inputs.cache:
                from gatekeeper.github import warming

                return warming.run(job)
            return gating.run(job)
    except (UsageError, GateError) as error:  # too early for a status: there is no commit to put it on
        runner.complain(str(error))
        runner.output(verdict=Verdict.ERROR, checked="false")
        return error.exit_code
