"""The rung named `mypy`: reports what the type checker finds on the head and not on the base, in any file."""

from __future__ import annotations

from dataclasses import replace

from gatekeeper.report import RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.static import new_findings


def run(context: Context) -> RungResult:
    checker = context.type_checker
    if not checker.has_work(context.change.head):
        return RungResult.skipped("mypy", "the project has no package to check")
    result = new_findings("mypy", checker, context.config.mypy)
    if checker.name != "mypy":
        result = replace(result, summary=f"{checker.name}: {result.summary}")
    doubts = (finding("mypy/unconfirmed", doubt) for doubt in sorted(checker.doubts))
    return result.with_findings((*doubts, *result.findings))
