"""Sorts the tests that a change added into those to prove, and those that never ran."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.attempt import Attempt
from gatekeeper.syntax.assertions import is_always_skipped, skips_always
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.testing.collection import Collection, Test
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, Result, file_of, function_of


@dataclass
class NewTests:
    count: int = 0
    attempts: list[Attempt] = field(default_factory=list)  # one for each that passed
    findings: list[Finding] = field(default_factory=list)  # for those that did not run

    @classmethod
    def of(cls, collection: Collection, generated: list[str], pending: Container[str]) -> NewTests:
        """Sort the new tests by their results in the main run.

        `generated` are new tests with no function of their own. `pending` tests are left out: a pending verifier names
        them, so they were seen to fail.
        """
        suite = collection.run
        new = cls(findings=[*_skipped_files(collection), *_deselected(collection)])
        written: list[tuple[Test, list[str]]] = list(collection.new_functions().items())
        for test, functions in [*written, *((collection.describe(each), [each]) for each in generated)]:
            cases = [case for function in functions for case in collection.cases[function]]
            belongs_to_another_shard = cases[0] in suite.not_chosen
            if belongs_to_another_shard or functions[0] in pending:
                continue
            new.count += 1
            results = {case: suite.results[case] for case in cases if case in suite.results}
            may_pass_in_another_shard = not suite.not_chosen.isdisjoint(cases)
            if any(result.passed for result in results.values()) or may_pass_in_another_shard:
                new.attempts.append(Attempt(test, functions))
            elif results and not any(result.failed for result in results.values()):
                new.findings.append(_not_run(suite, test, functions[0], results))
        return new


def _not_run(suite: Observations, test: Test, name: str, results: dict[str, Result]) -> Finding:
    """The finding for a new test that was skipped, or is expected to fail."""
    result, place = next(iter(results.values())), (test.path, test.line)
    reason = one_line(result.message)
    if result.outcome is Outcome.XFAILED:
        if suite.reached(results):
            return finding("proof/always-skipped", f"{name} fails on this change's code, and is marked xfail", *place)
        return finding("proof/not-run-here", f"{name} is expected to fail: {reason}", *place)
    if (isinstance(test, TestFunction) and is_always_skipped(test)) or "empty parameter set" in reason:
        return finding("proof/always-skipped", f"{name} is always skipped: {reason}", *place)
    return finding("proof/not-run-here", f"{name} is skipped here: {reason}", *place)


def _skipped_files(collection: Collection) -> Iterator[Finding]:
    """Report each new test file that skips itself."""
    change = collection.code.change
    for path, result in collection.run.uncollected.items():
        is_new = path in change.touched and change.old_path(path) not in change.base
        if is_new and not result.failed and (file := collection.code.file(path)):
            rule = "proof/always-skipped" if any(map(skips_always, file.module.body)) else "proof/not-run-here"
            yield finding(rule, f"{path} skips itself: {one_line(result.message)}", path)


def _deselected(collection: Collection) -> Iterator[Finding]:
    """Report each new test function that the settings deselect."""
    change = collection.code.change
    for function in sorted({*map(function_of, collection.run.deselected)} - collection.cases.keys()):
        path, name = file_of(function), function.rpartition("::")[2]
        if path in change.touched and f"def {name}(" not in change.base.text(change.old_path(path)):
            yield finding("proof/not-run-here", f"{function} is deselected by the settings", path)
