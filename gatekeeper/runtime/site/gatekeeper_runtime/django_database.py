"""Spares a Django project's experiments the migration of their test database, where that is SQLite in memory."""

from __future__ import annotations

import contextlib
import os
import sys
import zlib
from types import ModuleType
from typing import Any

from . import recorder
from .django_tests import runs_under_pytest_django
from .events import AT_IMPORT


def share_migrations(folder: str) -> None:
    """Load the migrated database from `folder` if an earlier process left it there, and else save it there."""
    if not runs_under_pytest_django() or "django.db.backends.sqlite3.base" not in sys.modules:
        return
    from django.core.management.commands.migrate import Command
    from django.db import connections

    migrate = Command.handle
    migrated: set[str] = set()  # the aliases of the databases

    def load_or_migrate(command: Any, *args: Any, **options: Any) -> Any:
        connection = connections[options["database"]]
        is_new = connection.alias not in migrated and options.get("run_syncdb") and not connection.in_atomic_block
        migrated.add(connection.alias)
        if not (is_new and connection.vendor == "sqlite" and connection.is_in_memory_db()):
            return migrate(command, *args, **options)
        path = os.path.join(folder, _file_name(connection.alias))
        connection.ensure_connection()
        if os.path.exists(path):
            _load(path, connection.connection)
            return None
        test = recorder.test
        recorder.enter(AT_IMPORT)  # every later test depends on it
        try:
            migrate(command, *args, **options)
        finally:
            recorder.enter(test)
        _save(connection.connection, path)
        return None

    Command.handle = load_or_migrate


def _file_name(alias: str) -> str:
    """Name a database's file after its alias and the models. Test modules can define models, so processes differ."""
    from django.apps import apps

    models = sorted((model._meta.label, [field.column for field in model._meta.fields]) for model in apps.get_models())
    return f"{zlib.crc32(repr((alias, models)).encode()):x}.db"


def _load(path: str, database: Any) -> None:
    import sqlite3

    with contextlib.closing(sqlite3.connect(path)) as file:
        file.backup(database)


def _save(database: Any, path: str) -> None:
    import sqlite3

    draft = f"{path}.{os.getpid()}"  # so that no other process loads half of it
    with contextlib.suppress(OSError, sqlite3.Error):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with contextlib.closing(sqlite3.connect(draft)) as file:
            database.backup(file)
        os.replace(draft, path)


def migrate_before_forking(items: list[Any]) -> None:
    """Migrate an in-memory database once, for all the jobs of a fork server."""
    if not (items and runs_under_pytest_django()):
        return
    from django.test import utils

    config = items[0].config
    if _overrides_database_fixtures(items) or config.getoption("nomigrations"):
        return
    if _databases_are_in_memory() and any(map(_uses_database, items)):
        with contextlib.suppress(Exception):  # then each job sets the database up for itself
            with config.stash[sys.modules["pytest_django.plugin"].blocking_manager_key].unblock():
                databases = utils.setup_databases(verbosity=0, interactive=False)
            utils.setup_databases = lambda *_, **__: databases


def _overrides_database_fixtures(items: list[Any]) -> bool:
    """Whether a conftest.py, another plugin or a test module has its own `django_db_setup`, or the like."""
    candidates = [*items[0].config.pluginmanager.get_plugins(), *{getattr(item, "module", None) for item in items}]
    modules = [each for each in candidates if isinstance(each, ModuleType) and "pytest_django" not in each.__name__]
    return any(name.startswith("django_db_") for module in modules for name in vars(module))


def _databases_are_in_memory() -> bool:
    from django.db import connections

    databases = [connections[alias].settings_dict for alias in connections]
    return all("sqlite" in each["ENGINE"] and each["TEST"]["NAME"] in (None, ":memory:") for each in databases)


def _uses_database(item: Any) -> bool:
    from django.test import TransactionTestCase

    is_django_case = issubclass(getattr(item, "cls", None) or object, TransactionTestCase)
    return bool(is_django_case or item.get_closest_marker("django_db") or "db" in getattr(item, "fixturenames", ()))
