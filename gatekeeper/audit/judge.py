"""Checks that the judge still rejects the known-bad diffs and approves the known-good ones."""

from __future__ import annotations

import time

from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import concluded
from gatekeeper.core.text import day
from gatekeeper.report import RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context


def check(context: Context, evidence: Evidence) -> RungResult:
    settings = context.config.judge
    if settings.provider is None:
        return RungResult.skipped("judge", "no judge is configured")
    from gatekeeper.rungs.judge.known_diffs import try_known_diffs
    from gatekeeper.rungs.judge.model import NoAnswer

    history = evidence.history
    chosen = history.last(["gatekeeper.toml" if "gatekeeper.toml" in context.change.head else "pyproject.toml"])
    chosen = max(chosen, history.last([settings.criteria or ""]))
    when = f"on {day(time.time())}, with settings and criteria unchanged {history.since(chosen)}"
    findings, unknown, tried, tokens = [], [], 0, 0
    try:
        for outcome in try_known_diffs(context.change.head, settings, context.options.judge_key):
            tried, tokens, known = tried + 1, tokens + outcome.tokens, outcome.known
            if not outcome.is_right:
                slip = "approved the known-bad" if known.is_bad else "rejected the known-good"
                message = f"{settings.name} {slip} {known.name} {when}"
                detail = "\n".join(f"{reason.criterion}: {reason.why}" for reason in outcome.answer.reasons)
                findings.append(finding("audit/judge-slipped", message, known.path, detail=detail))
    except NoAnswer as error:
        if settings.on_error == "skip" and not findings:
            return RungResult.skipped("judge", f'{error} (on_error = "skip")')
        unknown.append(str(error))
    summary = f"{settings.name} was right about {tried - len(findings)} of {tried} known diffs ({tokens:,} tokens)"
    return concluded("judge", summary, findings, unknown)
