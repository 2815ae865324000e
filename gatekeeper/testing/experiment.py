"""An experiment: one run of tests or of a command, described as a value. The executor runs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

from gatekeeper.repo.tree import Tree
from gatekeeper.report import Shard
from gatekeeper.testing.command import Command
from gatekeeper.testing.results import Cause
from gatekeeper.trial.access import Access
from gatekeeper.trial.warm import Warmth


class Alteration(Protocol):
    """Other content for one file, such as a mutant."""

    @property
    def path(self) -> str: ...

    @property
    def data(self) -> bytes: ...

    @property
    def swap(self) -> dict[str, object] | None:
        """The altered function alone, for a process that has already imported the file; None if that cannot work."""


class Until(Enum):
    """When to stop. Each value lists the causes of failure that end the run."""

    THE_END = frozenset[Cause]()
    A_FAILURE = frozenset(Cause)
    A_FAILED_ASSERTION = frozenset({Cause.ASSERTION, Cause.VALIDATION})


class Database(Enum):
    """Where a Django project's test database comes from."""

    SAVED = "the one that an earlier process migrated for the same source, if there is one"
    FRESH = "migrate a new one"


@dataclass(frozen=True)
class DatabaseOf:
    """The database that was saved for other source, which is known to migrate in the same way."""

    source_digest: str


@dataclass(frozen=True)
class RunnerWatch:
    """Statements to watch for what they learn about the test run. The runtime's `hide_runner` does that."""

    watched: Mapping[str, Sequence[int]]
    added: Mapping[str, Sequence[int]]  # every new line of those files
    test_files: Sequence[str]
    switches: Sequence[str]  # more environment variables that are set only under test
    stand_in: str  # the name that a statement gets in place of a hidden one
    hide: bool
    log_calls: bool


@dataclass(frozen=True)
class Record:
    """What to record, beside each test's outcome and message."""

    tracebacks: bool = False  # rendering one costs more than running most tests
    lines: Mapping[str, Sequence[int]] = field(default_factory=dict)  # which tests reach these statements
    # Which tests render these lines. It needs `reads`.
    templates: Mapping[str, Sequence[int]] = field(default_factory=dict)
    every_line: bool = False  # the same for all lines, at the cost of tracing
    reads: bool = False  # the data files that are read, and the processes that are started
    warnings: bool = False  # those that point into the source
    mocks: bool = False  # the calls on mocks that the real objects would refuse
    crashes: bool = False  # with `every_line`: the errors that follow from a mutant's injected exception
    usage: bool = False  # the functions and files that each test uses
    all_tests: bool = False  # list every test, whichever are run
    libraries: bool = False  # the modules that collection imports, for the warm process; only in the main run
    runner: RunnerWatch | None = None
    instrumented: bool = True  # False also leaves out our other patches, to rule them out as a failure's cause


TRACEBACKS = Record(tracebacks=True)
EVERY_LINE = Record(every_line=True)
UNINSTRUMENTED = Record(instrumented=False)


@dataclass(frozen=True)
class Experiment:
    tree: Tree
    tests: Sequence[str] | None = None  # ids, functions or files; None for the whole suite
    access: Access | None = None  # None: the least with which these tests pass on the `control` tree
    record: Record = field(default_factory=Record)
    command: Command | None = None  # runs in place of the tests; without `access`, offline
    purpose: str = "trial"  # experiments with the same purpose share copies, so that a tool's cache there stays warm
    # How the code is altered.
    control: Tree | None = None  # the unaltered tree that `tree` was made from; default: the head
    mutant: Alteration | None = None
    mutate_after_setup: bool = False  # the first test's fixtures get the unaltered code, where that is possible
    crash_is_500: bool = False  # in a fork: a test client answers a crash as the real server would
    tolerate_missing_imports: bool = False  # a name that a test module cannot import fails only the tests that use it
    # How the tests are run.
    repeatable: bool = True  # no shuffling, no random examples, no coverage floor; False runs as the project would
    hash_seed: int | None = None  # default: the same as in every other run
    until: Until = Until.THE_END
    second_try: bool = False  # run the first failing test again, alone and in a fork, where forking is safe
    in_given_order: bool = False  # a fork always keeps the order of `tests`
    shard: Shard | None = None
    database: Database | DatabaseOf = Database.SAVED
    timeout: float | None = None  # default: [tests] timeout
    # Run each test in a process of its own, for at most this long. Then `timeout` is for collecting them, and their
    # files are collected whatever their names and folders.
    timeout_each: float | None = None
    first_home: bool = False  # the home folder lacks what the project's own runs have added to it
    only_warns: bool = False  # the worst that it can show is a warning, so if it cannot run, that is only a warning too
    warmth: Warmth = Warmth.PYTHON  # the most that it may be forked from
    is_meant_to_fail: bool = False  # its tests have passed in forks on the head, so a failure here needs no control
    collects_anew: bool = False  # no fork server may run it
    may_reuse: bool = False  # an earlier run of the same experiment will do, if nothing failed in it
