"""One verifier in one tree: its program, cases, reference and results."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from gatekeeper.project.modules import module_file
from gatekeeper.project.scripts import has_shebang, is_script, scripts_started
from gatekeeper.repo import globs
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.script import runs, simple_commands
from gatekeeper.rungs.verifiers import cases, reference, settings
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.settings import Settings

REFERENCE = "reference.md"
PIN = "pin.json"
# Slips for verifier.toml, such as verifer.toml, verifier.toml.txt and verifier.yml.
_LIKE_SETTINGS = re.compile(r"\W?veri?f[^/]*\.(toml(\.txt| +)?|tml|tom)|verifier\.(ya?ml|ini|cfg)", re.IGNORECASE)


class Kind(StrEnum):
    """What a verifier's answer rests on."""

    RULE = "rule"  # its own code
    TEST = "test"  # the tests that it has pytest run
    APPROVED = "approved"  # whether a program's output equals an approved example
    TARGET = "target"  # whether a number that a program prints meets a goal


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
        """The path of its verifier.toml, which may be in any letter case, as on macOS and Windows."""
        usual = f"{self.folder}/{settings.FILE}"
        if usual in self.paths:
            return usual
        return next((path for path in self.paths if path.lower() == usual.lower()), usual)

    @property
    def descriptive_files(self) -> set[str]:
        """Its settings, reference and notes, as opposed to its code and data."""
        return {self.settings_path, *(f"{self.folder}/{name}" for name in (REFERENCE, PIN, "README.md"))}

    @property
    def misnamed_settings(self) -> str | None:
        """A file that looks meant as the settings, in a folder that has none."""
        if self.settings_path in self.paths:
            return None
        alike = (path for path in self.paths if _LIKE_SETTINGS.fullmatch(path.removeprefix(f"{self.folder}/")))
        return next(alike, None)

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
        """Whether it checks the repository as a whole, and is not handed one result."""
        return self.settings.whole_tree

    @property
    def judges_the_project(self) -> bool:
        """Whether it checks the repository or guards results in it. If not, it judges only files that it is handed."""
        return self.whole_tree or bool(self.settings.targets)

    @property
    def pending(self) -> bool:
        return self.settings.pending

    @property
    def runnable(self) -> bool:
        return not self.settings_error and bool(self.settings.command or self.settings.function or self.script)

    @cached_property
    def kind(self) -> Kind:
        if self.settings.approved:
            return Kind.APPROVED
        if self.settings.target:
            return Kind.TARGET
        command = self.settings.command or ""
        return Kind.TEST if runs(command, "pytest") or runs(command, "py.test") else Kind.RULE

    @property
    def roots(self) -> tuple[str, ...]:
        """Where its Python code imports from."""
        own = () if self.whole_tree else (self.folder, posixpath.dirname(self.folder))
        return (*own, *self.layout.roots)

    @cached_property
    def script(self) -> str | None:
        """The program that is handed a result, unless the settings name another.

        That is `verify.*` in its folder, or else a script beside the folder with the folder's name. Python comes first.
        """
        if self.settings.command or self.settings.function:
            return None
        for stem in (f"{self.folder}/verify", self.folder):
            named = [path for path in self.paths if posixpath.splitext(path)[0] == stem]
            for path in sorted(named, key=lambda path: not path.endswith(".py")):
                file = self.tree.resolve(path)
                if is_script(self.tree, file) or has_shebang(self.tree, file):
                    return path
        return None

    @cached_property
    def programs(self) -> tuple[str, ...]:
        """The files of the tree that are started when it runs."""
        if self.settings.function:
            module = module_file(self.tree, self.settings.function_module, self.roots)
            return (module,) if module else ()
        if self.script:
            return (self.tree.resolve(self.script),)
        started = scripts_started(self.tree, self.settings.command or "")
        return (*started, *self._test_files_in_command) if self.kind is Kind.TEST else tuple(started)

    @property
    def _test_files_in_command(self) -> list[str]:
        words = (word for command in simple_commands(self.settings.command or "") for word in command)
        paths = (posixpath.normpath(word.partition("::")[0]) for word in words)
        return [path for path in paths if path in self.tree and path.endswith(".py")]

    @cached_property
    def good(self) -> tuple[Case, ...]:
        return cases.read(self.tree, f"{self.folder}/good", self.paths, ())

    @cached_property
    def bad(self) -> tuple[Case, ...]:
        return cases.read(self.tree, f"{self.folder}/bad", self.paths, self.settings.expect)

    @property
    def all_cases(self) -> tuple[Case, ...]:
        return (*self.good, *self.bad)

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
        own_file = self.tree.text(self.tree.resolve(f"{self.folder}/{REFERENCE}"))
        docstrings = [reference.docstring(self.tree, path, self.settings.function_name) for path in self.programs]
        return reference.first_prose([own_file, *docstrings])

    def result_at(self, path: str) -> str | None:
        """Return the guarded result that `path` is or is part of, or None.

        A result is a whole folder only if a pattern matches that folder and some case of the verifier is a folder.
        """
        matches = (globs.matched(pattern, path) for pattern in self.settings.targets)
        file_or_folder = next(filter(None, matches), None)
        if file_or_folder is None or self.layout.is_case(path) or posixpath.basename(path) == ".gitkeep":
            return None
        if file_or_folder == path:
            return path
        judges_folders = any(case.is_folder for case in self.all_cases)
        return file_or_folder if judges_folders else path

    @cached_property
    def results(self) -> tuple[str, ...]:
        """Every result in the tree that it guards."""
        return tuple(self.results_among(self.tree.entries)) if self.settings.targets else ()

    def results_among(self, paths: Iterable[str]) -> list[str]:
        """The guarded results that these paths are, or are part of."""
        return sorted(set(filter(None, map(self.result_at, paths))))

    @cached_property
    def empty_targets(self) -> tuple[str, ...]:
        """The patterns in `targets` that match no result."""
        return tuple(
            pattern
            for pattern in self.settings.targets
            if not any(globs.matched(pattern, path) and self.result_at(path) for path in self.tree.entries)
        )
