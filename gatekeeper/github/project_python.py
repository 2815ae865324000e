"""Chooses the project's Python in a job, from the action's inputs and from what earlier steps set up."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from gatekeeper.repo.change import Change
from gatekeeper.trial import interpreter

# The runner action sets this, since its own Python has none of the project's packages.
ON_PATH_VARIABLE = "GATEKEEPER_PYTHON_ON_PATH"
_SETUP_PYTHON_FOLDER = "pythonLocation"
# actions/setup-python passes these on, though what they name is not in the container.
SETUP_PYTHON_VARIABLES = frozenset(
    {_SETUP_PYTHON_FOLDER, "Python_ROOT_DIR", "Python2_ROOT_DIR", "Python3_ROOT_DIR"}
    | {"PKG_CONFIG_PATH", "LD_LIBRARY_PATH"}
)
_IN_TOOL_CACHE = re.compile(r"/(?P<kind>Python|PyPy)/(?P<version>3\.\d+)\.[^/]+/(?P<build>[^/]+)/?$")


def was_set_up() -> bool:
    """Whether actions/setup-python ran earlier in the job."""
    return _SETUP_PYTHON_FOLDER in os.environ


def already_installed(chosen: str, change: Change) -> str:
    """Return the interpreter that earlier steps installed the project into."""
    # Never a .venv in the checkout that git tracks: the pull request would choose the interpreter.
    has_tracked_venv = any(".venv" in path.split("/") for path in change.head.entries)
    folders = [] if has_tracked_venv else [change.root, change.git.root]
    found = interpreter.locate(chosen, *folders)
    if found == sys.executable and not chosen:
        return os.environ.get(ON_PATH_VARIABLE) or found
    return found


def from_setup_python() -> str:
    """Return the Python that actions/setup-python chose, in a form that uv takes. Empty if there is none.

    That is its path. The container has no such path, so there it is the version, such as "3.13" or "pypy@3.10".
    """
    folder = os.environ.get(_SETUP_PYTHON_FOLDER, "")
    if folder and (program := Path(folder, "bin/python")).exists():
        return str(program)
    found = _IN_TOOL_CACHE.search(folder)
    if found is None:
        return ""
    if found["kind"] == "PyPy":
        return f"pypy@{found['version']}"
    return found["version"] + ("t" if found["build"].endswith("freethreaded") else "")
