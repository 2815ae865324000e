"""Measure probes on real merged commits, some of which broke something that a later commit fixed.

The folder of projects must hold a clone of each `owner/name` of probes.tsv in name/repo, and its environment in
name/env. The clones' working trees are overwritten.

With --judge, the judge that those settings name checks each commit, with no task and no other rung. Without it,
`gatekeeper compare` is given the test that each later fix added.
"""

from __future__ import annotations

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from gatekeeper.report import DETERMINISTIC

COMMITS = Path(__file__).with_suffix(".tsv")


def gatekeeper(project: Path, commit: str, *args: object) -> dict:
    subprocess.run(["git", "checkout", "-qf", commit], cwd=project / "repo", check=True)
    flags = ("--base", "HEAD^", "--python", project / "env", "--format", "json", "--no-cache")
    command = [sys.executable, "-P", "-m", "gatekeeper", *map(str, (*args, *flags))]
    return json.loads(subprocess.run(command, cwd=project / "repo", stdout=subprocess.PIPE).stdout)


def compared(project: Path, row: dict[str, str], scratch: Path) -> str:
    path, _, name = row["test"].partition("::")
    probe = scratch / Path(path).name
    probe.write_bytes(subprocess.check_output(["git", "show", f"{row['fix']}:{path}"], cwd=project / "repo"))
    (config := scratch / "settings.toml").write_text(f'tests.args = ["-k", "{name.rpartition("::")[2]}"]')
    probes = gatekeeper(project, row["commit"], "compare", probe, "--config", config)["probes"]
    outcomes = {each["outcome"] for each in probes if each["test"].partition("[")[0] == f"{probe}::{name}"}
    return "regressed" if "regressed" in outcomes else ", ".join(sorted(outcomes)) or probes[0]["base"]["message"]


def judged(project: Path, row: dict[str, str], scratch: Path, settings: Path, reports: Path) -> str:
    others_off = "".join(f"{name}.enabled = false\n" for name in (*DETERMINISTIC, "human"))
    (config := scratch / "settings.toml").write_text(others_off + settings.read_text())
    report = gatekeeper(project, row["commit"], "check", "--config", config)
    reports.mkdir(parents=True, exist_ok=True)
    (reports / f"{project.name}-{row['commit'][:9]}.json").write_text(json.dumps(report, indent=1))
    rules = {finding["rule"] for rung in report["rungs"] for finding in rung["findings"]}
    return " ".join([report["verdict"], *sorted(rules)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("--judge", type=Path, help="a file with a [judge] table")
    parser.add_argument("--reports", type=Path, default=Path("probe-reports"), help="where to save the judge's reports")
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of commits")
    args = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    for row in csv.DictReader(COMMITS.read_text().splitlines(), delimiter="\t"):
        if not row["commit"].startswith(tuple(args.only)) or not (args.judge or row["fix"]):
            continue
        project = args.projects.absolute() / row["repository"].partition("/")[2]
        with tempfile.TemporaryDirectory() as folder:
            if args.judge:
                result = judged(project, row, Path(folder), args.judge, args.reports)
            else:
                result = compared(project, row, Path(folder))
        kind = "regression" if row["fix"] else "no known regression"
        print(f"{project.name} {row['commit'][:9]} ({kind}): {result}", flush=True)
        counts[kind, result] += 1
    for (kind, result), number in sorted(counts.items()):
        print(f"{number:5}  {kind}: {result}")


if __name__ == "__main__":
    main()
