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
        is_set_up = "pytest" in python.modules and (not manage_py or "pytest_django" in python.modules)
        chose_files = "python_files" in options or (options and is_set_up)
        found = () if chose_files else filter(_only_unittest_finds, layout.test_modules)
        return cls(tuple(found), manage_py, settings)


def _only_unittest_finds(path: str) -> bool:
    name = posixpath.basename(path)
    return name == "__init__.py" or (fnmatch(name, "test*.py") and not name.startswith("test_"))


def _django(layout: Layout) -> tuple[str, str]:
    """Return manage.py and CI's settings module. Both are empty where a conftest file sets Django up."""
    tree = layout.tree
    conftests = "".join(tree.text(path) for path in tree.files if posixpath.basename(path) == "conftest.py")
    if _SETS_UP_DJANGO.search(conftests):
        return "", ""
    commands = (command for listed in commands_by_file(tree, _SETTINGS_MODULE.pattern) for command in listed)
    lines = [line for command in commands for line in (*map("=".join, command.variables), " ".join(command.words))]
    named = [(name, line) for line in lines for name in _SETTINGS_MODULE.findall(line)]
    stems = {re.sub(r"(/__init__)?\.py$", "", f"/{path}") for path in tree.files if path.endswith(".py")}
    named = [(name, line) for name, line in named if any(s.endswith("/" + name.replace(".", "/")) for s in stems)]
    for_tests = [name for name, line in named if re.search(r"test|\bci\b", line)]
    others = [name for name, _ in named if not (layout.manage_py or re.search("prod|stag|deploy", name))]
    return layout.manage_py or "", next(iter(for_tests + others), "")
