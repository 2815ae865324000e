"""Plants canaries in a copy: errors that any working tool reports. A missed one shows that a tool is off."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from gatekeeper.checkers.checker import Canary
from gatekeeper.checkers.problem import Problem
from gatekeeper.core.text import name_some
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.results import file_of
from gatekeeper.trial.access import Access

_MOST_FOLDERS = 8  # a hook or a setting applies to a whole folder, so one module in each is enough


@dataclass(frozen=True)
class Planted:
    """A tree with one tool's canary at the end of some files."""

    canary: Canary
    tree: Tree
    last_own_line: dict[str, int]  # by path; the canary comes after it

    @classmethod
    def into(cls, tree: Tree, canary: Canary, paths: Iterable[str], more: bytes = b"") -> Planted:
        """Append the canary's code, and then `more`, to each of the files."""
        files = list(paths)
        tree.load(files)
        own = {path: (tree.read(path) or b"").rstrip() for path in files}
        planted = tree.overlay({path: data + canary.code + more for path, data in own.items()})
        return cls(canary, planted, {path: len(data.splitlines()) for path, data in own.items()})

    def is_plant(self, problem: Problem) -> bool:
        """Whether the problem is in the appended code."""
        return problem.path in self.last_own_line and problem.line > self.last_own_line[problem.path]

    def caught(self, problems: Iterable[Problem]) -> set[tuple[str, str]]:
        """Return a (path, kind of error) for each planted error that is among the `problems`."""
        names = self.canary.expected
        return {(p.path, names[p.code]) for p in problems if self.is_plant(p) and p.code in names}


def missed_tests(
    executor: Executor, tree: Tree, files: Iterable[str], name: str = "test_gatekeeper_plant"
) -> list[str]:
    """Add a failing test to each of these test modules and run it. Return the modules where pytest misses it."""
    paths = list(files)
    failing = f"\n\ndef {name}():\n    assert 1 + 1 == 3\n".encode()
    planted = tree.overlay({path: (tree.read(path) or b"") + failing for path in paths})
    # The planted test runs none of the project's code, but its fixtures may need a service.
    tests = [f"{path}::{name}" for path in paths]
    run = executor.run(Experiment(planted, tests, Access.ONLINE, tolerate_missing_imports=True))
    red = {file_of(test) for test in run.failures} if run.code else set()
    return [path for path in paths if path not in red]


def unnoticed_test(executor: Executor, checks: ChangedChecks) -> Iterator[Finding]:
    """Plant a failing test near the change, and report it if pytest fails with the base's checks but not the head's."""
    chosen = _modules_to_plant_in(checks)
    missed_now = missed_tests(executor, checks.change.head, chosen) if chosen else []
    missed_before = missed_tests(executor, checks.old_on_new, missed_now) if missed_now else []
    if lost := sorted(set(missed_now) - set(missed_before)):
        message = f"a failing test planted in {name_some(lost)} leaves pytest green; with the base's checks it does not"
        yield finding("integrity/tool-off", message, checks.suite_wide[0])


def _modules_to_plant_in(checks: ChangedChecks) -> list[str]:
    """Choose one old test module in each folder. The folders below a changed check are preferred."""
    with_functions = {file_of(test) for test, definitions in checks.head_run.tests.items() if definitions}
    modules = sorted(path for path in with_functions if path in checks.change.base)
    folders = [PurePosixPath(path).parent for path in checks.suite_wide]
    near = [path for path in modules if any(map(PurePosixPath(path).is_relative_to, folders))]
    return list({posixpath.dirname(path): path for path in near or modules}.values())[:_MOST_FOLDERS]
