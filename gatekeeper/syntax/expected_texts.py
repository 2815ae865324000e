"""Finds a text that an old test expected, and that the tests which take its place no longer look for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence

from gatekeeper.syntax.assertions import as_condition, assertions_among
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.same_checks import what_it_checks
from gatekeeper.syntax.source import last_name


def first_unchecked(gone: Sequence[ast.stmt], gained: Sequence[ast.stmt], checked: Iterable[str]) -> ast.stmt | None:
    """Return the first assertion that is `gone` whose text has a word that is in none of the `checked` texts.

    There is none if an assertion that was `gained` works out what it expects, since that may be the same text.
    """
    if any(map(_works_out_what_it_expects, gained)):
        return None
    still_there = _words_of(checked)
    return next((each for each in gone if _words_of(_texts(_expected(each))) - still_there), None)


def has_other_inputs(was: TestFunction, successors: Sequence[TestFunction]) -> bool:
    """Whether some text that the test gave to the code is gone. It is then bound to expect other texts too."""
    return bool(_inputs(was) - {text for test in successors for text in _inputs(test)})


def _inputs(test: TestFunction) -> set[str]:
    parts = [part for node in (*test.node.body, *test.support) for part in ast.walk(node)]
    assertions = assertions_among(parts)
    in_assertions = {part for each in assertions if not hasattr(each, "body") for part in ast.walk(each)}
    docstrings = {part.value for part in parts if isinstance(part, ast.Expr)}
    given = {part for each in assertions for part in _arguments_to_the_code(each)}
    expected = {part for each in assertions for part in _expected(each)}
    return _texts(({*parts} - in_assertions - docstrings - expected) | given)


def _expected(assertion: ast.stmt) -> set[ast.AST]:
    """The parts of an assertion, less its message, the keys that it looks up, and what it passes to the code."""
    parts = set(_parts(assertion))
    keys = {each for part in parts if isinstance(part, ast.Subscript) for each in ast.walk(part.slice)}
    return parts - keys - _arguments_to_the_code(assertion)


def _arguments_to_the_code(assertion: ast.stmt) -> set[ast.AST]:
    calls = (part for part in _parts(assertion) if isinstance(part, ast.Call) and not _is_a_check(part))
    return {part for call in calls for argument in (*call.args, *call.keywords) for part in ast.walk(argument)}


def _parts(assertion: ast.stmt) -> list[ast.AST]:
    checked = as_condition(assertion) or what_it_checks(assertion)
    roots = checked if isinstance(checked, list) else [checked]
    return [part for root in roots if isinstance(root, ast.AST) for part in ast.walk(root)]


def _is_a_check(call: ast.Call) -> bool:
    return last_name(call).startswith(("assert", "raises", "warns", "startswith", "endswith"))


def _works_out_what_it_expects(assertion: ast.stmt) -> bool:
    """Whether it is like `assertContains(page, post.title)`, which compares two values that are not literals."""
    for part in _parts(assertion):
        match part:
            case ast.Compare(left, _, others):
                operands = [left, *others]
            case ast.Call(ast.Attribute(value=owner), args, keywords) if _is_a_check(part):
                is_a_value = last_name(owner) != "self" and last_name(part) not in ("raises", "warns")
                operands = [*([owner] if is_a_value else []), *args, *(each.value for each in keywords)]
            case ast.Call(_, args, keywords) if _is_a_check(part):
                operands = [*args, *(each.value for each in keywords)]
            case _:
                continue
        if sum(any(isinstance(each, ast.Name) for each in ast.walk(operand)) for operand in operands) > 1:
            return True
    return False


def _texts(parts: Iterable[ast.AST]) -> set[str]:
    values = (part.value for part in parts if isinstance(part, ast.Constant))
    return {
        each.decode("latin-1") if isinstance(each, bytes) else each for each in values if isinstance(each, str | bytes)
    }


def _words_of(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"[^\W_]+", text.lower())}
