"""Runs commands one after another in one copy of a tree."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.testing import recording
from gatekeeper.testing.command import ANSWER_FILE, ROOT, SPARE, Command
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.trial import Trial


@dataclass(frozen=True)
class Session:
    """Get one from the executor. `trial` gives access to the copy's files between two commands."""

    trial: Trial

    def run(self, command: Command) -> Observations:
        trial = self.trial
        log = recording.new_log(trial, logs_each_test=False)
        args = [self._with_paths(word) for word in command.args]
        done = trial.run(
            args, env=self._environment(command), stdin=command.stdin, timeout=command.timeout, cap=command.most_output
        )
        run = Observations(done.code, trial.relative(done.output), done.seconds, done.timed_out)
        run.flooded, run.stdout, run.root = done.flooded, done.stdout, str(trial.root)
        if ANSWER_FILE in command.args:
            run.answer = trial.relative(trial.read(Path(self._with_paths(ANSWER_FILE))).decode(errors="replace"))
        return recording.read(trial, log, run)

    def _environment(self, command: Command) -> dict[str, str]:
        own = self.trial.tool_env() if command.is_tool else self.trial.env(command.import_roots)
        own["PYTHONPATH"] = os.pathsep.join([own["PYTHONPATH"], *command.more_python_path])
        everything = {**command.default_variables, **own, **command.variables}
        return {name: self._with_paths(value) for name, value in everything.items()}

    def _with_paths(self, text: str) -> str:
        return text.replace(ROOT, str(self.trial.root)).replace(SPARE, str(self.trial.spare))
