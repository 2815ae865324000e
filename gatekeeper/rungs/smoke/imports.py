"""Checks that changed modules, the modules that import them, and the entry points still load."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import ignored_modules
from gatekeeper.rungs.smoke.django_project import how_to_set_up
from gatekeeper.rungs.smoke.import_failures import ANOTHER_PLATFORM
from gatekeeper.rungs.smoke.import_runs import DJANGO_SETUP, DJANGO_SITE, Outcome, load, stand_ins_for_django
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject, line_of
from gatekeeper.syntax.imports import Import, When, acts_on_import

_DJANGO = (DJANGO_SETUP, DJANGO_SITE)
_GRAVEST_FIRST = ("smoke/import", "smoke/new-requirement", "smoke/not-checked")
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
    ignored = list(ignored_modules.findings(subject))
    return [*ignored, *_findings(subject, first, rest)] if first or rest else ignored or None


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
    for path in _indirect_importers(head, changed):
        if _can_import(head, path):
            rest.setdefault(head.module_of(path), Origin(path, path, is_module=True))
    for entry in head.entry_points:
        module = entry.module
        if entry not in base.entry_points or module in changed or (changed and _imports_any(head, module, changed)):
            line = line_of(head.tree, entry.path, entry.target)
            rest[entry.target] = Origin(f"the entry point `{entry.name}`", entry.path, line)
    if changed and head.layout.manage_py and how_to_set_up(subject, head):
        rest[DJANGO_SITE] = Origin("the Django site", head.layout.manage_py)
    return first, {target: origin for target, origin in rest.items() if target not in first}


def _indirect_importers(side: Project, modules: set[str]) -> list[str]:
    """A value or a function can be passed on through any number of modules before a top level uses it."""
    found: set[str] = set()
    while modules:
        paths = {path for path, _ in side.importers(modules)} - found
        found |= paths
        modules = {side.module_of(path) for path in paths} - {""}
    return sorted(found)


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


def _findings(subject: Subject, first: Mapping[str, Origin], rest: Mapping[str, Origin]) -> Iterator[Finding]:
    head, base = subject.head, subject.base
    variables: dict[str, str] = {}
    outcomes = subject.on_head(lambda side: load(subject, side, list(first), list(rest), variables))
    # What the base's settings need too is no part of the change, and must not keep the rest from being checked.
    if DJANGO_SETUP in outcomes and (variables := stand_ins_for_django(subject, base)):
        outcomes = load(subject, head, list(first), list(rest), variables)
    if not outcomes:
        return
    origins = {**first, **rest, DJANGO_SETUP: Origin("the Django project", head.layout.manage_py or "")}

    def old_name(path: str) -> str:
        return base.module_of(subject.old_path(path))

    on_base = {target: old_name(origins[target].path) if origins[target].is_module else target for target in outcomes}
    to_retry = {*on_base.values(), *(old_name(each.failure.path) for each in outcomes.values() if each.failure.path)}
    was_django = how_to_set_up(subject, base) is not None
    to_retry = {t for t in to_retry if t.partition(":")[0] in base.modules or (t in _DJANGO and was_django)}
    before = load(subject, base, [], sorted(to_retry - {DJANGO_SETUP}), variables) if to_retry else {}
    if (old := before.get(DJANGO_SETUP)) and not _is_new_mistake(outcomes.get(DJANGO_SETUP), old):
        raise CannotCheck(f"Django cannot be set up on the base: {old.failure}", old.failure.traceback)

    causes: dict[str, list[str]] = {}
    rules: dict[str, str] = {}
    for target, outcome in outcomes.items():
        why, origin = str(outcome.failure), origins[target]
        loaded_before = on_base[target] in to_retry and on_base[target] not in before
        if loaded_before:
            is_outside = outcome.needs and outcome.needs != ANOTHER_PLATFORM
            rule = "smoke/new-requirement" if is_outside else "smoke/import"
        elif not outcome.needs and not _was_broken(
            subject, target, origin, outcome, before.get(on_base[target]), before
        ):
            rule = "smoke/import"
        elif outcome.needs not in ("", ANOTHER_PLATFORM) and (target in _DJANGO or origin.path in subject.touched):
            rule = "smoke/not-checked"
        else:
            continue
        causes.setdefault(why, []).append(target)
        rules[why] = min(rule, rules.get(why, rule), key=_GRAVEST_FIRST.index)
    for why, targets in causes.items():
        yield _finding(rules[why], outcomes[targets[0]], targets, origins)


def _is_new_mistake(outcome: Outcome | None, old: Outcome) -> bool:
    """The base only lacked something, and the head goes wrong whatever it is given."""
    return bool(outcome and old.needs and not outcome.needs)


def _was_broken(
    subject: Subject, target: str, origin: Origin, outcome: Outcome, old: Outcome | None, before: Mapping[str, Outcome]
) -> bool:
    """For a target that did not load on the base: whether its mistake is an old one."""
    if old and _is_new_mistake(outcome, old):
        return False
    if origin.is_module or target in _DJANGO:
        return bool(old) or any(str(each.failure) == str(outcome.failure) for each in before.values())
    return _was_there(subject, target)


def _was_there(subject: Subject, target: str) -> bool:
    """Whether the base already named this target, although it may never have loaded."""
    module, _, name = target.partition(":")
    if any(entry.target == target for entry in subject.base.entry_points):
        return True
    return any((each.module, each.name) == (module, name) for _, each in subject.base.importers([module]))


def _finding(rule: str, outcome: Outcome, targets: Sequence[str], origins: Mapping[str, Origin]) -> Finding:
    failure, origin = outcome.failure, origins[targets[0]]
    module, _, name = targets[0].partition(":")
    statement = f"from {module} import {name.partition('.')[0]}" if name else f"import {module}"
    command = "python manage.py check" if module in _DJANGO else f"python -c {shlex.quote(statement)}"
    path, line = (failure.path, failure.line) if failure.path else (origin.path, origin.line)
    what = name_some(list(dict.fromkeys(origins[target].what for target in targets)))
    message = {
        "smoke/import": f"{what} cannot be loaded: {failure}",
        "smoke/new-requirement": f"{what} can no longer be loaded without {outcome.needs}: {failure}",
        "smoke/not-checked": f"could not check that {what} can be loaded, for lack of {outcome.needs}: {failure}",
    }[rule]
    return finding(rule, message, path or None, line, detail=f"$ {command}\n{failure.traceback}")


def plant(project: Project) -> Tree | None:
    """An import of a name that does not exist, at the end of the first module."""
    paths = (path for _, path in sorted(project.modules.items()) if _can_import(project, path))
    if path := next(paths, None):
        mistake = f"\nfrom {project.module_of(path)} import gatekeeper_planted_name\n".encode()
        return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
    return None
