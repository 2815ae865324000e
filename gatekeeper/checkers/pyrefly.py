"""Pyrefly, the type checker."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from types import MappingProxyType

from gatekeeper.checkers.checker import Crash
from gatekeeper.checkers.problem import Problem
from gatekeeper.checkers.type_checker import InstalledTypeChecker, comment_syntax, type_canary
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.observations import Observations

_SEVERITIES = ("error", "warn", "info", "hint", "ignore")


class Pyrefly(InstalledTypeChecker):
    name = "pyrefly"
    settings_files = MappingProxyType({"pyrefly.toml": "", "pyproject.toml": "tool.pyrefly"})
    suppressions = comment_syntax("pyrefly")
    canary = type_canary("bad-assignment", "bad-argument-type", "missing-attribute", "bad-return")
    crash_patterns = (
        (Crash.NAME, r"unknown-name: Could not find name `(\w+)`|unbound-name: `(\w+)` is uninitialized"),
        (Crash.MODULE, r"(?:missing-import|import-error): [^`]*`([\w.]+)`"),
        (Crash.MEMBER, r"missing-attribute: No attribute `(\w+)` in module|missing-module-attribute: [^`]*`(\w+)`"),
        (Crash.CALL, r"missing-argument:|bad-argument-count:|unexpected-(?:keyword|positional-argument):"),
        (Crash.CALL, r"bad-keyword-argument: Multiple values"),
        (Crash.CERTAIN, r"parse-error:"),
    )
    include_key = ("project-includes",)
    unresolved_import = ("missing-import", "import-error", "untyped-import")
    unused_suppression = ("unused-ignore",)

    def arguments(self, python: str) -> list[str]:
        return ["check", "--output-format=json", f"--python-interpreter-path={python}"]

    def parse(self, done: Observations, tree: Tree) -> Iterable[Problem]:
        report, _ = json.JSONDecoder().raw_decode(done.stdout.decode(errors="replace").lstrip())
        given = re.findall(r"--min-severity[= ](\w+)", " ".join(self.args))
        lowest = str(given[-1] if given else self.setting(tree, "min-severity") or "error")
        failing = _SEVERITIES[: _SEVERITIES.index(lowest) + 1]
        for found in report["errors"]:
            if found.get("severity", "error") in failing:
                yield Problem(found["path"], found["line"], found["name"], found["concise_description"])
