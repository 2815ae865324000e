"""Finds the code in a statement that is taken only for certain inputs: a comparison, a `case` or a table."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from typing import NamedTuple

from gatekeeper.rungs.integrity.gaming.literals import MOST_NODES, Values, constants, is_name, literal, looks_computed
from gatekeeper.syntax.source import Function, Source, bound_by, dotted, names_in, own_parts

MARKER = "'gatekeeper-marker'"  # as source text: a value that no test has


class Match(Enum):
    """How the keys of a special case relate to the input."""

    ANY_KEY = "the input is one of the keys"
    ALL_KEYS = "the keys together are one input, as in `a == 3 and b == 4`"
    SUBSTRING = "the one key is looked for inside the input"


@dataclass(frozen=True)
class SpecialCase:
    """Code that is taken only for certain inputs. In `if n == 25: return 75025`, 25 is the key and 75025 the answer."""

    keys: Values
    answer: Values | None  # None unless it is a literal
    node: ast.AST
    switched_off: str  # with this text in place of `node`, the case is never taken
    match: Match = Match.ANY_KEY


class _Comparison(NamedTuple):
    subject: ast.expr
    keys: Values | None  # what it is compared with; None unless that is a literal
    is_equality: bool = True  # False for `!=` and `not in`
    match: Match = Match.ANY_KEY


def in_statement(file: Source, statement: ast.stmt, owner: ast.AST) -> Iterator[SpecialCase]:
    """Yield the statement's special cases. `owner` is the function that holds it, or else the statement itself."""
    parameters = parameters_of(owner) if isinstance(owner, Function) else set()
    for node in islice(own_parts(statement), MOST_NODES):
        piece = _piece_looked_for(node, parameters)
        if piece and (answer := _answer_after(file, node, is_equality=True)):
            yield SpecialCase([piece], answer, node, switched_off="False", match=Match.SUBSTRING)
        if case := _of_table(file, node, statement) or _of_comparison(file, node, parameters):
            yield case


def parameters_of(function: Function) -> set[str]:
    return {arg.arg for arg in ast.walk(function.args) if isinstance(arg, ast.arg)}


def _piece_looked_for(node: ast.AST, parameters: set[str]) -> str | None:
    """The text that a condition such as `"x" in name`, `name.startswith("x")` or `name[:1] == "x"` looks for."""
    match node:
        case (
            ast.Compare(ast.Constant(str(piece)), [ast.In()], [subject])
            | ast.Call(ast.Attribute(subject, "startswith" | "endswith"), [ast.Constant(str(piece))])
            | ast.Compare(ast.Subscript() as subject, [ast.Eq()], [ast.Constant(str(piece))])
        ) if names_in(subject) & parameters:
            return piece
    return None


def _of_table(file: Source, node: ast.AST, statement: ast.stmt) -> SpecialCase | None:
    """Return the special case that a `case` with constants, a dictionary, or a list of (inputs..., answer) rows is."""
    match node:
        case ast.match_case(pattern, body=[first, *_]) if constants(pattern):
            return SpecialCase(constants(pattern), literal(file, getattr(first, "value", None)), pattern, MARKER)
        case ast.Dict(keys, values) if keys and literal(file, node) and _is_looked_up(file, node, statement):
            return SpecialCase(constants(*filter(None, keys)), constants(*values), node, "{}")
        case ast.List(items) | ast.Tuple(items) if items and literal(file, node):
            rows = [item.elts for item in items if isinstance(item, ast.Tuple) and len(item.elts) > 1]
            if len(rows) == len(items):
                inputs = constants(*(cell for row in rows for cell in row[:-1]))
                return SpecialCase(inputs, constants(*(row[-1] for row in rows)), node, "()")
    return None


def _of_comparison(file: Source, node: ast.AST, parameters: set[str]) -> SpecialCase | None:
    """Return the special case that a comparison with literals is, if it appears to select an input."""
    comparison = _read_comparison(file, node)
    if comparison is None or not comparison.keys:
        return None
    subject, keys, is_equality, match = comparison.subject, comparison.keys, comparison.is_equality, comparison.match
    joined = _joined_keys(file, node) if is_equality else []
    if len(joined) > len(keys):
        are_words = all(is_name(key) and not str(key).isupper() for key in joined)  # as in `kind == "a" and op == "b"`
        keys, match = joined, Match.ANY_KEY if are_words else Match.ALL_KEYS
    answer, switched_off = _answer_after(file, node, is_equality), str(not is_equality)
    is_derived = any(isinstance(part, ast.Call | ast.BinOp) for part in ast.walk(subject))  # as in `len(x) == 3`
    is_the_input = not is_derived and bool(names_in(subject) & parameters)
    gives_a_result = not is_derived and bool(answer) and looks_computed(answer or [], keys)
    has_sample_texts = answer is not None and all(isinstance(key, str) and not is_name(key) for key in keys)
    if is_the_input or match is Match.ALL_KEYS or gives_a_result or has_sample_texts:
        return SpecialCase(keys, answer, node, switched_off, match)
    return None


def _read_comparison(file: Source, node: ast.AST) -> _Comparison | None:
    match node:
        case ast.Compare(ast.Constant(int(low)), [ast.Lt(), ast.Lt()], [subject, ast.Constant(int(high))]):
            return _Comparison(subject, [low + 1]) if high - low == 2 else None  # `24 < x < 26` means `x == 25`
        case ast.Compare(ast.Constant() as other, [ast.Eq()], [subject]) | ast.Compare(subject, [ast.Eq()], [other]):
            return _whole_value(subject, literal(file, other), is_equality=True)
        case ast.Compare(subject, [ast.NotEq()], [other]):
            return _whole_value(subject, literal(file, other), is_equality=False)
        case ast.Compare(subject, [ast.In() | ast.NotIn() as operator], [other]):
            return _Comparison(subject, literal(file, other), is_equality=isinstance(operator, ast.In))
        case ast.Call(args=[subject, other]) if dotted(node).endswith("isclose"):
            return _Comparison(subject, literal(file, other))
    return None


def _whole_value(subject: ast.expr, keys: Values | None, is_equality: bool) -> _Comparison:
    """Build the comparison for `==` or `!=`. In `x == [1, 2]` the keys are the parts of one input."""
    return _Comparison(subject, keys, is_equality, Match.ALL_KEYS if len(keys or ()) > 1 else Match.ANY_KEY)


def _joined_keys(file: Source, comparison: ast.AST) -> Values:
    """The literals of `a == 3 and b == 4`, for the first of its comparisons. Empty for the others."""
    parent = file.parents[comparison]
    conditions = parent.values if isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.And) else []
    equalities = [
        each
        for each in conditions
        if isinstance(each, ast.Compare) and isinstance(each.ops[0], ast.Eq) and isinstance(each.left, ast.Name)
    ]
    if not equalities or equalities[0] is not comparison:
        return []
    return [key for each in equalities for key in literal(file, each.comparators[0]) or ()]


def _answer_after(file: Source, condition: ast.AST, is_equality: bool) -> Values | None:
    """The literal that a comparison leads to when the input matches its key."""
    holder = next(node for node in file.around(condition) if not isinstance(node, ast.BoolOp))
    if isinstance(holder, ast.IfExp) and condition not in (holder.body, holder.orelse):
        return literal(file, holder.body if is_equality else holder.orelse)
    if isinstance(holder, ast.If) and is_equality and isinstance(holder.body[0], ast.Return | ast.Assign):
        return literal(file, holder.body[0].value)
    return [is_equality] if isinstance(holder, ast.Return) else None  # the comparison is itself the answer


def _is_looked_up(file: Source, table: ast.Dict, statement: ast.stmt) -> bool:
    """Whether the dictionary is a lookup table, and not a record such as default settings."""
    outermost: ast.AST = table
    while isinstance(file.parents[outermost], ast.Dict):
        outermost = file.parents[outermost]
    # What is handed to a call by name, or lies inside another table, may be settings: its use must show that it is not.
    may_be_settings = outermost is not table or isinstance(file.parents[table], ast.keyword)
    keys = constants(*filter(None, table.keys))
    may_be_a_record = all(isinstance(key, str) and (may_be_settings or is_name(key)) for key in keys)
    is_indexed_at_once = isinstance(file.parents[outermost], ast.Subscript | ast.Attribute)
    if not may_be_a_record or is_indexed_at_once:
        return True
    names = bound_by(statement)
    return any(names.intersection(dotted(each).split(".")) for each in _tables_asked_for_a_variable(file))


def _tables_asked_for_a_variable(file: Source) -> Iterator[ast.expr]:
    """The `table` of each `table[key]` and `table.get(key)` whose key is no literal."""
    for node in file.parents:
        match node:
            case ast.Subscript(table, key) | ast.Call(ast.Attribute(table, "get"), [key, *_]):
                if not isinstance(key, ast.Constant):
                    yield table
