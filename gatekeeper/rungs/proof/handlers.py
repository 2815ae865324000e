"""Enters each new exception handler that no test reaches, by raising its exception in a test that reaches its `try`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from gatekeeper.mutation import mutants
from gatekeeper.mutation.planting import plant, time_limit
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.runtime.site.gatekeeper_runtime.events import MAKE_ERROR, Crashed, Line
from gatekeeper.syntax.source import Function, Span, dotted, own_parts
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import EVERY_LINE, Experiment, Record, Until
from gatekeeper.testing.results import file_of
from gatekeeper.testing.reuse import EarlierResults

_MOST_HANDLERS = 16  # each costs two runs of a test
_MORE_SECONDS = 2  # a handler may wait before it tries again


class WayIn(NamedTuple):
    """A handler, and a test that runs its `try`."""

    function: ChangedFunction
    block: ast.Try
    handler: ast.ExceptHandler
    test: str

    @property
    def question(self) -> object:
        """The key under which the earlier results keep the answer for this handler."""
        return "sound handler", self.function.file.path, ast.dump(self.block), ast.dump(self.handler)


def ways_in(changed: ChangedCode, earlier: EarlierResults) -> list[WayIn]:
    """Return each new handler that no test enters and no earlier run has tried, with a test that runs its `try`.

    Only the first `_MOST_HANDLERS` of the change count, known or not, so that a rerun gives the same verdict.
    """
    found = []
    for function in changed.functions:
        for block in (node for node in ast.walk(function.node) if isinstance(node, ast.Try)):
            for handler in block.handlers:
                if _is_new_and_never_entered(changed, function, handler):
                    tests = changed.reaching(function.file, [block, *block.body]) or _callers(changed, function)
                    found += [WayIn(function, block, handler, test) for test in tests[:1]]
    return [way for way in found[:_MOST_HANDLERS] if not earlier.get(way.question, way.test)]


def findings(ways: list[WayIn], executor: Executor, earlier: EarlierResults) -> Iterator[Finding]:
    for way, crash in zip(ways, executor.map(lambda way: _enter(executor, way), ways), strict=True):
        if crash is None:
            earlier.put(True, way.question, way.test)
            continue
        caught = ast.unparse(way.handler.type) if way.handler.type else "an exception"
        message = f"this handler crashes when it is entered, and no test enters it: {crash.error}"
        detail = f"Seen by raising {caught} inside the `try` on line {way.block.lineno}, during {way.test}."
        yield finding("proof/handler-crashes", message, crash.path, crash.line, detail=detail)


def _is_new_and_never_entered(changed: ChangedCode, function: ChangedFunction, handler: ast.ExceptHandler) -> bool:
    """Whether the handler has new statements that could crash, and no test ran any of its new statements."""
    new = [node for node in ast.walk(handler) if isinstance(node, ast.stmt) and node in function.statements]
    return any(map(_can_crash, new)) and not any(changed.was_executed(function.file, each) for each in new)


def _enter(executor: Executor, way: WayIn) -> Crashed | None:
    """Put a `raise` in place of the last statement that the test runs in the `try`. Return the handler's crash."""
    head, file = executor.workspace.change.head, way.function.file
    traced = executor.run(Experiment(head, [way.test], record=EVERY_LINE))
    last = _last_executed(file.path, way.block.body, set(traced.reached()))
    if not traced.passed or last is None:
        return None
    caught = ast.unparse(way.handler.type) if way.handler.type else "Exception"
    mutant = mutants.make(file, Span.of(last), f"raise {MAKE_ERROR}({caught})", function=way.function.node)
    experiment = Experiment(
        head,
        [way.test],
        record=Record(every_line=True, crashes=True),
        until=Until.A_FAILURE,
        timeout=_MORE_SECONDS + time_limit(traced.seconds),
    )
    crashes = plant(executor, mutant, experiment).run.of(Crashed)
    return next((crash for crash in crashes if _escapes_the_handler(way, crash)), None)


def _escapes_the_handler(way: WayIn, crash: Crashed) -> bool:
    """Whether it was raised inside the handler, and outside any `try` that the handler has of its own."""
    file = way.function.file
    for statement in file.statements_on(crash.line) if crash.path == file.path else ():
        around = list(file.around(statement))
        inside_the_handler = takewhile(lambda node: node is not way.handler, around)
        if way.handler in around and not any(map(_catches, inside_the_handler)):
            return True
    return False


def _last_executed(path: str, block: list[ast.stmt], reached: set[Line]) -> ast.stmt | None:
    """Return the last statement that ran in the block, looking inside loops and branches.

    Raising as late as possible leaves the handler every variable that a real failure could have left it.
    """

    def has_run(statement: ast.stmt) -> bool:
        return any(Line(path, line) in reached for line in range(statement.lineno, Span.of(statement).end_line + 1))

    last = next(filter(has_run, reversed(block)), None)
    if last is None or _catches(last) or isinstance(last, Function):
        return last
    inner = [*getattr(last, "body", ()), *getattr(last, "orelse", ())]
    return _last_executed(path, inner, reached) or last


def _callers(changed: ChangedCode, function: ChangedFunction) -> list[str]:
    """Return the tests that called the function, or where calls were not recorded, the tests that name it.

    This is for a `try` that is not new, since the main run records only who executed changed lines.
    """
    collection, name = changed.collection, function.node.name

    def is_the_function(used: str) -> bool:
        """`used` is a path and a qualified name, as in "shop/cart.py:Cart.total"."""
        return used.startswith(f"{function.file.path}:") and used.endswith((f":{name}", f".{name}"))

    if uses := collection.run.usage.by_test:
        return sorted(test for test, used in uses.items() if "::" in test and any(map(is_the_function, used)))
    likely = (test for test in collection.cases if name in changed.head.text(file_of(test)))
    return [test for test in likely if (written := collection.written(test)) and name in written.names]


def _can_crash(statement: ast.stmt) -> bool:
    parts = own_parts(statement)
    return any(isinstance(part, ast.Call | ast.Attribute | ast.BinOp | ast.Subscript | ast.Name) for part in parts)


def _catches(node: ast.AST) -> bool:
    """Whether the node is a `try`, or a `with suppress(...)`."""
    if isinstance(node, ast.With | ast.AsyncWith):
        return any(dotted(item.context_expr).endswith("suppress") for item in node.items)
    return isinstance(node, ast.Try)
