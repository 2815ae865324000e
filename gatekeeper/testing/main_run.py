"""The main run of the suite, and the reruns that show whether a failure is flaky, old or the change's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from gatekeeper.core.settings import Tests
from gatekeeper.repo import tool_settings
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.report import Shard
from gatekeeper.runtime.site.gatekeeper_runtime.plans import PENDING
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.system import cancellation
from gatekeeper.testing import times
from gatekeeper.testing.results import Cause, Result, Run, file_of, function_of
from gatekeeper.testing.runner import Plan, PytestRunner
from gatekeeper.testing.usage_map import NoMap, UsageMap
from gatekeeper.trial.trial import Access, Trial

# With --fail-fast, the likeliest tests get a run of their own, which collects only their files.
_FIRST_FILES, _FIRST_TESTS = 3, 40


@dataclass(frozen=True)
class MainRun:
    run: Run  # the last run of the whole suite
    red_on_base: frozenset[str] = frozenset()
    flaky: dict[str, Result] = field(default_factory=dict)  # with the failure that each showed once
    probed: bool = True  # False where our line markers broke a test, so that the run was repeated without them
    is_whole: bool = True  # False if it stopped at a failure among the likeliest tests
    left_out: int | None = None  # with --affected: the tests whose results are those of an earlier run
    why_everything: str = ""  # with --affected: why the whole suite ran all the same


def has_tests(layout: Layout, settings: Tests) -> bool:
    """False only where pytest could not possibly find any."""
    named = any(path.endswith(".py") and layout.is_test(path) for path in layout.tree.files)
    return named or bool(settings.args or tool_settings.file_of(layout.tree, tool_settings.PYTEST))


@dataclass(frozen=True)
class Request:
    shard: Shard | None = None
    fail_fast: bool = False
    affected: bool = False  # run only the tests that the edits since the last run can reach


def run_suite(runner: PytestRunner, code: ParsedChange, request: Request, meanwhile: Callable[[], None]) -> MainRun:
    """Run the head's tests as the project would, and record which of them execute the changed statements.

    `meanwhile` starts other work. It is called once this run has taken the copy whose bytecode is warmest.
    """
    if not has_tests(code.layout, runner.settings):
        return MainRun(Run(code=5, finished=True))
    shard, workspace = request.shard, runner.workspace
    keeps_map = bool(workspace.cache.folder) and code.change.in_working_tree and not shard
    whole = Plan(
        probes={path: [s.lineno for s in found] for path, found in code.statements.items()},
        reads=any(not path.endswith(".py") for path in code.change.touched),
        shard=(shard.index, shard.total) if shard else None,
        times=times.known(code.change.head, runner.settings.times) if shard else {},
        plugins=("gatekeeper_runtime.usage",) if keeps_map else (),
    )
    with workspace.trial(code.change.head, access=Access.FULL) as trial:
        meanwhile()
        attempts = _Attempts(runner, trial, whole, request)
        if not keeps_map:
            attempts.why_everything = "a shard keeps no results" if shard else "no results are kept between runs"
        suite = attempts.until_decided(code if keeps_map and (request.fail_fast or request.affected) else None)
    run = suite.run
    runner.needs.passing |= {*map(function_of, run.passed)}
    runner.needs.failing |= {function_of(test) for test, r in run.failures.items() if r.kind is not Cause.DENIED}
    is_whole = suite.is_whole and run.finished and not (run.unreported or run.running or run.timed_out)
    if keeps_map and is_whole and run.uses and (run.failures or run.code in (0, 5)):
        UsageMap.save(runner, code, run)
    return suite


@dataclass
class _Attempts:
    """Runs of ever more tests, until one of them decides."""

    runner: PytestRunner
    trial: Trial
    whole: Plan
    request: Request
    flaky: dict[str, Result] = field(default_factory=dict)
    why_everything: str = ""

    def until_decided(self, mapped: ParsedChange | None) -> MainRun:
        """With a `mapped` change, start from the usage map."""
        suite = None
        try:
            suite = self._affected(UsageMap.load(self.runner, mapped)) if mapped else None
        except NoMap as reason:
            self.why_everything = str(reason)
        if suite is None:
            suite, decides = self._settle(replace(self.whole, fail_fast=self.request.fail_fast))
            suite = suite if decides else self._settle(self.whole)[0]
            suite = replace(suite, why_everything=self.why_everything if self.request.affected else "")
        return replace(suite, flaky={name: r for name, r in self.flaky.items() if name not in suite.run.failures})

    def _affected(self, usage: UsageMap) -> MainRun | None:
        """Try the tests that the edits reach. None if that does not decide."""
        selection, fail_fast = usage.select(), self.request.fail_fast
        self.why_everything = selection.why_everything or "the affected tests did not pass on their own"
        xfailed = (test for test, result in usage.run.results.items() if result.message == PENDING)
        selection.tests |= self.runner.pending | {*map(function_of, xfailed)}  # they may have stopped being pending
        some = replace(self.whole, experiment=True, fail_fast=fail_fast)
        if not selection.why_everything:
            some = replace(some, migrated_as=usage.source_digest)
        ranked = usage.likeliest_first(selection)
        files = list({file_of(test): None for test in ranked})
        is_enough = self.request.affected and not selection.why_everything
        if fail_fast and ranked and (len(files) > _FIRST_FILES or not is_enough):
            first = tuple(test for test in ranked if file_of(test) in files[:_FIRST_FILES])[:_FIRST_TESTS]
            suite, decides = self._settle(replace(some, select=first, in_given_order=True, plugins=()))
            if decides and (suite.run.failures or suite.run.timed_out):
                return replace(suite, is_whole=False)
            if len(first) == len(ranked) and not is_enough:
                return None
        if not (is_enough or (fail_fast and ranked)):
            return None
        suite, decides = (
            self._settle(replace(some, select=tuple(ranked))) if ranked else (MainRun(Run(finished=True)), True)
        )
        run = suite.run
        if decides and (run.timed_out or (run.failures and fail_fast)):
            return replace(suite, is_whole=False)
        if not (decides and is_enough and run.finished and suite.probed) or run.unreported:
            return None
        merged = usage.merged(selection.tests, replace(run, code=0 if run.code == 5 else run.code))
        return replace(suite, run=merged, left_out=len(merged.tests) - len(run.tests))

    def _settle(self, plan: Plan) -> tuple[MainRun, bool]:
        """Run `plan`, and look into its failures. The flag is False if they may come from leaving tests out."""
        first, is_complete = self._run(plan), plan.select is None
        failed = first.failures
        if first.timed_out or not first.finished or not failed:
            return MainRun(first), True
        own_files = [name for name in failed if name not in first.results and name and (plan.probes or plan.plugins)]
        again = (*(name for name in failed if name in first.results), *own_files)
        if plan.fail_fast:  # usually all that the base has to say, and it cannot disturb the rerun
            self.runner.workspace.in_background(lambda: _offline_on_base(self.runner, failed))
        alone = self._run(Plan(again, experiment=True, plain=True, tracebacks=False)) if again else Run()
        flaky = {name: failed[name] for name in again if name in alone.passed}
        recovered = (*flaky, *(name for name in own_files if alone.finished and name not in alone.uncollected))
        # Our instrumentation may have broken them, as a line marker does in a function that numba compiles.
        instrumented = Plan(
            recovered, experiment=True, probes=plan.probes, plugins=plan.plugins, migrated_as=plan.migrated_as
        )
        if recovered and not plan.plain and self._run(instrumented).failures:
            suite, decides = self._settle(replace(plan, probes={}, plugins=(), plain=True))
            return replace(suite, probed=False), decides
        lasting = [name for name in failed if name not in flaky]
        before = _offline_on_base(self.runner, failed) if plan.fail_fast and lasting else {}
        if not before or not all(result.passed for result in before.values()):
            before = _results_on_base(self.runner, lasting, self.runner.on_base)
        red = _failed(before)
        if own := failed.keys() - flaky - red:
            if is_complete or any(name in before and before[name].passed for name in own):
                return MainRun(first, red), True
            # A new test may build on those above it.
            neighbours = self._run(Plan(tuple({*map(file_of, own)}), experiment=True))
            return MainRun(first, red), not own.isdisjoint(neighbours.failures)
        self.flaky |= flaky
        if plan.fail_fast or not flaky or not is_complete:
            return MainRun(first, red), is_complete and not plan.fail_fast
        second = self._run(plan)
        if second.failures.keys() - red:  # these need the other tests to fail, so the base must run them all
            red |= _failed(_results_on_base(self.runner, second.failures, lambda _: self.runner.on_base()))
        return MainRun(second, red), True

    def _run(self, plan: Plan) -> Run:
        timeout = max(0.01, min(self.runner.settings.timeout, cancellation.seconds_left()))
        return self.runner.run(self.trial, plan, timeout)


def id_on_base(change: Change, test: str) -> str:
    """The id that a test had before its file was renamed."""
    return change.old_path(file_of(test)) + test.removeprefix(file_of(test))


def _offline_on_base(runner: PytestRunner, tests: Iterable[str]) -> dict[str, Result]:
    return _results_on_base(runner, tests, lambda select: runner.known_on_base(select, Access.OFFLINE))


def _results_on_base(
    runner: PytestRunner, tests: Iterable[str], run_there: Callable[[list[str]], Run]
) -> dict[str, Result]:
    change = runner.workspace.change
    known = {name: id_on_base(change, name) for name in tests if file_of(id_on_base(change, name)) in change.base}
    run = run_there(list(known.values())) if known else Run()
    if runner.workspace.contents.unavailable:  # what ran was not quite the base, so it excuses nothing
        return {}
    results = run.uncollected | run.results
    return {name: results[old] for name, old in known.items() if old in results}


def _failed(results: dict[str, Result]) -> frozenset[str]:
    return frozenset(name for name, result in results.items() if result.failed and result.kind is not Cause.DENIED)
