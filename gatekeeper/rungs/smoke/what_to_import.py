"""Chooses what a change may have kept from loading: its modules, those that import them, and the entry points.

Each such target is "module" or "module:attribute".
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import line_of
from gatekeeper.syntax.imports import Import, When

# What one module loads can hide that another no longer does. So this many changed modules each get a process with
# nothing loaded; the number is a judgement. Further ones share a process, unless they are on an import cycle.
MOST_WITH_OWN_PROCESS = 10
_DEFINES_NAMES_AT_RUN_TIME = re.compile(r"import \*|__getattr__|globals\(\)|setattr")


@dataclass(frozen=True)
class Origin:
    """Why a target must load."""

    what: str
    path: str
    line: int | None = None
    is_module: bool = False  # as opposed to an entry point or an import statement, which name something that must exist


class Targets(NamedTuple):
    first: dict[str, Origin]  # each is imported first thing in a process of its own, where an import cycle shows
    rest: dict[str, Origin]  # these share a process


def choose(change: ProjectChange) -> Targets:
    head = change.head
    changed = changed_modules(change)
    edited = [path for path in change.changed_at_import if can_import(head, path)]
    edited.sort(key=lambda path: not _lost_an_import(change, path))
    on_cycles = [path for path in edited[MOST_WITH_OWN_PROCESS:] if _is_on_a_cycle(head, path)]
    first = dict(_module_target(head, path) for path in (*edited[:MOST_WITH_OWN_PROCESS], *on_cycles))
    rest = dict(_module_target(head, path) for path in edited)
    for target, origin in (*_of_import_statements(change, changed), *_of_indirect_importers(head, changed)):
        rest.setdefault(target, origin)
    rest.update(_of_entry_points(change, changed))
    return Targets(first, {target: origin for target, origin in rest.items() if target not in first})


def changed_modules(change: ProjectChange) -> set[str]:
    """Return the modules that were removed, or whose import may now do something else."""
    return {change.side_with(path).module_of(path) for path in change.changed_at_import} - {""}


def can_import(side: Project, path: str) -> bool:
    """Whether the file is a module of the product that is safe to import.

    A script is not, nor is a file that only a tool can load, as Alembic's are.
    """
    is_program = posixpath.basename(path) in ("__main__.py", "manage.py")
    if is_program or not (side.is_product(path) and side.is_safe_to_import(path)):
        return False
    return not any(each.full_name in ("alembic.context", "alembic.op") for each in side.imports(path))


def _lost_an_import(change: ProjectChange, path: str) -> bool:
    before, after = change.base.imports(change.old_path(path)), change.head.imports(path)
    return not {each.full_name for each in before} <= {each.full_name for each in after}


def _module_target(side: Project, path: str) -> tuple[str, Origin]:
    return side.module_of(path), Origin(path, path, is_module=True)


def _of_import_statements(change: ProjectChange, changed: set[str]) -> Iterator[tuple[str, Origin]]:
    """Yield a target for each import statement that is new, or that imports a changed module.

    The target is the importing module, if loading that runs the statement. Otherwise it is what the statement names.
    """
    head = change.head
    for path, statement in (*head.importers(changed), *change.new_imports):
        if statement.when is When.AT_IMPORT and can_import(head, path):
            yield _module_target(head, path)
        elif _names_own_module(change, path, statement):
            may_fail = statement.when is When.IF_POSSIBLE and not _never_works(change, statement)
            if not may_fail:
                target = f"{statement.module}:{statement.name}" if statement.name else statement.module
                yield target, Origin(f"the import in {path}", path, statement.line)


def _of_indirect_importers(side: Project, modules: set[str]) -> list[tuple[str, Origin]]:
    """Return a target for each module that imports one of `modules`, directly or through others.

    A value or a function can be passed on through any number of modules before a top level uses it.
    """
    found: set[str] = set()
    while modules:
        paths = {path for path, _ in side.importers(modules)} - found
        found |= paths
        modules = {side.module_of(path) for path in paths} - {""}
    return [_module_target(side, path) for path in sorted(found) if can_import(side, path)]


def _of_entry_points(change: ProjectChange, changed: set[str]) -> Iterator[tuple[str, Origin]]:
    head = change.head
    for entry in head.entry_points:
        is_new = entry not in change.base.entry_points
        if is_new or entry.module in changed or (changed and _imports_any(head, entry.module, changed)):
            line = line_of(head.tree, entry.path, entry.target)
            yield entry.target, Origin(f"the entry point `{entry.name}`", entry.path, line)


def _imports_any(side: Project, module: str, modules: set[str]) -> bool:
    """Whether the module, or a package above it, imports one of `modules` directly."""
    statements = (each for path in side.loaded_by(module) for each in side.imports(path))
    return any(each.module in modules or each.full_name in modules for each in statements)


def _is_on_a_cycle(side: Project, path: str) -> bool:
    kinds = (When.AT_IMPORT, When.IF_POSSIBLE)
    imported = {other for each in side.imports(path) if each.when in kinds for other in side.loaded_by(each.full_name)}
    already_loading = set(side.loaded_by(side.module_of(path)))  # itself, and the packages above it
    return path in side.reachable(imported - already_loading, *kinds)


def _never_works(change: ProjectChange, statement: Import) -> bool:
    """Whether the import names a module that the change removed, or a name that is nowhere in its module.

    A handler of ImportError round the statement would hide that.
    """
    head = change.head
    if statement.module not in head.modules:
        return statement.module in change.base.modules
    text = head.tree.text(head.modules[statement.module])
    may_define = re.search(rf"\b{statement.name}\b", text) or _DEFINES_NAMES_AT_RUN_TIME.search(text)
    return not (may_define or statement.full_name in head.modules)


def _names_own_module(change: ProjectChange, path: str, statement: Import) -> bool:
    """Whether an import in the file at `path` is of the product, and of a module that we may load."""
    head = change.head
    sibling = posixpath.join(posixpath.dirname(path), statement.top)
    if not head.is_product(path) and "/" in path and (f"{sibling}.py" in head.tree or head.tree.under(sibling)):
        return False  # a script imports from its own folder first
    is_script = statement.module in head.modules and not can_import(head, head.modules[statement.module])
    return statement.top in head.product | change.base.product and not is_script
