"""Ruff, the linter."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import re
import tomllib
from collections.abc import Sequence

from gatekeeper.checkers.checker import Canary, Checker, Crash, SuppressionSyntax
from gatekeeper.checkers.problem import Problem
from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.command import Command
from gatekeeper.testing.observations import Observations
from gatekeeper.trial import location

_SETTINGS_FILES = {".ruff.toml": "", "ruff.toml": "", "pyproject.toml": "tool.ruff"}
# For a project with no settings: pyflakes, less its matters of taste.
_CORRECTNESS = ("--select=E9,F", "--ignore=F403,F405,F541", "--per-file-ignores=__init__.py:F401")
_OLD_DEFAULTS = ("E4", "E7", "E9", "F")  # ruff 0.16 added some 350 more, many of them matters of style
_BREAKS_MANY_RULES = f"""
import sys, os
def gatekeeperPlant(a=[]):
    try: print(a == None, eval("%s" % a), "{"long " * 70}")
    except: pass
""".encode()


class Ruff(Checker):
    name = "ruff"
    settings_files = _SETTINGS_FILES
    suppressions = SuppressionSyntax(
        blanket=re.compile(r"(?i)#\s*((ruff|flake8)\s*:\s*(noqa|disable|file-ignore)|noqa(?!\s*:\s*[a-z]+\d))"),
        specific=re.compile(r"(?i)#\s*(noqa\s*:|ruff\s*:\s*ignore)"),
        whole_file=re.compile(r"(?m)^# *(ruff|flake8): *noqa *$"),
        keywords=rb"(?i)noqa|ruff|flake8",
    )
    canary = Canary(
        b"\n\n\ndef _gatekeeper_plant() -> object:\n    import colorsys\n\n    return gatekeeper_undefined\n",
        {"F401": "an unused import", "F821": "an undefined name"},
        _BREAKS_MANY_RULES,
    )
    crash_patterns = (
        (Crash.NAME, r"F82[13]: [^`]*`(\w+)`"),
        (Crash.CERTAIN, r"(F50[1235-9]|F52[145]|F62[12]|F70[1267]|F901|B016|PLE130[07]|E999|invalid-syntax):"),
    )

    def problems(self, tree: Tree) -> list[Problem]:
        found = self._problems(tree)
        # Ruff reads only UTF-8, and Python any declared encoding.
        unread = (self.parser.read(tree, problem.path) for problem in found if problem.code == "E902")
        recoded = {file.path: b"".join(file.lines) for file in unread if file}
        return self._problems(tree.overlay(recoded)) if recoded else found

    def covered(self, tree: Tree) -> set[str] | None:
        done = self._run(tree, "--show-files")
        listed = os.fsdecode(done.stdout).splitlines()
        return None if done.code else {os.path.relpath(path, done.root) for path in listed}

    def has_work(self, tree: Tree) -> bool:
        return any(path.endswith((".py", ".pyi", ".ipynb")) for path in self.layout_of(tree).code.files)

    def describe(self, problem: Problem) -> tuple[str, str]:
        return f"{problem.code} {problem.message}", f"correct it; `ruff rule {problem.code}` explains"

    def is_among(self, problem: Problem, codes: Sequence[str]) -> bool:
        return bool(codes) and _is_among(problem.code, None, set(codes))

    def hiding_files(self) -> list[str]:
        """Ruff leaves out what git ignores, committed or not."""
        change = self.workspace.change
        edited = sorted(path for path in change.touched if posixpath.basename(path) in (".gitignore", ".ignore"))
        differs = edited and self.covered(change.head) != self.covered(change.head.taking(change.base, edited))
        return edited if differs else []

    def is_incidental(self, problem: Problem) -> bool:
        return problem.code in ("RUF100", "W292", "W391")

    def _problems(self, tree: Tree) -> list[Problem]:
        done = self._run(tree, "--output-format=json")
        try:
            found = json.loads(done.stdout) if done.code in (0, 1) else None
        except ValueError:
            found = None
        if not isinstance(found, list):
            cause = one_line(done.output)
            advice = "; if the settings are for another ruff, install that one in the project"
            raise GateError(f"ruff failed: {cause}{'' if self._own_program else advice}", clip(done.output))
        if chosen := self._chosen_rules(tree):
            found = [
                item
                for item in found
                if _is_among(item.get("code") or "", item.get("name"), {*chosen, *self.also_wanted})
            ]
        everything = (
            Problem(
                os.path.relpath(item["filename"], done.root),
                (item.get("location") or {}).get("row", 1),
                item.get("code") or item.get("name") or "invalid-syntax",
                item["message"],
            )
            for item in found
        )
        return [problem for problem in everything if problem.path in tree]

    def _without_old_setting(self, tree: Tree, error: str) -> Tree | None:
        """The tree less a setting that our ruff no longer knows. One that the change has added is its own mistake."""
        key, base = error.partition("unknown field `")[2].partition("`")[0], self.workspace.change.base
        for path in tool_settings.files(tree, _SETTINGS_FILES) if key else ():
            if (
                _without_key(base.text(path), key) is not None
                and (text := _without_key(tree.text(path), key)) is not None
            ):
                return tree.overlay({path: text.encode()})
        return None

    def _chosen_rules(self, tree: Tree) -> set[str] | None:
        """What a project asked for, where it leaves the choice to the defaults of a ruff that it has not installed."""
        if self._own_program or self._has_outer_settings:
            return None
        if any(re.match("--(extend-)?select|--config", arg) for arg in self.args):
            return None
        paths = tool_settings.files(tree, _SETTINGS_FILES)
        tables = [tool_settings.read(tree, path, _SETTINGS_FILES) or {} for path in paths]
        tables += [table["lint"] for table in tables if isinstance(table.get("lint"), dict)]
        if any("select" in table or "extend" in table for table in tables):
            return None
        return {*_OLD_DEFAULTS, *(word for table in tables for word in tool_settings.words(table.get("extend-select")))}

    @property
    def _own_program(self) -> str | None:
        return self.workspace.python.program("ruff")

    @property
    def _has_outer_settings(self) -> bool:
        """Whether ruff would use a file from above the checkout, because the repository has no settings."""
        change = self.workspace.change
        above = (path for path in location.settings_above(change.git.root) if path.name in _SETTINGS_FILES)
        found = any(path.name != "pyproject.toml" or b"[tool.ruff" in path.read_bytes() for path in above)
        return found and not tool_settings.files(change.head, _SETTINGS_FILES)

    def _run(self, tree: Tree, *flags: str) -> Observations:
        from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

        given = {arg.partition("=")[0] for arg in self.args}
        files = tool_settings.files(tree, _SETTINGS_FILES)
        defaults = []
        configured = any(path in _SETTINGS_FILES or path.startswith("../") for path in files)
        if not ("--config" in given or configured or self._has_outer_settings):
            defaults = ["--isolated", *(() if "--select" in given else _CORRECTNESS)]
            if "--target-version" not in given:
                defaults.append(f"--target-version=py3{min(self.workspace.python.version[1], 14)}")
        program = self._own_program or find_ruff_bin()
        read_only = ("--no-fix", "--no-fix-only", "--no-cache", "--force-exclude")

        more = [f"--extend-select={code}" for code in self.also_wanted]

        def check() -> Observations:
            return self.run(tree, Command([program, "check", *defaults, *self.args, *more, *read_only, *flags]))

        done = check()
        if done.code == 2 and "--target-version <" in done.output and defaults[-1:] and "py3" in defaults[-1]:
            # This ruff is older than the project's Python, so give it the newest version that it knows.
            known = max(map(int, re.findall(r"py3(\d+)[,\]]", done.output)), default=9)
            defaults[-1] = f"--target-version=py3{known}"
            done = check()
        if done.code == 2 and not self._own_program and (without := self._without_old_setting(tree, done.output)):
            return self._run(without, *flags)
        return done


def _is_among(code: str, name: str | None, selectors: set[str]) -> bool:
    """`B` selects B006 and not BLE001. What has no such code is a syntax error."""
    parts = re.fullmatch(r"([A-Z]+)\d+", code)
    if parts is None or selectors & {"ALL", name} or (code.startswith("PL") and "PL" in selectors):
        return True
    return any(code[:end] in selectors for end in range(len(parts[1]), len(code) + 1))


def _without_key(toml: str, key: str) -> str | None:
    """None if no line sets it. A value may take several lines, so as few are dropped as leave the rest valid."""
    lines = toml.splitlines(keepends=True)
    start = next(
        (at for at, line in enumerate(lines) if line.partition("=")[0].strip().split(".")[-1] == key), len(lines)
    )
    for end in range(start + 1, len(lines) + 1):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            tomllib.loads(rest := "".join([*lines[:start], *lines[end:]]))
            return rest
    return None
