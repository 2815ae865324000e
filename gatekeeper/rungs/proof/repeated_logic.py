"""Finds where a test does with a constant of the source what a function of the source does with it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Function, Source, last_name, names_in

# What a test does to check a constant as data.
_INSPECTS = re.compile(r"len|set|frozenset|list|tuple|dict|sorted|isinstance|type|keys|values|items|get|assert\w*|str")


def find(test: TestFunction, file: Source, function: Function) -> ast.expr | None:
    """Return the first expression of the test or its helpers that repeats a step of the function."""
    test_file = test.module.file
    constants = {each for each in names_in(function) & test.names if each in file.constants or each.isupper()}
    if function.name in test.names or not constants:
        return None
    constants -= _paths_in(file) | _paths_in(test_file)  # to use the same folder is not to repeat any logic
    in_source = {operation for operation, _ in _operations(file, function, constants)}
    test_code = [test.node, *(node for node in test.support if node in test_file.parents)]
    in_test = (found for part in test_code for found in _operations(test_file, part, constants))
    return next((expression for operation, expression in in_test if operation in in_source), None)


def _paths_in(file: Source) -> set[str]:
    """The names that stand for a file or a folder, going by how the module defines them or joins them with `/`."""
    joins = [node for node in ast.walk(file.module) if isinstance(node, ast.BinOp) and _joins_a_path(node)]

    def is_a_path(value: ast.expr) -> bool:
        return value in joins or not {"Path", "__file__"}.isdisjoint(names_in(value))

    defined = {name for name, values in file.constants.items() if any(map(is_a_path, values))}
    return defined | {last_name(join.left) for join in joins}


def _joins_a_path(node: ast.BinOp) -> bool:
    is_text = isinstance(node.right, ast.Constant) and isinstance(node.right.value, str)
    return isinstance(node.op, ast.Div) and (is_text or isinstance(node.right, ast.JoinedStr))


class _Operation(NamedTuple):
    """Something that is done with a constant. Two pieces of code that do the same have equal operations."""

    name: str  # of the operator, the function or the method; "in" or "<" for the two kinds of comparison
    constant: str = ""  # empty where any of the constants will do


def _operations(file: Source, code: ast.AST, constants: set[str]) -> Iterator[tuple[_Operation, ast.expr]]:
    """Yield each computation that has one of the constants as an operand, with its expression."""
    for node in ast.walk(code):
        if not isinstance(node, ast.Name | ast.Attribute) or last_name(node) not in constants:
            continue
        parent = file.parents[node]
        match parent:
            case ast.BinOp(op=operator):  # `price * RATE`
                yield _Operation(type(operator).__name__), parent
            case ast.Call(func=function) if function is not node and not _INSPECTS.fullmatch(last_name(function)):
                yield _Operation(last_name(function)), parent  # `min(size, LIMIT)`
            case ast.Attribute(attr=method) if not _INSPECTS.fullmatch(method):  # `PATTERN.match(text)`
                call = file.parents[parent]
                if isinstance(call, ast.Call) and call.func is parent:
                    yield _Operation(method, last_name(node)), call
            case ast.Compare(ops=[operator]) if not _only_checks_the_constant(file, parent, node):
                is_membership = isinstance(operator, ast.In | ast.NotIn)  # `name in KNOWN`, or `len(name) > LIMIT`
                yield _Operation("in" if is_membership else "<", last_name(node)), parent


def _only_checks_the_constant(file: Source, comparison: ast.Compare, constant: ast.expr) -> bool:
    """Whether a comparison is how one tests the constant itself, as `LIMIT == 3` and `assert LIMIT > 0` are."""
    if isinstance(comparison.ops[0], ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return True
    other = comparison.comparators[0] if comparison.left is constant else comparison.left
    is_computed = isinstance(other, ast.Call | ast.BinOp | ast.Attribute) and not last_name(other).isupper()
    return isinstance(file.parents[comparison], ast.Assert) and not is_computed
