"""Spares a Django project's experiments the migration of their test database, where that is SQLite in memory."""

from __future__ import annotations

import contextlib
import os
import sys
import zlib
from types import ModuleType
from typing import Any

from . import recorder
from .events import AT_IMPORT


def _is_django() -> bool:
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    return settings is not None and settings.configured and "pytest_django.plugin" in sys.modules


def share_migrations(folder: str) -> None:
    """Load the migrated database from `folder` if an earlier process left it there, and else save it there."""
    if not _is_django() or "django.db.backends.sqlite3.base" not in sys.modules:
        return
    import sqlite3

    from django.apps import apps
    from django.core.management.commands.migrate import Command
    from django.db import connections

    handle, migrated = Command.handle, set()

    def load_or_migrate(command: Any, *args: Any, **options: Any) -> Any:
        connection = connections[options["database"]]
        is_new = connection.alias not in migrated and options.get("run_syncdb") and not connection.in_atomic_block
        migrated.add(connection.alias)
        if not (is_new and connection.vendor == "sqlite" and connection.is_in_memory_db()):
            return handle(command, *args, **options)
        # A test module can define models, and not every process imports the same ones.
        models = sorted((m._meta.label, [field.column for field in m._meta.fields]) for m in apps.get_models())
        path = os.path.join(folder, f"{zlib.crc32(repr((connection.alias, models)).encode()):x}.db")
        connection.ensure_connection()
        if os.path.exists(path):
            with contextlib.closing(sqlite3.connect(path)) as file:
                return file.backup(connection.connection)
        test = recorder.test
        recorder.enter(AT_IMPORT)  # every later test depends on it
        try:
            handle(command, *args, **options)
        finally:
            recorder.enter(test)
        with contextlib.suppress(OSError, sqlite3.Error):
            os.makedirs(folder, exist_ok=True)
            with contextlib.closing(sqlite3.connect(draft := f"{path}.{os.getpid()}")) as file:
                connection.connection.backup(file)
            os.replace(draft, path)
        return None

    Command.handle = load_or_migrate


def warm_up(items: list[Any]) -> None:
    """Before a fork server forks: load the views, and migrate an in-memory database once for all jobs."""
    if not (items and _is_django()):
        return
    from django.db import connections
    from django.test import TransactionTestCase, utils
    from django.urls import get_resolver

    config = items[0].config
    with contextlib.suppress(Exception):
        get_resolver().url_patterns  # noqa: B018

    def uses_database(item: Any) -> bool:
        is_case = issubclass(getattr(item, "cls", None) or object, TransactionTestCase)
        return bool(is_case or item.get_closest_marker("django_db") or "db" in getattr(item, "fixturenames", ()))

    databases = [connections[alias].settings_dict for alias in connections]
    in_memory = all("sqlite" in db["ENGINE"] and db["TEST"]["NAME"] in (None, ":memory:") for db in databases)
    modules = [*config.pluginmanager.get_plugins(), *{getattr(item, "module", None) for item in items}]
    own = [
        vars(module) for module in modules if isinstance(module, ModuleType) and "pytest_django" not in module.__name__
    ]
    is_customised = any(name.startswith("django_db_") for names in own for name in names)
    if is_customised or config.getoption("nomigrations") or not (in_memory and any(map(uses_database, items))):
        return
    with contextlib.suppress(Exception):  # then each job sets the database up for itself
        with config.stash[sys.modules["pytest_django.plugin"].blocking_manager_key].unblock():
            made = utils.setup_databases(verbosity=0, interactive=False)
        utils.setup_databases = lambda *_, **__: made
