"""Turns a checker's new problems into a rung's result. The lint and the type-checking rungs share it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from gatekeeper.checkers import crashes, suppressions
from gatekeeper.checkers.checker import Checker, Stopped
from gatekeeper.checkers.problem import Problem
from gatekeeper.core.settings import StaticCheck
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding

_CRASH_FIX = (
    "correct it, since it raises when it is reached and no suppression comment clears it; "
    "if the error is expected there, catch it by name"
)


def new_findings(rung: str, checker: Checker, settings: StaticCheck) -> RungResult:
    change, only_crashes = checker.workspace.change, settings.block == "crashes"
    try:
        now = checker.problems(change.head)
        new = checker.new_problems(now)
    except Stopped as stopped:
        # Nothing was checked, so this is never a pass: the author's fault if it is in their file, else unknown.
        now = new = [problem for problem in stopped.problems if problem.path in change.touched]
        if not new:
            raise
        only_crashes = False
    suppressed = _newly_suppressed(checker, now) if only_crashes else []
    blocking = sorted(crashes.among(checker, [*new, *suppressed])) if only_crashes else new
    findings = []
    for problem in blocking:
        message, fix = checker.describe(problem)
        message += ", in spite of a new suppression" * (problem in suppressed)
        rule = "mypy/unconfirmed" if checker.doubts else f"{rung}/new"
        fix = _CRASH_FIX if only_crashes and not checker.doubts else fix
        findings.append(finding(rule, message, problem.path, problem.line, fix=fix))
    parts = [count(len(blocking), "new finding")] * bool(blocking)
    if advice := sorted(set(new) - set(blocking)):
        findings.append(_grouped(rung, checker, advice))
        parts.append(f"{count(len(advice), 'new finding')} not blocking")
    old = len(now) - len(new)
    return RungResult.of(rung, "; ".join((parts or ["nothing new"]) + [f"{old} from before"] * bool(old)), findings)


def _newly_suppressed(checker: Checker, reported: Sequence[Problem]) -> list[Problem]:
    """The new problems that the tool finds only once the change's own suppressions are disabled."""
    change = checker.workspace.change
    added = suppressions.added(checker.layout_of(change.head), change, checker.suppressions)
    if not added:
        return []
    unmuted = checker.problems(suppressions.without(change.head, added, checker.suppressions))
    return sorted(set(checker.new_problems(unmuted)) - set(reported)) if set(unmuted) - set(reported) else []


def _grouped(rung: str, checker: Checker, problems: Sequence[Problem]) -> Finding:
    codes = [f"{code} ({number})" for code, number in Counter(problem.code for problem in problems).most_common()]
    message = f"{count(len(problems), 'new finding')} of {checker.name}, not known to crash: {name_some(codes, 5)}"
    lines = (f"{problem.path}:{problem.line}: {one_line(checker.describe(problem)[0])}" for problem in problems)
    rule = "lint/non-blocking" if rung == "lint" else "mypy/non-blocking"
    return finding(rule, message, problems[0].path, problems[0].line, detail="\n".join(lines))
