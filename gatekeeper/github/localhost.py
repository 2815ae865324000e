"""Explains why a test in the action's container cannot reach the job's services on localhost."""

from __future__ import annotations

import re
from dataclasses import replace

from gatekeeper.report import Finding, RungResult, Status

_ADVICE = (
    "in the action's container, localhost is the container itself: use the service's name as the host, "
    "as in postgres:5432, or run the gate on the runner with `gatekeeper init --runner --force`"
)
# Drivers that are written in C, such as libpq, say this only in words. The words only add advice, and decide nothing.
_WAS_REFUSED = re.compile(r"(?i)connection ?refused|connect call failed|errno (111|99)|can't connect|ECONNREFUSED")
_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|::1\b")


def with_advice_on_localhost(rung: RungResult) -> RungResult:
    """Return the rung with the advice added to each finding, or to its error, that tells of such a refusal."""
    if rung.status is Status.ERROR and _tells_of_a_refusal(rung.summary, rung.detail):
        rung = replace(rung, summary=f"{rung.summary}; {_ADVICE}")
    return replace(rung, findings=tuple(map(_advised, rung.findings)))


def _advised(found: Finding) -> Finding:
    if _tells_of_a_refusal(found.message, found.detail):
        return replace(found, fix=f"{_ADVICE}. If that is not the cause, {found.fix}")
    return found


def _tells_of_a_refusal(*texts: str) -> bool:
    said = "\n".join(texts)
    return bool(_WAS_REFUSED.search(said) and _LOOPBACK.search(said))
