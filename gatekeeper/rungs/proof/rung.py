"""Turns the search for each new test's bad case into the proof rung's findings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.errors import GateError
from gatekeeper.mutation.survivors import SurvivorSearch
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import finding
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.proof import distant_tests, handlers, loose_tests, mocked_calls, placeholders, unused_code
from gatekeeper.rungs.proof.changed_code import ChangedCode
from gatekeeper.rungs.proof.prove import Attempt, prove
from gatekeeper.syntax.assertions import asserts, is_always_skipped, is_vacuous, skips_always
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.testing import base_tests
from gatekeeper.testing.collection import Collection, Test
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, Result, file_of, function_of
from gatekeeper.trial.unchecked import Need


def run(context: Context) -> RungResult:
    if not context.config.tests.enabled:
        return RungResult.skipped("proof", "the tests rung is switched off")
    ran = context.main_run.run
    if not ran.finished:
        raise GateError("the suite did not run to its end, so its new tests cannot be proven")
    collection = Collection.of(context.code, ran)
    findings = list(_never_collected(context, ran))
    attempts, total = [], 0
    generated = collection.new_generated(lambda: base_tests.collect(context.executor))
    new_tests: dict[Test, list[str]] = {collection.describe(function): [function] for function in generated}
    for test, functions in (*collection.new_functions().items(), *new_tests.items()):
        cases = [case for function in functions for case in collection.cases[function]]
        if (
            cases[0] in ran.not_chosen or functions[0] in context.executor.launcher.pending
        ):  # a pending test is seen to fail
            continue
        total += 1
        results = {case: ran.results[case] for case in cases if case in ran.results}
        if any(result.passed for result in results.values()) or not ran.not_chosen.isdisjoint(cases):
            attempts.append(Attempt(test, functions))
        elif results and not any(result.failed for result in results.values()):
            findings.append(_not_run(ran, test, functions[0], results))
    recorded = ran.measured(context.code.statements) if context.main_run.instrumented else {}
    most = context.config.proof.source_mutants
    search = SurvivorSearch.of(context.mutants, ran, recorded, most, sharded=bool(context.options.shard))
    if not (total or findings or search.statements):
        return RungResult.skipped("proof", "no new test, and no added or edited Python statement to check")

    earlier, budget = context.earlier_results, ("proof", context.config.proof.mutants)
    for attempt in attempts:
        attempt.caught = earlier.get(budget, *attempt.functions) or ""
    unproved = [attempt for attempt in attempts if not attempt.caught]
    new = [function for attempt in unproved for function in attempt.functions]
    reaching = (test for tests in search.untried(earlier).values() for test in tests)
    written = {each.functions[0]: each.test for each in attempts if isinstance(each.test, TestFunction)}
    changed = ChangedCode(context, collection, written)
    with_mocks, entries = mocked_calls.tests_to_watch(changed), handlers.entries(changed)
    with context.executor.warm(context.change.head, [*new, *reaching, *with_mocks, *(entry.test for entry in entries)]):
        refuted = dict([*loose_tests.findings(changed), *distant_tests.findings(changed)])
        attempts, unproved = (
            [each for each in some if each.functions[0] not in refuted] for some in (attempts, unproved)
        )
        prove(context, unproved)
        findings += [
            *refuted.values(),
            *mocked_calls.findings(changed, with_mocks),
            *handlers.findings(changed, entries),
        ]
        only_warns = severity_of("proof/survivor", Severity.WARN, context.config) in (Severity.WARN, None)
        killed = {each.killed for each in attempts}
        gaps = search.gaps(context.executor, context.change.head, killed, new, earlier, only_warns)
    if context.options.shard is None or context.options.shard.index == 1:
        findings += [*placeholders.findings(changed), *unused_code.findings(context)]
    for attempt in filter(lambda attempt: attempt.caught, unproved):
        earlier.put(attempt.caught, budget, *attempt.functions)
    earlier.save()
    unproven = [found for attempt in attempts if not attempt.caught and (found := _unproven(context, attempt))]
    findings += [*unproven, *_denied_writes(attempts)]
    notes = [f"{attempt.functions[0]} caught {attempt.caught}" for attempt in attempts if attempt.caught]
    summary = f"{len(notes)} of {count(total, 'new test')} proven" if total else "no new test"
    if total > len(notes):
        summary += f", {total - len(notes)} never seen to fail"
    if undecided := sum(found.rule == "proof/out-of-budget" for found in unproven):
        summary += f"; the budget ran out for {undecided}"
    if context.options.shard:
        return replace(RungResult.of("proof", summary, findings, notes), facts=gaps.facts)
    return RungResult.of("proof", summary, [*findings, *gaps.findings(context.config.proof)], notes)


def _denied_writes(attempts: list[Attempt]) -> Iterator[Finding]:
    if denied := [attempt for attempt in attempts if attempt.denied_paths and not attempt.caught]:
        names, first = name_some([attempt.functions[0] for attempt in denied]), denied[0].test
        paths = name_some(sorted({path for attempt in denied for path in attempt.denied_paths}))
        message = f"{names} could not be proven, since experiments may not write to {paths}"
        yield finding("proof/needs-writable", message, first.path, first.line)


def _unproven(context: Context, attempt: Attempt) -> Finding | None:
    name, place = attempt.functions[0], (attempt.test.path, attempt.test.line)
    if verifier := context.verifiers.verifier_that_proves(name):
        attempt.caught = f"the bad case of verifier '{verifier}'"
        return None
    if attempt.blocked:
        written = attempt.test.statements
        if written and not any(asserts(node) and not is_vacuous(node) for node in written):
            return finding("proof/no-assertion", f"{name} has no assertion", *place)
        if attempt.traced.needs_service or attempt.denied_paths:
            return None  # one hold stands for all such tests
        message = f"{name} passes, but not in Gatekeeper's sandbox, so it could not be proven: {attempt.blocked}"
        return finding("proof/sandboxed", message, *place)
    if (
        refused := attempt.traced.refused()
    ) and not attempt.flaky:  # it passes all the same, but perhaps by a path that checks less
        context.workspace.unchecked.add(Need(name, frozenset(refused)))
        return None
    if attempt.flaky:
        return finding(
            "proof/unproven",
            f"{name} is not repeatable: it fails on unchanged code when it is run again by itself",
            *place,
        )
    if attempt.timing:
        return finding("proof/benchmark", f"{name} times the code, and asserts nothing about its result", *place)
    assertions = attempt.assertions(context)
    if not assertions:
        return finding("proof/no-assertion", f"{name} ran no assertion", *place)
    if attempt.unreachable and any(assertions):
        return finding("proof/unreachable", f"{name} could not be proven: {attempt.unreachable}", *place)
    if not attempt.exhausted and any(assertions):
        return finding(
            "proof/out-of-budget",
            f"{name} is not proven: it passed with each of the first {attempt.tried} bugs put into the code",
            *place,
        )
    why = (
        f"it still passed with each of {count(attempt.tried, 'bug')} put into the code"
        if attempt.tried
        else "it uses none of the project's code"
    )
    return finding("proof/unproven", f"{name} may be unable to fail: {why}", *place)


def _not_run(ran: Observations, test: Test, name: str, results: dict[str, Result]) -> Finding:
    """The finding for a new test that was skipped, or is expected to fail."""
    result, place = next(iter(results.values())), (test.path, test.line)
    reason = one_line(result.message)
    if result.outcome is Outcome.XFAILED:
        if ran.reached(results):
            return finding("proof/always-skipped", f"{name} fails on this change's code, and is marked xfail", *place)
        return finding("proof/not-run-here", f"{name} is expected to fail: {reason}", *place)
    if (isinstance(test, TestFunction) and is_always_skipped(test)) or "empty parameter set" in reason:
        return finding("proof/always-skipped", f"{name} is always skipped: {reason}", *place)
    return finding("proof/not-run-here", f"{name} is skipped here: {reason}", *place)


def _never_collected(context: Context, ran: Observations) -> Iterator[Finding]:
    """New tests that pytest saw and left out: in a file that skips itself, or deselected by the settings."""
    change = context.change
    for path, result in ran.uncollected.items():
        is_new = path in change.touched and change.old_path(path) not in change.base
        if is_new and not result.failed and (file := context.code.file(path)):
            always = any(map(skips_always, file.module.body))
            rule = "proof/always-skipped" if always else "proof/not-run-here"
            yield finding(rule, f"{path} skips itself: {one_line(result.message)}", path)
    for function in sorted({*map(function_of, ran.deselected)} - {*map(function_of, ran.tests)}):
        path, name = file_of(function), function.rpartition("::")[2]
        if path in change.touched and f"def {name}(" not in change.base.text(change.old_path(path)):
            yield finding("proof/not-run-here", f"{function} is deselected by the settings", path)
