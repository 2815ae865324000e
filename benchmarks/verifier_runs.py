"""How often do verifiers run, and what does the gate add to those runs?

The verifiers count their own runs. Times are of the whole command, up to the verifiers rung.
"""

import argparse
import compileall
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from verifiers import CASES, SCRIPT, git, write

from gatekeeper.trial.interpreter import RUNTIME

GATE = Path(sys.executable).with_name("gatekeeper")
SLOW = '''\
"""A tip is rounded down."""
import os
import sys
import time

from shop.tips import tip

with open(os.environ["RUN_LOG"], "a") as log:
    print("tips", file=log)
time.sleep({seconds})
if tip(99) != 9:
    sys.exit("the tip is not rounded down")
'''


class Cost(NamedTuple):
    runs: float
    seconds: float
    processor: float


def run(gate: Path, root: Path, *args: str) -> Cost:
    (log := root.with_name("runs")).write_text("")
    env = {**os.environ, "RUN_LOG": str(log), "GATEKEEPER_CACHE_DIR": str(root.with_name("cache"))}
    env |= {"VIRTUAL_ENV": str(root.with_name("env")), "PYTHONDONTWRITEBYTECODE": ""}
    used, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    done = subprocess.run([gate, *args], cwd=root, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{gate} {args} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
    seconds = time.monotonic() - began
    return Cost(len(log.read_text().split()), seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used)


def project(folder: str, files: dict[str, str], sandbox: bool = True) -> Path:
    root = Path(folder, "project")
    settings = "".join(f"[{rung}]\nenabled = false\n" for rung in ("compile", "lint", "mypy"))
    settings += f'[sandbox]\nwritable = ["{root.with_name("runs")}"]\n' * sandbox
    for path, text in {"gatekeeper.toml": settings, **files}.items():
        write(root / path, text)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root.with_name("env")], check=True)
    git(root, "init", "-qb", "main")
    commit(root)
    git(root, "checkout", "-qb", "work")
    return root


def commit(root: Path) -> None:
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Work")


def one_slow_verifier(gate: Path, seconds: float) -> None:
    """Verifier first: it is committed as pending, met and finished on one branch, and then the work goes on."""
    print("| after | runs | seconds | the runs' own sleep | processor time |\n|---|--:|--:|--:|--:|")
    tips = "def tip(total):\n    return round(total / 10)\n"
    with tempfile.TemporaryDirectory() as folder:
        root = project(folder, {"shop/__init__.py": "", "shop/tips.py": tips, "shop/menu.py": "TEA = 2\n"})
        write(root / "verifiers/tips/check.py", SLOW.format(seconds=seconds))
        write(root / "verifiers/tips/reference.md", "A tip is rounded down.\n")
        write(root / "verifiers/tips/verifier.toml", 'command = "python verifiers/tips/check.py"\npending = true\n')
        commit(root)
        fixed = tips.replace("round(total / 10)", "total // 10")
        write(root / "shop/tips.py", fixed)
        run(gate, root, "verifier", "done", "tips")
        commit(root)
        for edit, path, text in (
            ("`verifier done`", "shop/menu.py", "TEA = 2\n"),
            ("an edit that it does not read", "shop/menu.py", "TEA = 3\n"),
            ("an edit that it reads", "shop/__init__.py", "VERSION = 1\n"),
        ):
            write(root / path, text)
            cost = run(gate, root, "check", "--up-to", "verifiers")
            row = f"{cost.runs} | {cost.seconds:.1f} | {cost.runs * seconds:g} | {cost.processor:.2f}"
            print(f"| {edit} | {row} |", flush=True)


def new_verifiers(gate: Path, sandbox: bool) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        root = project(folder, {}, sandbox)
        for name in (f"v{number}" for number in range(20)):
            write(root / f"verifiers/{name}/verify.py", SCRIPT.format(name=name))
            write(root / f"verifiers/{name}/verifier.toml", f'targets = ["results/{name}/*.txt"]\n')
            for lines in range(1, CASES + 1):
                write(root / f"verifiers/{name}/{'bad' if lines > 5 else 'good'}/{lines}.txt", f"{name}\n" * lines)
        return run(gate, root, "check", "--up-to", "verifiers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("slow", "new"), help="one slow verifier, or 20 new ones")
    parser.add_argument("--gate", type=Path, default=GATE)
    parser.add_argument("--seconds", type=float, default=5, help="how long the slow verifier takes")
    parser.add_argument("--first-release", type=Path, help="the command of fa9cdfa, to take turns with")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    compileall.compile_dir(RUNTIME, quiet=1)  # as an install does
    if args.what == "slow":
        one_slow_verifier(args.gate, args.seconds)
        return
    gates = [args.gate, *filter(None, [args.first_release])]
    rounds = [[new_verifiers(gate, gate is args.gate) for gate in gates] for _ in range(args.rounds)]
    print("| gate | runs | seconds | processor time |\n|---|--:|--:|--:|")
    for name, costs in zip(("this one", "fa9cdfa"), zip(*rounds, strict=True), strict=False):
        cost = Cost(*map(statistics.median, zip(*costs, strict=True)))
        print(f"| {name} | {cost.runs:g} | {cost.seconds:.2f} | {cost.processor:.2f} |")


if __name__ == "__main__":
    main()
