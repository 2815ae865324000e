"""Rewrites chosen statements so that they call the public functions of `hide_runner`.

Each such call gets the statement's place first. `x = os.environ` becomes roughly:

    before_statement(place)
    x = on_load(place, on_load(place, os).environ)
    after_statement(place)
"""

from __future__ import annotations

import ast
from typing import Any

from . import instrument

HOOKS = "__gatekeeper_observer__"  # the built-in name under which the rewritten code finds those functions
_FIELDS_LEFT_ALONE = ("annotation", "returns", "pattern")


class WatchedStatements(instrument.Instrument):
    def __init__(self, lines: dict[str, list[int]]) -> None:
        self._lines = lines  # on which those statements start, by path

    def begin(self, path: str, source: bytes) -> bool:
        return path in self._lines

    def rewrite(self, path: str, tree: ast.Module) -> None:
        lines = set(self._lines[path])
        for parent, block, at in instrument.statements(tree):
            if block[at].lineno in lines:
                block[at : at + 1] = _rewritten(block[at], parent, path)
        methods = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "__eq__")
        for method in methods:
            for node in ast.walk(method):
                if isinstance(node, ast.Return) and node.value and node.lineno in lines:
                    node.value = _through_on_equals(method, node.value, path, node)
        ast.fix_missing_locations(tree)


def _rewritten(statement: ast.stmt, parent: ast.AST, path: str) -> list[ast.stmt]:
    """Return the statements that replace a watched one."""

    def call_of(hook: str, *arguments: ast.expr) -> ast.stmt:
        return ast.copy_location(ast.Expr(_hook_call(hook, path, statement, *arguments)), statement)

    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        may_fail = isinstance(parent, (ast.Try, ast.With))
        module = getattr(statement, "module", None) or statement.names[0].name
        return [call_of("on_optional_import", ast.Constant(module)), statement] if may_fail else [statement]
    _through_on_load(statement, path, statement)
    if isinstance(statement, (ast.Assign, ast.Expr)):
        return [call_of("before_statement"), statement, call_of("after_statement")]
    return [statement]


def _through_on_load(node: Any, path: str, statement: ast.stmt) -> Any:
    """Pass each value that `node` loads through `on_load`, but not those of the statements inside it."""

    def rewritten(child: object) -> object:
        is_own_part = isinstance(child, ast.AST) and not isinstance(child, ast.stmt)
        return _through_on_load(child, path, statement) if is_own_part else child

    for name, value in ast.iter_fields(node):
        if name not in _FIELDS_LEFT_ALONE:
            setattr(node, name, list(map(rewritten, value)) if isinstance(value, list) else rewritten(value))
    if isinstance(node, ast.Lambda) and "__eq__" in ast.dump(statement):
        node.body = _through_on_equals(node, node.body, path, statement)
    gives_a_value = isinstance(node, ast.Call) or isinstance(getattr(node, "ctx", None), ast.Load)
    if gives_a_value and getattr(node, "id", "") != "super":
        return _hook_call("on_load", path, statement, node)
    return node


def _through_on_equals(function: Any, answer: ast.expr, path: str, at: ast.stmt) -> ast.expr:
    """Pass what an `__eq__` function answers through `on_equals`, with the two objects that it compares."""
    compared = [ast.Name(each.arg, ast.Load()) for each in (*function.args.posonlyargs, *function.args.args)]
    return _hook_call("on_equals", path, at, answer, *compared) if len(compared) == 2 else answer


def _hook_call(hook: str, path: str, at: ast.stmt, *arguments: ast.expr) -> ast.expr:
    place = ast.Constant((path, at.lineno))  # type: ignore[arg-type]
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), hook, ast.Load())
    return ast.copy_location(ast.Call(function, [place, *arguments], []), at)
