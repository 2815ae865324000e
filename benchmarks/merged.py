"""Replay a list of merged commits with some rungs, save each report, and count what each rule said.

The list is a tab-separated file whose first two columns are a repository and a commit. For `owner/name`, the folder of
projects must hold a clone in name/repo and its environment in name/env. A report that is already saved is not made
again, so an interrupted run goes on where it stopped.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from gatekeeper.report import DETERMINISTIC


def replay(gate: Path, project: Path, commit: str, settings: Path) -> dict:
    command = [gate, "replay", "--keep-going", "--format", "json", "--config", settings, "--python", project / "env"]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    output = subprocess.check_output([*command, commit], cwd=project / "repo", env=env, stdin=subprocess.DEVNULL)
    return json.loads(output)[0]


def settings_from_init(gate: Path, project: Path, commit: str, clone: Path) -> str:
    """What `gatekeeper init` would have written just before this commit. One clone serves all, to keep mypy warm."""
    if not clone.exists():
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", project / "repo", clone], check=True)
    for args in (("checkout", "--quiet", "--force", f"{commit}^"), ("clean", "--quiet", "--force", "-d")):
        subprocess.run(["git", *args], cwd=clone, check=True)
    env = {**os.environ, "VIRTUAL_ENV": str(project / "env")}
    subprocess.check_output([gate, "init"], cwd=clone, env=env, stdin=subprocess.DEVNULL)
    return (clone / "gatekeeper.toml").read_text()


def outcomes(report: dict) -> dict[tuple[str, str], str]:
    """The first message for each severity and rule."""
    found = {("error", rung["name"]): rung["summary"] for rung in report["rungs"] if rung["status"] == "error"}
    for rung in report["rungs"]:
        found |= {(each["severity"], each["rule"]): each["message"] for each in reversed(rung["findings"])}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commits", type=Path, help="the list")
    parser.add_argument("projects", type=Path, help="the folder of projects")
    parser.add_argument("reports", type=Path, help="a folder to save the reports in")
    parser.add_argument("--rungs", default="smoke", help="separated by commas; default: smoke")
    parser.add_argument("--gate", type=Path, default=Path(sys.executable).with_name("gatekeeper"))
    parser.add_argument("--only", nargs="+", default=[""], help="names of projects, or beginnings of commits")
    parser.add_argument("--init", action="store_true", help="use the settings that `init` writes; needs lint and mypy")
    parser.add_argument("--set", nargs="+", default=[], help="more settings, such as proof.mutants=1")
    args = parser.parse_args()
    args.reports.mkdir(parents=True, exist_ok=True)
    settings = args.reports.absolute() / "settings.toml"
    others_off = "".join(f"{name}.enabled = false\n" for name in DETERMINISTIC if name not in args.rungs.split(","))
    others_off += "".join(f"{line}\n" for line in args.set)
    settings.write_text(others_off)
    counts: Counter[tuple[str, str]] = Counter()
    verdicts: Counter[str] = Counter()
    for line in args.commits.read_text().splitlines()[1:]:
        repository, commit = line.split("\t")[:2]
        name = repository.partition("/")[2]
        if not any(wanted == name or commit.startswith(wanted) for wanted in args.only):
            continue
        saved = args.reports / f"{name}-{commit[:9]}.json"
        if not saved.exists():
            if args.init:
                settings = saved.with_suffix(".toml").absolute()
                written = settings_from_init(args.gate, args.projects.absolute() / name, commit, args.reports / name)
                settings.write_text(others_off + written)
            saved.write_text(json.dumps(replay(args.gate, args.projects.absolute() / name, commit, settings), indent=1))
        report = json.loads(saved.read_text())
        print(f"{name} {commit[:9]} {report['verdict']} {sum(rung['seconds'] for rung in report['rungs']):.1f} s")
        for (severity, rule), message in outcomes(report).items():
            print(f"    {severity} {rule}: {message[:300]}", flush=True)
        counts.update(outcomes(report).keys())
        verdicts[report["verdict"]] += 1
        counts.update(("auto", rule) for rule in report.get("needs_a_person", ()))
        if report["verdict"] == "pass" and report.get("needs_a_person") == []:
            counts["auto", "would have merged alone"] += 1
    print(f"\n{verdicts.total()} commits: {dict(verdicts)}")
    for (severity, rule), count in sorted(counts.items()):
        print(f"{count:5}  {severity:5}  {rule}")


if __name__ == "__main__":
    main()
