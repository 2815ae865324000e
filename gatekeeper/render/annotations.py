"""Writes the report as workflow commands, which GitHub shows beside the lines that they name."""

from __future__ import annotations

from gatekeeper.core.text import sanitize
from gatekeeper.render.presentation import tidied
from gatekeeper.report import Finding, Report, Severity, Status

_MOST = 10  # of each level in one step; the runner drops the rest
_LONGEST = 4000


def render(report: Report) -> str:
    report = tidied(report)
    open_findings = [found for rung in report.rungs if not rung.lifted_by for found in rung.findings]
    levels = {
        level: [_annotation(level, found) for found in open_findings if found.severity is severity][:_MOST]
        for severity, level in ((Severity.FAIL, "error"), (Severity.HOLD, "warning"), (Severity.WARN, "notice"))
    }
    errors = [
        command("error", r.summary, title=f"Gatekeeper: {r.name}") for r in report.rungs if r.status is Status.ERROR
    ]
    return "\n".join([*(errors + levels["error"])[:_MOST], *levels["warning"], *levels["notice"]])


def command(name: str, message: str, **properties: object) -> str:
    listed = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
        if value
    )
    return f"::{name}{' ' if listed else ''}{listed}::{_escaped(message)}"


def _annotation(level: str, finding: Finding) -> str:
    message = f"{finding.message}\nFix: {finding.fix}"
    return command(level, message, file=finding.path, line=finding.path and finding.line, title=finding.rule)


def _escaped(text: str) -> str:
    return sanitize(text)[:_LONGEST].replace("%", "%25").replace("\n", "%0A")
