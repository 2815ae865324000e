"""How much memory do the warm processes hold, and how does the time grow with the number of new tests?"""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path

from checkout import OUR_TOOLS, STATIC_ONLY_WARNS, Checkout, cloned, parser

FUNCTION = "\n\ndef band_{n}(amount):\n    return amount * {n} if amount > {n} else 0\n"
EXACT = "\n\ndef test_band_{n}():\n    assert bands.band_{n}({n} + 1) == ({n} + 1) * {n}\n"
# No mutant proves it, and there are too many to try them all.
LOOSE = "\n\ndef test_loose_{n}():\n    assert bands.long_sum({n}) != 'x'\n"
LONG = "def long_sum(n):\n" + "".join(f"    n = n + {step}\n" for step in range(2, 60)) + "    return n\n"


def add_tests(project: Checkout, package: str, tests_folder: str, count: int) -> None:
    """A new module with one function for each test. Every fifth test cannot be proven."""
    numbers = range(2, count + 2)
    (project.root / package / "bands.py").write_text(LONG + "".join(FUNCTION.format(n=n) for n in numbers))
    tests = "".join((EXACT if n % 5 else LOOSE).format(n=n) for n in numbers)
    (project.root / tests_folder / "test_bands.py").write_text(f"from {Path(package).name} import bands\n{tests}")


def memory_of_warm_processes() -> dict[str, int]:
    """In MB, by process id. A fork that runs an experiment has a working directory of its own, and is left out."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, TypeError):
            if b"warm_process.py" in (process / "cmdline").read_bytes() and (process / "cwd").resolve() == Path("/"):
                found[process.name] = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) // 1024
    return found


def check(gate: Path, project: Checkout) -> tuple[float, str, list[int]]:
    """Returns the seconds, the proof rung's summary, and the most memory that each warm process held."""
    (settings := project.scratch / "settings.toml").write_text(STATIC_ONLY_WARNS)
    flags = ("--base", "HEAD", "--python", project.python, "--config", settings, "--format", "json", "--no-cache")
    samples: dict[str, list[int]] = {}
    began = time.monotonic()
    with (project.scratch / "report").open("w+") as report:
        running = subprocess.Popen([gate, "check", *flags], cwd=project.root, stdout=report, stderr=subprocess.DEVNULL)
        while running.poll() is None:
            time.sleep(0.2)
            for process, megabytes in memory_of_warm_processes().items():
                samples.setdefault(process, []).append(megabytes)
        seconds = time.monotonic() - began
        report.seek(0)
        proof = next(rung for rung in json.load(report)["rungs"] if rung["name"] == "proof")
    return seconds, proof["summary"], [max(seen) for seen in samples.values() if len(seen) > 1]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("package", help="the folder to add a module to")
    options.add_argument("tests_folder")
    options.add_argument("--peer", type=Path, help="another version's `gatekeeper` program")
    args = options.parse_args()
    with cloned(args) as project:
        for count in (10, 100):
            project.start_cold("HEAD")
            add_tests(project, args.package, args.tests_folder, count)
            runs = [check(gate, project) for gate in filter(None, (OUR_TOOLS / "gatekeeper", args.peer))]
            subprocess.run(["git", "add", "-A"], cwd=project.root, check=True)  # or the baseline would remove them
            baseline = project.baseline()
            subprocess.run(["git", "reset", "-q", "--hard"], cwd=project.root, check=True)
            for who, (seconds, summary, memory) in zip(("this one", "the peer"), runs, strict=False):
                print(f"{count} new tests, {who}: {seconds / baseline:.2f} of {baseline:.1f} s; {summary}; MB {memory}")


if __name__ == "__main__":
    main()
