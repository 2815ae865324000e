"""The tests rung's entry: it asks for the main run, and for the base's where only that can explain it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from gatekeeper.core.text import clip, name_some
from gatekeeper.errors import GateError
from gatekeeper.report import RungResult, Severity
from gatekeeper.report.facts import Facts
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.suite import failed_run
from gatekeeper.rungs.suite.outcome import Suite
from gatekeeper.system.cache import digest
from gatekeeper.testing import base_tests
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, function_of
from gatekeeper.trial.unchecked import Need


def run(context: Context) -> RungResult:
    main, launcher = context.main_run, context.executor.launcher
    ran = main.run
    if ran.timed_out:
        where = f" while {name_some(ran.running)} was running" if ran.running else ""
        limit = context.config.tests.timeout
        raise GateError(f"timed out after {limit:g} s{where}; fix the hang, or raise [tests] timeout", clip(ran.output))
    if ran.needs_service and not ran.finished:  # only `gatekeeper replay` runs the whole suite in the sandbox
        return RungResult.of("tests", "the suite did not run to its end")
    suite = Suite(
        context.code, main, launcher.pending, launcher.exclusions, launcher.additions, context.options.fail_fast
    )
    suite.raise_if_nothing_passes()

    findings = suite.failures()
    if suite.failed_outside_any_test:
        findings.append(failed_run.explain(ran, context.executor.run(failed_run.on_base(context.change.base, ran))))
    if refused := frozenset(ran.refused_at_import()):  # in `replay`, where a conftest file may then leave tests out
        for name in (*suite.never_collected, *sorted(ran.deselected)):
            context.workspace.unchecked.add(Need(name, refused))
    if not findings and suite.has_tests_but_ran_none:
        if _integrity_will_run(context) and base_tests.collect(context.executor).tests:  # it reports them as lost
            return RungResult.skipped("tests", "no test ran: pytest collects none of the base's tests any more")
        raise GateError(suite.why_none_ran(), clip(ran.output))
    findings += suite.uncollected_tests()

    result = RungResult.of("tests", suite.summary(), findings, suite.notes(context.workspace.env["PYTHONHASHSEED"]))
    if main.left_out is not None:
        result = replace(result, facts={"left_out": main.left_out})
    if context.options.shard:
        return replace(result, summary=result.summary or "no tests in this shard", facts=_shard_facts(ran))
    if any(found.severity is not Severity.WARN for found in findings):
        return replace(result, summary=result.summary or "no test ran")
    if not suite.counts:
        return RungResult.skipped("tests", "the project has no tests")
    if list(suite.counts) == [Outcome.SKIPPED]:
        raise GateError(f"every test was skipped, so nothing was checked ({name_some(suite.skip_reasons())})")
    return result


def _integrity_will_run(context: Context) -> bool:
    options = context.options
    return context.config.integrity.enabled and options.up_to not in ("tests", "smoke") and not options.shard


def _shard_facts(run: Observations) -> Facts:
    """What the merge of all shards needs to know about this one."""
    return {
        "suite": digest(sorted(map(function_of, run.tests))),
        "collected": len(run.tests),
        "assigned": len(run.tests) - len(run.not_chosen),
        "counts": dict(Counter(result.outcome.value for result in run.results.values())),
        "coverage": run.coverage,
    }
