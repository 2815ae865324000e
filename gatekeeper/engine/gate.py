"""Runs a whole check in two steps: `examine` runs the change's code, and `conclude` asks the judge and the person."""

from __future__ import annotations

import time
from dataclasses import replace

from gatekeeper.engine import result_cache
from gatekeeper.engine.ladder import Progress, no_progress, not_run, run_rung, stopped_at
from gatekeeper.engine.policy import Policy, open_ruled
from gatekeeper.errors import UsageError
from gatekeeper.repo import excerpts
from gatekeeper.repo.change import Change
from gatekeeper.report import APPROVALS, LADDER, REVIEWS, Report, RungResult, Severity, Unexamined
from gatekeeper.rungs.context import Context, Options
from gatekeeper.system import sandbox

_MOST_DIFFS = 50  # in one rung


def check(options: Options, progress: Progress = no_progress, change: Change | None = None) -> Report:
    """Judge the working tree, or `change`."""
    with open_ruled(options, change) as context:
        report = examine(context, Policy.of(context.change, options.config), progress)
        return conclude(report, context, progress)


def examine(context: Context, policy: Policy, progress: Progress = no_progress) -> Report:
    """Run the deterministic rungs, or return their cached report."""
    change, began = context.change, time.time_ns()
    up_to = context.options.up_to
    if context.options.require and up_to and LADDER.index(up_to) < LADDER.index("verifiers"):
        raise UsageError(f"--require needs the verifiers rung, and --up-to {up_to} stops below it; leave one out")
    entries = result_cache.entries_for(context, policy) if context.cache.folder and change.in_working_tree else None
    if entries and (known := result_cache.load(entries, up_to)):
        for rung in known.rungs:
            progress(rung.name, rung)
        return replace(known, cached=True)
    rungs, context = policy.climb(context, progress)
    report = Report(
        change.base_sha,
        change.head_sha,
        tuple(_with_diffs(rung, change) for rung in rungs),
        change.project,
        context.options.shard,
        base_name=change.base_name,
        unchanged=not change.files_in_repository,
        unprotected=sandbox.gaps() if context.workspace.ran_experiments else (),
        required=tuple(sorted(set(context.options.require))),
        unexamined=_unexamined(context, rungs),
        ladder=LADDER,
    )
    if entries:
        result_cache.store(context, entries, report, began)
    return report


def _with_diffs(rung: RungResult, change: Change) -> RungResult:
    """Give each hold the edit at its place, unless it has a diff already."""
    findings = list(rung.findings)
    for at, found in enumerate(findings[:_MOST_DIFFS]):
        if found.severity is Severity.HOLD and found.path and not found.diff and rung.name != "tests":
            findings[at] = replace(found, diff=excerpts.of_file(change, change.from_root(found.path), found.line))
    return replace(rung, findings=tuple(findings))


def _unexamined(context: Context, rungs: tuple[RungResult, ...]) -> Unexamined:
    """Nothing for a change that was stopped: its report claims nothing about the rest."""
    if stopped_at(rungs) or not context.change.files:
        return Unexamined()
    from gatekeeper.engine import unexamined  # a cached run does not need it

    return unexamined.find(context, rungs)


def conclude(
    report: Report, context: Context, progress: Progress = no_progress, rungs: tuple[str, ...] = REVIEWS + APPROVALS
) -> Report:
    """The judge, then the person. Neither is asked about a change that a lower rung has stopped."""
    report = report.lifted(())
    for name in rungs:
        below = tuple(rung for rung in report.rungs if rung.name not in (name, *APPROVALS))
        if stopper := stopped_at(below):
            result = not_run(name, f"stopped at {stopper}")
        else:
            progress(name, None)
            result = run_rung(name, replace(context, below=below))
        progress(name, result)
        report = report.with_rung(result)
    return report.lifted(result.facts.get("approved_by", ()))
