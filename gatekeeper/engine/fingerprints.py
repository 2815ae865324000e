"""Gives each hold a value that stays the same for as long as the finding and its code do.

An approval of a hold outlasts a push if the hold has the same fingerprint afterwards.
"""

from __future__ import annotations

from dataclasses import replace

from gatekeeper.core.noise import tidy
from gatekeeper.report import Finding, RungResult, Severity
from gatekeeper.rules import find
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.edits import lines_of
from gatekeeper.syntax.source import Function
from gatekeeper.system.cache import digest

_LENGTH = 24  # hexadecimal digits


def added_to(rung: RungResult, code: ParsedChange) -> RungResult:
    findings = (replace(each, fingerprint=_of(each, code)) for each in rung.findings)
    return replace(rung, findings=tuple(findings))


def _of(found: Finding, code: ParsedChange) -> str:
    """Empty for a hold with no place, or for a check with no answer: any push may change what that check would say."""
    rule = find(found.rule)
    if found.severity is not Severity.HOLD or not found.path or rule is None or rule.undecided:
        return ""
    places = [(found.path, found.line), *((place.path, place.line) for place in found.others)]
    edits = [row for row in found.diff.splitlines() if row.startswith(("+", "-"))]
    states = [_state_of(code, code.change.from_root(path), line) for path, line in places]
    return digest(found.rule, found.path, tidy(found.message), edits, states, _shared_checks(code))[:_LENGTH]


def _state_of(code: ParsedChange, path: str, line: int | None) -> object:
    """The function at a line, with all of its file that is not a test function; or else the file on both sides."""
    file = code.file(path) if path.endswith(".py") else None
    functions = [each for each in file.statements if isinstance(each, Function)] if file else []
    if not (file and line and any(line in lines_of(each) for each in functions)):
        return code.change.base.entries.get(path), code.change.head.entries.get(path)
    other_tests = [lines_of(each) for each in functions if each.name.startswith("test") and line not in lines_of(each)]
    left_out = {number for lines in other_tests for number in lines}
    return [text for number, text in enumerate(file.lines, 1) if number not in left_out and text.strip()]


def _shared_checks(code: ParsedChange) -> object:
    """The changed fixtures, helpers and data of the tests. A finding shows only an excerpt of those."""
    change, layout = code.change, code.layout
    shared = (path for path in sorted(change.touched) if layout.is_check(path) and path not in layout.test_modules)
    return [(path, change.head.entries.get(path)) for path in shared]
