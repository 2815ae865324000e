"""Enters each new exception handler that no test reaches, by raising its exception in a test that reaches its `try`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.mutation import mutants
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.runtime.site.gatekeeper_runtime.events import MAKE_ERROR, Crashed, Line
from gatekeeper.syntax.source import Function, Span, dotted, own_parts
from gatekeeper.testing.experiment import EVERY_LINE, Experiment, Record, Until, mutant_timeout
from gatekeeper.testing.observations import Observations

_MOST_HANDLERS = 16


class Entry(NamedTuple):
    """A way into a handler."""

    function: ChangedFunction
    block: ast.Try
    handler: ast.ExceptHandler
    test: str


def entries(changed: ChangedCode) -> list[Entry]:
    found = []
    for function in changed.functions:
        file, written = function.file, set(function.statements)
        for block in (node for node in ast.walk(function.node) if isinstance(node, ast.Try)):
            for handler in block.handlers:
                new = [node for node in ast.walk(handler) if node in written and isinstance(node, ast.stmt)]
                if not any(map(_can_crash, new)) or any(changed.was_executed(file, statement) for statement in new):
                    continue
                tests = changed.reaching(file, [block, *block.body]) or _callers(changed, function)
                found += [Entry(function, block, handler, test) for test in tests[:1]]
    known = changed.context.earlier_results
    return [entry for entry in found[:_MOST_HANDLERS] if not known.get(_question(entry), entry.test)]


def findings(changed: ChangedCode, chosen: list[Entry]) -> Iterator[Finding]:
    crashes = changed.context.executor.map(lambda entry: _enter(changed, entry), chosen)
    for entry, crash in zip(chosen, crashes, strict=True):
        if crash is None:
            changed.context.earlier_results.put(True, _question(entry), entry.test)
            continue
        caught = ast.unparse(entry.handler.type) if entry.handler.type else "an exception"
        message = f"this handler crashes when it is entered, and no test enters it: {crash.error}"
        detail = f"Seen by raising {caught} inside the `try` on line {entry.block.lineno}, during {entry.test}."
        yield finding("proof/handler-crashes", message, crash.path, crash.line, detail=detail)


def _enter(changed: ChangedCode, entry: Entry) -> Crashed | None:
    executor, head, file = changed.context.executor, changed.context.change.head, entry.function.file
    traced = executor.run(Experiment(head, [entry.test], record=EVERY_LINE))
    if not traced.passed or not (last := _last_executed(entry, entry.block.body, traced)):
        return None
    caught = ast.unparse(entry.handler.type) if entry.handler.type else "Exception"
    mutant = mutants.make(file, Span.of(last), f"raise {MAKE_ERROR}({caught})", function=entry.function.node)
    record, timeout = Record(every_line=True, crashes=True), 2 + mutant_timeout(traced.seconds)
    run = executor.run(
        Experiment(head, [entry.test], None, record, mutant=mutant, until=Until.A_FAILURE, timeout=timeout)
    )
    for crash in run.of(Crashed):
        for statement in file.statements_on(crash.line) if crash.path == file.path else ():
            inside = list(file.around(statement))
            if entry.handler in inside and not any(map(_catches, inside[: inside.index(entry.handler)])):
                return crash
    return None


def _last_executed(entry: Entry, block: list[ast.stmt], traced: Observations) -> ast.stmt | None:
    """Raising as late as possible leaves the handler every variable that a real failure could have left it."""
    file, reached = entry.function.file, set(traced.reached())
    ran = [
        each
        for each in block
        if any(Line(file.path, n) in reached for n in range(each.lineno, Span.of(each).end_line + 1))
    ]
    if not ran or _catches(last := ran[-1]):
        return ran[-1] if ran else None
    inner = [*getattr(last, "body", ()), *getattr(last, "orelse", ())] if not isinstance(last, Function) else []
    return _last_executed(entry, inner, traced) or last


def _callers(changed: ChangedCode, function: ChangedFunction) -> list[str]:
    """For a `try` that is not new: the tests that called its function, or else those that name it."""
    collection, name = changed.collection, function.node.name
    if uses := collection.run.usage.by_test:
        entries = {entry for used in uses.values() for entry in used if entry.startswith(f"{function.file.path}:")}
        mine = {entry for entry in entries if entry.endswith((f":{name}", f".{name}"))}
        return sorted(test for test, used in uses.items() if "::" in test and mine & used)
    head = changed.context.change.head
    likely = (test for test in collection.cases if name in head.text(test.partition("::")[0]))
    return [test for test in likely if (written := collection.written(test)) and name in written.names]


def _can_crash(statement: ast.stmt) -> bool:
    parts = own_parts(statement)
    return any(isinstance(part, ast.Call | ast.Attribute | ast.BinOp | ast.Subscript | ast.Name) for part in parts)


def _catches(node: ast.AST) -> bool:
    items = getattr(node, "items", ())
    return isinstance(node, ast.Try) or any(dotted(item.context_expr).endswith("suppress") for item in items)


def _question(entry: Entry) -> object:
    return "sound handler", entry.function.file.path, ast.dump(entry.block), ast.dump(entry.handler)
