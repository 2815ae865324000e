"""An agent's turns on a real checkout: edit one function at random, and time the gate beside `ruff; mypy; pytest`.

With --mutants it times nothing, and counts the failures that `--affected` misses and the whole suite finds.
The checkout's suite must be green. All edits are made in a clone.
"""

from __future__ import annotations

import ast
import os
import random
import shutil
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from checkout import OUR_TOOLS, STATIC_ONLY_WARNS, Checkout, cloned, parser

from gatekeeper.mutation import mutants
from gatekeeper.mutation.operators import Kind
from gatekeeper.syntax.source import Function, Source, is_inert
from gatekeeper.system.cache import MARKER, Entry, digest

ONLY_TESTS = "".join(f"[{rung}]\nenabled = false\n" for rung in ("lint", "mypy", "smoke", "integrity", "proof"))


def functions(project: Checkout) -> list[tuple[Source, Function]]:
    """In a seeded random order."""
    with project.context() as context:
        layout = context.layout
        paths = [path for path in layout.tree.files if layout.is_source(path) and path.startswith(layout.packages)]
        files = [file for path in paths if "migrations/" not in path and (file := context.code.file(path))]
    found = [
        (file, node)
        for file in files
        for node in ast.walk(file.module)
        if isinstance(node, Function) and isinstance(file.parents[node], ast.Module | ast.ClassDef)
        if not is_inert(node.body[-1]) and node.body[-1].lineno > node.lineno
    ]
    random.Random(0).shuffle(found)
    return found


@contextmanager
def edited(project: Checkout, file: Source, data: bytes) -> Iterator[None]:
    (project.root / file.path).write_bytes(data)
    try:
        yield
    finally:
        (project.root / file.path).write_bytes(file.encode(list(file.lines)))


def cached_values(project: Checkout) -> Path:
    return next(project.cache.glob(f"*/{MARKER}")).parent / "values"


def checkpoint(project: Checkout) -> Callable[[], None]:
    """Return a function that puts the usage map back as it is now, so that each edit is the only one since then."""
    folders = (cached_values(project) / digest(name)[:16] for name in ("usage map", "databases"))
    kept = {file: file.read_bytes() for folder in folders for file in folder.glob("*")}

    def restore() -> None:
        for file, data in kept.items():
            file.write_bytes(data)

    return restore


def functions_reached(project: Checkout) -> set[str]:
    newest = max((cached_values(project) / digest("usage map")[:16]).iterdir(), key=lambda file: file.stat().st_mtime)
    return set(Entry(newest.parent, newest.name, 1).get()["run"]["entries"])


def bugs_in(file: Source, function: Function) -> list[mutants.Mutant]:
    statements = [s for s in ast.walk(function) if isinstance(s, ast.stmt) and s is not function and not is_inert(s)]
    return [m for s in statements for m in mutants.of_statement(file, s) if m.kind < Kind.ONE_SIDED]


def harmless_edit(file: Source, function: Function) -> bytes:
    """One more statement, which has mutants of its own and changes no result."""
    first = next(statement for statement in function.body if not is_inert(statement))
    line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    lines = list(file.lines)
    lines.insert(line - 1, b" " * first.col_offset + b"_unused = 1 + 1\n")
    return file.encode(lines)


def record_testmon(project: Checkout) -> Callable[[float], float]:
    """Run pytest-testmon on the green tree. Returns a function that times its next run."""
    packages, recorded, used = (project.scratch / name for name in ("testmon", "recorded", "used"))
    install = ("pip", "install", "-q", "-p", project.python, "--target", packages, "--no-deps")
    project.run(OUR_TOOLS / "uv", *install, "pytest-testmon==2.4.2", "coverage")
    env = {
        "PYTHONPATH": os.pathsep.join([project.imports, str(packages)]),
        "TESTMON_DATAFILE": f"{used}/data",
    }
    flags = ("--testmon", "--testmon-forceselect", "-p", "no:cov")
    used.mkdir()
    project.suite(*flags, **env)
    shutil.copytree(used, recorded)

    def next_run(timeout: float) -> float:
        shutil.rmtree(used)
        shutil.copytree(recorded, used)
        return project.suite("-x", *flags, timeout=timeout, **env).seconds

    return next_run


def spread(ratios: list[float]) -> str:
    return f"median {statistics.median(ratios):.2f}, worst {max(ratios):.2f}, of {len(ratios)}" if ratios else "-"


def measure(project: Checkout, count: int, with_testmon: bool) -> None:
    chosen, cold_baseline = functions(project), project.baseline()
    limit = 10 + 3 * cold_baseline
    settings = f"{STATIC_ONLY_WARNS}[tests]\ntimeout = {limit:.0f}\n"
    with edited(project, chosen[-1][0], harmless_edit(*chosen[-1])):
        cold, _ = project.gate(settings)
    project.gate(settings, "--affected")
    restore = checkpoint(project)
    with edited(project, chosen[-1][0], harmless_edit(*chosen[-1])):
        baseline = project.baseline()
    testmon = record_testmon(project) if with_testmon else None
    print(f"{project.root.name}: the baseline takes {cold_baseline:.1f} s cold and {baseline:.1f} s warm", flush=True)

    def turn(function: Function, *flags: str) -> tuple[float, dict]:
        restore()
        seconds, rungs = project.gate(settings, *flags)
        times = " ".join(f"{name} {rung['seconds']:.1f}" for name, rung in rungs.items() if rung["seconds"] > 0.3)
        print(
            f"    {seconds:5.1f} s  {function.name} {' '.join(flags)}: {rungs['tests']['summary']}; {times}", flush=True
        )
        for found in () if "--fail-fast" in flags else rungs["tests"]["findings"]:
            print(f"             {found['rule']}: {found['message']}")
        return seconds, rungs["tests"]

    edits, in_hook, bugs, against_testmon, whole = [], [], [], [], 0
    for file, function in chosen[:count]:
        with edited(project, file, harmless_edit(file, function)):
            seconds, tests = turn(function, "--affected")
        edits.append(seconds / baseline)
        whole += "left out" not in tests["summary"]
    for file, function in chosen[count : count + 3]:  # others, for which nothing is known yet
        with edited(project, file, harmless_edit(file, function)):
            in_hook.append(turn(function, "--fail-fast")[0] / baseline)
    restore()
    reached = functions_reached(project)  # a bug elsewhere cannot be found
    for file, function in chosen:
        owners = [node.name for node in file.around(function) if isinstance(node, ast.ClassDef)]
        if f"{file.path}:{'.'.join([*owners, function.name])}" not in reached or not (found := bugs_in(file, function)):
            continue
        with edited(project, file, min(found, key=lambda mutant: mutant.kind).data):
            seconds, tests = turn(function, "--fail-fast")
            if tests["status"] == "fail":
                bugs.append(seconds / baseline)
                against_testmon += [seconds / testmon(limit)] if testmon else []
        if len(bugs) == count:
            break
    print(f"  cold, with one edit: {cold / cold_baseline:.2f}")
    print(f"  a correct edit, with --affected: {spread(edits)}; {whole} ran the whole suite")
    print(f"  a correct edit, as the hook runs it: {spread(in_hook)}")
    print(f"  a bug: {spread(bugs)}; against testmon: {spread(against_testmon)}")


def overhead(project: Checkout, rounds: int) -> None:
    """The tests rung from cold, with a cache and so with a map, against the same with neither."""
    ratios = []
    for _ in range(rounds):
        project.start_cold("HEAD")
        without, recording = (project.gate(ONLY_TESTS, *flags)[1]["tests"]["seconds"] for flags in (["--no-cache"], []))
        ratios.append(recording / without)
    print(f"{project.root.name}: recording the map: {spread(ratios)}")


def count_misses(project: Checkout, count: int, seed: int) -> None:
    limit = 5 + 3 * project.suite().seconds
    settings = f"{ONLY_TESTS}[tests]\ntimeout = {limit:.0f}\n"
    project.gate(settings)
    restore, chooser, missed, caught = checkpoint(project), random.Random(seed), 0, 0
    candidates = [found for file, function in functions(project) if (found := bugs_in(file, function))]
    for number in range(count):
        mutant = chooser.choice(candidates[number % len(candidates)])
        assert mutant.file
        restore()
        with edited(project, mutant.file, mutant.data):
            tests = project.gate(settings, "--affected", "--fail-fast")[1]["tests"]
            caught += tests["status"] != "pass"
            is_missed = (
                tests["status"] == "pass" and "left out" in tests["summary"] and project.suite(timeout=limit).code != 0
            )
        missed += is_missed
        print(f"    {'MISSED' if is_missed else tests['status']}: {mutant}", flush=True)
    print(f"{project.root.name}: {count} mutants, {caught} caught by --affected, {missed} only by the whole suite")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--functions", type=int, default=20)
    options.add_argument("--testmon", action="store_true", help="also time pytest-testmon on each bug")
    options.add_argument("--mutants", type=int)
    options.add_argument("--seed", type=int, default=0, help="for the choice of mutants")
    options.add_argument("--overhead", type=int, metavar="ROUNDS", help="time only the recording of the usage map")
    args = options.parse_args()
    with cloned(args) as project:
        if args.mutants:
            count_misses(project, args.mutants, args.seed)
        elif args.overhead:
            overhead(project, args.overhead)
        else:
            measure(project, args.functions, args.testmon)


if __name__ == "__main__":
    main()
