"""Reads a run of the base's tests on the new code: how each of them fared."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from gatekeeper.core.text import one_line
from gatekeeper.rungs.integrity import tests_not_run_here
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Result, file_of, function_of


class Standing(Enum):
    """What is known of one of the base's tests. The first that applies counts."""

    NEEDS_A_SERVICE = "its old version could not run without a service"
    SANDBOXED = "the sandbox stops both its versions"
    FAILS = "its old version fails on the new code"
    NOT_RUN_HERE = "what was edited does not run on this machine"
    LOST = "some or all of its cases are gone, and no other test can have taken them over"
    NOW_SKIPPED = "its new version is skipped, which is reported apart"
    PASSES = "it was changed and its old version passes, so mutants must show whether it is weaker"
    NOT_RERUN = "it was edited, and its old version gave no result"
    UNAFFECTED = "there is nothing to compare"


@dataclass(frozen=True, eq=False)
class OldRun:
    checks: ChangedChecks
    run: Observations
    sandboxed: frozenset[Pair] = frozenset()  # the sandbox stops them even on their own side's code

    def standing(self, pair: Pair) -> Standing:
        results = self.results(pair)
        if self._needs_a_service(pair):
            return Standing.NEEDS_A_SERVICE
        if pair in self.sandboxed:
            return Standing.SANDBOXED
        if self.failures(pair):
            return Standing.FAILS
        if pair.is_changed and tests_not_run_here.edited(self.checks, pair, results):
            return Standing.NOT_RUN_HERE
        if pair.missing and not self._may_be_taken_over(pair):
            return Standing.LOST
        if pair.new and self._head_skips(pair.new):
            return Standing.NOW_SKIPPED
        if (pair.is_changed or self._reads_changed_data(pair)) and any(each.passed for each in results.values()):
            return Standing.PASSES
        if pair.edited and self.run.finished and not results:
            return Standing.NOT_RERUN
        return Standing.UNAFFECTED

    def results(self, pair: Pair) -> dict[str, Result]:
        """Return the old test's results by case. If a changed test's file did not load, that failure is its result."""
        unloadable = self._failures.get(file_of(pair.old))
        if pair.is_changed and unloadable:
            return {pair.old: unloadable}
        return self._results_by_function.get(pair.old, {})

    def failures(self, pair: Pair) -> dict[str, Result]:
        return {case: result for case, result in self.results(pair).items() if result.failed}

    def results_of_missing_cases(self, pair: Pair) -> list[Result]:
        results = self.results(pair)
        return [results[case] for case in pair.missing if case in results]

    def was_only_denied(self, pair: Pair) -> bool:
        """Whether a test that still has all its cases failed only where the sandbox refused it something."""
        failures = self.failures(pair).values()
        if not failures or not pair.new or pair.missing or self._needs_a_service(pair):
            return False
        return all(failure.kind is Cause.DENIED for failure in failures)

    def may_have_lost_only_skipped_cases(self, pair: Pair) -> bool:
        """Whether a run on the base is needed, to see if the lost cases ever ran."""
        if not pair.missing or self.standing(pair) is not Standing.LOST:
            return False
        if self.checks.new_path(pair.old) in self.checks.head_run.failures:
            return False
        if known := self.results_of_missing_cases(pair):
            return all(result.checked_nothing for result in known)
        return bool(self.how_switched_off(pair))

    def how_switched_off(self, pair: Pair) -> str:
        """Say how a test that is still written was switched off, as in "is now deselected". Empty if it was not."""
        head, path = self.checks.head_run, self.checks.new_path(pair.old)
        if any(self.checks.id_on_head(name) in head.deselected for name in (pair.old, *pair.missing)):
            return "is now deselected"
        if path in head.uncollected and not head.uncollected[path].failed:
            return f"is now skipped with its whole file: {one_line(head.uncollected[path].message)}"
        return ""

    def _needs_a_service(self, pair: Pair) -> bool:
        return pair.old in self.run.needs_service or file_of(pair.old) in self.run.needs_service

    def _may_be_taken_over(self, pair: Pair) -> bool:
        """Whether another test may replace this one: it is a function, still passes, and was not switched off."""
        passes = any(result.passed for result in self.results_of_missing_cases(pair))
        return passes and not self.how_switched_off(pair) and self.checks.before.written(pair.old) is not None

    def _head_skips(self, function: str) -> bool:
        results = [self.checks.head_run.results.get(case) for case in self.checks.after.cases[function]]
        return all(result and result.checked_nothing for result in results)

    def _reads_changed_data(self, pair: Pair) -> bool:
        data = {path for path in self.checks.suite_wide if not path.endswith(".py")}
        if not (pair.new and data):
            return False
        return not data.isdisjoint(self.checks.head_run.files_read(self.checks.after.cases[pair.new]))

    @cached_property
    def _failures(self) -> dict[str, Result]:
        return self.run.failures

    @cached_property
    def _results_by_function(self) -> dict[str, dict[str, Result]]:
        found: dict[str, dict[str, Result]] = {}
        for case, result in self.run.results.items():
            found.setdefault(function_of(case), {})[case] = result
        return found
