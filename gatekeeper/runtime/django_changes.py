"""Find what `makemigrations` would write: django_changes.py ANSWER_FILE, with the set-up as JSON on standard input.

`Answer` in rungs/smoke/django.py describes the answer.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from gatekeeper_runtime import django_setup, scripts  # type: ignore[import-not-found]

COPY = os.environ["GATEKEEPER_COPY"] + os.sep


def is_same(migrated: Any, current: Any) -> bool:
    """Whether two deconstructed fields are equal. Of a path into the project only the end counts: checkouts differ."""
    if isinstance(migrated, dict) and isinstance(current, dict):
        return migrated.keys() == current.keys() and all(is_same(migrated[key], current[key]) for key in current)
    if isinstance(migrated, (list, tuple)) and isinstance(current, (list, tuple)):
        return len(migrated) == len(current) and all(map(is_same, migrated, current))
    if isinstance(current, (str, os.PathLike)) and (str(current) + os.sep).startswith(COPY):
        ending = str(current)[len(COPY) - 1 :]
        return str(migrated).replace("\\", "/").endswith(ending)
    return bool(migrated == current)


def comes_from_our_set_up(operation: Any, app: Any, migrated: Any, detector: Any) -> bool:
    """Whether a field seems altered only because Django runs in our copy, or with settings that we made up."""
    from django.conf import settings

    if type(operation).__name__ != "AlterField":
        return False
    model = migrated.models.get((app.label, operation.model_name_lower))
    if not (model and operation.name in model.fields):
        return False
    old, new = model.fields[operation.name], operation.field
    is_automatic_key = old.auto_created and new.auto_created and new.primary_key
    if is_automatic_key and hasattr(settings, "GATEKEEPER_MADE_UP"):  # its type comes from DEFAULT_AUTO_FIELD
        return not new.is_relation and not getattr(app, "_is_default_auto_field_overridden", False)
    return is_same(detector.deep_deconstruct(old), detector.deep_deconstruct(new))


def missing_migrations(command: Any, loader: Any, migrated: Any, own_apps: dict[str, Any]) -> list[dict[str, Any]]:
    """Each step that `command` would write, to get from the `migrated` state to the models."""
    from django.apps import apps
    from django.db.migrations.autodetector import MigrationAutodetector
    from django.db.migrations.questioner import MigrationQuestioner
    from django.db.migrations.state import ProjectState

    # Naming the apps includes one that has models and no migrations folder yet.
    questioner = MigrationQuestioner(specified_apps=set(own_apps), dry_run=True)
    detector_class = getattr(command, "autodetector", MigrationAutodetector)
    detector = detector_class(migrated, ProjectState.from_apps(apps), questioner)
    new_migrations = detector.changes(loader.graph, convert_apps=set(own_apps))
    steps = []
    for label in sorted(own_apps.keys() & new_migrations.keys()):
        app = own_apps[label]
        for operation in (operation for migration in new_migrations[label] for operation in migration.operations):
            if not comes_from_our_set_up(operation, app, migrated, detector):
                steps.append(describe(operation, app, has_migrations=label in loader.migrated_apps))
    return [step for step in steps if step]


def describe(operation: Any, app: Any, has_migrations: bool) -> dict[str, Any]:
    """Describe a missing step. Empty if the app has no migrations and the model has no table of its own."""
    model_name = getattr(operation, "model_name", getattr(operation, "name", ""))
    model = app.models.get(str(model_name).lower())
    has_own_table = model and model._meta.managed and not model._meta.proxy
    if not (has_migrations or has_own_table):
        return {}
    module = sys.modules[model.__module__] if model else app.models_module
    path = getattr(module, "__file__", "") or ""
    return {"app": app.label, "text": operation.describe(), "path": path, "app_has_migrations": has_migrations}


def main() -> dict[str, Any]:
    from django.apps import apps
    from django.core.management import get_commands, load_command_class
    from django.db.migrations.loader import MigrationLoader
    from django.utils import translation

    translation.deactivate_all()
    django_setup.switch_migrations_on()
    command = load_command_class(get_commands()["makemigrations"], "makemigrations")  # the project may have its own
    own_apps = {app.label: app for app in apps.get_app_configs() if scripts.is_in_project(app.path)}
    try:
        loader = MigrationLoader(None, ignore_no_migrations=True)
        conflicts = {app: sorted(names) for app, names in loader.detect_conflicts().items() if app in own_apps}
        if conflicts:
            return {"conflicts": [{"app": app, "migrations": names} for app, names in conflicts.items()]}
        migrated = loader.project_state()
        migrated.apps  # noqa: B018 - resolves the relations
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {"steps": missing_migrations(command, loader, migrated, own_apps)}


del sys.path[0]
answer_file = sys.argv.pop()
django_setup.set_up(json.load(sys.stdin)["django"])
scripts.answer_and_exit(answer_file, main())
