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
from gatekeeper.report import APPROVALS, LADDER, REVIEWS, Report, RungResult, Severity, Status, Unexamined
from gatekeeper.rungs.context import Context, Options
from gatekeeper.system import sandbox

_MOST_DIFFS = 50  # in one rung


def check(options: Options, progress: Progress = no_progress, change: Change | None = None) -> Report:
    """Judge the working tree, or `change`."""
    with open_ruled(options, change) as context:
        report = examine(context, Policy.of(context.change, options.config), progress)
        report = conclude(report, context, progress)
        return _with_lack_of_evidence(report) if context.config.human.is_auto else report


def _with_lack_of_evidence(report: Report) -> Report:
    """In auto mode, a check that stops below the person, as an agent's hook does, warns of what will need one."""
    human, proof = report.rung("human"), report.rung("proof")
    has_only_left_the_person_out = human and human.status is Status.NOT_RUN and not stopped_at(report.rungs)
    if not (human and proof and has_only_left_the_person_out) or proof.status is Status.NOT_RUN:
        return report
    from gatekeeper.rungs import needs_a_person  # slow to import, and only this mode needs it

    warnings = (replace(each, severity=Severity.WARN) for each in needs_a_person.unverified(report))
    return report.with_rung(replace(human, findings=tuple(warnings)))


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
        has_evidence=not change.files_in_repository,
    )
    if change.files_in_repository and not stopped_at(rung for rung in rungs if rung.name != "proof"):
        report = _with_brief(report, context)
    if entries:
        result_cache.store(context, entries, report, began)
    return report


def _with_brief(report: Report, context: Context) -> Report:
    """Add what a reviewer needs: each part's evidence, the effects on the outside, and the holds' fingerprints."""
    from gatekeeper.engine import effects, fingerprints, parts  # a cached run does not need them

    options, proof = context.options, report.rung("proof")
    # An agent's hook shows no effects, and one shard's are enough.
    is_for_a_reviewer = not options.fail_fast and (options.shard is None or options.shard.index == 1)
    may_run = is_for_a_reviewer and bool(proof and "parts" in proof.facts) and context.config.smoke.enabled
    changes, found = parts.of_change(context, report.rungs), effects.of_change(context, may_run)
    if proof:
        facts = proof.facts.copy()
        facts.pop("parts", None)
        report = report.with_rung(replace(proof, facts=facts))
    rungs = tuple(fingerprints.added_to(rung, context.code) for rung in report.rungs)
    return replace(report, rungs=rungs, changes=changes, effects=found, has_evidence=True)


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
            result = run_rung(name, replace(context, report=replace(report, rungs=below)))
        progress(name, result)
        report = report.with_rung(result)
    report = report.with_earlier_approvals(result.facts.get("approved_earlier", {}))
    return report.lifted(result.facts.get("approved_by", ()))
