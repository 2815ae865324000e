"""Find what `makemigrations` would write: django_changes.py ANSWER_FILE, with the set-up as JSON on standard input."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from gatekeeper_runtime.django_setup import set_up  # type: ignore[import-not-found]

COPY = os.environ["GATEKEEPER_COPY"] + os.sep


def is_same(migrated: Any, current: Any) -> bool:
    """Compares deconstructed fields. A path into the project was written in another checkout: only its end counts."""
    if isinstance(migrated, dict) and isinstance(current, dict):
        return migrated.keys() == current.keys() and all(is_same(migrated[key], current[key]) for key in current)
    if isinstance(migrated, (list, tuple)) and isinstance(current, (list, tuple)):
        return len(migrated) == len(current) and all(map(is_same, migrated, current))
    if isinstance(current, (str, os.PathLike)) and (str(current) + os.sep).startswith(COPY):
        ending = str(current)[len(COPY) - 1 :]
        return str(migrated).replace("\\", "/").endswith(ending)
    return bool(migrated == current)


def comes_from_our_set_up(operation: Any, app: Any, migrated: Any, detector: Any) -> bool:
    """Whether the project's own `makemigrations`, in its own folder and with its own settings, need not see this."""
    from django.conf import settings

    if type(operation).__name__ != "AlterField":
        return False
    model = migrated.models.get((app.label, operation.model_name_lower))
    if not (model and operation.name in model.fields):
        return False
    old, new = model.fields[operation.name], operation.field
    if hasattr(settings, "GATEKEEPER_MADE_UP") and old.auto_created and new.auto_created and new.primary_key:
        return not new.is_relation and not getattr(app, "_is_default_auto_field_overridden", False)
    return is_same(detector.deep_deconstruct(old), detector.deep_deconstruct(new))


def main() -> dict[str, Any]:
    from django.apps import apps
    from django.conf import settings
    from django.core.management import get_commands, load_command_class
    from django.db.migrations.autodetector import MigrationAutodetector
    from django.db.migrations.loader import MigrationLoader
    from django.db.migrations.questioner import MigrationQuestioner
    from django.db.migrations.state import ProjectState
    from django.utils import translation

    translation.deactivate_all()
    # Settings for tests often switch migrations off.
    places = settings.MIGRATION_MODULES
    settings.MIGRATION_MODULES = {app: place for app, place in places.items() if place} if type(places) is dict else {}
    command = load_command_class(get_commands()["makemigrations"], "makemigrations")  # the project may have its own
    own = {app.label: app for app in apps.get_app_configs() if app.path.startswith(COPY)}
    try:
        loader = MigrationLoader(None, ignore_no_migrations=True)
        conflicts = [[app, *sorted(names)] for app, names in loader.detect_conflicts().items() if app in own]
        if conflicts:
            return {"errors": [], "conflicts": conflicts, "changes": []}
        migrated = loader.project_state()
        migrated.apps  # noqa: B018 - resolves the relations
    except Exception as error:
        return {"errors": [[f"{type(error).__name__}: {error}"]], "conflicts": [], "changes": []}
    detector = getattr(command, "autodetector", MigrationAutodetector)
    # Naming the apps includes one that has models and no migrations folder yet.
    questioner = MigrationQuestioner(specified_apps=set(own), dry_run=True)
    detector = detector(migrated, ProjectState.from_apps(apps), questioner)
    changes = detector.changes(loader.graph, convert_apps=set(own))
    found = []
    for label in sorted(own.keys() & changes.keys()):
        for operation in (operation for migration in changes[label] for operation in migration.operations):
            if comes_from_our_set_up(operation, own[label], migrated, detector):
                continue
            model = own[label].models.get(str(getattr(operation, "model_name", getattr(operation, "name", ""))).lower())
            if label in loader.migrated_apps or (model and model._meta.managed and not model._meta.proxy):
                module = sys.modules[model.__module__] if model else own[label].models_module
                found.append(
                    [label, operation.describe(), getattr(module, "__file__", ""), label in loader.migrated_apps]
                )
    return {"errors": [], "conflicts": [], "changes": found}


del sys.path[0]
answer_file = sys.argv.pop()
set_up(json.load(sys.stdin))
answer = json.dumps(main())
with open(answer_file, "w") as out:
    out.write(answer)
os._exit(0)  # the project may have started threads
