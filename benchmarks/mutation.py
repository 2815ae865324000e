"""The proof rung beside mutmut and catchscore, on the same changed function, each from cold.

Usage: python benchmarks/mutation.py [ROUNDS] [PROJECT ...]
"""

from __future__ import annotations

import json
import re
import shutil
import sys

from projects import GATE, HOME, PROJECTS, Project, medians

SETTINGS = "".join(f"[{rung}]\nenabled = false\n" for rung in ("compile", "lint", "mypy", "verifiers", "integrity"))


def measure(project: Project, rounds: int) -> None:
    project.install("peers", "mutmut==3.10.0", "catchscore==0.1.0")
    (HOME / "proof-only.toml").write_text(SETTINGS)
    rung: list[float] = []

    def ours() -> float:
        project.forget()
        command = [*GATE, "--config", str(HOME / "proof-only.toml"), "--format", "json"]
        seconds = project.seconds(command, 0, "peers")
        report = json.loads(project.run(command, "peers").stdout)  # from the cache, with the first run's times
        rung.extend(part["seconds"] for part in report["rungs"] if part["name"] == "proof")
        return seconds

    def catchscore() -> float:
        project.forget()
        return project.seconds(["catchscore", "--base", "main"], 0, "peers")

    def mutmut() -> float:
        project.forget()
        shutil.rmtree(project.root / "mutants", ignore_errors=True)
        settings = project.root / "pyproject.toml"
        original = settings.read_text()
        table = f'source_paths = ["{project.package}"]\nonly_mutate = ["{project.source}"]'
        settings.write_text(f'{original}\n[tool.mutmut]\n{table}\nalso_copy = ["docs", "scripts", "README.md"]\n')
        module = re.sub(r"^src/|\.py$", "", project.source).replace("/", ".")
        try:
            return project.seconds(["mutmut", "run", f"{module}.*{project.function}*"], 0, "peers")
        finally:
            settings.write_text(original)
            shutil.rmtree(project.root / "mutants", ignore_errors=True)

    whole, theirs, other = medians(rounds, ours, mutmut, catchscore)
    alone = sorted(rung)[len(rung) // 2]
    print(
        f"| {project.name} | {whole:.2f} s | {alone:.2f} s "
        f"| {theirs:.2f} s ({theirs / whole:.1f}, {theirs / alone:.1f}) "
        f"| {other:.2f} s ({other / whole:.1f}, {other / alone:.1f}) |",
        flush=True,
    )


def main() -> None:
    print("| project | tests and proof | proof alone | mutmut (ratios) | catchscore (ratios) |\n|---|---|---|---|---|")
    for name in sys.argv[2:] or PROJECTS:
        measure(PROJECTS[name].prepare(), int(sys.argv[1]) if sys.argv[1:] else 3)


if __name__ == "__main__":
    main()
