"""The executor runs every experiment. It alone chooses the process, the sandbox and the workers, and what to reuse."""

from __future__ import annotations

import contextlib
import copy
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime.events import LISTENED, REACHED
from gatekeeper.system import cancellation, sandbox
from gatekeeper.system.forking import ForkDiffered
from gatekeeper.system.once import Once
from gatekeeper.testing import libraries
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.fork_controls import run_with_control
from gatekeeper.testing.fork_server import ForkServer, Pool
from gatekeeper.testing.launcher import Launcher
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.refused_services import Refusals
from gatekeeper.testing.results import Cause, file_of
from gatekeeper.testing.sandbox_needs import SandboxNeeds
from gatekeeper.testing.session import Batch, Session, split_between
from gatekeeper.trial.access import Access
from gatekeeper.trial.unchecked import Need
from gatekeeper.trial.workspace import Workspace

T = TypeVar("T")
R = TypeVar("R")
_MOST_WORKERS = 4  # each holds a copy of the project and a pytest process
_JOBS_FOR_A_WORKER = 2  # starting one costs about as much as this many jobs, of a few runs each
_MOST_SLEEPING_WORKERS = 8  # tests that sleep need no core of their own
_JOBS_FOR_A_SLEEPING_WORKER = 2
_MOST_KEPT_EXPERIMENTS = 40
_LONG_SLEEP = 3.0  # seconds that experiments have slept in all, from which more workers pay off
_worker: ContextVar[int] = ContextVar("worker", default=0)  # each has fork servers of its own


class NeedsMoreAccess(BaseException):
    """An executor that must stay offline cannot go on. Not an Exception, so that no general handler swallows it."""


@dataclass(eq=False)
class Executor:
    launcher: Launcher
    needs: SandboxNeeds = field(default_factory=SandboxNeeds)
    stays_offline: bool = False  # see `offline_twin`
    _pools: list[Pool] = field(default_factory=list)
    _workers_used: int = 1
    _network: threading.Lock = field(default_factory=threading.Lock)  # held by the one fork that may use it
    _probes_use_services: bool = False
    _reused: Once = field(default_factory=Once)

    @property
    def workspace(self) -> Workspace:
        return self.launcher.workspace

    def offline_twin(self) -> Executor | None:
        """Return an executor that may work beside this one, or None if their experiments could disturb each other.

        It raises NeedsMoreAccess at the first experiment that needs, or tries to reach, anything outside its copy.
        """
        may_overlap = not self.launcher.settings.workers and self._keeps_experiments_apart()
        if not may_overlap or (os.cpu_count() or 1) == 1:
            return None
        return Executor(self.launcher, copy.deepcopy(self.needs), stays_offline=True, _reused=self._reused)

    def run(self, experiment: Experiment, started: Callable[[], None] = lambda: None) -> Observations:
        """Run an experiment, and return what it showed.

        `started` is called once a new process has its copy of the tree. Other work can wait for that, so as not to take
        the copy with the warmest caches.
        """
        if experiment.command:
            with self.session(experiment.tree, experiment.access or Access.OFFLINE, experiment.purpose) as session:
                return session.run(experiment.command)
        if experiment.access is None:
            return self._with_least_access(experiment)
        if self.stays_offline and experiment.access is not Access.OFFLINE:
            raise NeedsMoreAccess
        if experiment.may_reuse:
            return self._reuse_or_run(experiment)
        try:
            run = self._in_pytest(experiment, experiment.access, started)
        except ForkDiffered:
            return self.run(experiment)
        if self.stays_offline and run.refused():
            raise NeedsMoreAccess
        is_in_doubt = libraries.may_have_spoiled(run, experiment, self.needs.outside.passing)
        return self._confirmed_without_libraries(experiment, run) if is_in_doubt else run

    def _confirmed_without_libraries(self, experiment: Experiment, run: Observations) -> Observations:
        """Return `run` if the tests fare no better without the libraries. Otherwise give those up, and run it again."""
        record = replace(experiment.record, every_line=False, mocks=False, crashes=False)  # these need a fork server
        if not libraries.fared_better(self.run(replace(experiment, record=record, collects_anew=True)), than=run):
            return run
        self.workspace.warm.trusts_libraries = False
        return self.run(experiment)

    def _in_pytest(self, experiment: Experiment, access: Access, started: Callable[[], None]) -> Observations:
        if experiment.timeout_each:
            files = frozenset(map(file_of, experiment.tests or ()))
            alone = Pool(experiment.tree, files, tolerate_missing_imports=False)
            with contextlib.closing(ForkServer(self.launcher, alone, access, experiment)) as server:
                return self._blame_sandbox(experiment, server.run_each())
        if pool := self._pool_for(experiment):
            may_overlap = access is Access.OFFLINE or self.launcher.settings.workers
            with contextlib.nullcontext() if may_overlap else self._network:
                run = run_with_control(self._server(pool, access), experiment, self.workspace.warm)
                return self._blame_sandbox(experiment, run)
        with self.workspace.trial(experiment.tree, experiment.purpose, access, experiment.first_home) as trial:
            started()
            return self._blame_sandbox(replace(experiment, access=trial.access), self.launcher.run(trial, experiment))

    @contextlib.contextmanager
    def session(self, tree: Tree, access: Access, purpose: str) -> Iterator[Session]:
        """Open one copy of a tree, for commands that build on each other's files.

        `purpose` is as for an `Experiment`.
        """
        with self.workspace.trial(tree, purpose, access) as trial:
            yield Session(trial, self.workspace.warm)

    def run_batches(self, work: Callable[[Session, T], R], batches: Sequence[Batch[T]], purpose: str) -> dict[T, R]:
        """Apply `work` to each item, in a session that it shares with others of its batch and that watches reads.

        Batches run side by side, but those that may use a service keep to `[tests] workers`.
        """
        results: dict[T, R] = {}

        def run_batch(batch: Batch[T]) -> None:
            with self.session(batch.tree, batch.access, purpose) as opened, opened.watching_reads() as session:
                for item in batch.items:
                    results[item] = work(session, item)

        independent = [batch for batch in batches if not batch.may_use_services]
        sharing = [batch for batch in batches if batch.may_use_services]
        for chosen, workers in ((independent, os.cpu_count() or 1), (sharing, self.launcher.settings.workers or 1)):
            cancellation.parallel(run_batch, split_between(chosen, workers), workers)
        return results

    def map(self, work: Callable[[T], R], items: Iterable[T], long: bool = False) -> list[R]:
        """Apply `work`, which runs experiments, to each item: side by side, where they cannot disturb each other.

        `long` says that each item takes as long as starting a worker does.
        """
        waiting = list(items)
        jobs = len(waiting) * _JOBS_FOR_A_WORKER if long else len(waiting)
        workers = self.launcher.settings.workers or self._isolated_workers(jobs)
        self._workers_used = max(self._workers_used, min(workers, len(waiting)))
        idle: queue.LifoQueue[int] = queue.LifoQueue()
        for number in reversed(range(workers)):
            idle.put(number)

        def on_a_worker(item: T) -> R:
            token = _worker.set(idle.get())
            try:
                return work(item)
            finally:
                idle.put(_worker.get())
                _worker.reset(token)

        return cancellation.parallel(on_a_worker, waiting, workers)

    def run_sealed(self, experiments: Iterable[Experiment]) -> list[Observations]:
        """Run these experiments side by side, or in turn if they may share a service or a writable path."""
        workspace = self.workspace
        share_files = workspace.sandbox_settings.writable or not sandbox.can_seal()
        share_services = self._probes_use_services or (workspace.disposable and not sandbox.sees_every_connection())
        workers = self.launcher.settings.workers or (1 if share_files or share_services else _MOST_WORKERS)
        return cancellation.parallel(self.run, experiments, workers)

    @contextlib.contextmanager
    def warm(self, tree: Tree, tests: Iterable[str], tolerate_missing_imports: bool = False) -> Iterator[None]:
        """Say that many experiments on these tests will follow, so that their files are collected once, and forked.

        The head's processes outlive the block, since a later rung can use them too.
        """
        pool = self._warm_pool(tree, {*map(file_of, tests)}, tolerate_missing_imports)
        try:
            yield
        finally:
            if tree is not self.workspace.change.head:
                self._pools.remove(pool)
                pool.close()

    def discard_copies(self) -> None:
        """Make this worker's next experiment start from a new copy, in case an earlier one left something behind."""
        for pool in self._pools:
            pool.close(_worker.get())

    def learn_needs(self, experiment: Experiment) -> Observations:
        """Run unaltered tests with the least access that they need, and remember what that is."""
        access = self.needs.access_for(experiment.tests)
        first = self.run(replace(experiment, access=access))
        online = replace(experiment, access=Access.ONLINE)
        return self.needs.learn(first, experiment.tests, lambda: first if access is Access.ONLINE else self.run(online))

    def _with_least_access(self, experiment: Experiment) -> Observations:
        """Run it offline, and again with the disposable services if the unaltered tests turn out to need them."""
        control = experiment.control or self.workspace.change.head
        # A seed of 0 is the usual one, and so alters nothing.
        is_altered = experiment.mutant or experiment.record.runner or experiment.hash_seed
        if experiment.tree is control and not is_altered:
            return self.learn_needs(experiment)
        access = self.needs.access_for(experiment.tests)
        run = self.run(replace(experiment, access=access))
        self._rule_out_the_sandbox(experiment, run, control)
        if run.had_libraries and not self.workspace.warm.trusts_libraries:
            run = self.run(replace(experiment, access=access))
        # The control run says nothing of a run that was given up, and may have been of the test's other version.
        is_in_doubt = control is not self.workspace.change.head or not run.finished
        was_hindered = is_in_doubt and not experiment.mutant and (run.refused() or run.refused_at_import())
        if access is Access.OFFLINE and (self.needs.access_for(experiment.tests) is Access.ONLINE or was_hindered):
            return self.run(replace(experiment, access=Access.ONLINE))
        return run

    def _rule_out_the_sandbox(self, experiment: Experiment, run: Observations, control: Tree) -> None:
        """Learn whether the sandbox is why tests did not pass, by running each once on the unaltered `control` tree."""
        suspects = self.needs.unexplained(run, experiment.tests)
        # Most mutants make a test fail, so only a sign of the sandbox, or the warm process, is worth a control run.
        if run.collection and not run.had_libraries:
            suspects = {function for function in suspects if _looks_denied(run, function)}
        pytest_got_through = (run.collection or run).finished
        if suspects or not pytest_got_through:
            self.needs.explained |= suspects
            tests = sorted(suspects) if pytest_got_through else experiment.tests
            self.learn_needs(Experiment(control, tests, only_warns=experiment.only_warns))

    def _blame_sandbox(self, experiment: Experiment, run: Observations) -> Observations:
        """Mark the results that the sandbox caused, record the tests that lacked a service, and return `run`."""
        workspace, access = self.workspace, experiment.access
        self.needs.blame_sandbox(run, was_sandboxed=access is not Access.FULL)
        if access is Access.SEALED and (run.addresses(REACHED) or run.addresses(LISTENED)):
            self._probes_use_services = True
        has_every_allowed_service = access in (Access.ONLINE, Access.SEALED) and workspace.guards_network(access)
        if has_every_allowed_service and not experiment.mutant:
            is_unaltered = experiment.tree in (workspace.change.head, workspace.change.base)
            Refusals(run, experiment.tests, self.needs.outside, is_unaltered, sandbox.sees_every_connection()).mark()
        # A probe (SEALED) reports a lacking service itself. So does the caller of a run that only lists tests.
        if access is Access.ONLINE and not experiment.record.all_tests:
            for name, addresses in run.needs_service.items():
                workspace.unchecked.add(Need(name, addresses, blocks=not experiment.only_warns))
        return run

    def _reuse_or_run(self, experiment: Experiment) -> Observations:
        """Return an earlier run of this experiment if there is one. Otherwise run it, and keep it if nothing failed."""
        pending = sorted(self.launcher.pending)
        entry = self.launcher.cache_entry("experiment", experiment, pending, most_kept=_MOST_KEPT_EXPERIMENTS)

        def load_or_run() -> Observations:
            if kept := entry.get():
                return Observations.from_json(kept)
            run = self.run(replace(experiment, may_reuse=False))
            if run.finished and not run.failures:
                entry.put(run.to_json())
            return run

        return self._reused.get(entry.key, load_or_run)

    def _pool_for(self, experiment: Experiment) -> Pool | None:
        """Return the pool of fork servers to run an experiment in, or None to give it a new process.

        A warm pool is used if there is one. A new one is started only for what needs a fork: a mutant, a trace of every
        line, or a check of mocks.
        """
        if experiment.tests is None or not _can_run_in_a_fork(experiment):
            return None
        record = experiment.record
        wanted = (experiment.tree, {*map(file_of, experiment.tests)}, experiment.tolerate_missing_imports)
        needs_a_fork = experiment.mutant or record.every_line or record.mocks
        if needs_a_fork or any(pool.serves(*wanted) for pool in self._pools):
            return self._warm_pool(*wanted)
        return None

    def _warm_pool(self, tree: Tree, files: set[str], tolerate_missing_imports: bool) -> Pool:
        for pool in reversed(self._pools):
            if pool.serves(tree, files, tolerate_missing_imports):
                return pool
        pool = Pool(tree, frozenset(files), tolerate_missing_imports)
        self._pools.append(pool)
        return self.workspace.keep_open(contextlib.closing(pool))

    def _server(self, pool: Pool, access: Access) -> ForkServer:
        return pool.server(self.launcher, _worker.get(), access)

    def _keeps_experiments_apart(self) -> bool:
        allowed = self.workspace.sandbox_settings
        is_online = allowed.network or self.needs.access_for(None) is Access.ONLINE
        return sandbox.isolates() and not (is_online or allowed.writable)

    def _isolated_workers(self, jobs: int) -> int:
        """Return how many workers to use when the settings do not say: one, unless the sandbox keeps tests apart."""
        if not self._keeps_experiments_apart():
            return 1
        if sum(pool.seconds_asleep for pool in self._pools) > _LONG_SLEEP:
            worth_starting = min(_MOST_SLEEPING_WORKERS, jobs // _JOBS_FOR_A_SLEEPING_WORKER)
        else:
            worth_starting = min(os.cpu_count() or 1, _MOST_WORKERS, jobs // _JOBS_FOR_A_WORKER)
        return max(self._workers_used, worth_starting)  # those that have started cost nothing more


def _can_run_in_a_fork(experiment: Experiment) -> bool:
    """Whether a fork will do. It will not if the experiment needs something that is fixed when pytest starts."""
    record = experiment.record
    needs_a_hook_at_import = (
        record.lines or record.usage or record.runner or record.all_tests or not record.instrumented
    )
    needs_its_own_start = experiment.hash_seed is not None or experiment.first_home or not experiment.repeatable
    is_outside_the_sandbox = experiment.access in (Access.FULL, Access.WATCHED)
    return not (needs_a_hook_at_import or needs_its_own_start or is_outside_the_sandbox or experiment.collects_anew)


def _looks_denied(run: Observations, function: str) -> bool:
    """Whether a test function shows a sign of the sandbox: a refusal, or a result that is not a failure.

    A test that finds no network often skips itself.
    """
    was_left_out = run.refused_at_import() and run.unanswered([function])
    if was_left_out or run.refused(test for test in run.running if test.startswith(function)):
        return True
    results = (result for test, result in (run.uncollected | run.results).items() if test.startswith(function))
    return any(result.kind is Cause.DENIED or not result.failed for result in results)
