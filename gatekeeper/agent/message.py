"""Writes the hook's message. An agent reads it on every turn, so it is short, and the space goes to the findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import click

from gatekeeper.core.text import clip, one_line, sanitize
from gatekeeper.core.tool_output import without_warnings
from gatekeeper.render.presentation import tidied
from gatekeeper.render.text import quoted, reasons
from gatekeeper.report import Finding, Report, RungResult, Status, Verdict

MOST_CHARACTERS = 4000  # Claude Code cuts a message at 10,000
# Findings of each rule, how many of them come with their output, and its length. The first that fits is used.
_LAYOUTS = ((10, 3, 1500), (10, 2, 900), (10, 1, 700), (5, 1, 500), (5, 0, 0), (2, 0, 0))


def brief(opening: str, report: Report, findings: Collection[Finding], base_option: str) -> str:
    """These findings of the report, lowest rung first, and the rungs that could not decide."""
    chosen = set(findings)
    report = tidied(replace(report, rungs=tuple(_quiet(rung, chosen) for rung in report.rungs)))
    for layout in _LAYOUTS:
        text = click.unstyle("\n".join([opening, *_lines(report, *layout)]))
        if len(text) <= MOST_CHARACTERS:
            break
    else:
        text = text[:MOST_CHARACTERS].rpartition("\n")[0] + "\n..."
    command = f"gatekeeper check --base {base_option}" if base_option else "gatekeeper check"
    return f"{text}\n`{command}` shows the whole report."


def _quiet(rung: RungResult, chosen: set[Finding]) -> RungResult:
    """Only the chosen findings, without tools' warnings. Those that no layout has room for need no output."""
    seen, findings = Counter[tuple[str, str]](), []
    for found in filter(chosen.__contains__, rung.findings):
        seen[found.rule, found.severity] += 1
        may_be_shown = seen[found.rule, found.severity] <= _LAYOUTS[0][0]
        findings.append(replace(found, detail=without_warnings(found.detail) if may_be_shown else ""))
    return replace(rung, findings=tuple(findings), detail=without_warnings(rung.detail))


def _lines(report: Report, most: int, details: int, length: int) -> Iterator[str]:
    for rung in report.rungs:
        if rung.findings or (rung.status is Status.ERROR and report.verdict is Verdict.ERROR):
            yield sanitize(one_line(f"{rung.name}: {rung.summary}"))
            yield from reasons((replace(f, detail=clip(f.detail, length or 1)) for f in rung.findings), most, details)
            yield from quoted(clip(rung.detail, max(length, 500)))
