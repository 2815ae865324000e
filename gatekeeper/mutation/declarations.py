"""Mutants of a constant or a class that a test uses: the very item or field that it looks for is added or lost.

Each costs a new process, so a few that are aimed at the test's assertions are worth more than many general ones.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterable, Iterator, Set

from gatekeeper.mutation import mutants, operators
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import NO_ITEM, Kind
from gatekeeper.syntax.source import Source, Span, bound_by
from gatekeeper.testing.collection import Test


def aimed_at(
    test: Test,
    names: Set[str],
    statements: Iterable[tuple[Source, ast.stmt]],
    mutants_of: Callable[[Source, ast.stmt], list[Mutant]],
) -> Iterator[Mutant]:
    """Yield mutants that add an item which the test says is absent, or lose an item or a field that it expects.

    `names` are the constants and classes to aim at. `statements` are those that ran at import, and `mutants_of` gives
    the general mutants of one.
    """
    nodes = _nodes_of(test)
    said_to_be_absent = [value for node in nodes for value in _said_to_be_absent(node)]
    attributes_read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for file, statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and bound_by(statement) & names:
            yield from _adding_items(file, statement, said_to_be_absent)
        if any(isinstance(node, ast.ClassDef) and node.name in names for node in file.around(statement)):
            constants = (node for node in ast.walk(statement) if isinstance(node, ast.Constant))
            if expected := {Span.of(constant) for constant in constants if constant.value in test.literals}:
                losing_an_item = (mutant for mutant in mutants_of(file, statement) if mutant.text == NO_ITEM)
                yield from (mutant for mutant in losing_an_item if mutant.span in expected)
            yield from _losing_a_field(file, statement, attributes_read)


def _nodes_of(test: Test) -> list[ast.AST]:
    found: dict[ast.AST, None] = {}
    for statement in test.statements:
        if statement not in found:  # a nested statement has come with the one that holds it
            found |= dict.fromkeys(ast.walk(statement))
    return list(found)


def _said_to_be_absent(node: ast.AST) -> Iterator[object]:
    """Yield "x" for `"x" not in ...` and for `assertNotIn("x", ...)`."""
    match node:
        case (
            ast.Compare(left=ast.Constant(value), ops=[ast.NotIn()])
            | ast.Call(func=ast.Attribute(attr="assertNotIn"), args=[ast.Constant(value), *_])
        ):
            yield value


def _adding_items(file: Source, statement: ast.stmt, values: Iterable[object]) -> Iterator[Mutant]:
    """Yield one mutant that adds the missing strings of `values` to a collection in the statement.

    That is the outermost collection whose first item is a constant. An annotation is not looked at.
    """
    present = {node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)}
    absent = [value for value in dict.fromkeys(values) if isinstance(value, str) and value not in present]
    if not absent:
        return
    searched = statement.value if isinstance(statement, ast.AnnAssign) and statement.value else statement
    for node in ast.walk(searched):
        match node:
            case ast.Set(elts=[first, *_]) | ast.List(elts=[first, *_]) | ast.Tuple(elts=[first, *_]):
                more = "".join(f"{value!r}, " for value in absent)
            case ast.Dict(keys=[ast.expr() as first, *_]):
                more = "".join(f"{value!r}: None, " for value in absent)
            case _:
                continue
        if isinstance(first, ast.Constant):
            yield mutants.make(file, Span.of(first), more + file.text(first), Kind.TEXT)
            return


def _losing_a_field(file: Source, statement: ast.stmt, wanted: Container[str]) -> Iterator[Mutant]:
    """If the statement declares a `wanted` field of a class, yield mutants in which it reads as None and as `...`.

    One is false and the other true, so a test of either kind can notice.
    """
    match statement:
        case ast.AnnAssign(target=ast.Name(name)) if name in wanted and type(file.parents[statement]) is ast.ClassDef:
            for instead in ("None", "..."):
                text = operators.with_lost_value(file.text(statement), name, instead)
                yield mutants.make(file, Span.of(statement), text)
