"""Finds out whether a project enforces its linter and its type checker, for `gatekeeper init`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from gatekeeper.checkers import LINTERS, TYPE_CHECKERS
from gatekeeper.checkers.checker import Checker
from gatekeeper.core.text import count
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo import globs
from gatekeeper.repo.workflows.commands import Command, commands_that_run
from gatekeeper.rungs.context import Context


def not_enforced(context: Context) -> dict[str, str]:
    """The rungs whose tool the project does not enforce, each with the reason."""
    reasons = {
        "lint": _why_not(context, LINTERS, "ruff", lambda: context.linter),
        "mypy": _why_not(context, TYPE_CHECKERS, "a type checker", lambda: context.type_checker),
    }
    return {rung: reason for rung, reason in reasons.items() if reason}


def _why_not(context: Context, kinds: Sequence[type[Checker]], tool: str, checker: Callable[[], Checker]) -> str:
    runs = [run for kind in kinds for run in _checking_runs(context, kind.name)]
    binding = [(command, arguments) for command, arguments in runs if not command.failure_ignored]
    if not runs:
        return f"No CI step, pre-commit hook or task runs {tool}."
    if not binding:
        return f"{runs[0][0].path} runs {tool}, but ignores its failure."
    if any(command.is_automatic for command, _ in binding):
        return ""
    # Only a task runs it, and a task may be one that nobody starts. One that is used is kept green.
    command, arguments = binding[0]
    places = [word for word in arguments if word in context.change.head or context.change.head.under(word.rstrip("/"))]
    with contextlib.suppress(GateError, UsageError):
        problems = [p for p in checker().problems(context.change.head) if not checker().is_incidental(p)]
        if failing := [problem for problem in problems if not places or globs.covers(places, problem.path)]:
            return f"Only {command.path} runs {checker().name}, which has {count(len(failing), 'finding')} today."
    return ""


def _checking_runs(context: Context, name: str) -> Iterator[tuple[Command, tuple[str, ...]]]:
    for command in commands_that_run(context.change.head, name):
        arguments = command.arguments_of(name) or ()
        if not ({"format", "--version", "--fix-only"} & set(arguments)):
            yield command, arguments
