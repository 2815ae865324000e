"""Reads the dependencies that a project declares, in any of the usual files.

A file that does not parse declares nothing: that is for its own tool to report.
"""

from __future__ import annotations

import ast
import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree

_REQUIREMENTS_FILE = re.compile(r"(requirements[^/]*(/[^/]+)?|(^|/)(reqs|deps)[^/]*)\.(txt|in|pip)$")
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "environment.yml", "environment.yaml")
_FOR_DEVELOPMENT = re.compile(
    r"(?i)(^|[\W_])(dev(el(op(ment)?)?)?|test(s|ing)?|docs?|documentation|lint(ing)?|typ(es|ing)|typecheck|mypy|ci|qa"
    r"|local|build|release|bench(marks?)?|style|format|cov(erage)?|e2e|examples?)($|[\W_])"
)
_FOR_DEPLOYMENT = re.compile(r"prod|main|default|runtime|server|deploy|web|worker|api|app|db|database|ml")
_ODD_SHAPE = (AttributeError, KeyError, TypeError, ValueError, SyntaxError, RecursionError)


class Scope(IntEnum):
    """Who gets a dependency. A smaller value is a stronger promise."""

    ALWAYS = 0
    EXTRA = 1
    DEVELOPMENT = 2


@dataclass(frozen=True)
class Dependency:
    name: str  # normalised
    path: str  # of the file that declares it
    scope: Scope
    group: str = ""  # the extra or the dependency group
    specifier: str = ""  # in Poetry's own tables, in Poetry's syntax
    extras: frozenset[str] = frozenset()
    is_conditional: bool = False  # on the platform or the Python version
    is_local: bool = False  # named by its folder

    def __str__(self) -> str:
        return self.name + (f"[{','.join(sorted(self.extras))}]" if self.extras else "") + self.specifier


def declares_dependencies(path: str) -> bool:
    return bool(posixpath.basename(path) in _PROJECT_FILES or _REQUIREMENTS_FILE.search(path))


def toml(tree: Tree, path: str) -> dict[str, Any]:
    """A whole TOML file; empty if there is none, or if it does not parse."""
    document = tool_settings.read(tree, path, {posixpath.basename(path): ""}) or {}
    return {} if "unreadable" in document else document


def declared_in(tree: Tree, path: str) -> list[Dependency]:
    readers = {"pyproject.toml": _pyproject, "setup.cfg": _setup_cfg, "setup.py": _setup_py, "Pipfile": _pipfile}
    reader = _conda if path.endswith((".yml", ".yaml")) else readers.get(posixpath.basename(path), _requirements)
    found: list[Dependency] = []
    with contextlib.suppress(*_ODD_SHAPE):
        found.extend(reader(tree, path))
    return found


def of_build(tree: Tree, path: str = "pyproject.toml") -> list[Dependency]:
    """What the build backend needs."""
    table = toml(tree, path).get("build-system")
    lines = table.get("requires") if isinstance(table, dict) else None
    return list(parsed(lines if isinstance(lines, list) else (), path, Scope.DEVELOPMENT))


def parsed(lines: Iterable[object], path: str, scope: Scope, group: str = "") -> Iterator[Dependency]:
    """Requirements as pip writes them. Options and comments are left out."""
    for line in lines:
        text = re.sub(r"(^|\s)(#|--hash|\\).*", "", line).strip() if isinstance(line, str) else ""
        if named := re.search(r"[#&]egg=([\w.-]+)|^(?:-e +)?git\+\S*/([\w.-]+?)(?:\.git)?(?:@[^/]*)?$", text):
            text = named[1] or named[2]
        with contextlib.suppress(InvalidRequirement):
            wanted = Requirement(text.removeprefix("-e "))
            extras = frozenset(map(canonicalize_name, wanted.extras))
            name, specifier = canonicalize_name(wanted.name), str(wanted.specifier)
            yield Dependency(name, path, scope, group, specifier, extras, bool(wanted.marker))


def is_for_development(name: str) -> bool:
    """Going by the name of an extra, a file or a folder."""
    return bool(_FOR_DEVELOPMENT.search(name))


def _scope_of_extra(name: str) -> Scope:
    return Scope.DEVELOPMENT if is_for_development(name) and name != "local" else Scope.EXTRA


def _extras(table: Mapping[str, Iterable[object]], path: str) -> Iterator[Dependency]:
    for extra, lines in table.items():
        yield from parsed(lines, path, _scope_of_extra(extra), extra)


def _pyproject(tree: Tree, path: str) -> Iterator[Dependency]:
    document = toml(tree, path)
    project, tools = document.get("project", {}), document.get("tool", {})
    poetry = tools.get("poetry", {})
    is_built = "build-system" in document and poetry.get("package-mode", True)

    def scope_of_group(name: str) -> Scope:
        """Groups are not part of a built package, but an application may keep what it deploys in one."""
        return Scope.DEVELOPMENT if is_built and not _FOR_DEPLOYMENT.search(name) else _scope_of_extra(name)

    yield from parsed(project.get("dependencies", ()), path, Scope.ALWAYS)
    yield from _extras(project.get("optional-dependencies", {}), path)
    for groups in (
        document.get("dependency-groups", {}),
        tools.get("pdm", {}).get("dev-dependencies", {}),
        {"dev": tools.get("uv", {}).get("dev-dependencies", ())},
    ):
        for group, lines in groups.items():
            yield from parsed(lines, path, scope_of_group(group), group)
    for name, environment in tools.get("hatch", {}).get("envs", {}).items():
        lines = (*environment.get("dependencies", ()), *environment.get("extra-dependencies", ()))
        yield from parsed(lines, path, Scope.DEVELOPMENT, f"hatch:{name}")
    yield from _table(poetry.get("dependencies", {}), path, Scope.ALWAYS)
    yield from _table(poetry.get("dev-dependencies", {}), path, Scope.DEVELOPMENT, "dev")
    for group, table in poetry.get("group", {}).items():
        yield from _table(table.get("dependencies", {}), path, scope_of_group(group), group)
    for key in ("dependencies", "pypi-dependencies"):
        yield from _table(tools.get("pixi", {}).get(key, {}), path, Scope.ALWAYS, "pixi")


def _table(table: Mapping[str, Any], path: str, scope: Scope, group: str = "") -> Iterator[Dependency]:
    """Packages as keys, as Poetry and Pipenv write them."""
    for name, given in table.items():
        for each in given if isinstance(given, list) else [given]:
            spec = {"version": each} if isinstance(each, str) else each
            if name != "python":
                yield Dependency(
                    canonicalize_name(name),
                    path,
                    max(scope, Scope.EXTRA) if spec.get("optional") else scope,
                    group,
                    spec.get("version", "").removeprefix("*"),
                    frozenset(map(canonicalize_name, spec.get("extras", ()))),
                    bool({"markers", "python", "platform", "sys_platform", "os_name"} & spec.keys()),
                )


def _pipfile(tree: Tree, path: str) -> Iterator[Dependency]:
    for section, table in toml(tree, path).items():
        if section not in ("source", "requires", "scripts", "pipenv", "pipfile"):
            yield from _table(table, path, Scope.ALWAYS if section == "packages" else _scope_of_extra(section), section)


def _setup_cfg(tree: Tree, path: str) -> Iterator[Dependency]:
    sections = tool_settings.read(tree, path, {"setup.cfg": "options"}) or {}
    yield from parsed(sections.get("options", {}).get("install_requires", "").splitlines(), path, Scope.ALWAYS)
    yield from _extras({k: v.splitlines() for k, v in sections.get("options.extras_require", {}).items()}, path)


def _setup_py(tree: Tree, path: str) -> Iterator[Dependency]:
    """Without running it: every string that flows into the argument, through any variables."""
    nodes = list(ast.walk(ast.parse(tree.text(path))))
    values: dict[str, list[ast.AST]] = {}
    for node in nodes:
        match node:
            case ast.keyword(arg=str(name), value=value) | ast.AugAssign(target=ast.Name(id=name), value=value):
                values.setdefault(name, []).append(value)
            case ast.Assign(targets=[ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name)), *_], value=value):
                values.setdefault(name, []).append(value)
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                values.setdefault(name, []).append(value)
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "extend" | "update"), args=args):
                values.setdefault(name, []).extend(args)
            case ast.Dict(keys=keys, values=items):
                for key, item in zip(keys, items, strict=True):
                    if isinstance(key, ast.Constant) and str(key.value).endswith(("_requires", "_require")):
                        values.setdefault(str(key.value), []).append(item)

    def strings(node: ast.AST, extra: str, seen: frozenset[str]) -> Iterator[tuple[str, str]]:
        match node:
            case ast.Constant(value=str(text)) if not _REQUIREMENTS_FILE.search(text):
                yield from ((extra, line) for line in text.splitlines())
            case ast.Name(id=name) if name not in seen:
                yield from (found for value in values.get(name, ()) for found in strings(value, extra, seen | {name}))
            case ast.Dict(keys=keys, values=items):
                for key, item in zip(keys, items, strict=True):
                    yield from strings(item, str(key.value) if isinstance(key, ast.Constant) else extra, seen)
            case ast.List() | ast.Tuple() | ast.Set() | ast.BinOp() | ast.Starred():
                yield from (found for child in ast.iter_child_nodes(node) for found in strings(child, extra, seen))
            case ast.IfExp(body=body, orelse=other):
                yield from (*strings(body, extra, seen), *strings(other, extra, seen))
            case ast.Call(func=ast.Attribute(value=text, attr="split" | "splitlines" | "strip")):
                yield from strings(text, extra, seen)

    for argument, default in (("install_requires", ""), ("extras_require", "all"), ("tests_require", "test")):
        for extra, line in strings(ast.Name(argument), default, frozenset()):
            yield from parsed([line], path, _scope_of_extra(extra) if extra else Scope.ALWAYS, extra)


def _conda(tree: Tree, path: str) -> Iterator[Dependency]:
    listed = re.split(r"(?m)^\w", tree.text(path).partition("dependencies:")[2])[0]
    yield from parsed(re.findall(r"(?m)^ *- +(?:\S+::)?([\w.-]+)(?![\w.:-])", listed), path, Scope.ALWAYS)


def _requirements(tree: Tree, path: str) -> Iterator[Dependency]:
    scope = Scope.DEVELOPMENT if is_for_development(path) else Scope.ALWAYS
    for line in tree.text(path).splitlines():
        if local := _local_package(tree, path, line):
            yield Dependency(local, path, scope, is_local=True)
        else:
            yield from parsed([line], path, scope)


def _local_package(tree: Tree, path: str, line: str) -> str:
    """The name of the package that a line such as `../libs/common` or `-e libs/common[fast]` installs."""
    words = [word for word in line.partition("#")[0].split() if word not in ("-e", "--editable")]
    place = words[0].removeprefix("--editable=").removeprefix("file:").partition("[")[0].rstrip(";") if words else ""
    if "egg=" in line or "://" in place or "@" in place or place.startswith("-") or not {"/", "\\"} & {*place}:
        return ""
    if place.endswith(".whl"):
        return canonicalize_name(posixpath.basename(place).partition("-")[0])
    # pip starts from the folder that it is run in, which is usually the project's or the file's.
    folders = [posixpath.normpath(posixpath.join(start, place)) for start in ("", posixpath.dirname(path))]
    names = (project_name(tree, folder) for folder in folders if folder != ".")
    return next(filter(None, names), "" if "." in folders else canonicalize_name(posixpath.basename(folders[0])))


def project_name(tree: Tree, folder: str = "") -> str:
    """The normalised name of the package in a folder; empty if it has none."""
    document = toml(tree, posixpath.join(folder, "pyproject.toml"))
    with contextlib.suppress(*_ODD_SHAPE):
        if name := document.get("project", {}).get("name") or document.get("tool", {}).get("poetry", {}).get("name"):
            return canonicalize_name(str(name))
    setup = "\n".join(tree.text(posixpath.join(folder, name)) for name in ("setup.cfg", "setup.py"))
    in_setup = map("".join, re.findall(r"""(?m)\bname *= *["']([\w.-]+)|^name *= *([\w.-]+) *$""", setup))
    return canonicalize_name(next(in_setup, ""))
