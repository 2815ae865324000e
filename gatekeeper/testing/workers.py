"""A pool of warm pytest processes that run a few tests at a time in the sandbox, with or without a mutant."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any, Literal, Protocol, TypeVar

from gatekeeper.core.text import clip
from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime import tracing
from gatekeeper.system import cancellation, process, sandbox
from gatekeeper.testing.results import Cause, Run, file_of
from gatekeeper.testing.runner import Plan, PytestRunner
from gatekeeper.testing.sandbox_needs import mentions_refusal
from gatekeeper.trial.copy import parents
from gatekeeper.trial.trial import Access, Trial

T = TypeVar("T")
R = TypeVar("R")
_MOST_WORKERS, _JOBS_FOR_A_WORKER = 4, 6  # starting one costs as much as several jobs
_MOST_SLEEPING_WORKERS, _LONG_SLEEP = 8, 3.0  # tests that sleep need no core of their own
Until = Literal["failed", "failed_assertion", "the end"]


class Alteration(Protocol):
    """Other content for one file, such as a mutant."""

    @property
    def path(self) -> str: ...

    @property
    def data(self) -> bytes: ...

    @property
    def swap(self) -> dict[str, object] | None:
        """The altered function alone, for a process that has already imported the file; None if that cannot work."""


def mutant_timeout(seconds: float) -> float:
    """How long a mutant may take, given how long the unaltered code took."""
    return 0.5 + 4 * seconds


@dataclass(eq=False)
class WorkerPool:
    """The workers for one tree, each started when first needed."""

    runner: PytestRunner
    tree: Tree
    tests: Collection[str]  # their files are collected whole
    lenient: bool = False
    usually_changed: set[str] = field(default_factory=set)  # files that the tests overwrite even with no mutant
    slept: float = 0  # the seconds of the unaltered jobs that mostly slept
    online: threading.Lock = field(default_factory=threading.Lock)  # held by the one job that may use the network
    _workers: list[Worker] = field(default_factory=list)
    _idle: queue.SimpleQueue[Worker] = field(default_factory=queue.SimpleQueue)

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.reset()

    def each(self, work: Callable[[Worker, T], R], items: Iterable[T]) -> list[R]:
        def on_a_worker(item: T) -> R:
            try:
                worker = self._idle.get_nowait()
            except queue.Empty:
                self._workers.append(worker := Worker(self))
            try:
                return work(worker, item)
            finally:
                self._idle.put(worker)

        waiting = list(items)
        return cancellation.parallel(on_a_worker, waiting, self.runner.settings.workers or self._isolated(len(waiting)))

    def _isolated(self, jobs: int) -> int:
        """How many workers to use unasked. Tests can share nothing if the sandbox keeps them from every service."""
        allowed = self.runner.workspace.sandbox_settings
        can_share = sandbox.gaps() or allowed.writable or allowed.network
        if can_share or self.runner.needs.access_for(None) is Access.ONLINE:
            return 1
        if self.slept > _LONG_SLEEP:
            return max(1, len(self._workers), min(_MOST_SLEEPING_WORKERS, jobs // 2))
        return max(1, len(self._workers), min(os.cpu_count() or 1, _MOST_WORKERS, jobs // _JOBS_FOR_A_WORKER))


@dataclass(eq=False)
class Worker:
    """Runs one job at a time, in a fork server without the network or, for tests that need it, in one with it."""

    pool: WorkerPool
    collected: Run = field(default_factory=Run)  # what the last server that was used has collected
    resets: int = 0
    _servers: dict[Access, _ForkServer] = field(default_factory=dict)
    _open: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def run(
        self,
        tests: Sequence[str],
        mutant: Alteration | None = None,
        *,
        timeout: float | None = None,
        trace: bool = False,
        until: Until = "the end",
        after_setup: bool = False,
    ) -> Run:
        """Run tests or test functions in a new process, in this order, `until` the first such result.

        With `after_setup`, the first test's fixtures still get the unaltered code, where that is possible.
        """
        runner = self.pool.runner
        job = {"tests": list(tests), "trace": trace, "until": until, "timeout": timeout or runner.settings.timeout}
        job["after_setup"] = after_setup
        access = runner.needs.access_for(tests)
        run = self._run(access, job, mutant)
        if self.pool.tree is not runner.workspace.change.head:
            return run
        if mutant is None:
            return runner.needs.learn(
                run, lambda: run if access is Access.ONLINE else self._run(Access.ONLINE, job, None)
            )
        denied = [test for test in runner.needs.doubtful(run) if _was_denied(run, test)]
        if access is Access.OFFLINE and (denied or not self.collected.finished):
            self.run(denied or tests)
            if runner.needs.access_for(tests) is Access.ONLINE:
                return self._run(Access.ONLINE, job, mutant)
        return run

    def reset(self) -> None:
        """Throw away the processes and their copies. The next job starts afresh."""
        self.resets += 1
        self._servers.clear()
        self._open.close()

    def _run(self, access: Access, job: dict[str, Any], mutant: Alteration | None) -> Run:
        may_overlap = access is Access.OFFLINE or self.pool.runner.settings.workers
        with contextlib.nullcontext() if may_overlap else self.pool.online:
            return self._run_in_server(access, job, mutant)

    def _run_in_server(self, access: Access, job: dict[str, Any], mutant: Alteration | None) -> Run:
        if access not in self._servers:
            self._servers[access] = self._open.enter_context(_serving(self.pool, access))
        server = self._servers[access]
        self.collected = server.collected
        run = server.run(job, mutant)
        changed = set(filter(server.was_provided, run.marked(tracing.CHANGED)))
        if mutant is None:
            self.pool.usually_changed |= changed
            self.pool.slept += run.seconds if run.asleep else 0
        elif changed - self.pool.usually_changed:  # the mutant damaged the copy, which later jobs must not inherit
            self.reset()
        return run


def _was_denied(run: Run, function: str) -> bool:
    results = (result for test, result in (run.uncollected | run.results).items() if test.startswith(function))
    return any(result.kind is Cause.DENIED or not result.failed for result in results)


@dataclass(eq=False)
class _ForkServer:
    """One copy of the tree, and one process that has collected the tests in it."""

    runner: PytestRunner
    trial: Trial
    plan: Plan
    requests: IO[bytes]
    replies: IO[bytes]
    collected: Run = field(default_factory=Run)
    forks: bool = False
    loaded: frozenset[str] = frozenset()  # what the process has imported or read, and would not see altered

    def run(self, job: dict[str, Any], mutant: Alteration | None) -> Run:
        if not self.collected.finished:
            return Run(output=self.collected.output)
        log = self.trial.spare / f"{os.urandom(6).hex()}.log"
        job = {**job, "log": str(log), "limited": mutant is not None}
        swap = mutant.swap if mutant else None
        migrates = mutant is not None and "/migrations/" in mutant.path
        files = {file_of(test): None for test in job["tests"]}
        uncollected = {path: result for path, result in self.collected.uncollected.items() if path in files}
        with self.trial.altered(mutant.path, mutant.data) if mutant else contextlib.nullcontext():
            if self.forks and not (migrates or (mutant and not swap and mutant.path in self.loaded)):
                began = time.monotonic()
                job["swap"] = swap and mutant and {**swap, "file": str(self.trial.root / mutant.path)}
                reply = self.ask(job)
                if reply is None:
                    raise GateError("pytest ended in the middle of an experiment", clip(self.output))
                run = Run(seconds=time.monotonic() - began, timed_out=reply["timed_out"], uncollected=uncollected)
                run.asleep = reply["busy"] < run.seconds / 8
                if not self.runner.read_log(self.trial, log, run).unswappable:
                    return run
            plan = replace(self.plan, select=tuple(files), job=job, migrated_as="" if migrates else None)
            run = self.runner.run(self.trial, plan, job["timeout"] + 3 * self.collected.seconds)
            run = Run(run.code, run.output, run.seconds, run.timed_out, uncollected={} if mutant else uncollected)
            return self.runner.read_log(self.trial, log, run)

    def was_provided(self, path: str) -> bool:
        """Whether a path was there from the start, and is not only what an earlier job left behind."""
        sources = self.trial.sources
        is_linked = any(folder in sources for folder in parents(path))
        return path.startswith("~") or path in sources or is_linked or any(p.startswith(f"{path}/") for p in sources)

    def ask(self, request: object = None) -> Any:
        """Send a request, and wait for the reply. None if the process has ended."""
        with contextlib.suppress(OSError, ValueError):
            if request:
                self.requests.write(json.dumps(request).encode() + b"\n")
            while not select.select([self.replies], [], [], cancellation.TICK)[0]:
                cancellation.check_scope()
            return json.loads(self.replies.readline())
        return None

    @property
    def output(self) -> str:
        return self.trial.relative(self.trial.read(self.trial.spare / "output").decode(errors="replace"))


@contextlib.contextmanager
def _serving(pool: WorkerPool, access: Access) -> Iterator[_ForkServer]:
    runner, began = pool.runner, time.monotonic()
    plan = Plan(
        tuple({file_of(test): None for test in pool.tests}),
        experiment=True,
        lenient=pool.lenient,
        reads=True,
        tracebacks=False,
    )
    with runner.workspace.trial(pool.tree, access=access) as trial, contextlib.ExitStack() as stack:
        (their_requests, our_requests), (our_replies, their_replies) = os.pipe(), os.pipe()
        requests = stack.enter_context(open(our_requests, "wb", buffering=0))
        replies = stack.enter_context(open(our_replies, "rb"))
        theirs = (their_requests, their_replies)
        try:
            command, env, log = runner.prepare(trial, replace(plan, serve=theirs))
            with open(trial.write(trial.spare / "output", b""), "wb") as output:
                streams = {"stdout": output, "stderr": output, "pass_fds": theirs}
                stack.enter_context(process.start(command, trial.root, env, trial.limits, **streams))
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        server = _ForkServer(runner, trial, plan, requests, replies)
        greeting = server.ask()
        if greeting is None and access is Access.ONLINE and not mentions_refusal(server.output):
            raise GateError("pytest ended before an experiment could start", clip(server.output))
        runner.keep_database(trial, log)
        server.collected = runner.read_log(trial, log, Run(output=server.output, seconds=time.monotonic() - began))
        server.collected.finished = greeting is not None
        if greeting:
            server.collected.compiled = frozenset(greeting["compiled"])
            read = server.collected.marked(tracing.READ, tracing.READ_BY_TEST)
            server.forks, server.loaded = greeting["forks"], frozenset({*greeting["loaded"], *read})
        yield server
