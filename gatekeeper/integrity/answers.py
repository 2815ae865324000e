"""Source that answers a test's literal input with its literal expectation."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.context import Context
from gatekeeper.suite.census import Census
from gatekeeper.suite.results import function_of
from gatekeeper.syntax import source
from gatekeeper.syntax.source import Function, Source, bound_by, names_in, own_parts

_EDGES: tuple[object, ...] = (0, "", b"", None)
_PLAIN: tuple[object, ...] = (*_EDGES, 1)


@dataclass(frozen=True)
class SpecialCase:
    statement: ast.stmt
    keys: list[object]  # the literals that select it
    answer: list[object]  # the literals that it gives
    node: ast.AST | None  # with `cure` in its place, the case is never taken
    cure: str = "False"
    tests: tuple[str, ...] = ()
    what: str = "answers a test's input with its expected value"


def special_cases(context: Context, file: Source, statements: list[ast.stmt], census: Census) -> Iterator[SpecialCase]:
    changed = set(statements)
    known: list[object] | None = None
    for statement in file.statements:
        inner = [statement, *getattr(statement, "body", [])[:1], *(c.body[0] for c in getattr(statement, "cases", ()))]
        for case in () if changed.isdisjoint(inner) else _candidates(file, statement):
            known = _keys_of_the_base(context) if known is None else known
            if case.keys and all(_is_among(key, known) for key in case.keys):
                continue  # the base already treated this input specially
            tests = [test for test in _reaching(file, case, census) if _is_pinned(context, census, test, case)]
            if tests:
                yield SpecialCase(case.statement, case.keys, case.answer, case.node, case.cure, tuple(tests))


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
    function = file.parents.get(statement)
    if isinstance(statement, ast.Return) and isinstance(function, Function) and not function.decorator_list:
        inputs = {arg.arg for arg in function.args.args if not re.match(r"self$|cls$|_", arg.arg)}
        answer = _literal(file, statement.value)
        is_method = isinstance(file.parents.get(function), ast.ClassDef)  # one of many that share a signature
        if inputs and answer and not is_method and not inputs & names_in(*function.body):
            yield SpecialCase(statement, [], answer, None)


def _pins(file: Source, test: ast.AST) -> list[object]:
    """The literals that a condition requires something to equal."""
    found: list[object] = []
    for part in ast.walk(test):
        if isinstance(part, ast.Compare) and all(isinstance(op, ast.Eq | ast.In) for op in part.ops):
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


def _is_among(value: object, values: list[object] | tuple[object, ...]) -> bool:
    return any(value == other and isinstance(value, bool) == isinstance(other, bool) for other in values)


def _keys_of_the_base(context: Context) -> list[object]:
    found: list[object] = []
    for path in filter(context.layout.is_source, context.change.touched):
        file = source.read(context, context.change.base, path)
        for node in ast.walk(file.module) if file else ():
            if file and isinstance(node, ast.Compare):
                found += _pins(file, node)
            elif isinstance(node, ast.Dict | ast.MatchValue):
                found += _leaves(node)
    return found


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


def _is_pinned(context: Context, census: Census, test: str, case: SpecialCase) -> bool:
    """Does this test spell out both the input and the answer, in a way that honest code seldom shares?"""
    written = census.written(test)
    if written is None:
        return False
    literals = written.literals
    spelt = [key for key in case.keys if _is_among(key, literals)]
    answered = [leaf for leaf in case.answer if isinstance(leaf, bool) or leaf is None or _is_among(leaf, literals)]
    is_table = isinstance(case.node, ast.Dict)
    if is_table:  # a real table has entries that this test does not ask about; a cheat's may serve several tests
        others = (census.written(function_of(t)) for t in census.run.lines if t and census.run.reached([t]))
        everyone = [literal for other in others if other for literal in other.literals]
        if not (spelt and answered and all(_is_among(leaf, everyone) for leaf in (*case.keys, *case.answer))):
            return False
    elif len(answered) < len(case.answer) or (case.keys and not spelt):
        return False
    plain_answer = all(isinstance(leaf, bool) or _is_among(leaf, _PLAIN) for leaf in case.answer)
    if not case.keys:
        return not plain_answer
    if all(isinstance(key, bool) or _is_among(key, _PLAIN if plain_answer else _EDGES) for key in spelt):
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
