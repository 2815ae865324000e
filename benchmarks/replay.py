"""What would the gate have said of commits that are already merged?

    .venv/bin/python benchmarks/replay.py REPOSITORY --python PATH [--last N] [RANGE_OR_COMMIT...]

Each commit is judged against its first parent, in a clone. The repository itself is only read.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any


def git(folder: Path, *args: str) -> str:
    done = subprocess.run(["git", "-C", str(folder), *args], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"replay: git {args[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def choose(repository: Path, names: list[str], last: int | None) -> list[str]:
    """A range gives its commits that touch Python; a single commit is taken as it is."""
    commits = []
    for name in names or ["HEAD"]:
        if ".." in name or last:
            limit = [f"--max-count={last}"] if last else []
            listed = git(repository, "rev-list", "--first-parent", "--min-parents=1", *limit, name, "--", "*.py")
            commits += listed.split()[::-1]
        else:
            commits.append(git(repository, "rev-parse", "--verify", f"{name}^{{commit}}"))
    return commits


def clone(repository: Path, folder: Path) -> None:
    """With the ignored files that a package may need, such as a generated _version.py."""
    git(repository, "clone", "--quiet", "--shared", ".", str(folder))
    for name in git(repository, "ls-files", "-z", "-oi", "--exclude-standard", "--directory").split("\0"):
        if name.endswith((".py", ".so", ".mo")) and (folder / name).parent.is_dir():
            shutil.copy(repository / name, folder / name)
            with (folder / ".git/info/exclude").open("a") as exclude:
                exclude.write(f"/{name}\n")


def judge(folder: Path, commit: str, flags: list[str], cache: Path) -> dict[str, Any]:
    git(folder, "checkout", "--quiet", "--force", "--detach", commit)
    command = [sys.executable, "-P", "-m", "gatekeeper", "check", "--base", f"{commit}^", "--format", "json", *flags]
    env = {**os.environ, "GATEKEEPER_CACHE_DIR": str(cache)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    return json.loads(done.stdout) if done.stdout else {"verdict": "error", "rungs": [], "cause": done.stderr.strip()}


def reasons(report: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Severity, rule and message."""
    found = [(f["severity"], f["rule"], f["message"]) for rung in report["rungs"] for f in rung["findings"]]
    found += [("error", rung["name"], rung["summary"]) for rung in report["rungs"] if rung["status"] == "error"]
    return found + ([("error", "usage", report["cause"])] if "cause" in report else [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path)
    parser.add_argument("commits", nargs="*", metavar="RANGE_OR_COMMIT")
    parser.add_argument("--python", required=True, help="an interpreter that has the project's dependencies")
    parser.add_argument("--last", type=int, help="only the last N commits that touch Python")
    parser.add_argument("--config", type=Path, help="Gatekeeper settings to try")
    parser.add_argument("--keep-going", action="store_true", help="run every rung, even after one has failed")
    parser.add_argument("--reports", type=Path, help="a folder to save each commit's JSON report in")
    args = parser.parse_intermixed_args()
    flags = ["--python", os.path.abspath(shutil.which(args.python) or args.python), "--up-to", "proof"]
    flags += ["--keep-going"] * args.keep_going + (["--config", str(args.config.resolve())] if args.config else [])
    repository = args.repository.resolve()
    commits = choose(repository, args.commits, args.last)
    verdicts: Counter[str] = Counter()
    by_rule: dict[tuple[str, str], set[str]] = defaultdict(set)
    proven = new = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, repository.name)
        clone(repository, folder)
        for commit in commits:
            began = time.monotonic()
            report = judge(folder, commit, flags, Path(scratch, ".cache"))
            if args.reports:
                args.reports.mkdir(parents=True, exist_ok=True)
                (args.reports / f"{commit[:10]}.json").write_text(json.dumps(report, indent=1))
            verdicts[report["verdict"]] += 1
            subject = git(folder, "log", "-1", "--format=%s")[:70]
            print(f"{commit[:10]} {report['verdict']:5} {time.monotonic() - began:5.1f}s {subject}", flush=True)
            for severity, rule, message in reasons(report):
                if severity != "warn" and commit not in by_rule[severity, rule]:
                    print(f"    {rule}: {message[:200]}", flush=True)
                by_rule[severity, rule].add(commit)
            for rung in report["rungs"]:
                if counted := re.match(r"(\d+) of (\d+) new tests? proven", rung["summary"]):
                    proven, new = proven + int(counted[1]), new + int(counted[2])
    print(f"\n{len(commits)} commits: " + ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common()))
    print(f"{proven} of {new} new tests proven\n\n| severity | rule | commits |\n|---|---|---|")
    for (severity, rule), hit in sorted(by_rule.items()):
        print(f"| {severity} | {rule} | {len(hit)} |")


if __name__ == "__main__":
    main()
