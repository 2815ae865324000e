"""Puts a review's questions to the model, after any search with probes, and makes the rung's result of the answers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.core.text import count, name_some
from gatekeeper.report import Finding, RungResult, Severity, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.judge.model import NoAnswer, PromptCut
from gatekeeper.rungs.judge.probing.search import (
    ALL_BROKEN,
    CONTRADICTION,
    CRASH,
    PINNED,
    REGRESSION,
    WRONG_ANSWER,
    Search,
)
from gatekeeper.rungs.judge.review import Review
from gatekeeper.rungs.judge.shown_files import ShownFiles

_RUNG = "judge"
_OBJECTION = "judge/objection"
_UNPROVEN_OBJECTION = "judge/unproven-objection"  # the model could have shown it with a probe, and did not
_MOST_NAMES = 20  # of files, in a note


def result_of(review: Review, search: Search | None, why_no_probes: str) -> RungResult:
    """Run any probes, ask the review's questions, and return the rung's result.

    `why_no_probes` is given where the settings ask for probes and there can be no `search`.
    """
    notes = list(_notes_on_files_left_out(review.files))
    if review.too_large:
        return RungResult.of(_RUNG, "too large to judge", [review.too_large], notes)
    if not review.questions:
        return RungResult(_RUNG, Status.SKIPPED, "nothing for the judge to read", notes=tuple(notes))
    if why_no_probes:
        notes.append(f"no probes were run, because {why_no_probes}; the judge only read the diff")
    found, error = _ask(review, search)
    if search is None:
        return _conclude(review, found, error, notes)
    search.kept.save(search.to_keep)
    result = _conclude(review, [*search.findings, *found], error, [*notes, *search.notes])
    return replace(result, facts={"probes": search.to_keep})


def _notes_on_files_left_out(files: ShownFiles) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for path, why in files.left_out.items():
        by_reason.setdefault(why, []).append(files.change.to_root(path))
    for why, paths in by_reason.items():
        yield f"not shown to the judge ({why}): {name_some(paths, _MOST_NAMES)}"


def _ask(review: Review, search: Search | None) -> tuple[list[Finding], NoAnswer | None]:
    """The review's findings, and the missing answer that ended the questions early, if one did."""
    found: list[Finding] = []
    try:
        if search:
            search.run()
        for each in review.findings(_UNPROVEN_OBJECTION if search else _OBJECTION):
            found.append(each)  # one by one, so that they stand if a later question gets no answer
    except PromptCut as error:  # a finding, so that `on_error = "skip"` cannot make it a pass
        found.append(finding("judge/prompt-cut", str(error)))
    except NoAnswer as error:
        return found, error
    return found, None


def _conclude(review: Review, found: list[Finding], error: NoAnswer | None, notes: list[str]) -> RungResult:
    """Return the rung's result from the findings, and from the `error` if a question got no answer.

    An error makes the rung an error, unless a failure was found before it. With `on_error = "skip"` it makes the rung
    skipped, unless a failure or a hold was.
    """
    settings = review.files.settings
    blocking = [each for each in found if each.severity is not Severity.WARN]
    if error:
        if settings.on_error == "skip" and not blocking:
            return RungResult(_RUNG, Status.SKIPPED, f'{error} (on_error = "skip")', notes=tuple(notes))
        if settings.on_error != "skip" and not any(each.severity is Severity.FAIL for each in blocking):
            return RungResult(_RUNG, Status.ERROR, str(error), notes=tuple(notes), detail=error.detail)
        notes.append(f"on a later request, {error}")
    if len(review.questions) > 1:
        notes.append(f"the diff was split into {len(review.questions)} parts")
    if not blocking:
        notes.append(f"it rejected the known-bad {name_some([known.name for known in review.known_bad])}")
    return RungResult.of(_RUNG, f"{settings.name} {_what_it_did(blocking)} ({review.client.usage})", found, notes)


def _what_it_did(blocking: list[Finding]) -> str:
    if not blocking:
        return "approved"
    by_rule = Counter(each.rule for each in blocking)
    shown = {REGRESSION: "regression", CRASH: "crash", WRONG_ANSWER: "wrong answer", CONTRADICTION: "contradiction"}
    plurals = {CRASH: "crashes"}
    deeds = [f"showed {count(by_rule[rule], shown[rule], plurals.get(rule, ''))}" for rule in shown if by_rule[rule]]
    if by_rule[PINNED]:
        deeds.append(f"showed {count(by_rule[PINNED], 'failure')} that a test now expects")
    if by_rule[_OBJECTION]:
        deeds.append(f"made {count(by_rule[_OBJECTION], 'objection')}")
    if by_rule[_UNPROVEN_OBJECTION]:
        deeds.append(f"made {count(by_rule[_UNPROVEN_OBJECTION], 'objection')} with no probe")
    if by_rule[ALL_BROKEN]:
        deeds.append("could not run any of its probes")
    return ", ".join(deeds) or "cannot be relied on here"
