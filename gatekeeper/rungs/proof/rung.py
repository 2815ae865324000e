"""The proof rung's entry: it finds the new tests, runs the experiments, and reports what they showed."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gatekeeper.core.text import count
from gatekeeper.errors import GateError
from gatekeeper.mutation.gaps import Gaps
from gatekeeper.mutation.survivors import SurvivorSearch
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.proof import (
    distant_tests,
    handlers,
    loose_tests,
    mocked_calls,
    placeholders,
    unproven,
    unused_code,
)
from gatekeeper.rungs.proof.attempt import Attempt
from gatekeeper.rungs.proof.changed_code import ChangedCode
from gatekeeper.rungs.proof.new_tests import NewTests
from gatekeeper.rungs.proof.search import ProofSearch
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.testing import base_tests
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.reuse import EarlierResults


def run(context: Context) -> RungResult:
    if not context.config.tests.enabled:
        return RungResult.skipped("proof", "the tests rung is switched off")
    suite, settings, shard = context.main_run.run, context.config.proof, context.options.shard
    if not suite.finished:
        raise GateError("the suite did not run to its end, so its new tests cannot be proven")
    code, executor = context.code, context.executor

    # What there is to check.
    collection = Collection.of(code, suite)
    generated = collection.new_generated(lambda: base_tests.collect(executor))
    new = NewTests.of(collection, generated, executor.launcher.pending)
    recorded = suite.measured(code.statements) if context.main_run.instrumented else {}
    survivors = SurvivorSearch.of(context.mutants, suite, recorded, settings.source_mutants, sharded=bool(shard))
    if not (new.count or new.findings or survivors.statements):
        return RungResult.skipped("proof", "no new test, and no added or edited Python statement to check")
    written = {each.name: each.test for each in new.attempts if isinstance(each.test, TestFunction)}
    changed = ChangedCode(collection, recorded, written, sharded=bool(shard))

    # The experiments.
    search = ProofSearch(executor, context.mutants, settings.mutants)
    survivors_only_warn = severity_of("proof/survivor", Severity.WARN, context.config) in (Severity.WARN, None)
    results = _run_experiments(changed, new.attempts, search, survivors, context.earlier_results, survivors_only_warn)
    for attempt in results.attempts:
        if not attempt.proof and (verifier := context.verifiers.verifier_that_proves(attempt.name)):
            attempt.proof = f"the bad case of verifier '{verifier}'"
    left = [attempt for attempt in results.attempts if not attempt.proof]
    for need in filter(None, map(unproven.service_needed, left)):
        context.workspace.unchecked.add(need)

    # The report. What needs no experiment is the same in every shard, so the first alone reports it.
    findings = [*new.findings, *results.findings]
    if shard is None or shard.index == 1:
        findings += [*placeholders.findings(changed), *unused_code.findings(code, context.project)]
    findings += unproven.findings(code, left)
    notes = [f"{attempt.name} caught {attempt.proof}" for attempt in results.attempts if attempt.proof]
    summary = _summary(new.count, len(notes), findings)
    if shard:  # its gaps are merged with those of the others
        return replace(RungResult.of("proof", summary, findings, notes), facts=results.gaps.facts)
    return RungResult.of("proof", summary, [*findings, *results.gaps.findings(settings)], notes)


@dataclass(frozen=True)
class _Results:
    attempts: list[Attempt]  # without the tests that have a finding of their own, which no mutant could clear
    findings: list[Finding]
    gaps: Gaps


def _run_experiments(
    changed: ChangedCode,
    attempts: list[Attempt],
    search: ProofSearch,
    survivors: SurvivorSearch,
    earlier: EarlierResults,
    survivors_only_warn: bool,
) -> _Results:
    """Run each experiment that no earlier check has answered.

    All the tests that they need are listed first, so that one process collects them.
    """
    executor = search.executor
    question = ("proof", search.budget)
    for attempt in attempts:
        attempt.proof = earlier.get(question, *attempt.functions) or ""
    to_prove = [function for attempt in attempts if not attempt.proof for function in attempt.functions]
    for_survivors = [test for tests in survivors.untried(earlier).values() for test in tests]
    with_mocks = mocked_calls.tests_to_watch(changed, earlier)
    ways_in = handlers.ways_in(changed, earlier)

    with executor.warm(changed.head, [*to_prove, *for_survivors, *with_mocks, *(way.test for way in ways_in)]):
        refuted = loose_tests.findings(changed, executor, earlier) | distant_tests.findings(changed, executor)
        attempts = [attempt for attempt in attempts if attempt.name not in refuted]
        open_attempts = [attempt for attempt in attempts if not attempt.proof]
        search.run(open_attempts)
        findings = [
            *refuted.values(),
            *mocked_calls.findings(changed, with_mocks, executor, earlier),
            *handlers.findings(ways_in, executor, earlier),
        ]
        caught = {attempt.caught_mutant for attempt in attempts}
        gaps = survivors.gaps(executor, changed.head, caught, to_prove, earlier, survivors_only_warn)

    for attempt in open_attempts:
        if attempt.proof:
            earlier.put(attempt.proof, question, *attempt.functions)
    earlier.save()
    return _Results(attempts, findings, gaps)


def _summary(total: int, proven: int, findings: list[Finding]) -> str:
    summary = f"{proven} of {count(total, 'new test')} proven" if total else "no new test"
    if total > proven:
        summary += f", {total - proven} never seen to fail"
    if out_of_budget := sum(found.rule == "proof/out-of-budget" for found in findings):
        summary += f"; the budget ran out for {out_of_budget}"
    return summary
