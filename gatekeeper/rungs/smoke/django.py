"""Checks that a Django project's migrations cover its models, and that each app has one latest migration."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from gatekeeper.core.text import name_some
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project import Project
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject
from gatekeeper.testing.conventions import Conventions

_MIGRATION = re.compile(r"(^|/)migrations/(?!env\.py|__init__)[^/]+\.py$")
_COMMAND = "python manage.py makemigrations"


def how_to_set_up(subject: Subject, side: Project) -> dict[str, object] | None:
    """For the runtime's `django_setup`. None if this is no Django project."""
    python = subject.context.python
    if "django" not in python.modules:
        return None
    named = (
        side.layout.pytest_options.get("DJANGO_SETTINGS_MODULE"),
        Conventions.of(side.layout, python).django_settings,
    )
    settings = [str(name) for name in named if name]
    apps = [side.module_of(f"{folder}.py") for folder in _app_folders(side)]
    if not (settings or side.layout.manage_py):
        in_tests = [
            p for p in side.layout.test_code if p.endswith("settings.py") and "INSTALLED_APPS" in side.tree.text(p)
        ]
        settings = [side.module_of(path) for path in sorted(in_tests, key=len)[:1]]
    if not (settings or side.layout.manage_py or apps or side.mentioning(r"from django\.(db|conf)")):
        return None
    return {"manage_py": side.layout.manage_py, "settings": settings, "apps": apps}


def _app_folders(side: Project) -> list[str]:
    """The apps that have migrations."""
    migrations = side.mentioning(r"django\.db", filter(_MIGRATION.search, side.sources))
    return sorted({posixpath.dirname(posixpath.dirname(path)) for path in migrations})


def check(subject: Subject) -> list[Finding] | None:
    if not (subject.changed_at_import and (_app_folders(subject.head) or _app_folders(subject.base))):
        return None
    if not how_to_set_up(subject, subject.head):
        raise CannotCheck("Django is not installed in the project's environment")
    return list(_findings(subject))


def _findings(subject: Subject) -> Iterator[Finding]:
    after = subject.run_script(subject.head, "django_changes.py", how_to_set_up(subject, subject.head) or {})
    if not any(after.values()):
        return
    before: dict[str, list[list[str]]] = {key: [] for key in after}
    if how := how_to_set_up(subject, subject.base):
        before = subject.run_script(subject.base, "django_changes.py", how)
    if after["errors"] and before["errors"]:
        raise CannotCheck(f"they cannot be loaded on the base either: {before['errors'][0][0]}")
    touched = next(filter(_MIGRATION.search, subject.touched), None)
    for error, *_ in after["errors"]:
        message = f"Django cannot load the migrations: {error}"
        yield finding("smoke/broken-migration", message, touched, detail=f"$ {_COMMAND} --check --dry-run")
    for app, *names in (each for each in after["conflicts"] if each not in before["conflicts"]):
        message = f"the app {app} has more than one latest migration: {', '.join(names)}"
        fix = f"make the new migration depend on the other one, or run `{_COMMAND} --merge`"
        yield finding("smoke/migration-heads", message, touched, fix=fix, detail=f"$ {_COMMAND} --check --dry-run")
    missing: dict[str, list[list[str]]] = {}
    for change in after["changes"] if not before["errors"] and not before["conflicts"] else ():
        *_, path, has_migrations = change
        is_new = change[:2] not in (each[:2] for each in before["changes"])
        if is_new and (has_migrations or _is_deployed(subject.head, path)):
            missing.setdefault(change[0], []).append(change)
    for app, changes in missing.items():
        steps = [step for _, step, *_ in changes]
        message = f"the models of {app} have changes that no migration makes: {name_some(steps)}"
        detail = "\n".join([f"$ {_COMMAND} --check --dry-run {app}", *(f"  - {step}" for step in steps)])
        path = changes[0][2] if changes[0][2] in subject.head.tree else None
        yield finding(
            "smoke/missing-migration",
            message,
            path,
            fix=f"run `{_COMMAND} {app}`, and commit the new file",
            detail=detail,
        )


def _is_deployed(side: Project, path: str) -> bool:
    """An app that only the tests install needs no migrations: Django makes its tables from the models."""
    is_library = side.is_package and not side.is_web_application
    return side.is_product(path) if is_library else not side.layout.is_test(path)


def plant(project: Project) -> Tree | None:
    """A new model, with no migration."""
    places = (f"{folder}/{name}" for folder in _app_folders(project) for name in ("models.py", "models/__init__.py"))
    if path := next((place for place in places if place in project.tree), None):
        mistake = b"\nimport django.db.models\n\n\nclass GatekeeperPlant(django.db.models.Model):\n    pass\n"
        return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
    return None
