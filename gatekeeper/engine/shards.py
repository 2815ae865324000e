"""Merges the reports of a test suite that was split over several machines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from gatekeeper.core.settings import Config
from gatekeeper.core.text import name_some
from gatekeeper.engine.ladder import graded, not_run, stopped_at
from gatekeeper.errors import GateError
from gatekeeper.mutation.gaps import Gaps
from gatekeeper.repo.change import Change
from gatekeeper.report import DETERMINISTIC, Finding, Report, RungResult, Status
from gatekeeper.report.facts import Facts
from gatekeeper.report.parts import Part
from gatekeeper.rules import finding
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context
from gatekeeper.testing.results import Outcome

_TEST_FACTS = ("suite", "collected", "assigned", "counts", "coverage")
_RANK = (Status.FAIL, Status.ERROR, Status.NOT_RUN, Status.HOLD, Status.PASS, Status.SKIPPED)


def merge(reports: Sequence[Report], context: Context) -> Report:
    """One report for the whole suite. Raises GateError for a missing, repeated or mismatched shard."""
    if len(reports) == 1 and reports[0].shard is None:
        return reports[0]
    _check_complete(reports)
    ordered = sorted(reports, key=lambda report: report.shard.index if report.shard else 0)
    with_graded = partial(_with_graded, context.config, context.change)
    rungs: list[RungResult] = []
    for name in DETERMINISTIC:
        parts = [report.rung(name) or not_run(name, "missing from a shard's report") for report in ordered]
        merged = _combine(parts)
        if stopper := stopped_at(rungs):
            merged = merged if merged.status.stops else not_run(name, f"stopped at {stopper}")
        elif name == "tests" and merged.status in (Status.PASS, Status.HOLD):
            facts = [_facts(part, *_TEST_FACTS) for part in parts]
            merged = _whole_suite(merged, facts)
            if merged.status in (Status.PASS, Status.HOLD) and (too_low := _coverage_below_floor(facts)):
                merged = with_graded(merged, [too_low])
        elif name == "proof" and any(part.facts for part in parts) and merged.status is not Status.NOT_RUN:
            gaps = Gaps.combine([Gaps.of(part.facts) for part in parts if part.facts])
            merged = with_graded(merged, gaps.findings(context.config.proof))
        rungs.append(merged)
    merged_report = replace(ordered[0], rungs=service_hold.only_once(rungs), shard=None)
    has_evidence = all(report.has_evidence for report in reports)
    return replace(merged_report, changes=_merged_parts(ordered) if has_evidence else (), has_evidence=has_evidence)


def _merged_parts(reports: Sequence[Report]) -> tuple[Part, ...]:
    versions: dict[object, list[Part]] = {}
    for report in reports:
        seen = Counter[object]()  # a property's getter and its setter have one name
        for part in report.changes:
            seen[part.path, part.name] += 1
            versions.setdefault((part.path, part.name, seen[part.path, part.name]), []).append(part)
    return tuple(map(Part.of_shards, versions.values()))


def _check_complete(reports: Sequence[Report]) -> None:
    shards = [report.shard for report in reports if report.shard]
    if not reports or len(shards) < len(reports):
        raise GateError("the reports do not belong together: pass one whole report, or every shard of one run")
    if len({(report.base, report.head, report.project) for report in reports}) > 1:
        raise GateError("the shards are mismatched: they judged different commits or projects; run them all again")
    if len({report.ladder for report in reports}) > 1:
        raise GateError("the shards are mismatched: different releases of Gatekeeper saved them; run them all again")
    if len(totals := {shard.total for shard in shards}) > 1:
        raise GateError(f"the shards are mismatched: they count {' and '.join(map(str, sorted(totals)))} in all")
    total, seen = shards[0].total, Counter(shard.index for shard in shards)
    if repeated := [f"{index}/{total}" for index in sorted(seen) if seen[index] > 1 or not 1 <= index <= total]:
        raise GateError(f"shard {name_some(repeated)} is repeated or out of range; each must be given once")
    if missing := [f"{index}/{total}" for index in range(1, min(total, 1000) + 1) if index not in seen]:
        raise GateError(f"shard {name_some(missing)} is missing, so its tests have no result; run it again")


def _combine(parts: list[RungResult]) -> RungResult:
    worst = min(parts, key=lambda part: _RANK.index(part.status))
    return replace(
        worst,
        findings=tuple(dict.fromkeys(found for part in parts for found in part.findings)),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        summary="; ".join(dict.fromkeys(part.summary for part in parts if part.status is worst.status)),
        seconds=max(part.seconds for part in parts),
        facts={},
    )


def _facts(part: RungResult, *keys: str) -> Facts:
    if missing := [key for key in keys if key not in part.facts]:
        raise GateError(f"a shard's report of the {part.name} rung is damaged: 'facts.{missing[0]}' is missing")
    return part.facts


def _with_graded(config: Config, change: Change, result: RungResult, more: Iterable[Finding]) -> RungResult:
    """The shards' own findings have been graded already."""
    return result.with_findings(
        (*result.findings, *graded(RungResult.of(result.name, "", more), config, change).findings)
    )


def _whole_suite(merged: RungResult, parts: list[Facts]) -> RungResult:
    if len({part["suite"] for part in parts}) > 1 or sum(part["assigned"] for part in parts) != parts[0]["collected"]:
        raise GateError("the shards are mismatched: they collected different tests; give them one environment")
    counts = sum((Counter(part["counts"]) for part in parts), Counter[str]())
    if not counts and not merged.findings:
        return RungResult.skipped("tests", "the project has no tests")
    if list(counts) == [Outcome.SKIPPED]:
        return replace(merged, status=Status.ERROR, summary="every test was skipped, so nothing was checked")
    outcomes = ", ".join(f"{number} {outcome}" for outcome, number in counts.most_common())
    return replace(merged, summary=f"{outcomes} in {len(parts)} shards")


def _coverage_below_floor(parts: list[Facts]) -> Finding | None:
    """A line is missed only if every shard that measured its file missed it."""
    measured = [part["coverage"] for part in parts if part["coverage"].get("floor")]
    totals = {path: total for part in measured for path, total in part.get("totals", {}).items()}
    if not sum(totals.values()):
        return None
    gaps = (
        set.intersection(*(set(c.get("missing", {}).get(path, ())) for c in measured if path in c.get("totals", {})))
        for path in totals
    )
    percent = 100 - 100 * sum(map(len, gaps)) / sum(totals.values())
    floor = measured[0]["floor"]
    if round(percent, measured[0].get("precision", 0)) >= floor and not percent < floor == 100:
        return None
    message = f"every test passed, but the shards together cover {percent:.2f}%, below the floor of {floor:g}%"
    return finding("tests/exit-code", message)
