"""Merges the findings of old tests that fail for one reason, so that a person is asked once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.core.text import name_some
from gatekeeper.report import Finding, Place
from gatekeeper.testing.results import Result

_LEAST_MERGED = 3
_MOST_DIFFS = 3
_VARIES = re.compile(r"0x[0-9a-f]+|\b\d+\b|(?<=No module named ')(\w+)\.[\w.]+")


class OldFailure(NamedTuple):
    """One old test that fails on the new code."""

    finding: Finding
    name: str  # quoted
    failure: Result
    said: str  # its error, on one line
    is_rewritten: bool  # the test's own lines changed


def merged(failures: Iterable[OldFailure]) -> Iterator[Finding]:
    by_cause: dict[object, list[OldFailure]] = {}
    for each in failures:
        by_cause.setdefault((each.finding.rule, _cause_of(each)), []).append(each)
    for group in by_cause.values():
        if len(group) < _LEAST_MERGED:
            yield from (each.finding for each in group)
        else:
            yield _finding_for(group)


def _cause_of(old: OldFailure) -> object:
    """An error is its own cause. A failed assertion is caused by the edit that makes it pass again."""
    if old.failure.failed_assertion:
        edits = tuple(row.strip() for row in old.finding.diff.splitlines() if row.startswith(("+", "-")))
        return edits or old.name
    return _VARIES.sub(lambda found: found[1] or "", old.said)


def _finding_for(group: list[OldFailure]) -> Finding:
    first, *others = group
    rewritten = sum(each.is_rewritten for each in group)
    if rewritten == len(group):
        edited = "each was edited or removed"
    else:
        edited = f"{rewritten} were edited, and the rest have" if rewritten else "they were not edited, but have"
        edited += " changed helpers or data"
    where = "the base too" if first.finding.rule == "integrity/failing-test-edited" else "the new code"
    message = f"{len(group)} old tests fail alike on {where} ({name_some([each.name for each in group])}); {edited}"
    diffs = list(dict.fromkeys(each.finding.diff for each in group if each.finding.diff))[:_MOST_DIFFS]
    places = tuple(Place(each.finding.path or "", each.finding.line) for each in others)
    return replace(first.finding, message=f"{message}: `{first.said}`", diff="\n".join(diffs), others=places)
