"""Finds the assertions that an edit of a test dropped, or traded for looser ones."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from gatekeeper.syntax.assertions import Looseness, asserts, is_vacuous, looseness, said_to_exist
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.syntax.same_checks import what_it_checks
from gatekeeper.syntax.source import BLOCKS, last_name


def dropped(was: TestFunction, now: TestFunction, new_tests: Iterable[TestFunction]) -> list[ast.stmt]:
    """Return the old assertions that have no successor. One that moved into one of the `new_tests` has one.

    The list is empty if the test gained an assertion that may stand in for them, as when it was restyled.
    """
    moved = (statement for test in new_tests for statement in ast.walk(test.node))
    gone = _without(ast.walk(was.node), [*now.statements, *moved])
    lost = [each for each in gone if not is_vacuous(each) and not _follows_from(each, _neighbors(was, each, gone))]
    gained = [each for each in _without(now.statements, was.statements) if not is_vacuous(each)]
    if any(map(_equated, lost)):  # only an exact assertion stands in for an equality
        gained = [each for each in gained if looseness(each) is Looseness.EXACT]
    return [] if gained else lost


def _without(nodes: Iterable[ast.AST], others: Iterable[ast.AST]) -> list[ast.stmt]:
    """The assertions among `nodes`, less one for each like it among `others`. The names of variables do not matter."""
    left, found = Counter(map(_key, _assertions(others))), []
    for assertion in sorted(_assertions(nodes), key=lambda node: node.lineno):
        left[_key(assertion)] -= 1
        if left[_key(assertion)] < 0:
            found.append(assertion)
    return found


def _assertions(nodes: Iterable[ast.AST]) -> list[ast.stmt]:
    return [node for node in nodes if isinstance(node, ast.stmt) and asserts(node)]


def _key(assertion: ast.stmt) -> str:
    variables = frozenset(node.id for node in ast.walk(assertion) if isinstance(node, ast.Name))
    return repr(shape(what_it_checks(assertion), variables))


def _neighbors(test: TestFunction, assertion: ast.stmt, gone: list[ast.stmt]) -> list[ast.stmt]:
    """The remaining assertions that stood in one unbroken row with this one, and so saw the same values."""
    blocks = (getattr(node, name, None) for node in ast.walk(test.node) for name in BLOCKS)
    block = next(each for each in blocks if isinstance(each, list) and assertion in each)
    rows = (list(row) for _, row in groupby(block, key=asserts))
    return [each for each in next(row for row in rows if assertion in row) if each not in gone]


def _follows_from(assertion: ast.stmt, others: list[ast.stmt]) -> bool:
    """Whether it is about a value that another one gives in full, or asks only that a value which one uses is there."""
    parts = [shape(part) for part in ast.walk(assertion)]
    if any(shape(side) in parts for other in others for side in _equated(other) if _is_computed(side)):
        return True
    subject = said_to_exist(assertion)
    return bool(subject) and any(shape(subject) == shape(part) for other in others for part in ast.walk(other))


def _equated(assertion: ast.stmt) -> list[ast.expr]:
    """The two sides of an equality. Empty for any other assertion, and for a comparison with True or False."""
    match assertion:
        case ast.Assert(test=ast.Compare(left, [ast.Eq()], [right])):
            sides = [left, right]
        case ast.Expr(value=ast.Call(args=[left, right, *_]) as call) if last_name(call) == "assertEqual":
            sides = [left, right]
        case _:
            return []
    return [] if any(isinstance(side, ast.Constant) and isinstance(side.value, bool) for side in sides) else sides


def _is_computed(value: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(value))
