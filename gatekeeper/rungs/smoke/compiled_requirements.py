"""Reads a file of pins that pip-compile or uv wrote, and works out from its header what it was made from."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from packaging.utils import canonicalize_name

from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.repo.tree import Tree

_OUTPUT = ("-o", "--output-file")
_OVERRIDES = ("--override", "--overrides")
_NOT_INPUTS = (*_OUTPUT, *_OVERRIDES, "-c", "--constraint", "--constraints", "--config", "--format")
_INPUT_ENDINGS = (".in", ".toml", ".py", ".cfg", ".txt")


def is_pylock(path: str) -> bool:
    return posixpath.basename(path).startswith("pylock.") and path.endswith(".toml")


def command_of(tree: Tree, path: str) -> list[str]:
    """The command in the file's header; empty if it has none."""
    header = re.search(r"(?m)^# +((?:pip-compile|uv pip compile|uv export)\b.*)", tree.text(path))
    try:
        return shlex.split(header[1]) if header else []
    except ValueError:
        return []


def _values(words: Sequence[str], *options: str) -> list[str]:
    return [value for option, value in pairwise(_split(words)) if option in options]


def _split(words: Sequence[str]) -> list[str]:
    return [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]


def folders(path: str, words: Sequence[str]) -> list[str]:
    """Where the command may have been run, likeliest first. Each is "" or ends with a slash."""
    parts = path.split("/")[:-1]
    above = ["".join(f"{part}/" for part in parts[:depth]) for depth in range(len(parts), -1, -1)]
    outputs = _values(words, *_OUTPUT)
    return sorted(above, key=lambda folder: all(posixpath.normpath(folder + name) != path for name in outputs))


def _find(tree: Tree, path: str, words: Sequence[str], names: Iterable[str]) -> list[str]:
    places = ([posixpath.normpath(folder + name) for folder in folders(path, words)] for name in names)
    return [found for each in places if (found := next(filter(tree.__contains__, each), None))]


def inputs(tree: Tree, path: str) -> dict[str, set[str]]:
    """Each file that it was made from, with the groups and extras taken from it. "" is the main list."""
    words = command_of(tree, path)
    others = _values(words, *_NOT_INPUTS)
    named = [word for word in _split(words) if word.endswith(_INPUT_ENDINGS) and word not in others]
    is_export, groups = words[:2] == ["uv", "export"], _values(words, "--group")
    if packages := _values(words, "--package"):
        wanted = set(map(canonicalize_name, packages))
        projects = (each for each in tree.files if posixpath.basename(each) == "pyproject.toml")
        files = [each for each in projects if requirements.project_name(tree, posixpath.dirname(each)) in wanted]
    elif named or (groups and not is_export):
        files = _find(tree, path, words, named)
    elif is_export or (path.endswith("pylock.toml") and not words):
        files = _find(tree, path, words, ["pyproject.toml"])
    elif (same_name := path.removesuffix(".txt") + ".in") in tree:
        files = [same_name]
    else:
        files = _find(tree, path, words, ("requirements.in", "pyproject.toml", "setup.py") if words else ())[:1]
    found = {
        file: _parts_taken(requirements.toml(tree, file) if file.endswith(".toml") else {}, words) for file in files
    }
    for group in () if is_export else groups:
        name, _, group = group.rpartition(":")
        for file in _find(tree, path, words, [name or "pyproject.toml"]):
            found.setdefault(file, set()).add(group)
    return found


def _parts_taken(document: dict[str, Any], words: Sequence[str]) -> set[str]:
    if only := {*_values(words, "--only-group"), *(["dev"] if "--only-dev" in words else [])}:
        return only
    extras = document.get("project", {}).get("optional-dependencies", ()) if "--all-extras" in words else ()
    taken = {"", *extras, *_values(words, "--extra", "--group")}
    return taken - {*_values(words, "--no-extra", "--no-group")}


def declared(tree: Tree, path: str) -> Iterator[Dependency]:
    """What its pins must meet."""
    words = command_of(tree, path)
    left_out = set(map(canonicalize_name, _values(words, "--no-emit-package", "--unsafe-package", "--prune")))
    overrides = _find(tree, path, words, _values(words, *_OVERRIDES))
    overridden = {each.name for file in overrides for each in requirements.declared_in(tree, file)}
    taken = inputs(tree, path)
    projects = (file for file in (*taken, *_find(tree, path, words, ["pyproject.toml"])) if file.endswith(".toml"))
    for file in projects if words[:1] == ["uv"] else ():
        settings = requirements.toml(tree, file).get("tool", {}).get("uv", {})
        lines = settings.get("override-dependencies", ())
        overridden |= {each.name for each in requirements.parsed(lines, file, Scope.ALWAYS)}
        # uv writes these as a path or an address, with no name.
        left_out |= {
            canonicalize_name(name) for name, source in settings.get("sources", {}).items() if "index" not in source
        }
    for file, groups in taken.items():
        listed = (each for included in _with_includes(tree, file) for each in requirements.declared_in(tree, included))
        for each in listed:
            if each.group in groups and each.name not in left_out and not each.is_local:
                yield replace(each, specifier="") if each.name in overridden else each


def pins(tree: Tree, path: str) -> list[tuple[str, str]]:
    """Each package's name and version. The version is empty for one that does not come from an index."""
    if is_pylock(path):
        return [(each["name"], each.get("version", "")) for each in requirements.toml(tree, path).get("packages", ())]
    listed = (each for file in _with_includes(tree, path) for each in requirements.declared_in(tree, file))
    return [(pin.name, pin.specifier[2:] if pin.specifier.startswith("==") else "") for pin in listed]


def _with_includes(tree: Tree, first: str) -> Iterator[str]:
    seen, waiting = set(), [first]
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            yield path
            names = re.findall(r"(?m)^(?:-r|--requirement)[ =]*(\S+)", tree.text(path))
            waiting += [posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names]
