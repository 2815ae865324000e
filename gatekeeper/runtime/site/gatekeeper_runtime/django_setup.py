"""Sets Django up outside a test run, and never with the database that the project's settings name."""

from __future__ import annotations

import contextlib
import os
import runpy
import sys
from typing import Any

_THROW_AWAY_DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
_USUAL_APPS = [f"django.contrib.{app}" for app in ("auth", "contenttypes", "sites", "sessions", "admin")]


class _CommandReached(BaseException):
    """manage.py has finished its own set-up, and is about to run the command."""


def run_manage_py(path: str, command: str) -> None:
    """Run manage.py up to the command itself. It may load a .env file or extend the path."""
    from django.core import management

    def stop(*_: object) -> None:
        raise _CommandReached

    sys.argv[:] = [path, command]
    real = management.ManagementUtility.execute
    management.ManagementUtility.execute = stop
    try:
        with contextlib.suppress(_CommandReached):
            runpy.run_path(path, run_name="__main__")
    finally:
        management.ManagementUtility.execute = real


def set_up(how: dict[str, Any]) -> None:
    """Set Django up. `how` has manage.py, the settings modules to try, and the apps to use if there are no settings."""
    import django
    from django.conf import settings
    from django.db import connections

    if how["manage_py"]:
        run_manage_py(how["manage_py"], "makemigrations")
    chosen_by_manage_py = os.environ.get("DJANGO_SETTINGS_MODULE")
    _load_first_that_works(list(dict.fromkeys(filter(None, [*how["settings"], chosen_by_manage_py]))))
    if not settings.configured:
        settings.configure(INSTALLED_APPS=_USUAL_APPS + how["apps"], SECRET_KEY="unused", GATEKEEPER_MADE_UP=True)
    settings.DATABASES = {alias: dict(_THROW_AWAY_DATABASE) for alias in {"default", *settings.DATABASES}}
    connections.__init__()  # in case the settings have already looked at the real ones
    vars(connections).pop("settings", None)
    django.setup()


def _load_first_that_works(settings_modules: list[str]) -> None:
    """Load the first of these settings modules that imports. If none does, raise the last one's error."""
    from django.conf import settings

    for module in settings_modules:
        os.environ["DJANGO_SETTINGS_MODULE"] = module
        try:
            settings.INSTALLED_APPS  # noqa: B018 - loads them
            return
        except Exception:
            if module == settings_modules[-1]:
                raise


def load_site() -> None:
    """Import the URLs and the middleware, whose modules the settings name only in strings."""
    from django.conf import settings
    from django.urls import get_resolver
    from django.utils.module_loading import import_string

    for name in settings.MIDDLEWARE or ():
        import_string(name)
    if getattr(settings, "ROOT_URLCONF", None):
        get_resolver().url_patterns  # noqa: B018 - loads them


def switch_migrations_on() -> None:
    """Undo settings that switch migrations off: None for an app, or an object that gives None for all apps."""
    from django.conf import settings

    modules = settings.MIGRATION_MODULES if type(settings.MIGRATION_MODULES) is dict else {}
    settings.MIGRATION_MODULES = {app: module for app, module in modules.items() if module}
