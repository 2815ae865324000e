"""The lint rung: reports what the linter finds on the head and not on the base."""

from __future__ import annotations

from gatekeeper.report import RungResult
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.static import new_findings


def run(context: Context) -> RungResult:
    if not context.linter.has_work(context.change.head):
        return RungResult.skipped("lint", "the project has no Python file")
    return new_findings("lint", context.linter, context.config.lint)
