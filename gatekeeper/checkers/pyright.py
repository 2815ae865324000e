"""Pyright, the type checker, and its fork basedpyright."""

from __future__ import annotations

import json
from collections.abc import Iterable
from types import MappingProxyType

from gatekeeper.checkers.checker import Crash
from gatekeeper.checkers.problem import Problem
from gatekeeper.checkers.type_checker import InstalledTypeChecker, comment_syntax, type_canary
from gatekeeper.core.text import one_line
from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.observations import Observations


class Pyright(InstalledTypeChecker):
    name = "pyright"
    settings_files = MappingProxyType({"pyrightconfig.json": "", "pyproject.toml": "tool.pyright"})
    suppressions = comment_syntax("pyright")
    canary = type_canary(
        "reportAssignmentType",
        "reportArgumentType",
        "reportAttributeAccessIssue",
        "reportReturnType",
        "reportMissingParameterType",
    )
    crash_patterns = (
        (Crash.NAME, r'report(?:Undefined|Unbound)Variable: "(\w+)"'),
        (Crash.MODULE, r'reportMissingImports: Import "([\w.]+)"'),
        (Crash.MEMBER, r'reportAttributeAccessIssue: "(\w+)" is (?:not a known attribute of module|unknown import)'),
        (
            Crash.CALL,
            r"reportCallIssue: (?:Arguments? missing|Expected .* positional|No parameter|Parameter .* already)",
        ),
    )
    include_key = ("include",)
    unresolved_import = ("reportMissingImports", "reportMissingModuleSource", "reportMissingTypeStubs")
    unused_suppression = ("reportUnnecessaryTypeIgnoreComment", "reportIgnoreCommentWithoutRule")

    def arguments(self, python: str) -> list[str]:
        return ["--outputjson", "--pythonpath", python]

    def parse(self, done: Observations, tree: Tree) -> Iterable[Problem]:
        report = json.loads(done.stdout[done.stdout.index(b"{") :])
        failing = ("error", "warning") if self.fails_on_warnings(tree) else ("error",)
        for found in report["generalDiagnostics"]:
            if found["severity"] in failing:
                line = found.get("range", {}).get("start", {}).get("line", 0) + 1
                yield Problem(found["file"], line, found.get("rule", "syntax"), one_line(found["message"], 500))

    def fails_on_warnings(self, tree: Tree) -> bool:
        return "--warnings" in self.args


class BasedPyright(Pyright):
    name = "basedpyright"
    settings_files = MappingProxyType({"pyrightconfig.json": "", "pyproject.toml": "tool.basedpyright tool.pyright"})

    def fails_on_warnings(self, tree: Tree) -> bool:
        options = tool_settings.section(tree, self.settings_files)
        by_default = options.get("typeCheckingMode", "recommended") in ("recommended", "all")
        return bool(options.get("failOnWarnings", by_default)) or super().fails_on_warnings(tree)
