"""The mutation operators: each replaces a small part of a statement. Add a new one as a `case` here."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise

from gatekeeper.syntax.source import Function, Source, Span, bound_by, dotted, names_in


class Kind(IntEnum):
    """The kinds of mutant, in the order to try them: the likeliest to be caught first."""

    RESULT = 0
    CONDITION = 1
    OPERATOR = 2
    DROPPED = 3
    CONSTANT = 4
    BOUNDARY = 5
    TEXT = 6
    ARGUMENT = 7
    FORCED = 8
    EXCEPTION = 9
    # The rest tell a weaker test from a stronger one. A test that catches one of them catches a coarser mutant too.
    ONE_SIDED = 10
    NUDGE = 11
    BLANK = 12


Edit = tuple[Kind, Span, str]
NO_ITEM = "*()"  # in place of an item of a list or a tuple, it leaves that item out
_SYMBOLS: dict[type[ast.AST], tuple[tuple[str, str, Kind], ...]] = {
    ast.Add: ((r"\+", "-", Kind.OPERATOR),),
    ast.Sub: (("-", "+", Kind.OPERATOR),),
    ast.Mult: ((r"\*", "+", Kind.OPERATOR),),
    ast.Div: (("/", "*", Kind.OPERATOR),),
    ast.FloorDiv: (("//", "*", Kind.OPERATOR),),
    ast.Mod: (("%", "//", Kind.OPERATOR),),
    ast.Pow: ((r"\*\*", "*", Kind.OPERATOR),),
    ast.LShift: (("<<", ">>", Kind.OPERATOR),),
    ast.RShift: ((">>", "<<", Kind.OPERATOR),),
    ast.BitOr: ((r"\|", "&", Kind.OPERATOR),),
    ast.BitAnd: (("&", "|", Kind.OPERATOR),),
    ast.BitXor: ((r"\^", "&", Kind.OPERATOR),),
    ast.And: (("and", "or", Kind.OPERATOR),),
    ast.Or: (("or", "and", Kind.OPERATOR),),
    ast.Eq: (("==", "!=", Kind.OPERATOR),),
    ast.NotEq: (("!=", "==", Kind.OPERATOR),),
    ast.Is: (("is", "is not", Kind.OPERATOR),),
    ast.IsNot: ((r"is +not", "is", Kind.OPERATOR),),
    ast.In: (("in", "not in", Kind.OPERATOR),),
    ast.NotIn: ((r"not +in", "in", Kind.OPERATOR),),
    ast.Lt: (("<", ">=", Kind.OPERATOR), ("<", "<=", Kind.BOUNDARY)),
    ast.LtE: (("<=", ">", Kind.OPERATOR), ("<=", "<", Kind.BOUNDARY)),
    ast.Gt: ((">", "<=", Kind.OPERATOR), (">", ">=", Kind.BOUNDARY)),
    ast.GtE: ((">=", "<", Kind.OPERATOR), (">=", ">", Kind.BOUNDARY)),
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


def of_statement(file: Source, statement: ast.stmt, in_function: bool) -> list[Edit]:
    return sorted([*_of_whole(file, statement, in_function), *_of_parts(file, statement)], key=lambda edit: edit[0])


def _of_whole(file: Source, node: ast.stmt, in_function: bool) -> Iterator[Edit]:
    here = Span.of(node)
    match node:
        case ast.Return(value=None) | ast.Return(value=ast.Constant(value=None)):
            yield Kind.RESULT, here, "return 0"
            yield Kind.DROPPED, here, "pass"
        case ast.Return(value=ast.expr() as value):
            yield Kind.RESULT, here, "return None"
            yield Kind.FORCED, Span.of(value), f"not ({file.text(value)})"
            if is_yes_or_no(file, node, value):
                yield from ((Kind.ONE_SIDED, Span.of(value), answer) for answer in ("True", "False"))
            elif isinstance(value, ast.Call | ast.Name | ast.Attribute | ast.Subscript):
                yield Kind.FORCED, Span.of(value), f"type({file.text(value)})()"  # empty, where None would only crash
        case ast.Raise(exc=error):
            yield Kind.RESULT, here, "return None" if in_function else "pass"
            if isinstance(error, ast.Call | ast.Name):
                other = "LookupError" if dotted(error) == "RuntimeError" else "RuntimeError"
                yield Kind.EXCEPTION, Span.of(error.func if isinstance(error, ast.Call) else error), other
        case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
            yield Kind.DROPPED, here, "pass"
            if not isinstance(value, ast.Constant):
                yield Kind.FORCED, Span.of(value), "None"
        case ast.AnnAssign(target=ast.Name(name)) if isinstance(file.parents.get(node), ast.ClassDef):
            yield Kind.FORCED, here, with_lost_value(file.text(node), name, "None")
        case ast.FunctionDef(args=ast.arguments(vararg=None, kwonlyargs=[first, *_])):
            for number in range(node.lineno, first.lineno + 1):
                if star := re.search(rb"\* *,", file.lines[number - 1]):
                    yield Kind.DROPPED, Span(number, star.start(), number, star.end()), ""
        case ast.Expr() | ast.AugAssign() | ast.Delete() | ast.Break() | ast.Continue() | ast.Assert():
            yield Kind.DROPPED, here, "pass"
        case ast.Import() | ast.ImportFrom() if not in_function and not _is_used_in(file, node):
            yield Kind.DROPPED, here, "pass"
        case ast.For(iter=items):
            yield Kind.DROPPED, Span.of(items), "()"
        case ast.ClassDef(bases=bases):
            for base in bases:
                is_error = re.search(r"Error|Exception|Warning", dotted(base))
                yield Kind.DROPPED, Span.of(base), "Exception" if is_error and dotted(base) != "Exception" else "object"
    owner = file.parents.get(node)
    match node:
        case ast.Assign() | ast.AnnAssign() if isinstance(node.value, ast.List | ast.Tuple) and not in_function:
            if len(node.value.elts) > 1:
                yield Kind.OPERATOR, Span.of(node.value), f"({file.text(node.value)})[::-1]"
            if isinstance(owner, ast.ClassDef):  # such as a form's `fields`, where an unknown name would only crash
                names = (item for item in node.value.elts if isinstance(getattr(item, "value", None), str))
                yield from ((Kind.TEXT, Span.of(name), NO_ITEM) for name in names)
        case ast.Return() | ast.Pass() if isinstance(owner, ast.FunctionDef):
            holder = file.parents[owner]
            if isinstance(holder, ast.ClassDef) and holder.bases and "super" not in names_in(owner):  # no override
                arguments = ", ".join(argument.arg for argument in owner.args.args[1:])
                yield Kind.FORCED, here, f"return super().{owner.name}({arguments})"
    if isinstance(node, ast.For | ast.While | ast.If) and isinstance(owner, Function) and owner.body[-1] is node:
        # For a test of an empty input, where the function falls off its end and gives nothing.
        is_generator = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
        yield Kind.FORCED, here, "yield 0" if is_generator else "return 0"
    for decorator in getattr(node, "decorator_list", ()):
        yield Kind.DROPPED, Span.of(decorator), "(lambda same: same)"
        if dotted(decorator).endswith("dataclass"):
            yield Kind.ARGUMENT, Span.of(decorator), f"{dotted(decorator)}(eq=False)"


def with_lost_value(declaration: str, field: str, instead: str) -> str:
    """A field's declaration, in a class whose objects answer `instead`, whatever value the field was given."""
    getter = f"lambda self, name: {instead} if name == {field!r} else object.__getattribute__(self, name)"
    return f"{declaration}; __getattribute__ = {getter}"


def _is_used_in(file: Source, statement: ast.stmt) -> bool:
    """Whether the file itself needs an import, so that dropping it could only crash."""
    return not bound_by(statement).isdisjoint(node.id for node in file.parents if isinstance(node, ast.Name))


def is_yes_or_no(file: Source, statement: ast.stmt, value: ast.expr) -> bool:
    match value:
        case ast.Constant():
            return False
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name("all" | "any" | "bool" | "isinstance")):
            return True
        case ast.BoolOp(values=values):
            return any(is_yes_or_no(file, statement, operand) for operand in values)
    function = next((node for node in file.around(statement) if isinstance(node, Function)), None)
    return bool(function and function.returns and dotted(function.returns) == "bool")


def _of_parts(file: Source, node: ast.AST) -> Iterator[Edit]:
    yield from _of_expression(file, node)
    for name, value in ast.iter_fields(node) if not isinstance(node, ast.JoinedStr) else ():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, ast.stmt) and name not in ("annotation", "returns"):
                yield from _of_parts(file, child)


def _of_expression(file: Source, node: ast.AST) -> Iterator[Edit]:
    match node:
        case ast.If(test=test) | ast.IfExp(test=test) | ast.comprehension(ifs=[test, *_]):
            yield Kind.CONDITION, Span.of(test), f"not ({file.text(test)})"
            yield Kind.FORCED, Span.of(test), "False"
            yield Kind.ONE_SIDED, Span.of(test), "True"
        case ast.While(test=test):
            yield Kind.CONDITION, Span.of(test), "False"
        case ast.BinOp(left=left, op=op, right=right) | ast.AugAssign(target=left, op=op, value=right):
            yield from _of_operator(file, left, op, right)
            if isinstance(op, ast.Mult | ast.Div):
                yield Kind.NUDGE, Span.of(right), f"(1.01 * ({file.text(right)}))"
        case ast.BoolOp(op=either, values=values):
            for left, right in pairwise(values):
                yield from _of_operator(file, left, either, right)
        case ast.Compare(left=first, ops=ops, comparators=others):
            for left, comparison, right in zip([first, *others], ops, others, strict=False):
                yield from _of_operator(file, left, comparison, right)
        case ast.UnaryOp(operand=operand):
            yield Kind.OPERATOR, Span.of(node), f"({file.text(operand)})"
        case ast.Constant(value=bool(value)):
            yield Kind.CONSTANT, Span.of(node), str(not value)
        case ast.Constant(value=int(number) | float(number)):
            yield Kind.CONSTANT, Span.of(node), repr(number + 1)
        case ast.JoinedStr():
            yield Kind.TEXT, Span.of(node), '"XX"'
            yield from _blanking_fields(node)
        case ast.Constant(value=str()):
            yield Kind.TEXT, Span.of(node), '"XX"'
        case ast.Constant(value=bytes()):
            yield Kind.TEXT, Span.of(node), 'b"XX"'
        case ast.Constant(value=None):
            yield Kind.FORCED, Span.of(node), "0"
        case ast.Yield(value=ast.expr() as result) | ast.Lambda(body=result):
            yield Kind.RESULT, Span.of(result), "None"
        case ast.List(elts=[_, *_], ctx=ast.Load()) | ast.ListComp():
            yield Kind.ARGUMENT, Span.of(node), "[]"
        case ast.Dict(keys=[_, *_]) | ast.DictComp():
            yield Kind.ARGUMENT, Span.of(node), "{}"
        case ast.Call():
            yield from _of_call(file, node)
    match node:
        case ast.List(elts=values, ctx=ast.Load()) | ast.Tuple(elts=values, ctx=ast.Load()) | ast.Dict(values=values):
            yield from _blanks(values)
        case ast.ListComp(elt=item) | ast.DictComp(value=item):
            yield from _blanks([item])


def _blanks(values: list[ast.expr]) -> Iterator[Edit]:
    """Replace one of several values with None."""
    for value in values:
        if not isinstance(value, ast.Constant | ast.Starred | ast.GeneratorExp | ast.Slice):
            yield Kind.BLANK, Span.of(value), "None"


def _blanking_fields(text: ast.JoinedStr) -> Iterator[Edit]:
    """Leave out one field of an f-string. Before Python 3.12 a field has no position, so the whole is written anew."""
    for field in text.values:
        if isinstance(field, ast.FormattedValue) and len(text.values) > 1:
            rest = ast.JoinedStr([part for part in text.values if part is not field])
            yield Kind.BLANK, Span.of(text), f"({ast.unparse(rest)})"


def _of_call(file: Source, call: ast.Call) -> Iterator[Edit]:
    if dotted(call.func) in _OPPOSITES and isinstance(call.func, ast.Name):
        yield Kind.OPERATOR, Span.of(call.func), _OPPOSITES[call.func.id]
        yield from ((Kind.ONE_SIDED, Span.of(call), f"({file.text(side)})") for side in call.args[1:2])
    yield from _blanks(call.args)
    if re.fullmatch(r"re(gex)?\.(compile|match|fullmatch|search)", dotted(call.func)) and call.args:
        yield Kind.TEXT, Span.of(call.args[0]), '"(?s).*"'
    for keyword in call.keywords:
        yield Kind.ARGUMENT, Span.of(keyword), "**{}"
    if call.args and not isinstance(call.args[0], ast.Starred | ast.GeneratorExp):
        yield Kind.ARGUMENT, Span.of(call), f"({file.text(call.args[0])})"
    if isinstance(call.func, ast.Attribute) and dotted(call.func.value) not in ("self", "super", "cls"):
        yield Kind.ARGUMENT, Span.of(call), f"({file.text(call.func.value)})"


def _of_operator(file: Source, left: ast.AST, operator: ast.AST, right: ast.AST) -> Iterator[Edit]:
    """The parser gives no place for an operator, so look for it between its operands."""
    start, end = Span.of(left), Span.of(right)
    for pattern, other, kind in _SYMBOLS.get(type(operator), ()):
        for number in range(start.end_line, end.line + 1):
            line = file.lines[number - 1][: end.column if number == end.line else None]
            at = start.end_column if number == start.end_line else 0
            if found := re.search(pattern.encode(), line[at:].partition(b"#")[0]):
                yield kind, Span(number, at + found.start(), number, at + found.end()), other
                break
