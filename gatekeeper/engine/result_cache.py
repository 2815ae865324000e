"""Reuses the last report when nothing that it depends on has changed, so that such a run costs almost nothing."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from pathlib import Path

from gatekeeper.core.schema import SchemaError
from gatekeeper.engine.policy import Policy
from gatekeeper.repo import snapshot
from gatekeeper.report import Report, Status, storage
from gatekeeper.rungs.context import Context
from gatekeeper.system.cache import Entry
from gatekeeper.trial import outside_state

# No record of reads can show a clock, a service, or a file that compiled code opened.
MAX_AGE_SECONDS = 3600


def entry_for(context: Context, policy: Policy) -> Entry:
    """Its key has everything that a report depends on and that is known before the run."""
    change, options = context.change, replace(context.options, directory=Path(), task=None)  # no rung here reads those
    trees = (change.base_sha, change.base_name, change.head_sha, change.head_tree, change.project, change.conflicts)
    return context.cache.entry(
        "report", trees, change.refs, policy, options, context.workspace.surroundings, most_kept=50
    )


def load(entry: Entry) -> Report | None:
    kept = entry.get()
    if (
        kept
        and 0 <= time.time() - kept["time"] < MAX_AGE_SECONDS
        and kept["state"] == outside_state.state_of(kept["paths"])
    ):
        with contextlib.suppress(SchemaError):
            return storage.loads(kept["report"])
    return None


def store(context: Context, entry: Entry, report: Report, began_ns: int) -> None:
    """Keep only a report that would be the same next time. A failing test may be waiting for its database."""
    outside = (rung for rung in report.rungs if rung.name in ("verifiers", "tests"))
    if any(rung.status is Status.ERROR for rung in report.rungs) or any(rung.findings for rung in outside):
        return
    change = context.change
    if snapshot.take(change.git, context.workspace.scratch / "after")[1] != change.head_tree:
        return  # edited while it was being checked
    paths = outside_state.dependencies(context.workspace)
    if state := outside_state.state_of(paths, began_ns):
        kept = {"time": began_ns / 1e9, "paths": paths, "state": state, "report": storage.dumps(report)}
        entry.put(kept)
