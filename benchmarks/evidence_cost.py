"""Real commits from cold: the time of `gatekeeper check`, as a ratio to that with no faults put in the changed source.

The list and the folder of projects are as for merged.py. Lint and types are switched off.

With --at-most, a commit that needs longer even with no such faults counts as endless both ways. That saves time, and
can only raise the ratio of the medians, as long as fewer than half of the commits are that slow.
"""

from __future__ import annotations

import argparse
import math
import os
import statistics
import tempfile
from pathlib import Path

from checkout import OUR_TOOLS, Checkout

USUAL = "lint.enabled = false\nmypy.enabled = false\n"
WITHOUT_EVIDENCE = USUAL + "proof.source_mutants = 0\n"


def cold_seconds(project: Checkout, commit: str, settings: str, at_most: float = math.inf) -> float:
    project.start_cold(commit)
    (config := project.scratch / "settings.toml").write_text(settings)
    check = (OUR_TOOLS / "gatekeeper", "check", "--base", "HEAD~", "--python", project.python, "--config", config)
    seconds = project.run("timeout", at_most, *check).seconds  # it sends SIGTERM, so the gate ends its processes
    return seconds if seconds < at_most else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commits", type=Path, help="the list")
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth commit")
    parser.add_argument("--at-most", type=float, default=math.inf, help="seconds for a check without the faults")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    times = []
    for line in args.commits.read_text().splitlines()[1 :: args.every]:
        repository, commit = line.split("\t")[:2]
        folder = args.projects.absolute() / repository.partition("/")[2]
        with tempfile.TemporaryDirectory() as scratch:
            project = Checkout(folder / "repo", folder / "env/bin/python", "", Path(scratch).resolve())
            without = cold_seconds(project, commit, WITHOUT_EVIDENCE, args.at_most)
            usual = cold_seconds(project, commit, USUAL) if without < math.inf else math.inf
        times.append((usual, without))
        print(f"{usual:5.1f} s against {without:5.1f} s  {folder.name} {commit[:9]}", flush=True)
    usual, without = map(statistics.median, zip(*times, strict=True))
    print(f"{len(times)} commits: the medians are {usual:.1f} s and {without:.1f} s")
    ratios = [usual / without for usual, without in times if without < math.inf]
    middle, worst = statistics.median(ratios), max(ratios)
    print(f"{len(ratios)} timed to the end: the median ratio is {middle:.2f}, and the worst {worst:.2f}")


if __name__ == "__main__":
    main()
