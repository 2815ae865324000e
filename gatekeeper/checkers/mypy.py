"""Mypy, the type checker. It is also used for a project that has none."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from collections.abc import Mapping
from typing import Any

from gatekeeper.checkers.checker import Checker, Crash, Stopped, SuppressionSyntax
from gatekeeper.checkers.problem import Problem
from gatekeeper.checkers.type_checker import type_canary
from gatekeeper.core.text import clip, one_line
from gatekeeper.repo import globs, tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.system.user import acting_as
from gatekeeper.testing.command import Command
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.session import Session
from gatekeeper.trial.copy import remove
from gatekeeper.trial.interpreter import RUNTIME

_SETTINGS_FILES = {"mypy.ini": "mypy", ".mypy.ini": "mypy", "pyproject.toml": "tool.mypy", "setup.cfg": "mypy"}
_OLDEST_TARGET = (3, 10)
_PLAIN = ("--no-pretty", "--no-color-output", "--no-error-summary", "--show-error-codes", "--hide-error-context")
_CORRECTNESS = ("--config-file=", "--disable-error-code=var-annotated")
_ERROR = re.compile(r"^(.+?\.pyi?)(?::(\d+)(?::\d+){0,3})?: error: (.*?)(?:  \[([\w-]+)\])?$", re.MULTILINE)
_PLUGIN_FAILED = re.compile(r"error: Error importing plugin \"([^\"]+)")
_NAME_CLASH = re.compile(r"Duplicate module named|Source file found twice|is not a valid Python package name|No parent")


class Mypy(Checker):
    name = "mypy"
    settings_files = _SETTINGS_FILES
    suppressions = SuppressionSyntax(
        blanket=re.compile(r"#\s*(mypy\s*:|type\s*:\s*ignore(?!\s*\[\s*\w))|^@(\w+\.)?no_type_check\b"),
        specific=re.compile(r"#\s*type\s*:\s*ignore"),
        whole_file=re.compile(r"(?m)^# *mypy:.*ignore[-_]errors|\A(#.*\n|\s*\n)*# *type: *ignore"),
        keywords=rb"type|mypy|@",
    )
    canary = type_canary("assignment", "arg-type", "attr-defined", "return-value", "no-untyped-def")
    crash_patterns = (
        (Crash.NAME, r'(?:name-defined|used-before-def): Name "(\w+)"'),
        (Crash.MODULE, r'import(?:-not-found)?: Cannot find .*? named "([\w.]+)"'),
        (Crash.MEMBER, r'attr-defined: Module (?:"[\w.]+" )?has no attribute "(\w+)"'),
        (Crash.CALL, r"call-arg:|misc: (?:.* gets multiple values for keyword|Too many positional arguments)"),
        (Crash.CERTAIN, r"syntax:|str-format: (?:Not enough|Key |Unsupported format|Cannot |Invalid conversion)"),
        (Crash.CERTAIN, r"str-format: Incompatible types in string interpolation \(expression has type .str.,"),
    )

    def problems(self, tree: Tree) -> list[Problem]:
        layout = self.layout_of(tree)
        named = self._targets(layout)
        if named == []:
            return []
        configured = tool_settings.file_of(tree, _SETTINGS_FILES) or any("--config-file" in a for a in self.args)
        flags = [*(() if configured else _CORRECTNESS), *self.args]
        if named:
            flags.append(r"--exclude=(^|/)(tests?/|test_[^/]*\.py$|conftest\.py$)")
        with self.session(tree) as session:
            done = self._run(session, [*flags, *(named or ())])
            if named and done.code == 2 and _NAME_CLASH.search(done.output):
                bases = os.pathsep.join(layout.roots)
                done = self._run(session, [*flags, "--explicit-package-bases", *named], MYPYPATH=bases)
        output = done.output
        if (plugin := _PLUGIN_FAILED.search(output)) and (without := self._without_plugins(tree, plugin[1])):
            return self.problems(without)
        found = [
            Problem(os.path.normpath(path), int(line or 1), code or "misc", message)
            for path, line, message, code in _ERROR.findall(output)
        ]
        if done.code not in (0, 1) or (done.code == 1 and not found):
            syntax = [problem for problem in found if problem.path in tree and problem.code == "syntax"]
            cause = f"{syntax[0].path}: {syntax[0].message}" if syntax else output
            raise Stopped(f"mypy could not check the project: {one_line(cause)}", clip(output), syntax)
        return [
            problem
            for problem in found
            if (problem.path in tree or problem.path.startswith(("/", "..")))
            and not (named and layout.is_test(problem.path))
            and (configured or not _is_about_a_dependency(problem, layout))
        ]

    def covered(self, tree: Tree) -> set[str] | None:
        layout, options = self.layout_of(tree), tool_settings.section(tree, _SETTINGS_FILES)
        named = self._targets(layout)
        if named is None:
            files, packages, modules = (
                re.findall(r"[^\s,\[\]'\"]+", str(options.get(key, ""))) for key in ("files", "packages", "modules")
            )
            stems = [name.replace(".", "/") for name in (*packages, *modules)]
            named = [path.removeprefix("$MYPY_CONFIG_FILE_DIR/") for path in (*files, *self.args)]
            named += [f"{root}/{stem}{end}" for stem in stems for root in layout.roots for end in ("", ".py")]
        everything = any(posixpath.normpath(path) == "." for path in named) or "-p" in named
        paths = [path for path in tree.files if path.endswith(".py") and (everything or globs.covers(named, path))]
        return {path for path in paths if not _is_excluded(options, path) and path + "i" not in tree}

    def has_work(self, tree: Tree) -> bool:
        return self._targets(self.layout_of(tree)) != []

    def hiding_files(self) -> list[str]:
        return self.new_stubs()

    def is_incidental(self, problem: Problem) -> bool:
        layout = self.layout_of(self.workspace.change.head)
        return problem.code == "unused-ignore" or _is_about_a_dependency(problem, layout)

    def _without_plugins(self, tree: Tree, plugin: str) -> Tree | None:
        """Our own mypy cannot load a plugin that is built for another Python. None if that is not the cause."""
        python, base = self.workspace.python, self.workspace.change.base
        was_used = plugin in str(tool_settings.section(base, _SETTINGS_FILES).get("plugins"))
        if "mypy" in python.modules or not (was_used or plugin.partition(".")[0] in python.distributions):
            return None
        if was_used:  # a change cannot turn findings into warnings by naming a plugin
            self.doubts.add(f"mypy ran without its plugin {plugin}; install mypy and the plugin in the project")
        path = tool_settings.file_of(tree, _SETTINGS_FILES) or ""
        text, found = re.subn(r"(?m)^[ \t]*plugins(?=[ \t]*[=:])", "gatekeeper_unused", tree.text(path))
        return tree.overlay({path: text.encode()}) if found else None

    def _targets(self, layout: Layout) -> list[str] | None:
        """What to name on the command line; None where the project's settings or arguments say."""
        options = tool_settings.section(layout.tree, _SETTINGS_FILES)
        named = any(arg in ("-p", "-m", "--package", "--module", ".") for arg in self.args) or any(
            not arg.startswith("-") and (layout.tree.under(arg) or (arg in layout.tree and arg.endswith(".py")))
            for before, arg in zip(("", *self.args), self.args, strict=False)
            if before != "--exclude"
        )
        if named or {"files", "packages", "modules"} & options.keys():
            return None
        # Mypy applies no exclude to a file that is named.
        sources = [path for path in layout.tree.files if layout.is_source(path) and not _is_excluded(options, path)]
        return [top for top in layout.packages if any(path == top or path.startswith(top + "/") for path in sources)]

    def _run(self, session: Session, args: list[str], **env: str) -> Observations:
        python, trial = self.workspace.python, session.trial
        ours = "mypy" not in python.modules
        command = [sys.executable if ours else python.executable, str(RUNTIME / "run_tool.py"), "mypy"]
        command += [f"--python-executable={python.executable}"] if ours else []
        options = tool_settings.section(trial.tree, _SETTINGS_FILES)
        if ours and python.version >= _OLDEST_TARGET and "python_version" not in options:
            command.append(f"--python-version=3.{python.version[1]}")
        command += [*_PLAIN, "--cache-dir=.mypy_cache", *args]
        warm = (trial.root / ".mypy_cache").exists()
        if ours and python.version[:2] == sys.version_info[:2] and "plugins" in options:
            env["GATEKEEPER_LENT"] = os.pathsep.join(folder for folder in python.path if folder.endswith("-packages"))
        done = session.run(Command(command, variables=env, is_tool=True))
        if warm and done.code and not _ERROR.search(done.output):  # a crash may be the cache's fault
            with acting_as(self.workspace.user):
                remove(trial.root / ".mypy_cache")
            done = session.run(Command(command, variables=env, is_tool=True))
        return done


def _is_excluded(options: Mapping[str, Any], path: str) -> bool:
    excludes = options.get("exclude") or []
    try:
        return any(re.search(str(p).strip(), path) for p in ([excludes] if isinstance(excludes, str) else excludes))
    except re.error:
        return False


def _is_about_a_dependency(problem: Problem, layout: Layout) -> bool:
    """A third-party module that is not installed, or has no types."""
    module = re.search(r'"(\w+)', problem.message)
    is_import = problem.code in ("import", "import-not-found", "import-untyped")
    if problem.code == "import-untyped" and module and module[1] in layout.namespaces:
        return True  # the namespace has installed parts too; smoke finds out whether this is one
    return is_import and not (module and module[1] in layout.top_names)
