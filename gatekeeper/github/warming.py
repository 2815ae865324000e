"""Runs the action on a push: it installs the project, and keeps what later pull requests need of this commit."""

from __future__ import annotations

from collections.abc import Callable, Sized
from functools import partial

from gatekeeper.core.text import count
from gatekeeper.engine.ladder import attempt
from gatekeeper.errors import GateError, UsageError
from gatekeeper.github import runner
from gatekeeper.github.job import Job
from gatekeeper.repo import settings_file
from gatekeeper.report import RungResult
from gatekeeper.rungs.context import Context
from gatekeeper.testing import base_tests


def run(job: Job) -> int:
    """Returns the step's exit code. A pull request can do without the folder, so a failure only warns."""
    try:
        change = job.checkout.tip()
        with job.running(change, settings_file.load(change.head)) as context:
            _compute(context)
    except (UsageError, GateError) as error:
        runner.warn(f"nothing was kept for later runs: {error}")
    runner.output(checked="false")
    return 0


def _compute(context: Context) -> None:
    base = context.change.base
    lists: dict[str, Callable[[], Sized]] = {
        "lint": lambda: context.linter.remember_problems(base),
        "mypy": lambda: context.type_checker.remember_problems(base),
        "integrity": lambda: base_tests.collect(context.executor).tests,
    }
    for name, make in lists.items():
        if (settings := context.config.rung(name)).enabled:
            runner.log(f"{name}: {attempt(name, partial(_listed, name, make), context, settings.timeout).summary}")


def _listed(name: str, make: Callable[[], Sized], _: Context) -> RungResult:
    return RungResult.of(name, f"kept a list of {count(len(make()), 'test' if name == 'integrity' else 'finding')}")
