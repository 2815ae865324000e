"""The main run of the suite. With a usage map it starts with the tests that the edits reach, and may end with them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gatekeeper.core.settings import Tests
from gatekeeper.repo import tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.report import Shard
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.system import cancellation
from gatekeeper.testing import base_results, steadiness
from gatekeeper.testing.blame import Blame, classify_failures
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Database, DatabaseOf, Experiment, Record, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS, Result, file_of
from gatekeeper.testing.usage_map import UsageMap
from gatekeeper.trial.access import Access

# With --fail-fast, the likeliest tests get a run of their own, which collects only their files.
_FIRST_FILES, _FIRST_TESTS = 3, 40


@dataclass(frozen=True)
class Request:
    shard: Shard | None = None
    fail_fast: bool = False
    affected: bool = False  # run only the tests that the edits since the last run can reach


@dataclass(frozen=True)
class MainRun:
    run: Observations
    red_on_base: frozenset[str] = frozenset()
    flaky: dict[str, Result] = field(default_factory=dict)  # with the failure that each showed once
    instrumented: bool = True  # if not, `run` does not say which tests reach which lines
    is_whole: bool = True  # False if it stopped at a failure among the likeliest tests
    left_out: int | None = None  # with --affected: the tests whose results are those of an earlier run
    why_whole_suite: str = ""  # with --affected: why every test ran all the same
    order_dependent: frozenset[str] = frozenset()  # see `Blame`


def has_tests(layout: Layout, settings: Tests) -> bool:
    """False only where pytest could not possibly find any."""
    return bool(layout.test_code or settings.args or tool_settings.file_of(layout.tree, tool_settings.PYTEST))


def run_suite(executor: Executor, code: ParsedChange, request: Request, started: Callable[[], None]) -> MainRun:
    """Run the head's tests as the project would, and record which of them execute the changed statements."""
    if not has_tests(code.layout, executor.launcher.settings):
        return MainRun(Observations(code=NO_TESTS, finished=True))
    keeps_map = bool(executor.workspace.cache.folder) and code.change.in_working_tree and not request.shard
    record = Record(
        tracebacks=True,
        lines={path: [statement.lineno for statement in found] for path, found in code.statements.items()},
        reads=any(not path.endswith(".py") for path in code.change.touched),
        usage=keeps_map,
    )
    whole = Experiment(
        code.change.head, None, Access.FULL, record, repeatable=False, shard=request.shard, database=Database.FRESH
    )
    attempts = _Attempts(executor, code, whole, request, [started])
    usage_map = (
        UsageMap.load(executor.launcher, code) if keeps_map and (request.fail_fast or request.affected) else None
    )
    suite = attempts.affected_tests(usage_map) if usage_map else None
    if suite is None:
        no_map = "a shard keeps no results" if request.shard else "no results are kept between runs"
        no_map = "no earlier run was made with this base, these settings and this environment" if keeps_map else no_map
        suite = attempts.whole_suite(attempts.why_whole_suite or no_map)
    run = suite.run
    executor.needs.note_unsandboxed(run)
    is_complete = suite.is_whole and run.finished and not (run.unreported or run.running or run.timed_out)
    if keeps_map and is_complete and run.usage.by_test and (run.failures or run.code in (0, NO_TESTS)):
        UsageMap.save(executor.launcher, code, run, {test: test in suite.red_on_base for test in suite.order_dependent})
        if not code.change.files_in_repository:
            base_results.remember(executor, run)
    return suite


@dataclass
class _Attempts:
    """Runs of more and more tests, until one of them decides."""

    executor: Executor
    code: ParsedChange
    whole: Experiment
    request: Request
    on_first_start: list[Callable[[], None]]
    flaky: dict[str, Result] = field(default_factory=dict)  # in any attempt so far
    why_whole_suite: str = ""
    passed_before: set[str] = field(default_factory=set)

    def whole_suite(self, why: str) -> MainRun:
        blame = self._attempt(replace(self.whole, until=self._until))
        blame = blame if blame.is_conclusive else self._attempt(self.whole)
        return replace(self._result(self._settle(blame)), why_whole_suite=why if self.request.affected else "")

    def affected_tests(self, usage_map: UsageMap) -> MainRun | None:
        """None if the tests that the edits reach do not decide."""
        selection, fail_fast = usage_map.select(), self.request.fail_fast
        self.why_whole_suite = selection.why_whole_suite or "the affected tests did not pass on their own"
        may_leave_out = self.request.affected and not selection.why_whole_suite
        database = Database.SAVED if selection.why_whole_suite else DatabaseOf(usage_map.source_digest)
        tests = usage_map.likeliest_first(selection)
        some = replace(self.whole, tests=tests, repeatable=True, until=self._until, database=database)
        some, self.passed_before = replace(some, second_try=fail_fast), usage_map.run.passed

        files = list({file_of(test): None for test in tests})
        if fail_fast and tests and (len(files) > _FIRST_FILES or not may_leave_out):
            first = [test for test in tests if file_of(test) in files[:_FIRST_FILES]][:_FIRST_TESTS]
            record = replace(some.record, usage=False)
            blame = self._attempt(replace(some, tests=first, record=record, in_given_order=True))
            if self._ends_early(blame):
                return replace(self._result(blame), is_whole=False)
            if first == tests and not may_leave_out:
                return None
        if not (may_leave_out or (fail_fast and tests)):
            return None

        blame = self._attempt(some) if tests else Blame(Observations(finished=True))
        run = blame.run
        if self._ends_early(blame):
            return replace(self._result(blame), is_whole=False)
        if not (may_leave_out and blame.is_conclusive and blame.instrumented and run.finished) or run.unreported:
            return None
        if why := usage_map.why_too_few(selection, run):
            self.why_whole_suite = why
            return None
        blame = self._settle(blame)
        merged = usage_map.merged(selection, replace(blame.run, code=0 if run.code == NO_TESTS else blame.run.code))
        # A test that fails only after others, on the base too, stays red until a whole run shows otherwise.
        still_red = frozenset(usage_map.order_dependent.keys() & merged.results.keys() - run.failures.keys())
        merged.results |= {test: usage_map.run.results[test] for test in still_red}
        blame = replace(
            blame, red_on_base=blame.red_on_base | still_red, order_dependent=blame.order_dependent | still_red
        )
        return replace(self._result(replace(blame, run=merged)), left_out=len(merged.tests) - len(run.tests))

    def _settle(self, blame: Blame) -> Blame:
        self.executor.needs.note_unsandboxed(blame.run)
        blame = steadiness.settle(self.executor, self.code, replace(blame, flaky=self.flaky))
        self.flaky = blame.flaky
        return blame

    def _attempt(self, experiment: Experiment) -> Blame:
        timeout = max(0.01, min(self.executor.launcher.settings.timeout, cancellation.seconds_left()))
        started = self.on_first_start.pop() if self.on_first_start else lambda: None
        blame = classify_failures(self.executor, replace(experiment, timeout=timeout), started, self.passed_before)
        self.flaky |= blame.flaky
        return blame

    def _ends_early(self, blame: Blame) -> bool:
        return blame.is_conclusive and (blame.run.timed_out or (self.request.fail_fast and bool(blame.run.failures)))

    def _result(self, blame: Blame) -> MainRun:
        flaky = {test: failure for test, failure in self.flaky.items() if test not in blame.run.failures}
        return MainRun(blame.run, blame.red_on_base, flaky, blame.instrumented, order_dependent=blame.order_dependent)

    @property
    def _until(self) -> Until:
        return Until.A_FAILURE if self.request.fail_fast else Until.THE_END
