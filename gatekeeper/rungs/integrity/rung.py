"""The integrity rung: it finds changed behavior, and checks that the change removed or weakened."""

from __future__ import annotations

from gatekeeper.errors import GateError
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import headlines
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity import canaries, disabled_checkers, foreign_tests, hidden_tests
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.ci import guard
from gatekeeper.rungs.integrity.evidence import gather, with_unloadable_files_listed
from gatekeeper.rungs.integrity.expected_files import ExpectedFiles
from gatekeeper.rungs.integrity.gaming import report as gaming
from gatekeeper.rungs.integrity.old_tests import OldTests
from gatekeeper.rungs.integrity.pairs import Pair, pair_up
from gatekeeper.rungs.integrity.strength import StrengthComparison
from gatekeeper.system import sandbox
from gatekeeper.testing import base_tests
from gatekeeper.testing.main_run import has_tests
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.access import Access


def run(context: Context) -> RungResult:
    if not context.change.files_in_repository:
        return RungResult.skipped("integrity", "nothing changed")
    config = context.config
    # Only the first shard runs the experiments, but each reports the tests that it skipped.
    is_first_shard = context.options.shard is None or context.options.shard.index == 1
    suite = context.main_run.run if config.tests.enabled else None
    if suite and not suite.finished:
        raise GateError("the suite did not run to its end, so it cannot be compared with the base's")

    findings: list[Finding] = []
    notes: list[str] = []
    if suite and (has_tests(context.base_layout, config.tests) or suite.tests):
        findings, notes = _compare_tests(context, suite, runs_experiments=is_first_shard)
        findings += gaming.findings(context.code, context.executor, suite)
    if is_first_shard:
        findings += disabled_checkers.findings(context.code, context.linter, config.lint)
        findings += disabled_checkers.findings(context.code, context.type_checker, config.mypy)
        findings += disabled_checkers.lowered_coverage_floor(context.change)
        findings += guard.findings(context.change, context.layout, context.executor, config.judge)
        findings += foreign_tests.findings(context.change)

    compared = "the Python tests, the tools' settings or CI" if suite and suite.tests else "the tools' settings or CI"
    blocking = [found for found in findings if found.severity is not Severity.WARN]
    summary = headlines.summary(blocking) or f"found no weakened check in {compared}"
    return RungResult.of("integrity", summary, findings, notes)


def _compare_tests(context: Context, suite: Observations, runs_experiments: bool) -> tuple[list[Finding], list[str]]:
    """Compare the base's tests with the head's. Returns the findings and the notes."""
    code, executor, workspace = context.code, context.executor, context.workspace
    base_run = base_tests.collect(executor)
    checks = ChangedChecks.of(code, base_run, suite, ExpectedFiles(code, context.project, suite, executor).find())
    checks = with_unloadable_files_listed(checks, executor)

    refuses_unseen = not sandbox.sees_every_connection() and workspace.guards_network(Access.ONLINE)
    for need in hidden_tests.needs(checks, refuses_unseen):
        workspace.unchecked.add(need)

    strength = StrengthComparison(checks, executor, context.mutants, context.earlier_results, context.config.integrity)
    pairs, replaced = _without_replaced(pair_up(checks), _replaced_tests(context))
    findings, notes = OldTests(checks, gather(checks, pairs, executor, strength, runs_experiments)).conclude()
    if runs_experiments and checks.suite_wide:
        findings += canaries.unnoticed_test(executor, checks)
    return findings, [*notes, *replaced]


def _replaced_tests(context: Context) -> dict[str, str]:
    """With the verifiers rung off, nothing would check that the verifier is met."""
    settings = context.config.verifiers
    if not (settings.enabled and context.change.base.under(settings.folder)):
        return {}
    from gatekeeper.rungs.verifiers import replaced_tests  # most projects never pay for this import

    return replaced_tests.released_by(context.verifiers.sides)


def _without_replaced(pairs: list[Pair], replaced: dict[str, str]) -> tuple[list[Pair], list[str]]:
    """Return the other tests, and a note for each replaced one. A class stands for its tests."""
    verifier_of = {
        pair: name for pair in pairs for test, name in replaced.items() if f"{pair.old}::".startswith(f"{test}::")
    }
    notes = [f"{pair.old} is replaced by verifier '{name}'" for pair, name in verifier_of.items()]
    return [pair for pair in pairs if pair not in verifier_of], notes
