"""The human rung: ask for a review, and find out whether a person has approved this commit."""

from __future__ import annotations

from dataclasses import replace

from gatekeeper.core.text import name_some
from gatekeeper.repo import codeowners
from gatekeeper.report import Finding, RungResult, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.reviews import Review, Reviews

SELF_APPROVAL = "/gatekeeper approve"
_APPROVED, _CHANGES_REQUESTED, _DISMISSED = "APPROVED", "CHANGES_REQUESTED", "DISMISSED"


def run(context: Context) -> RungResult:
    """The result's `approved_by` fact names the people whose approval lifts the lower rungs' holds."""
    settings, reviews = context.config.human, context.reviews
    mode = settings.mode if settings.enabled else "off"
    held = [rung.name for rung in context.below if rung.status is Status.HOLD]
    if mode == "off" and not (held and reviews):
        return RungResult.skipped("human", "switched off in the settings")
    if reviews is None:
        return _without_pull_request(mode)

    needed = bool(held) or mode == "require"
    approvers, objectors = _decisions(reviews, settings.self_approval)
    if approvers and not objectors:
        lifts = f", which lifts the hold of {', '.join(held)}" if held else ""
        result = RungResult.of("human", f"approved by {_named(approvers)}{lifts}")
        return replace(result, facts={"approved_by": approvers})

    summary, findings = _ask(context, reviews) if mode != "off" else ("nobody is asked", [])
    if needed and objectors:
        findings.insert(0, finding("human/changes-requested", f"{_named(objectors)} asked for changes"))
    elif needed:
        cause = f"held by {', '.join(held)}" if held else "the settings require an approval"
        own = f"approve this commit, or as its author submit a review that says `{SELF_APPROVAL}`"
        message = f"{cause}, and nobody has approved this commit"
        author = reviews.author.lower()
        if any(r.reviewer.lower() == author and r.state == _APPROVED and r.on_head for r in reviews.submitted()):
            message = (
                f"{cause}; {_named([reviews.author])} asked for this pull request, so someone else must approve it"
            )
        findings.insert(0, finding("human/approval-needed", message, fix=own if settings.self_approval else ""))
    return RungResult.of("human", f"waiting for an approval; {summary}" if needed else summary, findings)


def _without_pull_request(mode: str) -> RungResult:
    if mode == "request":
        return RungResult.skipped("human", "a review is requested on the pull request")
    message = "the settings require an approval, which is given on the pull request"
    fix = "open a pull request and have it approved; `gatekeeper check --up-to judge` leaves this rung out"
    return RungResult.of("human", "an approval is required", [finding("human/approval-needed", message, fix=fix)])


def _decisions(reviews: Reviews, self_approval: bool) -> tuple[list[str], list[str]]:
    """Who has approved this commit, and who is still asking for changes."""
    latest: dict[str, Review] = {}
    for review in reviews.submitted():
        by_author = review.reviewer.lower() == reviews.author.lower()
        if by_author and review.state == "COMMENTED" and review.body.strip().split("\n")[0].strip() == SELF_APPROVAL:
            review = replace(review, state=_APPROVED)
        if review.state == _APPROVED and by_author and not self_approval:
            latest.pop(review.reviewer, None)  # it only withdraws their own request for changes
        elif review.state in (_APPROVED, _CHANGES_REQUESTED, _DISMISSED):
            latest[review.reviewer] = review
    approvers = [name for name, r in latest.items() if r.by_person and r.state == _APPROVED and r.on_head]
    objectors = [name for name, r in latest.items() if r.by_person and r.state == _CHANGES_REQUESTED]
    return list(filter(reviews.can_write, approvers)), list(filter(reviews.can_write, objectors))


def _ask(context: Context, reviews: Reviews) -> tuple[str, list[Finding]]:
    if reviews.why_not_ask:
        return reviews.why_not_ask, []
    wanted = _reviewers(context, reviews)
    if not wanted:
        message = "there is nobody to ask: no reviewer, code owner or assignee other than the author"
        return "nobody to ask for a review", [finding("human/nobody-to-ask", message)]
    known = {name.lower() for name in (*reviews.asked, *(review.reviewer for review in reviews.submitted()))}
    refusals = {name: why for name in wanted if name.lower() not in known and (why := reviews.ask(name))}
    asked = [name for name in wanted if name not in refusals]
    findings = [finding("human/not-asked", f"could not ask {name}: {why}") for name, why in refusals.items()]
    return f"review requested from {_named(asked)}" if asked else "nobody could be asked for a review", findings


def _reviewers(context: Context, reviews: Reviews) -> list[str]:
    for names in (context.config.human.reviewers, codeowners.of_change(context.change), reviews.assignees):
        others = {name.lower(): name for name in (name.strip().removeprefix("@") for name in names) if name}
        others.pop(reviews.author.lower(), None)
        if others:
            return list(others.values())
    return []


def _named(logins: list[str]) -> str:
    return name_some([f"`@{login}`" for login in logins], 10)
