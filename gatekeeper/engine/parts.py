"""Completes the list of a change's parts. The proof rung gives those of the source; the other files are added here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatekeeper.core.schema import build
from gatekeeper.evidence import python_parts
from gatekeeper.evidence.file_kinds import is_prose
from gatekeeper.report import RungResult, Status
from gatekeeper.report.parts import Evidence, Part, PartKind
from gatekeeper.rungs.context import Context
from gatekeeper.runtime.site.gatekeeper_runtime.events import Read


def of_change(context: Context, results: Sequence[RungResult]) -> tuple[Part, ...]:
    """The paths are from the repository's root."""
    proof = next(result for result in results if result.name == "proof")
    if "parts" in proof.facts:
        parts = [build(Part, each) for each in proof.facts["parts"]]
    else:
        parts = python_parts.unexamined(context.code, "the proof rung did not run")
    ran = {result.name for result in results if result.status in (Status.PASS, Status.HOLD)}
    parts += _of_other_files(context, {part.path for part in parts}, ran)
    return tuple(replace(part, path=context.change.to_root(part.path)) for part in parts)


def _of_other_files(context: Context, listed: set[str], ran: set[str]) -> Iterator[Part]:
    change = context.change
    reads = context.main_run.run.of(Read) if "tests" in ran else []
    read_by_source = {read.path for read in reads if not read.by_test}
    for file in change.files:
        path, layout = file.path, context.layout if file.new else context.base_layout
        is_judged_as_a_check = layout.is_check(path) and "integrity" in ran
        is_judged_as_a_verifier = layout.is_verifier(path) and "verifiers" in ran
        if path in listed or is_judged_as_a_check or is_judged_as_a_verifier:
            continue
        if layout.is_source(path) and not layout.is_check(path):
            continue  # only its comments or its layout changed
        first = min(change.added_lines(path), default=1) if file.new else None
        part = Part(path, None, first, Evidence.NOT_EXAMINED, size=change.size_of(path))
        if path in read_by_source:
            yield replace(part, evidence=Evidence.EXECUTED, why="it is read during the tests, but no fault was tried")
        elif is_prose(context.project, path):
            yield replace(part, kind=PartKind.PROSE, why="it is prose")
        elif "verifiers" in ran and any(each.result_at(path) for each in context.verifiers.sides.head.values()):
            yield replace(part, evidence=Evidence.EXECUTED, why="a verifier accepts it")
        else:
            yield replace(part, why="no check looks at this file" if file.new else "it was removed")
