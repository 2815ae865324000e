"""Pending verifiers are merged before the work that meets them. Until then, the tests that they run may fail."""

from __future__ import annotations

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import required
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.real_results import on_project
from gatekeeper.rungs.verifiers.verifier import Verifier, at_head
from gatekeeper.testing.base_results import id_on_base
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, file_of, function_of
from gatekeeper.trial.access import Access


def wrong_answer(verifier: Verifier, answer: Answer) -> Finding | None:
    """A pending verifier must reject the project as it stands."""
    who = f"pending {verifier.title}"
    if answer.accepted:
        fix = f"remove `pending` and save a bad case: `gatekeeper verifier done {verifier.name}` does both"
        message = f"{who} accepts the project; remove `pending`, so that it stays met"
        return finding("verifiers/already-met", message, verifier.settings_path, fix=fix)
    if answer.rejected or answer.needs_service:
        return None
    fix = "make it reject the project with a printed reason; a crash proves nothing"
    if verifier.kind == "test" and "ImportError" in answer.reason:
        fix = "import what does not exist yet inside the test function, so that pytest can collect the file"
    message = f"{who} crashed on the project: {answer.headline}"
    return finding("verifiers/crashed", message, verifier.place, fix=fix, detail=answer.detail)


def check(context: Context, verifier: Verifier, old: Verifier) -> list[Finding]:
    """For a pending verifier that works as it does on the base. A crash that the base has too blocks nobody."""
    answer = on_project(context, verifier)
    found = wrong_answer(verifier, answer)
    if found and not answer.accepted and on_project(context, old).outcome is answer.outcome:
        return [finding("verifiers/old-fault", f"{found.message} (as on the base)", found.path, fix=found.fix)]
    return [found] if found else []


def pending_tests(context: Context) -> frozenset[str]:
    """The pytest ids, without parameters, that may fail because a pending verifier runs them."""
    must_pass = required.verifiers(context).values()
    allowed: set[str] = set()
    refused: set[str] = set()
    for verifier in context.once(at_head).values():
        if verifier.pending and verifier.whole_tree and dependencies_of(verifier).runs_tests:
            answer = on_project(context, verifier)
            failing = map(function_of, answer.tests.failed if answer.rejected else ())
            (refused if verifier in must_pass else allowed).update(failing)
    allowed -= refused
    return frozenset(allowed - _broken_by_change(context, allowed) if allowed else ())


def _broken_by_change(context: Context, functions: set[str]) -> set[str]:
    """The tests among these that passed on the base's code, in their old or new version, and now do not."""
    change, base_layout, layout = context.change, context.base_layout, context.layout
    old_ids = {id_on_base(change, function): function for function in functions}
    known = [test for test in old_ids if file_of(test) in change.base]
    before = context.executor.run(Experiment(change.base, known, Access.ONLINE)) if known else Observations()
    passed = {
        old_ids[function_of(test)] + test.removeprefix(function_of(test))
        for test in _not_failing(before)
        if function_of(test) in old_ids
    }
    if edited := [path for path in change.touched if layout.is_test(path) or base_layout.is_test(path)]:
        new_tests_on_old_code = Experiment(change.base.taking(change.head, edited), sorted(functions), Access.ONLINE)
        passed |= _not_failing(context.executor.run(new_tests_on_old_code))
    # Some parameters of a test may pass while others wait for the fix. The passing ones must still pass.
    if doubtful := functions.intersection(map(function_of, passed)):
        now = context.executor.run(Experiment(change.head, sorted(doubtful), Access.FULL))
        return {function_of(test) for test in passed - now.passed} & functions
    return set()


def _not_failing(run: Observations) -> set[str]:
    """A test that the sandbox stopped may well pass outside it."""
    return run.passed | {test for test, result in run.results.items() if result.kind is Cause.DENIED}
