"""Reads the migrations, dependencies and Python versions that one side's changed files declare."""

from __future__ import annotations

import re
from dataclasses import replace

from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.report.parts import Effect

_MIGRATION = re.compile(r"(^|/)(migrations?|alembic)/(.*/)?(?!env\.py|__init__)[^/]+\.(py|sql)$")
_FILES_WITH_THE_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", ".python-version")


def migrations(side: Project, paths: list[str]) -> dict[str, object]:
    return {path: side.tree.entries[path] for path in paths if _MIGRATION.search(path) and path in side.tree}


def dependencies(side: Project, paths: list[str]) -> dict[str, list[str]]:
    """Return each package with the ways in which it is asked for. One may only have moved, so all files are read."""
    found: dict[str, set[str]] = {}
    for each in side.dependencies if any(map(requirements.declares_dependencies, paths)) else ():
        found.setdefault(each.name, set()).add(str(each))
    return {name: sorted(ways) for name, ways in found.items()}


def with_versions(effect: Effect, base: Project, head: Project, paths: list[str]) -> Effect:
    old, new = (dependencies(side, paths).get(effect.name, []) for side in (base, head))
    ways = [next((way for way in own if way not in other), "") for own, other in ((old, new), (new, old))]
    return replace(effect, name=" to ".join(filter(None, ways)) or effect.name)


def python_versions(side: Project, paths: list[str]) -> dict[str, None]:
    if set(paths).isdisjoint(_FILES_WITH_THE_PYTHON):
        return {}
    return dict.fromkeys(filter(None, [*side.python_requirements, side.tree.text(".python-version").strip()]))
