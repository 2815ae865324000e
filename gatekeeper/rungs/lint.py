"""The lint rung: reports the linter's new findings, and the changed files that CI's formatter would refuse."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.checkers import formatters
from gatekeeper.checkers.checker import Checker
from gatekeeper.core.text import clip, count
from gatekeeper.errors import GateError
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.static import new_findings


def run(context: Context) -> RungResult:
    if not context.linter.has_work(context.change.head):
        return RungResult.skipped("lint", "the project has no Python file")
    result = new_findings("lint", context.linter, context.config.lint)
    of_format = list(_of_formatters(context.linter))
    if unformatted := len({found.path for found in of_format if found.severity is Severity.FAIL}):
        result = replace(result, summary=f"{count(unformatted, 'file')} not formatted; {result.summary}")
    return result.with_findings([*result.findings, *of_format]) if of_format else result


def _of_formatters(linter: Checker) -> Iterator[Finding]:
    change = linter.workspace.change
    if not any(path.endswith((".py", ".pyi")) and path in change.head for path in change.touched):
        return
    for formatter in formatters.kept_for(linter):
        try:
            diffs = formatters.unformatted(linter, formatter)
        except GateError as error:
            yield finding(
                "lint/format-not-checked", f"{formatter.place} runs {formatter.name}, but {error}", detail=error.detail
            )
            continue
        for path, diff in diffs.items():
            line = re.match(r"@@ -(\d+)", diff)
            fix = f"run `{shlex.join([formatter.program, *formatter.options_in(change.head), path])}`"
            message = f"{formatter.name}, which {formatter.place} runs, would reformat this file"
            yield finding(
                "lint/unformatted", message, path, max(int(line[1]), 1) if line else None, fix=fix, detail=clip(diff)
            )
