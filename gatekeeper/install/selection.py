"""Chooses the extras and dependency groups that the tests, the linter and the type checker need."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_FOR_CHECKS = re.compile(
    r"(unit|py)?test(s|ing)?|dev(el(op(ment)?)?)?|typ(es?|ing|echeck(ing)?)|mypy|lint(ing|ers?)?|ci|qa|checks?"
    r"|cov(erage)?"
)
_NOT_FOR_CHECKS = re.compile(
    r"docs?|rtd|release|publish|deploy|build|bench(marks?)?|min(imal|imum)?|old(est)?|gpu|cuda|win(dows)?|mac(os)?"
    r"|constraints?|examples?|cu\d+|rocm"
)
_FOR_PRODUCTION = frozenset({"prod", "production", "staging", "heroku"})


def _words(name: str) -> list[str]:
    return re.split(r"[^a-z0-9]+", name.lower())


def is_for_other_work(name: str) -> bool:
    return any(map(_NOT_FOR_CHECKS.fullmatch, _words(name)))


def is_for_production(name: str) -> bool:
    return not _FOR_PRODUCTION.isdisjoint(_words(name)) and not is_for_checks(name)


def is_for_local_work(name: str) -> bool:
    return "local" in _words(name)


def is_for_checks(name: str) -> bool:
    """Whether the checks need the extra, group or file of this name."""
    return any(map(_FOR_CHECKS.fullmatch, _words(name))) and not is_for_other_work(name)


def for_checks(names: Iterable[str]) -> list[str]:
    return list(filter(is_for_checks, names))


def choose(documents: Sequence[Mapping[str, Any]], extras: Iterable[str]) -> tuple[list[str], list[str]]:
    """The extras and the groups to install from these pyproject.toml files.

    Of those that uv is told conflict, the first wanted one is taken. If none of them is wanted, they are usually
    builds of one package, such as `cpu` and `gpu`, and the tests need one.
    """
    extras = list(extras)
    tools = [document.get("tool", {}).get("uv", {}) for document in documents]
    groups = {name: items for document in documents for name, items in document.get("dependency-groups", {}).items()}
    if any("dev-dependencies" in uv for uv in tools):
        groups = {"dev": [], **groups}
    defaults = [name for uv in tools if isinstance(names := uv.get("default-groups"), list) for name in names]
    defaults += [name for uv in tools if uv.get("default-groups") == "all" for name in groups]
    conflicts = [
        [(kind, _normal(item[kind])) for item in conflict for kind in ("extra", "group") if kind in item]
        for uv in tools
        for conflict in uv.get("conflicts", ())
    ]
    wanted = [("group", name) for name in (*defaults, *for_checks(groups)) if name in groups]
    wanted += [("extra", name) for name in for_checks(extras)]
    in_conflict = {item for conflict in conflicts for item in conflict}
    wanted += [("extra", e) for e in extras if ("extra", _normal(e)) in in_conflict and not is_for_other_work(e)]
    taken: list[tuple[str, str]] = []
    active: set[tuple[str, str]] = set()
    for kind, name in dict.fromkeys(wanted):
        names = _with_included(name, groups) if kind == "group" else {name}
        together = active | {(kind, _normal(each)) for each in names}
        if all(len(together.intersection(conflict)) < 2 for conflict in conflicts):
            taken.append((kind, name))
            active = together
    return [name for kind, name in taken if kind == "extra"], [name for kind, name in taken if kind == "group"]


def _normal(name: str) -> str:
    return "-".join(_words(name))


def _with_included(name: str, groups: Mapping[str, Any]) -> set[str]:
    found, waiting = set(), [name]
    while waiting:
        if (group := waiting.pop()) not in found:
            found.add(group)
            waiting += [item["include-group"] for item in groups.get(group, ()) if isinstance(item, dict)]
    return found
