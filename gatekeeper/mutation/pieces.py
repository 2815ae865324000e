"""Makes one mutant for each piece of a changed line: a value, an item, an option, a call, or a branch within the line.

One assertion on a line's result can leave most of the line unchecked. A piece is unchecked if its mutant survives.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator

from gatekeeper.mutation import mutants
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import CRASH, NO_DECORATOR, NO_ITEM, NO_KEYWORD, Edit, Kind
from gatekeeper.syntax.source import Source, Span, last_name

# Their values are text for people to read, which tests seldom pin.
_WORDING = frozenset({"help", "short_help", "help_text", "description", "summary", "title", "verbose_name", "doc"})
# To leave one of these out seldom changes anything that a test could see.
_CONVERSIONS = frozenset({"list", "tuple", "dict", "str", "bool", "float", "Path", "cast", "iter"})
# Without one of these, any caller crashes, or nothing changes.
_STRUCTURAL = frozenset({"property", "cached_property", "setter", "staticmethod", "classmethod", "override", "wraps"})
_MOST = 400  # of one statement


def of_statement(file: Source, statement: ast.stmt, changed: Container[int]) -> list[Mutant]:
    """Return the mutants of the pieces on the `changed` lines. Those for a branch that may never run are first."""
    function = mutants.outermost_function(file, statement)
    edits = [edit for node in _nodes(statement) for edit in _edits(file, node, at_import=function is None)]
    edits = [edit for edit in edits if any(line in changed for line in range(edit[1].line, edit[1].end_line + 1))]
    edits.sort(key=lambda edit: edit[2] != CRASH)
    made = (mutants.make(file, span, text, kind, function) for kind, span, text in edits[:_MOST])
    return [mutant for mutant in made if mutant.before != mutant.after]


def _nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement and its expressions, but not nested statements, annotations, messages or format strings."""
    if isinstance(node, ast.keyword) and node.arg in _WORDING:
        return
    yield node
    if isinstance(node, ast.Raise | ast.JoinedStr):
        return
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, ast.stmt) and name not in ("annotation", "returns"):
                yield from _nodes(child)


def _edits(file: Source, node: ast.AST, at_import: bool) -> Iterator[Edit]:
    yield from ((Kind.FORCED, Span.of(part), CRASH) for part in _conditional_parts(node))
    yield from _of_values(node)
    if isinstance(node, ast.Call) and not at_import:  # there it would mostly crash, at the cost of a new process
        yield from _without_call(file, node)
    for decorator in getattr(node, "decorator_list", ()):
        if last_name(decorator) not in _STRUCTURAL:
            yield Kind.DROPPED, Span.of(decorator), NO_DECORATOR


def _conditional_parts(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.IfExp(body=first, orelse=second) | ast.DictComp(key=first, value=second):
            return [first, second]
        case ast.ListComp(elt=item) | ast.SetComp(elt=item) | ast.GeneratorExp(elt=item) | ast.Lambda(body=item):
            return [item]
        case ast.BoolOp(values=[_, *later]):
            return later
    return []


def _of_values(node: ast.AST) -> Iterator[Edit]:
    match node:
        case ast.Constant(value=bool(value)):
            yield Kind.CONSTANT, Span.of(node), str(not value)
        case ast.Constant(value=int(number) | float(number)):
            yield Kind.CONSTANT, Span.of(node), repr(number + 1)
        case ast.Constant(value=str()) | ast.JoinedStr():
            yield Kind.TEXT, Span.of(node), '"XX"'
        case ast.keyword(arg=str(), value=value) if not isinstance(value, ast.Constant):
            yield Kind.ARGUMENT, Span.of(node), NO_KEYWORD
        case ast.Dict(values=values):
            yield from ((Kind.BLANK, Span.of(each), "None") for each in values if not isinstance(each, ast.Constant))
        case ast.List(elts=items, ctx=ast.Load()) | ast.Tuple(elts=items, ctx=ast.Load()) | ast.Set(elts=items):
            computed = (each for each in items if not isinstance(each, ast.Constant | ast.Slice))
            yield from ((Kind.ARGUMENT, Span.of(each), NO_ITEM) for each in computed)


def _without_call(file: Source, call: ast.Call) -> Iterator[Edit]:
    match call:
        case ast.Call(func=ast.Attribute(value=owner)):  # `name.strip()` becomes `name`
            yield Kind.ARGUMENT, Span.of(call), f"({file.text(owner)})"
        case ast.Call(func=ast.Name(name), args=[only]) if name not in _CONVERSIONS:  # `escape(name)` becomes `name`
            if not isinstance(only, ast.Starred | ast.GeneratorExp):
                yield Kind.ARGUMENT, Span.of(call), f"({file.text(only)})"
