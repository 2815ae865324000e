"""A check that CI runs: a tool, the files that it is given, and whether it can fail the job."""

from __future__ import annotations

from dataclasses import dataclass, field

from gatekeeper.repo.workflows.script import Filters, Script
from gatekeeper.repo.workflows.triggers import Trigger

TEST_RUNNERS = ("pytest", "unittest", "nose2", "nosetests", "stestr", "trial", "setup.py test", "manage.py test")
TYPE_CHECKERS = ("mypy", "pyright", "basedpyright", "ty", "pyrefly", "pytype")
LINTERS = ("ruff", "flake8", "pylint", "pyflakes", "pycodestyle", "pydocstyle", "bandit", "vulture")
FORMATTERS = ("ruff format", "black", "isort", "yapf")  # checks only with --check or the like
PYTHON_TOOLS = (*TEST_RUNNERS, *TYPE_CHECKERS, *LINTERS, *FORMATTERS)


@dataclass(frozen=True)
class Check:
    tool: str  # "pytest", "ruff format", "npm test", a script's path, an action's name
    folder: str = ""  # where it runs
    targets: tuple[str, ...] = ()  # the paths that it is given; if empty, whatever the tool takes by default
    excluded: tuple[str, ...] = ()
    filters: Filters = ()
    restrictions: frozenset[str] = frozenset()  # options and conditions that make it check less
    requirements: frozenset[str] = frozenset()  # options that make it check more
    cannot_fail: str = ""  # why it cannot fail, if it cannot
    unreadable: str = ""  # why its script could not be run, if it could not
    script_digest: str = ""  # of that script's text: the check counts only while this stays the same
    trigger: Trigger = field(default_factory=Trigger)
    job: str = ""  # the file and name of the job that runs it
    command: str = field(default="", compare=False)
    path: str = field(default="", compare=False)
    line: int = field(default=1, compare=False)
    own_script: Script | None = field(default=None, compare=False)  # a shell script that is itself the check

    def is_unreadable_and_edited(self, before: Check) -> bool:
        """Whether its script could not be run, and is not the one that `before` had. Then nothing is known of it."""
        return self.script_digest not in ("", before.script_digest)
