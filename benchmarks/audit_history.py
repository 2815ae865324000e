"""Does ten times the history cost the audit at most ten times the time?

Usage: python benchmarks/audit_history.py [NUMBER_OF_COMMITS ...]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODULES, RESULTS, REPEATS = 20, 50, 3
PROJECT = {
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "app/__init__.py": "",
    "docs/rule.md": "A result says yes.\n",
    "tests/test_app.py": "from app.m0 import value\n\n\ndef test_value():\n    assert value() >= 0\n",
    "verifiers/yes/verify.sh": '# A result says yes.\ngrep -q yes "$1" || { echo "no yes"; exit 1; }\n',
    "verifiers/yes/verifier.toml": 'targets = ["results/*.txt"]\nsources = ["docs/rule.md"]\n',
    "verifiers/yes/good/yes.txt": "yes\n",
    "verifiers/yes/bad/no.txt": "no\n",
}


def build(root: Path, commits: int) -> None:
    """The same files at any length of history. Each commit edits one module and one result."""
    stream, now = [], int(time.time())
    for n in range(commits):
        files = {
            f"app/m{n % MODULES}.py": f"def value() -> int:\n    return {n}\n",
            f"results/{n % RESULTS}.txt": f"yes {n}\n",
            **(PROJECT if n == 0 else {}),
        }
        when = now - 60 * (commits - n)
        stream.append(f"commit refs/heads/main\ncommitter Benchmark <benchmark@example.invalid> {when} +0000\ndata 0\n")
        stream += [f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items()]
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input="".join(stream).encode(), check=True)
    subprocess.run(["git", "checkout", "-q", "main"], cwd=root, check=True)


def audit(root: Path) -> tuple[float, float]:
    """The seconds of the whole command, and of its pass through the history."""
    began = time.monotonic()
    command = [sys.executable, "-m", "gatekeeper", "audit", "--no-cache", "--format", "json"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"the audit did not pass:\n{done.stdout[-2000:]}{done.stderr}")
    seconds = time.monotonic() - began
    return seconds, next(rung["seconds"] for rung in json.loads(done.stdout)["rungs"] if rung["name"] == "history")


if __name__ == "__main__":
    print(f"| commits | whole audit, s (median of {REPEATS}) | against the row above | of which the pass, s |")
    print("|--:|--:|--:|--:|")
    previous = None
    for size in map(int, sys.argv[1:] or ["500", "5000", "50000"]):
        with tempfile.TemporaryDirectory() as folder:
            build(Path(folder), size)
            whole, history = map(statistics.median, zip(*(audit(Path(folder)) for _ in range(REPEATS)), strict=True))
        print(
            f"| {size} | {whole:.1f} | {f'{whole / previous:.1f}x' if previous else ''} | {history:.2f} |", flush=True
        )
        previous = whole
