import ast
import inspect

import pytest

from gatekeeper.mutation import mutants, operators
from gatekeeper.syntax.source import Parser


def mutants_of(text, changed=()):
    file = Parser().parse("m.py", text.encode())
    return [mutant for statement in file.statements for mutant in mutants.of_statement(file, statement, changed)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("return a + b", "return a - b"),
        ("return a < b", "return a <= b"),
        ("return min(a, b)", "return max(a, b)"),
        ("raise KeyError(a)", "raise RuntimeError(a)"),
        ("a.save(force=b)", "a.save(**{})"),
        ("for x in a: yield x", "yield 0"),
    ],
)
def test_each_operator(line, expected):
    assert expected in [mutant.after for mutant in mutants_of(f"def f(a, b):\n    {line}\n")]


@pytest.mark.parametrize(
    ("field", "looser"),
    [
        ("street: str", "street: object = None"),
        ("role: Literal['a'] = 'a'", "role: object = 'a'"),
        ("title: Mapped[str]", "title: Mapped[str | None]"),
    ],
)
def test_a_field_is_loosened_only_where_a_base_class_may_enforce_it(field, looser):
    assert looser in [mutant.after for mutant in mutants_of(f"class A(Base):\n    {field}\n")]
    assert looser not in [mutant.after for mutant in mutants_of(f"class A:\n    {field}\n")]


def test_a_mixin_is_left_out():
    assert "class A(*(), View):" in [mutant.after for mutant in mutants_of("class A(Login, View):\n    pass\n")]


def test_every_mutant_of_a_real_module_parses_and_keeps_its_length():
    text = inspect.getsource(mutants)
    found = mutants_of(text)
    assert {mutant.kind for mutant in found} >= {operators.Kind.RESULT, operators.Kind.CONDITION}
    for mutant in found[::5]:
        ast.parse(mutant.data)
        assert mutant.data.count(b"\n") == text.count("\n"), mutant


def test_only_a_mutant_inside_a_function_can_be_swapped_in():
    assert {mutant.line: bool(mutant.swap) for mutant in mutants_of("A = 1\ndef f():\n    return 2\n")} == {
        1: False,
        3: True,
    }


def test_a_mutant_that_loses_its_super_call_still_fits_the_live_method():
    text = "class A(dict):\n\tdef size(self):\n\t\treturn super().__len__()"
    live, swapped = {}, {}
    exec(text, live)
    exec(next(m for m in mutants_of(text) if m.after == "return None").swap["text"], swapped)
    live["A"].size.__code__ = swapped["A"].size.__code__
    assert live["A"]().size() is None


def test_an_import_is_dropped_only_where_the_file_passes_it_on():
    assert [mutant.before for mutant in mutants_of("import os\nfrom a import b\nos.x\n") if mutant.line < 3] == [
        "from a import b"
    ]


def test_a_huge_table_is_sampled_from_its_changed_row_first():
    found = mutants_of("ROWS = [\n" + "    7,\n" * 1000 + "]\n", changed={900})
    assert (len(found), found[0].line) == (mutants.MOST_OF_A_STATEMENT, 900)
