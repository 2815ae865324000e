"""Checks that a Django project's migrations cover its models, and that each app has one latest migration."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.core.schema import build
from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import migrations_on_rows
from gatekeeper.rungs.smoke.django_project import MIGRATION, app_folders, how_to_set_up
from gatekeeper.rungs.smoke.import_runs import run_with_django
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject

_COMMAND = "python manage.py makemigrations"
_CHECK_COMMAND = f"$ {_COMMAND} --check --dry-run"


@dataclass(frozen=True)
class Step:
    """One step of a migration that `makemigrations` would write."""

    app: str
    text: str  # such as "Add field pages to book"
    path: str  # of the model
    app_has_migrations: bool


@dataclass(frozen=True)
class Conflict:
    app: str
    migrations: tuple[str, ...]  # each is a latest one


@dataclass(frozen=True)
class Answer:
    """What runtime/django_changes.py found on one side. At most one field is set."""

    error: str = ""  # why the migrations cannot be loaded
    conflicts: tuple[Conflict, ...] = ()
    steps: tuple[Step, ...] = ()


def check(subject: Subject) -> list[Finding] | None:
    if not (subject.changed_at_import and (app_folders(subject.head) or app_folders(subject.base))):
        return None
    if not how_to_set_up(subject.python, subject.head):
        raise CannotCheck("Django is not installed in the project's environment")
    after = subject.on_head(lambda side: _run(subject, side))
    found = [] if after.error or after.conflicts else _on_rows(subject)
    if after == Answer():
        return found
    before = _run(subject, subject.base) if how_to_set_up(subject.python, subject.base) else Answer()
    return [*findings(subject, before, after), *found]


def _run(subject: Subject, side: Project) -> Answer:
    how = how_to_set_up(subject.python, side)
    if not how:
        raise CannotCheck("it is no Django project")
    return build(Answer, run_with_django(subject, side, "django_changes.py", {"django": how}).answer)


def _on_rows(subject: Subject) -> list[Finding]:
    head = subject.head
    new = migrations_on_rows.added(subject, [path for path in subject.touched_sources if MIGRATION.search(path)])
    if not new:
        return []
    request = {"django": how_to_set_up(subject.python, head), "new": new}
    return migrations_on_rows.findings(
        subject, lambda nulls: run_with_django(subject, head, "django_on_rows.py", {**request, "with_nulls": nulls})
    )


def findings(change: ProjectChange, before: Answer, after: Answer) -> Iterator[Finding]:
    """Yield what is wrong with the migrations on the head and was not wrong on the base."""
    if after.error and before.error:
        raise CannotCheck(f"they cannot be loaded on the base either: {before.error}")
    new_migration = next(filter(MIGRATION.search, change.touched), None)
    if after.error:
        message = f"Django cannot load the migrations: {after.error}"
        yield finding("smoke/broken-migration", message, new_migration, detail=_CHECK_COMMAND)
    for conflict in after.conflicts:
        if conflict not in before.conflicts:
            message = f"the app {conflict.app} has more than one latest migration: {', '.join(conflict.migrations)}"
            fix = f"make the new migration depend on the other one, or run `{_COMMAND} --merge`"
            yield finding("smoke/migration-heads", message, new_migration, fix=fix, detail=_CHECK_COMMAND)
    base_was_compared = not (before.error or before.conflicts)
    if base_was_compared:
        for app, steps in _new_steps_by_app(change.head, before, after).items():
            yield _missing_migration(change.head, app, steps)


def _new_steps_by_app(head: Project, before: Answer, after: Answer) -> dict[str, list[Step]]:
    old = {(step.app, step.text) for step in before.steps}
    by_app: dict[str, list[Step]] = {}
    for step in after.steps:
        if (step.app, step.text) not in old and (step.app_has_migrations or _is_deployed(head, step.path)):
            by_app.setdefault(step.app, []).append(step)
    return by_app


def _missing_migration(head: Project, app: str, steps: list[Step]) -> Finding:
    texts = [step.text for step in steps]
    message = f"the models of {app} have changes that no migration makes: {name_some(texts)}"
    path = steps[0].path if steps[0].path in head.tree else None
    fix = f"run `{_COMMAND} {app}`, and commit the new file"
    detail = "\n".join([f"{_CHECK_COMMAND} {app}", *(f"  - {text}" for text in texts)])
    return finding("smoke/missing-migration", message, path, fix=fix, detail=detail)


def _is_deployed(side: Project, path: str) -> bool:
    """Whether users run the model at `path`. An app that only tests install needs no migrations."""
    return side.is_product(path) if side.is_library else not side.layout.is_test(path)


def plant(project: Project) -> Tree | None:
    """Return the project with a new model that has no migration."""
    places = (f"{folder}/{name}" for folder in app_folders(project) for name in ("models.py", "models/__init__.py"))
    if path := next((place for place in places if place in project.tree), None):
        model = "import django.db.models\n\n\nclass GatekeeperPlant(django.db.models.Model):\n    pass"
        return project.with_appended(path, model)
    return None
