"""Starts and talks to fork servers: pytest processes that collect some files once, then fork for each experiment."""

from __future__ import annotations

import contextlib
import json
import os
import select
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gatekeeper.core.text import clip
from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime.events import Connection, Created, Denied, NeedsNewProcess, Overwrote
from gatekeeper.system import cancellation, process
from gatekeeper.system.forking import ForkDiffered
from gatekeeper.testing import recording
from gatekeeper.testing.experiment import Alteration, Database, Experiment, Record
from gatekeeper.testing.launcher import Launcher, require_copy_was_imported
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of
from gatekeeper.testing.sandbox_needs import mentions_refusal
from gatekeeper.trial.access import Access
from gatekeeper.trial.copy import parents
from gatekeeper.trial.warm import Warmth

# Shares of a run's time in which it used the processor. Both are judgements.
_BUSY_IN_A_LOOP = 1 / 2  # a run that timed out below this was waiting, and not looping
_BUSY_WHEN_ASLEEP = 1 / 8  # below this it mostly slept, and more workers would help
_SLOWDOWN_OF_A_START = 3  # a new process may take this many times as long to collect as the server did
# For a server that ended before it was ready.
_NO_GREETING: dict[str, Any] = {"forks": False, "imported": (), "compiled": ()}


@dataclass(eq=False)
class Pool:
    """The fork servers for some test files of one tree. Each worker starts its own, when it first needs one."""

    tree: Tree
    files: frozenset[str]
    tolerate_missing_imports: bool
    always_overwritten: set[str] = field(default_factory=set)  # by the tests, even with no mutant
    pass_again: set[str] = field(default_factory=set)  # the tests that were seen to pass in a fork after an earlier run
    always_fail: set[str] = field(default_factory=set)  # with no mutant, in a fork and in a new process
    seconds_asleep: float = 0  # of the unaltered experiments that hardly used the processor
    _servers: dict[tuple[int, Access], ForkServer] = field(default_factory=dict)

    def serves(self, tree: Tree, files: Iterable[str], tolerate_missing_imports: bool) -> bool:
        is_same = tree is self.tree and tolerate_missing_imports == self.tolerate_missing_imports
        return is_same and self.files.issuperset(files)

    def server(self, launcher: Launcher, worker: int, access: Access) -> ForkServer:
        known = self._servers.get((worker, access))
        if known and known.has_libraries and not launcher.workspace.warm.trusts_libraries:
            known.close()
        if known is None or known.is_closed:
            self._servers[worker, access] = ForkServer(launcher, self, access)
        return self._servers[worker, access]

    def close(self, only_worker: int | None = None) -> None:
        for (worker, _), server in list(self._servers.items()):
            if only_worker in (None, worker):
                server.close()


class ForkServer:
    """One copy of the tree, and one process that has collected the tests in it."""

    def __init__(self, launcher: Launcher, pool: Pool, access: Access, only_for: Experiment | None = None) -> None:
        """Start the process, and wait until it has collected the pool's files. `only_for` is for `run_each`."""
        self._launcher = launcher
        self.pool = pool
        self.is_closed = False
        # What experiments have made in the copy. Each starts without it, or a test that writes its own expected output
        # when there is none would seem to catch every mutant.
        self._leftovers: set[str] = set()
        record = Record(tracebacks=True, reads=True)
        self._experiment = only_for or Experiment(
            pool.tree,
            sorted(pool.files),
            access,
            record,
            tolerate_missing_imports=pool.tolerate_missing_imports,
            warmth=Warmth.LIBRARIES if pool.tree is launcher.workspace.change.head else Warmth.PYTHON,
        )
        began = time.monotonic()
        with contextlib.ExitStack() as stack:
            self._trial = stack.enter_context(launcher.workspace.trial(pool.tree, access=access))
            log = recording.new_log(self._trial)
            start = launcher.start_for(self._trial, self._experiment)
            self._running = stack.enter_context(contextlib.ExitStack())
            self._child = self._start(self._running, start, log)
            deadline = time.monotonic() + (self._experiment.timeout or float("inf"))
            # Once it has collected, the process says unasked what it has imported, and whether it can fork.
            greeting = self._ask(on_stuck=self._child.kill, deadline=deadline)
            self._collection = recording.read(self._trial, log, Observations(output=self._output))
            sandbox_refused_it = self._collection.refused() or mentions_refusal(self._output)
            will_be_tried_again = access is not Access.ONLINE  # the executor repeats an offline run with more access
            if greeting is None and not (sandbox_refused_it or will_be_tried_again):
                raise GateError("pytest ended before an experiment could start", clip(self._output))
            launcher.save_database(self._trial, log)
            self._open = stack.pop_all()
        self._collection.had_libraries = start.had_libraries
        self._collection.finished = greeting is not None
        self._collection.seconds = time.monotonic() - began
        self._collection.timed_out = greeting is None and time.monotonic() > deadline
        greeting = greeting or _NO_GREETING
        self._can_fork = greeting["forks"]
        self._compiled_names = frozenset(greeting["compiled"])
        self._in_memory = {*greeting["imported"], *self._collection.files_read()}  # a fork would not see these altered

    def run(self, experiment: Experiment) -> Observations:
        run, mutant = Observations(output=self._collection.output), experiment.mutant
        if self._collection.finished:
            try:
                with self._trial.altered(mutant.path, mutant.data) if mutant else contextlib.nullcontext():
                    run = self._in_a_fork(experiment) or self._in_a_new_process(experiment)
            except ForkDiffered:
                self.is_closed = True
                with self._open:  # so that whatever started the process hears of it
                    raise
        run.had_libraries |= self._collection.had_libraries
        run.collection, run.compiled_names = self._collection, self._compiled_names
        created = {event.path for event in run.of(Created)} - {event.path for event in self._collection.of(Created)}
        self._leftovers.update(path for path in created if not self._was_provided(path))
        overwritten = {event.path for event in run.of(Overwrote) if self._was_provided(event.path)}
        if mutant is None:
            self.pool.always_overwritten |= overwritten
        elif overwritten - self.pool.always_overwritten:
            run.damaged_copy = True
            self.close()  # later experiments must not inherit the damage
        return run

    def run_each(self) -> Observations:
        """Run the experiment that this server is only for, one test at a time."""
        experiment, whole = self._experiment, self._collection
        require_copy_was_imported(whole)
        for test in list(whole.tests) if whole.finished else ():
            run = self.run(replace(experiment, tests=[test], timeout=experiment.timeout_each))
            whole.results |= run.results
            if run.timed_out and test not in run.results:
                whole.hung.add(test)
            whole.running += run.running
            for event in (*run.of(Denied), *run.of(Connection), *run.reached()):
                whole.add(test, event)
        return whole

    @property
    def has_libraries(self) -> bool:
        return self._collection.had_libraries

    def stop_forking(self) -> None:
        """End the process, and keep the copy. A new process may need a port or a lock that this one took at import."""
        self._can_fork = False
        self._running.close()

    def close(self) -> None:
        self.is_closed = True
        self._open.close()

    def _in_a_fork(self, experiment: Experiment) -> Observations | None:
        """Run the experiment in a fork. Return None if forking is unsafe, or if the mutant needs a new import."""
        if not (self._can_fork and self._launcher.workspace.warm.trusts_fork_servers):
            self.stop_forking()
            return None
        mutant = experiment.mutant
        swap = mutant.swap if mutant else None
        is_too_late = mutant and not swap and mutant.path in self._in_memory
        if _is_a_migration(mutant) or is_too_late:
            return None
        log, began = recording.new_log(self._trial), time.monotonic()
        if mutant and swap:
            swap = {**swap, "file": str(self._trial.root / mutant.path)}
        stop_file = log.with_suffix(".stop")
        job = self._job(experiment) | {"log": str(log), "swap": swap, "stop_file": str(stop_file)}
        reply = self._ask(job, on_stuck=lambda: self._trial.write(stop_file, b""))
        if reply is None:
            raise GateError("pytest ended in the middle of an experiment", clip(self._output))
        self._can_fork = reply["forks"]
        run = Observations(seconds=time.monotonic() - began, timed_out=reply["timed_out"], was_forked=True)
        run.deadlocked = run.timed_out and reply["busy"] < _BUSY_IN_A_LOOP * (experiment.timeout or 0)
        files = {*map(file_of, experiment.tests or ())}
        run.uncollected = {path: result for path, result in self._collection.uncollected.items() if path in files}
        if mutant is None and reply["busy"] < _BUSY_WHEN_ASLEEP * run.seconds:
            self.pool.seconds_asleep += run.seconds
        return None if recording.read(self._trial, log, run).of(NeedsNewProcess) else run

    def _in_a_new_process(self, experiment: Experiment) -> Observations:
        """Run the experiment in a new pytest process, in this server's copy of the tree."""
        log = recording.new_log(self._trial)
        job = self._job(experiment) | {"log": str(log)}
        collect = replace(
            self._experiment,
            tests=sorted({*map(file_of, experiment.tests or ())}),
            database=Database.FRESH if _is_a_migration(experiment.mutant) else Database.SAVED,
            timeout=(experiment.timeout or self._launcher.settings.timeout)
            + _SLOWDOWN_OF_A_START * (self._collection.seconds + self._launcher.workspace.warm.seconds_importing),
        )
        started = self._launcher.run(self._trial, collect, job)
        uncollected = {} if experiment.mutant else started.uncollected  # a mutant that breaks an import is not caught
        run = Observations(started.code, started.output, started.seconds, started.timed_out, uncollected=uncollected)
        run.had_libraries = started.had_libraries
        return recording.read(self._trial, log, run)

    def _job(self, experiment: Experiment) -> dict[str, Any]:
        """The request that the runtime's `fork_server` reads."""
        record = experiment.record
        modules = {"mocks": record.mocks, "injected_errors": record.crashes, "web_clients": experiment.crash_is_500}
        return {
            "tests": list(experiment.tests or ()),
            "every_line": experiment.record.every_line,
            "patches": [name for name, is_wanted in modules.items() if is_wanted],  # modules of the runtime to start
            "tracebacks": experiment.record.tracebacks,
            "stop_at": sorted(experiment.until.value),
            "limit_resources": experiment.mutant is not None or experiment.access is Access.SEALED,
            "leftovers": sorted(self._leftovers),
            "mutate_after_setup": experiment.mutate_after_setup,
            "timeout": experiment.timeout or self._launcher.settings.timeout,
        }

    def _start(self, stack: contextlib.ExitStack, start: process.Start, log: Path) -> process.Child:
        trial = self._trial
        (their_requests, our_requests), (our_replies, their_replies) = os.pipe(), os.pipe()
        self._requests = stack.enter_context(open(our_requests, "wb", buffering=0))  # noqa: SIM115 - `stack` closes it
        self._replies = stack.enter_context(open(our_replies, "rb"))  # noqa: SIM115
        theirs = (their_requests, their_replies)
        try:
            command, env = self._launcher.command(trial, self._experiment, log, pipes=theirs)
            with open(trial.write(trial.spare / "output", b""), "wb") as output:
                streams = {"stdout": output, "stderr": output, "pass_fds": theirs}
                return stack.enter_context(start(command, trial.root, env, trial.limits, **streams))
        finally:
            for descriptor in theirs:
                os.close(descriptor)

    def _ask(self, request: object = None, *, on_stuck: Callable[[], object], deadline: float = float("inf")) -> Any:
        """Send a request, and wait for the reply. None if the process has ended, or the deadline has passed."""
        reply = self._exchange(request, on_stuck, deadline)
        self._child.poll()  # it raises ForkDiffered, which makes the reply worthless
        return reply

    def _exchange(self, request: object, on_stuck: Callable[[], object], deadline: float) -> Any:
        with contextlib.suppress(OSError, ValueError):
            if request:
                self._requests.write(json.dumps(request).encode() + b"\n")
            while not select.select([self._replies], [], [], cancellation.TICK)[0]:
                cancellation.check_scope()
                if self._trial.connections.is_stuck():
                    on_stuck()
                if time.monotonic() > deadline:
                    return None
            return json.loads(self._replies.readline())
        return None

    def _was_provided(self, path: str) -> bool:
        """Whether a path was there from the start, and is not only what an earlier experiment left behind."""
        sources = self._trial.sources
        is_linked = any(folder in sources for folder in parents(path))
        return path.startswith("~") or path in sources or is_linked or any(p.startswith(f"{path}/") for p in sources)

    @property
    def _output(self) -> str:
        return self._trial.relative(self._trial.read(self._trial.spare / "output").decode(errors="replace"))


def _is_a_migration(mutant: Alteration | None) -> bool:
    """Whether the mutant is in a migration. A database that is migrated already would not show it."""
    return mutant is not None and "migrations" in mutant.path.split("/")
