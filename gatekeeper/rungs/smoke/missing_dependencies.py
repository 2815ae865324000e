"""Decides, for the imports on one side of a change, whether an install of the project brings what they need."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.rungs.smoke import lock_formats
from gatekeeper.rungs.smoke.environment import Environment
from gatekeeper.syntax.imports import Import, When

# In a module's dotted name, after its top-level package.
_FOR_DEVELOPERS = re.compile(
    r"\.(dev|develop(ment)?|local|ci|testing|docs?|examples?|benchmarks?|debug)(\.|$)"
    r"|[._](factories|fixtures?|seed\w*|pytest\w*|mypy|sphinx\w*)([._]|$)"
)
_TOOLS_THAT_RUN_A_FILE = frozenset({"locust", "invoke", "fabric", "nox", "doit", "pyinfra", "SCons", "atheris"})


class Use(NamedTuple):
    """An import of another project's module."""

    path: str
    statement: Import


class Kind(Enum):
    UNDECLARED = "only a development tool needs it, or nothing does"
    INDIRECT = "a declared package happens to need it"
    OPTIONAL = "it is in an extra, and is imported at the top of a module"
    NOT_IN_PACKAGE = "a requirements file has it, and the package's own list does not"


@dataclass(frozen=True)
class MissingDependency:
    kind: Kind
    package: str  # the distribution, or the module if none is installed
    why: str
    use: Use
    extra: str = ""


def among(side: Project, uses: Sequence[Use], environment: Environment) -> list[MissingDependency]:
    """Return the imports in `uses` that an install would not provide for. Code for developers is left out."""
    declared = {owner: declared_for(side, owner) for owner in {side.owner_of(use.path) for use in uses}}
    found = (_missing_for(side, use, declared[side.owner_of(use.path)], environment) for use in uses)
    return [each for each in found if each and not is_for_developers(side, each.use.path)]


def _missing_for(
    side: Project, use: Use, declared: Sequence[Dependency], environment: Environment
) -> MissingDependency | None:
    """Return what is wrong with how this import's package is declared, or None if users will have it."""
    providers = environment.providers[use.statement.full_name]
    if "" in providers or side.name in providers or (not providers and use.statement.top in side.names_anywhere):
        return None
    package = min(providers, default=use.statement.top)
    direct = _declared_as(use.statement, declared, environment)
    transitive = [each for each in declared if providers & environment.brought_by(each)]
    transitive_provider = min(transitive, key=lambda each: each.scope, default=None)

    if direct and direct[0].scope is Scope.ALWAYS:
        if not (is_in_requirements_file(direct[0]) and _package_leaves_out(side, [*direct, *transitive])):
            return None
        why = f"{package} is only in {direct[0].path}, which an install of the package does not read"
        return MissingDependency(Kind.NOT_IN_PACKAGE, package, why, use)
    if direct and direct[0].scope is Scope.EXTRA:
        always_comes_anyway = transitive_provider is not None and transitive_provider.scope is Scope.ALWAYS
        if use.statement.when is not When.AT_IMPORT or always_comes_anyway:
            return None
        extra = direct[0].group
        why = f"{package} is only in the extra `{extra}`" if extra else f"{package} is only in an extra"
        return MissingDependency(Kind.OPTIONAL, package, why, use, extra)
    if transitive_provider and transitive_provider.scope is not Scope.DEVELOPMENT:
        why = f"{package} is not declared: it is installed only because {transitive_provider.name} needs it"
        return MissingDependency(Kind.INDIRECT, package, why, use)

    if direct:
        why = f"{package} is declared only for development, in {direct[0].path}"
    elif transitive_provider:
        tool = transitive_provider.name
        why = f"{package} is not declared: it is installed only because the development tool {tool} needs it"
    elif providers:
        why = f"{package} is not declared"
    elif all(each.name in environment.requires for each in declared if each.scope is not Scope.DEVELOPMENT):
        why = "no declared or installed package provides it"
    else:
        return None  # a declared package that is not installed may provide it
    return MissingDependency(Kind.UNDECLARED, package, why, use)


def _declared_as(statement: Import, declared: Sequence[Dependency], environment: Environment) -> list[Dependency]:
    """The dependencies that are meant to provide an import. The one that most users get comes first."""
    providers = environment.providers[statement.full_name]

    def provides(dependency: Dependency) -> bool:
        if providers & environment.brought_by(dependency, on_purpose=True):
            return True
        is_installed = dependency.name in environment.requires
        return not is_installed and is_named_like(dependency, statement)

    return sorted(filter(provides, declared), key=lambda each: (each.scope, is_in_requirements_file(each)))


def is_in_requirements_file(dependency: Dependency) -> bool:
    return dependency.path.endswith((".txt", ".in"))


def _is_in_package_metadata(dependency: Dependency) -> bool:
    return dependency.scope is not Scope.DEVELOPMENT and not is_in_requirements_file(dependency)


def _package_leaves_out(side: Project, dependencies: Sequence[Dependency]) -> bool:
    """Whether the project builds a package with a list of its own, and that list has none of these."""
    if not side.builds_a_wheel or side.is_django_site or any(map(_is_in_package_metadata, dependencies)):
        return False
    settings = (side.tree.text("setup.py"), side.tree.text("setup.cfg"), str(side.setting("tool.setuptools.dynamic")))
    may_read_requirements_file = re.search(r"\.txt|\.in\b", " ".join(settings))
    if may_read_requirements_file or "dependencies" in side.setting("project.dynamic", []):
        return False
    return side.setting("project.dependencies") is not None or any(map(_is_in_package_metadata, side.dependencies))


def declared_for(side: Project, owner: str) -> list[Dependency]:
    """Return the dependencies of the workspace member `owner`, or the whole project's if it declares none.

    A compiled requirements file is left out: it declares nothing, and only pins.
    """
    files = [path for path in side.declarations if not (path.endswith(".txt") and lock_formats.read(side.tree, path))]
    own = [each for path in files if side.owner_of(path) == owner for each in side.declarations[path]]
    return own or [each for path in files for each in side.declarations[path]]


def is_named_like(dependency: Dependency, statement: Import) -> bool:
    """Whether the package's name contains the module's, as `pyyaml` does `yaml`.

    For a package that is not installed, that is all there is to go by.
    """
    package = dependency.name.replace("-", "")
    module = statement.top.replace("_", "").lower()
    return module in package


def is_for_developers(side: Project, path: str) -> bool:
    top, dot, inner = side.module_of(path).partition(".")
    is_named_so = bool(_FOR_DEVELOPERS.search(dot + inner)) or top.startswith("pytest")
    return is_named_so or side.layout.is_check(path) or _is_run_by_a_tool(side, path)


def _is_run_by_a_tool(side: Project, path: str) -> bool:
    """Whether the file is written for a developer's tool, as a noxfile is, and nothing else imports or starts it."""
    module = side.module_of(path)
    is_beside_packages = "." not in module and not path.endswith("__init__.py")
    if not is_beside_packages or module == side.name.replace("-", "_"):
        return False
    tools = _TOOLS_THAT_RUN_A_FILE & {each.top for each in side.imports(path)}
    for_users = {each.name for each in side.dependencies if each.scope is not Scope.DEVELOPMENT}
    is_entry_point = any(entry.module == module for entry in side.entry_points)
    return bool(tools - for_users) and not is_entry_point and not any(side.importers([module]))
