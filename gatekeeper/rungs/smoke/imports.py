"""Checks that changed modules, the modules that import them, and the entry points still load."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.core.schema import build
from gatekeeper.core.text import name_some
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import django
from gatekeeper.rungs.smoke.import_failures import Cause, Failure
from gatekeeper.rungs.smoke.project import Project
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject, line_of
from gatekeeper.syntax.imports import Import, When, acts_on_import

_DJANGO = "django.setup()"
_FEW = 3  # more changed modules than this share a process, unless they are on an import cycle


@dataclass(frozen=True)
class Origin:
    """Why a target must load."""

    what: str
    path: str
    line: int | None = None
    is_module: bool = False  # as opposed to an entry point or an import statement, which name something that must exist


def check(subject: Subject) -> list[Finding] | None:
    first, rest = _targets(subject)
    if not (first or rest):
        return None
    return subject.unless_known_clean("imports", lambda: _findings(subject, first, rest), list(first), list(rest))


def _targets(subject: Subject) -> tuple[dict[str, Origin], dict[str, Origin]]:
    """What needs a process of its own, and what can share one."""
    head, base = subject.head, subject.base
    changed = {(head if path in head.tree else base).module_of(path) for path in subject.changed_at_import} - {""}
    first = {head.module_of(p): Origin(p, p, is_module=True) for p in subject.changed_at_import if _can_import(head, p)}
    rest = {name: first[name] for name in first if len(first) > _FEW and not _is_on_a_cycle(head, first[name].path)}
    first = {name: origin for name, origin in first.items() if name not in rest}
    for path, each in (*head.importers(changed), *subject.new_imports):
        if each.when is When.AT_IMPORT and _can_import(head, path):
            rest.setdefault(head.module_of(path), Origin(path, path, is_module=True))
        elif _names_own_module(subject, path, each) and (
            each.when is not When.IF_POSSIBLE or _never_works(subject, each)
        ):
            target = f"{each.module}:{each.name}" if each.name else each.module
            rest.setdefault(target, Origin(f"the import in {path}", path, each.line))
    for entry in head.entry_points:
        module = entry.target.partition(":")[0]
        if entry not in base.entry_points or module in changed or (changed and _imports_any(head, module, changed)):
            line = line_of(head.tree, entry.path, entry.target)
            rest[entry.target] = Origin(f"the entry point `{entry.name}`", entry.path, line)
    return first, {target: origin for target, origin in rest.items() if target not in first}


def _is_on_a_cycle(side: Project, path: str) -> bool:
    kinds = (When.AT_IMPORT, When.IF_POSSIBLE)
    imported = (other for each in side.imports(path) if each.when in kinds for other in side.loaded_by(each.full_name))
    return path in side.reachable(set(imported) - set(side.loaded_by(side.module_of(path))), *kinds)


def _never_works(subject: Subject, statement: Import) -> bool:
    """A handler of ImportError would hide a module that the change removed, or a name that is nowhere in its module."""
    head = subject.head
    if statement.module not in head.modules:
        return statement.module in subject.base.modules
    text = head.tree.text(head.modules[statement.module])
    may_define = re.search(rf"\b{statement.name}\b|import \*|__getattr__|globals\(\)|setattr", text)
    return not (may_define or statement.full_name in head.modules)


def _imports_any(side: Project, module: str, modules: set[str]) -> bool:
    return any(
        {each.module, each.full_name} & modules for path in side.loaded_by(module) for each in side.imports(path)
    )


def _can_import(side: Project, path: str) -> bool:
    """False for a script, and for a file that only a tool can load, as Alembic's are."""
    file = side.file(path) if side.is_product(path) else None
    if file is None or acts_on_import(file) or posixpath.basename(path) in ("__main__.py", "manage.py"):
        return False
    return not any(each.full_name in ("alembic.context", "alembic.op") for each in side.imports(path))


def _names_own_module(subject: Subject, path: str, statement: Import) -> bool:
    head = subject.head
    sibling = posixpath.join(posixpath.dirname(path), statement.top)
    if not head.is_product(path) and "/" in path and (f"{sibling}.py" in head.tree or head.tree.under(sibling)):
        return False  # a script imports from its own folder first
    is_script = statement.module in head.modules and not _can_import(head, head.modules[statement.module])
    return statement.top in head.product | subject.base.product and not is_script


def _load(subject: Subject, side: Project, first: Sequence[str], rest: Sequence[str]) -> dict[str, Failure]:
    other = subject.base if side is subject.head else subject.head
    gone = (name for name in other.modules if name not in side.modules and name.partition(".")[0] in other.product)
    request = {
        "first": first,
        "rest": rest,
        "own": sorted(side.top_names),
        "removed": [name for name in gone if not _exists_otherwise(side, other.modules[name])],
        "django": django.how_to_set_up(subject, side),
    }
    answer = subject.run_script(side, "import_targets.py", request)
    return {target: build(Failure, failure) for target, failure in answer.items()}


def _exists_otherwise(side: Project, path: str) -> bool:
    """As a namespace package or an extension, or because it is generated."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    is_generated = "version" in posixpath.basename(stem)
    return is_generated or any(name.startswith((f"{stem}/", f"{stem}.")) for name in side.tree.files)


def _findings(subject: Subject, first: Mapping[str, Origin], rest: Mapping[str, Origin]) -> Iterator[Finding]:
    head, base = subject.head, subject.base
    if not (failures := _load(subject, head, list(first), list(rest))):
        return
    origins = {**first, **rest, _DJANGO: Origin("the Django project", head.layout.manage_py or "")}

    def old_name(path: str) -> str:
        return base.module_of(subject.old_path(path))

    on_base = {target: old_name(origins[target].path) if origins[target].is_module else target for target in failures}
    to_retry = {*on_base.values(), *(old_name(failure.path) for failure in failures.values() if failure.path)}
    to_retry = {target for target in to_retry if target.partition(":")[0] in base.modules or target == _DJANGO}
    causes = {target: failure.cause(head, head.top_names | base.top_names) for target, failure in failures.items()}
    base_matters = to_retry and set(causes.values()) != {Cause.ENVIRONMENT}
    before = _load(subject, base, [], sorted(to_retry - {_DJANGO})) if base_matters else {}
    if _DJANGO in before:
        raise CannotCheck(f"Django cannot be set up on the base: {before[_DJANGO]}", before[_DJANGO].traceback)

    mistakes: dict[str, list[str]] = {}
    unchecked: dict[str, list[str]] = {}
    for target, failure in failures.items():
        cause, existed = causes[target], on_base[target] in to_retry
        loaded_before = existed and on_base[target] not in before
        if origins[target].is_module:
            is_old = not loaded_before and (existed or str(failure) in map(str, before.values()))
        else:
            is_old = not loaded_before and _was_there(subject, target)
        if not is_old and (cause is Cause.MISTAKE or (loaded_before and cause is not Cause.ENVIRONMENT)):
            mistakes.setdefault(str(failure), []).append(target)
        elif cause in (Cause.ENVIRONMENT, Cause.UNKNOWN) and (
            target == _DJANGO or origins[target].path in subject.touched
        ):
            unchecked.setdefault(str(failure), []).append(target)
    for targets in mistakes.values():
        yield _finding(failures[targets[0]], targets, origins)
    for why, targets in unchecked.items():
        modules = list(dict.fromkeys(target.partition(":")[0] for target in targets))
        message = f"could not check that {name_some(modules)} can be imported: {why}"
        yield finding(
            "smoke/not-checked", message, origins[targets[0]].path or None, detail=failures[targets[0]].traceback
        )


def _was_there(subject: Subject, target: str) -> bool:
    """Whether the base already named this target, although it may never have loaded."""
    module, _, name = target.partition(":")
    if any(entry.target == target for entry in subject.base.entry_points):
        return True
    return any((each.module, each.name) == (module, name) for _, each in subject.base.importers([module]))


def _finding(failure: Failure, targets: Sequence[str], origins: Mapping[str, Origin]) -> Finding:
    origin = origins[targets[0]]
    module, _, name = targets[0].partition(":")
    statement = f"from {module} import {name.partition('.')[0]}" if name else f"import {module}"
    command = "python manage.py check" if module == _DJANGO else f"python -c {shlex.quote(statement)}"
    path, line = (failure.path, failure.line) if failure.path else (origin.path, origin.line)
    what = name_some(list(dict.fromkeys(origins[target].what for target in targets)))
    message = f"{what} cannot be loaded: {failure}"
    return finding("smoke/import", message, path or None, line, detail=f"$ {command}\n{failure.traceback}")


def plant(project: Project) -> Tree | None:
    """An import of a name that does not exist, at the end of the first module."""
    paths = (path for _, path in sorted(project.modules.items()) if _can_import(project, path))
    if path := next(paths, None):
        mistake = f"\nfrom {project.module_of(path)} import gatekeeper_planted_name\n".encode()
        return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
    return None
