"""Checks that what the source imports is declared, so that users get it too."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gatekeeper.core.text import name_some
from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.environment import Environment
from gatekeeper.rungs.smoke.project import Project
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.syntax.imports import Import, When

_FOR_DEVELOPERS = re.compile(
    r"(^|[/_])(factor(y|ies)|fixtures?|seed\w*|fake\w*|debug|pytest\w*|mypy|sphinx\w*)([/_.]|$)"
)
_ALWAYS_THERE = ("__main__", "_typeshed", "pip")


@dataclass(frozen=True)
class Problem:
    rule: str
    package: str  # the distribution, or the module if none is installed
    why: str
    path: str
    statement: Import


def check(subject: Subject) -> Iterator[Finding] | None:
    head, base = subject.head, subject.base
    uses = [(path, each) for path, each in subject.new_imports if _needs_a_package(head, path, each)]
    edited = any(map(requirements.declares_dependencies, subject.touched))
    if edited and _promises(base) - _promises(head):
        uses = _uses(head, head.sources)
    elif subject.new_imports and any(scope is Scope.EXTRA for _, scope, _ in _promises(head)):
        # A module that needs an extra may now always be loaded.
        eager = (each for _, each in subject.new_imports if each.when is When.AT_IMPORT)
        uses += _uses(
            head, sorted(head.reachable((p for each in eager for p in head.loaded_by(each.full_name)), When.AT_IMPORT))
        )
    return _findings(subject, uses) if uses and _says_what_it_needs(head) else None


def _promises(side: Project) -> set[tuple[str, Scope, frozenset[str]]]:
    listed = (each for declared in side.declarations.values() for each in declared)
    return {(each.name, each.scope, each.extras) for each in listed if each.scope is not Scope.DEVELOPMENT}


def _uses(side: Project, paths: Sequence[str]) -> list[tuple[str, Import]]:
    side.tree.load(paths := list(filter(side.is_product, paths)))
    return [(path, each) for path in paths for each in side.imports(path) if _needs_a_package(side, path, each)]


def _needs_a_package(side: Project, path: str, statement: Import) -> bool:
    top = statement.top
    if statement.when is When.IF_POSSIBLE or top in sys.stdlib_module_names or top in _ALWAYS_THERE:
        return False
    return side.is_product(path) and top not in side.product and "# /// script" not in side.tree.text(path)


def _says_what_it_needs(side: Project) -> bool:
    """Whether there is a list to add a dependency to, and one that can be read without running anything."""
    if _promises(side):
        return True
    is_computed = "dependencies" in side.setting("project.dynamic", ()) or re.search(
        r"install_requires *= *[^\s\[]", side.tree.text("setup.py")
    )
    has_list = side.setting("project.dependencies") is not None or "requirements.txt" in side.tree
    is_built = "build-system" in side.pyproject or "setup.py" in side.tree or any(side.declarations.values())
    return not is_computed and (has_list or (side.is_package and is_built))


def _findings(subject: Subject, uses: Sequence[tuple[str, Import]]) -> Iterator[Finding]:
    head, base = subject.head, subject.base
    environment = Environment.of(subject.context.workspace, (each.full_name for _, each in uses))
    found = list(problems(head, uses, environment))
    if not found:
        return
    tops = {problem.statement.top for problem in found}
    old_uses = [use for use in _uses(base, base.mentioning("|".join(tops))) if use[1].top in tops]
    if any(each.full_name not in environment.providers for _, each in old_uses):
        environment = Environment.of(subject.context.workspace, (each.full_name for _, each in old_uses))
    known = {(problem.rule, problem.package) for problem in problems(base, old_uses, environment)}
    by_package: dict[tuple[str, str], list[Problem]] = {}
    for problem in found:
        if (problem.rule, problem.package) not in known:
            by_package.setdefault((problem.rule, problem.package), []).append(problem)
    for (rule, package), same in by_package.items():
        first, files = same[0], list(dict.fromkeys(problem.path for problem in same))
        message = f"{name_some(files)} import{'s' * (len(files) == 1)} {first.statement.top}, but {first.why}"
        fix = f"add {package} to the dependencies in {_main_list(head, first.path)}" if rule != _OPTIONAL else ""
        yield finding(rule, message, first.path, first.statement.line, fix=fix)


_UNDECLARED, _INDIRECT, _OPTIONAL = (
    "smoke/undeclared-dependency",
    "smoke/indirect-dependency",
    "smoke/optional-dependency",
)


def problems(side: Project, uses: Sequence[tuple[str, Import]], environment: Environment) -> Iterator[Problem]:
    on_purpose = {d: environment.brought_by(d, True) for listed in side.declarations.values() for d in listed}
    optional: list[Problem] = []
    for path, statement in uses:
        providers = environment.providers[statement.full_name]
        if "" in providers or (not providers and _is_in_repository(side, statement.top)):
            continue
        if side.name in providers or (statement.top in side.top_names and not providers):
            continue
        declared = _declared_for(side, path)
        if providers:
            matching = [each for each in declared if providers & on_purpose[each]]
            matching += [
                each for each in declared if each.name not in environment.requires and _may_provide(each, statement)
            ]
        else:
            matching = [each for each in declared if _may_provide(each, statement)]
        package = min(providers, default=statement.top)
        scope = min((each.scope for each in matching), default=None)
        if scope is Scope.ALWAYS or statement.top in side.top_names:
            continue
        promised = [each for each in declared if each.scope is not Scope.DEVELOPMENT]
        bringers = [each for each in promised if providers & environment.brought_by(each)]
        if scope is Scope.EXTRA:
            if statement.when is When.AT_IMPORT and all(each.scope is Scope.EXTRA for each in bringers):
                extra = next(each.group for each in matching if each.scope is scope)
                why = f"{package} is only in {f'the extra `{extra}`' if extra else 'an extra'}"
                optional.append(Problem(_OPTIONAL, package, why, path, statement))
        elif _is_for_developers(side, path):
            continue
        elif bringers:
            why = f"{package} is not declared: it is installed only because {bringers[0].name} needs it"
            yield Problem(_INDIRECT, package, why, path, statement)
        elif matching:
            yield Problem(
                _UNDECLARED,
                package,
                f"{package} is declared only for development, in {matching[0].path}",
                path,
                statement,
            )
        elif providers:
            tools = [each.name for each in declared if providers & environment.brought_by(each)]
            luck = f": it is installed only because the development tool {tools[0]} needs it" if tools else ""
            yield Problem(_UNDECLARED, package, f"{package} is not declared{luck}", path, statement)
        elif all(each.name in environment.requires for each in promised):  # else one of those might provide it
            yield Problem(_UNDECLARED, package, "no declared or installed package provides it", path, statement)
    yield from _always_loaded(side, optional)


def _always_loaded(side: Project, optional: Sequence[Problem]) -> Iterator[Problem]:
    """A module may need an extra. The top-level package and the main command may not."""
    commands = [entry.target.partition(":")[0] for entry in side.entry_points if entry.name == side.name]
    for start in sorted({*side.product, *commands}) if optional else ():
        loaded = side.reachable(side.loaded_by(start), When.AT_IMPORT)
        for problem in (problem for problem in optional if problem.path in loaded and side.is_package):
            why = f"{problem.why}, and `import {start}` now fails without it"
            yield Problem(problem.rule, problem.package, why, problem.path, problem.statement)


def _declared_for(side: Project, path: str) -> list[Dependency]:
    """A workspace's member has its own list. Where a package has a list, a requirements file is not what users get."""
    owner = side.owner_of(path)
    own = [each for file, listed in side.declarations.items() if side.owner_of(file) == owner for each in listed]
    return own or [each for listed in side.declarations.values() for each in listed]


def _may_provide(dependency: Dependency, statement: Import) -> bool:
    """For a package that is not installed, all there is to go by is its name."""
    name, top = dependency.name.replace("-", ""), statement.top.replace("_", "").lower()
    return top in name or name.removeprefix("python").removeprefix("py") == top


def _is_in_repository(side: Project, top: str) -> bool:
    """Code can extend its own path, so a module anywhere in the repository may be the one."""
    named = re.compile(rf"(^|/){re.escape(top)}(/|\.(py|pyi|pyx|c|rs)$)")
    return any(map(named.search, side.tree.entries))


def _is_for_developers(side: Project, path: str) -> bool:
    inner = side.module_of(path).partition(".")[2].replace(".", "/")
    is_named_so = any(
        requirements.is_for_development(part)
        and part not in ("types", "format", "build", "typing", "style")
        and "_" not in part
        for part in inner.split("/")
    )
    return side.layout.is_check(path) or is_named_so or bool(_FOR_DEVELOPERS.search(inner))


def _main_list(side: Project, path: str) -> str:
    files = [each.path for each in _declared_for(side, path) if each.scope is Scope.ALWAYS]
    usual = (posixpath.join(side.owner_of(path), name) for name in ("pyproject.toml", "setup.py", "requirements.txt"))
    return min(files, key=lambda f: (f.endswith(".txt"), len(f)), default="") or next(
        (f for f in usual if f in side.tree), "pyproject.toml"
    )


def plant(project: Project) -> Tree | None:
    """An import of pytest's own dependency, iniconfig, inside a function."""
    paths = (p for p in project.sources if project.is_product(p) and not _is_for_developers(project, p))
    path = next(paths, None)
    if not (path and _says_what_it_needs(project)):
        return None
    declared = {each.name for listed in project.declarations.values() for each in listed}
    module = next((name for name in ("iniconfig", "pluggy") if name not in declared), "gatekeeper_planted_package")
    mistake = f"\n\ndef gatekeeper_plant():\n    import {module}\n".encode()
    return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
