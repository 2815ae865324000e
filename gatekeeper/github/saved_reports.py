"""Reads and validates reports that another job saved. They are untrusted: that job ran the change's code."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gatekeeper.core.schema import SchemaError
from gatekeeper.engine import shards
from gatekeeper.engine.ladder import stopped_at
from gatekeeper.errors import GateError
from gatekeeper.github.subject import SHA
from gatekeeper.repo import excerpts
from gatekeeper.repo.change import Change
from gatekeeper.report import (
    APPROVALS,
    DETERMINISTIC,
    MOST_SHARDS,
    REVIEWS,
    Finding,
    Report,
    RungResult,
    Severity,
    Status,
    storage,
)
from gatekeeper.rules import finding, headlines
from gatekeeper.rungs.context import Context

SETUP = "setup"  # the rung that carries an error from before the ladder
LARGEST = 16 * 2**20
_FIRST_RUNGS = ("compile", "lint", "mypy", "verifiers", "tests", "integrity", "proof")  # every release has these
_NOT_IN_RELEASE = "not checked: the report was saved by an earlier release, which did not have this rung"


def merged(paths: Iterable[Path], head: str, context: Context, required: Iterable[str] = ()) -> Report:
    """The deterministic rungs of the commit `head`. Raises GateError for anything that is not exactly that."""
    files = [file for path in paths for file in _reports_at(path)]
    if not files:
        raise GateError("there is no report to publish; see which step failed in the job that checks the change")
    if len(files) > MOST_SHARDS:
        raise GateError(f"there are {len(files)} reports, and a run has at most {MOST_SHARDS} shards")
    reports = [_checked(_read(file), file.name, head, context.change) for file in files]
    if missed := sorted({name for name in required for report in reports if name not in report.required}):
        fix = "run the job that checks the change again, and give it `issues: read`"
        raise GateError(f"the report was made without requiring the verifier '{missed[0]}'; {fix}")
    if reports[0].shard is None and all(other == reports[0] for other in reports):
        return reports[0]  # after an edit of the description, every shard's job saves the one stored verdict
    report = shards.merge(reports, context)
    unread = set.intersection(*(set(part.unexamined.files) for part in reports))  # by the tests of every shard
    files_left = tuple(path for path in report.unexamined.files if path in unread)
    return replace(report, unexamined=replace(report.unexamined, files=files_left))


def guarded(report: Report, context: Context, objection: Finding | None, workflow: str) -> Report:
    """With the holds that a forged report would leave out: for a change to our settings or to its own `workflow`."""
    change = context.change
    if objection:
        objection = replace(objection, path=change.to_root(objection.path or ""))
    elif workflow and any(change.from_root(workflow) in file for file in change.files_in_repository):
        message = "the change edits the workflow that produced its report, so the report cannot be trusted"
        objection = finding("integrity/gate-changed", message, workflow)
    rung = report.rung("integrity")
    if not (objection and rung) or rung.status is Status.NOT_RUN:
        return report
    objection = replace(objection, diff=excerpts.of_file(change, change.from_root(objection.path or "")))
    others = (f for f in rung.findings if (f.rule, f.path) != (objection.rule, objection.path))
    rung = rung.with_findings((objection, *others))
    return report.with_rung(
        rung if rung.status is Status.ERROR else replace(rung, summary=headlines.summary(rung.findings))
    )


def _reports_at(path: Path) -> list[Path]:
    is_a_missing_folder = not (path.suffix or os.path.lexists(path))  # a download of no artifacts makes none
    return sorted(path.rglob("*.json")) if path.is_dir() or is_a_missing_folder else [path]


def _read(file: Path) -> Report:
    if file.is_symlink() or not file.is_file():
        raise GateError(f"the report {file.name} is missing, or is not a regular file")
    if file.stat().st_size > LARGEST:
        raise GateError(f"the report {file.name} is larger than {LARGEST // 2**20} MiB")
    try:
        return storage.loads(file.read_bytes())
    except (SchemaError, RecursionError) as error:
        raise GateError(f"the report {file.name} is refused: {error}") from None


def _checked(report: Report, name: str, head: str, change: Change) -> Report:
    project = change.project
    if report.head not in (head, change.head_sha):  # `gatekeeper check` names the test merge that it was run in
        raise GateError(f"the report {name} is of commit {report.head[:7]}, not of the current head {head[:7]}")
    if report.project != project:
        raise GateError(f"the report {name} is of the project '{report.project}', not of '{project}'")
    if setup := report.rung(SETUP):
        raise GateError(setup.summary, setup.detail)
    # This job works out the judge's answer and the approvals itself.
    saved = [_at_least_as_strict(rung) for rung in report.lifted(()).rungs if rung.name not in REVIEWS + APPROVALS]
    by_name = {rung.name: rung for rung in saved}
    expected = [each for each in DETERMINISTIC if each in (*_FIRST_RUNGS, *report.ladder, *by_name)]
    if [rung.name for rung in saved] != expected or not SHA.fullmatch(report.base):
        raise GateError(f"the report {name} is refused: it must name its base and list each rung once, in order")
    rungs = tuple(by_name.get(each) or RungResult.skipped(each, _NOT_IN_RELEASE) for each in DETERMINISTIC)
    if not stopped_at(rungs) and (idle := [rung.name for rung in rungs if rung.status is Status.NOT_RUN]):
        raise GateError(f"the report {name} is incomplete: {idle[0]} was not run")
    return replace(report, head=head, rungs=rungs, cached=False)


def _at_least_as_strict(rung: RungResult) -> RungResult:
    """The rung with a status that is at least as strict as its findings."""
    blocked = any(found.severity is not Severity.WARN for found in rung.findings)
    return rung.with_findings(rung.findings) if blocked and rung.status is not Status.FAIL else rung
