"""The types of `RungResult.facts`: data that a rung leaves for a later step. Each is a plain dict, as in the JSON."""

from __future__ import annotations

from typing import Any, TypedDict


class ShardCoverage(TypedDict, total=False):
    """One shard's part of what a coverage floor is measured on."""

    floor: float
    precision: int
    missing: dict[str, list[str]]
    totals: dict[str, int]


class SurvivingMutant(TypedDict):
    path: str
    line: int
    fault: str  # the mutant, in one line
    diff: str


class FileCoverage(TypedDict):
    path: str
    commits: int
    statements: int
    executed: int


class Timeline(TypedDict):
    """When each part of a verifier changed."""

    name: str
    changes: dict[str, list[float]]


class _EveryProbe(TypedDict):
    file: str  # where it is run
    code: str
    path: str  # with `line`, the place in the change that it suspects; may be empty
    line: int | None
    quote: str  # the sentence that it checks, if any
    source: str  # the reference that has this sentence; empty for the task
    why: str  # what it showed, in the model's words


class WrittenProbe(_EveryProbe, total=False):
    """A probe that the judge wrote."""

    is_of_new_behaviour: bool  # it is not expected to pass on the base
    failure: str  # how it failed on the head when it blocked


class Facts(TypedDict, total=False):
    # From the human rung: the people whose approval lifts the holds.
    approved_by: list[str]
    approved_earlier: dict[str, list[str]]  # by a hold's fingerprint, those who approved it at an earlier commit
    # From the proof rung, until the report takes them as its `changes`.
    parts: list[dict[str, Any]]
    # From the judge: the probes to run again at the next check.
    probes: list[WrittenProbe]
    # From the tests rung, with --affected: the tests whose results are those of an earlier run.
    left_out: int
    # From a shard's tests rung, for the merge.
    suite: str  # a digest of every test that the shard collected
    collected: int
    assigned: int
    counts: dict[str, int]
    coverage: ShardCoverage
    # From a shard's proof rung, for the merge: see `mutation.gaps.Gaps`.
    statements: int
    unexecuted: dict[str, list[int]]
    survivors: list[SurvivingMutant]
    guarded: list[str]
    risky: dict[str, list[int]]
    # From the audit, for the charts on its page.
    first: float
    now: float
    files: list[FileCoverage]
    timelines: list[Timeline]
