"""Reads a tool's settings from a tree, whichever of its possible files holds them."""

from __future__ import annotations

import configparser
import functools
import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Any

from gatekeeper.core.text import parse_toml
from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import Tree

# File name to the table or section that is the tool's ("" for the whole file), in the order that the tool looks.
# A TOML file may have several possible tables, separated by spaces.
Places = Mapping[str, str]
PYTEST: Places = {
    "pytest.toml": "",
    ".pytest.toml": "",
    "pytest.ini": "",
    ".pytest.ini": "",
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
COVERAGE: Places = {
    ".coveragerc": "",
    "setup.cfg": "coverage",
    "tox.ini": "coverage",
    "pyproject.toml": "tool.coverage",
}

_parse_toml = functools.lru_cache(maxsize=16)(parse_toml)  # pyproject.toml is asked for by every tool


def read(tree: Tree, path: str, places: Places) -> dict[str, Any] | None:
    """The tool's part of one file; None if it has none. A file that does not parse is for the tool to report."""
    key = places.get(posixpath.basename(path))
    if key is None or path not in tree:
        return None
    try:
        if path.endswith(".json"):  # with comments and trailing commas, as pyright allows
            plain = re.sub(r'("(?:\\.|[^"\\])*")|//.*|/\*[\s\S]*?\*/|,(?=\s*[\]}])', r"\1", tree.text(path))
            return dict(json.loads(plain))
        if path.endswith((".toml", ".lock", "Pipfile")):
            document = _parse_toml(tree.read(path) or b"", path)
            values = (nested(document, name) for name in key.split(" "))
            return next((value for value in values if isinstance(value, dict)), None)
        parser = configparser.RawConfigParser(strict=False)
        parser.read_string(tree.text(path))
    except (UsageError, configparser.Error, ValueError, TypeError):
        return {"unreadable": tree.entries[path].oid}
    sections = {name: dict(parser[name]) for name in parser.sections() if name.startswith(key)}
    return sections if sections or not key else None


def file_of(tree: Tree, places: Places) -> str | None:
    """The file at the project's root that the tool takes its settings from."""
    return next((name for name in places if read(tree, name, places) is not None), None)


def section(tree: Tree, places: Places) -> dict[str, Any]:
    """The tool's main options, whichever file holds them."""
    name = file_of(tree, places)
    table = (read(tree, name, places) if name else None) or {}
    inner = (table.get(key) for key in ("ini_options", "pytest", "tool:pytest", "mypy"))
    return next((options for options in inner if isinstance(options, dict)), table)


def files(tree: Tree, places: Places) -> list[str]:
    """Every file with settings for the tool: in the project, or in a folder above it."""
    named = [path for path in tree.entries if posixpath.basename(path) in places]
    named = [path for path in named if not path.startswith("../") or not posixpath.dirname(path).strip("./")]
    tree.load(named)
    return [path for path in named if read(tree, path, places) is not None]


def differing(base: Tree, head: Tree, places: Places) -> list[str]:
    """The files in which the tool's settings differ."""
    paths = sorted({*files(base, places), *files(head, places)})
    return [path for path in paths if read(base, path, places) != read(head, path, places)]


def words(value: object) -> list[str]:
    """An option that is a list in TOML and a string of words in INI."""
    if isinstance(value, list):
        return [str(item) for item in value]
    try:
        return shlex.split(value) if isinstance(value, str) else []
    except ValueError:
        return str(value).split()


def nested(table: Mapping[str, Any], dotted_key: str, default: Any = None) -> Any:
    """The value at a key such as "tool.uv.package"; `default` if there is none, or it is of another type."""
    value: Any = table
    for key in filter(None, dotted_key.split(".")):  # "" is the whole table
        value = value.get(key) if isinstance(value, dict) else None
    return value if default is None or isinstance(value, type(default)) else default
