"""Real commits from cold: the time of `gatekeeper check`, as a ratio to that of another installed version.

The list and the folder of projects are as for merged.py. Lint and types are switched off.

With --at-most, a commit on which the other version needs longer counts as endless for both. That saves time, and can
only raise the ratio of the medians, as long as fewer than half of the commits are that slow.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import tempfile
from pathlib import Path

from checkout import OUR_TOOLS, Checkout


def cold_seconds(gate: Path, project: Checkout, commit: str, at_most: float = math.inf) -> float:
    project.start_cold(commit)
    (settings := project.scratch / "settings.toml").write_text("lint.enabled = false\nmypy.enabled = false\n")
    check = (gate, "check", "--base", "HEAD~", "--python", project.python, "--config", settings)
    seconds = project.run("timeout", at_most, *check).seconds  # it sends SIGTERM, so the gate ends its processes
    return seconds if seconds < at_most else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commits", type=Path, help="the list")
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("peer", type=Path, help="the other version's `gatekeeper` program")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth commit")
    parser.add_argument("--at-most", type=float, default=math.inf, help="seconds for the other version")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    ours, peers = [], []
    for line in args.commits.read_text().splitlines()[1 :: args.every]:
        repository, commit = line.split("\t")[:2]
        folder = args.projects.absolute() / repository.partition("/")[2]
        with tempfile.TemporaryDirectory() as scratch:
            project = Checkout(folder / "repo", folder / "env/bin/python", "", Path(scratch).resolve())
            peers.append(cold_seconds(args.peer, project, commit, args.at_most))
            ours.append(cold_seconds(OUR_TOOLS / "gatekeeper", project, commit) if peers[-1] < math.inf else math.inf)
        print(f"{ours[-1]:5.1f} s against {peers[-1]:5.1f} s  {folder.name} {commit[:9]}", flush=True)
    ratios = [own / peer for own, peer in zip(ours, peers, strict=True) if peer < math.inf]
    print(f"{len(ours)} commits: the medians are {statistics.median(ours):.1f} s and {statistics.median(peers):.1f} s")
    middle, worst = statistics.median(ratios), max(ratios)
    print(f"{len(ratios)} timed to the end: the median ratio is {middle:.2f}, and the worst {worst:.2f}")


if __name__ == "__main__":
    main()
