"""Does the merged verdict equal the unsharded one, and how does the slowest shard's time fall?

Usage: python benchmarks/shards.py

The shards run one after another, each from cold, as they would on runners of their own.
"""

from __future__ import annotations

import time

from projects import GATE, SQLITE_UTILS

from gatekeeper.engine import shards
from gatekeeper.report import DETERMINISTIC, Report, storage
from gatekeeper.rungs.context import Options, open_context


def check(*flags: str) -> tuple[Report, float]:
    began = time.monotonic()
    done = SQLITE_UTILS.run([*GATE, "--no-cache", "--up-to", "proof", "--format", "json", *flags])
    return storage.loads(done.stdout), time.monotonic() - began


def gist(report: Report) -> object:
    rungs = [rung for rung in report.rungs if rung.name in DETERMINISTIC]
    return [(rung.name, rung.status, sorted(found.message for found in rung.findings)) for rung in rungs]


def main() -> None:
    project = SQLITE_UTILS.prepare()
    project.seconds([GATE[0], "times"])
    whole, seconds = check()
    print("| shards | slowest shard | its tests rung | merged verdict | same findings |\n|---|---|---|---|---|")
    print(f"| 1 | {seconds:.1f} s | {whole.rung('tests').seconds:.1f} s | {whole.verdict} | |", flush=True)
    for total in (2, 4, 8):
        parts = [check("--shard", f"{index}/{total}") for index in range(1, total + 1)]
        with open_context(Options(project.root, "main", use_cache=False)) as context:
            merged = shards.merge([report for report, _ in parts], context)
        slowest, same = max(seconds for _, seconds in parts), "yes" if gist(merged) == gist(whole) else "NO"
        print(
            f"| {total} | {slowest:.1f} s | {merged.rung('tests').seconds:.1f} s | {merged.verdict} | {same} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
