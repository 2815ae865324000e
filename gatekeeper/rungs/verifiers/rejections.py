"""Turns a verifier's answers about the real results, or the repository, into findings."""

from __future__ import annotations

from collections.abc import Container, Iterator

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.question import Answers, Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier


def _objections(answers: Answers) -> Answers:
    """Return the rejections and crashes. Answers that need a service are left to `service_hold`."""
    return {question: answer for question, answer in answers.items() if not (answer.accepted or answer.needs_service)}


def of_all(answers: Answers) -> list[Finding]:
    """Return a failure for every rejection and crash, whether or not the change touched that result."""
    return [_finding(question, answer) for question, answer in _objections(answers).items()]


def of_results(answers: Answers, changed: Container[str]) -> Iterator[Finding]:
    """Yield a finding for each rejection and crash: a failure for a `changed` result, and else a warning."""
    for question, answer in _objections(answers).items():
        found = _finding(question, answer)
        if question.at in changed:
            yield found
        else:
            yield finding("verifiers/old-result", f"{found.message} (the change left it alone)", found.path)


def check_repository(runner: Runner, verifier: Verifier, answer: Answer, old: Verifier | None) -> list[Finding]:
    """Return the finding, if any, for a repository-wide verifier's answer about the head.

    `old` is the base's version, if that works in the same way. It is run to see whether the base is rejected too.
    """
    if answer.accepted or answer.needs_service:
        return []
    on_base = runner.ask_one(Question(old)) if old and old.runnable else None
    return [of_repository(verifier, answer, on_base)]


def of_repository(verifier: Verifier, objection: Answer, on_base: Answer | None) -> Finding:
    """Return the finding for a rejection or a crash, which is milder if the base gets the very same answer."""
    found = _finding(Question(verifier), objection)
    if on_base is None or not on_base.has_same_reason(objection):
        return found
    message = f"{found.message} (it does so on the base too)"
    return finding("verifiers/base-rejected", message, found.path, detail=found.detail)


def _finding(question: Question, answer: Answer) -> Finding:
    """Return the finding for a rejection or a crash, in the verifier's own words."""
    verifier = question.verifier
    what, place = question.at or "the repository", question.at or verifier.place
    if not answer.rejected:
        message = f"{verifier.title} crashed on {what}: {answer.headline}"
        return finding("verifiers/crashed", message, place, detail=answer.detail)
    message = f"{verifier.title} rejects {what}: {answer.headline}"
    again = f"gatekeeper verifier run {verifier.name} {question.at or ''}".strip()
    return finding("verifiers/rejected", message, place, fix=f"fix it until `{again}` accepts it", detail=answer.detail)
