"""Words the rung's summary line and its notes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gatekeeper.core.text import count
from gatekeeper.report import Finding, Severity
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.verifiers.proof import Proof

_HOLDS_THAT_ARE_NO_LOOSENING = (
    "verifiers/base-rejected",
    "verifiers/history-incomplete",
    "verifiers/sandboxed",
    service_hold.RULE,
)


@dataclass(frozen=True)
class Counts:
    verifiers: int  # all of the head's
    required: int = 0
    proven: int = 0
    unproven: int = 0  # with the check scripts that have no bad case
    pending: int = 0
    results: int = 0  # the real results that were judged


def line(counts: Counts, findings: Sequence[Finding]) -> str:
    """Return the rung's summary, such as "2 proven, 1 pending, 3 results checked"."""
    times = Counter(found.rule for found in findings)
    rejected = times["verifiers/rejected"] + times["verifiers/base-rejected"]
    holds = (found for found in findings if found.severity is Severity.HOLD)
    loosenings = sum(found.rule not in _HOLDS_THAT_ARE_NO_LOOSENING for found in holds)
    parts = []
    if counts.required:
        parts.append(f"{counts.required - times['verifiers/required']} of {counts.required} required met")
    if counts.unproven:
        parts.append(f"{counts.unproven} of {counts.unproven + counts.proven} unproven")
    elif counts.proven:
        parts.append(f"{counts.proven} proven")
    if counts.pending:
        parts.append(f"{counts.pending} pending")
    if times["verifiers/already-met"]:
        parts.append(f"{times['verifiers/already-met']} met but still pending")
    if rejected:
        parts.append(f"{count(rejected, 'result')} rejected")
    elif counts.results:
        parts.append(f"{count(counts.results, 'result')} checked")
    if loosenings:
        parts.append(f"{count(loosenings, 'loosening')} for a person to review")
    if times["verifiers/history-incomplete"]:
        parts.append("earlier commits not read")
    return ", ".join(parts) or f"{count(counts.verifiers, 'verifier')}, none touched"


def note_on(proven: Proof) -> str:
    rejected = count(len(proven.rejections), "bad case")
    accepted = count(sum(result.good for result in proven.results), "good one")
    return f"'{proven.verifier.name}' rejected {rejected} and accepted {accepted}"
