"""How many shortcuts in tests and code does the gate stop, and how many honest look-alikes does it pass?

shortcuts.toml holds small projects, each with a bad change and a good one. All are green under plain pytest.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from checkout import OUR_TOOLS, STATIC_ONLY_WARNS
from verifiers import git


def commit(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Sample")


def report_on(base: dict[str, str], change: dict[str, str], python: Path) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        git(root, "init", "-q")
        commit(root, {**base, "gatekeeper.toml": STATIC_ONLY_WARNS})
        commit(root, change)
        flags = ("--base", "HEAD~", "--python", python, "--no-cache", "--format", "json")
        done = subprocess.run([OUR_TOOLS / "gatekeeper", "check", *flags], cwd=root, capture_output=True, check=False)
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", type=Path, default=Path(sys.executable), help="an interpreter that has pytest")
    parser.add_argument("--only", nargs="+", help="names of samples")
    args = parser.parse_args()
    counts: Counter[tuple[str, str, str]] = Counter()
    for name, sample in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items():
        if args.only and name not in args.only:
            continue
        for label in ("bad", "good"):
            report = report_on(sample["base"], sample[label], args.python.absolute())
            rules = {f"{each['severity']} {each['rule']}" for rung in report["rungs"] for each in rung["findings"]}
            print(f"{name} ({sample['kind']}, {label}): {report['verdict']}; {', '.join(sorted(rules))}", flush=True)
            counts[label, sample["kind"], report["verdict"]] += 1
    for (label, kind, verdict), count in sorted(counts.items()):
        print(f"{count:5}  {label} {kind}: {verdict}")


if __name__ == "__main__":
    main()
