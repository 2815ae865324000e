"""The judge rung: it asks another model, which sees nothing but the diff and the criteria, to review the change."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from gatekeeper.core.text import count, name_some
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo import settings_file
from gatekeeper.report import Finding, RungResult, Severity, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context

NAME = "judge"


def run(context: Context) -> RungResult:
    if context.config.judge.provider is None:
        return RungResult.skipped(NAME, "no judge is configured")
    try:
        result = _judged(context)
    except UsageError as error:
        if not _edits_judge(context):
            raise
        result = RungResult(NAME, Status.ERROR, str(error))
    if not (result.status.stops and _edits_judge(context)):
        return result
    # The change's own settings are never tried: they could send the key anywhere. So a person decides.
    message = f"the change edits the judge's settings or files, and with the base's settings: {result.summary}"
    held = (replace(found, severity=Severity.HOLD) for found in result.findings)
    return RungResult.of(NAME, result.summary, (finding("judge/being-changed", message), *held), result.notes)


def _judged(context: Context) -> RungResult:
    from gatekeeper.rungs.judge.model import NoAnswer
    from gatekeeper.rungs.judge.review import Review

    settings, review = context.config.judge, Review.of(context)
    reasons: dict[str, list[str]] = {}
    for path, why in review.files.left_out.items():
        reasons.setdefault(why, []).append(context.change.to_root(path))
    notes = [f"not shown to the judge ({why}): {name_some(paths, 20)}" for why, paths in reasons.items()]
    if review.too_large:
        return RungResult.of(NAME, "too large to judge", [review.too_large], notes)
    if not review.questions:
        return RungResult(NAME, Status.SKIPPED, "nothing for the judge to read", notes=tuple(notes))
    found: list[Finding] = []
    try:
        for each in review.findings():
            found.append(each)
    except NoAnswer as error:
        if not any(each.severity is Severity.FAIL for each in found) and not (found and settings.on_error == "skip"):
            return _unanswered(error, context, notes)
        notes.append(f"on a later part, {error}")
    if len(review.questions) > 1:
        notes.append(f"the diff was split into {len(review.questions)} parts")
    if not found:
        notes.append(f"it rejected the known-bad {name_some([known.name for known in review.known_bad])}")
    objections = sum(each.severity is Severity.FAIL for each in found)
    outcome = (
        f"made {count(objections, 'objection')}" if objections else "cannot be relied on here" if found else "approved"
    )
    return RungResult.of(NAME, f"{settings.name} {outcome} ({review.client.usage})", found, notes)


def _unanswered(error: GateError, context: Context, notes: list[str]) -> RungResult:
    if context.config.judge.on_error == "skip":
        return RungResult(NAME, Status.SKIPPED, f'{error} (on_error = "skip")', notes=tuple(notes))
    return RungResult(NAME, Status.ERROR, str(error), notes=tuple(notes), detail=error.detail)


def _edits_judge(context: Context) -> bool:
    change, settings = context.change, context.config.judge
    folder = posixpath.normpath(settings.known_diffs) + "/"
    if any(path == posixpath.normpath(settings.criteria or "") or path.startswith(folder) for path in change.touched):
        return True
    try:
        return settings_file.load(change.base).judge != settings_file.load(change.head).judge
    except UsageError:
        return False
