"""Finds new tests that look at changed code without running it: they search its text, or repeat its logic."""

from __future__ import annotations

import ast
import re

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof import repeated_logic
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.runtime.site.gatekeeper_runtime.events import ReadSource
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import last_name
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import EVERY_LINE, Experiment

_RULE = "proof/does-not-run-the-change"
_READS = frozenset({"getsource", "getsourcelines", "read_text", "read_bytes", "read", "readlines", "open", "getlines"})
_MOST_FILES = 2  # a test that reads more source files, and some unchanged, enforces a rule for the whole project
_MOST_QUOTED = 80  # characters of an expression
_TELLING_WORD = re.compile(r"\w{3,}")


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
            _of_text_search(changed.code, test_id, test, untested, read)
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
    code: ParsedChange, test_id: str, test: TestFunction, untested: list[ChangedFunction], read: set[str]
) -> Finding | None:
    """Report the test if it reads the file of a changed function, and names the function or quotes its new lines.

    A string is a quote only if all its words are the function's, now or before. One shared word is often chance.
    """
    phrases = [words for text in test.literals if isinstance(text, str) for words in _phrases(text)]
    for file, node, statements in untested:
        if file.path not in read:
            continue
        written = _words(*map(file.text, statements))
        its_words = _words(file.text(node), *_removed_lines(code, file.path))
        is_named = node.name in test.names or any(node.name in phrase for phrase in phrases)
        if is_named or any(phrase <= its_words and phrase & written for phrase in phrases):
            message = f"{test_id} searches the text of {file.path}, and no new test runs the changed `{node.name}`"
            fix = f"call `{node.name}` with an input that needs this change, and assert on what it does"
            return finding(_RULE, message, test.path, test.line, fix=fix)
    return None


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in _TELLING_WORD.findall(text)}


def _phrases(text: str) -> list[set[str]]:
    """The words of each thing that a string may search for, as plain text or as a regular expression."""
    return [_words(choice) for choice in re.sub(r"\\.", " ", text).split("|")]


def _removed_lines(code: ParsedChange, path: str) -> list[str]:
    before = code.base_file(code.change.old_path(path))
    return [before.line(number) for hunk in code.change.hunks(path) for number in hunk.old] if before else []


def _of_repeated_logic(test_id: str, test: TestFunction, untested: list[ChangedFunction]) -> Finding | None:
    """Report the test if it takes a constant of the source, and does with it what the changed function does."""
    for file, node, _ in untested:
        if expression := repeated_logic.find(test, file, node):
            copied = one_line(test.module.file.text(expression), _MOST_QUOTED)
            message = f"{test_id} repeats the logic of `{node.name}` as `{copied}`, and no new test runs `{node.name}`"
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
