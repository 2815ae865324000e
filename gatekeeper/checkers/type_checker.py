"""What the type checkers that a project installs for itself have in common: pyright, ty and their like."""

from __future__ import annotations

import os
import re
import shutil
from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from gatekeeper.checkers.checker import Canary, Checker, SuppressionSyntax
from gatekeeper.checkers.problem import Problem
from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo import globs, tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.command import ROOT, Command
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.workspace import Workspace

_TYPE_ERRORS = (
    b'\n\n\ndef _gatekeeper_plant(number: int) -> int:\n    number = "one"\n    _gatekeeper_plant("two")\n'
    b'    number.gatekeeper_missing\n    return "three"\n\n\ndef _gatekeeper_untyped(value):\n    return value\n'
)


def type_canary(assignment: str, argument: str, attribute: str, returned: str, untyped: str = "") -> Canary:
    """Takes a tool's own code for each of the planted errors, or several codes with spaces between."""
    errors = (
        (assignment, "a wrong assignment"),
        (argument, "a wrong argument"),
        (attribute, "a missing attribute"),
        (returned, "a wrong return value"),
        (untyped, "a function with no types"),
    )
    return Canary(_TYPE_ERRORS, {code: what for codes, what in errors for code in codes.split()})


def comment_syntax(tool: str) -> SuppressionSyntax:
    """For a tool that obeys `# TOOL: ignore[code]` as well as the standard `# type: ignore`."""
    return SuppressionSyntax(
        blanket=re.compile(
            rf"#\s*({tool}|type)\s*:\s*ignore(?!\s*\[\s*\w)|#\s*{tool}\s*:(?!\s*(ignore|strict))|^@(\w+\.)?no_type_check\b"
        ),
        specific=re.compile(rf"#\s*({tool}|type)\s*:\s*ignore"),
        whole_file=re.compile(rf"(?m)^# *{tool}: *ignore-errors|\A(#.*\n|\s*\n)*# *({tool}|type): *ignore *$"),
        keywords=b"type|@|" + tool.encode(),
    )


class InstalledTypeChecker(Checker):
    """A subclass says how to start the tool, how to read its output, and which setting lists its files."""

    include_key: ClassVar[tuple[str, ...]]  # the path of that setting in the tool's table
    unresolved_import: ClassVar[tuple[str, ...]]  # its codes for a module or stub that is not installed
    unused_suppression: ClassVar[tuple[str, ...]]

    @abstractmethod
    def arguments(self, python: str) -> list[str]:
        """What makes the tool check the current folder against the environment of `python`."""

    @abstractmethod
    def parse(self, done: Observations, tree: Tree) -> Iterable[Problem]:
        """May raise ValueError, LookupError or TypeError if the output is not what it should be."""

    @classmethod
    def program(cls, workspace: Workspace) -> str | None:
        return workspace.python.program(cls.name) or shutil.which(cls.name, path=workspace.search_path)

    @classmethod
    def can_run(cls, workspace: Workspace) -> bool:
        return cls.program(workspace) is not None

    def problems(self, tree: Tree) -> list[Problem]:
        python = self.workspace.python
        variables = {"NO_COLOR": "1", "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1", "PYRIGHT_PYTHON_GLOBAL_NODE": "1"}
        command = Command(
            [self.program(self.workspace) or self.name, *self.arguments(python.executable), *self.args],
            variables=variables | {"VIRTUAL_ENV": os.path.dirname(python.scripts)},
            # Ahead of an editable install, which a tool that does not run Python would follow into the checkout.
            more_python_path=[ROOT if root == "." else f"{ROOT}/{root}" for root in self.layout_of(tree).roots],
            is_tool=True,
        )
        done = self.run(tree, command)
        try:
            found = [_in_the_project(problem, done.root) for problem in self.parse(done, tree)]
        except (ValueError, LookupError, TypeError):
            found = []
        output = done.output
        if done.code not in (0, 1) or (done.code and not found):
            raise GateError(f"{self.name} could not check the project: {one_line(output)}", clip(output))
        covered = self.covered(tree) if not (self._included(tree) or self.args) else None
        return [problem for problem in found if problem.path in tree and (covered is None or problem.path in covered)]

    def covered(self, tree: Tree) -> set[str] | None:
        """Where the settings list no files: the project's packages, and not its tests or scripts."""
        layout, included = self.layout_of(tree), self._included(tree)
        files = [path for path in tree.files if path.endswith((".py", ".pyi"))]
        if included:
            return {path for path in files if "." in included or globs.covers(included, path)}
        return {path for path in files if layout.is_in_package(path) and not layout.is_test(path)}

    def has_work(self, tree: Tree) -> bool:
        return bool(self._included(tree) or self.args or self.layout_of(tree).packages)

    def hiding_files(self) -> list[str]:
        """Stubs, and the files that the settings name, such as a baseline of accepted findings."""
        change = self.workspace.change
        named = repr(tool_settings.section(change.head, self.settings_files))
        others = (path for path in sorted(change.touched) if path.endswith((".json", ".toml")))
        return self.new_stubs() + [path for path in others if path in named or path.startswith(f".{self.name}/")]

    def is_incidental(self, problem: Problem) -> bool:
        own = self.layout_of(self.workspace.change.head).top_names
        module = re.search(r"[\"`](\w+)", problem.message)
        is_dependency = problem.code in self.unresolved_import and not (module and module[1] in own)
        return is_dependency or problem.code in self.unused_suppression

    def setting(self, tree: Tree, *keys: str) -> object:
        """The value at that path in the tool's table; None if it is not set."""
        value: object = tool_settings.section(tree, self.settings_files)
        for key in keys:
            value = value.get(key, value.get(key.replace("-", "_"))) if isinstance(value, dict) else None
        return value

    def _included(self, tree: Tree) -> list[str]:
        return tool_settings.words(self.setting(tree, *self.include_key))


def _in_the_project(problem: Problem, root: str) -> Problem:
    """Without the place of the copy, which differs from run to run."""
    path = os.path.relpath(os.path.join(root, problem.path), root)
    return Problem(path, problem.line, problem.code, problem.message.replace(f"{root}/", "").replace(root, "."))
