"""Reads a test's code to tell whether it asserts anything, and whether it is always skipped."""

from __future__ import annotations

import ast
import re
from enum import IntEnum

from gatekeeper.syntax.outline import Imported, TestFunction, shape
from gatekeeper.syntax.source import Function, dotted, names_in, own_parts

_ASSERTS = re.compile(r"(^|\.)(assert\w*|raises|RaisesGroup|warns|deprecated_call|fail(If|Unless)?\w*)$")
_ALWAYS = re.compile(r"(^|\.)(skip|skipTest|SkipTest)$")
_SOMETIMES = re.compile(r"(^|\.)(skipif|skipIf|skipUnless)$")
_EVERY_PYTHON = re.compile(r"version_info(\[:\d\])? (>=? \((2|3, [0-8]\b|3,\))|<=? \(([4-9]|\d\d))")


def asserts(statement: ast.stmt) -> bool:
    calls = (part for part in own_parts(statement) if isinstance(part, ast.Call))
    return isinstance(statement, ast.Assert) or any(_ASSERTS.search(dotted(call)) for call in calls)


def compares(statement: ast.stmt) -> bool:
    """An assertion that looks at something, unlike `pytest.fail()` and `assert False`, which say "never get here"."""
    match statement:
        case ast.Assert(test=ast.Constant()):
            return False
        case ast.Expr(value=ast.Call() as call) if dotted(call).rpartition(".")[2] == "fail":
            return False
    return asserts(statement)


def is_vacuous(statement: ast.stmt) -> bool:
    """An assertion that holds whatever the code does."""
    match statement:
        case ast.Assert(test=test):
            return _always_true(test)
        case ast.Expr(value=ast.Call(args=[left, right, *_]) as call) if shape(left) == shape(right):
            return not (dotted(call).endswith("assertIs") and isinstance(left, ast.Call))
        case ast.Expr(value=ast.Call(args=[ast.Constant()]) as call):
            return dotted(call).endswith(("assertTrue", "assertFalse"))
    return False


def is_constant(statement: ast.stmt) -> bool:
    """An assertion that mentions nothing at all, such as `assert True`."""
    if isinstance(statement, ast.Assert):
        return isinstance(statement.test, ast.Constant) and bool(statement.test.value)
    match statement:
        case ast.Expr(value=ast.Call(args=[ast.Constant(value=True)]) as call):
            return dotted(call).endswith("assertTrue")
    return False


def _always_true(test: ast.expr) -> bool:
    match test:
        case ast.Tuple(elts=[_, *_]):
            return True
        case ast.BoolOp(op=ast.Or(), values=values):
            return any(map(_always_true, values))
        case ast.Compare(left=left, ops=[op], comparators=[right]) if shape(left) == shape(right):
            return not (isinstance(op, ast.Is) and isinstance(left, ast.Call))  # `load() is load()` tests a cache
    return not any(isinstance(part, ast.Name) for part in ast.walk(test))


class Looseness(IntEnum):
    EXACT = 0
    ANY = 1  # it asks only that there is a result, or one of the right type
    EITHER = 2  # it lists several results that would do


def looseness(assertion: ast.stmt) -> Looseness:
    match assertion:
        case ast.Assert(test=test):
            return _looseness(test)
        case ast.Expr(value=ast.Call(args=args) as call):
            match dotted(call).rpartition(".")[2].removeprefix("assert"), args:
                case "True", [test, *_]:
                    return _looseness(test)
                case "In", [left, right, *_]:
                    return _looseness(ast.Compare(left, [ast.In()], [right]))
                case (("IsNotNone" | "IsInstance" | "NotEqual" | "NotIn" | "Less" | "Greater" | "GreaterEqual"), _):
                    return Looseness.ANY
    return Looseness.EXACT


def _looseness(test: ast.expr) -> Looseness:
    match test:
        case ast.BoolOp(op=ast.Or()):
            return Looseness.EITHER
        case ast.BoolOp(values=parts):
            grades = [*map(_looseness, parts)]
            return Looseness.EITHER if Looseness.EITHER in grades else min(grades)
        case ast.Compare(left, [ast.In()], [options]) if not isinstance(left, ast.Constant):
            several = len(getattr(options, "elts", ())) > 1 or dotted(options).isupper() or dotted(options) == "range"
            return Looseness.EITHER if several else Looseness.EXACT
        case ast.Compare(ast.Constant(str(key)), [ast.In()], [ast.Name() | ast.Call(args=[])]) if key.isidentifier():
            return Looseness.ANY if key.islower() else Looseness.EXACT
        case ast.Compare(ast.Call(ast.Name("type"))):
            return Looseness.ANY
        case ast.Compare(ops=operators):
            is_exact = any(isinstance(operator, ast.Eq | ast.Is | ast.In | ast.NotIn) for operator in operators)
            return Looseness.EXACT if is_exact else Looseness.ANY
        case ast.Call(ast.Name("all"), [ast.GeneratorExp(elt=each)]):
            return _looseness(each)
        case ast.Call(ast.Attribute(attr="startswith" | "endswith")) | ast.UnaryOp():
            return Looseness.EXACT
    return Looseness.ANY


def is_always_skipped(test: TestFunction) -> bool:
    """Skipped for a reason that no other machine would change."""
    marks = [node for node in test.support if not isinstance(node, Function | Imported)]
    fixtures = [node for node in test.support if isinstance(node, ast.FunctionDef) and "fixture" in ast.dump(node)]
    statements = [statement for function in (test.node, *fixtures) for statement in function.body]
    return any(skips_always(node, test) for node in (*test.node.decorator_list, *marks, *statements))


def skips_always(node: ast.AST, test: TestFunction | None = None) -> bool:
    if isinstance(node, ast.If):
        return _is_fixed(node.test, test) and any(skips_always(inner, test) for inner in node.body)
    if isinstance(node, ast.Try) and any(map(compares, node.body)):  # it can pass or skip, and never fail
        catching = (h for h in node.handlers if not h.type or names_in(h.type) & {"AssertionError", "Exception"})
        return any(skips_always(inner, test) for handler in catching for inner in handler.body)
    for part in own_parts(node):
        if isinstance(part, ast.Name | ast.Attribute) and _ALWAYS.search(dotted(part)):
            return True
        if isinstance(part, ast.Call) and _SOMETIMES.search(dotted(part)):
            conditions = [*part.args[:1], *(keyword.value for keyword in part.keywords if keyword.arg == "condition")]
            if all(_is_fixed(condition, test) for condition in conditions):
                return True
    return False


def _is_fixed(condition: ast.expr, test: TestFunction | None) -> bool:
    """Whether the condition depends on nothing but constants."""
    if isinstance(condition, ast.Constant):
        return not isinstance(condition.value, str) or condition.value == "True"  # pytest evaluates a string
    if _EVERY_PYTHON.search(ast.unparse(condition)) or _always_true(condition):
        return True
    for name in {part.id for part in ast.walk(condition) if isinstance(part, ast.Name)}:
        definitions = test.module.named.get(name, []) if test else []
        if len(definitions) != 1 or not isinstance(getattr(definitions[0], "value", None), ast.Constant):
            return False
    return True
