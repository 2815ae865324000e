"""Finds a Django project's settings and apps."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.project.model import Project
from gatekeeper.testing.conventions import Conventions
from gatekeeper.trial.interpreter import Python

MIGRATION = re.compile(r"(^|/)migrations/(?!env\.py|__init__)[^/]+\.py$")
MANAGEMENT_COMMAND = re.compile(r"(^|/)management/commands/[^_/][^/]*\.py$")


def how_to_set_up(python: Python, side: Project) -> dict[str, object] | None:
    """Return what the runtime's `django_setup` needs to start the project, or None if it is no Django project."""
    if "django" not in python.modules:
        return None
    settings = _settings_modules(python, side)
    apps = [side.module_of(f"{folder}.py") for folder in app_folders(side)]
    if not (settings or side.layout.manage_py or apps or side.mentioning(r"from django\.(db|conf)")):
        return None
    return {"manage_py": side.layout.manage_py, "settings": settings, "apps": apps}


def _settings_modules(python: Python, side: Project) -> list[str]:
    """Return the settings modules that pytest's options or CI name.

    If they name none and there is no manage.py, as in a reusable app, one is looked for among the tests.
    """
    layout = side.layout
    named = (layout.pytest_options.get("DJANGO_SETTINGS_MODULE"), Conventions.of(layout, python).django_settings)
    if any(named) or layout.manage_py:
        return [str(name) for name in named if name]
    in_tests = side.mentioning("INSTALLED_APPS", (path for path in layout.test_code if path.endswith("settings.py")))
    return [side.module_of(min(in_tests, key=len))] if in_tests else []


def app_folders(side: Project) -> list[str]:
    """The apps that have migrations."""
    migrations = side.mentioning(r"django\.db", filter(MIGRATION.search, side.sources))
    return sorted({posixpath.dirname(posixpath.dirname(path)) for path in migrations})
