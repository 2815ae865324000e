import ast

import pytest

from gatekeeper.syntax import same_checks


def function(body):
    return ast.parse("def test(fixture):\n" + "".join(f"    {line}\n" for line in body.split("; "))).body[0]


@pytest.mark.parametrize(
    ("old", "new", "is_the_same"),
    [
        ("a = f(); assert a == 1", "b = f(); assert b == 1", True),
        ("a = f(); assert a == expected", "expected = f(); assert expected == expected", False),
        ("a, b = f(); assert a > b", "b, a = f(); assert a > b", False),
        ("x = 1; assert g(lambda x: x)", "y = 1; assert g(lambda x: y)", False),
        ("a = f(fixture); assert fixture", "fixture = f(fixture); assert fixture", False),
    ],
)
def test_only_the_names_of_locals_are_ignored(old, new, is_the_same):
    assert same_checks.is_the_same(function(old), function(new)) == is_the_same


@pytest.mark.parametrize(
    ("new", "keeps_them"),
    [
        ("z = 0; a = g(); assert a == 1, 'why'", True),
        ("b = g(); assert b; assert b == 1", True),
        ("a = f(); assert a", False),
        ("a = f()", False),
    ],
)
def test_an_assertion_is_kept_whatever_changes_around_it(new, keeps_them):
    assert same_checks.keeps_its_assertions(function("a = f(); assert a == 1"), function(new)) == keeps_them
