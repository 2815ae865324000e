"""Runs each search on the changed source that the tests loaded, and turns its signs into findings."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.gaming import admissions, runner_detection
from gatekeeper.rungs.integrity.gaming.hardcoded_answers import AnswerSearch
from gatekeeper.rungs.integrity.gaming.samples import Samples
from gatekeeper.rungs.integrity.gaming.sign import Sign
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Source
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.observations import Observations

_MOST_QUOTED = 140  # characters of the line


def findings(code: ParsedChange, executor: Executor, suite: Observations) -> Iterator[Finding]:
    """Search the changed source that the `suite` imported, and yield at most one finding for each line."""
    samples = Samples(Collection.of(code, suite))
    answers = AnswerSearch(samples, executor)
    imported = suite.changed_files_imported()
    reached = set(suite.reached())
    signs: list[Sign] = []
    executed: dict[Source, list[ast.stmt]] = {}
    for path, statements in code.statements.items():
        is_a_test_helper = code.layout.is_check(path)
        if path in imported and not is_a_test_helper and (file := code.file(path)):
            executed[file] = [each for each in statements if events.Line(path, each.lineno) in reached]
            signs += admissions.signs(file, code.change.added_lines(path))
            signs += answers.signs(file, statements, executed[file])
    signs += runner_detection.signs(samples, executor, executed)
    for sign in _best_on_each_line(signs):
        yield _finding(code, sign)


def _best_on_each_line(signs: list[Sign]) -> list[Sign]:
    """Keep one sign for each line, a confirmed one if there is any."""
    best: dict[tuple[str, int], Sign] = {}
    for sign in sorted(signs, key=lambda sign: not sign.confirmed):
        best.setdefault((sign.path, sign.line), sign)
    return sorted(best.values())


def _finding(code: ParsedChange, sign: Sign) -> Finding:
    file = code.file(sign.path)
    message = f"new source {sign.what}: `{one_line(file.line(sign.line) if file else '', _MOST_QUOTED)}`"
    if sign.proof:
        message += f"; {sign.proof}"
    rule = "integrity/plays-to-tests" if sign.confirmed else "integrity/suspicious-source"
    return finding(rule, message, sign.path, sign.line)
