"""Makes pytest run a suite that was written for unittest's or Django's own test runner."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatch

from gatekeeper.repo.layout import Layout
from gatekeeper.repo.workflows.commands import commands_by_file
from gatekeeper.trial.interpreter import Python

_SETTINGS_MODULE = re.compile(r"""(?:--settings[= ]|DJANGO_SETTINGS_MODULE["'\]]*\s*[=:,]\s*)["']?([\w.]+)""")
_SETS_UP_DJANGO = re.compile(r"django\.setup\(|settings\.configure\(|DJANGO_SETTINGS_MODULE")


@dataclass(frozen=True)
class Conventions:
    """What pytest must be told in order to find and set up the tests as the project's own runner does."""

    unittest_files: tuple[str, ...] = ()  # modules that unittest would find, and pytest by default would not
    manage_py: str = ""  # the script to take Django's set-up from
    django_settings: str = ""  # the settings module that CI names

    @property
    def uses_django(self) -> bool:
        return bool(self.manage_py or self.django_settings)

    @classmethod
    def of(cls, layout: Layout, python: Python) -> Conventions:
        options = layout.pytest_options
        manage_py, settings = _django(layout) if "django" in python.modules else ("", "")
        has_what_pytest_needs = "pytest" in python.modules and (not manage_py or "pytest_django" in python.modules)
        # A project that is set up for pytest has chosen its test files, if only by keeping pytest's default.
        chose_its_files = "python_files" in options or (options and has_what_pytest_needs)
        unittest_files = () if chose_its_files else tuple(filter(_only_unittest_finds, layout.test_modules))
        return cls(unittest_files, manage_py, settings)


def _only_unittest_finds(path: str) -> bool:
    name = posixpath.basename(path)
    return name == "__init__.py" or (fnmatch(name, "test*.py") and not name.startswith("test_"))


def _django(layout: Layout) -> tuple[str, str]:
    """Return manage.py and CI's settings module. Both are empty where a conftest file sets Django up."""
    tree = layout.tree
    conftests = "".join(tree.text(path) for path in tree.files if posixpath.basename(path) == "conftest.py")
    if _SETS_UP_DJANGO.search(conftests):
        return "", ""
    return layout.manage_py or "", _settings_of_ci(layout)


def _settings_of_ci(layout: Layout) -> str:
    """Return the Django settings module that CI names, or "".

    One on a line that mentions tests or CI comes first. A project with no manage.py may get any other, unless its name
    suggests production.
    """
    commands = (command for listed in commands_by_file(layout.tree, _SETTINGS_MODULE.pattern) for command in listed)
    lines = [line for command in commands for line in (*map("=".join, command.variables), " ".join(command.words))]
    named = [(name, line) for line in lines for name in _SETTINGS_MODULE.findall(line) if _is_a_module(layout, name)]
    for_tests = [name for name, line in named if re.search(r"test|\bci\b", line)]
    # manage.py has a default of its own, which is likelier to be right than these.
    others = [] if layout.manage_py else [name for name, _ in named if not re.search("prod|stag|deploy", name)]
    return next(iter(for_tests + others), "")


def _is_a_module(layout: Layout, dotted_name: str) -> bool:
    """Whether some file's path ends like this module's. Any folder may be the root, since CI may run in any."""
    stem = "/" + dotted_name.replace(".", "/")
    return any(f"/{path}".endswith((f"{stem}.py", f"{stem}/__init__.py")) for path in layout.tree.files)
