"""A pytest plugin that collects and sets up tests as unittest's and Django's own runners would."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import pytest

from .django_setup import run_manage_py

_DEFAULT_RUNNER = "django.test.runner.DiscoverRunner"


def set_up_django(config: Any, manage_py: str, settings_module: str) -> None:
    """Run manage.py as `manage.py test` up to the command itself. It may load a .env file or extend the path."""
    if not (manage_py or settings_module):
        return
    with contextlib.suppress(ValueError, AttributeError):
        if config.known_args_namespace.ds or config.getini("DJANGO_SETTINGS_MODULE"):
            return  # pytest-django has been told
    if settings_module:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings_module)
    if manage_py:
        run_manage_py(manage_py, "test")  # settings often look for this word


def bypassed_runner() -> str:
    """The project's own Django test runner, if it has one."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    runner = settings.TEST_RUNNER if settings is not None and settings.configured else _DEFAULT_RUNNER
    return "" if runner == _DEFAULT_RUNNER else str(runner)


class _LoadedDoctest(pytest.Item):
    """A doctest that a module's `load_tests` returned."""

    def __init__(self, *, case: Any, **options: Any) -> None:
        super().__init__(**options)
        self.case = case
        self.dtest = case._dt_test  # pytest's own doctests have `dtest` too

    def runtest(self) -> None:
        self.case.setUp()
        try:
            self.case.runTest()
        finally:
            self.case.tearDown()

    def reportinfo(self) -> tuple[Any, None, str]:
        return self.path, None, self.name


def _doctests_of(load_tests: Any) -> Iterator[Any]:
    """Yield the doctests that a module's `load_tests` returns. pytest finds its other tests by itself."""
    import doctest
    import unittest

    waiting = [load_tests(unittest.TestLoader(), unittest.TestSuite(), "test*.py") or ()]
    while waiting:
        test = waiting.pop(0)
        if isinstance(test, doctest.DocTestCase):
            if getattr(test, "_dt_test", None):  # not the stand-in for a module that is skipped
                yield test
        elif not isinstance(test, unittest.TestCase):
            waiting += test


class UnittestDiscovery:
    """Makes pytest collect what unittest would. `files` are those that unittest finds and pytest's patterns miss."""

    def __init__(self, files: set[str], has_pytest_settings: bool) -> None:
        self.files = files
        self.has_pytest_settings = has_pytest_settings

    def pytest_collect_file(self, file_path: Any, parent: Any) -> Any:
        if str(file_path) not in self.files or parent.session.isinitpath(file_path):
            return None
        return pytest.Module.from_parent(parent, path=file_path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: Any) -> Any:
        """Add the doctests of `load_tests`, and leave out what only looks like a test. None leaves it to pytest."""
        if self.has_pytest_settings:
            return None
        if name == "load_tests" and callable(obj):
            cases = {case.id(): case for case in _doctests_of(obj)}
            return [_LoadedDoctest.from_parent(collector, name=name, case=case) for name, case in cases.items()]
        test_case = getattr(sys.modules.get("unittest"), "TestCase", None)
        if test_case is None or not isinstance(collector, pytest.Module):
            return None
        # Only the type is asked. A mock or a lazy proxy that the module imports answers anything, or raises.
        kind = type(obj)
        if issubclass(kind, type) and _is_mixin(obj, test_case):
            return []
        return [] if kind is FunctionType and self._is_helper(collector, name, obj) else None

    def _is_helper(self, module: Any, name: str, function: FunctionType) -> bool:
        """Whether it is a helper such as `test_file(name)`: in a file without pytest, parameters are not fixtures."""
        if not (name.startswith("test") and function.__code__.co_argcount):
            return False
        return str(module.path) in self.files and "pytest" not in vars(module.obj)


def _is_mixin(kind: type, test_case: type) -> bool:
    """Whether a class only lends its tests to subclasses of unittest's `TestCase`."""
    subclasses: list[type] = type.__subclasses__(kind)
    return not issubclass(kind, test_case) and any(issubclass(subclass, test_case) for subclass in subclasses)
