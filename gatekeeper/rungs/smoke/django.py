"""Checks that a Django project's migrations cover its models, and that each app has one latest migration."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.django_project import MIGRATION, app_folders, how_to_set_up
from gatekeeper.rungs.smoke.import_runs import stand_ins_for_django
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject

_COMMAND = "python manage.py makemigrations"


def check(subject: Subject) -> list[Finding] | None:
    if not (subject.changed_at_import and (app_folders(subject.head) or app_folders(subject.base))):
        return None
    if not how_to_set_up(subject, subject.head):
        raise CannotCheck("Django is not installed in the project's environment")
    return list(_findings(subject))


def _run(subject: Subject, side: Project) -> Any:
    if not (how := how_to_set_up(subject, side)):
        raise CannotCheck("it is no Django project")
    try:
        return subject.run_script(side, "django_changes.py", how)
    except CannotCheck:
        if not (variables := stand_ins_for_django(subject, side)):
            raise
        return subject.watch_script(side, "django_changes.py", how, variables)[0]


def _findings(subject: Subject) -> Iterator[Finding]:
    after = subject.on_head(lambda side: _run(subject, side))
    if not any(after.values()):
        return
    before: dict[str, list[list[str]]] = {key: [] for key in after}
    if how_to_set_up(subject, subject.base):
        before = _run(subject, subject.base)
    if after["errors"] and before["errors"]:
        raise CannotCheck(f"they cannot be loaded on the base either: {before['errors'][0][0]}")
    touched = next(filter(MIGRATION.search, subject.touched), None)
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
    return side.is_product(path) if side.is_library else not side.layout.is_test(path)


def plant(project: Project) -> Tree | None:
    """A new model, with no migration."""
    places = (f"{folder}/{name}" for folder in app_folders(project) for name in ("models.py", "models/__init__.py"))
    if path := next((place for place in places if place in project.tree), None):
        mistake = b"\nimport django.db.models\n\n\nclass GatekeeperPlant(django.db.models.Model):\n    pass\n"
        return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
    return None
