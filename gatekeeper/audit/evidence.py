"""What several of the audit's checks rest on: the branch's history, and one run of the whole suite."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from gatekeeper.audit.history import History
from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError
from gatekeeper.runtime.site.gatekeeper_runtime.events import Connection
from gatekeeper.syntax.changes import ParsedChange, is_compiled, worth_testing
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Record
from gatekeeper.testing.main_run import has_tests
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS
from gatekeeper.trial.access import Access

MOST_FILES = 60  # whose lines are recorded; each one slows the suite down


@dataclass(eq=False)
class Evidence:
    """Build one for an audit, and give it to each check. A part is gathered when the first check needs it."""

    code: ParsedChange
    _suite_run: Observations | GateError | None = None  # an error is kept too, or each check would run the suite again

    @cached_property
    def history(self) -> History:
        return History.of(self.code.change)

    @cached_property
    def recent_commits(self) -> Mapping[str, int]:
        """The source files with the most recent commits, and how many each has, most first."""
        history, layout = self.history, self.code.layout
        paths = (path for path in layout.tree.files if layout.is_source(path) and layout.is_in_package(path))
        counts = {path: sum(map(history.is_recent, history.edits.get(path, ()))) for path in paths}
        return dict(sorted(counts.items(), key=lambda item: -item[1])[:MOST_FILES])

    @cached_property
    def watched(self) -> Mapping[str, list[ast.stmt]]:
        """The statements of those files for which the suite's run records whether a test executes them."""
        self.code.change.head.load(self.recent_commits)
        files = filter(None, map(self.code.file, self.recent_commits))
        found = {f.path: [s for s in f.statements if worth_testing(f, s) and not is_compiled(f, s)] for f in files}
        return {path: statements for path, statements in found.items() if statements}

    def suite_run(self, executor: Executor) -> Observations:
        """With the suite's connections and the watched lines. Raises GateError if it did not run to its end."""
        if self._suite_run is None:
            try:
                self._suite_run = self._run_suite(executor)
            except GateError as error:
                self._suite_run = error
        run = self._suite_run
        if isinstance(run, GateError):
            raise run
        if run.timed_out or not run.finished or run.running:
            last_line = one_line(run.output.rpartition("\n")[2])
            cause = f"timed out after {executor.launcher.settings.timeout:g} s" if run.timed_out else last_line
            raise GateError(f"the tests did not run to their end: {cause}", clip(run.output))
        return run

    def _run_suite(self, executor: Executor) -> Observations:
        if not has_tests(self.code.layout, executor.launcher.settings):
            return Observations(code=NO_TESTS, finished=True)
        lines = {path: [statement.lineno for statement in statements] for path, statements in self.watched.items()}
        experiment = Experiment(self.code.change.head, None, Access.WATCHED, Record(tracebacks=True, lines=lines))
        run = executor.run(experiment)
        if run.failures or not run.finished:  # a watched process cannot gain rights, so a test may miss its sudo
            connections = run.events.get(Connection, {})
            run = executor.run(replace(experiment, access=Access.FULL))
            run.events[Connection] = connections
        executor.needs.note_unsandboxed(run)
        return run
