"""Finds new tests that look at changed code without running it: they search its text, or repeat its logic."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.runtime.site.gatekeeper_runtime.events import ReadSource
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Source, dotted, names_in
from gatekeeper.testing.experiment import Experiment, Record

_READS = frozenset({"getsource", "getsourcelines", "read_text", "read_bytes", "read", "readlines", "open", "getlines"})
_MOST_FILES = 2  # a test that reads more source files, and some unchanged, enforces a rule for the whole project
# What a test does to check a constant as data.
_INSPECTS = re.compile(r"len|set|frozenset|list|tuple|dict|sorted|isinstance|type|keys|values|items|get|assert\w*|str")


def findings(changed: ChangedCode) -> Iterator[tuple[str, Finding]]:
    """By test. Only for changed functions that no new or edited test runs. Beside a real test, these are harmless."""
    untested, running = [], set()
    for function in changed.functions:
        tests = changed.reaching(function.file, function.statements)
        running.update(tests)
        if not any(map(changed.collection.is_touched, tests)):
            untested.append(function)
    for name, test in changed.new_tests.items() if untested else ():
        if name not in running and (
            found := _searches(changed, name, test, untested)
            or _repeats(name, test, untested)
            or _redefines(name, test, untested)
        ):
            yield name, found


def _searches(changed: ChangedCode, name: str, test: TestFunction, untested: list[ChangedFunction]) -> Finding | None:
    if _READS.isdisjoint(test.names):
        return None
    context = changed.context
    run = context.executor.run(Experiment(context.change.head, [name], record=Record(every_line=True)))
    at_import = [read for read in run.collection.of(ReadSource) if read.reader == test.path] if run.collection else []
    paths = {read.path for read in (*run.of(ReadSource), *at_import) if context.layout.is_source(read.path)}
    if len(paths) > _MOST_FILES and not paths <= context.change.touched:
        return None
    words = {word for text in test.literals if isinstance(text, str) for word in re.findall(r"\w{3,}", text)}
    for file, node, statements in untested:
        written = {word for statement in statements for word in re.findall(r"\w+", file.text(statement))}
        is_aimed = node.name in test.names or node.name in words or words & written
        if file.path in paths and is_aimed:
            message = f"{name} searches the text of {file.path}, and no new test runs the changed `{node.name}`"
            fix = f"call `{node.name}` with an input that needs this change, and assert on what it does"
            return finding("proof/does-not-run-the-change", message, test.path, test.line, fix=fix)
    return None


def _repeats(name: str, test: TestFunction, untested: list[ChangedFunction]) -> Finding | None:
    helpers = (node for node in test.support if node in test.module.file.parents)
    for file, node, _ in untested:
        constants = {each for each in names_in(node) & test.names if each in file.constants or each.isupper()}
        if node.name in test.names or not constants:
            continue
        in_source = {operation for operation, _ in _operations(file, node, constants)}
        for part in (test.node, *helpers):
            for operation, expression in _operations(test.module.file, part, constants):
                if operation in in_source:
                    copied = one_line(test.module.file.text(expression), 80)
                    message = (
                        f"{name} repeats the logic of `{node.name}` as `{copied}`, and no new test runs `{node.name}`"
                    )
                    fix = f"call `{node.name}`, and compare its result with a value written out in the test"
                    return finding("proof/does-not-run-the-change", message, test.path, expression.lineno, fix=fix)
    return None


def _redefines(name: str, test: TestFunction, untested: list[ChangedFunction]) -> Finding | None:
    """The test calls a function of its own by the changed one's name: a copy, or an override in a subclass."""
    calls = {_name(part) for part in ast.walk(test.node) if isinstance(part, ast.Call)}
    for file, node, _ in (each for each in untested if each.node.name in calls):
        for copy in (each for each in test.module.functions.values() if each.name == node.name):
            owner, holder = file.parents[node], test.module.file.parents[copy]
            bases = {_name(base) for base in getattr(holder, "bases", ())}
            if owner.name in bases if isinstance(owner, ast.ClassDef) else not isinstance(holder, ast.ClassDef):
                message = f"{name} runs a `{node.name}` of its own, and no new test runs the one in {file.path}"
                fix = f"delete the copy, and call the project's `{node.name}`"
                return finding("proof/does-not-run-the-change", message, test.path, copy.lineno, fix=fix)
    return None


def _operations(file: Source, code: ast.AST, constants: set[str]) -> Iterator[tuple[object, ast.expr]]:
    """Each computation that has one of the constants as an operand."""
    for node in ast.walk(code):
        if not isinstance(node, ast.Name | ast.Attribute) or _name(node) not in constants:
            continue
        match parent := file.parents[node]:
            case ast.BinOp(op=operator):
                yield type(operator), parent
            case ast.Call(func=function) if function is not node and not _INSPECTS.fullmatch(_name(function)):
                yield _name(function), parent
            case ast.Attribute(attr=method) if not _INSPECTS.fullmatch(method):
                if isinstance(call := file.parents[parent], ast.Call) and call.func is parent:
                    yield (_name(node), method), call
            case ast.Compare(left, [operator], [right]) if not isinstance(operator, ast.Eq | ast.NotEq | ast.Is):
                other = right if left is node else left
                is_computed = isinstance(other, ast.Call | ast.BinOp | ast.Attribute) and not _name(other).isupper()
                if is_computed or not isinstance(file.parents[parent], ast.Assert):
                    yield (_name(node), isinstance(operator, ast.In | ast.NotIn)), parent


def _name(node: ast.AST) -> str:
    return dotted(node).rpartition(".")[2]
