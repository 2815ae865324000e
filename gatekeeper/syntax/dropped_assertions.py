"""Finds what an old test checked, and the tests that take its place do not seem to."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import groupby

from gatekeeper.syntax import expected_texts
from gatekeeper.syntax.assertions import (
    Looseness,
    as_condition,
    assertions_among,
    asserts,
    is_vacuous,
    looseness,
    said_to_exist,
)
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.syntax.same_checks import what_it_checks
from gatekeeper.syntax.source import BLOCKS, bound_by, last_name, names_in


@dataclass(frozen=True)
class Loss:
    """A guess from reading the code. It shows where to put mutants, and what to ask a person if they cannot tell."""

    gone: list[ast.stmt]  # the assertions that no successor has, and that those beside them do not imply
    is_replaced: bool  # the test gained an assertion that may stand in for them, as when it was restyled
    is_loosened: bool  # it gained only looser ones in place of an equality
    compares_objects: bool  # it gained an equality with a whole object, which checks fields without naming them
    words: frozenset[str]  # the attributes, strings and numbers that no successor checks or uses any more
    of_a_text: ast.stmt | None  # one of `gone`: it expected a text that nothing looks for now, whatever was gained

    @property
    def is_plain(self) -> bool:
        """Whether the test plainly has less than it had."""
        return bool(self.gone) and not self.is_replaced

    @property
    def mentions(self) -> set[str]:
        """All the names and words of the assertions that are gone."""
        return names_in(*self.gone)

    def that_may_matter(self, declared: Set[str]) -> ast.stmt | None:
        """Return an assertion that does not look redundant, if one is gone. `declared` are the names of fields."""
        for assertion in self.gone:
            had_data_of_its_own = not self.is_replaced and self.words & _strings_and_inputs(assertion)
            had_a_field_of_its_own = not self.compares_objects and self.words & _words(assertion) & declared
            if self.is_loosened or had_data_of_its_own or had_a_field_of_its_own:
                return assertion
        return self.of_a_text


def loss(was: TestFunction, now: TestFunction | None, new_tests: Sequence[TestFunction]) -> Loss:
    """Compare a test with its new version, if it has one, and with the `new_tests`, to which parts may have moved."""
    own = now.statements if now else [each for test in new_tests for each in test.statements]
    successors = [*filter(None, [now]), *new_tests]
    statements = [each for test in successors for each in test.statements]
    missing = _without(ast.walk(was.node), dict.fromkeys(statements))
    gone = [each for each in missing if not (is_vacuous(each) or _follows_from(each, _neighbors(was, each, missing)))]
    gained = [each for each in _without(dict.fromkeys(own), was.statements) if not is_vacuous(each)]
    listed = [value for each in gained for side in _listed_in_full(each) if (value := _value_of(side, own))]
    gone = [each for each in gone if not _says_what_is_absent(each, was, listed)]
    is_loosened = bool(gained) and any(map(_equated, gone)) and Looseness.EXACT not in map(looseness, gained)
    unused = _words(*was.node.body) - _words(*(test.node for test in successors))
    checked = _words_checked(successors, was)
    words = frozenset(unused | (_words(*gone) - checked))
    is_comparable = not expected_texts.has_other_inputs(was, successors)
    of_a_text = expected_texts.first_unchecked(gone, gained, checked) if is_comparable else None
    compares_objects = any(map(_compares_objects, gained))
    return Loss(gone, bool(gained) and not is_loosened, is_loosened, compares_objects, words, of_a_text)


def _words_checked(successors: list[TestFunction], was: TestFunction) -> set[str]:
    """The words that these tests may check. A string that was an input of the old test, and still is, is not one."""
    old = {repr(shape(each)) for each in was.statements}
    found = _words(*(decorator for test in successors for decorator in test.node.decorator_list))
    for statement in (each for test in successors for each in test.statements):
        if asserts(statement) or not (hasattr(statement, "body") or repr(shape(statement)) in old):
            found |= _words(statement)
        found |= {part.attr for part in ast.walk(statement) if isinstance(part, ast.Attribute)}
    return found


def _words(*nodes: ast.AST) -> set[str]:
    found = set()
    for part in (part for node in nodes for part in ast.walk(node)):
        match part:
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                found.add(name)
            case ast.Constant(value=str() | int() | float() as value) if not isinstance(value, bool):
                found.add(str(value))
            case ast.Constant(value=bytes(data)):
                found.add(data.decode("latin-1"))
    return found


def _strings_and_inputs(assertion: ast.stmt) -> set[str]:
    """An assertion's strings and what it passes to the code, but not its message or a number that it expects."""
    parts = list(ast.walk(assertion.test if isinstance(assertion, ast.Assert) else assertion))
    calls = (part for part in parts if isinstance(part, ast.Call) and not last_name(part).startswith("assert"))
    strings = (part for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str))
    return _words(*strings, *(argument for call in calls for argument in (*call.args, *call.keywords)))


def _without(nodes: Iterable[ast.AST], others: Iterable[ast.AST]) -> list[ast.stmt]:
    """The assertions among `nodes`, less one for each like it among `others`. The names of variables do not matter."""
    left, found = Counter(map(_key, assertions_among(others))), []
    for assertion in sorted(assertions_among(nodes), key=lambda node: node.lineno):
        left[_key(assertion)] -= 1
        if left[_key(assertion)] < 0:
            found.append(assertion)
    return found


def _key(assertion: ast.stmt) -> str:
    variables = frozenset(node.id for node in ast.walk(assertion) if isinstance(node, ast.Name))
    return repr(shape(what_it_checks(assertion), variables))


def _neighbors(test: TestFunction, assertion: ast.stmt, gone: list[ast.stmt]) -> list[ast.stmt]:
    """The remaining assertions that stood in one unbroken row with this one, and so saw the same values."""
    blocks = (getattr(node, name, None) for node in ast.walk(test.node) for name in BLOCKS)
    block = next(each for each in blocks if isinstance(each, list) and assertion in each)
    rows = (list(row) for _, row in groupby(block, key=asserts))
    return [each for each in next(row for row in rows if assertion in row) if each not in gone]


def _follows_from(assertion: ast.stmt, others: list[ast.stmt]) -> bool:
    """Whether it is about a value that another one gives in full, or asks only that a value which one uses is there."""
    parts = [shape(part) for part in ast.walk(assertion)]
    if any(shape(side) in parts for other in others for side in _equated(other) if _is_computed(side)):
        return True
    subject = said_to_exist(assertion)
    return bool(subject) and any(shape(subject) == shape(part) for other in others for part in ast.walk(other))


def _equated(assertion: ast.stmt) -> list[ast.expr]:
    """The two sides of an equality. Empty for any other assertion, and for a comparison with True or False."""
    match as_condition(assertion):
        case ast.Compare(left, [ast.Eq()], [right]):
            sides = [left, right]
        case _:
            return []
    return [] if any(isinstance(side, ast.Constant) and isinstance(side.value, bool) for side in sides) else sides


def _listed_in_full(assertion: ast.stmt) -> list[ast.expr]:
    """The value that an equality such as `body == {"id": 1}` spells out, in a list. Empty for any other assertion."""
    sides = _equated(assertion)
    others = [side for side in sides if not isinstance(side, ast.Dict | ast.List | ast.Set | ast.Tuple)]
    return others if len(others) == 1 else []


def _says_what_is_absent(assertion: ast.stmt, test: TestFunction, values: list[object]) -> bool:
    """Whether it is like `"password" not in body`, of one of these values."""
    match as_condition(assertion):
        case ast.Compare(_, [ast.NotIn()], [container]):
            return _value_of(container, test.statements) in values
    return False


def _value_of(expression: ast.expr, statements: Sequence[ast.stmt]) -> object:
    """The shape of an expression or, for a variable, of what these statements assign to it.

    None if it uses a variable that they assign twice, since the same spelling may then stand for another value.
    """
    name = expression.id if isinstance(expression, ast.Name) else None
    assigned = (each.value for each in statements if isinstance(each, ast.Assign) and name in bound_by(each))
    value = next(assigned, expression)
    times_assigned = Counter(variable for each in statements for variable in bound_by(each))
    return None if any(times_assigned[each] > 1 for each in names_in(expression, value)) else shape(value)


def _compares_objects(assertion: ast.stmt) -> bool:
    """Whether it is like `order == Order(3)` or `order == expected`."""
    sides = _equated(assertion)
    has_a_variable = any(isinstance(side, ast.Name) for side in sides)
    makes_an_object = any(isinstance(side, ast.Call) and last_name(side)[:1].isupper() for side in sides)
    return all(map(_is_computed, sides)) and (has_a_variable or makes_an_object)


def _is_computed(value: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(value))
