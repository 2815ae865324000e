"""Finds edits to tests that run elsewhere but not on this machine, so that their two versions cannot be compared."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gatekeeper.core.text import name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair, only_gained_rows, versions
from gatekeeper.syntax import same_checks
from gatekeeper.syntax.assertions import is_always_skipped
from gatekeeper.syntax.outline import Imported, TestFunction, shape
from gatekeeper.syntax.source import Function, Source, dotted
from gatekeeper.testing.results import Outcome, Result, file_of, function_of, name_of

_FIX = "have a person look at the edits and approve this commit, or run the gate where these tests run"


def edited(checks: ChangedChecks, pair: Pair, old_results: dict[str, Result]) -> Finding | None:
    """Report a changed test if it, or an edited case of it, does not run here.

    `old_results` are those of the test's old version on the new code, by case.
    """
    return _skipped(checks, pair, old_results) or _edited_cases(checks, pair, old_results)


def _skipped(checks: ChangedChecks, pair: Pair, old_results: dict[str, Result]) -> Finding | None:
    """Report an edited or removed test whose old version is skipped here, unless it plainly checks what it did."""
    was, now = versions(checks, pair)
    if not (was and old_results and all(result.outcome is Outcome.SKIPPED for result in old_results.values())):
        return None
    if is_always_skipped(was):
        return None
    # A conftest file is behind every test, and an edit to one is judged by those that run.
    has_same_support = now and (checks.suite_wide or _support(was) <= _support(now))
    if now and has_same_support and not pair.missing and _checks_the_same(checks, was.node, now.node):
        return None
    reason = one_line(next(iter(old_results.values())).message)
    message = (
        f"{pair.old} was {'edited' if now else 'removed'}, and cannot be compared since it is skipped here: {reason}"
    )
    path, line = (now.path, now.line) if now else (was.path, None)
    return finding("integrity/not-compared", message, path, line, fix=_FIX)


def _edited_cases(checks: ChangedChecks, pair: Pair, old_results: dict[str, Result]) -> Finding | None:
    """Report the parameter sets that were edited or removed, and that are skipped or deselected here."""
    was, now = versions(checks, pair)
    if not (was and now and pair.new) or is_always_skipped(was):
        return None
    head = checks.head_run
    skipped = (case for case, result in old_results.items() if result.outcome is Outcome.SKIPPED)
    deselected = (case for case in checks.base_run.deselected if function_of(case) == pair.old)
    not_run = [pair.new + case.removeprefix(pair.old) for case in (*skipped, *sorted(deselected))]
    passed = head.passed
    not_run = [case for case in not_run if case not in passed]
    gone = [case for case in not_run if case not in head.tests and case not in head.deselected]
    # A row may keep its id while its values change.
    if not gone and not (not_run and _marked_rows(was) - _marked_rows(now)):
        return None
    message = f"{name_some(gone or not_run)} was edited or removed, and cannot be compared since it does not run here"
    return finding("integrity/not-compared", message, now.path, now.line, fix=_FIX)


def _marked_rows(test: TestFunction) -> set[str]:
    """The values of each `pytest.param(..., marks=...)` behind a test."""
    nodes = (node for holder in (test.node, *test.supports().values()) for node in ast.walk(holder))
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return {repr(shape(call.args)) for call in calls if any(keyword.arg == "marks" for keyword in call.keywords)}


def left_out(checks: ChangedChecks) -> Iterator[Finding]:
    """Report edits to the tests that the base never collects: they are deselected, or their whole file skips itself."""
    base, code, change = checks.base_run, checks.code, checks.change
    deselected = {*map(function_of, base.deselected)} - checks.before.cases.keys()
    skipped_files = {path for path, result in base.uncollected.items() if not result.failed}
    for path in sorted({*map(file_of, deselected), *skipped_files} & change.touched):
        old_file, new_path = code.base_file(path), checks.new_path(path)
        if old_file is None or base.refused():  # then `hidden_tests` has noted it
            continue
        names = {name_of(test).rpartition("::")[2] for test in deselected if file_of(test) == path}
        old = [node for node in _tests_in(old_file) if path in skipped_files or node.name in names]
        # A test may have moved to any other file that the change wrote.
        files = (code.file(each) for each in sorted(change.touched) if each.endswith(".py"))
        new = [node for file in files if file for node in _tests_in(file)]
        if changed := [f"`{was.name}`" for was in old if not _is_among(checks, was, new)]:
            why = "its file skips itself here" if path in skipped_files else "the settings leave it out here"
            message = f"{name_some(changed)} was edited or removed, and cannot be compared since {why}"
            yield finding("integrity/not-compared", message, new_path, fix=_FIX)


def _tests_in(file: Source) -> list[Function]:
    return [node for node in ast.walk(file.module) if isinstance(node, Function) and node.name.startswith("test")]


def _is_among(checks: ChangedChecks, was: Function, new: list[Function]) -> bool:
    """Whether any of the `new` functions checks all that `was` did."""
    namesakes_first = sorted(new, key=lambda now: now.name != was.name)  # comparing is slow, and few were renamed
    return any(_checks_the_same(checks, was, now) for now in namesakes_first)


def _checks_the_same(checks: ChangedChecks, was: Function, now: Function) -> bool:
    """Whether `now` keeps all the parameter sets and statements of `was`. It may rename locals, and add to either."""
    if not only_gained_rows(_parametrizing_decorators(was), _parametrizing_decorators(now)):
        return False
    if _imports_follow_the_source(checks, was, now):
        was, now = same_checks.without_inner_imports(was), same_checks.without_inner_imports(now)
    return same_checks.only_gained_statements(was, now)


def _imports_follow_the_source(checks: ChangedChecks, was: Function, now: Function) -> bool:
    """Whether its body imports the same names, each from the same place unless the change took it away from there."""
    old, new = same_checks.inner_imports(was), same_checks.inner_imports(now)

    def is_followed(old_origin: str, new_origin: str) -> bool:
        (*modules, name), new_name = old_origin.split("."), new_origin.rpartition(".")[2]
        has_moved = name == new_name and not checks.source_names.removed.isdisjoint([*modules, name])
        return old_origin == new_origin or has_moved

    return old.keys() == new.keys() and all(is_followed(old[name], new[name]) for name in old)


def _parametrizing_decorators(function: Function) -> list[ast.expr]:
    return [each for each in function.decorator_list if isinstance(each, ast.Call) and "param" in dotted(each.func)]


def _support(test: TestFunction) -> set[str]:
    """Return the digests of a test's helpers, fixtures and constants. Its imports are left out."""
    return {digest for digest, node in test.supports().items() if not isinstance(node, Imported)}
