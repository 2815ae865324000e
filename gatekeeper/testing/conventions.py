"""Makes pytest run a suite that was written for unittest's or Django's own test runner."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch

from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.commands import Command, commands_by_file
from gatekeeper.trial.interpreter import Python

_SETTINGS_MODULE = re.compile(r"""(?:--settings[= ]|DJANGO_SETTINGS_MODULE["'\]]*\s*[=:,]\s*)["']?([\w.]+)""")
_SETS_UP_DJANGO = re.compile(r"django\.setup\(|settings\.configure\(|DJANGO_SETTINGS_MODULE")
_EXCLUDING_OPTIONS = ("--ignore", "--ignore-glob", "--deselect", "--exclude-tag", "-m")
_LISTS_OPTIONAL_TASKS = ("pyproject.toml", "noxfile.py")  # the first of them need not be the ordinary run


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


def exclusions_of_ci(base: Tree) -> tuple[str, ...]:
    """The pytest options with which the base's own CI leaves tests out, such as those that need a browser.

    Tests that the same workflow runs in another step are not left out.
    """
    for commands in commands_by_file(base, r"pytest|manage\.py"):
        runs = [arguments for command in commands if (arguments := _test_arguments(command)) is not None]
        # The first that does not select by a mark is the ordinary run; the others are for special kinds of test.
        options = map(_exclusions, runs)
        ordinary = next((o for o in options if "-m" not in o or o[o.index("-m") + 1].startswith("not ")), None)
        if ordinary is None or commands[0].path in _LISTS_OPTIONAL_TASKS:
            continue
        left_out = _names(ordinary[1::2]) - {"not", "and", "or"}
        runs_them_too = any(left_out & _names(arguments) for arguments in runs if _exclusions(arguments) != ordinary)
        return () if runs_them_too and commands[0].is_in_ci else ordinary
    return ()


def _test_arguments(command: Command) -> tuple[str, ...] | None:
    """The arguments of pytest or of `manage.py test`, if the command runs either."""
    django = command.arguments_of("manage.py") or ()
    return django[1:] if django[:1] == ("test",) else command.arguments_of("pytest")


def _exclusions(arguments: Sequence[str]) -> tuple[str, ...]:
    """The options that leave tests out, each followed by its value, as pytest spells them."""
    found: list[str] = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        option, attached, value = word.partition("=")
        value = value if attached else following
        if option in _EXCLUDING_OPTIONS and value and "$" not in value and "{{" not in value:
            found += ("-m", f"not {value}") if option == "--exclude-tag" else (option, value)
    return tuple(found)


def _names(words: Sequence[str]) -> set[str]:
    return set(re.findall(r"[\w./-]+", " ".join(words)))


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
