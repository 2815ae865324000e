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
from gatekeeper.testing.blame import Blame, run_and_blame
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Database, DatabaseOf, Experiment, Record, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS, Result, file_of
from gatekeeper.testing.usage_map import Selection, UsageMap
from gatekeeper.trial.access import Access

# With --fail-fast, the likeliest tests get a run of their own, which collects only their files.
_FIRST_FILES = 3
_FIRST_TESTS = 40
# The other tests that the edits reach get one too, unless they take over this share of the suite's time. They run again
# with the whole suite if they pass, as they mostly do.
_MOST_TIME_AHEAD = 1 / 4
_LEAST_SECONDS = 0.01  # a time-out of 0 would mean the default one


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
    """Whether the project may have tests: it has test code, or settings for pytest."""
    return bool(layout.test_code or settings.args or tool_settings.file_of(layout.tree, tool_settings.PYTEST))


def run_suite(executor: Executor, code: ParsedChange, request: Request, started: Callable[[], None]) -> MainRun:
    """Run the head's tests as the project would, and record which of them execute the changed statements."""
    if not has_tests(code.layout, executor.launcher.settings):
        return MainRun(Observations(code=NO_TESTS, finished=True))
    keeps_map = bool(executor.workspace.cache.folder) and code.change.in_working_tree and not request.shard
    record = Record(
        tracebacks=True,
        lines=code.lines_to_record,
        templates=code.templates,
        reads=any(not path.endswith(".py") for path in code.change.touched),
        warnings=True,
        usage=keeps_map,
        libraries=True,
    )
    whole = Experiment(
        code.change.head, None, Access.FULL, record, repeatable=False, shard=request.shard, database=Database.FRESH
    )
    runs = _Runs(executor, code, whole, request, started)
    wants_map = keeps_map and (request.fail_fast or request.affected)
    usage_map = UsageMap.load(executor.launcher, code) if wants_map else None
    suite = runs.affected_tests(usage_map) if usage_map else None
    if suite is None:
        suite = runs.whole_suite(runs.why_whole_suite or _why_no_map(keeps_map, request))
    run = suite.run
    executor.needs.note_unsandboxed(run)
    is_complete = suite.is_whole and run.finished and not (run.unreported or run.running or run.timed_out)
    failed_for_no_test = run.code not in (0, NO_TESTS) and not run.failures
    if keeps_map and is_complete and run.usage.by_test and not failed_for_no_test:
        UsageMap.save(executor.launcher, code, run, {test: test in suite.red_on_base for test in suite.order_dependent})
        if not code.change.files_in_repository:  # nothing has changed, so this was a run of the base
            base_results.remember(executor, run)
    return suite


def _why_no_map(keeps_map: bool, request: Request) -> str:
    if keeps_map:
        return "no earlier run was made with this base, these settings and this environment"
    return "a shard keeps no results" if request.shard else "no results are kept between runs"


@dataclass
class _Runs:
    """Runs of more and more tests, until one of them decides."""

    executor: Executor
    code: ParsedChange
    whole: Experiment
    request: Request
    on_next_start: Callable[[], None]
    flaky: dict[str, Result] = field(default_factory=dict)  # in any run so far
    why_whole_suite: str = ""
    passed_before: set[str] = field(default_factory=set)  # in the run that the usage map was made from

    def whole_suite(self, why: str) -> MainRun:
        """Run every test. If it stops at a failure that is not the change's fault, run again to the end."""
        blame = self._run(replace(self.whole, until=self._until))
        blame = blame if blame.is_conclusive else self._run(self.whole)
        return replace(self._result(self._settle(blame)), why_whole_suite=why if self.request.affected else "")

    def affected_tests(self, usage_map: UsageMap) -> MainRun | None:
        """Run the tests that the edits reach. Return None if the whole suite must run after all.

        - With --fail-fast, the likeliest few run first, and a failure ends the search.
        - With --affected, a run of all the reached tests is completed with the kept results of the others.
        """
        selection, fail_fast = usage_map.select(), self.request.fail_fast
        self.why_whole_suite = selection.why_whole_suite or "the affected tests did not pass on their own"
        self.passed_before = usage_map.run.passed
        may_leave_out = self.request.affected and not selection.why_whole_suite
        tests = usage_map.likeliest_first(selection)
        affected = replace(
            self.whole,
            tests=tests,
            repeatable=True,
            until=self._until,
            second_try=fail_fast,
            database=Database.SAVED if selection.why_whole_suite else DatabaseOf(usage_map.source_digest),
        )

        files = list(dict.fromkeys(map(file_of, tests)))
        if fail_fast and tests and (len(files) > _FIRST_FILES or not may_leave_out):
            likeliest = [test for test in tests if file_of(test) in files[:_FIRST_FILES]][:_FIRST_TESTS]
            record = replace(affected.record, usage=False, libraries=False)
            blame = self._run(replace(affected, tests=likeliest, record=record, in_given_order=True))
            if self._ends_early(blame):
                return replace(self._result(blame), is_whole=False)
            if likeliest == tests and not may_leave_out:
                return None
        is_worth_a_run = fail_fast and tests and usage_map.share_of_time(selection) <= _MOST_TIME_AHEAD
        if not (may_leave_out or is_worth_a_run):
            return None

        blame = self._run(affected) if tests else Blame(Observations(finished=True))
        if self._ends_early(blame):
            return replace(self._result(blame), is_whole=False)
        is_complete = blame.is_conclusive and blame.instrumented and blame.run.finished and not blame.run.unreported
        return self._with_kept_results(usage_map, selection, blame) if may_leave_out and is_complete else None

    def _with_kept_results(self, usage_map: UsageMap, selection: Selection, blame: Blame) -> MainRun | None:
        """Add the kept results of the tests that were left out. Return None if they may be out of date now."""
        if why := usage_map.why_too_few(selection, blame.run):
            self.why_whole_suite = why
            return None
        blame = self._settle(blame)
        fresh = blame.run
        merged = usage_map.merged(selection, replace(fresh, code=0 if fresh.code == NO_TESTS else fresh.code))
        # A test that fails only after others, on the base too, stays red until a whole run shows otherwise.
        failed_after_others = usage_map.order_dependent.keys() & merged.results.keys()
        still_red = frozenset(failed_after_others - fresh.failures.keys())
        merged.results |= {test: usage_map.run.results[test] for test in still_red}
        blame = replace(
            blame,
            run=merged,
            red_on_base=blame.red_on_base | still_red,
            order_dependent=blame.order_dependent | still_red,
        )
        return replace(self._result(blame), left_out=len(merged.tests) - len(fresh.tests))

    def _settle(self, blame: Blame) -> Blame:
        self.executor.needs.note_unsandboxed(blame.run)
        blame = steadiness.settle(self.executor, self.code, replace(blame, flaky=self.flaky))
        self.flaky = blame.flaky
        return blame

    def _run(self, experiment: Experiment) -> Blame:
        timeout = max(_LEAST_SECONDS, min(self.executor.launcher.settings.timeout, cancellation.seconds_left()))
        started, self.on_next_start = self.on_next_start, lambda: None
        blame = run_and_blame(self.executor, replace(experiment, timeout=timeout), started, self.passed_before)
        self.flaky |= blame.flaky
        return blame

    def _ends_early(self, blame: Blame) -> bool:
        """Whether this run already fails the change: by a time-out or, with --fail-fast, by a failure."""
        return blame.is_conclusive and (blame.run.timed_out or (self.request.fail_fast and bool(blame.run.failures)))

    def _result(self, blame: Blame) -> MainRun:
        flaky = {test: failure for test, failure in self.flaky.items() if test not in blame.run.failures}
        return MainRun(blame.run, blame.red_on_base, flaky, blame.instrumented, order_dependent=blame.order_dependent)

    @property
    def _until(self) -> Until:
        return Until.A_FAILURE if self.request.fail_fast else Until.THE_END
