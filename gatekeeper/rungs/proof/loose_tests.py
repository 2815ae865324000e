"""Finds new tests that accept either answer, or any answer, from a changed function whose decision nothing checks."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gatekeeper.core.text import one_line
from gatekeeper.mutation import mutants
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind, is_yes_or_no
from gatekeeper.mutation.outcomes import rerun_with
from gatekeeper.mutation.planting import Fate
from gatekeeper.mutation.survivors import MOST_TEST_FUNCTIONS
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.syntax.assertions import Looseness, assertions_among, looseness
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.syntax.source import Function, Span, bound_by, names_in, own_parts
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.reuse import EarlierResults

_MOST_DECISIONS = 4  # for one test; each costs a run of all the tests that reach it
_MOST_QUOTED = 80  # characters of an assertion


class _Decision(NamedTuple):
    function: Function
    inverted: Mutant
    tests: list[str]  # all that execute it


def findings(changed: ChangedCode, executor: Executor, earlier: EarlierResults) -> dict[str, Finding]:
    """Return, by test id, a finding for each loose test.

    It is reported only if every test still passes with a decision of its function inverted, and only once for a
    function.
    """
    found: dict[str, Finding] = {}
    reported: set[Function] = set()
    for test_id, test in changed.new_tests.items():
        assertion = _loose_assertion(test)
        if assertion is None:
            continue
        for decision in islice(_decisions_reached(changed, test_id, test), _MOST_DECISIONS):
            if decision.function not in reported and _survives_inversion(changed, decision, executor, earlier):
                reported.add(decision.function)
                found[test_id] = _finding(test_id, test, assertion, decision)
                break
    return found


def _finding(test_id: str, test: TestFunction, assertion: ast.stmt, decision: _Decision) -> Finding:
    function, mutant = decision.function.name, decision.inverted
    message = (
        f"{test_id} checks only `{one_line(ast.unparse(assertion), _MOST_QUOTED)}`, and every test still passes "
        f"with the decision of `{function}` inverted ({mutant.path}:{mutant.line})"
    )
    fix = f"assert the exact result of `{function}` for one input on each side of that decision"
    return finding("proof/accepts-any-answer", message, test.path, test.line, fix=fix, detail=mutant.diff)


def _loose_assertion(test: TestFunction) -> ast.stmt | None:
    """Return the assertion that makes the test loose, if any.

    That is one which accepts several answers, such as `assert x in (1, 2)`. Or it is the first, if all of them only ask
    that there is an answer.
    """
    helpers = [node for node in test.support if isinstance(node, Function) and not node.decorator_list]
    parts = (part for node in (test.node, *helpers) for part in ast.walk(node))
    assertions = assertions_among(parts)
    grades = list(map(looseness, assertions))
    if Looseness.EITHER in grades:
        return assertions[grades.index(Looseness.EITHER)]
    return assertions[0] if set(grades) == {Looseness.ANY} else None


def _decisions_reached(changed: ChangedCode, test_id: str, test: TestFunction) -> Iterator[_Decision]:
    """Yield the changed decisions that the test executes, each with a mutant that inverts it.

    Only the functions that the test names are searched. If it names none, as when it requests a URL, all that it runs
    are.
    """
    reached = [each for each in changed.functions if test_id in changed.reaching(each.file, each.statements)]
    named = [each for each in reached if each.node.name in test.names]
    for function in named or reached:
        if changed.sharded and not changed.is_new(function):
            continue  # another shard's old tests may notice
        for statement in function.statements:
            tests = changed.reaching(function.file, [statement])
            if test_id not in tests or len(tests) > MOST_TEST_FUNCTIONS:
                continue
            for condition in _deciding_conditions(function, statement):
                text = f"not ({function.file.text(condition)})"
                inverted = mutants.make(function.file, Span.of(condition), text, Kind.CONDITION, function.node)
                yield _Decision(function.node, inverted, tests)


def _deciding_conditions(function: ChangedFunction, statement: ast.stmt) -> Iterator[ast.expr]:
    """The conditions of a statement that choose between the function's results."""
    returns = [node for node in ast.walk(function.node) if isinstance(node, ast.Return) and node.value]
    returned_as_is = {node.value.id for node in returns if isinstance(node.value, ast.Name)}
    assigned = bound_by(statement) if isinstance(statement, ast.Assign) else set()
    if statement in returns or assigned & returned_as_is:  # `return a if condition else b`
        yield from (part.test for part in own_parts(statement) if isinstance(part, ast.IfExp))
    if statement in returns or assigned & names_in(*returns):  # `return [x for x in items if condition]`
        yield from (test for part in own_parts(statement) if isinstance(part, ast.comprehension) for test in part.ifs)
    match statement:
        case ast.Return(value=ast.expr() as value) if is_yes_or_no(function.file, statement, value):
            yield value
        case ast.If(test=condition, body=[*_, ast.Return(value=ast.expr()) as last]):
            # As in `if not items: return items`, where the other way may well give the same.
            is_a_shortcut = len(statement.body) == 1 and names_in(last) and names_in(last) <= names_in(condition)
            if not is_a_shortcut and any(shape(other) != shape(last) for other in returns):
                yield condition
        case ast.If(test=condition, body=[ast.Assign() as only], orelse=[_, *_]) if bound_by(only) & returned_as_is:
            yield condition


def _survives_inversion(changed: ChangedCode, decision: _Decision, executor: Executor, earlier: EarlierResults) -> bool:
    """Run the tests with the decision inverted, unless an earlier check did. Return whether they all still pass."""
    collection, mutant, tests = changed.collection, decision.inverted, decision.tests
    if changed.sharded:  # another shard's new test may reach it too
        tests = sorted({*tests, *filter(collection.is_touched, collection.cases)})
    elif (known := earlier.get(mutant.identity, *tests)) is not None:
        return bool(known)
    survived = rerun_with(executor, changed.head, collection.run, mutant, tests).fate is Fate.SURVIVED
    earlier.put(survived, mutant.identity, *tests)
    return survived
