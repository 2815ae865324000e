"""Writes the hook's message. An agent reads it on every turn, so it is short, and the space goes to the findings."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

import click

from gatekeeper.core.text import clip, one_line, sanitize
from gatekeeper.core.tool_output import without_warnings
from gatekeeper.render.presentation import tidied
from gatekeeper.render.text import quoted, reasons
from gatekeeper.report import Finding, Report, Status, Verdict

MOST_CHARACTERS = 4000  # Claude Code cuts a message at 10,000
# Findings of each rule, how many of them come with their output, and its length. The first that fits is used.
_LAYOUTS = ((10, 3, 1500), (10, 2, 900), (10, 1, 700), (5, 1, 500), (5, 0, 0), (2, 0, 0))


def brief(opening: str, report: Report, findings: Collection[Finding]) -> str:
    """These findings of the report, lowest rung first, and the rungs that could not decide."""
    chosen = set(findings)
    rungs = (replace(rung, findings=tuple(f for f in rung.findings if f in chosen)) for rung in report.rungs)
    report = replace(report, rungs=tuple(rungs))
    for layout in _LAYOUTS:
        text = click.unstyle("\n".join([opening, *_lines(report, *layout)]))
        if len(text) <= MOST_CHARACTERS:
            break
    else:
        text = text[:MOST_CHARACTERS].rpartition("\n")[0] + "\n..."
    return f"{text}\n`gatekeeper check` shows the whole report."


def _lines(report: Report, most: int, details: int, length: int) -> Iterator[str]:
    for rung in report.rungs:
        if rung.findings or (rung.status is Status.ERROR and report.verdict is Verdict.ERROR):
            findings = tuple(replace(found, detail=without_warnings(found.detail)) for found in rung.findings[:most])
            quiet = replace(rung, findings=findings + rung.findings[most:], detail=without_warnings(rung.detail))
            [tidy] = tidied(replace(report, rungs=(quiet,))).rungs
            yield sanitize(one_line(f"{tidy.name}: {tidy.summary}"))
            yield from reasons((replace(f, detail=clip(f.detail, length or 1)) for f in tidy.findings), most, details)
            yield from quoted(clip(tidy.detail, max(length, 500)))
