"""The gate beside `ruff check; mypy; pytest`, in one environment and with caches in the same state.

Usage: python benchmarks/speed.py [ROUNDS] [PROJECT ...]
"""

from __future__ import annotations

import sys

from projects import GATE, PROJECTS, Project, medians


def baseline(project: Project, expect: int = 0) -> float:
    """Ruff and mypy report old debt in some of these projects, so each tool runs whatever the last one said."""
    mypy = ["mypy", *([] if project.name == "tenacity" else [project.package])]  # tenacity's settings name its files
    static = project.seconds(["ruff", "check", "--no-fix"], None) + project.seconds(mypy, None)
    return static + project.seconds(["pytest", "-q"], expect)


def cold(project: Project, *flags: str) -> float:
    project.forget()
    return project.seconds([*GATE, *flags]) if flags else baseline(project)


def with_bug(project: Project, rounds: int) -> list[float]:
    """Each tool runs on the green change, and is timed on the next run, with a bug added."""
    project.install("testmon", "pytest-testmon==2.4.2")
    testmon = ["pytest", "-q", "-x", "--testmon"]

    def after_the_edit(command: list[str] | None, environment: str = "env") -> float:
        if command:
            project.seconds(command, 0, environment)
        project.swap(*project.bug)
        seconds = project.seconds(command, 1, environment) if command else baseline(project, 1)
        project.swap(*reversed(project.bug))
        return seconds

    return medians(
        rounds,
        lambda: after_the_edit(None),
        lambda: after_the_edit([*GATE, "--fail-fast"]),
        lambda: after_the_edit(testmon, "testmon"),
    )


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    print("| project | situation | baseline | gate | ratio |\n|---|---|---|---|---|")
    for name in sys.argv[2:] or PROJECTS:
        measure(PROJECTS[name].prepare(), rounds)


def measure(project: Project, rounds: int) -> None:
    def row(situation: str, theirs: float, ours: float, ratio: str) -> None:
        print(f"| {project.name} | {situation} | {theirs:.2f} s | {ours:.2f} s | {ratio} |", flush=True)

    plain, tests, seven = medians(
        rounds,
        lambda: cold(project),
        lambda: cold(project, "--up-to", "tests"),
        lambda: cold(project, "--up-to", "proof"),
    )
    row("cold, `--up-to tests`", plain, tests, f"{tests / plain:.2f} times")
    row("cold, seven rungs", plain, seven, f"{seven / plain:.2f} times")
    baseline(project)
    project.seconds(GATE)
    plain, unchanged = medians(rounds, lambda: baseline(project), lambda: project.seconds(GATE))
    row("nothing changed", plain, unchanged, f"{plain / unchanged:.1f} times sooner")
    if plain >= 10:
        plain, fast, testmon = with_bug(project, rounds)
        row("a bug, warm, `--fail-fast`", plain, fast, f"{plain / fast:.1f} times sooner; testmon {testmon:.2f} s")


if __name__ == "__main__":
    main()
