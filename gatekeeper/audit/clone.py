"""Checks that the clone has the whole history, which the other checks read."""

from __future__ import annotations

from dataclasses import replace

from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import UNSHALLOW
from gatekeeper.core.text import count, day
from gatekeeper.report import RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context


def check(_: Context, evidence: Evidence) -> RungResult:
    history = evidence.history
    summary = f"{count(len(history.commits) - 1, 'commit')} since {day(history.commits[-1].time)}"
    findings = []
    if history.cut:
        summary += ", in a shallow clone"
        message = (
            f"the clone's history ends at {history.cut}, so these may be missed: a source that changed, samples that "
            "aged or drifted, often changed code with no test, and tests that have long been skipped"
        )
        findings.append(finding("audit/shallow-clone", message, fix=UNSHALLOW))
    result = RungResult.of("history", summary, findings)
    return replace(result, facts={"first": history.commits[-1].time, "now": history.commits[0].time})
