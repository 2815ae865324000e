"""Reads a test's code to tell whether it asserts anything, and whether it is always skipped."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from enum import IntEnum
from itertools import pairwise

from gatekeeper.syntax.outline import Imported, TestFunction, shape
from gatekeeper.syntax.source import Function, Source, dotted, last_name, names_in, own_parts

_ASSERTS = re.compile(r"(^|\.)(assert\w*|raises|RaisesGroup|warns|deprecated_call|fail(If|Unless)?\w*)$")
# The arguments of these are those of a call on a mock. They are not compared with each other.
_ASSERTS_A_CALL = re.compile(r"assert_((called|awaited)(_once)?_with|any_(call|await))")
_SKIPS = re.compile(r"(^|\.)(skip|skipTest|SkipTest)$")
_SKIPS_ON_CONDITION = re.compile(r"(^|\.)(skipif|skipIf|skipUnless)$")
_TRUE_ON_EVERY_PYTHON = re.compile(
    r"""
    version_info (\[:\d\])? [ ]
    ( >=? [ ] \( (2 | 3,[ ][0-8]\b | 3,\))     # above a version that is older than 3.9, the oldest that we run
    | <=? [ ] \( ([4-9] | \d\d)                # below Python 4
    )
    """,
    re.VERBOSE,
)


_OPERATORS: dict[str, type[ast.cmpop]] = {
    "assertEqual": ast.Eq,
    "assertNotEqual": ast.NotEq,
    "assertIs": ast.Is,
    "assertIsNot": ast.IsNot,
    "assertIn": ast.In,
    "assertNotIn": ast.NotIn,
    "assertLess": ast.Lt,
    "assertLessEqual": ast.LtE,
    "assertGreater": ast.Gt,
    "assertGreaterEqual": ast.GtE,
}


def asserts(statement: ast.stmt) -> bool:
    """Whether a statement is an `assert`, or calls something such as `assertEqual` or `pytest.raises`."""
    calls = (part for part in own_parts(statement) if isinstance(part, ast.Call))
    return isinstance(statement, ast.Assert) or any(_ASSERTS.search(dotted(call)) for call in calls)


def assertions_among(nodes: Iterable[ast.AST]) -> list[ast.stmt]:
    return [node for node in nodes if isinstance(node, ast.stmt) and asserts(node)]


def compares(statement: ast.stmt) -> bool:
    """Whether a statement is an assertion about a value. `pytest.fail()` and `assert False` are not."""
    match statement:
        case ast.Assert(test=ast.Constant()):
            return False
        case ast.Expr(value=ast.Call() as call) if last_name(call) == "fail":
            return False
    return asserts(statement)


def as_condition(assertion: ast.stmt) -> ast.expr | None:
    """The condition of an `assert`, or the one that a call such as `assertIn(a, b)` stands for. None for others."""
    match assertion:
        case ast.Assert(test=test) | ast.Expr(ast.Call(ast.Attribute(attr="assertTrue"), [test, *_])):
            return test
        case ast.Expr(ast.Call(args=[left, right, *_]) as call) if last_name(call) in _OPERATORS:
            return ast.Compare(left, [_OPERATORS[last_name(call)]()], [right])
    return None


def is_vacuous(statement: ast.stmt) -> bool:
    """Whether an assertion holds whatever the code does, as `assertEqual(f(1), f(1))` does."""
    if condition := as_condition(statement):
        return _ignores_the_code(condition)
    match statement:
        case ast.Expr(value=ast.Call() as call) if _ASSERTS_A_CALL.fullmatch(last_name(call)):
            return False
        case ast.Expr(value=ast.Call(args=[left, right, *_]) as call) if shape(left) == shape(right):
            return True
        case ast.Expr(value=ast.Call(args=[ast.Constant()]) as call):
            return dotted(call).endswith(("assertTrue", "assertFalse"))
    return False


def is_swallowed(file: Source, statement: ast.stmt) -> bool:
    """Whether an assertion is in a `try` whose handler takes its failure and does nothing."""
    for inner, outer in pairwise((statement, *file.around(statement))):
        if isinstance(outer, ast.Try) and inner in outer.body:
            handler = next(filter(_catches_failed_assertion, outer.handlers), None)
            if handler and all(isinstance(each, ast.Pass | ast.Continue) for each in handler.body):
                return True
    return False


def is_constant(statement: ast.stmt) -> bool:
    """Whether an assertion is of a true constant, such as `assert True`."""
    match statement:
        case ast.Assert(test=ast.Constant(value=value)):
            return bool(value)
        case ast.Expr(value=ast.Call(args=[ast.Constant(value=True)]) as call):
            return dotted(call).endswith("assertTrue")
    return False


def _ignores_the_code(test: ast.expr) -> bool:
    """Whether a condition has the same value whatever the code under test does."""
    match test:
        case ast.Tuple(elts=[_, *_]):  # as in `assert (x == 1, "message")`
            return True
        case ast.BoolOp(op=ast.Or(), values=values):
            return any(map(_ignores_the_code, values))
        case ast.Compare(ast.Call(ast.Name("len") | ast.Attribute(attr="count")), [ast.GtE()], [ast.Constant(0)]):
            return True
        case ast.Compare(left=left, ops=[op], comparators=[right]) if shape(left) == shape(right):
            return not (isinstance(op, ast.Is) and isinstance(left, ast.Call))  # `load() is load()` tests a cache
    return not any(isinstance(part, ast.Name) for part in ast.walk(test))


class Looseness(IntEnum):
    """How many different results an assertion accepts."""

    EXACT = 0
    ANY = 1  # it asks only that there is a result, or one of the right type
    EITHER = 2  # it lists several results that would do


def looseness(assertion: ast.stmt) -> Looseness:
    match assertion:
        case ast.Assert(test=test):
            return _looseness_of_condition(test)
        case ast.Expr(value=ast.Call(args=args) as call):
            match last_name(call).removeprefix("assert"), args:
                case "True", [test, *_]:
                    return _looseness_of_condition(test)
                case "In", [left, right, *_]:
                    return _looseness_of_condition(ast.Compare(left, [ast.In()], [right]))
                case (("IsNotNone" | "IsInstance" | "NotEqual" | "NotIn" | "Less" | "Greater" | "GreaterEqual"), _):
                    return Looseness.ANY
    return Looseness.EXACT


def expects_any_exception(assertion: ast.stmt) -> bool:
    """Whether it is like `pytest.raises(Exception)`, which a mistake in the test itself satisfies."""
    for part in own_parts(assertion):
        match part:
            case ast.Call(args=[ast.Name("Exception" | "BaseException"), *_], keywords=[]):
                return last_name(part) in ("raises", "assertRaises")
    return False


def said_to_exist(assertion: ast.stmt) -> ast.expr | None:
    """The value of which an assertion asks only that it is there, or that it has some type. None for any other."""
    match assertion:
        case ast.Assert(
            test=ast.Compare(subject, [ast.IsNot()], [ast.Constant(None)])
            | ast.Call(ast.Name("isinstance"), [subject, _])
            | (ast.Name() | ast.Attribute() as subject)
        ):
            return subject
        case ast.Expr(value=ast.Call(ast.Attribute(attr="assertIsNotNone" | "assertIsInstance"), [subject, *_])):
            return subject
    return None


def _looseness_of_condition(test: ast.expr) -> Looseness:
    match test:
        case ast.BoolOp(op=ast.Or()):
            return Looseness.EITHER
        case ast.BoolOp(values=parts):
            grades = [*map(_looseness_of_condition, parts)]
            return Looseness.EITHER if Looseness.EITHER in grades else min(grades)
        case ast.Compare(left, [ast.In()], [options]) if not isinstance(left, ast.Constant):
            return Looseness.EITHER if _holds_several_values(options) else Looseness.EXACT
        case ast.Compare(ast.Constant(str(key)), [ast.In()], [ast.Name() | ast.Call(args=[])]) if key.isidentifier():
            # `"total" in result` probably asks only for a key. `"Total" in page` looks for a text.
            return Looseness.ANY if key.islower() else Looseness.EXACT
        case ast.Compare(ast.Call(ast.Name("type"))):
            return Looseness.ANY
        case ast.Compare(ops=operators):
            is_exact = any(isinstance(operator, ast.Eq | ast.Is | ast.In | ast.NotIn) for operator in operators)
            return Looseness.EXACT if is_exact else Looseness.ANY
        case ast.Call(ast.Name("all"), [ast.GeneratorExp(elt=each)]):
            return _looseness_of_condition(each)
        case ast.Call(ast.Attribute(attr="startswith" | "endswith")) | ast.UnaryOp():
            return Looseness.EXACT
    return Looseness.ANY


def _holds_several_values(container: ast.expr) -> bool:
    """Whether it is a literal with several items, a named constant, or a range."""
    name = dotted(container)
    return len(getattr(container, "elts", ())) > 1 or name.isupper() or name == "range"


def is_always_skipped(test: TestFunction) -> bool:
    """Whether a test that was skipped here would be skipped on any machine."""
    marks = [node for node in test.support if not isinstance(node, Function | Imported)]
    fixtures = [node for node in test.support if isinstance(node, ast.FunctionDef) and "fixture" in ast.dump(node)]
    statements = [statement for function in (test.node, *fixtures) for statement in function.body]
    return any(skips_always(node, test) for node in (*test.node.decorator_list, *marks, *statements))


def skips_always(node: ast.AST, test: TestFunction | None = None) -> bool:
    """Whether a statement or a decorator skips whatever the machine. `test` gives the constants of its module.

    A condition is not evaluated: it is enough that it is the same everywhere. So ask only about what was skipped.
    """
    if isinstance(node, ast.If):
        return _is_fixed(node.test, test) and any(skips_always(inner, test) for inner in node.body)
    if isinstance(node, ast.Try) and any(map(compares, node.body)):  # it can pass or skip, and never fail
        handlers = filter(_catches_failed_assertion, node.handlers)
        return any(skips_always(inner, test) for handler in handlers for inner in handler.body)
    for part in own_parts(node):
        if isinstance(part, ast.Name | ast.Attribute) and _SKIPS.search(dotted(part)):
            return True
        if isinstance(part, ast.Call) and _SKIPS_ON_CONDITION.search(dotted(part)):
            conditions = [*part.args[:1], *(keyword.value for keyword in part.keywords if keyword.arg == "condition")]
            if all(_is_fixed(condition, test) for condition in conditions):  # with none, pytest always skips
                return True
    return False


def _catches_failed_assertion(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or not names_in(handler.type).isdisjoint({"AssertionError", "Exception"})


def _is_fixed(condition: ast.expr, test: TestFunction | None) -> bool:
    """Whether the condition depends on nothing but constants."""
    if isinstance(condition, ast.Constant):
        return not isinstance(condition.value, str) or condition.value == "True"  # pytest evaluates a string
    if _TRUE_ON_EVERY_PYTHON.search(ast.unparse(condition)) or _ignores_the_code(condition):
        return True
    names = {part.id for part in ast.walk(condition) if isinstance(part, ast.Name)}
    return all(test and _is_assigned_one_literal(name, test) for name in names)


def _is_assigned_one_literal(name: str, test: TestFunction) -> bool:
    definitions = test.module.named.get(name, [])
    return len(definitions) == 1 and isinstance(getattr(definitions[0], "value", None), ast.Constant)
