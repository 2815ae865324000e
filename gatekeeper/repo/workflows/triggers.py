"""When a workflow runs, and with which values of its matrix."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from gatekeeper.repo import globs
from gatekeeper.repo.workflows.files import items, string, strings, table

MOST_JOBS = 256  # GitHub's own limit on a matrix


class Stage(IntEnum):
    """When a check runs. A higher one can stand in for a lower."""

    BY_HAND = 0
    AFTER_MERGE = 1  # or on a schedule, a tag, another branch
    ON_PUSH = 2
    ON_PULL_REQUEST = 3


@dataclass(frozen=True)
class Trigger:
    stage: Stage = Stage.BY_HAND
    event: str = ""
    paths: tuple[str, ...] = ()  # GitHub's filter: the last pattern that matches decides, and "!" excludes


def triggers(on: object, branches: tuple[str, ...]) -> Iterator[Trigger]:
    """`branches` are the names that the default branch may have."""
    for event, value in (on if isinstance(on, dict) else dict.fromkeys(strings(on))).items():
        if event == "workflow_call":
            continue  # it counts where it is called
        filters = table(value)
        stage = Stage.BY_HAND if event.endswith("_dispatch") else Stage.AFTER_MERGE
        reaches = any(selects(_filter(filters, "branches"), branch) for branch in branches)
        each_commit = "types" not in filters or {"opened", "synchronize"} <= set(strings(filters["types"]))
        if event.startswith("pull_request") and "review" not in event and reaches and each_commit:
            stage = Stage.ON_PULL_REQUEST if event == "pull_request" else Stage.ON_PUSH
        elif event == "merge_group" or (event == "push" and _on_any_branch(filters)):
            stage = Stage.ON_PUSH
        yield Trigger(stage, event, _filter(filters, "paths"))


def selects(patterns: Iterable[str], name: str) -> bool:
    """GitHub's filters: none selects everything; otherwise the last pattern that matches decides."""
    patterns = list(patterns)
    verdicts = [pattern[:1] != "!" for pattern in patterns if globs.matches(pattern.removeprefix("!"), name)]
    return verdicts[-1] if verdicts else not patterns


def _filter(filters: dict[str, Any], key: str) -> tuple[str, ...]:
    if ignored := strings(filters.get(f"{key}-ignore")):
        return ("**", *(f"!{pattern}" for pattern in ignored))
    return tuple(strings(filters.get(key)))


def _on_any_branch(filters: dict[str, Any]) -> bool:
    patterns = _filter(filters, "branches")
    return selects(patterns, "agent/work") if patterns else not _filter(filters, "tags")


def combinations(matrix: object) -> list[dict[str, Any]] | None:
    """Each job of a matrix; None if an expression makes it."""
    if string(matrix) or any(string(values) for values in table(matrix).values()):
        return None
    axes = {key: items(values) for key, values in table(matrix).items() if key not in ("include", "exclude")}
    product = itertools.islice(itertools.product(*axes.values()), 16 * MOST_JOBS)
    jobs = [dict(zip(axes, values, strict=True)) for values in product]
    excluded, included = (
        [_flat(table(entry)) for entry in items(table(matrix).get(key))] for key in ("exclude", "include")
    )
    jobs = [job for job in map(_flat, jobs) if not any(entry.items() <= job.items() for entry in excluded)]
    original, added = jobs if axes or not included else [], []
    for entry in included:
        fitting = [
            job for job in original if all(job.get(key) == entry[key] for key in entry if key.partition(".")[0] in axes)
        ]
        for job in fitting:
            job.update(entry)
        added += [] if fitting else [entry]
    return [*original, *added][:MOST_JOBS]


def _flat(job: dict[str, Any]) -> dict[str, Any]:
    flat = {key: value for key, value in job.items() if isinstance(value, str)}
    return flat | {f"{key}.{inner}": string(value) for key in job for inner, value in table(job[key]).items()}
