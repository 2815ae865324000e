"""The one hold for everything that could not be checked, because it needs a service that experiments may not reach."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gatekeeper.core.text import clip, name_some
from gatekeeper.report import Finding, Report, RungResult, Severity
from gatekeeper.rules import finding
from gatekeeper.rules.undecided import Undecided
from gatekeeper.system import sandbox
from gatekeeper.trial.unchecked import Need

RULE = "tests/needs-service"
_MOST_NAMED = 20
_MOST_ADDRESSES = 8
_FOR_AN_AGENT = (
    "leave this to a person; it is not a fault of the change, and no code or setting should be edited for it"
)
_IF_THE_SANDBOX_CANNOT_FILTER = (
    "this machine cannot let experiments reach one server and keep them from another (see `gatekeeper doctor`); "
    "let CI on Linux check these, or have a person approve the change"
)


def of(needs: Sequence[Need]) -> Finding:
    """Return one hold for all of `needs`. It is a warning if none of the checks left out could have blocked."""
    addresses = name_some(sorted({address for need in needs for address in need.addresses}), _MOST_ADDRESSES)
    message = f"checks that use {addresses} were left out: they run broken code, which could damage data there"
    names = list(dict.fromkeys(need.name for need in needs))
    if len(names) > _MOST_NAMED:
        names = [*names[:_MOST_NAMED], f"and {len(names) - _MOST_NAMED} more"]
    fix = "" if sandbox.sees_every_connection() else _IF_THE_SANDBOX_CANNOT_FILTER
    found = finding(RULE, message, fix=fix, detail="\n".join(names))
    return found if any(need.blocks for need in needs) else replace(found, severity=Undecided.OTHER.severity)


def added_to(result: RungResult, needs: Sequence[Need]) -> RungResult:
    """Return the rung's result with one finding for `needs`, in place of any such findings that it had."""
    if not needs:
        return result
    others = [found for found in result.findings if found.rule != RULE]
    summary = f"{result.summary}; some checks need a service"
    return replace(result.with_findings([*others, of(needs)]), summary=summary)


def only_once(rungs: Iterable[RungResult]) -> tuple[RungResult, ...]:
    """Merge the rungs' `needs-service` findings into one, in the place of the first that is most severe.

    A rung that loses its finding keeps its status.
    """
    results = list(rungs)
    findings = [found for rung in results for found in rung.findings if found.rule == RULE]
    if len(findings) < 2:
        return tuple(results)
    first = min(findings, key=lambda found: list(Severity).index(found.severity))
    message = "; ".join(dict.fromkeys(found.message for found in findings))
    detail = "\n".join(dict.fromkeys(line for found in findings for line in found.detail.splitlines()))
    merged = replace(first, message=message, detail=clip(detail))

    def with_only_the_merged_one(rung: RungResult) -> RungResult:
        kept = (found for found in rung.findings if found is first or found.rule != RULE)
        return replace(rung, findings=tuple(merged if found is first else found for found in kept))

    return tuple(map(with_only_the_merged_one, results))


def for_an_agent(report: Report) -> Report:
    """Return the report without the advice on how to lift this hold. Only a person knows which data may be lost."""

    def reworded(rung: RungResult) -> RungResult:
        findings = (replace(found, fix=_FOR_AN_AGENT) if found.rule == RULE else found for found in rung.findings)
        return replace(rung, findings=tuple(findings))

    return replace(report, rungs=tuple(map(reworded, report.rungs)))
