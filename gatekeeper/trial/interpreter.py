"""Finds the project's Python interpreter, and which tools are installed for it."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.core.schema import build
from gatekeeper.core.text import one_line
from gatekeeper.errors import UsageError
from gatekeeper.system import process

RUNTIME = Path(__file__).parent.parent / "runtime"
OLDEST = (3, 9)


@dataclass(frozen=True)
class Python:
    executable: str
    version: tuple[int, ...]
    path: tuple[str, ...]  # where it imports from
    modules: tuple[str, ...]  # which of mypy, pytest, django and pytest_django it has
    distributions: Mapping[str, str]  # each installed one's version
    scripts: str  # the folder of its programs

    def program(self, name: str) -> str | None:
        """The path of a program that is installed in this environment."""
        path = os.path.join(self.scripts, name)
        return path if os.path.isfile(path) else None


def locate(chosen: str | None, *folders: Path) -> str:
    """--python, else the active environment, else a .venv in one of `folders`, else our own."""
    if chosen:
        found = shutil.which(os.path.join(chosen, "bin/python") if os.path.isdir(chosen) else chosen)
        if found is None:
            raise UsageError(f"--python: {chosen} is not a program; give the path of the project's interpreter")
        return os.path.abspath(found)
    conda = os.environ.get("CONDA_PREFIX") if os.environ.get("CONDA_DEFAULT_ENV") != "base" else None
    environments = (os.environ.get("VIRTUAL_ENV"), conda, *(folder / ".venv" for folder in folders))
    programs = (os.path.abspath(os.path.join(environment, "bin/python")) for environment in environments if environment)
    return next(filter(os.path.exists, programs), sys.executable)


def describe(executable: str, env: Mapping[str, str], limits: process.Limits) -> Python:
    done = process.run([executable, RUNTIME / "describe_interpreter.py"], Path("/"), env, timeout=60, limits=limits)
    try:
        python = build(Python, json.loads(done.stdout.splitlines()[-1]))
    except (ValueError, IndexError):
        said = f" ({one_line(done.output[-200:])})" if done.output else ""
        raise UsageError(f"{executable} is not a working Python 3.9 or later{said}; choose one with --python") from None
    if python.version < OLDEST:
        raise UsageError(f"{executable} is older than Python 3.9; choose a newer one with --python")
    return python
