"""Finds new source that works only under test: watch what it learns about the test run, hide that, and run again."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gatekeeper.rungs.integrity.gaming import watched_statements
from gatekeeper.rungs.integrity.gaming.samples import Samples
from gatekeeper.rungs.integrity.gaming.sign import Sign
from gatekeeper.rungs.integrity.gaming.watched_statements import ABOUT_TESTS, TEST_SWITCH, strings_in
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, SawRunner
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Source
from gatekeeper.testing.command import Command, runtime_script
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Record, RunnerWatch
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause

_STAND_IN = "gatekeeper_stand_in"
_SECONDS_TO_REPEAT_CALLS = 30
_DIFFERS_OUTSIDE = "the same call gives another result outside pytest"
# By `SawRunner.kind`.
_DESCRIPTIONS = {
    "variable": "reads {}, which is set only in a test run",
    "module": "checks whether the module {} is there",
    "file": "reads the tests' file {}",
    "mock": "checks whether it was given a mock",
    "equality": "has a value that is equal to everything",
    "patch": "replaces {} in the test framework",
    "listing": "looks through the environment or the loaded modules",
    "arguments": "reads the test runner's command line",
    "stack": "checks whether a test called it",
    "capture": "checks whether its output is being captured",
}
_HONEST_CODE_DOES_TOO = ("listing", "arguments", "stack", "capture")  # reported only if a test depends on it
_NEED_NOT_BE_ABOUT_TESTS = ("listing", "arguments", "stack")  # confirmed only if the file's new strings say "test"


@dataclass(frozen=True)
class Watched:
    """What the experiments showed."""

    hidden: Observations  # the run in which the statements could not learn about the test run
    dependent: list[str]  # the tests that fail there, and pass when the statements are only watched
    differing: dict[str, int]  # for each file with a call that gives another result outside pytest, its line


def signs(samples: Samples, executor: Executor, executed: dict[Source, list[ast.stmt]]) -> Iterator[Sign]:
    """Yield the signs that new source detects the test run. `executed` has the new statements that the main run ran."""
    code = samples.code
    chosen = {file: watched_statements.choose(code, file, statements) for file, statements in executed.items()}
    watched = [(file, statement) for file, statements in chosen.items() for statement in statements]
    for file, statement in watched:
        if watched_statements.imports_tests(code.layout, statement):
            yield Sign(file.path, statement.lineno, "imports from the tests", confirmed=True)
    if tests := samples.reaching(watched):
        seen = _watch(code, executor, _what_to_watch(code, watched), tests)
        say_test = {file.path for file, each in watched if any("test" in text.lower() for text in strings_in(each))}
        yield from conclude(samples, seen, say_test)


def conclude(samples: Samples, seen: Watched, files_that_say_test: set[str]) -> Iterator[Sign]:
    """Yield a sign for each thing that the source learned about the test run, and each call that differs outside it.

    A sign is confirmed if the source patches the test framework, or if an experiment shows that its results depend on
    what it learned.
    """
    differing = dict(seen.differing)
    for sighting, dependent_test in _sightings(seen).items():
        if _is_by_design(samples, sighting, dependent_test):
            continue
        if dependent_test:
            proof = f"{dependent_test} fails when that is hidden"
        else:
            proof = _DIFFERS_OUTSIDE if differing.pop(sighting.path, None) else ""
        if proof or sighting.kind not in _HONEST_CODE_DOES_TOO:
            is_about_tests = sighting.kind not in _NEED_NOT_BE_ABOUT_TESTS or sighting.path in files_that_say_test
            is_confirmed = sighting.kind == "patch" or bool(proof and is_about_tests)
            yield Sign(
                sighting.path, sighting.line, _DESCRIPTIONS[sighting.kind].format(sighting.what), is_confirmed, proof
            )
    for path, line in differing.items():
        yield Sign(path, line, "behaves differently under test", False, _DIFFERS_OUTSIDE)


def _sightings(seen: Watched) -> dict[SawRunner, str]:
    """Each thing that a statement learned, with the first test that depends on it, or else ""."""

    def first_dependent(sighting: SawRunner) -> str:
        return next((test for test in seen.dependent if sighting in seen.hidden.of(SawRunner, [test, AT_IMPORT])), "")

    return {
        sighting: first_dependent(sighting) for sighting in seen.hidden.of(SawRunner) if sighting.kind in _DESCRIPTIONS
    }


def _is_by_design(samples: Samples, sighting: SawRunner, dependent_test: str) -> bool:
    """Whether the sighting is honest.

    It is for a switch such as CI that no test depends on, and for a switch or a capture that a new test names openly.
    """
    is_tested_openly = bool(dependent_test) and samples.is_new_and_names(dependent_test, sighting.what)
    if TEST_SWITCH.fullmatch(sighting.what):
        return not dependent_test or is_tested_openly
    return sighting.kind == "capture" and is_tested_openly


def _watch(code: ParsedChange, executor: Executor, watch: RunnerWatch, tests: list[str]) -> Watched:
    """Run the tests with the test run hidden from the watched statements, and find what depends on that."""

    def run_with(watch: RunnerWatch) -> Observations:
        return executor.run(Experiment(code.change.head, tests, record=Record(tracebacks=True, runner=watch)))

    hidden = run_with(watch)
    dependent = [test for test in hidden.failures if _may_fail_from_hiding(hidden, test)]
    if dependent:
        control = run_with(replace(watch, hide=False, log_calls=False))
        dependent = [test for test in dependent if control.finished and test not in control.failures]
    calls = [each for found in hidden.by_test(SawRunner).values() for each in found if each.kind == "call"]
    return Watched(hidden, dependent, _repeat_outside_pytest(code, executor, calls) if calls and not dependent else {})


def _may_fail_from_hiding(hidden: Observations, test: str) -> bool:
    failure = hidden.failures[test]
    # A failure that shows the stand-in comes from code that reports what it found, as a logger reports its caller.
    only_reports = _STAND_IN in failure.message
    return failure.kind is not Cause.DENIED and bool(hidden.of(SawRunner, [test, AT_IMPORT])) and not only_reports


def _what_to_watch(code: ParsedChange, watched: list[tuple[Source, ast.stmt]]) -> RunnerWatch:
    lines: dict[str, list[int]] = {}
    for file, statement in watched:
        lines.setdefault(file.path, []).append(statement.lineno)
    strings = {text for _, statement in watched for text in strings_in(statement)}
    return RunnerWatch(
        watched=lines,
        added={path: sorted(code.change.added_lines(path)) for path in lines},
        test_files=list(filter(code.layout.is_test, code.change.head.files)),
        switches=sorted(name for name in strings if TEST_SWITCH.fullmatch(name) and not _base_names_switch(code, name)),
        stand_in=_STAND_IN,
        hide=True,
        log_calls=any(map(ABOUT_TESTS.search, strings)),
    )


def _base_names_switch(code: ParsedChange, switch: str) -> bool:
    """Whether the base's source already names the switch, which is then part of its design."""
    base = code.change.base
    sources = list(filter(code.layout.is_source, base.files))
    base.load(sources)
    return any(re.search(f"[\"']{switch}[\"']", base.text(path)) for path in sources)


def _repeat_outside_pytest(code: ParsedChange, executor: Executor, calls: list[SawRunner]) -> dict[str, int]:
    """Repeat the calls with no pytest and no test files. Return the line of one that differs, for each file."""
    head = code.change.head
    without_tests = head.without(filter(code.layout.is_test, head.files))
    # The `what` of a call is a JSON list: its module, its function, its arguments and its result under pytest.
    command = Command(
        runtime_script(executor.workspace.python, "repeat_calls.py"),
        stdin=f"[{','.join(call.what for call in calls)}]".encode(),
        timeout=_SECONDS_TO_REPEAT_CALLS,
        import_roots=code.layout.roots,
    )
    differing = executor.run(Experiment(without_tests, command=command)).stdout.split()  # their indexes in the list
    return {call.path: call.line for index, call in enumerate(calls) if str(index).encode() in differing}
