"""The pytest options with which the base's own CI leaves tests out or adds some."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.commands import Command, commands_by_file

_EXCLUDING_OPTIONS = ("--ignore", "--ignore-glob", "--deselect", "--exclude-tag", "-m")
# The word after one of these is its value, even if a folder has that name.
_OPTIONS_WITH_A_VALUE = (*_EXCLUDING_OPTIONS, "--cov", "--cov-config", "--rootdir", "--confcutdir", "--basetemp", "-c")
# These list tasks that CI may never run, so their first test command need not be the ordinary run.
_LISTS_OPTIONAL_TASKS = ("pyproject.toml", "noxfile.py")


@dataclass(frozen=True)
class _Run:
    """One command that runs tests."""

    command: Command
    arguments: tuple[str, ...]
    filters: tuple[tuple[str, str], ...]  # such as ("--ignore", "e2e"), ("-m", "not slow") or ("-m", "slow")
    paths: tuple[str, ...]

    @property
    def selects_by_mark(self) -> bool:
        """Whether it runs only the tests that have some mark, as `-m slow` does."""
        return any(map(_selects, self.filters))

    @property
    def names_left_out(self) -> set[str]:
        """The marks and paths whose tests it does not run."""
        return _names([value for option, value in self.filters if not _selects((option, value))])

    @property
    def doctest_options(self) -> list[str]:
        pairs = _with_following(self.arguments)
        joined = [f"{word}={following}" if word == "--doctest-glob" else word for word, following in pairs]
        return [word for word in joined if word.partition("=")[0] in ("--doctest-modules", "--doctest-glob")]

    def given(self, declared: Mapping[str, bool]) -> list[str]:
        """Return the `declared` options that it has, each as one word. One with a variable is skipped."""
        pairs = _with_following(self.arguments)
        joined = [f"{word}={following}" if declared.get(word) else word for word, following in pairs]
        return [word for word in joined if word.partition("=")[0] in declared and "$" not in word]

    def includes(self, ordinary: _Run, exclusion: tuple[str, str]) -> bool:
        """Whether this command runs the tests that the `ordinary` one leaves out with `exclusion`.

        It does in two cases:
        - it asks for them by name: `pytest -m slow` for `-m "not slow"`, or `pytest e2e/` for `--ignore e2e`;
        - it covers the same folders, with no filter that could drop them, as a plain `pytest` does.
        """
        if exclusion in self.filters:
            return False
        wanted = _names([exclusion[1]]) - self.names_left_out
        if wanted & _names(self.arguments):
            return True
        # A value that only the runner knows may select anything.
        is_narrowed = self.selects_by_mark or any(word == "-k" or "$" in word for word in self.arguments)
        has_the_same_folders = not self.paths or bool(ordinary.paths and {*self.paths} >= {*ordinary.paths})
        return bool(wanted) and has_the_same_folders and not is_narrowed


def _selects(test_filter: tuple[str, str]) -> bool:
    option, value = test_filter
    return option == "-m" and not value.startswith("not ")


def exclusions_of_ci(base: Tree) -> tuple[str, ...]:
    """Return the options with which CI's ordinary run leaves tests out, such as `("-m", "not browser")`.

    An option is dropped if another step of CI runs those tests.
    """
    runs = _runs(base)
    if (ordinary := _ordinary(runs)) is None:
        return ()
    in_ci = [run for run in runs if run.command.is_in_ci]
    kept = (each for each in ordinary.filters if not any(run.includes(ordinary, each) for run in in_ci))
    return tuple(word for exclusion in kept for word in exclusion)


def own_options_of_ci(base: Tree) -> tuple[str, ...]:
    """Return the options that the project defines for itself and gives to CI's ordinary run, such as `--runslow`.

    Such an option may also narrow a run. So it counts only if every run in the same file has it.
    """
    declared = declared_options(base)
    runs = _runs(base) if declared else []
    if (ordinary := _ordinary(runs)) is None:
        return ()
    given = [run.given(declared) for run in runs if run.command.path == ordinary.command.path]
    return tuple(option for option in ordinary.given(declared) if all(option in each for each in given))


def declared_options(tree: Tree) -> dict[str, bool]:
    """Return the options of the conftest files that pytest reads at its start, and whether each takes a value."""
    paths = [posixpath.normpath(f"{folder}/conftest.py") for folder in (".", *_usual_folders(tree))]
    calls = [call for path in paths if path in tree for call in tree.text(path).split(".addoption(")[1:]]
    names = [(re.search(r"""["'](--[\w-]+)["']""", call), call) for call in calls]
    return {name[1]: not re.search(r"store_(true|false|const)", call) for name, call in names if name}


def additions_of_ci(base: Tree) -> tuple[str, ...]:
    """Return the options with which CI runs doctests, followed by the folders to give pytest, if CI names any."""
    runs = [run for run in _runs(base) if run.command.is_in_ci and not run.command.failure_ignored]
    with_doctests = [run for run in runs if run.doctest_options]
    options = dict.fromkeys(option for run in with_doctests for option in run.doctest_options)
    if not all(run.paths for run in with_doctests) or not options:
        return tuple(options)
    # The options apply to every folder that pytest is given, so the others must be named too.
    folders = [run.paths or _usual_folders(base) for run in runs]
    return (*options, *dict.fromkeys(path for paths in folders for path in paths)) if all(folders) else ()


def _usual_folders(tree: Tree) -> Sequence[str]:
    named = tool_settings.words(tool_settings.section(tree, tool_settings.PYTEST).get("testpaths"))
    return named or [folder for folder in ("tests", "test") if tree.under(folder)]


def _ordinary(runs: Sequence[_Run]) -> _Run | None:
    candidates = (run for run in runs if not run.selects_by_mark and run.command.path not in _LISTS_OPTIONAL_TASKS)
    return next(candidates, None)


def _runs(base: Tree) -> list[_Run]:
    commands = (command for listed in commands_by_file(base, r"pytest|manage\.py") for command in listed)
    found = ((command, _test_arguments(command)) for command in commands)
    return [_Run(each, words, _filters(words), _paths(base, words)) for each, words in found if words is not None]


def _test_arguments(command: Command) -> tuple[str, ...] | None:
    """The arguments of pytest or of `manage.py test`, if the command runs either."""
    django = command.arguments_of("manage.py") or ()
    return django[1:] if django[:1] == ("test",) else command.arguments_of("pytest")


def _filters(arguments: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Return each option that filters tests, with its value, in pytest's spelling. One with a variable is skipped."""
    found = []
    for word, following in _with_following(arguments):
        option, attached, value = word.partition("=")
        value = value if attached else following
        if option in _EXCLUDING_OPTIONS and value and "$" not in value and "{{" not in value:
            found.append(("-m", f"not {value}") if option == "--exclude-tag" else (option, value))
    return tuple(found)


def _paths(base: Tree, arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the files and folders among the arguments. Empty if the run covers the whole project."""
    words = [word for before, word in pairwise(["", *arguments]) if word and before not in _OPTIONS_WITH_A_VALUE]
    paths = [posixpath.normpath(word.partition("::")[0]) for word in words]
    return () if "." in paths else tuple(path for path in paths if path in base or base.under(path))


def _with_following(words: Sequence[str]) -> list[tuple[str, str]]:
    """Each word with the next one, which may be its value. The last gets an empty one."""
    return list(zip(words, [*words[1:], ""], strict=False))


def _names(words: Sequence[str]) -> set[str]:
    """Return the marks and paths in some arguments, with `./e2e/` as `e2e`."""
    names = re.findall(r"[\w./-]+", " ".join(words))
    return set(map(posixpath.normpath, names)) - {"not", "and", "or"}
