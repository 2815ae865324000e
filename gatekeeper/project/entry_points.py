"""Reads the commands and plugins that a project declares, without running its setup.py."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.repo import requirements, tool_settings
from gatekeeper.repo.tree import Tree

_DOTTED_NAME = r"[A-Za-z_][\w.]*"
# "module" or "module:attribute", perhaps followed by extras in brackets.
_TARGET = re.compile(rf"({_DOTTED_NAME}(?: *: *{_DOTTED_NAME})?) *(\[|$)")
# "name = module:attribute", as setuptools has it.
_LINE = re.compile(rf"([\w.-]+) *= *({_DOTTED_NAME} *: *{_DOTTED_NAME})")
# The group of commands, up to the end of its list or the start of the next group.
_CONSOLE_SCRIPTS = re.compile(r"(?s)console_scripts\W+(.*?)(?:\]|\n[\w.]+ =\n|\Z)")
_TABLES_OF_COMMANDS = ("project.scripts", "project.gui-scripts", "tool.poetry.scripts")
_TABLES_OF_PLUGIN_GROUPS = ("project.entry-points", "tool.poetry.plugins")


class EntryPoint(NamedTuple):
    name: str
    target: str  # "module" or "module:attribute"
    path: str  # of the file that declares it
    is_command: bool = True  # as opposed to a plugin

    @property
    def module(self) -> str:
        return self.target.partition(":")[0]


def declared_in(tree: Tree) -> list[EntryPoint]:
    return [*_in_pyproject(tree), *_for_setuptools(tree)]


def _in_pyproject(tree: Tree) -> Iterator[EntryPoint]:
    pyproject = requirements.toml(tree, "pyproject.toml")
    commands = [tool_settings.nested(pyproject, key, {}) for key in _TABLES_OF_COMMANDS]
    groups = (group for key in _TABLES_OF_PLUGIN_GROUPS for group in tool_settings.nested(pyproject, key, {}).values())
    for table in (*commands, *(group for group in groups if isinstance(group, dict))):
        for name, value in table.items():
            written = value.get("callable", "") if isinstance(value, dict) else value  # Poetry allows a table
            if match := _TARGET.match(str(written)):
                yield EntryPoint(name, match[1].replace(" ", ""), "pyproject.toml", table in commands)


def _for_setuptools(tree: Tree) -> Iterator[EntryPoint]:
    sections = tool_settings.read(tree, "setup.cfg", {"setup.cfg": "options.entry_points"}) or {}
    texts = {
        "setup.cfg": "\n".join(map(" =\n".join, sections.get("options.entry_points", {}).items())),
        "setup.py": tree.text("setup.py").partition("entry_points")[2],
    }
    for path, text in texts.items():
        commands = " ".join(_CONSOLE_SCRIPTS.findall(text))
        for found in _LINE.finditer(text):
            yield EntryPoint(found[1], found[2].replace(" ", ""), path, found[0] in commands)
