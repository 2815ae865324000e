"""Plants errors in a copy, to see that the linter, the type checker and pytest still report them."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import History
from gatekeeper.checkers.checker import Checker
from gatekeeper.core.text import count, name_some
from gatekeeper.repo import globs, settings_file, tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.canaries import Planted, missed_tests
from gatekeeper.testing.results import file_of

_GENERATED = re.compile(r"generated|do not edit", re.IGNORECASE)


def in_lint(context: Context, evidence: Evidence) -> RungResult:
    return _static(evidence, context.linter, "lint error")


def in_types(context: Context, evidence: Evidence) -> RungResult:
    return _static(evidence, context.type_checker, "type error")


def _sources(layout: Layout) -> list[str]:
    paths = [path for path in layout.tree.files if layout.is_source(path) and layout.is_in_package(path)]
    layout.tree.load(paths)
    return [path for path in paths if not _GENERATED.search(layout.tree.text(path)[:300])]


def _static(evidence: Evidence, tool: Checker, what: str) -> RungResult:
    """Plant an error at the end of every file. Settings may exclude some files of a package, but not all."""
    layout = evidence.code.layout
    head, sources = layout.tree, _sources(layout)
    if not sources:
        return RungResult.skipped(tool.name, "the project has no Python source")
    covered = tool.covered(head)
    paths = [path for path in sources if covered is None or path in covered]
    if not paths:
        blind = _blind(evidence.history, tool.settings_files, f"{tool.name} covers none of the source")
        return RungResult.of(tool.name, "covers no source", [blind])
    planted = Planted.into(head, tool.canary, paths, tool.canary.any_rule)
    noticed = {problem.path for problem in tool.problems(planted.tree) if planted.is_plant(problem)}
    findings = list(_unnoticed(evidence.history, layout, tool, what, paths, noticed))
    return RungResult.of(
        tool.name, f"caught the planted {what} in {len(noticed)} of {count(len(paths), 'file')}", findings
    )


def _unnoticed(
    history: History, layout: Layout, tool: Checker, what: str, paths: Sequence[str], noticed: set[str]
) -> Iterator[Finding]:
    head = layout.tree
    silenced = [
        path
        for path in paths
        if path not in noticed and tool.suppressions.whole_file.search(head.text(path).replace("\r", ""))
    ]
    for path, lines in history.of_lines(silenced).items():
        text = head.text(path).replace("\r", "")
        line = 1 + max(text.count("\n", 0, mark.end()) for mark in tool.suppressions.whole_file.finditer(text))
        since = history.since(max(frozenset().union(*lines[line - 1 : line]), default=history.last([path])))
        message = f"{tool.name} misses a {what} planted in {path}, which has switched it off {since}"
        fix = "remove that comment, or exclude the file in the tool's settings so that the gap is on record"
        yield finding("audit/blind-tool", message, path, line, fix=fix)
    packages = {top: [p for p in paths if p.startswith(top + "/")] for top in layout.packages}
    for where, files in packages.items() if noticed else [("the source", list(paths))]:
        if files and noticed.isdisjoint(files) and not set(files) <= set(silenced):
            yield _blind(history, tool.settings_files, f"{tool.name} misses a {what} planted in every file of {where}")


def _blind(history: History, places: tool_settings.Places, message: str, suspects: Sequence[str] = ()) -> Finding:
    head = history.change.head
    files = [*tool_settings.files(head, places), *suspects] or ["gatekeeper.toml"]
    latest = max(files, key=lambda path: history.edits.get(path, [history.commits[-1]])[0])
    if latest not in head:
        return finding("audit/blind-tool", message)
    message += f"; the last change to its settings is {history.last([latest])}, in {latest}"
    return finding("audit/blind-tool", message, latest)


def in_tests(context: Context, evidence: Evidence) -> RungResult:
    """Plant a failing test in one file of each folder that has running tests, or that should have."""
    head, run = context.change.head, evidence.suite_run(context.executor)
    options = tool_settings.section(head, tool_settings.PYTEST)
    files = [file_of(test) for test, result in run.results.items() if result.passed or result.failed]
    files = [path for path in files if path.endswith(".py") and context.layout.is_test(path)]
    if not files and not run.failures:
        places = tool_settings.words(options.get("testpaths"))
        named = [path for path in context.layout.code.files if re.search(r"(^|/)test_[^/]*\.py$|_test\.py$", path)]
        files = [path for path in named if globs.covers(places, path)] or named
    files = sorted({posixpath.dirname(path): path for path in files if path in head}.values())
    if not files:
        return RungResult.skipped("tests", "no test ran")
    pattern = next(iter(tool_settings.words(options.get("python_functions"))), "test")
    name = re.sub(r"\W", "", re.sub(r"\*|\Z", "_gatekeeper_plant", pattern, count=1))
    missed = missed_tests(context.executor, head, files, name)
    findings = [_cause_of_missed_tests(context, evidence.history, missed, name)] if missed else []
    summary = f"caught the planted failing test in {len(files) - len(missed)} of {count(len(files), 'folder')}"
    return RungResult.of("tests", summary, findings)


def _cause_of_missed_tests(context: Context, history: History, missed: list[str], name: str) -> Finding:
    """Gatekeeper's own `tests.args` are the cause if the test is caught without them."""
    head, config = context.change.head, context.config
    message = f"pytest misses a failing test planted in {name_some(missed)}"
    without_args = context.with_config(replace(config, tests=replace(config.tests, args=())))
    if not config.tests.args or missed_tests(without_args.executor, head, missed, name) == missed:
        hooks = [path for path in head.files if posixpath.basename(path) == "conftest.py"]
        return _blind(history, tool_settings.PYTEST, message, hooks)
    message += f", because tests.args has `{shlex.join(config.tests.args)}`"
    fix = 'a new test that these arguments leave out never runs; name only what to leave out, as in -k "not slow"'
    if context.options.config:
        return finding("audit/blind-tool", f"{message} in {context.options.config}", fix=fix)
    own = settings_file.OWN_FILE if settings_file.OWN_FILE in head.entries else settings_file.SHARED_FILE
    return replace(_blind(history, {}, message, [own]), fix=fix)
