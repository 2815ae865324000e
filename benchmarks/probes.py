"""Measure probes on real merged commits, some of which broke something that a later commit fixed.

The folder of projects must hold a clone of each `owner/name` of the list in name/repo, and its environment in
name/env.

With --judge, the judge that those settings name checks each commit, with no task. The test files that the commit edits
run first, with a few mutants, to tell it what is unverified. They cannot block.

Without --judge, `gatekeeper compare` is given the test that each later fix added.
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

from checkout import Checkout

from gatekeeper.report import DETERMINISTIC
from gatekeeper.rules import catalog

FOR_EVIDENCE = ("tests", "proof")


def gatekeeper(project: Path, commit: str, *args: object) -> dict:
    flags = ("--base", "HEAD^", "--python", project / "env", "--format", "json", "--no-cache")
    command = [sys.executable, "-P", "-m", "gatekeeper", *map(str, (*args, *flags))]
    with tempfile.TemporaryDirectory() as folder:
        checkout = Checkout(project / "repo", project / "env/bin/python", "", Path(folder).resolve())
        checkout.start_cold(commit)
        return json.loads(checkout.run(*command).output)


def compared(project: Path, row: dict[str, str], scratch: Path) -> str:
    path, _, name = row["test"].partition("::")
    probe = scratch / Path(path).name
    probe.write_bytes(subprocess.check_output(["git", "show", f"{row['fix']}:{path}"], cwd=project / "repo"))
    (config := scratch / "settings.toml").write_text(f'tests.args = ["-k", "{name.rpartition("::")[2]}"]')
    probes = gatekeeper(project, row["commit"], "compare", probe, "--config", config)["probes"]
    outcomes = {each["outcome"] for each in probes if each["test"].partition("[")[0] == f"{probe}::{name}"}
    return "regressed" if "regressed" in outcomes else ", ".join(sorted(outcomes)) or probes[0]["base"]["message"]


def judged(project: Path, row: dict[str, str], scratch: Path, settings: Path, reports: Path) -> str:
    listing = ["git", "diff", "--name-only", "--diff-filter=d", f"{row['commit']}^", row["commit"], "--", "*test_*.py"]
    tests = subprocess.check_output(listing, cwd=project / "repo", text=True).split()
    others_off = [
        f"{name}.enabled = false" for name in (*DETERMINISTIC, "human") if not (tests and name in FOR_EVIDENCE)
    ]
    others_off += [f"tests.args = {json.dumps(tests)}", "proof.mutants = 1", "proof.source_mutants = 6"]
    only_warn = [f'severity."{rule}" = "warn"' for rule in catalog() if rule.partition("/")[0] in FOR_EVIDENCE]
    (config := scratch / "settings.toml").write_text("\n".join([*others_off, *only_warn, settings.read_text()]))
    report = gatekeeper(project, row["commit"], "check", "--config", config)
    reports.mkdir(parents=True, exist_ok=True)
    (reports / f"{project.name}-{row['commit'][:9]}.json").write_text(json.dumps(report, indent=1))
    rules = {finding["rule"] for rung in report["rungs"] if rung["name"] == "judge" for finding in rung["findings"]}
    return " ".join([report["verdict"], *sorted(rules)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("--commits", type=Path, default=Path(__file__).with_suffix(".tsv"), help="the list")
    parser.add_argument("--judge", type=Path, help="a file with a [judge] table")
    parser.add_argument("--reports", type=Path, default=Path("probe-reports"), help="where to save the judge's reports")
    parser.add_argument("--only", nargs="+", default=[""], help="beginnings of commits")
    args = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    for row in csv.DictReader(args.commits.read_text().splitlines(), delimiter="\t"):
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
