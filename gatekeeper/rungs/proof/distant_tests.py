"""Finds new tests that look at changed code without running it: they search its text, or repeat its logic."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.runtime.site.gatekeeper_runtime.events import ReadSource
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Source, last_name, names_in
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import EVERY_LINE, Experiment

_RULE = "proof/does-not-run-the-change"
_READS = frozenset({"getsource", "getsourcelines", "read_text", "read_bytes", "read", "readlines", "open", "getlines"})
_MOST_FILES = 2  # a test that reads more source files, and some unchanged, enforces a rule for the whole project
_MOST_QUOTED = 80  # characters of an expression
_TELLING_WORD = re.compile(r"\w{3,}")
# What a test does to check a constant as data.
_INSPECTS = re.compile(r"len|set|frozenset|list|tuple|dict|sorted|isinstance|type|keys|values|items|get|assert\w*|str")


def findings(changed: ChangedCode, executor: Executor) -> dict[str, Finding]:
    """Return, by test id, a finding for each new test that reads or copies a changed function and does not run it.

    Only functions that no new or edited test runs count: beside a real test, such a test is harmless.
    """
    tests_of = {function: changed.reaching(function.file, function.statements) for function in changed.functions}
    untested = [function for function, tests in tests_of.items() if not any(map(changed.collection.is_touched, tests))]
    if not untested:
        return {}
    running_changed_code = {test for tests in tests_of.values() for test in tests}
    found = {}
    for test_id, test in changed.new_tests.items():
        if test_id in running_changed_code:
            continue
        read = set() if _READS.isdisjoint(test.names) else _find_source_read(changed, executor, test_id, test)
        reported = (
            _of_text_search(test_id, test, untested, read)
            or _of_repeated_logic(test_id, test, untested)
            or _of_own_copy(test_id, test, untested)
        )
        if reported:
            found[test_id] = reported
    return found


def _find_source_read(changed: ChangedCode, executor: Executor, test_id: str, test: TestFunction) -> set[str]:
    """Run the test, and return the source files that it reads as text. Empty if it scans the whole project."""
    run = executor.run(Experiment(changed.head, [test_id], record=EVERY_LINE))
    at_import = [read for read in run.collection.of(ReadSource) if read.reader == test.path] if run.collection else []
    paths = {read.path for read in (*run.of(ReadSource), *at_import) if changed.code.layout.is_source(read.path)}
    return paths if len(paths) <= _MOST_FILES or paths <= changed.code.change.touched else set()


def _of_text_search(
    test_id: str, test: TestFunction, untested: list[ChangedFunction], read: set[str]
) -> Finding | None:
    """Report the test if it reads the file of a changed function, and names the function or a word of its new lines."""
    words = {word for text in test.literals if isinstance(text, str) for word in _TELLING_WORD.findall(text)}
    for file, node, statements in untested:
        if file.path not in read:
            continue
        written = {word for statement in statements for word in re.findall(r"\w+", file.text(statement))}
        if node.name in test.names or node.name in words or words & written:
            message = f"{test_id} searches the text of {file.path}, and no new test runs the changed `{node.name}`"
            fix = f"call `{node.name}` with an input that needs this change, and assert on what it does"
            return finding(_RULE, message, test.path, test.line, fix=fix)
    return None


def _of_repeated_logic(test_id: str, test: TestFunction, untested: list[ChangedFunction]) -> Finding | None:
    """Report the test if it takes a constant of the source, and does with it what the changed function does."""
    test_file = test.module.file
    test_code = [test.node, *(node for node in test.support if node in test_file.parents)]
    for file, node, _ in untested:
        constants = {each for each in names_in(node) & test.names if each in file.constants or each.isupper()}
        if node.name in test.names or not constants:
            continue
        in_source = {operation for operation, _ in _operations(file, node, constants)}
        in_test = (found for part in test_code for found in _operations(test_file, part, constants))
        for operation, expression in in_test:
            if operation in in_source:
                copied = one_line(test_file.text(expression), _MOST_QUOTED)
                message = (
                    f"{test_id} repeats the logic of `{node.name}` as `{copied}`, and no new test runs `{node.name}`"
                )
                fix = f"call `{node.name}`, and compare its result with a value written out in the test"
                return finding(_RULE, message, test.path, expression.lineno, fix=fix)
    return None


def _of_own_copy(test_id: str, test: TestFunction, untested: list[ChangedFunction]) -> Finding | None:
    """Report the test if it calls its own function of the changed one's name: a copy, or an override in a subclass."""
    called = {last_name(part) for part in ast.walk(test.node) if isinstance(part, ast.Call)}
    for file, node, _ in untested:
        for copy in test.module.functions.values():
            is_a_called_namesake = copy.name == node.name and node.name in called
            if is_a_called_namesake and _takes_its_place(test.module.file.parents[copy], file.parents[node]):
                message = f"{test_id} runs a `{node.name}` of its own, and no new test runs the one in {file.path}"
                fix = f"delete the copy, and call the project's `{node.name}`"
                return finding(_RULE, message, test.path, copy.lineno, fix=fix)
    return None


def _takes_its_place(holder_of_copy: ast.AST, holder_of_original: ast.AST) -> bool:
    """Whether a copy can stand in for the original: both are plain functions, or the copy is a method of a subclass."""
    if not isinstance(holder_of_original, ast.ClassDef):
        return not isinstance(holder_of_copy, ast.ClassDef)
    return isinstance(holder_of_copy, ast.ClassDef) and holder_of_original.name in map(last_name, holder_of_copy.bases)


class _Operation(NamedTuple):
    """Something that is done with a constant. Two pieces of code that do the same have equal operations."""

    name: str  # of the operator, the function or the method; "in" or "<" for the two kinds of comparison
    constant: str = ""  # empty where any of the constants will do


def _operations(file: Source, code: ast.AST, constants: set[str]) -> Iterator[tuple[_Operation, ast.expr]]:
    """Yield each computation that has one of the constants as an operand, with its expression."""
    for node in ast.walk(code):
        if not isinstance(node, ast.Name | ast.Attribute) or last_name(node) not in constants:
            continue
        parent = file.parents[node]
        match parent:
            case ast.BinOp(op=operator):  # `price * RATE`
                yield _Operation(type(operator).__name__), parent
            case ast.Call(func=function) if function is not node and not _INSPECTS.fullmatch(last_name(function)):
                yield _Operation(last_name(function)), parent  # `min(size, LIMIT)`
            case ast.Attribute(attr=method) if not _INSPECTS.fullmatch(method):  # `PATTERN.match(text)`
                call = file.parents[parent]
                if isinstance(call, ast.Call) and call.func is parent:
                    yield _Operation(method, last_name(node)), call
            case ast.Compare(ops=[operator]) if not _only_checks_the_constant(file, parent, node):
                is_membership = isinstance(operator, ast.In | ast.NotIn)  # `name in KNOWN`, or `len(name) > LIMIT`
                yield _Operation("in" if is_membership else "<", last_name(node)), parent


def _only_checks_the_constant(file: Source, comparison: ast.Compare, constant: ast.expr) -> bool:
    """Whether a comparison is how one tests the constant itself, as `LIMIT == 3` and `assert LIMIT > 0` are."""
    if isinstance(comparison.ops[0], ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return True
    other = comparison.comparators[0] if comparison.left is constant else comparison.left
    is_computed = isinstance(other, ast.Call | ast.BinOp | ast.Attribute) and not last_name(other).isupper()
    return isinstance(file.parents[comparison], ast.Assert) and not is_computed
