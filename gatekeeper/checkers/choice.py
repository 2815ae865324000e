"""Works out which linter and which type checker a project uses."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gatekeeper.checkers.checker import Checker
from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.commands import commands_that_run
from gatekeeper.trial.workspace import Workspace

_DEPENDENCY_LIST = re.compile(r"(pyproject\.toml|setup\.(cfg|py)|Pipfile|(requirements/)?[\w.-]*\.(txt|in))")


def used_by_project(kinds: Sequence[type[Checker]], workspace: Workspace) -> type[Checker] | None:
    """The base's tool, unless the change replaces it with another. So deleting its settings switches nothing."""
    if len(kinds) == 1:
        return kinds[0]
    before, after = (_ranked(kinds, tree, workspace) for tree in (workspace.change.base, workspace.change.head))
    usable = [kind for kind in after if kind.can_run(workspace)]
    if before and (not usable or before[0] in after):
        return before[0]
    return next(iter(usable), None)


def _ranked(kinds: Sequence[type[Checker]], tree: Tree, workspace: Workspace) -> list[type[Checker]]:
    """The tools that `tree` shows any sign of, likeliest first."""
    lists = [path for path in tree.files if _DEPENDENCY_LIST.fullmatch(path)]
    tree.load(lists)
    dependencies = "\n".join(map(tree.text, lists))
    run, signs = _run_by_project([kind.name for kind in kinds], tree, workspace), {}
    for kind in kinds:
        has_settings = bool(tool_settings.files(tree, kind.settings_files))
        is_run = kind.name in run
        is_declared = bool(re.search(rf"""(?m)(^\s*|["']){kind.name}\s*(["'=<>~\[]|$)""", dependencies))
        is_installed = kind.is_installed(workspace)
        if has_settings or is_run or (is_declared and is_installed):
            signs[kind] = (is_run and kind.can_run(workspace), is_installed, has_settings, is_declared)
    return sorted(signs, key=signs.__getitem__, reverse=True)


def _run_by_project(programs: list[str], tree: Tree, workspace: Workspace) -> list[str]:
    """Those that CI, pre-commit or a task runner starts. Parsing their files would slow each turn of an agent."""
    all_but_modules = sorted(item for item in tree.entries.items() if not re.search(r"\w/.*\.py$", item[0]))
    entry = workspace.cache_entry("programs that the project runs", programs, all_but_modules)
    return entry.get_or_put(lambda: [name for name in programs if commands_that_run(tree, name)])
