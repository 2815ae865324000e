"""The judge rung: it asks another model, which sees nothing that the author said, to probe and review the change."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from gatekeeper.core.settings import Judge
from gatekeeper.errors import UsageError
from gatekeeper.repo import settings_file
from gatekeeper.repo.change import Change
from gatekeeper.report import RungResult, Severity, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.system import sandbox


def run(context: Context) -> RungResult:
    settings = context.config.judge
    if settings.provider is None:
        return RungResult.skipped("judge", "no judge is configured")
    from gatekeeper.rungs.judge import from_context, verdict  # most projects have no judge, and need not import these

    why_no_probes = _why_no_probes(context.options.why_no_probes) if settings.probes else ""
    try:
        review = from_context.review_of(context)
        may_probe = settings.probes and review.questions and not why_no_probes
        search = from_context.search_of(context, review) if may_probe else None
        result = verdict.result_of(review, search, why_no_probes)
    except UsageError as error:
        if not _edits_judge(context.change, settings):
            raise
        result = RungResult("judge", Status.ERROR, str(error))
    return _left_to_a_person(result) if result.status.stops and _edits_judge(context.change, settings) else result


def _why_no_probes(callers_reason: str) -> str:
    """Return why the probes cannot run here, or "" if they can."""
    return callers_reason or ("" if sandbox.can_seal() else "this machine has no sandbox for them")


def _edits_judge(change: Change, settings: Judge) -> bool:
    """Whether the change edits the judge's criteria, its known diffs or its settings."""
    criteria = posixpath.normpath(settings.criteria or "")
    known_diffs = posixpath.normpath(settings.known_diffs) + "/"
    if any(path == criteria or path.startswith(known_diffs) for path in change.touched):
        return True
    try:
        return settings_file.load(change.base).judge != settings_file.load(change.head).judge
    except UsageError:
        return False


def _left_to_a_person(result: RungResult) -> RungResult:
    """Turn the result into a hold, for a change that edits the judge and so may be mending it.

    The change's own settings are never tried: they could send the key anywhere.
    """
    message = f"the change edits the judge's settings or files, and with the base's settings: {result.summary}"
    held = (replace(found, severity=Severity.HOLD) for found in result.findings)
    return replace(result, status=Status.HOLD, findings=(finding("judge/being-changed", message), *held))
