"""ty, the type checker."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from types import MappingProxyType

from gatekeeper.checkers.problem import Problem
from gatekeeper.checkers.type_checker import InstalledTypeChecker, comment_syntax, type_canary
from gatekeeper.repo.tree import Tree
from gatekeeper.system.process import Completed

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
    include_key = ("src", "include")
    unresolved_import = ("import-not-found", "unresolved-import")
    unused_suppression = ("unused-ignore-comment", "unused-type-ignore-comment")

    def arguments(self, python: str) -> list[str]:
        return ["check", "--output-format=concise", f"--python={os.path.dirname(os.path.dirname(python))}"]

    def parse(self, done: Completed, tree: Tree) -> Iterable[Problem]:
        found = _LINE.findall(done.output)
        # Whether a warning fails the check depends on the version and the settings, so go by the exit code.
        only_warnings_failed = done.code and all(level == "warning" for _, _, level, _, _ in found)
        for path, line, level, code, message in found:
            if level == "error" or only_warnings_failed:
                yield Problem(path, int(line), code, message)
