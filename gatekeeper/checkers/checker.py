"""The interface of a linter or a type checker. Nothing outside a tool's own module depends on which tool it is."""

from __future__ import annotations

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from enum import Enum
from typing import ClassVar, NamedTuple

from gatekeeper.checkers.problem import Problem, introduced
from gatekeeper.errors import GateError
from gatekeeper.repo import tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.syntax.source import Parser
from gatekeeper.system.cache import Entry
from gatekeeper.testing.command import Command
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.session import Session
from gatekeeper.trial.access import Access
from gatekeeper.trial.workspace import Workspace

PURPOSE = "static"  # of every experiment that compiles, lints or checks types


class SuppressionSyntax(NamedTuple):
    """How a comment or a decorator silences a tool."""

    blanket: re.Pattern[str]  # silences more than one named finding on one line
    specific: re.Pattern[str]
    whole_file: re.Pattern[str]  # searched in a file's text: switches the tool off for that file
    keywords: bytes  # a pattern for the words that make a suppression work; blanking them disables it


class Canary(NamedTuple):
    """Errors to plant at the end of a file, to see whether the tool still reports them."""

    code: bytes
    expected: Mapping[str, str]  # the tool's code for each error, and what that error is
    any_rule: bytes = b""  # more errors, so that one of them applies whichever rules a project has chosen


class Crash(Enum):
    """The kinds of problem that `block = "crashes"` fails."""

    NAME = "an undefined name"
    MODULE = "an import of a module of the project that does not exist"
    MEMBER = "a name that a module does not have"
    CALL = "a call whose arguments do not fit in number or by name"
    CERTAIN = "raises whatever is around it, as a broken format string does"


class Stopped(GateError):
    """The tool stopped at `problems`, such as syntax errors, before it had checked the project."""

    def __init__(self, message: str, detail: str, problems: Sequence[Problem]) -> None:
        super().__init__(message, detail)
        self.problems = problems


@dataclass(frozen=True, eq=False)
class Checker(ABC):
    name: ClassVar[str]
    settings_files: ClassVar[tool_settings.Places]
    suppressions: ClassVar[SuppressionSyntax]
    canary: ClassVar[Canary]
    # Matched at the start of "CODE: MESSAGE". A group, if there is one, is the name that is missing.
    crash_patterns: ClassVar[Sequence[tuple[Crash, str]]]

    executor: Executor
    args: tuple[str, ...]  # from Gatekeeper's settings
    layout_of: Callable[[Tree], Layout]
    parser: Parser
    doubts: set[str] = field(default_factory=set)  # reasons why its findings may be wrong, so that they only warn
    also_wanted: tuple[str, ...] = ()  # the codes of `also_block`, which the project's own settings may not select
    stands_in_for: type[Checker] | None = None  # the project's own tool, where that is not installed

    @property
    def workspace(self) -> Workspace:
        return self.executor.workspace

    @abstractmethod
    def problems(self, tree: Tree) -> list[Problem]:
        """Everything that the tool finds in `tree`, under that tree's settings. Raises GateError if it cannot run."""

    @abstractmethod
    def covered(self, tree: Tree) -> set[str] | None:
        """The files that the tree's settings tell the tool to check; None if that cannot be found out."""

    @abstractmethod
    def has_work(self, tree: Tree) -> bool:
        """Whether `tree` has anything for the tool to check."""

    def describe(self, problem: Problem) -> tuple[str, str]:
        """The message for the author, and how to fix it. An empty fix stands for the rule's own."""
        return f"{problem.message} [{problem.code}]", ""

    def is_among(self, problem: Problem, codes: Sequence[str]) -> bool:
        return problem.code in codes

    @abstractmethod
    def hiding_files(self) -> list[str]:
        """The changed files, other than settings, that can hide a finding from the tool."""

    @abstractmethod
    def is_incidental(self, problem: Problem) -> bool:
        """Whether the environment, a canary or a disabled suppression caused the problem, rather than the code."""

    @classmethod
    def can_run(cls, workspace: Workspace) -> bool:
        """False for a tool that neither the project nor Gatekeeper has installed."""
        return True

    @classmethod
    def is_installed(cls, workspace: Workspace) -> bool:
        """In the project's own environment."""
        return workspace.python.program(cls.name) is not None

    def new_problems(self, now: list[Problem]) -> list[Problem]:
        """Those of the head's problems that the base does not have.

        The base is checked under the head's settings, so that old debt which a stricter rule reveals is still old.
        """
        change = self.workspace.change
        if not now or not change.files_in_repository:
            return []
        edited = tool_settings.differing(change.base, change.head, self.settings_files)
        for tree in (change.base.taking(change.head, edited), change.base)[: 2 if edited else 1]:
            with contextlib.suppress(GateError):
                return self._introduced_since(tree, now)
        # The tool cannot run on the base at all, and the change fixes that: it answers for its own lines.
        return [problem for problem in now if problem.line in change.added_lines(problem.path)]

    def _introduced_since(self, base: Tree, now: list[Problem]) -> list[Problem]:
        """The base's problems from an earlier run may excuse one. Before any is blamed, the tool runs there again."""
        change, kept = self.workspace.change, self._cache_entry(base).get()
        if kept is not None and not introduced(change, now, [Problem(*row) for row in kept]):
            return []
        return introduced(change, now, self.remember_problems(base))

    def remember_problems(self, base: Tree) -> list[Problem]:
        """Run the tool, and cache what it finds for later changes to that base."""
        found = self.problems(base)
        self._cache_entry(base).put(list(map(astuple, found)))
        return found

    def _cache_entry(self, base: Tree) -> Entry:
        return self.workspace.cache_entry(f"problems of {self.name}", base, self.args, self.also_wanted)

    def new_stubs(self) -> list[str]:
        """The added stub files that a type checker reads in place of the module beside them."""
        change = self.workspace.change
        stubs = (p for p in sorted(change.touched) if p.endswith(".pyi") and p in change.head and p not in change.base)
        return [path for path in stubs if {path[:-1], path[:-4] + "/__init__.py"} & change.head.entries.keys()]

    def session(self, tree: Tree) -> contextlib.AbstractContextManager[Session]:
        """A copy to run the tool in. A tool may load the project's code as a plugin, so experiments are sandboxed."""
        access = Access.FULL if tree is self.workspace.change.head else Access.OFFLINE
        return self.executor.session(self.layout_of(tree).code, access, PURPOSE)

    def run(self, tree: Tree, command: Command) -> Observations:
        with self.session(tree) as session:
            return session.run(command)
