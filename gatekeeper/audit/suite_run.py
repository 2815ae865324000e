"""Runs the whole suite once for the audit, recording its connections and what it executes of the most changed files."""

from __future__ import annotations

import ast
from dataclasses import replace

from gatekeeper.audit.history import DAY, Commit, History
from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError
from gatekeeper.rungs.context import Context
from gatekeeper.runtime.site.gatekeeper_runtime.events import Connection
from gatekeeper.syntax.changes import is_compiled, worth_testing
from gatekeeper.testing.experiment import (
    Experiment,
    Record,
)
from gatekeeper.testing.main_run import has_tests
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS
from gatekeeper.trial.access import Access

RECENT_DAYS = 365
MOST_FILES = 60


def is_recent(history: History, commit: Commit) -> bool:
    """Within a year of the last commit, so that a quiet project still has results."""
    return commit.time >= history.commits[:2][-1].time - RECENT_DAYS * DAY


def churn(context: Context) -> dict[str, int]:
    """The source files with the most recent commits, and how many each has, most first."""
    history, layout = context.once(History.of), context.layout
    paths = (path for path in layout.tree.files if layout.is_source(path) and layout.is_in_package(path))
    counts = {path: sum(is_recent(history, commit) for commit in history.edits.get(path, ())) for path in paths}
    return dict(sorted(counts.items(), key=lambda item: -item[1])[:MOST_FILES])


def watched(context: Context) -> dict[str, list[ast.stmt]]:
    head, paths = context.change.head, context.once(churn)
    head.load(paths)
    files = filter(None, (context.code.file(path) for path in paths))
    found = {f.path: [s for s in f.statements if worth_testing(f, s) and not is_compiled(f, s)] for f in files}
    return {path: statements for path, statements in found.items() if statements}


def whole_suite(context: Context) -> Observations:
    """Raises GateError if the suite did not run to its end."""
    run = context.once(_run)
    if isinstance(run, GateError):
        raise run
    if run.timed_out or not run.finished or run.running:
        last = one_line(run.output.rpartition("\n")[2])
        cause = f"timed out after {context.config.tests.timeout:g} s" if run.timed_out else last
        raise GateError(f"the tests did not run to their end: {cause}", clip(run.output))
    return run


def _run(context: Context) -> Observations | GateError:
    """An error is returned, so that the next check does not run the whole suite again to get it."""
    if not has_tests(context.layout, context.config.tests):
        return Observations(code=NO_TESTS, finished=True)
    lines = {path: [s.lineno for s in statements] for path, statements in context.once(watched).items()}
    try:
        experiment = Experiment(context.change.head, None, Access.WATCHED, Record(tracebacks=True, lines=lines))
        run = context.executor.run(experiment)
        if run.failures or not run.finished:  # a watched process cannot gain rights, so a test may miss its sudo
            watched_run, run = run, context.executor.run(replace(experiment, access=Access.FULL))
            run.events[Connection] = watched_run.events.get(Connection, {})
        context.executor.needs.note_unsandboxed(run)
        return run
    except GateError as error:
        return error
