"""Finds the statements by which a Python verifier can reject, and those that no bad case reaches."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from gatekeeper.core.text import one_line
from gatekeeper.project.scripts import python_syntax
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier

_EXIT = re.compile(r"(sys\.|os\._)?exit|quit|SystemExit|AssertionError")
# A call that records a fault, such as `problems.append(...)`, or a helper such as `fail(...)`.
_COMPLAINT = re.compile(
    r"[\w.]*(error|problem|reason|failure|violation|issue|fault|complaint|offen|finding|message)\w*\.append"
    r"|_?(fail|reject|die|refuse)",
    re.IGNORECASE,
)
_COUNTS_ARGUMENTS = re.compile(r"len\((sys\.)?argv")


def ways_to_reject(verifier: Verifier) -> list[tuple[str, ast.stmt]]:
    """Return each statement by which the verifier can reject, after the path of its file.

    Only its own code is searched: a shared helper may have rules that this verifier does not use.
    """
    needs = dependencies_of(verifier)
    if needs.runs_tests or verifier.kind is not Kind.RULE:
        return []
    found = []
    for path in sorted(needs.own):
        if code := _own_code_in(verifier, path):
            found += [(path, statement) for statement in _rejections(code, function="")]
    return found


def _own_code_in(verifier: Verifier, path: str) -> ast.AST | None:
    """The whole file, or for a function that lives in one of the project's modules only that function."""
    is_in_its_folder = path.startswith(f"{verifier.folder}/")
    if not (is_in_its_folder or path in verifier.programs):
        return None
    module, name = python_syntax(verifier.tree, path), verifier.settings.function_name
    if module is None or is_in_its_folder or not name:
        return module
    return next((node for node in ast.walk(module) if isinstance(node, ast.FunctionDef) and node.name == name), None)


def unreached(verifier: Verifier, traced: Iterable[Answer]) -> Iterator[Finding]:
    """Yield a warning for each way to reject that none of the `traced` answers to the bad cases took.

    A file that was not seen to run at all is left out.
    """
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
    """Yield the rejecting statements inside `node`, which lies in the function named `function`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and _COUNTS_ARGUMENTS.search(ast.unparse(child.test)):
            continue  # it guards against wrong usage, which no case can cause
        if isinstance(child, ast.stmt) and _rejects(child, function):
            yield child
        yield from _rejections(child, child.name if isinstance(child, ast.FunctionDef) else function)


def _rejects(statement: ast.stmt, function: str) -> bool:
    match statement:
        case ast.Assert(msg=message):
            return message is not None  # without one it counts as a crash
        case ast.Return(value=ast.Tuple(elts=[ast.Constant(value=False), _])):  # `return False, reason`
            return True
        case ast.Return(value=ast.Constant(value=code)):
            return function == "main" and bool(code)
        case ast.Expr(value=ast.Yield(value=ast.JoinedStr() | ast.Constant(value=str()))):  # `yield "a reason"`
            return True
        case ast.Expr(value=ast.Call() as call) | ast.Raise(exc=ast.Call() as call):
            name = ast.unparse(call.func)
            means_success = not call.args or (isinstance(call.args[0], ast.Constant) and not call.args[0].value)
            return bool(_EXIT.fullmatch(name) or _COMPLAINT.fullmatch(name)) and not means_success
    return False
