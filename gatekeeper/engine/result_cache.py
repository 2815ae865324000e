"""Reuses the last report when nothing that it depends on has changed, so that such a run costs almost nothing."""

from __future__ import annotations

import contextlib
import sys
import time

from gatekeeper.core.schema import SchemaError
from gatekeeper.engine.policy import Policy
from gatekeeper.repo import snapshot
from gatekeeper.report import Report, Status, storage
from gatekeeper.rungs.context import Context
from gatekeeper.system.cache import digest
from gatekeeper.trial import location, outside_state

# No record of reads can show a clock, a service, or a file that compiled code opened.
MAX_AGE_SECONDS = 3600


def key_of(context: Context, policy: Policy) -> str:
    """Digest everything that a report depends on and that is known before the run."""
    change, options = context.change, context.options
    env = outside_state.variables()
    extras = sorted((path, source.key) for path, source in context.workspace.extras.items())
    asked = (options.up_to, options.keep_going, options.fail_fast, options.shard, options.require, options.affected)
    trees = (change.base_sha, change.base_name, change.head_sha, change.head_tree, change.project, change.conflicts)
    programs = (context.workspace.executable, sys.executable, __file__)  # two installs of ours may differ
    today = (time.localtime()[:3], time.gmtime()[:3])
    above = location.settings_above(change.git.root)
    return digest(trees, change.refs, extras, policy, asked, programs, env, today, above)


def load(context: Context, key: str) -> Report | None:
    kept = context.cache.get(key)
    if (
        kept
        and 0 <= time.time() - kept["time"] < MAX_AGE_SECONDS
        and kept["state"] == outside_state.state_of(kept["paths"])
    ):
        with contextlib.suppress(SchemaError):
            return storage.loads(kept["report"])
    return None


def store(context: Context, key: str, report: Report, began_ns: int) -> None:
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
        context.cache.put(key, kept)
