"""Lists what a change holds that no rung checked, so that the report claims only what was examined."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
from collections.abc import Iterable, Sequence, Set
from itertools import chain, combinations
from pathlib import Path

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.project.model import Project
from gatekeeper.repo import requirements, settings_file, tool_settings
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.report import RungResult, Status, Unexamined
from gatekeeper.rungs.context import Context
from gatekeeper.system import process
from gatekeeper.testing.command import runtime_script
from gatekeeper.trial.workspace import Workspace

_PROSE_OR_DATA = re.compile(
    r"(?i)\.(md|rst|txt|png|jpe?g|gif|svg|ico|lock)$|(^|/)[^.]*(license|ignore)$|(^|/)\.gitignore$"
)
_SETTINGS_OF_CHECKS = frozenset(chain(tool_settings.PYTEST, tool_settings.COVERAGE, *SETTINGS_FILES.values()))
_MODULE_SUFFIXES = (".py", ".pyi", ".pyx", ".so")


def find(context: Context, results: Sequence[RungResult]) -> Unexamined:
    change = context.change
    ran = {result.name for result in results if result.status in (Status.PASS, Status.HOLD)}
    left = {file.path for file in change.files if not (file.path.endswith(".py") and ran & {"compile", "tests"})}
    left -= {settings_file.OWN_FILE, change.head.resolve(settings_file.OWN_FILE)}
    if left and "tests" in ran:
        left -= set(context.main_run.run.files_read())
    if "mypy" in ran:
        left -= {path for path in left if path.endswith(".pyi")}
    if left and "verifiers" in ran:
        verifiers = context.verifiers.sides.head.values()
        left -= {path for path in left if context.layout.is_verifier(path) or any(v.result_at(path) for v in verifiers)}
    if "integrity" in ran:
        left -= {path for path in left if _is_read_by_integrity(path)}
    code_first = sorted(left, key=lambda path: (bool(_PROSE_OR_DATA.search(path)), path))
    imports = _unresolved_imports(context.project, context.workspace)
    return Unexamined(tuple(map(change.to_root, code_first)), _new_dependencies(change), imports)


def _is_read_by_integrity(path: str) -> bool:
    return posixpath.basename(path) in _SETTINGS_OF_CHECKS or path.startswith(".github/workflows/")


def _new_dependencies(change: Change) -> tuple[str, ...]:
    old, new = ({n for path in change.touched for n in _declared(tree, path)} for tree in (change.base, change.head))
    if new - old:  # it may only have been copied from a file that did not change
        old.update(name for path in change.base.files for name in _declared(change.base, path))
    return tuple(sorted(new - old))


def _declared(tree: Tree, path: str) -> set[str]:
    """The names of the packages that a file asks for. A file that does not parse is for its own tool to report."""
    if posixpath.basename(path) == "package.json":
        with contextlib.suppress(ValueError, AttributeError, TypeError, RecursionError):
            tables = (table for key, table in json.loads(tree.text(path)).items() if "dependenc" in key.lower())
            return {f"{name} (npm)" for table in tables for name in table}
    if not requirements.declares_dependencies(path):
        return set()
    for_building = requirements.of_build(tree, path) if posixpath.basename(path) == "pyproject.toml" else []
    return {each.name for each in (*requirements.declared_in(tree, path), *for_building)}


def _unresolved_imports(project: Project, workspace: Workspace) -> tuple[str, ...]:
    """The modules that a new line imports, and that neither the repository nor the environment has."""
    change, layout = workspace.change, project.layout
    places = _new_imports(project, change)
    if not places:
        return ()
    own = _possible_module_names([*map(change.to_root, change.head.entries), *workspace.ignored])
    to_look_up = {name: _what_must_be_installed(name, layout.namespaces, own) for name in places if name not in own}
    outside = sorted(set(to_look_up.values()) - layout.top_names)
    installed = _installed(workspace, outside) if outside else set()
    return tuple(f"{name} ({places[name]})" for name, wanted in to_look_up.items() if wanted not in installed)


def _new_imports(project: Project, change: Change) -> dict[str, str]:
    """Each module that an added line imports, with the place of the last such line."""
    changed = [path for path in sorted(change.touched) if path.endswith(".py") and not project.layout.is_case(path)]
    places = {}
    for path in project.mentioning("import", changed):
        lines = (project.tree.read(path) or b"").splitlines()
        if not any(b"import" in line for number, line in enumerate(lines, 1) if number in change.added_lines(path)):
            continue  # resolving imports reads every source file, which most changes can do without
        for each in project.imports(path):
            is_only_for_type_checkers = each.top == "_typeshed"
            if each.module and each.line in change.added_lines(path) and not is_only_for_type_checkers:
                places[each.module] = f"{change.to_root(path)}:{each.line}"
    return places


def _possible_module_names(paths: Iterable[str]) -> set[str]:
    """Every dotted name that these files and their folders have, whichever folder is on `sys.path`."""
    names: set[str] = set()
    for path in paths:
        if path.endswith(_MODULE_SUFFIXES):
            *folders, file = path.split("/")
            parts = [*folders, file.partition(".")[0]]
            names.update(".".join(parts[start:end]) for start, end in combinations(range(len(parts) + 1), 2))
    return names


def _what_must_be_installed(module: str, namespaces: Set[str], own: Set[str]) -> str:
    """Its top-level name. In one of the project's namespaces, the part that another distribution may provide."""
    top, *below = module.split(".")
    part = ".".join([top, *below[:1]])
    return part if top in namespaces and part not in own else top


def _installed(workspace: Workspace, names: list[str]) -> set[str]:
    """The project's own Python says which it can find. It imports none of them."""
    command = runtime_script(workspace.python, "find_modules.py", *names)
    done = process.run(command, Path("/"), workspace.env, timeout=60, limits=workspace.limits)
    lent = () if "pytest" in workspace.python.modules else ("pytest", "_pytest")
    return set(names) if done.code else {*done.stdout.decode(errors="replace").split(), *lent}
