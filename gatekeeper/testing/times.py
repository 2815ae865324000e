"""Reads and writes each test function's duration, which balances shards. Every shard must read the same file."""

from __future__ import annotations

import json
import math
from collections import defaultdict

from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import Tree
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of


def known(tree: Tree, path: str) -> dict[str, float]:
    """Return each test function's seconds, from the committed file at `path`. Empty if there is no such file."""
    if path not in tree:
        return {}
    totals: dict[str, float] = defaultdict(float)
    try:
        for test, seconds in json.loads(tree.text(path)).items():
            totals[function_of(test)] += seconds if math.isfinite(seconds) else 0
    except (ValueError, AttributeError, TypeError):
        raise UsageError(f"{path}: not a JSON object of test ids and seconds; run `gatekeeper times`") from None
    return dict(totals)


def render(run: Observations) -> str:
    totals: dict[str, float] = {}
    for test, result in run.results.items():
        totals[function_of(test)] = round(totals.get(function_of(test), 0) + result.seconds, 4)
    return json.dumps(totals, indent=1, sort_keys=True) + "\n"
