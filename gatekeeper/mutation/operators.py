"""The mutation operators: each replaces a small part of a statement. Add a new one as a `case` here."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise

from gatekeeper.syntax.source import Function, Source, Span, bound_by, dotted, last_name, names_in


class Kind(IntEnum):
    """The kinds of mutant, in the order to try them: the likeliest to be caught first."""

    RESULT = 0  # another result, mostly None
    CONDITION = 1  # the opposite condition
    OPERATOR = 2  # `-` for `+`
    DROPPED = 3  # a statement, a decorator or a base class is left out
    CONSTANT = 4  # another number, or the other boolean
    BOUNDARY = 5  # `<=` for `<`
    TEXT = 6  # another string
    ARGUMENT = 7  # an argument or a call is left out, or a container is empty
    FORCED = 8  # a fixed value in place of one that is computed
    EXCEPTION = 9  # another class of error
    # The rest tell a weaker test from a stronger one. A test that catches one of them catches a coarser mutant too.
    ONE_SIDED = 10  # a choice always goes the same way
    NUDGE = 11  # a factor is off by one per cent
    BLANK = 12  # one of several values is None


Edit = tuple[Kind, Span, str]  # the text replaces the span
NO_ITEM = "*()"  # in place of an item of a list, a tuple or a class's bases, it leaves that item out
NO_KEYWORD = "**{}"
NO_DECORATOR = "(lambda same: same)"
LOSES_A_VALUE = "; __getattribute__ = "  # see `with_lost_value`
CRASH = "(1 / 0)"  # in place of a branch within a line, it shows whether any test takes that branch
# For each operator: a pattern that finds it in the text, what replaces it, and the kind of that mutant.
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
    """The edits of a statement, but not of the statements nested in it, in the order of their kinds."""
    edits = [
        *_of_whole(file, statement, in_function),
        *_of_constant_list(file, statement, in_function),
        *_loosening_a_field(file, statement),
        *_undoing_override(file, statement),
        *_of_last_block(file, statement),
        *_of_decorators(statement),
        *_of_parts(file, statement),
    ]
    return sorted(edits, key=lambda edit: edit[0])


def _of_whole(file: Source, node: ast.stmt, in_function: bool) -> Iterator[Edit]:
    """Yield the edits that depend on the kind of statement, such as `return None` for a `return`."""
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
                # An empty value of the right type, where None would only crash the caller.
                yield Kind.FORCED, Span.of(value), f"type({file.text(value)})()"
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
            for number in range(node.lineno, first.lineno + 1):  # drop the `*` that makes parameters keyword-only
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
                plainer = "Exception" if is_error and dotted(base) != "Exception" else "object"
                yield Kind.DROPPED, Span.of(base), NO_ITEM if len(bases) > 1 else plainer


def _of_constant_list(file: Source, node: ast.stmt, in_function: bool) -> Iterator[Edit]:
    """Reverse a list or tuple that a module or a class assigns. In a class, also leave out each of its strings."""
    if in_function or not isinstance(node, ast.Assign | ast.AnnAssign):
        return
    if not isinstance(node.value, ast.List | ast.Tuple):
        return
    if len(node.value.elts) > 1:
        yield Kind.OPERATOR, Span.of(node.value), f"({file.text(node.value)})[::-1]"
    if isinstance(file.parents.get(node), ast.ClassDef):  # such as a form's `fields`, where "XX" would only crash
        for item in node.value.elts:
            if isinstance(item, ast.Constant) and isinstance(item.value, str):
                yield Kind.TEXT, Span.of(item), NO_ITEM


def _loosening_a_field(file: Source, node: ast.stmt) -> Iterator[Edit]:
    """Let a field accept more, for a base class that enforces annotations, such as a schema's or a model's."""
    owner = file.parents.get(node)
    if isinstance(node, ast.AnnAssign) and isinstance(owner, ast.ClassDef) and owner.bases:
        if isinstance(node.annotation, ast.Subscript) and last_name(node.annotation) == "Mapped":  # SQLAlchemy's
            yield Kind.FORCED, Span.of(node.annotation.slice), f"{file.text(node.annotation.slice)} | None"
        elif node.value is None:
            yield Kind.FORCED, Span.of(node.annotation), "object = None"
        else:
            yield Kind.FORCED, Span.of(node.annotation), "object"


def _undoing_override(file: Source, node: ast.stmt) -> Iterator[Edit]:
    """Make a method that may override another call the inherited one, as if the override were not there."""
    method = file.parents.get(node)
    if isinstance(node, ast.Return | ast.Pass) and isinstance(method, ast.FunctionDef):
        owner = file.parents[method]
        if isinstance(owner, ast.ClassDef) and owner.bases and "super" not in names_in(method):
            arguments = ", ".join(argument.arg for argument in method.args.args[1:])
            yield Kind.FORCED, Span.of(node), f"return super().{method.name}({arguments})"


def _of_last_block(file: Source, node: ast.stmt) -> Iterator[Edit]:
    """Replace a loop or an `if` that ends a function with `return 0`, or with `yield 0` if it yields.

    This is for a test of an empty input, which expects the function to fall off its end and give nothing.
    """
    function = file.parents.get(node)
    if isinstance(node, ast.For | ast.While | ast.If) and isinstance(function, Function) and function.body[-1] is node:
        is_generator = any(isinstance(part, ast.Yield | ast.YieldFrom) for part in ast.walk(node))
        yield Kind.FORCED, Span.of(node), "yield 0" if is_generator else "return 0"


def _of_decorators(node: ast.stmt) -> Iterator[Edit]:
    for decorator in getattr(node, "decorator_list", ()):
        yield Kind.DROPPED, Span.of(decorator), NO_DECORATOR
        if dotted(decorator).endswith("dataclass"):
            yield Kind.ARGUMENT, Span.of(decorator), f"{dotted(decorator)}(eq=False)"


def with_lost_value(declaration: str, field: str, instead: str) -> str:
    """Return a field's declaration, followed by code that makes every read of that field give `instead`."""
    getter = f"lambda self, name: {instead} if name == {field!r} else object.__getattribute__(self, name)"
    return f"{declaration}{LOSES_A_VALUE}{getter}"


def _is_used_in(file: Source, statement: ast.stmt) -> bool:
    """Whether the file itself needs an import, so that dropping it could only crash."""
    return not bound_by(statement).isdisjoint(file.variables)


def is_yes_or_no(file: Source, statement: ast.stmt, value: ast.expr) -> bool:
    """Whether `statement` returns a computed boolean, to judge by its `value` or by its function's annotation."""
    match value:
        case ast.Constant():
            return False
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name("all" | "any" | "bool" | "isinstance")):
            return True
        case ast.BoolOp(values=values):
            return any(is_yes_or_no(file, statement, operand) for operand in values)
    function = file.function_around(statement)
    return bool(function and function.returns and dotted(function.returns) == "bool")


def _of_parts(file: Source, node: ast.AST) -> Iterator[Edit]:
    """The edits of a node and of all that it holds, but for statements, annotations and the inside of an f-string."""
    yield from _of_expression(file, node)
    yield from _blanking_items(node)
    if isinstance(node, ast.JoinedStr):
        return
    for name, value in ast.iter_fields(node):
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


def _blanking_items(node: ast.AST) -> Iterator[Edit]:
    match node:
        case ast.List(elts=values, ctx=ast.Load()) | ast.Tuple(elts=values, ctx=ast.Load()):
            yield from _blanks(values)
        case ast.Dict(values=values):  # for a test that looks up one key, every coarser mutant is a crash
            yield from ((Kind.FORCED, span, text) for _, span, text in _blanks(values))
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
    if isinstance(call.func, ast.Name) and call.func.id in _OPPOSITES:
        yield Kind.OPERATOR, Span.of(call.func), _OPPOSITES[call.func.id]
        if len(call.args) > 1:  # `max(a, b)` is always `b`
            yield Kind.ONE_SIDED, Span.of(call), f"({file.text(call.args[1])})"
    yield from _blanks(call.args)
    if re.fullmatch(r"re(gex)?\.(compile|match|fullmatch|search)", dotted(call.func)) and call.args:
        yield Kind.TEXT, Span.of(call.args[0]), '"(?s).*"'  # a pattern that matches everything
    for keyword in call.keywords:
        yield Kind.ARGUMENT, Span.of(keyword), NO_KEYWORD
    if call.args and not isinstance(call.args[0], ast.Starred | ast.GeneratorExp):
        yield Kind.ARGUMENT, Span.of(call), f"({file.text(call.args[0])})"  # `abs(x)` becomes `x`
    if isinstance(call.func, ast.Attribute) and dotted(call.func.value) not in ("self", "super", "cls"):
        yield Kind.ARGUMENT, Span.of(call), f"({file.text(call.func.value)})"  # `x.strip()` becomes `x`


def _of_operator(file: Source, left: ast.AST, operator: ast.AST, right: ast.AST) -> Iterator[Edit]:
    for pattern, replacement, kind in _SYMBOLS.get(type(operator), ()):
        if span := _find_between(file, pattern, Span.of(left), Span.of(right)):
            yield kind, span, replacement


def _find_between(file: Source, pattern: str, left: Span, right: Span) -> Span | None:
    """Find an operator between its operands, outside comments. The parser gives no position for it."""
    for number in range(left.end_line, right.line + 1):
        start = left.end_column if number == left.end_line else 0
        end = right.column if number == right.line else None
        code = file.lines[number - 1][start:end].partition(b"#")[0]
        if found := re.search(pattern.encode(), code):
            return Span(number, start + found.start(), number, start + found.end())
    return None
