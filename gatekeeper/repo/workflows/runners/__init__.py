"""Task runners. Each turns a call into the scripts that it would run, or into None if it has no file to read."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from gatekeeper.repo.workflows.files import Files
from gatekeeper.repo.workflows.runners import just, make, nox, pre_commit, tasks, tox
from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Script

__all__ = ["RUNNERS", "Call", "every_script"]

RUNNERS: Mapping[str, Callable[[Call], list[Script] | None]] = {
    **dict.fromkeys(("make", "gmake"), make.scripts),
    "just": just.scripts,
    **dict.fromkeys(("pre-commit", "pre_commit", "prek"), pre_commit.scripts),
    **dict.fromkeys(("poe", "task", "pdm", "hatch", "pixi"), tasks.scripts),
    "tox": tox.scripts,
    "nox": nox.scripts,
}


def every_script(files: Files, path: str) -> list[Script]:
    """What a file at the project's root can run, over all its tasks. A Makefile or a script is taken line by line."""
    calls: Mapping[str, Callable[[Files, str], list[Call]]] = {
        pre_commit.CONFIG: pre_commit.every_call,
        "noxfile.py": nox.every_call,
        "tox.ini": tox.every_call,
        "tox.toml": tox.every_call,
        "pyproject.toml": lambda files, path: [*tasks.every_call(files, path), *tox.every_call(files, path)],
    }
    if path not in calls:
        return [Script(files.text(path), path)]
    return [script for call in calls[path](files, path) for script in RUNNERS[call.program](call) or ()]
