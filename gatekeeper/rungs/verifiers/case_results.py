"""Decides whether a verifier's answers to one of its cases are the right ones."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import replace

from gatekeeper.core.text import name_some, one_line
from gatekeeper.project.scripts import is_app_code
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.case_plan import Expectation
from gatekeeper.rungs.verifiers.cases import BEFORE_THE_FIX, Case, label
from gatekeeper.rungs.verifiers.proof import CaseResult
from gatekeeper.rungs.verifiers.question import Answers
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier
from gatekeeper.trial.unchecked import Need


def decide(verifier: Verifier, expected: Expectation, answers: Answers) -> CaseResult:
    """Return the result of one case, with a finding for the first thing that is wrong with the answers to it.

    `answers` has every round of this case, and for a bad case its runs under other names.
    """
    case, good = expected
    rounds = [answer for question, answer in answers.items() if question.case is case and not question.at]
    if stopped := next((answer for answer in rounds if answer.needs_service), None):
        return CaseResult(case, good, stopped, service_hold.of([Need(verifier.title, stopped.refused)]))
    # Only a traced round knows which tests failed.
    tests = next((answer.tests for answer in rounds if answer.tests.failed), rounds[0].tests)
    answer = replace(rounds[0], tests=tests)
    found = _varying_answer(verifier, expected, rounds) or _missing_answer(verifier, expected, answer)
    found = found or _wrong_answer(verifier, expected, answer)
    if found is None and case and not good:
        found = _meaningless_rejection(verifier, case, answers) or _wrong_reason(verifier, case, answer)
    return CaseResult(case, good, answer, found)


def _in_words(expected: Expectation) -> str:
    if expected.case is None:
        return label(None)
    return f"its {'good' if expected.good else 'bad'} case {expected.case.name}"


def _place(verifier: Verifier, expected: Expectation) -> str:
    return expected.case.path if expected.case else verifier.place


def _varying_answer(verifier: Verifier, expected: Expectation, rounds: Sequence[Answer]) -> Finding | None:
    first = rounds[0]
    other = next((answer for answer in rounds if answer.outcome is not first.outcome), None)
    if other is None:
        return None
    did_first, did_then = ("crashed on" if a.outcome is Decision.CRASHED else a.outcome for a in (first, other))
    message = f"{verifier.title} first {did_first} and then {did_then} {_in_words(expected)}"
    detail = other.reason or first.reason
    return finding("verifiers/not-deterministic", message, _place(verifier, expected), detail=detail)


def _missing_answer(verifier: Verifier, expected: Expectation, answer: Answer) -> Finding | None:
    """Return a finding if the verifier said neither yes nor no: it was blocked, could not be asked, or crashed."""
    who, what, place = verifier.title, _in_words(expected), _place(verifier, expected)
    if answer.outcome is Decision.BLOCKED:
        message = f"{who} does not work in Gatekeeper's sandbox, so {what} was not tried"
        return finding("verifiers/sandboxed", message, place, detail=answer.detail)
    if answer.outcome is Decision.UNUSABLE:
        message, fix = f"{who} cannot use {what}: {answer.headline}", ""
        if expected.case and expected.case.name.startswith(BEFORE_THE_FIX):
            fix = (
                f"run `gatekeeper verifier done {shlex.quote(verifier.name)}` again, which saves this case afresh; "
                "if the fix is merged already, break the code and save `git diff` here"
            )
        return finding("verifiers/unusable-case", message, place, fix=fix, detail=answer.detail)
    if answer.outcome is Decision.CRASHED:
        return finding("verifiers/crashed", f"{who} crashed on {what}: {answer.headline}", place, detail=answer.detail)
    return None


def _wrong_answer(verifier: Verifier, expected: Expectation, answer: Answer) -> Finding | None:
    who, what, place = verifier.title, _in_words(expected), _place(verifier, expected)
    if expected.good and answer.rejected:
        rule = "verifiers/rejects-good-case" if expected.case else "verifiers/rejected"
        return finding(rule, f"{who} rejects {what}: {answer.headline}", place, detail=answer.detail)
    if expected.case and not expected.good and answer.accepted:
        message = f"{who} accepts {what}"
        if twin := next((good for good in verifier.good if good.files == expected.case.files), None):
            message += f", a copy of good/{twin.name}"
        return finding("verifiers/accepts-bad-case", message, place, detail=answer.detail)
    return None


def _meaningless_rejection(verifier: Verifier, case: Case, answers: Answers) -> Finding | None:
    """Return a finding if the case breaks the verifier itself, or is rejected only for its name."""
    who, what = verifier.title, f"its bad case {case.name}"
    if edited := _own_files_edited(verifier, case):
        message = f"{who} is itself altered by {what}: {name_some(edited)}"
        return finding("verifiers/case-edits-verifier", message, case.path)
    if renamed := next((question for question, answer in answers.items() if answer.accepted), None):
        name = renamed.at or (renamed.case or case).path
        message = f"{who} rejects {what}, but accepts the same content as {name}"
        return finding("verifiers/answers-from-path", message, case.path)
    return None


def _own_files_edited(verifier: Verifier, case: Case) -> list[str]:
    """Return the verifier's own files that the case edits. Such a case could make any check fail."""
    if not verifier.whole_tree:
        return []
    own = {*verifier.paths, posixpath.normpath(verifier.settings.approved or "")}
    if verifier.kind in (Kind.RULE, Kind.TEST):  # otherwise the program is what is measured
        own |= {path for path in verifier.programs if not is_app_code(verifier.layout, path)}
    return sorted(case.altered & own)


def _wrong_reason(verifier: Verifier, case: Case, rejection: Answer) -> Finding | None:
    wanted = verifier.settings.expect.get(case.name, "")
    if " ".join(wanted.split()) in " ".join(rejection.reason.split()):
        return None
    message = (
        f"{verifier.title} rejects its bad case {case.name} with {rejection.headline!r}, "
        f"which lacks {one_line(wanted)!r}"
    )
    return finding("verifiers/wrong-reason", message, case.path, detail=rejection.detail)
