"""Finds a Django project's settings and apps."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.project.model import Project
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.testing.conventions import Conventions

MIGRATION = re.compile(r"(^|/)migrations/(?!env\.py|__init__)[^/]+\.py$")


def how_to_set_up(subject: Subject, side: Project) -> dict[str, object] | None:
    """For the runtime's `django_setup`. None if this is no Django project."""
    python = subject.python
    if "django" not in python.modules:
        return None
    named = (
        side.layout.pytest_options.get("DJANGO_SETTINGS_MODULE"),
        Conventions.of(side.layout, python).django_settings,
    )
    settings = [str(name) for name in named if name]
    apps = [side.module_of(f"{folder}.py") for folder in app_folders(side)]
    if not (settings or side.layout.manage_py):
        in_tests = [
            p for p in side.layout.test_code if p.endswith("settings.py") and "INSTALLED_APPS" in side.tree.text(p)
        ]
        settings = [side.module_of(path) for path in sorted(in_tests, key=len)[:1]]
    if not (settings or side.layout.manage_py or apps or side.mentioning(r"from django\.(db|conf)")):
        return None
    return {"manage_py": side.layout.manage_py, "settings": settings, "apps": apps}


def app_folders(side: Project) -> list[str]:
    """The apps that have migrations."""
    migrations = side.mentioning(r"django\.db", filter(MIGRATION.search, side.sources))
    return sorted({posixpath.dirname(posixpath.dirname(path)) for path in migrations})
