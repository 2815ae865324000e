"""Tells the findings that a conversation caused from those that were there before it. In doubt, a finding is new."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.core.noise import tidy
from gatekeeper.repo import excerpts
from gatekeeper.report import Finding, Report, RungResult, Severity, Status
from gatekeeper.system.cache import digest

# A file that does not load shows its first mistake only.
_HIDING_OTHERS = ("compile/", "tests/not-collected", "smoke/import")
# Line numbers and durations. Other numbers stay, since a test that now fails with another value has a new cause.
_PLACE_OR_TIME = re.compile(r"(?<=\.py):\d+(:\d+)?|\bline \d+|\b\d+\.\d+ ?s\b")


@dataclass(frozen=True)
class Earlier:
    """The gate's report on a tree from before the conversation."""

    report: Report
    edited: Container[str]  # the files that differ from that tree now, from the repository's root
    with_old_names: Callable[[Finding], Finding] = lambda found: found
    turns: Sequence[list[str]] = ()  # the `identities` of the findings at the end of each turn since


def without_old(report: Report, earlier: Iterable[Earlier]) -> Report:
    """Return the report with only what is new. A second copy of an old finding is new."""
    old, old_errors = Counter[Finding](), set[tuple[str, str]]()
    for each in earlier:
        old |= Counter(_also_in(each, report))
        # An error means that nothing was checked, so it stays unless an old failure can explain it.
        if has_failure(each.report):
            old_errors |= {_error(rung) for rung in each.report.rungs if rung.status is Status.ERROR}

    def is_new(found: Finding) -> bool:
        old[found] -= 1
        return old[found] < 0

    rungs = (rung for rung in report.rungs if rung.status is not Status.ERROR or _error(rung) not in old_errors)
    return replace(report, rungs=tuple(rung.with_findings(filter(is_new, rung.findings)) for rung in rungs))


def has_failure(report: Report) -> bool:
    return any(found.severity is Severity.FAIL for found in report.findings)


def identities(findings: Iterable[Finding]) -> list[str]:
    return sorted(map(_identity, findings))


def _also_in(earlier: Earlier, report: Report) -> Iterator[Finding]:
    """The findings of `report` that the earlier tree had, and every turn since."""
    comparable = (f for f in earlier.report.findings if not (f.path in earlier.edited and _may_hide_more(f)))
    lasting = Counter(identities(comparable))
    for turn in earlier.turns:
        lasting &= Counter(turn)
    for found in report.findings:
        lasting[key := _identity(earlier.with_old_names(found))] -= 1
        if lasting[key] >= 0:
            yield found


def _may_hide_more(found: Finding) -> bool:
    """Whether the finding could read the same after a further mistake in its file."""
    return found.rule.startswith(_HIDING_OTHERS) or excerpts.is_shortened(found.diff)


def _identity(found: Finding) -> str:
    lines = found.detail.splitlines()
    # Of pytest's output, only the error: the rest quotes the source and the logs, which change with any edit.
    detail = [line for line in lines if line.startswith("E ")] or lines
    edits = [changed_lines for changed_lines, _ in excerpts.edits_in(found.diff)]
    return digest(found.rule, found.severity, found.path, _steady("\n".join([found.message, *detail])), edits)


def _error(rung: RungResult) -> tuple[str, str]:
    return rung.name, _steady(rung.summary)


def _steady(text: str) -> str:
    return _PLACE_OR_TIME.sub("", tidy(text))
