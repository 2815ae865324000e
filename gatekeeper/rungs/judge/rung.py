"""The judge rung: it asks another model, which sees nothing that the author said, to probe and review the change."""

from __future__ import annotations

import posixpath
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from gatekeeper.core.text import count, name_some
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo import settings_file
from gatekeeper.report import Finding, RungResult, Severity, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.system import sandbox

if TYPE_CHECKING:  # most projects have no judge, and need not import these
    from gatekeeper.rungs.judge.probing.search import Search
    from gatekeeper.rungs.judge.review import Review

NAME = "judge"
_OBJECTION, _UNPROVEN = "judge/objection", "judge/unproven-objection"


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
    return replace(result, status=Status.HOLD, findings=(finding("judge/being-changed", message), *held))


def _judged(context: Context) -> RungResult:
    from gatekeeper.rungs.judge.probing import kept
    from gatekeeper.rungs.judge.probing.search import Search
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
    search = Search(context, review) if settings.probes and not (why_not := _why_no_probes(context)) else None
    if settings.probes and not search:
        notes.append(f"no probes were run, because {why_not}; the judge only read the diff")
    found, error = _ask(review, search)
    notes += search.notes if search else ()
    blocking = [each.severity for each in found if each.severity is not Severity.WARN]
    if error and Severity.FAIL not in blocking and not (blocking and settings.on_error == "skip"):
        result = _unanswered(error, context, notes)
    else:
        notes += [f"on a later request, {error}"] if error else []
        if len(review.questions) > 1:
            notes.append(f"the diff was split into {len(review.questions)} parts")
        if not blocking:
            notes.append(f"it rejected the known-bad {name_some([known.name for known in review.known_bad])}")
        result = RungResult.of(NAME, f"{settings.name} {_outcome(found)} ({review.client.usage})", found, notes)
    if search:
        kept.save(context, search.to_keep)
        result = replace(result, facts={"probes": search.to_keep})
    return result


def _why_no_probes(context: Context) -> str:
    return context.options.why_no_probes or ("" if sandbox.can_seal() else "this machine has no sandbox for them")


def _ask(review: Review, search: Search | None) -> tuple[list[Finding], GateError | None]:
    """The findings, and the missing answer that ended the questions early, if one did."""
    from gatekeeper.rungs.judge.model import NoAnswer, PromptCut

    found: list[Finding] = []
    failure = None
    try:
        if search:
            search.run()
        for each in review.findings(_UNPROVEN if search else _OBJECTION):
            found.append(each)
    except PromptCut as error:  # a finding, so that `on_error = "skip"` cannot make it a pass
        found.append(finding("judge/prompt-cut", str(error)))
    except NoAnswer as error:
        failure = error
    return [*(search.findings if search else ()), *found], failure


def _outcome(found: list[Finding]) -> str:
    rules = Counter(each.rule for each in found if each.severity is not Severity.WARN)
    parts = (
        ("showed {}", "regression", rules["judge/regression"] + rules["judge/pinned-regression"]),
        ("showed {}", "contradiction", rules["judge/contradicts-quote"]),
        ("made {}", "objection", rules[_OBJECTION]),
        ("made {} with no probe", "objection", rules[_UNPROVEN]),
    )
    said = ", ".join(text.format(count(number, noun)) for text, noun, number in parts if number)
    return said or ("cannot be relied on here" if rules else "approved")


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
