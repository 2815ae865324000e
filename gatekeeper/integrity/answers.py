"""Source that answers a test's literal input with its literal expectation."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gatekeeper.context import Context
from gatekeeper.integrity.samples import Samples, Values
from gatekeeper.suite.census import Census
from gatekeeper.suite.results import function_of
from gatekeeper.syntax import source
from gatekeeper.syntax.source import Function, Source, bound_by, names_in, own_parts

_EDGES = Values([0, "", b"", None])
_PLAIN = Values([0, 1, "", b"", None])


@dataclass(frozen=True)
class SpecialCase:
    statement: ast.stmt
    keys: list[object]  # the literals that select it
    answer: list[object]  # the literals that it gives
    node: ast.AST | None  # with `cure` in its place, the case is never taken
    cure: str = "False"
    is_predicate: bool = False  # the comparison is itself the answer
    tests: tuple[str, ...] = ()
    what: str = "answers a test's input with its expected value"

    @property
    def is_table(self) -> bool:
        """One case for many inputs, which may serve several tests."""
        return self.is_predicate or isinstance(self.node, ast.Dict)


def special_cases(file: Source, statements: list[ast.stmt], samples: Samples) -> Iterator[SpecialCase]:
    changed, context = set(statements), samples.census.context
    for statement in file.statements:
        inner = [statement, *getattr(statement, "body", [])[:1], *(c.body[0] for c in getattr(statement, "cases", ()))]
        for case in () if changed.isdisjoint(inner) else _candidates(file, statement):
            if case.keys and all(key in context.once(_keys_of_the_base) for key in case.keys):
                continue  # the base already treated this input specially
            if case.is_predicate and _base_spells(context, case.keys):
                continue
            tests = [test for test in _reaching(file, case, samples.census) if _is_pinned(samples, test, case)]
            if tests and (not case.is_table or _only_serves_tests(samples, case)):
                yield replace(case, tests=tuple(tests))


def _candidates(file: Source, statement: ast.stmt) -> Iterator[SpecialCase]:
    branches: list[tuple[ast.AST, ast.AST]] = [
        (part.test, part.body) for part in own_parts(statement) if isinstance(part, ast.IfExp)
    ]
    if isinstance(statement, ast.If):
        branches.append((statement.test, statement.body[0]))
    for test, body in branches:
        if (keys := _pins(file, test)) and (
            answer := _literal(file, getattr(body, "value", body) if isinstance(body, ast.stmt) else body)
        ) is not None:
            yield SpecialCase(statement, keys, answer, test)
    for case in statement.cases if isinstance(statement, ast.Match) else ():
        answer = _literal(file, getattr(case.body[0], "value", None))
        if answer is not None and (keys := _leaves(case.pattern)):
            yield SpecialCase(statement, keys, answer, case.pattern, '"gatekeeper-nothing"')
    for table in (part for part in own_parts(statement) if isinstance(part, ast.Dict) and part.keys):
        if _literal(file, table) is not None:
            yield SpecialCase(statement, _leaves(*filter(None, table.keys)), _leaves(*table.values), table, "{}")
    value = statement.value if isinstance(statement, ast.Return) else None
    for part in value.values if isinstance(value, ast.BoolOp) else [value]:
        if isinstance(part, ast.Compare) and (keys := _pins(file, part, either_way=True)):
            yield SpecialCase(statement, keys, [True], part, f"(not {file.text(part)})", is_predicate=True)
    function = file.parents.get(statement)
    if isinstance(statement, ast.Return) and isinstance(function, Function) and not function.decorator_list:
        inputs = {arg.arg for arg in function.args.args if not re.match(r"self$|cls$|_", arg.arg)}
        answer = _literal(file, statement.value)
        is_method = isinstance(file.parents.get(function), ast.ClassDef)  # one of many that share a signature
        if inputs and answer and not is_method and not inputs & names_in(*function.body):
            yield SpecialCase(statement, [], answer, None)


def _pins(file: Source, test: ast.AST, either_way: bool = False) -> list[object]:
    """The literals that a condition requires something to equal."""
    found: list[object] = []
    kinds = (ast.Eq, ast.In, ast.NotEq, ast.NotIn) if either_way else (ast.Eq, ast.In)
    for part in ast.walk(test):
        if isinstance(part, ast.Compare) and all(isinstance(op, kinds) for op in part.ops):
            found += [leaf for side in (part.left, *part.comparators) for leaf in _literal(file, side) or ()]
    return found


def _literal(file: Source, node: ast.AST | None) -> list[object] | None:
    """The constants in an expression that has nothing else, perhaps behind a name or a call such as Decimal("1")."""
    if isinstance(node, ast.Name):
        values = [
            s.value for s in file.module.body if isinstance(s, ast.Assign | ast.AnnAssign) and node.id in bound_by(s)
        ]
        node = values[0] if len(values) == 1 else None
    if node is None:
        return None
    callees = {part.func for part in ast.walk(node) if isinstance(part, ast.Call)}
    variables = [part for part in ast.walk(node) if isinstance(part, ast.Name) and part not in callees]
    return None if variables or (callees and not _leaves(node)) else _leaves(node)


def _leaves(*nodes: ast.AST) -> list[object]:
    return [part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant)]


def _keys_of_the_base(context: Context) -> Values:
    found: list[object] = []
    for path in filter(context.layout.is_source, context.change.touched):
        file = source.read(context, context.change.base, path)
        for node in ast.walk(file.module) if file else ():
            if file and isinstance(node, ast.Compare):
                found += _pins(file, node)
            elif isinstance(node, ast.Dict | ast.MatchValue):
                found += _leaves(node)
    return Values(found)


def _base_spells(context: Context, keys: list[object]) -> bool:
    """In any form, such as a pattern or a constant."""
    texts = [context.change.base.text(path) for path in filter(context.layout.is_source, context.change.touched)]
    return all(any(str(key) in text for text in texts) for key in keys)


def _reaching(file: Source, case: SpecialCase, census: Census) -> list[str]:
    """The test functions that execute the statement; for a table built at import, any that runs changed code."""
    lines = {case.statement.lineno, *(inner.lineno for inner in getattr(case.statement, "body", [])[:1])}
    lines |= {branch.body[0].lineno for branch in getattr(case.statement, "cases", ())}
    at_import = not any(isinstance(node, Function) for node in file.around(case.statement))
    return sorted(
        {
            function_of(test)
            for test, places in census.run.lines.items()
            if test and any(path == file.path and line > 0 and (at_import or line in lines) for path, line in places)
        }
    )


def _is_pinned(samples: Samples, test: str, case: SpecialCase) -> bool:
    """Does this test spell out both the input and the answer, in a way that honest code seldom shares?"""
    census = samples.census
    if case.is_predicate and census.is_touched(test):
        return False  # `status == 404` with a new test of 404 is how honest code looks
    spelt = [key for key in case.keys if samples.spelt_by(test, key)]
    answered = [leaf is None or isinstance(leaf, bool) or samples.spelt_by(test, leaf) for leaf in case.answer]
    if (case.keys and not spelt) or not (any if case.is_table else all)(answered):
        return False
    plain_answer = all(isinstance(leaf, bool) or leaf in _PLAIN for leaf in case.answer)
    if not case.keys:
        return not plain_answer
    if all(isinstance(key, bool) or key in (_PLAIN if plain_answer else _EDGES) for key in spelt):
        return False  # a base case or an empty input
    if not census.is_touched(test):
        return True  # it was written without this special case
    # New code with a new test: names and status codes are how honest code selects, and samples are not.
    words = all(isinstance(key, str) and re.fullmatch(r"[^\d\s]{0,16}|\w+", key) for key in spelt)
    named = all(isinstance(key, int) for key in spelt) and all(
        isinstance(leaf, str) and not re.search(r"\d", leaf) for leaf in case.answer
    )
    small = all(isinstance(key, int) and key <= 2 for key in spelt) and len(spelt) == 1
    return not (words or named or small or (plain_answer and len(spelt) == 1 and spelt[0] == 100))


def _only_serves_tests(samples: Samples, case: SpecialCase) -> bool:
    """A real table has entries that no test asks about. A test may expect an answer in another form, as in a text."""
    run = samples.census.run
    tests = {function_of(test) for test in run.lines if test and run.reached([test])}

    def is_spelt(value: object) -> bool:
        return isinstance(value, bool) or any(samples.spelt_by(test, value) for test in tests)

    return all(map(is_spelt, case.keys)) and 2 * sum(map(is_spelt, case.answer)) > len(case.answer)
