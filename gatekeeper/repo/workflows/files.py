"""Read the files of the base or the head as a CI runner does: the whole repository, with paths from its root."""

from __future__ import annotations

import configparser
import json
import posixpath
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import yaml

from gatekeeper.core.text import one_line, parse_toml
from gatekeeper.errors import UsageError
from gatekeeper.repo.change import Change
from gatekeeper.repo.tool_settings import Places, section
from gatekeeper.repo.tree import Tree

MOST_BYTES = 2**20
ROOT = "/github/workspace"  # stands for the checkout in a script or a variable


class Unreadable(Exception):
    """The CI is too large or too complex to follow."""


class Scalar(str):
    """A string from a YAML file that knows the line on which its text begins."""

    line = 1


class _Loader(yaml.BaseLoader):
    """Leaves every scalar a string, so that `on` is not True and 3.10 is not 3.1."""

    def construct_scalar(self, node: Any) -> Scalar:
        scalar = Scalar(node.value)
        scalar.line = node.start_mark.line + (2 if node.style in ("|", ">") else 1)
        return scalar


@lru_cache(maxsize=64)  # the base and the head mostly have the same workflows
def _parse_yaml(text: str) -> Any:
    return yaml.load(text, _Loader)


@dataclass(frozen=True, eq=False)
class Files:
    tree: Tree
    broken: dict[str, str] = field(default_factory=dict)  # files that did not parse, and why
    _parsed: dict[tuple[str, str], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree, change: Change) -> Files:
        return cls(replace(tree, entries={change.to_root(path): entry for path, entry in tree.entries.items()}))

    def __contains__(self, path: str) -> bool:
        return path in self.tree

    @cached_property
    def folders(self) -> frozenset[str]:
        parts = {tuple(path.split("/")[:-1]) for path in self.tree.files}
        return frozenset({"", *("/".join(names[:n]) for names in parts for n in range(1, len(names) + 1))})

    def exists(self, path: str) -> bool:
        return path in self or path in self.folders

    def first(self, folder: str, *names: str) -> str:
        return next((path for name in names if (path := join(folder, name)) in self), "")

    def text(self, path: str) -> str:
        if len(self.tree.read(path) or b"") > MOST_BYTES:
            raise Unreadable(f"{path} is over {MOST_BYTES // 2**20} MB")
        return self.tree.text(path).replace("\r\n", "\n")

    def document(self, path: str) -> dict[str, Any]:
        """A YAML, JSON, TOML or INI file. One that is missing or broken says nothing."""
        if (path, "") not in self._parsed:
            try:
                if path.endswith((".yml", ".yaml")):
                    parsed = _parse_yaml(self.text(path))
                elif path.endswith(".json"):
                    parsed = json.loads(self.text(path) or "{}")
                else:
                    parsed = (
                        parse_toml(self.text(path).encode(), path) if path.endswith(".toml") else ini(self.text(path))
                    )
            except (yaml.YAMLError, UsageError, ValueError, OverflowError, RecursionError) as error:
                parsed, self.broken[path] = None, one_line(str(error))
            self._parsed[path, ""] = table(parsed)
        return table(self._parsed[path, ""])

    def settings(self, folder: str, places: Places) -> dict[str, Any]:
        """A tool's options, as it finds them when started in `folder`."""
        key = (folder, repr(places))
        if key not in self._parsed:
            entries = {name: self.tree.entries[join(folder, name)] for name in places if join(folder, name) in self}
            self._parsed[key] = section(replace(self.tree, entries=entries), places)
        return table(self._parsed[key])


def ini(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error) from None
    return {name: dict(parser[name]) for name in parser.sections()}


def join(folder: str, path: str) -> str:
    """The root is "", and an absolute path starts there."""
    path = "/" + path.removeprefix(ROOT) if path.startswith(ROOT) else path
    return posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


def inside(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table at `keys` below `value`; empty where the shape is any other."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None or value == "" else [value]


def strings(value: object) -> list[str]:
    return [item for item in items(value) if isinstance(item, str)]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""
