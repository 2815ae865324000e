"""Running ruff."""

from __future__ import annotations

import json
import os

from gatekeeper.context import Context
from gatekeeper.errors import GateError
from gatekeeper.repo import settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.run.process import Done
from gatekeeper.syntax import source
from gatekeeper.text import clip, one_line
from gatekeeper.tools.problem import Problem

NAME = "ruff"
PLACES = settings.RUFF
# For a project with no settings: pyflakes, less its matters of taste.
_CORRECTNESS = ("--select=E9,F", "--ignore=F403,F405,F541", "--per-file-ignores=__init__.py:F401")


def problems(context: Context, tree: Tree) -> list[Problem]:
    """Everything that ruff finds in `tree`, under that tree's settings."""
    found = _problems(context, tree)
    # Ruff reads only UTF-8, and Python any declared encoding.
    unread = (source.read(context, tree, problem.path) for problem in found if problem.code == "E902")
    recoded = {file.path: b"".join(file.lines) for file in unread if file}
    return _problems(context, tree.overlay(recoded)) if recoded else found


def _problems(context: Context, tree: Tree) -> list[Problem]:
    done, root = _ruff(context, tree, "--output-format=json")
    try:
        found = json.loads(done.stdout) if done.code in (0, 1) else None
    except ValueError:
        found = None
    if not isinstance(found, list):
        raise GateError(f"ruff failed: {one_line(done.output.replace(root + '/', ''))}", clip(done.output))
    everything = (
        Problem(
            os.path.relpath(item["filename"], root),
            (item.get("location") or {}).get("row", 1),
            item.get("code") or item.get("name") or "invalid-syntax",
            item["message"],
        )
        for item in found
    )
    return [problem for problem in everything if problem.path in tree]


def covered(context: Context, tree: Tree) -> set[str] | None:
    """The files that the project's excludes leave to ruff; None if ruff cannot say."""
    done, root = _ruff(context, tree, "--show-files")
    return None if done.code else {os.path.relpath(path, root) for path in os.fsdecode(done.stdout).splitlines()}


def _ruff(context: Context, tree: Tree, *flags: str) -> tuple[Done, str]:
    from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

    args = context.config.lint.args
    given = {arg.partition("=")[0] for arg in args}
    own = []
    if "--config" not in given and not any(p in PLACES or p.startswith("../") for p in settings.files(tree, PLACES)):
        own = ["--isolated", *(() if "--select" in given else _CORRECTNESS)]
        own += [] if "--target-version" in given else [f"--target-version=py3{min(context.python.version[1], 14)}"]
    program = context.python.ruff or find_ruff_bin()
    untouched = ("--no-fix", "--no-fix-only", "--no-cache", "--force-exclude")
    with context.workspace.trial(Layout(tree, context.config.verifiers.folder).code, "static") as trial:
        return trial.run([program, "check", *own, *args, *untouched, *flags]), str(trial.root)
