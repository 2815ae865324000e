"""ty, the type checker."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property
from types import MappingProxyType

from gatekeeper.checkers.checker import Crash
from gatekeeper.checkers.problem import Problem
from gatekeeper.checkers.type_checker import InstalledTypeChecker, comment_syntax, type_canary
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.command import Command
from gatekeeper.testing.observations import Observations

_LINE = re.compile(r"^(.+?):(\d+):\d+: (error|warning)\[([\w-]+)\] (.*)$", re.MULTILINE)


class Ty(InstalledTypeChecker):
    name = "ty"
    settings_files = MappingProxyType({"ty.toml": "", "pyproject.toml": "tool.ty"})
    suppressions = comment_syntax("ty")
    canary = type_canary(  # with the earlier names of two rules
        "invalid-assignment",
        "invalid-argument-type",
        "missing-attribute unresolved-attribute",
        "invalid-explicit-return invalid-return-type",
    )
    crash_patterns = (
        (Crash.NAME, r"unresolved-reference: Name `(\w+)`"),
        (Crash.MODULE, r"[\w-]+: Cannot resolve imported module `([\w.]+)`"),
        (Crash.MEMBER, r"[\w-]+: Module `[\w.]+` has no member `(\w+)`"),
        (Crash.CALL, r"(?:missing|unknown)-argument:|too-many-positional-arguments:|parameter-already-assigned:"),
        (Crash.CALL, r"positional-only-parameter-as-kwarg:"),
        (Crash.CERTAIN, r"invalid-syntax:"),
    )
    include_key = ("src", "include")
    unresolved_import = ("import-not-found", "unresolved-import")
    unused_suppression = ("unused-ignore-comment", "unused-type-ignore-comment")

    def arguments(self, python: str) -> list[str]:
        return ["check", "--output-format=concise", f"--python={os.path.dirname(os.path.dirname(python))}"]

    def parse(self, done: Observations, tree: Tree) -> Iterable[Problem]:
        for path, line, level, code, message in _LINE.findall(done.output):
            if level == "error" or self._fails_on_warnings(tree):
                yield Problem(path, int(line), code, message)

    def _fails_on_warnings(self, tree: Tree) -> bool:
        for argument in reversed(self.args):
            if argument in ("--error-on-warning", "--exit-zero-on-warning"):
                return argument == "--error-on-warning"
            if override := re.search(r"terminal\.error-on-warning\s*=\s*(true|false)", argument):
                return override[1] == "true"
        chosen = self.setting(tree, "terminal", "error-on-warning")
        return self._fails_on_warnings_by_default if chosen is None else bool(chosen)

    @cached_property
    def _fails_on_warnings_by_default(self) -> bool:
        """ty changed its default, and added the flag that restores the old one."""
        command = Command([self.program(self.workspace) or self.name, "check", "--help"])
        usage = self.run(self.workspace.change.head, command)
        return "--exit-zero-on-warning" in usage.output
