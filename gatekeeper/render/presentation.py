"""Prepares a report for people to read: it removes noise from tools' output, and shows each diff only once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.core.noise import tidy
from gatekeeper.repo.excerpts import edits_in
from gatekeeper.report import Finding, Report


def tidied(report: Report) -> Report:
    rungs = (
        replace(
            rung,
            summary=tidy(rung.summary),
            detail=tidy(rung.detail),
            notes=tuple(map(tidy, rung.notes)),
            findings=tuple(replace(f, message=tidy(f.message), detail=tidy(f.detail)) for f in rung.findings),
        )
        for rung in report.rungs
    )
    return replace(report, rungs=tuple(rungs))


@dataclass
class Item:
    """Findings that have one edit as their cause."""

    findings: list[Finding]
    diff: str


def items(findings: Iterable[Finding]) -> list[Item]:
    """A finding whose edits have all been shown joins the item that shows them."""
    found: list[Item] = []
    shown: dict[str, Item] = {}
    for finding in findings:
        edits = dict(edits_in(finding.diff))
        changes = [key for key in edits if not key.startswith("@@ and ")]
        if changes and all(key in shown for key in changes):
            shown[changes[0]].findings.append(finding)
            continue
        texts = [text for key, text in edits.items() if key not in shown]
        found.append(Item([finding], _without_repeated_titles("\n".join(texts))))
        shown = dict.fromkeys(changes, found[-1]) | shown
    return found


def shared_errors(findings: Sequence[Finding]) -> list[str]:
    """Sentences that name the errors which many of the findings end with, such as a module that has moved."""
    errors = Counter(m[1] for f in findings if (m := re.search(r": `(?:\w+Error: )?([^`]+)`$", f.message[-300:])))
    common = ((error, number) for error, number in errors.most_common(3) if number >= 3)
    return [
        f"{'All' if n == len(findings) else f'{n} of these'} {len(findings)} have the same error: `{e}`."
        for e, n in common
    ]


def _without_repeated_titles(diff: str) -> str:
    rows, last = [], ""
    for row in diff.split("\n"):
        rows.append("@@ ..." if row == last and last else row)
        last = row if row.startswith("@@ ") else last
    return "\n".join(rows)


def not_examined(report: Report) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each list of things that the gate did not check, with its title, unless the brief says the same."""
    rest = report.unexamined
    is_listed = {re.split(r"[^\w.-]", effect.name)[0] for effect in report.effects if effect.kind == "dependency"}
    lists = (
        ("Changed files that no rung examined", () if report.has_evidence else rest.files),
        ("New dependencies", tuple(name for name in rest.dependencies if name not in is_listed)),
        ("New imports that resolve to nothing", rest.imports),
    )
    return ((title, entries) for title, entries in lists if entries)
