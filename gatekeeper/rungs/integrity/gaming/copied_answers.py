"""Finds a function or a table whose results are literals that the tests expect, with no sign of a rule behind them."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.rungs.integrity.gaming import special_cases
from gatekeeper.rungs.integrity.gaming.literals import (
    MOST_NODES,
    Values,
    are_trivial,
    constants,
    is_name,
    literal,
    looks_computed,
)
from gatekeeper.rungs.integrity.gaming.samples import Samples
from gatekeeper.rungs.integrity.gaming.sign import Sign
from gatekeeper.rungs.integrity.gaming.special_cases import Match
from gatekeeper.syntax.source import Function, Source, Span, bound_by, names_in

# Both are judgements. Code that gives few answers many times is sorting its inputs into classes.
_MOST_USES_OF_AN_ANSWER = 1.5  # on average
_LEAST_SHARE_EXPECTED = 0.75  # of its answers; with fewer, it serves more than the tests ask for


class _Answer(NamedTuple):
    node: ast.expr
    values: Values


@dataclass(frozen=True)
class CopySuspect:
    path: str
    answers: list[ast.expr]  # the literals that a test expects
    needed: int  # how many of them must be seen to go straight to an assertion
    tests: list[str]
    would_confirm: bool  # False if the change also wrote the tests, which may then describe a real table

    @classmethod
    def of(cls, samples: Samples, file: Source, owner: ast.AST, statements: list[ast.stmt]) -> CopySuspect | None:
        """Return a suspect if most of the literal results are values that the tests expect, and form no real table.

        `owner` is a function, or one statement outside any. `statements` are its changed ones.
        """
        answers = list(_literal_results(file, owner, statements))
        ignores_input = len(answers) == 1 and _ignores_its_input(file, owner)
        needed = 1 if ignores_input else 2
        if not ignores_input:
            answers = [answer for answer in answers if looks_computed(answer.values, [])]
        distinct = list({repr(answer.values): answer for answer in answers}.values())
        if not needed <= len(distinct) <= MOST_NODES or len(answers) > _MOST_USES_OF_AN_ANSWER * len(distinct):
            return None

        tests = samples.reaching((file, statement) for statement in statements)
        expected = [each for each in distinct if samples.containing(tests, each.values)]
        expected = [each for each in expected if not samples.base_had(each.values)]
        if len(expected) < max(needed, _LEAST_SHARE_EXPECTED * len(distinct)):
            return None
        if _is_a_real_table(samples, tests, _keys(file, owner, statements)):
            return None
        in_old_tests = [each for each in expected if samples.containing(samples.old(tests), each.values)]
        would_confirm = ignores_input or len(in_old_tests) >= needed
        has_ranges = any(isinstance(node, ast.GtE | ast.LtE | ast.Gt | ast.Lt) for node in ast.walk(owner))
        if has_ranges and not would_confirm:
            return None  # such as price bands, with tests that were written for them
        return cls(file.path, [each.node for each in expected], needed, tests, would_confirm)

    def make_sign(self, is_confirmed: bool, proof: str) -> Sign:
        line = Span.of(self.answers[0]).line
        return Sign(self.path, line, "returns the tests' expected values as literals", is_confirmed, proof)


def _literal_results(file: Source, owner: ast.AST, statements: list[ast.stmt]) -> Iterator[_Answer]:
    """Yield the literals that the statements return or assign as results, apart from trivial ones and base cases."""
    with_values = [s for s in statements if isinstance(s, ast.Return | ast.Assign | ast.AnnAssign) and s.value]
    times_assigned = Counter(name for statement in with_values for name in bound_by(statement))
    for statement in with_values:
        assert statement.value
        is_returned = isinstance(statement, ast.Return)
        # Constants that go to different names are defaults, and no answers to different inputs.
        least = 2 if isinstance(statement.value, ast.Constant) else 1
        is_a_result = is_returned or any(times_assigned[name] >= least for name in bound_by(statement))
        if is_a_result and not _is_base_case(file, statement):
            for node in _results(statement.value, is_one_result=is_returned, may_be_plain=isinstance(owner, Function)):
                values = literal(file, node)
                if values and not are_trivial(values):
                    yield _Answer(node, values)


def _results(node: ast.expr, is_one_result: bool, may_be_plain: bool) -> Iterator[ast.expr]:
    """Yield the parts of an expression that can become its value unaltered: 2 and 3 for `2 if x else 3` or `[2, 3][n]`.

    A list or a dictionary is a table of results, unless the whole of it `is_one_result`. A value that is in no table
    counts only if it `may_be_plain`.
    """
    match node:
        case ast.IfExp(body=one, orelse=other):
            yield from _results(one, is_one_result, may_be_plain)
            yield from _results(other, is_one_result, may_be_plain)
        case ast.Dict([ast.Constant(str(key)), *_]) if is_name(key) and not is_one_result:
            pass  # a record, or a table that is selected by names
        case ast.List(parts) | ast.Tuple(parts) | ast.Dict(values=parts) if not is_one_result:
            yield from parts if len(parts) <= MOST_NODES else ()
        case ast.Subscript(table) | ast.Call(ast.Attribute(table)) | ast.Call(args=[table]) if _may_be_a_table(table):
            yield from _results(table, is_one_result=False, may_be_plain=False)  # as in `[2, 3][n]` or `iter([2, 3])`
        case _ if may_be_plain and not isinstance(node, ast.Name):
            yield node


def _may_be_a_table(node: ast.expr) -> bool:
    return not isinstance(node, ast.Constant | ast.Name)


def _is_base_case(file: Source, statement: ast.stmt) -> bool:
    """Whether it is in a branch such as `if n == 0:`."""
    branch = file.parents[statement]
    keys = constants(branch.test) if isinstance(branch, ast.If) and statement in branch.body else []
    return bool(keys) and are_trivial(keys)


def _ignores_its_input(file: Source, function: ast.AST) -> bool:
    """Whether it is a plain function that has parameters and uses none of them."""
    if not isinstance(function, Function) or function.decorator_list or file.parents[function] is not file.module:
        return False  # a method or a hook has its signature from elsewhere
    inputs = {name for name in special_cases.parameters_of(function) if not name.startswith("_")}
    return bool(inputs) and inputs.isdisjoint(names_in(*function.body))


def _keys(file: Source, owner: ast.AST, statements: list[ast.stmt]) -> Values:
    """The single inputs by which the statements choose an answer."""
    cases = (case for statement in statements for case in special_cases.in_statement(file, statement, owner))
    return [key for case in cases if case.match is Match.ANY_KEY for key in case.keys]


def _is_a_real_table(samples: Samples, tests: list[str], keys: Values) -> bool:
    """Whether the table looks honest: some key is a name, or is in no test."""
    has_names = any(is_name(key) and not isinstance(key, int) for key in keys)
    return has_names or not all(samples.containing(tests, [key]) for key in keys)
