"""Finds new tests that accept either answer, or any answer, from a changed function whose decision nothing checks."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gatekeeper.core.text import one_line
from gatekeeper.mutation import mutants
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind, is_yes_or_no
from gatekeeper.mutation.survivors import MOST_FUNCTIONS, survives
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.syntax.assertions import Looseness, asserts, looseness
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.syntax.source import Function, Span, bound_by, names_in, own_parts

_MOST_DECISIONS = 4  # for one test


def findings(changed: ChangedCode) -> Iterator[tuple[str, Finding]]:
    """By test, and one for each function."""
    reported: set[Function] = set()
    for name, test in changed.new_tests.items():
        if not (assertion := _loose_assertion(test)):
            continue
        for function, mutant, tests in list(_decisions_reached(changed, name, test))[:_MOST_DECISIONS]:
            if function.node not in reported and _goes_unnoticed(changed, mutant, tests):
                reported.add(function.node)
                said = one_line(ast.unparse(assertion), 80)
                message = (
                    f"{name} checks only `{said}`, and every test still passes with the decision of "
                    f"`{function.node.name}` inverted ({mutant.path}:{mutant.line})"
                )
                fix = f"assert the exact result of `{function.node.name}` for one input on each side of that decision"
                place = (test.path, test.line)
                yield name, finding("proof/accepts-any-answer", message, *place, fix=fix, detail=mutant.diff)
                break


def _loose_assertion(test: TestFunction) -> ast.stmt | None:
    """One that lists several answers, or the first of them if none asks for more than that there is an answer."""
    helpers = [node for node in test.support if isinstance(node, Function) and not node.decorator_list]
    parts = (part for node in (test.node, *helpers) for part in ast.walk(node))
    graded = [(part, looseness(part)) for part in parts if isinstance(part, ast.stmt) and asserts(part)]
    either = next((statement for statement, grade in graded if grade is Looseness.EITHER), None)
    return either or (graded[0][0] if graded and all(grade is Looseness.ANY for _, grade in graded) else None)


def _decisions_reached(
    changed: ChangedCode, name: str, test: TestFunction
) -> Iterator[tuple[ChangedFunction, Mutant, list[str]]]:
    """In the functions that the test names. If it names none, as when it asks for a URL, in all that it runs."""
    reached = [each for each in changed.functions if name in changed.reaching(each.file, each.statements)]
    for function in [each for each in reached if each.node.name in test.names] or reached:
        if changed.context.options.shard and not changed.is_new(function):
            continue  # another shard's old tests may notice
        for statement in function.statements:
            tests = changed.reaching(function.file, [statement])
            for condition in _deciding(function, statement) if name in tests and len(tests) <= MOST_FUNCTIONS else ():
                inverted = f"not ({function.file.text(condition)})"
                yield (
                    function,
                    mutants.make(function.file, Span.of(condition), inverted, Kind.CONDITION, function.node),
                    tests,
                )


def _deciding(function: ChangedFunction, statement: ast.stmt) -> Iterator[ast.expr]:
    """The conditions of a statement that choose between the function's results."""
    returns = [node for node in ast.walk(function.node) if isinstance(node, ast.Return) and node.value]
    returned = {node.value.id for node in returns if isinstance(node.value, ast.Name)}
    is_result = statement in returns or (isinstance(statement, ast.Assign) and bound_by(statement) & returned)
    if is_result:
        yield from (part.test for part in own_parts(statement) if isinstance(part, ast.IfExp))
    if statement in returns or (isinstance(statement, ast.Assign) and bound_by(statement) & names_in(*returns)):
        yield from (test for part in own_parts(statement) if isinstance(part, ast.comprehension) for test in part.ifs)
    match statement:
        case ast.Return(value=ast.expr() as value) if is_yes_or_no(function.file, statement, value):
            yield value
        case ast.If(test=condition, body=[*_, ast.Return(value=ast.expr()) as last]):
            is_a_shortcut = len(statement.body) == 1 and names_in(last) and names_in(last) <= names_in(condition)
            if not is_a_shortcut and any(shape(other) != shape(last) for other in returns):
                yield condition
        case ast.If(test=condition, body=[ast.Assign() as one], orelse=[ast.stmt(), *_]) if bound_by(one) & returned:
            yield condition


def _goes_unnoticed(changed: ChangedCode, mutant: Mutant, tests: list[str]) -> bool:
    context, earlier = changed.context, changed.context.earlier_results
    if context.options.shard:
        tests = sorted({*tests, *filter(changed.collection.is_touched, changed.collection.cases)})
    elif (known := earlier.get(mutant.identity, *tests)) is not None:
        return bool(known)
    outcome = survives(context.executor, context.change.head, changed.collection.run, mutant, tests)
    earlier.put(outcome, mutant.identity, *tests)
    return outcome
