"""Real commits from cold: `gatekeeper check` on each, beside `ruff; mypy; pytest` at that commit.

The list and the folder of projects are as for merged.py. The list's third column has the arguments with which Python
runs the suite. With --peer, another installed version checks each commit too, and the rules that differ are shown.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import tempfile
from pathlib import Path

from checkout import OUR_TOOLS, STATIC_ONLY_WARNS, Checkout


def check_cold(gate: Path, project: Checkout, commit: str) -> tuple[float, dict]:
    project.start_cold(commit)
    (settings := project.scratch / "settings.toml").write_text(STATIC_ONLY_WARNS)
    flags = ("--base", "HEAD~", "--python", project.python, "--config", settings, "--format", "json", "--keep-going")
    done = project.run(gate, "check", *flags)
    return done.seconds, json.loads(done.output)


def said_by(report: dict) -> set[str]:
    findings = (each for rung in report["rungs"] for each in rung["findings"])
    evidence = (f"{part['path']} {part['name']} is {part['evidence']}" for part in report.get("changes", ()))
    return {report["verdict"], *evidence, *(f"{each['rule']} {each['path']}:{each['line']}" for each in findings)}


def summary(ratios: list[float]) -> str:
    slow = sorted(ratios)[math.ceil(0.95 * len(ratios)) - 1]
    return f"median {statistics.median(ratios):.2f}, 95th percentile {slow:.2f}, worst {max(ratios):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commits", type=Path, help="the list")
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("--gate", type=Path, default=OUR_TOOLS / "gatekeeper")
    parser.add_argument("--peer", type=Path, help="another version's `gatekeeper` program")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth commit")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    ours, peers = [], []
    for line in args.commits.read_text().splitlines()[1 :: args.every]:
        repository, commit, tests = line.split("\t")
        folder = args.projects.absolute() / repository.partition("/")[2]
        with tempfile.TemporaryDirectory() as scratch:
            project = Checkout(folder / "repo", folder / "env/bin/python", tests, Path(scratch).resolve())
            seconds, report = check_cold(args.gate, project, commit)
            baseline = project.baseline()
            ours.append(seconds / baseline)
            print(f"{ours[-1]:5.2f} of {baseline:4.1f} s  {folder.name} {commit[:9]} {report['verdict']}", flush=True)
            if args.peer:
                seconds, theirs = check_cold(args.peer, project, commit)
                peers.append(seconds / baseline)
                print(f"{peers[-1]:5.2f} for the peer")
                for whose, one, other in (("here", report, theirs), ("the peer", theirs, report)):
                    for text in sorted(said_by(one) - said_by(other)):
                        print(f"      only {whose}: {text}")
    print(f"{len(ours)} commits: {summary(ours)}")
    if peers:
        print(f"the peer: {summary(peers)}")


if __name__ == "__main__":
    main()
