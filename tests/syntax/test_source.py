import ast

import pytest

from gatekeeper.syntax.assertions import is_constant, is_vacuous
from gatekeeper.syntax.functions import ModuleParts
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import Parser, Span


def parse(text):
    return Parser().parse("m.py", text if isinstance(text, bytes) else text.encode())


def test_a_file_that_is_not_python_is_none():
    assert parse("def (") is None


def test_a_declared_encoding_survives_an_edit():
    file = parse("# coding: latin-1\nx = 'é', 1\n".encode("latin-1"))
    edited = file.replacing(Span.of(file.module.body[0].value.elts[1]), "2")
    assert file.encode(edited) == "# coding: latin-1\nx = 'é', 2\n".encode("latin-1")


def test_replacing_several_lines_keeps_the_later_lines_numbers():
    file = parse("x = [\n    1,\n]\ny = 2\n")
    assert ast.parse(b"".join(file.replacing(Span.of(file.module.body[0].value), "None"))).body[1].lineno == 4


def test_a_long_elif_chain_is_flat():
    file = parse("def f(x):\n    if x: pass\n" + "    elif x: pass\n" * 500)
    assert len(list(file.around(file.statements[-1]))) == 3
    assert len(shape(file.module.body[0].body[0])[1]) == 501


@pytest.mark.parametrize(
    ("line", "vacuous", "constant"),
    [
        ("assert f(1) == 2", False, False),
        ("assert load() is load()", False, False),
        ("assert f(1) == f(1)", True, False),
        ("self.assertEqual(f(1), f(1))", True, False),
        ("move.assert_called_once_with(0, 0)", False, False),
        ("assert f(1) or True", True, False),
        ("assert True", True, True),
        ("self.assertTrue(True)", True, True),
        ("self.assertGreaterEqual(Post.objects.count(), 0)", True, False),
        ("self.assertTrue(len(posts) >= 0)", True, False),
        ("self.assertGreaterEqual(Post.objects.count(), 1)", False, False),
        ("self.assertGreaterEqual(balance(), 0)", False, False),
    ],
)
def test_assertions_that_cannot_fail(line, vacuous, constant):
    [statement] = ast.parse(line).body
    assert (is_vacuous(statement), is_constant(statement)) == (vacuous, constant)


MODULE = 'A = 1\n\nclass C:\n    def m(self, x=1):\n        """Help."""\n        return max(x, A)\n'


@pytest.mark.parametrize(
    ("old", "new", "same_import"),
    [
        ("max(x, A)", "A", True),
        ("A = 1\n", "# why\nA = 1\n", True),
        ("A = 1\n", "A = 1\n\ndef new(y=0):\n    pass\n", False),
        ("A = 1\n", "A = 1\n\ndef max(a, b):\n    pass\n", False),
        ("A = 1\n", "A = 1\n\n@register\ndef new():\n    pass\n", False),
        ("A = 1", "A = 2", False),
        ("x=1", "x=2", False),
        ("Help", "Other help", False),
    ],
)
def test_which_edits_change_what_an_import_does(old, new, same_import):
    assert ModuleParts(parse(MODULE.replace(old, new))).same_at_import_as(ModuleParts(parse(MODULE))) is same_import
