"""Finds the verifiers in a tree, and describes each one: its program, cases, reference and results."""

from __future__ import annotations

import ast
import posixpath
import re
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from gatekeeper.core.schema import suggest
from gatekeeper.errors import UsageError
from gatekeeper.project.modules import module_file
from gatekeeper.repo import globs
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import LINK, Tree
from gatekeeper.repo.workflows.script import simple_commands
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import cases, settings, shell
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.settings import Settings

REFERENCE = "reference.md"
PIN = "pin.json"
_LIKE_SETTINGS = re.compile(r"\W?veri?f[^/]*\.(toml(\.txt| +)?|tml|tom)|verifier\.(ya?ml|ini|cfg)", re.IGNORECASE)
_NOT_PROSE = re.compile(r"<!--.*?-->|^\W*(TODO|TBD|FIXME|shellcheck|SPDX|Copyright)\b[^\n]*", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Verifier:
    name: str
    layout: Layout
    paths: tuple[str, ...]  # everything in its folder, and its script if that lies beside the folder
    settings: Settings
    settings_error: str = ""  # what is wrong with its verifier.toml

    @property
    def tree(self) -> Tree:
        return self.layout.tree

    @property
    def folder(self) -> str:
        return f"{self.layout.verifiers.rstrip('/')}/{self.name}"

    @cached_property
    def settings_path(self) -> str:
        """In any letter case, as on the file systems of macOS and Windows."""
        usual = f"{self.folder}/{settings.FILE}"
        return usual if usual in self.paths else next((p for p in self.paths if p.lower() == usual.lower()), usual)

    @property
    def descriptive_files(self) -> set[str]:
        """Its settings, reference and notes, as opposed to its code and data."""
        return {self.settings_path, *(f"{self.folder}/{name}" for name in (REFERENCE, PIN, "README.md"))}

    @property
    def misnamed_settings(self) -> str | None:
        """A file that looks meant as the settings, in a folder that has none."""
        names = (path for path in self.paths if _LIKE_SETTINGS.fullmatch(path.removeprefix(self.folder + "/")))
        return None if self.settings_path in self.paths else next(names, None)

    @property
    def title(self) -> str:
        """How a message names it."""
        return f"verifier '{self.name}'"

    @property
    def place(self) -> str:
        """Where a finding about the whole verifier points."""
        return self.script or (self.settings_path if self.settings_path in self.tree else self.folder)

    @property
    def whole_tree(self) -> bool:
        """It checks the repository, not one result."""
        return self.settings.command is not None and settings.CASE not in self.settings.command

    @property
    def pending(self) -> bool:
        return self.settings.pending

    @property
    def runnable(self) -> bool:
        return not self.settings_error and bool(self.settings.command or self.settings.function or self.script)

    @property
    def kind(self) -> str:
        chosen = self.settings
        if chosen.approved or chosen.target:
            return "approved" if chosen.approved else "target"
        words = (word for command in simple_commands(chosen.command or "") for word in command)
        return "test" if any(posixpath.basename(word) in ("pytest", "py.test") for word in words) else "rule"

    @property
    def roots(self) -> tuple[str, ...]:
        """Where its Python code imports from."""
        own = () if self.whole_tree else (self.folder, posixpath.dirname(self.folder))
        return (*own, *self.layout.roots)

    @cached_property
    def script(self) -> str | None:
        """The program that is handed a result, unless the settings name another."""
        if self.settings.command or self.settings.function:
            return None
        named = [path for path in self.paths if posixpath.splitext(path)[0] in (f"{self.folder}/verify", self.folder)]
        named.sort(key=lambda path: (not path.startswith(self.folder + "/"), not path.endswith(".py")))
        return next((path for path in named if _is_program(self.tree, self.tree.resolve(path))), None)

    @cached_property
    def programs(self) -> tuple[str, ...]:
        """The files of the tree that are started when it runs."""
        if self.settings.function:
            module = module_file(self.tree, self.settings.function.partition(":")[0], self.roots)
            return (module,) if module else ()
        if self.script:
            return (self.tree.resolve(self.script),)
        command = self.settings.command or ""
        named = (posixpath.normpath(w.partition("::")[0]) for words in simple_commands(command) for w in words)
        tests = [path for path in named if self.kind == "test" and path in self.tree and path.endswith(".py")]
        return (*shell.scripts_started(self.tree, command), *tests)

    @cached_property
    def good(self) -> tuple[Case, ...]:
        return cases.read(self.tree, f"{self.folder}/good", self.paths, ())

    @cached_property
    def bad(self) -> tuple[Case, ...]:
        return cases.read(self.tree, f"{self.folder}/bad", self.paths, self.settings.expect)

    @property
    def altered_by_bad_cases(self) -> set[str]:
        """The project's files that its bad cases change: a repository-wide verifier judges these."""
        return {path for case in self.bad for path in case.altered} if self.whole_tree else set()

    @property
    def approved(self) -> bytes | None:
        path = self.settings.approved
        return None if path is None else self.tree.read(self.tree.resolve(posixpath.normpath(path)))

    @cached_property
    def reference(self) -> str:
        """What makes a result acceptable, in its author's words; empty if nobody wrote that down."""
        written = [self.tree.text(self.tree.resolve(f"{self.folder}/{REFERENCE}"))]
        function = (self.settings.function or "").rpartition(":")[2]
        written += [_docstring(self.tree, path, function) for path in self.programs]
        texts = (_NOT_PROSE.sub("", text.replace("\r\n", "\n")).strip() for text in written)
        return next((text for text in texts if re.search(r"^[^#\n]*\w", text, re.MULTILINE)), "")

    def result_at(self, path: str) -> str | None:
        """The guarded result that `path` is, or is part of."""
        matches = (globs.matched(pattern, path) for pattern in self.settings.targets)
        match = next(filter(None, matches), None)
        if match is None or self.layout.is_case(path) or posixpath.basename(path) == ".gitkeep":
            return None
        return match if match != path and any(case.data is None for case in (*self.good, *self.bad)) else path

    @cached_property
    def results(self) -> tuple[str, ...]:
        """Every result in the tree that it guards."""
        found = map(self.result_at, self.tree.entries if self.settings.targets else ())
        return tuple(sorted(set(filter(None, found))))

    @cached_property
    def empty_targets(self) -> tuple[str, ...]:
        """The patterns in `targets` that match no result."""
        return tuple(
            pattern
            for pattern in self.settings.targets
            if not any(globs.matched(pattern, path) and self.result_at(path) for path in self.tree.entries)
        )


def at_head(context: Context) -> Mapping[str, Verifier]:
    return discover(context.layout, context.config.verifiers.ignore)


def at_base(context: Context) -> Mapping[str, Verifier]:
    return discover(context.base_layout, context.config.verifiers.ignore)


def named(context: Context, name: str) -> Verifier:
    """The head's verifier of that name or path."""
    found = context.once(at_head)
    key = name_in(name)
    if key not in found:
        advice = suggest(key, found) if found else f"make it with `gatekeeper verifier new {key}`"
        raise UsageError(f"no verifier '{name}' in {context.config.verifiers.folder.rstrip('/')}/; {advice}")
    if found[key].settings_error:
        raise UsageError(found[key].settings_error)
    return found[key]


def name_in(text: str) -> str:
    """A verifier can be named by its folder too."""
    return posixpath.basename(text.strip().rstrip("/"))


def discover(layout: Layout, ignore: tuple[str, ...]) -> dict[str, Verifier]:
    tree, home = layout.tree, layout.verifiers.rstrip("/")
    paths = [path for path in tree.under(home) if not path.startswith((f"{home}/_", f"{home}/."))]
    tree.load(path for path in paths if not layout.is_case(path))
    grouped: dict[str, list[str]] = {}
    for path in paths:
        name, below, _ = path[len(home) + 1 :].partition("/")
        if not below:
            linked = tree.entries[path].mode == LINK and posixpath.splitext(name)[1] in ("", *shell.INTERPRETERS)
            if name.lower().startswith(("readme", "conftest.", "test_")) or not (linked or shell.is_script(tree, path)):
                continue
            name = posixpath.splitext(name)[0]
        if not globs.covers(ignore, posixpath.join(home, path[len(home) + 1 :].partition("/")[0])):
            grouped.setdefault(name, []).append(path)
    found = {name: _load(Verifier(name, layout, tuple(own), Settings())) for name, own in sorted(grouped.items())}
    # A loose script that a verifier.toml runs is that verifier's program, not a second verifier.
    adopted = {path for verifier in found.values() if not verifier.script for path in verifier.programs}
    loose = {name for name, verifier in found.items() if verifier.script and adopted.issuperset(verifier.paths)}
    return {name: verifier for name, verifier in found.items() if name not in loose}


def _load(bare: Verifier) -> Verifier:
    path = bare.settings_path
    try:
        verifier = replace(bare, settings=settings.parse(bare.tree.read(bare.tree.resolve(path)) or b"", path))
    except UsageError as error:
        return replace(bare, settings_error=str(error))
    if verifier.settings.approved and verifier.approved is None:
        missing = f"'approved' names {verifier.settings.approved}, which git does not have"
        return replace(verifier, settings_error=f"{path}: {missing}; save the approved output there")
    return verifier


def _is_program(tree: Tree, path: str) -> bool:
    return shell.is_script(tree, path) or (tree.read(path) or b"").startswith(b"#!")


def is_python(tree: Tree, path: str) -> bool:
    return path.endswith(".py") or bool(re.match(rb"#![^\n]*python", tree.read(path) or b""))


def python_syntax(tree: Tree, path: str) -> ast.Module | None:
    """None for another language, or for Python that does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(tree.read(path) or b"") if is_python(tree, path) else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def _docstring(tree: Tree, path: str, function: str) -> str:
    """In another language than Python, the comment at the top."""
    if is_python(tree, path):
        module = python_syntax(tree, path) or ast.Module([], [])
        own = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == function]
        return (ast.get_docstring(own[0]) if own else "") or ast.get_docstring(module) or ""
    lines = re.sub(r"\A#!.*\n\s*", "", tree.text(path)).splitlines()
    comment = takewhile(bool, (re.match(r"\s*(?:#+|//+|/\*+|\*/?|--)(.*)", line) for line in lines))
    return textwrap.dedent("\n".join(match[1].removesuffix("*/") for match in comment if match))
