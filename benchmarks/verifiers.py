"""Does the verifiers rung take time in proportion to the verifiers, and run only the cases of those that are touched?

Usage: python benchmarks/verifiers.py [NUMBER_OF_VERIFIERS ...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = 10
# Each run logs its verifier's name, so what ran is counted by the verifiers themselves.
SCRIPT = '''\
"""A result has at most 5 lines."""
import os
import sys

with open(os.environ["RUN_LOG"], "a") as log:
    print("{name}", file=log)
with open(sys.argv[1]) as result:
    if len(result.readlines()) > 5:
        sys.exit("too long")
'''


def git(root: Path, *args: str) -> None:
    who = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *who, *args], cwd=root, check=True, capture_output=True)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def check(root: Path, change: str, number: int) -> str:
    log = root.with_name("runs")
    log.write_text("")
    command = [sys.executable, "-m", "gatekeeper", "check", "--base", "HEAD", "--no-cache", "--up-to", "verifiers"]
    env = {**os.environ, "RUN_LOG": str(log)}
    done = subprocess.run([*command, "--format", "json"], cwd=root, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the gate did not pass:\n{done.stdout[-2000:]}{done.stderr}")
    seconds = next(rung["seconds"] for rung in json.loads(done.stdout)["rungs"] if rung["name"] == "verifiers")
    runs = log.read_text().split()
    git(root, "add", "-A")
    git(root, "commit", "-qm", change)
    return f"| {number} | {change} | {len(set(runs))} | {len(runs)} | {seconds:.2f} | {1000 * seconds / number:.0f} |"


def measure(number: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        off = "".join(f"[{rung}]\nenabled = false\n" for rung in ("compile", "lint", "mypy"))
        write(root / "gatekeeper.toml", f'{off}[sandbox]\nwritable = ["{root.with_name("runs")}"]\n')
        git(root, "init", "-q")
        git(root, "add", "-A")
        git(root, "commit", "-qm", "Settings")
        for name in (f"v{n}" for n in range(number)):
            write(root / f"verifiers/{name}/verify.py", SCRIPT.format(name=name))
            write(root / f"verifiers/{name}/verifier.toml", f'targets = ["results/{name}/*.txt"]\n')
            for lines in range(1, CASES + 1):
                write(root / f"verifiers/{name}/{'bad' if lines > 5 else 'good'}/{lines}.txt", f"{name}\n" * lines)
        rows = [check(root, "adds them all", number)]
        write(root / "verifiers/v0/bad/11.txt", "line\n" * 11)
        rows.append(check(root, "adds a case to one", number))
        write(root / "results/v0/new.txt", "line\n")
        rows.append(check(root, "adds one result", number))
        write(root / "README.md", "A project.\n")
        return [*rows, check(root, "touches none", number)]


if __name__ == "__main__":
    print(f"| verifiers, {CASES} cases each | the change | verifiers run | runs | seconds | ms a verifier |")
    print("|--:|---|--:|--:|--:|--:|")
    for size in map(int, sys.argv[1:] or ["20", "200"]):
        print("\n".join(measure(size)), flush=True)
