"""Runs commands one after another in one copy of a tree."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.system import sandbox
from gatekeeper.system.forking import ForkDiffered
from gatekeeper.system.sandbox import NetworkControl
from gatekeeper.testing import file_reads, recording
from gatekeeper.testing.command import ANSWER_FILE, ROOT, SPARE, Command
from gatekeeper.testing.experiment import Record
from gatekeeper.testing.file_reads import FileReads
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.access import Access
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.warm import WarmProcesses, Warmth

T = TypeVar("T")


@dataclass(frozen=True)
class Recorder:
    """What to log in the Python processes that a command starts."""

    layout: Layout
    record: Record
    test_results: bool = False  # the outcome of each test, if the command starts pytest


@dataclass(frozen=True)
class Session:
    """A copy of a tree to run commands in, from `Executor.session`. `trial` gives access to its files."""

    trial: Trial
    warm: WarmProcesses
    reads: FileReads = field(default_factory=FileReads)  # knows nothing outside `watching_reads`

    def run(self, command: Command, recorder: Recorder | None = None) -> Observations:
        """A Python script in the sandbox runs in a fork of the warm process."""
        try:
            return self._run(command, recorder, Warmth.NONE if command.is_tool else Warmth.PYTHON)
        except ForkDiffered:
            return self._run(command, recorder, Warmth.NONE)

    def _run(self, command: Command, recorder: Recorder | None, warmth: Warmth) -> Observations:
        trial = self.trial
        log = recording.new_log(trial, logs_each_test=False)
        args = [self._with_paths(word) for word in command.args]
        env = self._environment(command)
        if recorder:
            env |= recording.variables(trial, log, recorder.layout, recorder.record)
            if recorder.test_results:
                env["PYTEST_PLUGINS"] = ",".join(filter(None, [env.get("PYTEST_PLUGINS"), recording.RESULTS_PLUGIN]))
        start = self.warm.start_for(trial, warmth)
        done = trial.run(
            args, env=env, stdin=command.stdin, timeout=command.timeout, cap=command.most_output, start=start
        )
        run = Observations(
            done.code,
            trial.relative(done.output),
            done.seconds,
            done.timed_out,
            stdout=done.stdout,
            stderr=done.stderr,
            root=str(trial.root),
            flooded=done.flooded,
        )
        if ANSWER_FILE in command.args:
            run.answer = trial.relative(trial.read(Path(self._with_paths(ANSWER_FILE))).decode(errors="replace"))
        return recording.read(trial, log, run)

    @contextlib.contextmanager
    def watching_reads(self) -> Iterator[Session]:
        """Yield the same session, with `reads` listing the files that its commands open."""
        with file_reads.watching(self.trial) as reads:
            yield replace(self, reads=reads)

    def stage_files(self) -> None:
        """Make git in the copy list the files that are there now, for a command that asks `git ls-files`."""
        with self.reads.paused():  # git opens every file
            self.trial.stage()

    @property
    def network_control(self) -> NetworkControl | None:
        """How its commands are kept from the user's services; None if they may reach them."""
        return sandbox.network_control() if self.trial.host.guards_network(self.trial.access) else None

    def _environment(self, command: Command) -> dict[str, str]:
        own = self.trial.tool_env() if command.is_tool else self.trial.env(command.import_roots)
        own["PATH"] = os.pathsep.join([*command.program_folders, own["PATH"]])
        own["PYTHONPATH"] = os.pathsep.join([own["PYTHONPATH"], *command.more_python_path])
        everything = {**command.default_variables, **own, **command.variables}
        return {name: self._with_paths(value) for name, value in everything.items()}

    def _with_paths(self, text: str) -> str:
        return text.replace(ROOT, str(self.trial.root)).replace(SPARE, str(self.trial.spare))


@dataclass(frozen=True)
class Batch(Generic[T]):
    """Items of work that may share one session. A copy for each would make the cost grow with items times files."""

    tree: Tree
    access: Access
    items: Sequence[T]
    may_use_services: bool = False  # then it could disturb another batch that runs beside it


def split_between(batches: Sequence[Batch[T]], workers: int) -> list[Batch[T]]:
    """Cut up each batch that has more than one worker's share of all the items."""
    share = max(1, math.ceil(sum(len(batch.items) for batch in batches) / workers))
    return [
        replace(batch, items=batch.items[start : start + share])
        for batch in batches
        for start in range(0, len(batch.items), share)
    ]
