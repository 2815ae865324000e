"""The human rung: ask for a review, and find out whether a person has approved this commit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gatekeeper.core.text import name_some
from gatekeeper.repo import codeowners
from gatekeeper.report import Finding, RungResult, Severity, Status
from gatekeeper.rules import finding, headlines
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.reviews import APPROVED, CHANGES_REQUESTED, COMMENTED, DISMISSED, Review, Reviews

SELF_APPROVAL = "/gatekeeper approve"
_NO_PERSON = "no person is needed: nothing holds the change, and all its code is tested"
_MOST_NAMED = 10


def run(context: Context) -> RungResult:
    """Request reviews, and hold the change if it needs an approval that it lacks.

    The result's `approved_by` fact names the people whose approval lifts the lower rungs' holds. Even when the rung is
    switched off, an approval lifts them.
    """
    settings, reviews = context.config.human, context.reviews
    mode = settings.mode if settings.enabled else "off"
    held = ", ".join(rung.name for rung in context.below if rung.status is Status.HOLD)
    if mode == "off" and not (held and reviews):
        return RungResult.skipped("human", "switched off in the settings")
    reasons = _reasons_of_the_mode(context) if mode == "auto" else []
    if reviews is None:
        return _without_pull_request(mode, reasons, held)

    standing, objectors = _approvals_and_objectors(reviews, settings.self_approval)
    if not objectors and (approvers := [review.reviewer for review in standing if review.on_head]):
        lifts = f", which lifts the hold of {held}" if held else ""
        result = RungResult.of("human", f"approved by {_named(approvers)}{lifts}")
        return replace(result, facts={"approved_by": approvers})
    earlier = {} if objectors else _approved_earlier(context.below, reviews, standing)
    holds = [found for rung in context.below for found in rung.findings if found.severity is Severity.HOLD]
    if held and holds and all(found.fingerprint in earlier for found in holds) and not (reasons or mode == "require"):
        approvers = sorted({login for logins in earlier.values() for login in logins})
        result = RungResult.of("human", f"{_named(approvers)} approved the same holds at an earlier commit")
        return replace(result, facts={"approved_by": approvers, "approved_earlier": earlier})
    if mode == "auto" and not (held or reasons or objectors):
        return RungResult.of("human", _NO_PERSON)

    if mode == "off":
        requested = RungResult.of("human", "nobody is asked")
    elif reviews.why_not_ask:
        requested = RungResult.of("human", reviews.why_not_ask)
    else:
        candidates = (settings.reviewers, codeowners.of_change(context.change), reviews.assignees)
        requested = _request_reviews(reviews, _first_group_with_others(candidates, reviews.author))
    if not (held or mode in ("require", "auto")):
        return requested
    if objectors:
        reasons.append(finding("human/changes-requested", f"{_named(objectors)} asked for changes"))
    else:
        cause = f"held by {held}" if held else "the settings require an approval"
        reasons.append(_approval_needed(reviews, cause, settings.self_approval))
    result = RungResult.of("human", f"waiting for an approval; {requested.summary}", [*reasons, *requested.findings])
    return replace(result, facts={"approved_earlier": earlier} if earlier else {})


def _reasons_of_the_mode(context: Context) -> list[Finding]:
    """Return why auto mode needs a person, but for the reasons that `[severity]` has taken out."""
    from gatekeeper.rungs import needs_a_person  # slow to import, and only this mode needs it

    assert context.report
    return needs_a_person.reasons(context.report, context.change, context.project, context.config)


def _without_pull_request(mode: str, reasons: list[Finding], held: str) -> RungResult:
    if mode == "request":
        return RungResult.skipped("human", "there is no pull request here to request a review on")
    if mode == "auto":
        summary = f"a person is needed: {headlines.summary(reasons) or f'held by {held}'}"
        return RungResult.of("human", summary if reasons or held else _NO_PERSON, reasons)
    message = "the settings require an approval, which is given on the pull request"
    fix = "open a pull request and have it approved; `gatekeeper check --up-to judge` leaves this rung out"
    return RungResult.of("human", "an approval is required", [finding("human/approval-needed", message, fix=fix)])


def _approved_earlier(below: Iterable[RungResult], reviews: Reviews, standing: list[Review]) -> dict[str, list[str]]:
    """Return, by fingerprint, who approved each of today's holds before, if their approval has not been withdrawn."""
    approvers = {review.reviewer for review in standing}
    fingerprints = {found.fingerprint for rung in below for found in rung.findings if found.fingerprint}
    found = {each: sorted(approvers.intersection(reviews.approved_holds.get(each, ()))) for each in fingerprints}
    return {fingerprint: logins for fingerprint, logins in found.items() if logins}


def _approval_needed(reviews: Reviews, cause: str, self_approval: bool) -> Finding:
    own_reviews = (review for review in reviews.submitted() if review.is_by(reviews.author))
    if any(review.state == APPROVED and review.on_head for review in own_reviews):
        message = f"{cause}; {_named([reviews.author])} asked for this pull request, so someone else must approve it"
    else:
        message = f"{cause}, and nobody has approved this commit"
    fix = f"approve this commit, or as its author submit a review that says `{SELF_APPROVAL}`" if self_approval else ""
    return finding("human/approval-needed", message, fix=fix)


def _approvals_and_objectors(reviews: Reviews, self_approval: bool) -> tuple[list[Review], list[str]]:
    """Return the approvals that can lift a hold, and who still asks for changes. Only those who can write count."""
    by_people = [review for review in _latest_decisions(reviews, self_approval) if review.by_person]
    approvals = [each for each in by_people if each.state == APPROVED and (each.on_head or reviews.approved_holds)]
    objectors = [review.reviewer for review in by_people if review.state == CHANGES_REQUESTED]
    return [each for each in approvals if reviews.can_write(each.reviewer)], list(filter(reviews.can_write, objectors))


def _latest_decisions(reviews: Reviews, self_approval: bool) -> Iterable[Review]:
    """Return each reviewer's last review that is more than a comment.

    The author's comment `/gatekeeper approve` is read as an approval. The author's approval counts only with
    `self_approval`.
    """
    latest: dict[str, Review] = {}
    for review in reviews.submitted():
        by_author = review.is_by(reviews.author)
        first_line = review.body.strip().partition("\n")[0].strip()
        if by_author and review.state == COMMENTED and first_line == SELF_APPROVAL:
            review = replace(review, state=APPROVED)
        if review.state == APPROVED and by_author and not self_approval:
            latest.pop(review.reviewer, None)  # it only withdraws their own request for changes
        elif review.state in (APPROVED, CHANGES_REQUESTED, DISMISSED):
            latest[review.reviewer] = review
    return latest.values()


def _first_group_with_others(groups: Iterable[Iterable[str]], author: str) -> list[str]:
    """The logins of the first group that has anyone but the author, without the author."""
    for group in groups:
        logins = (name.strip().removeprefix("@") for name in group)
        others = {login.lower(): login for login in logins if login and login.lower() != author.lower()}
        if others:
            return list(others.values())
    return []


def _request_reviews(reviews: Reviews, wanted: Sequence[str]) -> RungResult:
    """Ask each of `wanted` for a review, unless they have been asked before or have reviewed already."""
    if not wanted:
        message = "there is nobody to ask: no reviewer, code owner or assignee other than the author"
        return RungResult.of("human", "nobody to ask for a review", [finding("human/nobody-to-ask", message)])
    known = {name.lower() for name in (*reviews.asked, *(review.reviewer for review in reviews.submitted()))}
    asked, findings = [], []
    for name in wanted:
        refusal = None if name.lower() in known else reviews.ask(name)
        if refusal:
            findings.append(finding("human/not-asked", f"could not ask {name}: {refusal}"))
        else:
            asked.append(name)
    summary = f"review requested from {_named(asked)}" if asked else "nobody could be asked for a review"
    return RungResult.of("human", summary, findings)


def _named(logins: list[str]) -> str:
    return name_some([f"`@{login}`" for login in logins], _MOST_NAMED)
