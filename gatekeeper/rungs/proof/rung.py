"""The proof rung's entry: it finds the new tests, runs the experiments, and reports what they showed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from gatekeeper.core.text import count
from gatekeeper.errors import GateError
from gatekeeper.evidence import python_parts, template_parts
from gatekeeper.evidence.choosing_tests import TestChoice
from gatekeeper.evidence.python_parts import PythonParts
from gatekeeper.evidence.question import Depth, EvidenceSearch, Question
from gatekeeper.mutation.gaps import Gaps
from gatekeeper.mutation.outcomes import Faults, Outcome
from gatekeeper.mutation.survivors import SurvivorSearch
from gatekeeper.mutation.undoing import Undo
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.report.facts import Facts
from gatekeeper.report.parts import Part
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.proof import (
    distant_tests,
    fix_claim,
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
from gatekeeper.rungs.proof.search import FROM_THE_BASE, ProofSearch
from gatekeeper.rungs.proof.witnesses import witnesses_for
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.testing import base_tests
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.executor import Executor, NeedsMoreAccess
from gatekeeper.testing.reuse import EarlierResults


def prepare(context: Context) -> RungResult | None:
    """Do the whole rung beside the two below it, if it needs nothing that they could disturb. Otherwise None."""
    executor = context.executor.offline_twin()
    try:
        return _prove(context, executor) if executor else None
    except NeedsMoreAccess:
        return None


def run(context: Context, prepared: RungResult | None) -> RungResult:
    return prepared or _prove(context, context.executor)


def _prove(context: Context, executor: Executor) -> RungResult:
    if not context.config.tests.enabled:
        return RungResult.skipped("proof", "the tests rung is switched off")
    suite, settings, shard = context.main_run.run, context.config.proof, context.options.shard
    if not suite.finished:
        raise GateError("the suite did not run to its end, so its new tests cannot be proven")
    code = context.code

    # What there is to check.
    collection = Collection.of(code, suite)
    generated = collection.new_generated(lambda: base_tests.collect(executor))
    new = NewTests.of(collection, generated, executor.launcher.pending)
    recorded = suite.measured(code.statements) if context.main_run.instrumented else {}
    survivors = SurvivorSearch.of(context.mutants, suite, recorded, settings.source_mutants, sharded=bool(shard))
    choice = TestChoice(collection)
    questions = _questions(context, choice)
    has_work = new.count or new.findings or survivors.statements or any(each.faults for each in questions)
    if not has_work:
        nothing = RungResult.skipped("proof", "no new test, and no added or edited Python statement to check")
        return replace(nothing, facts=_as_facts(question.part for question in questions))
    written = {each.name: each.test for each in new.attempts if isinstance(each.test, TestFunction)}
    changed = ChangedCode(collection, recorded, written, sharded=bool(shard))

    # The experiments.
    search = ProofSearch(executor, context.mutants, settings.mutants)
    if questions:  # a test that runs none of the change could be "proven" by a mutant that breaks every test
        running_it = {test for tests in suite.functions_by_line().values() for test in tests}
        for attempt in (each for each in new.attempts if running_it.isdisjoint(each.functions)):
            attempt.witnesses = witnesses_for(attempt.test, choice)
    survivors_only_warn = severity_of("proof/survivor", Severity.WARN, context.config) in (Severity.WARN, None)
    faults = Faults(executor, changed.head, suite, choice.touched, context.earlier_results, survivors_only_warn)
    depth = Depth.THOROUGH if context.config.human.is_auto else Depth.USUAL
    evidence = EvidenceSearch(questions, settings.source_mutants, depth, sharded=bool(shard))
    results = _run_experiments(changed, new.attempts, search, survivors, evidence, faults, context.earlier_results)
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
        may_be_a_fix = any(part.size for part in results.parts) and not _shows_the_old_code_wrong(results, faults)
        if may_be_a_fix and (claim := fix_claim.claim_of(code.change, context.options.claims)):
            findings += fix_claim.findings(claim, choice, executor)
    findings += unproven.findings(code, left)
    notes = [f"{attempt.name} caught {attempt.proof}" for attempt in results.attempts if attempt.proof]
    summary = _summary(new.count, len(notes), findings)
    facts = _as_facts(results.parts)
    if shard:  # its gaps are merged with those of the others
        return replace(RungResult.of("proof", summary, findings, notes), facts=results.gaps.facts | facts)
    return replace(RungResult.of("proof", summary, [*findings, *results.gaps.findings(settings)], notes), facts=facts)


def _questions(context: Context, choice: TestChoice) -> list[Question]:
    if not context.main_run.instrumented:
        why = "the tests pass only when their lines are not recorded"
        return [Question(part) for part in python_parts.unexamined(context.code, why)]
    return [*PythonParts(context.mutants, choice).questions(), *template_parts.questions(choice)]


def _as_facts(parts: Iterable[Part]) -> Facts:
    return {"parts": json.loads(json.dumps(list(map(asdict, parts))))}


def _shows_the_old_code_wrong(results: _Results, faults: Faults) -> bool:
    """Whether a test has been seen to fail on the base, or with an edit undone."""
    undone = (outcome for mutant, outcome in faults.outcomes.items() if isinstance(mutant, Undo))
    return Outcome.NOTICED in undone or any(attempt.proof.startswith(FROM_THE_BASE) for attempt in results.attempts)


@dataclass(frozen=True)
class _Results:
    attempts: list[Attempt]  # without the tests that have a finding of their own, which no mutant could clear
    findings: list[Finding]
    gaps: Gaps
    parts: list[Part]


def _run_experiments(
    changed: ChangedCode,
    attempts: list[Attempt],
    search: ProofSearch,
    survivors: SurvivorSearch,
    evidence: EvidenceSearch,
    faults: Faults,
    earlier: EarlierResults,
) -> _Results:
    """Run each experiment that no earlier check has answered.

    All the tests that they need are listed first, so that one process collects them.
    """
    executor = search.executor
    question = ("proof", search.budget)
    for attempt in attempts:
        attempt.proof = earlier.get(question, *attempt.functions) or ""
    to_prove = [function for attempt in attempts if not attempt.proof for function in attempt.functions]
    to_prove += [witness for attempt in attempts if not attempt.proof for witness in attempt.witnesses]
    untried = (tests for mutant, tests in survivors.affordable.items() if not faults.known(mutant, tests))
    for_survivors = [*(test for tests in untried for test in tests), *evidence.tests_needed(faults)]
    with_mocks = mocked_calls.tests_to_watch(changed, earlier)
    ways_in = handlers.ways_in(changed, earlier)

    with executor.warm(changed.head, [*to_prove, *for_survivors, *with_mocks, *(way.test for way in ways_in)]):
        refuted = loose_tests.findings(changed, executor, earlier) | distant_tests.findings(changed, executor)
        attempts = [attempt for attempt in attempts if attempt.name not in refuted]
        open_attempts = [attempt for attempt in attempts if not attempt.proof]
        search.run(open_attempts)
        faults.outcomes |= {each.caught_mutant: Outcome.NOTICED for each in attempts if each.caught_mutant}
        findings = [
            *refuted.values(),
            *mocked_calls.findings(changed, with_mocks, executor, earlier),
            *handlers.findings(ways_in, executor, earlier),
        ]
        gaps = survivors.gaps(faults)
        parts = evidence.answer(replace(faults, only_warns=True))  # a fault that cannot be tried only leaves a gap

    for attempt in open_attempts:
        if attempt.proof:
            earlier.put(attempt.proof, question, *attempt.functions)
    earlier.save()
    return _Results(attempts, findings, gaps, parts)


def _summary(total: int, proven: int, findings: list[Finding]) -> str:
    summary = f"{proven} of {count(total, 'new test')} proven" if total else "no new test"
    if total > proven:
        summary += f", {total - proven} never seen to fail"
    if out_of_budget := sum(found.rule == "proof/out-of-budget" for found in findings):
        summary += f"; the budget ran out for {out_of_budget}"
    return summary
