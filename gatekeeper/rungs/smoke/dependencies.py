"""Checks that what the source imports is declared, so that users get it too."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import ignored_modules, lock_formats
from gatekeeper.rungs.smoke.environment import Environment
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.syntax.imports import Import, When

_FOR_DEVELOPERS = re.compile(
    r"\.(dev|develop(ment)?|local|ci|testing|docs?|examples?|benchmarks?|debug)(\.|$)"
    r"|[._](factories|fixtures?|seed\w*|pytest\w*|mypy|sphinx\w*)([._]|$)"
)
_RUNNERS = frozenset({"locust", "invoke", "fabric", "nox", "doit", "pyinfra", "SCons", "atheris"})  # each runs a file
_ALWAYS_THERE = ("__main__", "_typeshed", "pip")


class Use(NamedTuple):
    path: str
    statement: Import


class Kind(Enum):
    UNDECLARED = "only a development tool needs it, or nothing does"
    INDIRECT = "a declared package happens to need it"
    OPTIONAL = "it is in an extra, and is imported at the top of a module"
    NOT_IN_PACKAGE = "a requirements file has it, and the package's own list does not"


_RULES = {Kind.INDIRECT: "smoke/indirect-dependency", Kind.OPTIONAL: "smoke/optional-dependency"}


@dataclass(frozen=True)
class Problem:
    kind: Kind
    package: str  # the distribution, or the module if none is installed
    why: str
    use: Use
    extra: str = ""


def check(subject: Subject) -> Iterator[Finding] | None:
    head, base = subject.head, subject.base
    uses = [Use(path, each) for path, each in subject.new_imports if _needs_a_package(head, path, each)]
    if any(map(requirements.declares_dependencies, subject.touched)) and _promises(base) - _promises(head):
        uses = _uses(head, head.sources)
    elif subject.new_imports and any(scope is Scope.EXTRA for *_, scope in _promises(head)):
        # A module that needs an extra may now always be loaded.
        eager = (each.full_name for _, each in subject.new_imports if each.when is When.AT_IMPORT)
        uses += _uses(head, head.reachable((path for name in eager for path in head.loaded_by(name)), When.AT_IMPORT))
    uses = [use for use in uses if not ignored_modules.files_of(subject, use.statement.full_name)]
    return _findings(subject, uses) if uses and _says_what_it_needs(head) else None


def _promises(side: Project) -> set[tuple[str, str, frozenset[str], Scope]]:
    listed = side.dependencies
    return {(each.path, each.name, each.extras, each.scope) for each in listed if each.scope is not Scope.DEVELOPMENT}


def _uses(side: Project, paths: Iterable[str]) -> list[Use]:
    side.tree.load(paths := sorted(filter(side.is_product, paths)))
    return [Use(path, each) for path in paths for each in side.imports(path) if _needs_a_package(side, path, each)]


def _needs_a_package(side: Project, path: str, statement: Import) -> bool:
    top = statement.top
    if statement.when is When.IF_POSSIBLE or top in sys.stdlib_module_names or top in _ALWAYS_THERE:
        return False
    return top not in side.top_names and side.is_product(path) and "# /// script" not in side.tree.text(path)


def _says_what_it_needs(side: Project) -> bool:
    """Whether there is a list to add a dependency to, and one that can be read without running anything."""
    is_computed = re.search(r"install_requires *= *[^\s\[]", side.tree.text("setup.py"))
    if _promises(side) or is_computed or "dependencies" in side.setting("project.dynamic", []):
        return bool(_promises(side))
    has_list = side.setting("project.dependencies") is not None or "requirements.txt" in side.tree
    return has_list or side.builds_a_wheel or (side.is_package and any(side.declarations.values()))


def _findings(subject: Subject, uses: Sequence[Use]) -> Iterator[Finding]:
    head, base, workspace = subject.head, subject.base, subject.workspace
    environment = Environment.of(workspace, (use.statement.full_name for use in uses))
    if not (found := _problems(head, uses, environment)):
        return
    old_uses = _uses(base, base.mentioning("|".join({problem.use.statement.top for problem in found})))
    if any(problem.kind is Kind.NOT_IN_PACKAGE for problem in found):
        old_uses = _uses(base, base.sources)
    if any(use.statement.full_name not in environment.providers for use in old_uses):
        environment = Environment.of(workspace, (use.statement.full_name for use in old_uses))
    known = _problems(base, old_uses, environment)
    by_package: dict[str, list[Problem]] = {}
    for problem in filter(None, (_if_introduced(subject, problem, known) for problem in found)):
        by_package.setdefault(problem.package, []).append(problem)
    for package, (first, *others) in by_package.items():
        path, statement = first.use
        files = list(dict.fromkeys(problem.use.path for problem in (first, *others)))
        message = f"{name_some(files)} import{'s' * (len(files) == 1)} {statement.top}, but {first.why}"
        fix = f"add {package} to the dependencies in {_main_list(head, path)}" * (first.kind is not Kind.OPTIONAL)
        yield finding(_RULES.get(first.kind, "smoke/undeclared-dependency"), message, path, statement.line, fix=fix)


def _if_introduced(subject: Subject, problem: Problem, known: Sequence[Problem]) -> Problem | None:
    same_kind = [old for old in known if old.kind is problem.kind]
    if problem.kind is Kind.NOT_IN_PACKAGE:  # if the base relied on the requirements file, that is the real list
        return None if same_kind else problem
    if problem.kind is Kind.OPTIONAL:
        needed_it = {old.use.path for old in same_kind if old.extra == problem.extra}
        start = _module_that_now_needs_extra(subject, problem, needed_it)
        return replace(problem, why=f"{problem.why}, and `import {start}` now fails without it") if start else None
    return None if any(old.package == problem.package for old in same_kind) else problem


def _module_that_now_needs_extra(subject: Subject, problem: Problem, needed_it: set[str]) -> str:
    """A new module may need an extra, as may one that is named after it. One that loaded without it may not."""
    head, base, path = subject.head, subject.base, problem.use.path
    own_name = head.module_of(path)
    is_named_after_it = {*re.split(r"[._]", own_name)[1:]} & {
        *re.split(r"[-_]", problem.extra),
        problem.use.statement.top,
    }
    commands = (entry.module for entry in head.entry_points if entry.name == head.name)
    starts = [*sorted(head.product), *commands, *([] if is_named_after_it else [own_name])]
    for start in (start for start in starts if start in base.modules and head.is_package):
        before, after = (side.reachable(side.loaded_by(start), When.AT_IMPORT) for side in (base, head))
        if path in after and before.isdisjoint(needed_it) and not _imports_from_extra(base, before, problem.extra):
            return start
    return ""


def _imports_from_extra(side: Project, paths: Iterable[str], extra: str) -> bool:
    members = [each for listed in side.declarations.values() for each in listed if each.scope is Scope.EXTRA]
    eager = (use.statement for use in _uses(side, paths) if use.statement.when is When.AT_IMPORT)
    return any(_may_provide(each, statement) for statement in eager for each in members if each.group == extra)


def _problems(side: Project, uses: Sequence[Use], environment: Environment) -> list[Problem]:
    declared = {owner: _declared_for(side, owner) for owner in {side.owner_of(use.path) for use in uses}}
    found = (_problem(side, use, declared[side.owner_of(use.path)], environment) for use in uses)
    return [each for each in found if each and not _is_for_developers(side, each.use.path)]


def _problem(side: Project, use: Use, declared: Sequence[Dependency], environment: Environment) -> Problem | None:
    statement = use.statement
    providers = environment.providers[statement.full_name]
    if "" in providers or side.name in providers or (not providers and _is_in_repository(side, statement.top)):
        return None
    package = min(providers, default=statement.top)
    matching = [
        each
        for each in sorted(declared, key=lambda each: (each.scope, _is_in_requirements_file(each)))
        if providers & environment.brought_by(each, on_purpose=True)
        or (each.name not in environment.requires and _may_provide(each, statement))
    ]
    bringers = [each for each in declared if providers & environment.brought_by(each)]
    luck = min(bringers, key=lambda each: each.scope, default=None)
    match matching[0] if matching else None:
        case Dependency(scope=Scope.ALWAYS) as best:
            own_list = (each for each in declared if not _is_in_requirements_file(each))
            is_enough = not (_is_in_requirements_file(best) and _lists_its_own(side)) or any(
                each.scope is not Scope.DEVELOPMENT and each in (*matching, *bringers) for each in own_list
            )
            why = f"{package} is only in {best.path}, which an install of the package does not read"
            return None if is_enough else Problem(Kind.NOT_IN_PACKAGE, package, why, use)
        case Dependency(scope=Scope.EXTRA, group=extra):
            if statement.when is not When.AT_IMPORT or (luck and luck.scope is Scope.ALWAYS):
                return None
            why = f"{package} is only in {f'the extra `{extra}`' if extra else 'an extra'}"
            return Problem(Kind.OPTIONAL, package, why, use, extra)
        case _ if luck and luck.scope is not Scope.DEVELOPMENT:
            why = f"{package} is not declared: it is installed only because {luck.name} needs it"
            return Problem(Kind.INDIRECT, package, why, use)
        case Dependency(path=path):
            return Problem(Kind.UNDECLARED, package, f"{package} is declared only for development, in {path}", use)
    if providers:
        because = f": it is installed only because the development tool {luck.name} needs it" if luck else ""
        return Problem(Kind.UNDECLARED, package, f"{package} is not declared{because}", use)
    if all(each.name in environment.requires for each in declared if each.scope is not Scope.DEVELOPMENT):
        return Problem(Kind.UNDECLARED, package, "no declared or installed package provides it", use)
    return None  # a declared package that is not installed may provide it


def _is_in_requirements_file(dependency: Dependency) -> bool:
    return dependency.path.endswith((".txt", ".in"))


def _lists_its_own(side: Project) -> bool:
    """Whether the project builds a package whose metadata does not come from a requirements file."""
    texts = (side.tree.text("setup.py"), side.tree.text("setup.cfg"), str(side.setting("tool.setuptools.dynamic")))
    is_computed = "dependencies" in side.setting("project.dynamic", []) or re.search(r"\.txt|\.in\b", " ".join(texts))
    has_list = side.setting("project.dependencies") is not None or any(
        not path.endswith((".txt", ".in")) for path, *_ in _promises(side)
    )
    return side.builds_a_wheel and has_list and not is_computed and not side.is_django_site


def _declared_for(side: Project, owner: str) -> list[Dependency]:
    """A workspace's member has its own list. A compiled requirements file declares nothing: it only pins."""
    files = [path for path in side.declarations if not (path.endswith(".txt") and lock_formats.read(side.tree, path))]
    own = [each for path in files if side.owner_of(path) == owner for each in side.declarations[path]]
    return own or [each for path in files for each in side.declarations[path]]


def _may_provide(dependency: Dependency, statement: Import) -> bool:
    """For a package that is not installed, all there is to go by is its name."""
    name, top = dependency.name.replace("-", ""), statement.top.replace("_", "").lower()
    return top in name or name.removeprefix("python").removeprefix("py") == top


def _is_in_repository(side: Project, top: str) -> bool:
    """Code can extend its own path, so a module anywhere in the repository may be the one."""
    named = re.compile(rf"(^|/){re.escape(top)}(/|\.(py|pyi|pyx|c|rs)$)")
    return any(map(named.search, side.tree.entries))


def _is_for_developers(side: Project, path: str) -> bool:
    if _is_run_by_a_tool(side, path):
        return True
    top, dot, inner = side.module_of(path).partition(".")
    return side.layout.is_check(path) or bool(_FOR_DEVELOPERS.search(dot + inner)) or top.startswith("pytest")


def _is_run_by_a_tool(side: Project, path: str) -> bool:
    """A file beside the packages that nothing imports, written for a tool that users of the project do not get."""
    module = side.module_of(path)
    tools = _RUNNERS & {each.top for each in side.imports(path)}
    for_users = {each.name for each in side.dependencies if each.scope is not Scope.DEVELOPMENT}
    is_beside = "." not in module and not path.endswith("__init__.py") and module != side.name.replace("-", "_")
    is_entry_point = any(entry.module == module for entry in side.entry_points)
    return bool(is_beside and tools - for_users) and not (is_entry_point or any(side.importers([module])))


def _main_list(side: Project, path: str) -> str:
    owner = side.owner_of(path)
    lists = sorted(_declared_for(side, owner), key=lambda each: (_is_in_requirements_file(each), len(each.path)))
    usual = (posixpath.join(owner, name) for name in ("pyproject.toml", "setup.py", "requirements.txt"))
    files = [*(each.path for each in lists if each.scope is Scope.ALWAYS), *filter(side.tree.__contains__, usual)]
    return next(iter(files), "pyproject.toml")


def plant(project: Project) -> Tree | None:
    """Imports of packages that come with pytest, and of one that does not exist, inside a function."""
    path = next((p for p in project.sources if project.is_product(p) and not _is_for_developers(project, p)), None)
    if not (path and _says_what_it_needs(project)):
        return None
    mistake = b"\n\ndef gatekeeper_plant():\n    import iniconfig, pluggy, gatekeeper_planted_package\n"
    return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
