"""The results of one run of pytest, read from our plugin's log."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, TypeVar

from gatekeeper.core.schema import build
from gatekeeper.report.facts import ShardCoverage
from gatekeeper.runtime.site.gatekeeper_runtime import tracing
from gatekeeper.runtime.site.gatekeeper_runtime.plans import function_of

__all__ = ["Cause", "Outcome", "Result", "Run", "file_of", "function_of", "name_of", "read"]
T = TypeVar("T")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class Outcome(StrEnum):
    """In order of rank: of a test's phases and subtests, the first here decides."""

    FAILED = "failed"
    OVERRULED = "overruled"  # it raised, and a hook reported it as passed
    XFAILED = "xfailed"
    SKIPPED = "skipped"
    PASSED = "passed"


class Cause(StrEnum):
    ASSERTION = "assertion"  # the test's own, or a helper's
    VALIDATION = "validation"  # a ValidationError, which says no as an assertion does
    SETUP = "setup"  # an assertion in a fixture
    ERROR = "error"  # raised inside the project's source
    MISSING = "missing"  # an import, a name or a parameter that is not there
    DENIED = "denied"  # the sandbox refused a write or a connection, so the failure says nothing about the code
    CRASH = "crash"  # anything else


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    seconds: float = 0
    message: str = ""
    detail: str = ""
    kind: Cause | None = None
    path: str = ""
    line: int | None = None

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED

    @property
    def passed(self) -> bool:
        return self.outcome in (Outcome.PASSED, Outcome.OVERRULED)

    @property
    def failed_assertion(self) -> bool:
        """It failed by its own assertion."""
        return self.failed and self.kind in (Cause.ASSERTION, Cause.VALIDATION)


@dataclass
class Run:
    code: int = 0
    output: str = ""
    seconds: float = 0
    timed_out: bool = False
    asleep: bool = False  # it hardly used the processor; known only for a worker's job
    finished: bool = False
    unswappable: bool = False
    tests: dict[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)  # id to (file, qualified name) guesses
    elsewhere: set[str] = field(default_factory=set)  # of `tests`, those that another shard runs
    deselected: set[str] = field(default_factory=set)  # a function's id stands for all its parameter sets
    results: dict[str, Result] = field(default_factory=dict)
    uncollected: dict[str, Result] = field(default_factory=dict)  # files that failed to load, or skipped themselves
    running: list[str] = field(default_factory=list)  # started and never ended
    # For each test ("" outside any), the files and lines that it reached, in the order that it first did.
    lines: dict[str, dict[tuple[str, int], None]] = field(default_factory=lambda: defaultdict(dict))
    # From the runtime's `usage` plugin: what each test function or file used, and which modules were imported.
    uses: dict[str, set[str]] = field(default_factory=dict)
    watched: set[str] = field(default_factory=set)
    unwatched: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    compiled: frozenset[str] = frozenset()  # the names that the project's extension modules define
    strays: list[str] = field(default_factory=list)  # modules imported from the user's checkout
    coverage: ShardCoverage = field(default_factory=lambda: ShardCoverage())

    @property
    def failures(self) -> dict[str, Result]:
        """Tests that failed, and files that could not be collected."""
        return {name: result for name, result in (self.uncollected | self.results).items() if result.failed}

    @property
    def unreported(self) -> list[str]:
        return [test for test in self.tests if test not in self.results and test not in self.elsewhere]

    def reached(self, tests: Iterable[str] | None = None) -> list[tuple[str, int]]:
        """The lines that `tests` executed; default: anything."""
        names = self.lines if tests is None else tests
        return list({place: None for test in names for place in self.lines.get(test, ()) if place[1] > 0})

    def marked(self, *marks: int) -> list[str]:
        """The files that were logged with one of these marks, such as `tracing.READ`, in place of a line."""
        return list({path: None for places in self.lines.values() for path, line in places if line in marks})

    def measured(self, probed: Mapping[str, T]) -> dict[str, T]:
        """Those of the `probed` files for which this run could tell which lines were executed."""
        unmarked = self.marked(tracing.UNMARKED)
        return {path: value for path, value in probed.items() if path not in unmarked}

    def was_denied(self, test: str) -> bool:
        """Whether the sandbox refused something while `test` ran."""
        return any(line == tracing.DENIED and what != tracing.LISTENING for what, line in self.lines.get(test, ()))

    @property
    def passed(self) -> set[str]:
        return {test for test, result in self.results.items() if result.passed}

    def saw(self, event: str) -> bool:
        return event in self.marked(tracing.READ)


def file_of(test: str) -> str:
    return test.partition("::")[0]


def name_of(test: str) -> str:
    """The id without its file."""
    return test.partition("::")[2] or test


def read(log: bytes, run: Run) -> Run:
    """Fill `run` from a log. The change's code can write there too, so a line that makes no sense is dropped."""
    pending: dict[str, list[tuple[str, Result]]] = {}
    for line in log.splitlines():
        try:
            _record(run, pending, json.loads(line))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            continue
    return run


def to_plain(run: Run) -> dict[str, Any]:
    """What is worth keeping of a finished run, for JSON."""
    entries = sorted({entry for used in run.uses.values() for entry in used})
    numbers = {entry: number for number, entry in enumerate(entries)}
    results, uncollected = (
        {name: (r.outcome, round(r.seconds, 4), r.message, r.detail, r.kind) for name, r in group.items()}
        for group in (run.results, run.uncollected)
    )
    return {
        "tests": run.tests,
        "results": results,
        "uncollected": uncollected,
        "lines": {test: list(places) for test, places in run.lines.items() if places},
        "entries": entries,
        "uses": {owner: [numbers[entry] for entry in used] for owner, used in run.uses.items()},
        "sets": [sorted(names) for names in (run.deselected, run.watched, run.unwatched)],
        "notes": run.notes,
    }


def from_plain(plain: dict[str, Any]) -> Run:
    run = Run(finished=True, notes=plain["notes"])
    run.tests = {test: tuple(map(tuple, homes)) for test, homes in plain["tests"].items()}
    for group, key in ((run.results, "results"), (run.uncollected, "uncollected")):
        for name, (outcome, seconds, message, detail, kind) in plain[key].items():
            group[name] = Result(Outcome(outcome), seconds, message, detail, kind and Cause(kind))
    run.lines.update({test: dict.fromkeys(map(tuple, places)) for test, places in plain["lines"].items()})
    run.uses = {owner: {*map(plain["entries"].__getitem__, used)} for owner, used in plain["uses"].items()}
    run.deselected, run.watched, run.unwatched = map(set, plain["sets"])
    return run


def _record(run: Run, pending: dict[str, list[tuple[str, Result]]], record: object) -> None:
    match record:
        case ["line", str(test), str(path), int(line)]:
            run.lines[test][path, line] = None
        case ["test", str(test), list(homes), bool(mine)]:
            run.tests[test] = tuple((str(path), str(name)) for path, name in homes)
            if not mine:
                run.elsewhere.add(test)
        case ["start", str(test)] if test not in run.running:
            run.running.append(test)
        case ["report", str(test), str(phase), dict(facts)] if facts["outcome"] != "rerun":
            pending.setdefault(test, []).append((phase, _result(facts)))
        case ["end", str(test)]:
            run.running.remove(test)
            if result := _overall(pending[test]):
                run.results[test] = result
        case ["uncollected", str(name), str(outcome), str(message), str(detail)]:
            run.uncollected[name] = _result({"outcome": outcome, "message": message, "detail": detail})
        case ["skipped", str(test), str(reason)]:
            run.results[test] = Result(Outcome.SKIPPED, message=reason)
        case ["deselected", list(tests)]:
            run.deselected.update(map(str, tests))
        case ["note", str(note)] if note not in run.notes:
            run.notes.append(note)
        case ["usage", dict(uses), list(watched), list(unwatched)]:
            for owner, used in uses.items():
                run.uses.setdefault(owner, set()).update(map(str, used))
            run.watched.update(map(str, watched))
            run.unwatched.update(map(str, unwatched))
        case ["stray", str(path)]:
            run.strays.append(path)
        case ["coverage", dict(coverage)]:
            run.coverage = build(ShardCoverage, coverage)
        case ["unswappable"]:
            run.unswappable = True
        case ["finished"]:
            run.finished = True


def _result(facts: dict[str, Any]) -> Result:
    message, detail, path = (_COLOURS.sub("", facts.get(name, "")) for name in ("message", "detail", "path"))
    kind = Cause(facts["kind"]) if "kind" in facts else None
    line = int(facts["line"]) if facts.get("line") else None
    return Result(Outcome(facts["outcome"]), float(facts.get("seconds", 0)), message, detail, kind, path, line)


def _overall(phases: list[tuple[str, Result]]) -> Result | None:
    """One result from a test's set-up, call, subtests and tear-down; None if it never got as far as an answer."""
    calls = [result for phase, result in phases if phase == "call"]
    ran = any(result.passed for result in calls)  # then a skipped subtest does not make it a skipped test
    answers = [r for phase, r in phases if (phase == "call" or not r.passed) and (r.failed or r.passed or not ran)]
    if not answers:
        return None
    worst = min(answers, key=lambda result: list(Outcome).index(result.outcome))
    return replace(worst, seconds=sum(result.seconds for _, result in phases))
