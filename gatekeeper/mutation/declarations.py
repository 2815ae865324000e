"""Mutants of a constant or a class that a test names: the very item or field that it looks for is added or lost.

Each costs a new process, so a few that are aimed at the test's assertions are worth more than many general ones.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable, Iterator

from gatekeeper.mutation import mutants, operators
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import NO_ITEM, Kind
from gatekeeper.syntax.source import Source, Span, bound_by
from gatekeeper.testing.collection import Test


def aimed_at(test: Test, statements: Iterable[tuple[Source, ast.stmt]]) -> Iterator[Mutant]:
    parts = [part for statement in test.statements for part in ast.walk(statement)]
    unwanted = [value for part in parts for value in _said_to_be_absent(part)]
    read = {part.attr for part in parts if isinstance(part, ast.Attribute)}
    for file, statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and bound_by(statement) & test.names:
            yield from _adding_items(file, statement, unwanted)
        if any(isinstance(node, ast.ClassDef) and node.name in test.names for node in file.around(statement)):
            items = (item for item in ast.walk(statement) if isinstance(item, ast.Constant))
            if expected := {Span.of(item) for item in items if item.value in test.literals}:
                yield from (
                    m for m in mutants.of_statement(file, statement) if m.text == NO_ITEM and m.span in expected
                )
            yield from _losing_a_field(file, statement, read)


def _said_to_be_absent(node: ast.AST) -> Iterator[object]:
    match node:
        case (
            ast.Compare(left=ast.Constant(value), ops=[ast.NotIn()])
            | ast.Call(func=ast.Attribute(attr="assertNotIn"), args=[ast.Constant(value), *_])
        ):
            yield value


def _adding_items(file: Source, statement: ast.stmt, values: Iterable[object]) -> Iterator[Mutant]:
    """A mutant of a collection that also holds those of the strings in `values` which it lacks."""
    present = {node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)}
    absent = [value for value in dict.fromkeys(values) if isinstance(value, str) and value not in present]
    for node in ast.walk(statement) if absent else ():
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
    """If the statement declares one of these fields of a class, mutants in which it has a false or a true value."""
    match statement:
        case ast.AnnAssign(target=ast.Name(name)) if name in wanted and type(file.parents[statement]) is ast.ClassDef:
            for instead in ("None", "..."):
                yield mutants.make(
                    file, Span.of(statement), operators.with_lost_value(file.text(statement), name, instead)
                )
