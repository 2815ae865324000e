"""Turns a checker's new problems into a rung's result. The lint and the type-checking rungs share it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gatekeeper.checkers import crashes, suppressions
from gatekeeper.checkers.checker import Checker, Stopped
from gatekeeper.checkers.problem import Problem
from gatekeeper.core.settings import StaticCheck
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding

_CRASH_FIX = (
    "correct it, since it raises when it is reached and no suppression comment clears it; "
    "catch the error by name only if the code is meant to go on without it"
)


def new_findings(rung: str, checker: Checker, settings: StaticCheck) -> RungResult:
    """Run the checker, and return the rung's result for the problems that the base does not have.

    With `block = "all"` each of them blocks. Otherwise only those that would crash at run time do, even behind a new
    suppression comment, and those of `also_block`. The rest share one warning.
    """
    change = checker.workspace.change
    try:
        on_head = checker.problems(change.head)
        new = checker.new_problems(on_head)
    except Stopped as stopped:
        # Nothing was checked, so this is never a pass: the author's fault if it is in their file, else unknown.
        own = [problem for problem in stopped.problems if problem.path in change.touched]
        if not own:
            raise
        return _result(rung, [_blocking(rung, checker, problem) for problem in own])
    from_before = len(on_head) - len(new)
    if settings.block == "all":
        return _result(rung, [_blocking(rung, checker, problem) for problem in new], from_before=from_before)
    suppressed = _newly_suppressed(checker, on_head)
    crashing = sorted(crashes.among(checker, [*new, *suppressed]))
    findings = [_crash(rung, checker, problem, is_suppressed=problem in suppressed) for problem in crashing]
    chosen = sorted(problem for problem in {*new} - {*crashing} if checker.is_among(problem, settings.also_block))
    findings += (_blocking(rung, checker, problem) for problem in chosen)
    advice = sorted(set(new) - {*crashing, *chosen})
    result = _result(rung, findings, not_blocking=len(advice), from_before=from_before)
    return result.with_findings([*findings, _grouped(rung, checker, advice)]) if advice else result


def _result(rung: str, blocking: Sequence[Finding], not_blocking: int = 0, from_before: int = 0) -> RungResult:
    parts = []
    if blocking:
        parts.append(count(len(blocking), "new finding"))
    if not_blocking:
        parts.append(f"{count(not_blocking, 'new finding')} not blocking")
    if not parts:
        parts.append("nothing new")
    if from_before:
        parts.append(f"{from_before} from before")
    return RungResult.of(rung, "; ".join(parts), blocking)


def _blocking(rung: str, checker: Checker, problem: Problem) -> Finding:
    """Return the finding for a problem that blocks. It is only unconfirmed if the checker has doubts.

    A checker has doubts when it could not run as the project runs it.
    """
    message, fix = checker.describe(problem)
    rule = "mypy/unconfirmed" if checker.doubts else f"{rung}/new"
    return finding(rule, message, problem.path, problem.line, fix=fix)


def _crash(rung: str, checker: Checker, problem: Problem, is_suppressed: bool) -> Finding:
    found = _blocking(rung, checker, problem)
    if is_suppressed:
        found = replace(found, message=f"{found.message}, in spite of a new suppression")
    return found if checker.doubts else replace(found, fix=_CRASH_FIX)


def _newly_suppressed(checker: Checker, reported: Sequence[Problem]) -> list[Problem]:
    """The new problems that the tool finds only once the change's own suppressions are disabled."""
    change = checker.workspace.change
    added = suppressions.added(checker.layout_of(change.head), change, checker.suppressions)
    if not added:
        return []
    unsuppressed = checker.problems(suppressions.without(change.head, added, checker.suppressions))
    if set(unsuppressed) <= set(reported):  # then the base need not be checked
        return []
    return sorted(set(checker.new_problems(unsuppressed)) - set(reported))


def _grouped(rung: str, checker: Checker, problems: Sequence[Problem]) -> Finding:
    """One warning for all the problems that do not block."""
    codes = [f"{code} ({number})" for code, number in Counter(problem.code for problem in problems).most_common()]
    message = f"{count(len(problems), 'new finding')} of {checker.name}, not known to crash: {name_some(codes, 5)}"
    lines = (f"{problem.path}:{problem.line}: {one_line(checker.describe(problem)[0])}" for problem in problems)
    rule = "lint/non-blocking" if rung == "lint" else "mypy/non-blocking"
    return finding(rule, message, problems[0].path, problems[0].line, detail="\n".join(lines))
