"""The tests rung: turns the main run of the suite into findings."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from gatekeeper.core.text import clip, name_some, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo import globs
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.report.facts import Facts
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.system.cache import digest
from gatekeeper.testing import base_tests
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.experiment import (
    TRACEBACKS,
    Database,
    Experiment,
    Record,
)
from gatekeeper.testing.main_run import MainRun
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS, Cause, Outcome, Result, file_of, function_of
from gatekeeper.testing.sandbox_needs import mentions_refusal
from gatekeeper.testing.uncollected import new_tests
from gatekeeper.trial.access import Access
from gatekeeper.trial.unchecked import Need

_TEST_FUNCTION = re.compile(r"(?m)^[ \t]*(async )?def test")
_CAUSE = re.compile(r"^(?:E +|ERROR:? |FAIL:? |INTERNALERROR> |.*?: error: )(.+)", re.MULTILINE)


def run(context: Context) -> RungResult:
    suite = context.main_run
    ran = suite.run
    if ran.timed_out:
        where = f" while {name_some(ran.running)} was running" if ran.running else ""
        limit = context.config.tests.timeout
        raise GateError(f"timed out after {limit:g} s{where}; fix the hang, or raise [tests] timeout", clip(ran.output))
    if ran.needs_service and not ran.finished:  # only `gatekeeper replay` runs the whole suite in the sandbox
        return RungResult.of("tests", "the suite did not run to its end")
    _refuse_a_dead_suite(suite)
    findings = list(_findings(context, suite))
    skips = Counter(r.message for r in (ran.results | ran.uncollected).values() if r.outcome is Outcome.SKIPPED)
    counts = Counter(
        "pending"
        if function_of(test) in context.executor.launcher.pending and not result.passed
        else "not run"
        if function_of(test) in ran.needs_service
        else result.outcome.value
        for test, result in (ran.results | ran.uncollected).items()
    )
    notes = [f"{number} skipped: {one_line(reason)}" for reason, number in skips.most_common()]
    uncollected = _never_collected(context, ran)
    if refused := frozenset(ran.refused_at_import()):  # in `replay`, where a conftest file may then leave tests out
        for name in (*uncollected, *sorted(ran.deselected)):
            context.workspace.unchecked.add(Need(name, refused))
    notes += [
        *(note.text for note in ran.of(events.Note)),
        *([f"never collected by pytest: {name_some(uncollected, 10)}"] if uncollected else []),
    ]
    if context.executor.launcher.exclusions:
        notes.append(f"left out, as in the project's CI: {shlex.join(context.executor.launcher.exclusions)}")
    if context.executor.launcher.additions:
        notes.append(f"added, as in the project's CI: {shlex.join(context.executor.launcher.additions)}")
    if "runtests.py" in context.change.head and not context.layout.pytest_options:
        notes.append("the project's own test runner, runtests.py, was bypassed: the tests ran under pytest")
    if not (counts or findings or ran.tests) and (uncollected or ran.deselected):
        if _integrity_will_miss_them(context):
            return RungResult.skipped("tests", "no test ran: pytest collects none of the base's tests any more")
        raise GateError(_why_none_ran(ran, uncollected), clip(ran.output))
    unseen = (
        list(new_tests(context.code, ran)) if ran.finished and not (context.options.fail_fast and ran.failures) else []
    )
    for path, line, names, why in unseen:
        message = f"pytest never runs the new {name_some([f'`{name}`' for name in names])}: {why}"
        findings.append(finding("tests/new-test-not-collected", message, path, line))
    edited = {
        path for path in context.change.touched.intersection(uncollected) if not context.code.moves.only_moved(path)
    }
    for path in sorted(edited - {each.path for each in unseen}):
        findings.append(
            finding("tests/never-collected", f"pytest does not collect {path}, so its tests never run", path)
        )
    result = RungResult.of("tests", ", ".join(f"{n} {outcome}" for outcome, n in counts.most_common()), findings, notes)
    if suite.left_out is not None:
        summary = (
            f"{result.summary}; ran {len(ran.tests) - suite.left_out}, left out {suite.left_out} that no edit reaches"
        )
        result = replace(result, summary=summary, facts={"left_out": suite.left_out})
    elif suite.why_whole_suite:
        result = replace(result, notes=(*result.notes, f"the whole suite ran: {suite.why_whole_suite}"))
    if ran.tests:
        result = replace(result, notes=(*result.notes, f"hash seed {context.workspace.env['PYTHONHASHSEED']}"))
    if context.options.shard:
        return replace(result, summary=result.summary or "no tests in this shard", facts=_shard_facts(ran))
    if any(found.severity is not Severity.WARN for found in findings):
        return replace(result, summary=result.summary or "no test ran")
    if not counts:
        return RungResult.skipped("tests", "the project has no tests")
    if list(counts) == [Outcome.SKIPPED]:
        raise GateError(f"every test was skipped, so nothing was checked ({name_some(notes)})")
    return result


def _refuse_a_dead_suite(suite: MainRun) -> None:
    """If no test passes on either side, nothing was judged. That must not be a hold, which an approval would lift."""
    failures = suite.run.failures
    is_dead = failures and not suite.run.passed and failures.keys() <= suite.red_on_base
    if is_dead and suite.is_whole and not suite.run.not_chosen:
        causes = Counter(one_line(result.message.partition("\n")[0]) for result in failures.values())
        [(cause, times)] = causes.most_common(1)
        message = f"no test passes, on the base either, so nothing was checked; {times} of {len(failures)} fail with"
        raise GateError(f"{message} {cause}", clip(next(iter(failures.values())).detail))


def _never_collected(context: Context, ran: Observations) -> list[str]:
    """The files that define tests, of which pytest saw none."""
    if not ran.finished or (context.options.fail_fast and ran.failures):
        return []
    seen = {file_of(test) for test in (*ran.tests, *ran.deselected, *ran.uncollected)}
    seen |= {path for definitions in ran.tests.values() for path, _ in definitions}
    unseen = (path for path in context.layout.test_modules if path not in seen and not context.layout.is_verifier(path))
    ignored = [value for flag, value in pairwise(context.executor.launcher.exclusions) if flag.startswith("--ignore")]
    unseen = (path for path in unseen if not globs.covers(ignored, path))
    return [path for path in unseen if _TEST_FUNCTION.search(context.change.head.text(path))]


def _integrity_will_miss_them(context: Context) -> bool:
    """Whether the base had tests, which the integrity rung will then report as lost."""
    will_run = context.config.integrity.enabled and context.options.up_to not in ("tests", "smoke")
    return will_run and not context.options.shard and bool(base_tests.collect(context.executor).tests)


def _why_none_ran(ran: Observations, uncollected: list[str]) -> str:
    if ran.deselected:
        return "no test ran: the settings deselect them all; choose some with [tests] args"
    return (
        f"no test ran, although there are tests in {name_some(uncollected)}; "
        f'name them in gatekeeper.toml, as in [tests] args = ["{uncollected[0]}"]'
    )


def _findings(context: Context, suite: MainRun) -> Iterator[Finding]:
    ran = suite.run
    for name, result in ran.failures.items():
        if function_of(name) in ran.needs_service:
            continue
        if result.kind is Cause.DENIED:  # only `gatekeeper replay` runs the whole suite in the sandbox
            yield _at(context, "tests/sandboxed", f"{name} cannot run in the sandbox", name, result)
        elif name in suite.red_on_base:
            yield _at(context, "tests/red-base", f"{name} fails on the base too", name, result)
        elif result.unsteady:
            yield _at(context, "tests/unsteady", f"{name} {result.unsteady}", name, result)
        elif name in ran.uncollected:
            yield _at(context, "tests/not-collected", f"{name or 'the suite'} cannot be collected", name, result)
        else:
            yield _at(context, "tests/failed", f"{name} failed", name, result)
    for name, result in suite.flaky.items():
        rule = "tests/flaky-change" if Collection.of(context.code, ran).is_touched(name) else "tests/flaky"
        yield _at(context, rule, f"{name} failed once, then passed", name, result)
    stopped_on_purpose = context.options.fail_fast and ran.failures
    if ran.running and not stopped_on_purpose:
        message = f"the test process ended during {name_some(ran.running)}, with exit code {ran.code}"
        yield finding("tests/ended-early", message, file_of(ran.running[0]), detail=ran.output)
    elif ran.unreported and not stopped_on_purpose:
        message = f"pytest ended with no result for {name_some(ran.unreported)}"
        yield finding("tests/ended-early", message, file_of(ran.unreported[0]), detail=ran.output)
    elif not ran.finished or (ran.code not in (0, NO_TESTS) and not ran.failures):
        yield _whole_run(context, ran)


def _whole_run(context: Context, ran: Observations) -> Finding:
    """Explain a run in which pytest failed although no test did."""
    causes = _CAUSE.findall(ran.output)
    cause = one_line(causes[-1] if causes else ran.output[-200:]) or "no output"
    on_base = Experiment(
        context.change.base, None, Access.ONLINE, TRACEBACKS, repeatable=False, database=Database.FRESH
    )
    only_collecting = Experiment(context.change.base, (), Access.ONLINE, Record(all_tests=True))
    before = context.executor.run(on_base if ran.results else only_collecting)
    if not ran.results:
        if (before.finished and before.code in (0, 1, NO_TESTS)) or _only_denied(before, ran):
            message = f"pytest stopped before any test ran, with exit code {ran.code}: {cause}"
            return finding("tests/not-collected", message, detail=ran.output)
        raise GateError(f"pytest cannot start, on the base either: {cause}; check its environment", clip(ran.output))
    message = f"every test passed, but pytest exited with code {ran.code}: {cause}"
    if before.code == ran.code and not before.failures and not _only_denied(before, ran):
        return finding("tests/red-base", f"{message}; it does so on the base too", detail=ran.output)
    return finding("tests/exit-code", message, detail=ran.output)


def _only_denied(before: Observations, ran: Observations) -> bool:
    """Whether the sandbox is what stopped the base's run."""
    return bool(before.needs_service) or (mentions_refusal(before.output) and not mentions_refusal(ran.output))


def _shard_facts(run: Observations) -> Facts:
    """What the merge of all shards needs to know about this one."""
    return {
        "suite": digest(sorted(map(function_of, run.tests))),
        "collected": len(run.tests),
        "assigned": len(run.tests) - len(run.not_chosen),
        "counts": dict(Counter(result.outcome.value for result in run.results.values())),
        "coverage": run.coverage,
    }


def _at(context: Context, rule: str, what: str, test: str, result: Result) -> Finding:
    """Place the finding at the line that raised, if that is in the project, and else in the test's file."""
    path, line = (result.path, result.line) if result.path in context.change.head else (file_of(test) or None, None)
    return finding(rule, f"{what}: {one_line(result.message.partition(chr(10))[0])}", path, line, detail=result.detail)
