"""Real commits from cold: the time of `gatekeeper check`, as a ratio to that of another installed version.

The list and the folder of projects are as for merged.py. Lint and types are switched off.
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from checkout import OUR_TOOLS, Checkout


def cold_seconds(gate: Path, project: Checkout, commit: str) -> float:
    project.start_cold(commit)
    (settings := project.scratch / "settings.toml").write_text("lint.enabled = false\nmypy.enabled = false\n")
    return project.run(gate, "check", "--base", "HEAD~", "--python", project.python, "--config", settings).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commits", type=Path, help="the list")
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("peer", type=Path, help="the other version's `gatekeeper` program")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth commit")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    ours, peers = [], []
    for line in args.commits.read_text().splitlines()[1 :: args.every]:
        repository, commit = line.split("\t")[:2]
        folder = args.projects.absolute() / repository.partition("/")[2]
        with tempfile.TemporaryDirectory() as scratch:
            project = Checkout(folder / "repo", folder / "env/bin/python", "", Path(scratch).resolve())
            peers.append(cold_seconds(args.peer, project, commit))
            ours.append(cold_seconds(OUR_TOOLS / "gatekeeper", project, commit))
        print(f"{ours[-1] / peers[-1]:5.2f} of {peers[-1]:5.1f} s  {folder.name} {commit[:9]}", flush=True)
    of_medians = statistics.median(ours) / statistics.median(peers)
    median_ratio = statistics.median(own / peer for own, peer in zip(ours, peers, strict=True))
    print(f"{len(ours)} commits: the ratio of the medians is {of_medians:.2f}, and the median ratio {median_ratio:.2f}")


if __name__ == "__main__":
    main()
