"""Finds tests that have been skipped, or expected to fail, for a long time."""

from __future__ import annotations

import re
from collections import Counter

from gatekeeper.audit.evidence import Evidence
from gatekeeper.core.text import count, name_some, one_line
from gatekeeper.report import RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import Outcome, file_of, function_of, name_of

LONG_DAYS = 90
_MARK = re.compile(r"skip|xfail|expectedFailure", re.IGNORECASE)
# Such a test does run, on another machine.
_ELSEWHERE = re.compile(
    r"platform|version|os\.name|geteuid|\b(win(32|dows)?|darwin|mac ?os|linux|posix|pypy|cpython|python ?\d|py3)", re.I
)
_WANTS = re.compile(r"not (installed|available|found)|could not (find|import)|requires|needs|missing", re.IGNORECASE)


def check(context: Context, evidence: Evidence) -> RungResult:
    run, history = evidence.suite_run(context.executor), evidence.history
    if not run.results and not run.uncollected:
        return RungResult.skipped("skips", "no test ran")
    collection, results = Collection.of(context.code, run), run.results | run.uncollected
    idle = {test: result for test, result in results.items() if result.outcome in (Outcome.SKIPPED, Outcome.XFAILED)}
    marks = {test: mark for test in idle if (mark := _mark(context.code, collection, test))}
    marks = {t: m for t, m in marks.items() if "mark.skip(" in m[2] or not _ELSEWHERE.search(m[2] + idle[t].message)}
    lacking = Counter(idle[test].message for test in marks if _lacks_something(marks[test][2], idle[test].message))
    marks = {test: mark for test, mark in marks.items() if not _lacks_something(mark[2], idle[test].message)}
    lines = history.of_lines(sorted({path for path, _, _ in marks.values()}))
    groups: dict[tuple[str, Outcome, str], dict[str, int]] = {}
    for test, (path, line, _) in marks.items():
        written = frozenset().union(*lines[path][line - 1 : line])
        if written and max(written).days_ago > LONG_DAYS:
            groups.setdefault((path, idle[test].outcome, idle[test].message), {})[name_of(function_of(test))] = line
    findings = []
    for (path, outcome, reason), tests in groups.items():
        since = history.since(max(commit for line in tests.values() for commit in lines[path][line - 1]))
        state = "skipped" if outcome is Outcome.SKIPPED else "expected to fail"
        who = f"{name_some(list(tests))} {'is' if len(tests) == 1 else 'are'}"
        message = f"{who} {state} here, by a line that is unchanged {since}: {one_line(reason)}"
        findings.append(finding("audit/long-skipped", message, path, min(tests.values())))
    notes = (
        f"{number} skipped because this machine lacks something: {one_line(reason)}"
        for reason, number in lacking.items()
    )
    summary = f"{len(idle)} of {count(len(results), 'test')} skipped or expected to fail"
    return RungResult.of("skips", summary, findings, notes)


def _lacks_something(mark: str, reason: str) -> bool:
    """Whether it is skipped because this machine lacks something. History cannot say since when."""
    conditional = re.search(r"skipif|skipunless|importorskip|^if |^try:|^$", mark, re.IGNORECASE)
    return bool(conditional and _WANTS.search(reason))


def _mark(code: ParsedChange, collection: Collection, test: str) -> tuple[str, int, str] | None:
    """The file, the line and the text of what keeps a test from running; failing that, of the test's first line."""
    written = collection.written(test) if test in collection.run.tests else None
    file = written.module.file if written else code.file(file_of(test))
    if file is None:
        return None
    holders = [written.node, *file.around(written.node)] if written else []
    decorators = [decorator for node in holders for decorator in getattr(node, "decorator_list", ())]
    statements = [s for s in (*(written.node.body if written else ()), *file.module.body) if not hasattr(s, "name")]
    for node in (*decorators, *statements):
        text = file.text(node)
        if (found := _MARK.search(text)) and not text.startswith(("import", "from", '"', "'")):
            return file.path, node.lineno + text.count("\n", 0, found.start()), text
    return (file.path, min(node.lineno for node in (written.node, *decorators)), "") if written else None
