"""Plants canaries in a copy: errors that any working tool reports. A missed one shows that a tool is off."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gatekeeper.checkers.checker import Canary
from gatekeeper.checkers.problem import Problem
from gatekeeper.core.text import name_some
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.testing.experiment import (
    Experiment,
)
from gatekeeper.testing.results import file_of
from gatekeeper.trial.access import Access

_MOST_FOLDERS = 8


@dataclass(frozen=True)
class Planted:
    """A tree with one tool's canary at the end of some files."""

    canary: Canary
    tree: Tree
    starts: dict[str, int]  # each planted file's last line of its own

    @classmethod
    def into(cls, tree: Tree, canary: Canary, paths: Iterable[str], more: bytes = b"") -> Planted:
        files = list(paths)
        tree.load(files)
        own = {path: (tree.read(path) or b"").rstrip() for path in files}
        planted = tree.overlay({path: data + canary.code + more for path, data in own.items()})
        return cls(canary, planted, {path: len(data.splitlines()) for path, data in own.items()})

    def is_plant(self, problem: Problem) -> bool:
        return problem.path in self.starts and problem.line > self.starts[problem.path]

    def caught(self, problems: Iterable[Problem]) -> set[tuple[str, str]]:
        """Return each file with each planted error that was reported in it."""
        names = self.canary.expected
        return {(p.path, names[p.code]) for p in problems if self.is_plant(p) and p.code in names}


def missed_tests(context: Context, tree: Tree, files: Iterable[str], name: str = "test_gatekeeper_plant") -> list[str]:
    """The test modules in which a failing test does not turn pytest red."""
    paths, failing = list(files), f"\n\ndef {name}():\n    assert 1 + 1 == 3\n".encode()
    planted = tree.overlay({path: (tree.read(path) or b"") + failing for path in paths})
    # The planted test runs none of the project's code, but its fixtures may need a service.
    tests = [f"{path}::{name}" for path in paths]
    run = context.executor.run(Experiment(planted, tests, Access.ONLINE, tolerate_missing_imports=True))
    red = {file_of(test) for test in run.failures} if run.code else set()
    return [path for path in paths if path not in red]


def unnoticed_test(context: Context, checks: ChangedChecks) -> Iterator[Finding]:
    """Plant a failing test near the change, and report it if only the base's settings catch it."""
    change = context.change
    modules = sorted(
        {
            file_of(test)
            for test, definitions in checks.head_run.tests.items()
            if definitions and file_of(test) in change.base
        }
    )
    folders = {posixpath.dirname(path) for path in checks.suite_wide}
    near = [
        path for path in modules if any(f"/{path}".startswith(f"/{folder}/".replace("//", "/")) for folder in folders)
    ]
    chosen = list({posixpath.dirname(path): path for path in near or modules}.values())[:_MOST_FOLDERS]
    missed = missed_tests(context, change.head, chosen) if chosen else []
    if missed and (lost := sorted(set(missed) - set(missed_tests(context, checks.old_on_new, missed)))):
        message = f"a failing test planted in {name_some(lost)} leaves pytest green; with the base's checks it does not"
        yield finding("integrity/tool-off", message, checks.suite_wide[0])
