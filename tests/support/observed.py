"""Observations that are written down, for testing what a rung decides without starting pytest."""

import ast

from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.repo.layout import Layout
from gatekeeper.runtime.site.gatekeeper_runtime.events import Line
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Parser
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Outcome, Result, file_of, function_of, name_of

PASSED = Result(Outcome.PASSED)
SKIPPED = Result(Outcome.SKIPPED, message="no database")
XFAILED = Result(Outcome.XFAILED, message="later")


def failed(kind=Cause.ASSERTION, message="assert 355 == 51", **more):
    return Result(Outcome.FAILED, message=message, kind=kind, **more)


def parsed(repo):
    """The change that `Repo.propose` made."""
    change = Change.between(Git.find(repo.root), *repo.git("rev-parse", "main", "HEAD").split())
    return ParsedChange(change, Layout(change.head, "verifiers"), Layout(change.base, "verifiers"), Parser())


def functions_in(layout):
    """The ids of the plain test functions of one side."""
    modules = {path: ast.parse(layout.tree.text(path)) for path in layout.test_modules}
    nodes = ((path, node) for path, module in modules.items() for node in module.body)
    return [f"{path}::{node.name}" for path, node in nodes if getattr(node, "name", "").startswith("test")]


def listed(tests, **more):
    """A finished run that collected these ids."""
    definitions = {test: ((file_of(test), name_of(function_of(test))),) for test in tests}
    return Observations(**{"finished": True, "tests": definitions, **more})


def ran(results, lines=(), **more):
    """A finished run with these results by id. In each, the test reached `lines`, which are paths with numbers."""
    run = listed(results, results=dict(results), **more)
    for test in results:
        for line in lines:
            run.add(test, Line(*line))
    return run
