"""Reads the main run of the suite: what failed, what was never collected, and how to sum it up. It runs nothing."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from gatekeeper.core.text import clip, name_some, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo import globs
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing import uncollected
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.main_run import MainRun
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS, Cause, Outcome, Result, file_of, function_of

_TEST_FUNCTION = re.compile(r"(?m)^[ \t]*(async )?def test")
_MOST_FILES_NAMED = 10


@dataclass(frozen=True, eq=False)
class Suite:
    code: ParsedChange
    main: MainRun
    pending: Container[str] = ()  # the test functions that may fail, because a pending verifier names them
    exclusions: Sequence[str] = ()  # the options with which the project's CI leaves tests out
    additions: Sequence[str] = ()  # and those with which it adds some
    fail_fast: bool = False

    @property
    def _run(self) -> Observations:
        return self.main.run

    @property
    def _stopped_on_purpose(self) -> bool:
        return self.fail_fast and bool(self._run.failures)

    @property
    def _saw_every_file(self) -> bool:
        return self._run.finished and not self._stopped_on_purpose

    def raise_if_nothing_passes(self) -> None:
        """Raise if no test passes on either side.

        Nothing was judged then, and a mere hold could be lifted by approval.
        """
        failures = self._run.failures
        all_fail_on_both_sides = failures and not self._run.passed and failures.keys() <= self.main.red_on_base
        if all_fail_on_both_sides and self.main.is_whole and not self._run.not_chosen:
            [(cause, times)] = Counter(one_line(result.first_line) for result in failures.values()).most_common(1)
            message = f"no test passes, on the base either, so nothing was checked; {times} of {len(failures)} fail"
            raise GateError(f"{message} with {cause}", clip(next(iter(failures.values())).detail))

    def failures(self) -> list[Finding]:
        """Return the findings for the tests that failed, were flaky, or never ended."""
        found = []
        for name, result in self._run.failures.items():
            if function_of(name) not in self._run.needs_service:  # one hold stands for all those
                found.append(self._at_the_failure(*self._rule_and_words(name, result), name, result))
        collection = Collection.of(self.code, self._run)
        for name, result in self.main.flaky.items():
            rule = "tests/flaky-change" if collection.is_touched(name) else "tests/flaky"
            found.append(self._at_the_failure(rule, f"{name} failed once, then passed", name, result))
        return [*found, *self._ended_early()]

    @property
    def failed_outside_any_test(self) -> bool:
        """Whether pytest failed although no test did, as when it cannot start, or a coverage floor is missed."""
        run = self._run
        has_failed = not run.finished or (run.code not in (0, NO_TESTS) and not run.failures)
        return has_failed and not self._ended_early()

    @cached_property
    def never_collected(self) -> list[str]:
        """The files that define tests, of which pytest saw none."""
        if not self._saw_every_file:
            return []
        run, layout = self._run, self.code.layout
        seen = {file_of(test) for test in (*run.tests, *run.deselected, *run.uncollected)}
        seen |= {path for definitions in run.tests.values() for path, _ in definitions}
        ignored_by_ci = [value for option, value in pairwise(self.exclusions) if option.startswith("--ignore")]
        return [
            path
            for path in layout.test_modules
            if path not in seen
            and not layout.is_verifier(path)
            and not globs.covers(ignored_by_ci, path)
            and _TEST_FUNCTION.search(self.code.change.head.text(path))
        ]

    @property
    def has_tests_but_ran_none(self) -> bool:
        return not (self.counts or self._run.tests) and bool(self.never_collected or self._run.deselected)

    def why_none_ran(self) -> str:
        if self._run.deselected:
            return "no test ran: the settings deselect them all; choose some with [tests] args"
        return (
            f"no test ran, although there are tests in {name_some(self.never_collected)}; "
            f'name them in gatekeeper.toml, as in [tests] args = ["{self.never_collected[0]}"]'
        )

    def uncollected_tests(self) -> Iterator[Finding]:
        """Report the new tests, and the changed test files, that pytest does not collect."""
        new = list(uncollected.new_tests(self.code, self._run)) if self._saw_every_file else []
        for path, line, names, why in new:
            message = f"pytest never runs the new {name_some([f'`{name}`' for name in names])}: {why}"
            yield finding("tests/new-test-not-collected", message, path, line)
        for path in sorted(self.code.change.touched.intersection(self.never_collected) - {each.path for each in new}):
            if not self.code.moves.only_moved(path):
                yield finding("tests/never-collected", f"pytest does not collect {path}, so its tests never run", path)

    @cached_property
    def counts(self) -> Counter[str]:
        """How many tests had each outcome."""
        return Counter(
            self._outcome(name, result) for name, result in (self._run.results | self._run.uncollected).items()
        )

    def summary(self) -> str:
        counted = ", ".join(f"{number} {outcome}" for outcome, number in self.counts.most_common())
        left_out = self.main.left_out
        if left_out is None:
            return counted
        return f"{counted}; ran {len(self._run.tests) - left_out}, left out {left_out} that no edit reaches"

    def skip_reasons(self) -> list[str]:
        results = (self._run.results | self._run.uncollected).values()
        reasons = Counter(result.message for result in results if result.outcome is Outcome.SKIPPED)
        return [f"{number} skipped: {one_line(reason)}" for reason, number in reasons.most_common()]

    def notes(self, hash_seed: str) -> list[str]:
        notes = [*self.skip_reasons(), *(note.text for note in self._run.of(events.Note))]
        if self.never_collected:
            notes.append(f"never collected by pytest: {name_some(self.never_collected, _MOST_FILES_NAMED)}")
        if self.exclusions:
            notes.append(f"left out, as in the project's CI: {shlex.join(self.exclusions)}")
        if self.additions:
            notes.append(f"added, as in the project's CI: {shlex.join(self.additions)}")
        if "runtests.py" in self.code.change.head and not self.code.layout.pytest_options:
            notes.append("the project's own test runner, runtests.py, was bypassed: the tests ran under pytest")
        if self.main.why_whole_suite:
            notes.append(f"the whole suite ran: {self.main.why_whole_suite}")
        if self._run.tests:
            notes.append(f"hash seed {hash_seed}")
        return notes

    def _outcome(self, name: str, result: Result) -> str:
        if function_of(name) in self.pending and not result.passed:
            return "pending"
        return "not run" if function_of(name) in self._run.needs_service else result.outcome.value

    def _rule_and_words(self, name: str, failure: Result) -> tuple[str, str]:
        if failure.kind is Cause.DENIED:  # only `gatekeeper replay` runs the whole suite in the sandbox
            return "tests/sandboxed", f"{name} cannot run in the sandbox"
        if name in self.main.red_on_base:
            return "tests/red-base", f"{name} fails on the base too"
        if failure.unsteady:
            return "tests/unsteady", f"{name} {failure.unsteady}"
        if name in self._run.uncollected:
            return "tests/not-collected", f"{name or 'the suite'} cannot be collected"
        return "tests/failed", f"{name} failed"

    def _at_the_failure(self, rule: str, words: str, test: str, failure: Result) -> Finding:
        """Place the finding at the line that raised, if that is in the project, and else in the test's file."""
        message = f"{words}: {one_line(failure.first_line)}"
        if failure.path in self.code.change.head:
            return finding(rule, message, failure.path, failure.line, detail=failure.detail)
        return finding(rule, message, file_of(test) or None, detail=failure.detail)

    def _ended_early(self) -> list[Finding]:
        run = self._run
        if self._stopped_on_purpose or not (run.running or run.unreported):
            return []
        if run.running:
            message = f"the test process ended during {name_some(run.running)}, with exit code {run.code}"
        else:
            message = f"pytest ended with no result for {name_some(run.unreported)}"
        return [finding("tests/ended-early", message, file_of((run.running or run.unreported)[0]), detail=run.output)]
