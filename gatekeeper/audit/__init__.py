"""The audit: finds checks that have stopped working although CI is still green."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gatekeeper.audit import canaries, clone, coverage, judge, samples, skips, sources, verifier_health
from gatekeeper.audit.evidence import Evidence
from gatekeeper.engine.ladder import Progress, attempt, no_progress
from gatekeeper.report import Report, RungResult
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context

# Each check's name, its work, and the rung whose `enabled` and `timeout` it follows.
_CHECKS = {
    "history": (clone.check, None),
    "verifiers": (verifier_health.check, "verifiers"),
    "sources": (sources.check, "verifiers"),
    "samples": (samples.check, "verifiers"),
    "lint": (canaries.in_lint, "lint"),
    "mypy": (canaries.in_types, "mypy"),
    "tests": (canaries.in_tests, "tests"),
    "coverage": (coverage.check, "tests"),
    "skips": (skips.check, "tests"),
    "judge": (judge.check, "judge"),
}
NAMES = tuple(_CHECKS)


def run(context: Context, progress: Progress = no_progress) -> Report:
    """Audit the head of `context`, under its settings. No check stops another."""
    evidence = Evidence(context.code)
    results = []
    for name, (check, rung) in _CHECKS.items():
        settings = context.config.rung(rung or "verifiers")
        progress(name, None)
        if rung and not settings.enabled:
            results.append(RungResult.skipped(name, f"[{rung}] is switched off in the settings"))
        else:
            work = partial(check, evidence=evidence)
            results.append(replace(attempt(rung or "verifiers", work, context, settings.timeout), name=name))
        progress(name, results[-1])
    return Report(
        context.change.base_sha, context.change.head_sha, service_hold.only_once(results), context.change.project
    )
