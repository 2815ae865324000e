"""Reuses the last report when nothing that it depends on has changed, so that such a run costs almost nothing."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gatekeeper.core.schema import SchemaError
from gatekeeper.engine.ladder import not_run, stopped_at
from gatekeeper.engine.policy import Policy
from gatekeeper.repo import snapshot
from gatekeeper.report import DETERMINISTIC, LADDER, Report, Status, storage
from gatekeeper.rungs.context import Context, Options
from gatekeeper.system.cache import Entry
from gatekeeper.trial import outside_state

# No record of reads can show a clock, or what compiled code opened.
MAX_AGE_SECONDS = 3600


class Entries(NamedTuple):
    exact: Entry  # for a run with exactly these options
    full_run: Entry  # for a run of every rung and test, which answers narrower questions too


def entries_for(context: Context, policy: Policy) -> Entries:
    """A key has everything that a report depends on and that is known before the run."""
    change, surroundings = context.change, context.workspace.surroundings
    trees = (change.base_sha, change.base_name, change.head_sha, change.head_tree, change.project, change.conflicts)
    # No rung here reads the task, and the others are already in the trees, the policy and the surroundings.
    exact = replace(context.options, directory=Path(), task=None, base=None, project=None, config=None, python=None)
    exact = replace(exact, disposable=None)
    widest = replace(exact, up_to=None, keep_going=False, fail_fast=False, affected=False)

    def entry_for(options: Options) -> Entry:
        return context.cache.entry("report", trees, change.refs, policy, options, surroundings, most_kept=50)

    return Entries(entry_for(exact), entry_for(widest))


def load(entries: Entries, up_to: str | None) -> Report | None:
    if exact := _load(entries.exact):
        return exact
    whole = _load(entries.full_run)
    if whole is None or stopped_at(whole.rungs):
        return None
    above = LADDER[LADDER.index(up_to) + 1 :] if up_to else ()
    rungs = (not_run(rung.name, f"above --up-to {up_to}") if rung.name in above else rung for rung in whole.rungs)
    return replace(whole, rungs=tuple(rungs))


def _load(entry: Entry) -> Report | None:
    kept = entry.get()
    if (
        kept
        and 0 <= time.time() - kept["time"] < MAX_AGE_SECONDS
        and kept["state"] == outside_state.state_of(kept["paths"])
    ):
        with contextlib.suppress(SchemaError):
            return storage.loads(kept["report"])
    return None


def store(context: Context, entries: Entries, report: Report, began_ns: int) -> None:
    """Keep only a report that would be the same next time. A failing test may be waiting for its database."""
    outside = (rung for rung in report.rungs if rung.name in ("verifiers", "tests"))
    if any(rung.status is Status.ERROR for rung in report.rungs) or any(rung.findings for rung in outside):
        return
    if context.workspace.outside_use.used_unknown:
        return
    change = context.change
    if snapshot.take(change.git, context.workspace.scratch / "after")[1] != change.head_tree:
        return  # edited while it was being checked
    paths = outside_state.dependencies(context.workspace)
    if state := outside_state.state_of(paths, began_ns):
        kept = {"time": began_ns / 1e9, "paths": paths, "state": state, "report": storage.dumps(report)}
        options = context.options
        ran_every_rung = LADDER.index(options.up_to or LADDER[-1]) >= LADDER.index(DETERMINISTIC[-1])
        is_full_run = ran_every_rung and not (options.affected or stopped_at(report.rungs))
        entry = entries.full_run if is_full_run else entries.exact
        entry.put(kept)
