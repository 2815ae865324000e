"""Turns a checker's new problems into a rung's result. The lint and the type-checking rungs share it."""

from __future__ import annotations

from gatekeeper.checkers.checker import Checker, Stopped
from gatekeeper.core.text import count
from gatekeeper.report import RungResult
from gatekeeper.rules import finding


def new_findings(rung: str, rule: str, checker: Checker) -> RungResult:
    change = checker.workspace.change
    try:
        now = checker.problems(change.head)
        new = checker.new_problems(now)
    except Stopped as stopped:
        # Nothing was checked, so this is never a pass: the author's fault if it is in their file, else unknown.
        now = new = [problem for problem in stopped.problems if problem.path in change.touched]
        if not new:
            raise
    findings = []
    for problem in new:
        message, fix = checker.describe(problem)
        reported_as = "mypy/unconfirmed" if checker.doubts else rule
        findings.append(finding(reported_as, message, problem.path, problem.line, fix=fix))
    old = len(now) - len(new)
    summary = (count(len(new), "new finding") if new else "nothing new") + (f"; {old} from before" if old else "")
    return RungResult.of(rung, summary, findings)
