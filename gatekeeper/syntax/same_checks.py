"""Compares two versions of a test function by their code. The names of local variables do not matter."""

from __future__ import annotations

import ast
import copy

from gatekeeper.syntax.assertions import assertions_among
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import BLOCKS, Function


def is_the_same(was: Function, now: Function) -> bool:
    def code(function: Function) -> object:
        return shape([function.args, function.decorator_list]), _statements(function)

    return code(was) == code(now)


def only_gained_statements(was: Function, now: Function) -> bool:
    """Whether it has the statements that it had, and perhaps more after them."""
    old = _statements(was)
    return _statements(now)[: len(old)] == old


def keeps_its_assertions(was: Function, now: Function) -> bool:
    """Whether each assertion that it had is still there, whatever has changed around them."""
    kept = _assertions(now, numbered=False) + _assertions(now, numbered=True)
    pairs = zip(_assertions(was, numbered=False), _assertions(was, numbered=True), strict=True)
    return all(as_written in kept or numbered in kept for as_written, numbered in pairs)


def inner_imports(function: Function) -> dict[str, str]:
    """Each name that it imports in its own body, with the dotted name that it comes from."""
    found: dict[str, str] = {}
    for node in ast.walk(function):
        if isinstance(node, ast.ImportFrom):
            found |= {each.asname or each.name: f"{node.module or ''}.{each.name}" for each in node.names}
    return found


def without_inner_imports(function: Function) -> Function:
    """A copy that lacks the statements which `inner_imports` reads."""
    function = copy.deepcopy(function)
    for node in ast.walk(function):
        for name in BLOCKS:
            if isinstance(block := getattr(node, name, None), list):
                block[:] = [each for each in block if not isinstance(each, ast.ImportFrom)]
    return function


def _assertions(function: Function, numbered: bool) -> list[object]:
    nodes = ast.walk(_with_numbered_locals(function) if numbered else function)
    return [shape(what_it_checks(node)) for node in assertions_among(nodes)]


def what_it_checks(assertion: ast.stmt) -> object:
    """Return an assertion without its message or, for `with raises(...)`, without its block."""
    if isinstance(assertion, ast.Assert):
        return assertion.test
    return assertion.items if isinstance(assertion, ast.With | ast.AsyncWith) else assertion


def _statements(function: Function) -> list[object]:
    body = shape(_with_numbered_locals(function).body)
    assert isinstance(body, list)
    return body


def _with_numbered_locals(function: Function) -> Function:
    """A copy in which each local is named by the order in which it is first assigned."""
    function = copy.deepcopy(function)
    nodes = list(ast.walk(function))
    variables = sorted((node for node in nodes if isinstance(node, ast.Name)), key=lambda n: (n.lineno, n.col_offset))
    # A parameter, an inner function, an import or a `global` spells its name elsewhere too, so that name must stay.
    spelled_elsewhere = {name for node in nodes for name in _names_declared_by(node)}
    assigned = (node.id for node in variables if isinstance(node.ctx, ast.Store) and node.id not in spelled_elsewhere)
    numbers = {name: f"<local {number}>" for number, name in enumerate(dict.fromkeys(assigned))}
    for node in variables:
        node.id = numbers.get(node.id, node.id)
    return function


def _names_declared_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names
    if isinstance(node, ast.arg):
        return [node.arg]
    return [name for field in ("name", "asname", "rest") if isinstance(name := getattr(node, field, None), str)]
