"""Checks that what the source imports is declared, so that users get it too."""

from __future__ import annotations

import functools
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Scope
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import ignored_modules, missing_dependencies
from gatekeeper.rungs.smoke.environment import Environment
from gatekeeper.rungs.smoke.missing_dependencies import Kind, MissingDependency, Use, is_in_requirements_file
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.syntax.imports import Import, When

_ALWAYS_THERE = ("__main__", "_typeshed", "pip")
_RULES = {
    Kind.UNDECLARED: "smoke/undeclared-dependency",
    Kind.NOT_IN_PACKAGE: "smoke/undeclared-dependency",
    Kind.INDIRECT: "smoke/indirect-dependency",
    Kind.OPTIONAL: "smoke/optional-dependency",
}

DescribeEnvironment = Callable[[Iterable[str]], Environment]  # given the modules whose providers are wanted


def check(subject: Subject) -> Iterator[Finding] | None:
    uses = [use for use in uses_in_doubt(subject) if not ignored_modules.files_of(subject, use.statement.full_name)]
    return findings(subject, uses, functools.partial(Environment.of, subject.workspace)) if uses else None


def uses_in_doubt(change: ProjectChange) -> list[Use]:
    """The imports that the change may have left without a dependency. Empty if there is no list to hold them to."""
    head = change.head
    touches_a_list = any(map(requirements.declares_dependencies, change.touched))
    if touches_a_list and _declared_for_users(change.base) - _declared_for_users(head):
        uses = _uses(head, head.sources)  # any file may have needed what was dropped
    else:
        uses = [Use(path, each) for path, each in change.new_imports if _needs_a_package(head, path, each)]
        if change.new_imports and any(each.scope is Scope.EXTRA for each in head.dependencies):
            uses += _uses(head, _loaded_by_new_imports(change))  # a module that needs an extra may be among them
    return uses if uses and _says_what_it_needs(head) else []


def _loaded_by_new_imports(change: ProjectChange) -> set[str]:
    head = change.head
    names = (each.full_name for _, each in change.new_imports if each.when is When.AT_IMPORT)
    return head.reachable((path for name in names for path in head.loaded_by(name)), When.AT_IMPORT)


def _declared_for_users(side: Project) -> set[tuple[str, str, frozenset[str], Scope]]:
    """Return the dependencies that are not only for development, without their versions."""
    for_users = (each for each in side.dependencies if each.scope is not Scope.DEVELOPMENT)
    return {(each.path, each.name, each.extras, each.scope) for each in for_users}


def _uses(side: Project, paths: Iterable[str]) -> list[Use]:
    paths = sorted(filter(side.is_product, paths))
    side.tree.load(paths)
    return [Use(path, each) for path in paths for each in side.imports(path) if _needs_a_package(side, path, each)]


def _needs_a_package(side: Project, path: str, statement: Import) -> bool:
    top = statement.top
    if statement.when is When.IF_POSSIBLE or top in sys.stdlib_module_names or top in _ALWAYS_THERE:
        return False
    if top in side.top_names or not side.is_product(path):
        return False
    return "# /// script" not in side.tree.text(path)  # such a file declares its own dependencies


def _says_what_it_needs(side: Project) -> bool:
    """Whether there is a list to add a dependency to, and one that can be read without running anything."""
    if _declared_for_users(side):
        return True
    is_computed = re.search(r"install_requires *= *[^\s\[]", side.tree.text("setup.py"))
    if is_computed or "dependencies" in side.setting("project.dynamic", []):
        return False
    has_empty_list = side.setting("project.dependencies") is not None or "requirements.txt" in side.tree
    return has_empty_list or side.builds_a_wheel or (side.is_package and bool(side.dependencies))


def findings(change: ProjectChange, uses: Sequence[Use], describe: DescribeEnvironment) -> Iterator[Finding]:
    """Yield a finding for each package that is missing on the head, and was not in the same way on the base."""
    environment = describe(use.statement.full_name for use in uses)
    on_head = missing_dependencies.among(change.head, uses, environment)
    if not on_head:
        return
    old_uses = _uses_to_compare(change.base, on_head)
    if any(use.statement.full_name not in environment.providers for use in old_uses):
        environment = describe(use.statement.full_name for use in old_uses)
    on_base = missing_dependencies.among(change.base, old_uses, environment)
    by_package: dict[str, list[MissingDependency]] = {}
    for missing in filter(None, (_if_introduced(change, each, on_base) for each in on_head)):
        by_package.setdefault(missing.package, []).append(missing)
    yield from (_finding(change.head, same_package) for same_package in by_package.values())


def _uses_to_compare(base: Project, on_head: Sequence[MissingDependency]) -> list[Use]:
    if any(each.kind is Kind.NOT_IN_PACKAGE for each in on_head):
        return _uses(base, base.sources)  # any package may show that the base relied on its requirements file
    return _uses(base, base.mentioning("|".join({each.use.statement.top for each in on_head})))


def _if_introduced(
    change: ProjectChange, missing: MissingDependency, on_base: Sequence[MissingDependency]
) -> MissingDependency | None:
    """Return `missing` if the change brought it about, or None if the base had the same fault."""
    same_kind = [old for old in on_base if old.kind is missing.kind]
    if missing.kind is Kind.NOT_IN_PACKAGE:  # if the base relied on the requirements file, that is the real list
        return None if same_kind else missing
    if missing.kind is Kind.OPTIONAL:
        needed_it = {old.use.path for old in same_kind if old.extra == missing.extra}
        module = _module_that_now_needs_extra(change, missing, needed_it)
        return replace(missing, why=f"{missing.why}, and `import {module}` now fails without it") if module else None
    return None if any(old.package == missing.package for old in same_kind) else missing


def _module_that_now_needs_extra(change: ProjectChange, missing: MissingDependency, needed_it: set[str]) -> str:
    """Return a module that loaded without the extra on the base and no longer does, or "".

    `needed_it` are the base's files that needed the extra. A new module may need an extra, and so may a module that is
    named after it.
    """
    head, base = change.head, change.base
    if not head.is_package:
        return ""
    modules = [*sorted(head.product), *(entry.module for entry in head.entry_points if entry.name == head.name)]
    importer = head.module_of(missing.use.path)
    if not _is_named_after(importer, missing):
        modules.append(importer)
    for module in (module for module in modules if module in base.modules):
        before, after = (side.reachable(side.loaded_by(module), When.AT_IMPORT) for side in (base, head))
        if missing.use.path not in after:
            continue
        if before.isdisjoint(needed_it) and not _imports_from_extra(base, before, missing.extra):
            return module
    return ""


def _is_named_after(module: str, missing: MissingDependency) -> bool:
    """Whether the module is named after the extra or the package, as `shop.yaml_export` is after `yaml`.

    The module's first word is the project's name, and does not count.
    """
    words = set(re.split(r"[._]", module)[1:])
    return not words.isdisjoint({*re.split(r"[-_]", missing.extra), missing.use.statement.top})


def _imports_from_extra(side: Project, paths: Iterable[str], extra: str) -> bool:
    members = [each for each in side.dependencies if each.scope is Scope.EXTRA and each.group == extra]
    statements = (use.statement for use in _uses(side, paths) if use.statement.when is When.AT_IMPORT)
    return any(missing_dependencies.is_named_like(each, statement) for statement in statements for each in members)


def _finding(head: Project, same_package: list[MissingDependency]) -> Finding:
    first = same_package[0]
    path, statement = first.use
    files = list(dict.fromkeys(each.use.path for each in same_package))
    verb = "imports" if len(files) == 1 else "import"
    message = f"{name_some(files)} {verb} {statement.top}, but {first.why}"
    fix = "" if first.kind is Kind.OPTIONAL else f"add {first.package} to the dependencies in {_main_list(head, path)}"
    return finding(_RULES[first.kind], message, path, statement.line, fix=fix)


def _main_list(side: Project, path: str) -> str:
    """The file in which a dependency of this source file belongs."""
    owner = side.owner_of(path)
    if always := [each for each in missing_dependencies.declared_for(side, owner) if each.scope is Scope.ALWAYS]:
        return min(always, key=lambda each: (is_in_requirements_file(each), len(each.path))).path
    usual = (posixpath.join(owner, name) for name in ("pyproject.toml", "setup.py", "requirements.txt"))
    return next((file for file in usual if file in side.tree), "pyproject.toml")


def plant(project: Project) -> Tree | None:
    """Return the project with a function that imports pytest's own dependencies, and a package that does not exist."""
    product = filter(project.is_product, project.sources)
    path = next((path for path in product if not missing_dependencies.is_for_developers(project, path)), None)
    if not (path and _says_what_it_needs(project)):
        return None
    mistake = b"\n\ndef gatekeeper_plant():\n    import iniconfig, pluggy, gatekeeper_planted_package\n"
    return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
