"""Works out from the plan which of pytest's options change, which tests run, and in what order."""

from __future__ import annotations

import sys
from typing import Any

PENDING = "a pending verifier names it"  # the reason why such a test is expected to fail
_LEAST_SECONDS = 1e-4  # for a test function; or all that took no measurable time would go to one shard
# Whatever would make an experiment's answer depend on luck, on other tests, or on the suite as a whole.
_REPEATABLE: dict[str, object] = {
    "cov_source": [],
    "no_cov": True,
    "randomly_reorganize": False,
    "randomly_seed": 1,
    "random_order_enabled": False,
    "random_order_bucket": "none",
    "benchmark_disable": True,
    "reruns": 0,
    "stepwise": False,
    "testmon": False,
}
_ONE_PROCESS: dict[str, object] = {"numprocesses": 0, "dist": "no", "tx": [], "distload": False, "forked": False}


def set_options(options: Any, plan: dict[str, Any]) -> None:
    """Set pytest's options. Those of a plugin that the project does not have are left out."""
    changes: dict[str, object] = {"continue_on_collection_errors": True, "color": "no", "code_highlight": "no"}
    if plan["workers"]:
        changes["numprocesses"] = plan["workers"]
    if plan["workers"] == 1 or plan["tests"] is not None:
        changes.update(_ONE_PROCESS)
    if plan["repeatable"]:
        changes.update(_REPEATABLE)
    if not plan["tracebacks"]:
        changes["tbstyle"] = "no"  # rendering a traceback costs more than running most tests
    if plan["shard"]:
        # One shard cannot meet the coverage floor. It is kept for `coverage_of`, and applied to all shards together.
        plan.setdefault("floor", getattr(options, "cov_fail_under", None))
        changes["cov_fail_under"] = 0
    for name, value in changes.items():
        if hasattr(options, name):
            setattr(options, name, value)


def function_of(test: str) -> str:
    """A test's id without its parameters. A notebook's cells build on each other, so they count as one function."""
    path, colons, rest = test.partition("::")
    return path if path.endswith(".ipynb") else path + colons + rest.partition("[")[0]


def choose(tests: list[str], plan: dict[str, Any]) -> list[int]:
    """The positions of the tests to run, in the order to run them."""
    chosen = list(range(len(tests)))
    functions = [function_of(test) for test in tests]
    files = [test.partition("::")[0] for test in tests]
    if plan["tests"] is not None:
        named = set(plan["tests"])
        # A name that matches no test stands for its whole function or file: some ids change from run to run.
        groups = {function_of(name) for name in named - set(tests)}
        chosen = [at for at in chosen if tests[at] in named or functions[at] in groups or files[at] in groups]
    if plan["shard"]:
        in_shard = functions_of_shard(functions, plan["times"], *plan["shard"])
        chosen = [at for at in chosen if functions[at] in in_shard]
    if plan["in_given_order"]:
        rank = {name: at for at, name in enumerate(plan["tests"])}
        chosen.sort(key=lambda at: rank.get(functions[at], rank.get(files[at], 0)))
    return chosen


def functions_of_shard(functions: list[str], times: dict[str, float], index: int, total: int) -> set[str]:
    """The test functions of shard `index`, counted from 1: the longest first, each to the shard with the least so far.

    `functions` lists a function once for each of its parameter sets. `times` are seconds from an earlier run.
    """
    median = sorted(times.values())[len(times) // 2] if times else 1.0
    seconds: dict[str, float] = {}
    for function in functions:
        seconds[function] = times[function] if function in times else seconds.get(function, 0) + median
    loads = [0.0] * total
    in_shard = set()
    for function in sorted(seconds, key=lambda name: (-seconds[name], name)):
        lightest = loads.index(min(loads))
        loads[lightest] += max(seconds[function], _LEAST_SECONDS)
        if lightest == index - 1:
            in_shard.add(function)
    return in_shard


def make_repeatable(items: list[Any]) -> None:
    """Make property tests give the same answer each time, and give it without shrinking."""
    hypothesis = sys.modules.get("hypothesis")
    if not hypothesis:
        return
    for item in items:
        test = getattr(item, "obj", None)
        function: Any = getattr(test, "__func__", test)  # for a method, the function behind it
        if settings := getattr(function, "_hypothesis_internal_use_settings", None):
            phases = (hypothesis.Phase.explicit, hypothesis.Phase.generate)
            repeatable = hypothesis.settings(settings, deadline=None, derandomize=True, database=None, phases=phases)
            function._hypothesis_internal_use_settings = repeatable


def _coverage(config: Any) -> Any:
    """The `Coverage` object of pytest-cov. None if it is not measuring."""
    return getattr(getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None), "cov", None)


def coverage_floor(config: Any, plan: dict[str, Any]) -> float | None:
    """The percentage below which the project's run fails: from pytest-cov's option, or else coverage.py's settings."""
    coverage = _coverage(config)
    if not coverage:
        return None
    option = plan.get("floor", getattr(config.option, "cov_fail_under", None))
    floor: float = coverage.config.fail_under if option is None else option
    return floor


def coverage_of(config: Any, plan: dict[str, Any]) -> dict[str, Any]:
    """This shard's part of what a coverage floor is measured on; nothing if the project has no floor."""
    if not (floor := coverage_floor(config, plan)):
        return {}
    import json

    coverage = _coverage(config)
    coverage.json_report(outfile=plan["log"] + ".coverage", ignore_errors=True)
    with open(plan["log"] + ".coverage", encoding="utf-8") as file:
        files = json.load(file)["files"]
    missing = {}
    totals = {}
    for path, entry in files.items():
        branches = [f"{start}>{end}" for start, end in entry.get("missing_branches", ())]
        missing[path] = [*map(str, entry["missing_lines"]), *branches]
        totals[path] = entry["summary"]["num_statements"] + entry["summary"].get("num_branches", 0)
    return {"floor": floor, "precision": coverage.config.precision, "missing": missing, "totals": totals}
