"""The main run of the suite, and the second looks that say whose fault a failure is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gatekeeper.context import Context
from gatekeeper.repo import settings
from gatekeeper.repo.layout import Layout
from gatekeeper.suite import order, runner, times
from gatekeeper.suite.results import Result, Run, file_of
from gatekeeper.suite.runner import Plan
from gatekeeper.syntax.lines import changed_statements


@dataclass(frozen=True)
class Suite:
    run: Run  # the last run of the whole suite
    red_on_base: frozenset[str] = frozenset()
    flaky: dict[str, Result] = field(default_factory=dict)  # with the failure that each showed once


def has_tests(context: Context, layout: Layout) -> bool:
    """False only where pytest could not possibly find any."""
    named = any(path.endswith(".py") and layout.is_test(path) for path in layout.tree.files)
    return named or bool(context.config.tests.args or settings.file_of(layout.tree, settings.PYTEST))


def main_run(context: Context) -> Suite:
    """Ask through `context.once`: the tests, integrity and proof rungs share it."""
    if not has_tests(context, context.layout):
        return Suite(Run(code=5, finished=True))
    change, shard, timeout = context.change, context.options.shard, context.config.tests.timeout
    whole = Plan(
        probes={path: [s.lineno for s in found] for path, found in context.once(changed_statements).items()},
        reads=any(not path.endswith(".py") for path in change.touched),
        shard=(shard.index, shard.total) if shard else None,
        times=times.known(context) if shard else {},
    )
    plan = replace(whole, fail_fast=True, first=order.likeliest(context)) if context.options.fail_fast else whole
    with context.workspace.trial(change.head) as trial:

        def settle(plan: Plan) -> Suite:
            first = runner.run(context, trial, plan, timeout)
            order.remember(context, first)
            failed = first.failures
            if first.timed_out or not first.finished or not failed:
                return Suite(first)
            tests = tuple(name for name in failed if name in first.results)
            alone = runner.run(context, trial, Plan(tests, experiment=True), timeout) if tests else Run()
            unsteady = {name for name in tests if name in alone.results and alone.results[name].passed}
            red = _red_on_base(context, [name for name in failed if name not in unsteady])
            if failed.keys() - unsteady - red:
                return Suite(first, red)
            if plan.fail_fast:  # it stopped at a failure that is not the change's, and the rest has yet to run
                again = settle(whole)
                return replace(again, flaky={n: failed[n] for n in unsteady - again.run.failures.keys()} | again.flaky)
            if not unsteady:
                return Suite(first, red)
            second = runner.run(context, trial, whole, timeout)
            if second.failures.keys() - red:  # these need the other tests to fail, so the base must run them all
                red |= _red_on_base(context, list(second.failures), whole_suite=True)
            return Suite(second, red, {name: failed[name] for name in unsteady - second.failures.keys()})

        return settle(plan)


def on_base(context: Context, test: str) -> str:
    """The id that a test had before its file was renamed."""
    return context.change.old_path(file_of(test)) + test.removeprefix(file_of(test))


def _red_on_base(context: Context, failed: list[str], whole_suite: bool = False) -> frozenset[str]:
    base = context.change.base
    known = {name: on_base(context, name) for name in failed if file_of(on_base(context, name)) in base}
    if not known:
        return frozenset()
    run = runner.experiment(context, base, None if whole_suite else known.values())
    return frozenset(name for name, old in known.items() if old in run.failures)
