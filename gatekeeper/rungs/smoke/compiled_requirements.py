"""Reads a file of pins that pip-compile or uv wrote, and works out from its header what it was made from."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from packaging.utils import canonicalize_name

from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.repo.tree import Tree, folders_above

_COMMAND_IN_HEADER = re.compile(r"(?m)^# +((?:pip-compile|uv pip compile|uv export)\b.*)")
_INCLUDE = re.compile(r"(?m)^(?:-r|--requirement)[ =]*(\S+)")
_OUTPUT = ("-o", "--output-file")
_OVERRIDES = ("--override", "--overrides")
_NAME_NO_INPUT = (*_OUTPUT, *_OVERRIDES, "-c", "--constraint", "--constraints", "--config", "--format")
_LEAVE_A_PACKAGE_OUT = ("--no-emit-package", "--unsafe-package", "--prune")
_INPUT_ENDINGS = (".in", ".toml", ".py", ".cfg", ".txt")
_DEFAULT_INPUTS = ("requirements.in", "pyproject.toml", "setup.py")  # the first that exists is taken
_MAIN_LIST = ""  # in place of the name of a group or an extra


def is_pylock(path: str) -> bool:
    return posixpath.basename(path).startswith("pylock.") and path.endswith(".toml")


@dataclass(frozen=True)
class CompiledFile:
    tree: Tree
    path: str

    @cached_property
    def command(self) -> list[str]:
        """The words of the command in the file's header; empty if it has none."""
        header = _COMMAND_IN_HEADER.search(self.tree.text(self.path))
        try:
            return shlex.split(header[1]) if header else []
        except ValueError:
            return []

    @property
    def is_uv_export(self) -> bool:
        return self.command[:2] == ["uv", "export"]

    @property
    def pins(self) -> list[tuple[str, str]]:
        """Each package's name and version. The version is empty for one that does not come from an index."""
        if is_pylock(self.path):
            packages = requirements.toml(self.tree, self.path).get("packages", ())
            return [(package["name"], package.get("version", "")) for package in packages]
        return [
            (pin.name, pin.specifier.removeprefix("==") if pin.specifier.startswith("==") else "")
            for pin in _declared_with_includes(self.tree, self.path)
        ]

    @property
    def command_folders(self) -> list[str]:
        """Where the command may have been run, likeliest first. Each is "" or ends with a slash."""
        nearest_first = [f"{folder}/" if folder else "" for folder in folders_above(self.path)]

        def fits_the_output(folder: str) -> bool:
            return any(posixpath.normpath(folder + name) == self.path for name in self._values(*_OUTPUT))

        return sorted(nearest_first, key=lambda folder: not fits_the_output(folder))

    @cached_property
    def inputs(self) -> dict[str, set[str]]:
        """Each file that it was made from, with the groups and extras taken from it. "" is the main list."""
        found = {file: self._parts_taken_from(file) for file in self._main_inputs()}
        if not self.is_uv_export:  # `uv pip compile --group [FILE:]NAME` takes that group alone
            for value in self._values("--group"):
                name, _, group = value.rpartition(":")
                for file in self._find([name or "pyproject.toml"]):
                    found.setdefault(file, set()).add(group)
        return found

    def declared(self) -> Iterator[Dependency]:
        """Yield the declared dependencies that its pins must meet. An overridden one may have any version."""
        left_out, overridden = self._left_out(), self._overridden()
        for file, groups in self.inputs.items():
            for each in _declared_with_includes(self.tree, file):
                if each.group in groups and each.name not in left_out and not each.is_local:
                    yield replace(each, specifier="") if each.name in overridden else each

    @cached_property
    def _arguments(self) -> list[str]:
        """The command, with "--option=value" as two words."""
        return [part for word in self.command for part in (word.split("=", 1) if word.startswith("--") else [word])]

    def _values(self, *options: str) -> list[str]:
        return [value for option, value in pairwise(self._arguments) if option in options]

    def _find(self, names: Iterable[str]) -> list[str]:
        """The path in the tree of each file that the command names, if it is there."""
        found = []
        for name in names:
            places = (posixpath.normpath(folder + name) for folder in self.command_folders)
            if path := next((place for place in places if place in self.tree), None):
                found.append(path)
        return found

    def _main_inputs(self) -> list[str]:
        """Return the files that it was compiled from: those that the command names, or else the tool's default."""
        if packages := self._values("--package"):
            return self._files_of_members(packages)
        other_files = self._values(*_NAME_NO_INPUT)
        named = [word for word in self._arguments if word.endswith(_INPUT_ENDINGS) and word not in other_files]
        if named or (self._values("--group") and not self.is_uv_export):
            return self._find(named)
        if self.is_uv_export or (self.path.endswith("pylock.toml") and not self.command):
            return self._find(["pyproject.toml"])
        of_same_name = self.path.removesuffix(".txt") + ".in"
        if of_same_name in self.tree:
            return [of_same_name]
        return self._find(_DEFAULT_INPUTS)[:1] if self.command else []

    def _files_of_members(self, packages: list[str]) -> list[str]:
        wanted = set(map(canonicalize_name, packages))
        projects = (path for path in self.tree.files if posixpath.basename(path) == "pyproject.toml")
        return [path for path in projects if requirements.project_name(self.tree, posixpath.dirname(path)) in wanted]

    def _parts_taken_from(self, file: str) -> set[str]:
        """Return the groups and extras that the command takes from `file`, with "" for the main list."""
        only = set(self._values("--only-group"))
        if "--only-dev" in self.command:
            only.add("dev")
        if only:
            return only
        taken = {_MAIN_LIST, *self._values("--extra", "--group")}
        if "--all-extras" in self.command and file.endswith(".toml"):
            taken.update(requirements.toml(self.tree, file).get("project", {}).get("optional-dependencies", ()))
        return taken - set(self._values("--no-extra", "--no-group"))

    def _left_out(self) -> set[str]:
        """Return the packages that need no pin in this file."""
        names = self._values(*_LEAVE_A_PACKAGE_OUT)
        for settings in self._uv_settings().values():
            # uv writes a package that comes from no index as a path or an address, with no name.
            names += [name for name, source in settings.get("sources", {}).items() if "index" not in source]
        return set(map(canonicalize_name, names))

    def _overridden(self) -> set[str]:
        """Return the packages whose pins need not meet their declared versions."""
        files = self._find(self._values(*_OVERRIDES))
        overrides = [each for file in files for each in requirements.declared_in(self.tree, file)]
        for file, settings in self._uv_settings().items():
            overrides += requirements.parsed(settings.get("override-dependencies", ()), file, Scope.ALWAYS)
        return {each.name for each in overrides}

    def _uv_settings(self) -> dict[str, Any]:
        """The `[tool.uv]` table of each file that uv read. There are none if another tool wrote this file."""
        if self.command[:1] != ["uv"]:
            return {}
        files = (file for file in (*self.inputs, *self._find(["pyproject.toml"])) if file.endswith(".toml"))
        return {file: requirements.toml(self.tree, file).get("tool", {}).get("uv", {}) for file in files}


def _declared_with_includes(tree: Tree, first: str) -> Iterator[Dependency]:
    """Yield what the file `first` declares, and what the files that it includes with `-r` declare."""
    seen = set()
    waiting = [first]
    while waiting:
        path = waiting.pop()
        if path not in seen:
            seen.add(path)
            yield from requirements.declared_in(tree, path)
            included = _INCLUDE.findall(tree.text(path))
            waiting += [posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in included]
