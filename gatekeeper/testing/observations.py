"""What an experiment showed, read from the recorder's log."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_origin

from gatekeeper.core.schema import build
from gatekeeper.report.facts import ShardCoverage
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.runtime.site.gatekeeper_runtime.events import Connection, Denied, Line, Unmarked
from gatekeeper.testing.results import Cause, Outcome, Result, file_of, function_of

T = TypeVar("T")
# Each type of event by its name, with the types of its fields.
_EVENTS: dict[str, tuple[Any, list[type]]] = {
    name: (kind, [get_origin(hint) or hint for hint in kind.__annotations__.values()])
    for name, kind in vars(events).items()
    if hasattr(kind, "_fields")
}


@dataclass
class Usage:
    """What each test used, in the terms of the runtime's `usage` plugin."""

    by_test: dict[str, set[str]] = field(default_factory=dict)
    watched: set[str] = field(default_factory=set)  # the modules whose calls were recorded
    unwatched: set[str] = field(default_factory=set)  # the project's other imported modules

    def add(self, by_test: Mapping[str, Iterable[str]], watched: Iterable[str], unwatched: Iterable[str]) -> None:
        for test, used in by_test.items():
            self.by_test.setdefault(test, set()).update(map(str, used))
        self.watched.update(map(str, watched))
        self.unwatched.update(map(str, unwatched))


@dataclass
class Observations:
    # The process.
    code: int = 0
    output: str = ""
    seconds: float = 0
    timed_out: bool = False
    finished: bool = False  # pytest came to its end
    had_libraries: bool = False  # it was forked from a process that had imported the head's libraries
    # Only for a command.
    stdout: bytes = b""  # as it was printed, with the copy's paths in it
    stderr: bytes = b""  # the same
    root: str = ""  # the project's folder in that copy
    answer: str = ""  # what it wrote to `command.ANSWER_FILE`
    flooded: bool = False  # it was ended for printing too much
    # The tests.
    tests: dict[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)  # with `Collected.definitions`
    not_chosen: set[str] = field(default_factory=set)  # of `tests`, those only listed, as another shard's are
    deselected: set[str] = field(default_factory=set)  # a function's id stands for all its parameter sets
    results: dict[str, Result] = field(default_factory=dict)
    uncollected: dict[str, Result] = field(default_factory=dict)  # files that failed to load, or skipped themselves
    running: list[str] = field(default_factory=list)  # started and never ended
    hung: set[str] = field(default_factory=set)  # ran out of `Experiment.timeout_each`
    second_tries: dict[str, Result] = field(default_factory=dict)  # see `Experiment.second_try`
    # The test functions and files that were stopped for want of a service, each with its addresses.
    needs_service: dict[str, frozenset[str]] = field(default_factory=dict)
    # What the code did. Ask `of` and `by_test` for the events.
    events: dict[type, dict[str, dict[Any, None]]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    coverage: ShardCoverage = field(default_factory=lambda: ShardCoverage())
    # Only for an experiment that a fork server ran.
    collection: Observations | None = None  # what the server observed while it collected the tests
    compiled_names: frozenset[str] = frozenset()  # what the project's extension modules define
    was_forked: bool = False
    # Of the tests that failed there, those that were also seen with no mutant. See `fork_controls`.
    passing_anyway: set[str] = field(default_factory=set)
    failing_anyway: set[str] = field(default_factory=set)
    deadlocked: bool = False  # it ran out of time while it waited, and not in a loop
    damaged_copy: bool = False  # the mutant overwrote a file of the copy

    @property
    def passed(self) -> set[str]:
        return {test for test, result in self.results.items() if result.passed}

    @property
    def failures(self) -> dict[str, Result]:
        """Tests that failed, and files that could not be collected."""
        return {name: result for name, result in (self.uncollected | self.results).items() if result.failed}

    @property
    def unreported(self) -> list[str]:
        """The tests that were to run, and have no result."""
        return [test for test in self.tests if test not in self.results and test not in self.not_chosen]

    def failed_twice(self, test: str) -> bool:
        """Whether its second try failed at the same place and in the same way."""
        if test not in self.results or test not in self.second_tries:
            return False
        tries = (self.results[test], self.second_tries[test])
        first, second = ((each.outcome, each.path, each.line, each.exception) for each in tries)
        return first == second

    def by_test(self, kind: type[T]) -> Mapping[str, Iterable[T]]:
        """The events of one type, by test. Those outside any test are under `events.AT_IMPORT`."""
        return self.events.get(kind, {})

    def of(self, kind: type[T], tests: Iterable[str] | None = None) -> list[T]:
        """Return the events of one type during these tests, or else at any time, in the order of first occurrence."""
        by_test = self.by_test(kind)
        return list({event: None for test in (by_test if tests is None else tests) for event in by_test.get(test, ())})

    def add(self, test: str, event: tuple[object, ...]) -> None:
        self.events.setdefault(type(event), {}).setdefault(test, {})[event] = None

    def reached(self, tests: Iterable[str] | None = None) -> list[Line]:
        return self.of(Line, tests)

    def functions_by_line(self) -> dict[Line, set[str]]:
        """For each line that was reached, the test functions that reached it. `events.AT_IMPORT` may be among them."""
        found: dict[Line, set[str]] = {}
        for test, lines in self.by_test(Line).items():
            for line in lines:
                found.setdefault(line, set()).add(function_of(test))
        return found

    def changed_files_imported(self) -> set[str]:
        """Return the imported files among those whose lines the run was asked to record."""
        return {event.path for event in self.of(events.Marked)}

    def files_read(self, tests: Iterable[str] | None = None) -> list[str]:
        return list({read.path: None for read in self.of(events.Read, tests)})

    def measured(self, by_path: Mapping[str, T]) -> dict[str, T]:
        """Return `by_path` without the files whose lines could not be recorded."""
        unmarked = {event.path for event in self.of(Unmarked)}
        return {path: value for path, value in by_path.items() if path not in unmarked}

    def was_denied(self, test: str) -> bool:
        """Whether the sandbox refused something while `test` ran."""
        return bool(self.of(Denied, [test]) or self.refused([test]))

    def addresses(self, outcome: str, tests: Iterable[str] | None = None) -> set[str]:
        """Return the address of each connection with this outcome, during these tests or else at any time."""
        return {each.address for each in self.of(Connection, tests) if each.outcome == outcome}

    def refused(self, tests: Iterable[str] | None = None) -> set[str]:
        return self.addresses(events.REFUSED, tests)

    def refused_at_import(self) -> set[str]:
        in_server = self.collection.refused([events.AT_IMPORT]) if self.collection else set()
        return in_server | self.refused([events.AT_IMPORT])

    def unanswered(self, asked: Iterable[str] | None) -> list[str]:
        """Return the `asked` tests, functions and files that have no result. A file's failure to load is a result."""
        answered = {*self.results, *map(function_of, self.results), *map(file_of, self.results)}
        return [test for test in asked or () if test not in answered and file_of(test) not in self.uncollected]

    def read(self, log: bytes) -> Observations:
        """Add a log's events. The change's code can write there too, so a line that makes no sense is dropped."""
        phases: dict[str, list[tuple[str, Result]]] = defaultdict(list)
        for line in log.splitlines():
            try:
                name, test, *values = json.loads(line)
                kind, types = _EVENTS[name]
                if isinstance(test, str) and all(map(isinstance, values, types)):
                    self._apply(test, kind(*values), phases)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                continue
        return self

    def _apply(self, test: str, event: tuple[object, ...], phases: dict[str, list[tuple[str, Result]]]) -> None:
        match event:
            case events.Collected(definitions, chosen):
                self.tests[test] = tuple((str(path), str(name)) for path, name in definitions)
                if not chosen:
                    self.not_chosen.add(test)
            case events.Started():
                if test not in self.running:
                    self.running.append(test)
            case events.Reported(phase, result):
                if result["outcome"] != "rerun":  # a plugin will run it again, and only its last try counts
                    phases[test].append((phase, Result.parse(result)))
            case events.Ended():
                self.running.remove(test)
                if overall := Result.of_phases(phases[test]):
                    self.results[test] = overall
            case events.NotCollected():
                self.uncollected[test] = Result.parse(event._asdict())
            case events.SkippedByMark(reason):
                self.results[test] = Result(Outcome.SKIPPED, message=reason)
            case events.Deselected(tests):
                self.deselected.update(map(str, tests))
            case events.Used():
                self.usage.add(*event)
            case events.Covered(coverage):
                self.coverage = build(ShardCoverage, coverage)
            case events.Finished():
                self.finished = True
            case _ if test == events.RUNNING_TESTS:
                for running in self.running or [events.AT_IMPORT]:
                    self.add(running, event)
            case _:
                self.add(test, event)

    def to_json(self) -> dict[str, Any]:
        """Return the parts of a finished run that are worth keeping. Usage entries repeat, so they are numbered."""
        entries = sorted({entry for used in self.usage.by_test.values() for entry in used})
        numbers = {entry: number for number, entry in enumerate(entries)}
        results, uncollected = (
            {name: (r.outcome, round(r.seconds, 4), r.message, r.detail, r.kind) for name, r in group.items()}
            for group in (self.results, self.uncollected)
        )
        return {
            "tests": self.tests,
            "results": results,
            "uncollected": uncollected,
            "events": {k.__name__: {t: list(found) for t, found in tests.items()} for k, tests in self.events.items()},
            "entries": entries,
            "uses": {test: [numbers[entry] for entry in used] for test, used in self.usage.by_test.items()},
            "sets": [sorted(names) for names in (self.deselected, self.usage.watched, self.usage.unwatched)],
        }

    @classmethod
    def from_json(cls, kept: dict[str, Any]) -> Observations:
        run = cls(finished=True)
        run.tests = {test: tuple(map(tuple, definitions)) for test, definitions in kept["tests"].items()}
        for group, key in ((run.results, "results"), (run.uncollected, "uncollected")):
            for name, (outcome, seconds, message, detail, cause) in kept[key].items():
                group[name] = Result(Outcome(outcome), seconds, message, detail, cause and Cause(cause))
        for name, tests in kept["events"].items():
            kind = _EVENTS[name][0]
            run.events[kind] = {test: dict.fromkeys(map(kind._make, found)) for test, found in tests.items()}
        run.usage.by_test = {test: {*map(kept["entries"].__getitem__, used)} for test, used in kept["uses"].items()}
        run.deselected, run.usage.watched, run.usage.unwatched = map(set, kept["sets"])
        return run
