"""The integrity rung: it finds changed behavior, and checks that the change removed or weakened."""

from __future__ import annotations

from gatekeeper.errors import GateError
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import headlines
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity import disabled_checkers, foreign_tests, gaming
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.ci import guard
from gatekeeper.rungs.integrity.old_tests import OldTests
from gatekeeper.testing.main_run import has_tests


def run(context: Context) -> RungResult:
    if not context.change.files_in_repository:
        return RungResult.skipped("integrity", "nothing changed")
    is_first_shard = context.options.shard is None or context.options.shard.index == 1
    findings: list[Finding] = []
    notes: list[str] = []
    ran = context.main_run.run if context.config.tests.enabled else None
    if ran and not ran.finished:
        raise GateError("the suite did not run to its end, so it cannot be compared with the base's")
    if ran and (has_tests(context.base_layout, context.config.tests) or ran.tests):
        comparison = OldTests(ChangedChecks.of(context, ran))
        findings += [*comparison.findings(is_first_shard), *gaming.findings(context, ran)]
        notes = comparison.notes
    if is_first_shard:
        findings += [
            *disabled_checkers.findings(context),
            *guard.findings(context),
            *foreign_tests.findings(context.change),
        ]
    compared = "the Python tests, the tools' settings or CI" if ran and ran.tests else "the tools' settings or CI"
    blocking = [found for found in findings if found.severity is not Severity.WARN]
    summary = headlines.summary(blocking) or f"found no weakened check in {compared}"
    return RungResult.of("integrity", summary, findings, notes)
