"""Finds the environment variables that the source reads, and which of them it cannot do without."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.syntax.source import Source, bound_by, dotted, last_name, names_in

_MAY_READ_ONE = r"environ\b|getenv|env[.(]|config\(|BaseSettings"
# The calls of django-environ, environs and python-decouple, which raise if they are given no default.
_RAISES_IF_UNSET = re.compile(r"env|env\.(str|int|bool|float|list|url|db|db_url|json|path)|(decouple\.)?config")
_GIVES_NONE_IF_UNSET = re.compile(r"(.*\.)?(getenv|environ\.get)")
_NAME = re.compile(r"[A-Z][A-Z0-9_]+")


class Variable(NamedTuple):
    """One place that reads an environment variable."""

    name: str
    file: Source
    node: ast.expr | ast.stmt
    is_required: bool  # the code stops here if it is not set


def read_in(side: Project, paths: Iterable[str]) -> Iterator[Variable]:
    sources = [path for path in paths if path in side.tree and side.layout.is_source(path)]
    for file in filter(None, map(side.file, side.mentioning(_MAY_READ_ONE, sources))):
        for node in file.parents:
            if isinstance(node, ast.ClassDef) and "BaseSettings" in map(last_name, node.bases):
                yield from _of_settings_class(file, node)
            elif variable := _read_by(file, node):
                yield variable


def required_in(side: Project, paths: Iterable[str]) -> dict[str, Variable]:
    return {variable.name: variable for variable in read_in(side, paths) if variable.is_required}


def _read_by(file: Source, node: ast.AST) -> Variable | None:
    match node:
        case ast.Subscript(slice=key, ctx=ast.Load()) if last_name(node) == "environ":
            name, is_required = _text_of(file, key), True
        case ast.Call(args=[key, *_]) if _GIVES_NONE_IF_UNSET.fullmatch(dotted(node)):
            name, is_required = _text_of(file, key), not _has_default(node) and _stops_if_empty(file, node)
        case ast.Call(args=[key, *_]) if _RAISES_IF_UNSET.fullmatch(dotted(node)):
            name = _text_of(file, key)
            is_required = not (_has_default(node) or _has_default_elsewhere(file, name))
        case _:
            return None
    return Variable(name, file, node, is_required) if _NAME.fullmatch(name) else None


def _has_default_elsewhere(file: Source, name: str) -> bool:
    """As in `Env(DEBUG=(bool, False))`."""
    return any(isinstance(each, ast.keyword) and each.arg == name for each in file.parents)


def _text_of(file: Source, node: ast.expr) -> str:
    """Return the string that is written here, or that a constant of the module holds. Otherwise ""."""
    value = file.constants.get(node.id, [node])[-1] if isinstance(node, ast.Name) else node
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""


def _has_default(call: ast.Call) -> bool:
    """Whether the call has a value to fall back on. None and "" only stand for the lack of one."""
    defaults = [*call.args[1:], *(each.value for each in call.keywords if each.arg == "default")]
    if _GIVES_NONE_IF_UNSET.fullmatch(dotted(call)):
        return any(getattr(each, "value", True) not in (None, "") for each in defaults)
    return bool(defaults)


def _stops_if_empty(file: Source, call: ast.Call) -> bool:
    """Whether the value is assigned to a name, and then `if not name:` or `if name is None:` raises or exits."""
    assignment = file.parents[call]
    if not isinstance(assignment, ast.Assign | ast.AnnAssign):
        return False
    block = getattr(file.parents[assignment], "body", [])
    checks = (each for each in block if isinstance(each, ast.If) and each.lineno > assignment.lineno)
    return any(_stops(each.body[-1]) and bound_by(assignment) & _names_tested_as_empty(each.test) for each in checks)


def _names_tested_as_empty(test: ast.expr) -> set[str]:
    match test:
        case ast.BoolOp(op=ast.Or(), values=values):
            return {name for each in values for name in _names_tested_as_empty(each)}
        case ast.UnaryOp(op=ast.Not(), operand=ast.Name(id=name)) | ast.Compare(left=ast.Name(id=name), ops=[ast.Is()]):
            return {name}
    return set()


def _stops(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or (
        isinstance(statement, ast.Expr) and last_name(statement.value) == "exit"
    )


def _of_settings_class(file: Source, settings: ast.ClassDef) -> Iterator[Variable]:
    """Yield the fields of a pydantic settings class."""
    prefix = re.search(r"""env_prefix["']?\s*[=:]\s*["'](\w*)""", file.text(settings))
    for field in settings.body:
        if not isinstance(field, ast.AnnAssign) or "ClassVar" in names_in(field.annotation):
            continue
        options = {each.arg: each.value for each in getattr(field.value, "keywords", ())}
        alias = options.get("validation_alias") or options.get("alias") or options.get("env")
        name = _text_of(file, alias) if alias else (prefix[1] if prefix else "") + dotted(field.target)
        if _NAME.fullmatch(name.upper()):
            yield Variable(name.upper(), file, field, _is_a_required_field(field))


def _is_a_required_field(field: ast.AnnAssign) -> bool:
    """Whether it has no default: `key: str`, or `key: str = Field(...)`."""
    match field.value:
        case None:
            return True
        case ast.Call() as call if last_name(call) == "Field":
            has_default = any(str(each.arg).startswith("default") for each in call.keywords)
            return not has_default and all(getattr(each, "value", None) is ... for each in call.args)
    return False
