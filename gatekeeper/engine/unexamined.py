"""Lists what a change holds that no rung checked, so that the report claims only what was examined."""

from __future__ import annotations

import ast
import contextlib
import json
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.repo import requirements, settings_file, tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.report import RungResult, Status, Unexamined
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.verifier import at_head
from gatekeeper.system import process
from gatekeeper.trial.interpreter import RUNTIME

_PROSE = re.compile(r"(?i)\.(md|rst|txt|png|jpe?g|gif|svg|ico|lock)$|(^|/)[^.]*(license|ignore)$|(^|/)\.gitignore$")


def find(context: Context, results: Sequence[RungResult]) -> Unexamined:
    ran = {result.name for result in results if result.status in (Status.PASS, Status.HOLD)}
    return Unexamined(_files(context, ran), _new_dependencies(context), _unresolved_imports(context))


def _files(context: Context, ran: set[str]) -> tuple[str, ...]:
    """Code first, then prose, pictures and lock files."""
    change = context.change
    others = [file.path for file in change.files if not (file.path.endswith(".py") and ran & {"compile", "tests"})]
    if not others:
        return ()
    seen = {settings_file.OWN_FILE, change.head.resolve(settings_file.OWN_FILE)}
    if "tests" in ran:
        seen.update(context.main_run.run.files_read())
    if "mypy" in ran:
        seen.update(path for path in others if path.endswith(".pyi"))
    if "verifiers" in ran:
        guards = at_head(context).values()
        seen.update(p for p in others if context.layout.is_verifier(p) or any(v.result_at(p) for v in guards))
    if "integrity" in ran:
        settings = {*tool_settings.PYTEST, *tool_settings.COVERAGE, *(n for ns in SETTINGS_FILES.values() for n in ns)}
        seen.update(p for p in others if posixpath.basename(p) in settings or p.startswith(".github/workflows/"))
    left = sorted(set(others) - seen, key=lambda path: (bool(_PROSE.search(path)), path))
    return tuple(map(change.to_root, left))


def _new_dependencies(context: Context) -> tuple[str, ...]:
    change = context.change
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


def _unresolved_imports(context: Context) -> tuple[str, ...]:
    change, places = context.change, {}
    for path in sorted(change.touched):
        file = context.code.file(path) if path.endswith(".py") and not context.layout.is_case(path) else None
        for node in file.statements if file else ():
            if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno in change.added_lines(path):
                for name in _imported(node, path):
                    places[name] = f"{change.to_root(path)}:{node.lineno}"
    if not places:
        return ()
    paths = (*map(change.to_root, change.head.entries), *context.workspace.extras)
    own = {".".join(parts[a:b]) for parts in map(_module_parts, paths) for b in range(len(parts) + 1) for a in range(b)}
    missing = {name: name.lstrip(".").partition(".")[0] for name in places if name.lstrip(".") not in own}
    for name in missing:  # in a namespace, another distribution may provide a part
        if missing[name] in context.layout.namespaces and (part := ".".join(name.split(".")[:2])) not in own:
            missing[name] = part
    outside = sorted({top for name, top in missing.items() if not name.startswith(".")} - context.layout.top_names)
    installed = _installed(context, outside) if outside else set()
    return tuple(f"{name.lstrip('.')} ({places[name]})" for name, top in missing.items() if top not in installed)


def _imported(node: ast.Import | ast.ImportFrom, path: str) -> list[str]:
    """The modules' full names. That of a relative import starts with a dot."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not node.module or node.module.startswith("_typeshed"):  # that one exists only for type checkers
        return []
    return [".".join(["", *path.split("/")[: -node.level], node.module]) if node.level else node.module]


def _module_parts(path: str) -> list[str]:
    *folders, name = path.split("/")
    return [*folders, name.partition(".")[0]] if name.endswith((".py", ".pyi", ".pyx", ".so")) else []


def _installed(context: Context, names: list[str]) -> set[str]:
    """The project's own Python says which it can find. It imports none of them."""
    workspace = context.workspace
    command = [context.python.executable, str(RUNTIME / "find_modules.py"), *names]
    done = process.run(command, Path("/"), workspace.env, timeout=60, limits=workspace.limits)
    lent = () if "pytest" in context.python.modules else ("pytest", "_pytest")
    return set(names) if done.code else {*done.stdout.decode(errors="replace").split(), *lent}
