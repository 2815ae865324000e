"""A pending verifier is merged before the work that meets it. Until then, it must reject the project."""

from __future__ import annotations

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.proof import CaseResult
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier


def result_on_project(runner: Runner, verifier: Verifier) -> CaseResult:
    """Run a pending verifier on the project, which is its bad case. A repository-wide one must reject it twice."""
    answer = runner.on_project(verifier)
    found = wrong_answer(verifier, answer)
    if verifier.whole_tree and answer.rejected:
        found = _varying_answer(verifier, answer, runner.ask_one(Question(verifier, seed=2)))
    return CaseResult(None, good=False, answer=answer, finding=found)


def check_unaltered(runner: Runner, verifier: Verifier, old: Verifier) -> list[Finding]:
    """Check that a pending verifier, which the change has not altered, still rejects the project.

    If it crashes, and crashes on the base too, that is only a warning.
    """
    answer = runner.on_project(verifier)
    found = wrong_answer(verifier, answer)
    if found is None:
        return []
    if answer.accepted:
        return [found]
    on_base = runner.on_project(old)
    return [as_old_fault(found) if on_base.outcome is answer.outcome else found]


def as_old_fault(found: Finding) -> Finding:
    return finding("verifiers/old-fault", f"{found.message} (as on the base)", found.path, fix=found.fix)


def wrong_answer(verifier: Verifier, on_project: Answer) -> Finding | None:
    """Return a finding if a pending verifier accepts the project, or crashes on it."""
    who = f"pending {verifier.title}"
    if on_project.accepted:
        fix = f"remove `pending` and save a bad case: `gatekeeper verifier done {verifier.name}` does both"
        message = f"{who} accepts the project; remove `pending`, so that it stays met"
        return finding("verifiers/already-met", message, verifier.settings_path, fix=fix)
    if on_project.rejected or on_project.needs_service:
        return None
    fix = "make it reject the project with a printed reason; a crash proves nothing"
    if verifier.kind is Kind.TEST and "ImportError" in on_project.reason:
        fix = "import what does not exist yet inside the test function, so that pytest can collect the file"
    message = f"{who} crashed on the project: {on_project.headline}"
    return finding("verifiers/crashed", message, verifier.place, fix=fix, detail=on_project.detail)


def _varying_answer(verifier: Verifier, rejection: Answer, second: Answer) -> Finding | None:
    if second.rejected:
        return None
    message = f"{verifier.title} rejected the repository once, and {second.outcome} the second time"
    return finding("verifiers/not-deterministic", message, verifier.place, detail=rejection.reason)
