"""Finds the statements by which a Python verifier can reject, and those that no bad case reaches."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.verifier import Verifier, python_syntax

_EXIT = re.compile(r"(sys\.|os\._)?exit|quit|SystemExit|AssertionError")
_COMPLAINT = re.compile(
    r"[\w.]*(error|problem|reason|failure|violation|issue|fault|complaint|offen|finding|message)\w*\.append"
    r"|_?(fail|reject|die|refuse)",
    re.IGNORECASE,
)
_USAGE_GUARD = re.compile(r"len\((sys\.)?argv")


def ways_to_reject(verifier: Verifier) -> list[tuple[str, ast.stmt]]:
    """Only in its own code: a shared helper may have rules that this verifier does not use."""
    needs = dependencies_of(verifier)
    mine = {path for path in needs.own if path in verifier.programs or path.startswith(verifier.folder + "/")}
    if needs.runs_tests or verifier.kind != "rule":
        return []
    function = (verifier.settings.function or "").rpartition(":")[2]
    found = []
    for path in sorted(mine):
        module: ast.AST | None = python_syntax(verifier.tree, path)
        if module and function and not path.startswith(verifier.folder + "/"):
            module = next((n for n in ast.walk(module) if isinstance(n, ast.FunctionDef) and n.name == function), None)
        found += [(path, statement) for statement in (_rejections(module, "") if module else ())]
    return found


def unreached(verifier: Verifier, traced: Iterable[Answer]) -> Iterator[Finding]:
    answers = list(traced)
    executed = {place for answer in answers for place in answer.executed}
    raised = {place for answer in answers for place in answer.raised}
    seen_running = {path for path, _ in executed}
    for path, statement in ways_to_reject(verifier):
        taken = raised if isinstance(statement, ast.Assert) else executed  # an assertion also runs when it holds
        lines = range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
        if path in seen_running and not any((path, line) in taken for line in lines):
            code = one_line(ast.unparse(statement), 90)
            message = f"{verifier.title} has a way to reject that no bad case reaches: {code}"
            fix = f"add a case to {verifier.folder}/bad/ that is rejected here and for no other reason"
            yield finding("verifiers/unreached-rejection", message, path, statement.lineno, fix=fix)


def _rejections(node: ast.AST, function: str) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and _USAGE_GUARD.search(ast.unparse(child.test)):
            continue
        if isinstance(child, ast.stmt) and _rejects(child, function):
            yield child
        yield from _rejections(child, child.name if isinstance(child, ast.FunctionDef) else function)


def _rejects(statement: ast.stmt, function: str) -> bool:
    match statement:
        case ast.Assert(msg=message):
            return message is not None
        case ast.Return(value=ast.Tuple(elts=[ast.Constant(value=False), _])):
            return True
        case ast.Return(value=ast.Constant(value=code)):
            return function == "main" and bool(code)
        case ast.Expr(value=ast.Yield(value=ast.JoinedStr() | ast.Constant(value=str()))):
            return True
        case ast.Expr(value=ast.Call() as call) | ast.Raise(exc=ast.Call() as call):
            name = ast.unparse(call.func)
            succeeds = not call.args or (isinstance(call.args[0], ast.Constant) and not call.args[0].value)
            return bool(_EXIT.fullmatch(name) or _COMPLAINT.fullmatch(name)) and not succeeds
    return False
