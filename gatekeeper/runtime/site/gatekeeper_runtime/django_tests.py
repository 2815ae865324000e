"""Gives every experiment under pytest-django the same imports to start from."""

import contextlib
import sys


def runs_under_pytest_django() -> bool:
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    return settings is not None and settings.configured and "pytest_django.plugin" in sys.modules


def load_views() -> None:
    """Import them before any job, in a fork or not. Or only some traces of a test would include their top levels."""
    if runs_under_pytest_django():
        from django.urls import get_resolver

        with contextlib.suppress(Exception):
            get_resolver().url_patterns  # noqa: B018 - loads the views
