"""Works out from the plan which of pytest's options change, which tests run, and in what order."""

from __future__ import annotations

import sys
from typing import Any

PENDING = "a pending verifier names it"  # the reason why such a test is expected to fail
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
    if plan["tests"] is not None:
        # A name that matches no test stands for its whole function or file: some ids change from run to run.
        named = set(plan["tests"])
        widened = {function_of(name) for name in named - set(tests)}
        chosen = [n for n in chosen if tests[n] in named or {functions[n], tests[n].partition("::")[0]} & widened]
    if plan["shard"]:
        mine = functions_of_shard(functions, plan["times"], *plan["shard"])
        chosen = [n for n in chosen if functions[n] in mine]
    if plan["in_given_order"]:
        rank = {name: at for at, name in enumerate(plan["tests"])}
        chosen.sort(key=lambda n: rank.get(functions[n], rank.get(tests[n].partition("::")[0], 0)))
    return chosen


def functions_of_shard(functions: list[str], times: dict[str, float], index: int, total: int) -> set[str]:
    """One shard's test functions: the longest first, each to the shard with the least so far."""
    usual = sorted(times.values())[len(times) // 2] if times else 1.0
    cost: dict[str, float] = {}
    for function in functions:
        cost[function] = times.get(function, cost.get(function, 0) + usual)
    loads, mine = [0.0] * total, set()
    for function in sorted(cost, key=lambda name: (-cost[name], name)):
        lightest = loads.index(min(loads))
        loads[lightest] += max(cost[function], 1e-4)
        if lightest == index - 1:
            mine.add(function)
    return mine


def make_repeatable(items: list[Any]) -> None:
    """Make property tests give the same answer each time, and give it without shrinking."""
    hypothesis = sys.modules.get("hypothesis")
    for item in items if hypothesis else ():
        function: Any = getattr(getattr(item, "obj", None), "__func__", getattr(item, "obj", None))
        settings = getattr(function, "_hypothesis_internal_use_settings", None)
        if hypothesis and settings:
            phases = (hypothesis.Phase.explicit, hypothesis.Phase.generate)
            repeatable = hypothesis.settings(settings, deadline=None, derandomize=True, database=None, phases=phases)
            function._hypothesis_internal_use_settings = repeatable


def _coverage(config: Any) -> Any:
    return getattr(getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None), "cov", None)


def coverage_floor(config: Any, plan: dict[str, Any]) -> float | None:
    given, cov = plan.get("floor", getattr(config.option, "cov_fail_under", None)), _coverage(config)
    return cov and (cov.config.fail_under if given is None else given)  # type: ignore[no-any-return]


def coverage_of(config: Any, plan: dict[str, Any]) -> dict[str, Any]:
    """This shard's part of what a coverage floor is measured on; nothing if the project has no floor."""
    if not (floor := coverage_floor(config, plan)):
        return {}
    import json

    cov = _coverage(config)
    cov.json_report(outfile=plan["log"] + ".coverage", ignore_errors=True)
    with open(plan["log"] + ".coverage", encoding="utf-8") as file:
        files = json.load(file)["files"]
    missing = {
        path: [*map(str, entry["missing_lines"]), *(f"{a}>{b}" for a, b in entry.get("missing_branches", ()))]
        for path, entry in files.items()
    }
    totals = {path: e["summary"]["num_statements"] + e["summary"].get("num_branches", 0) for path, e in files.items()}
    return {"floor": floor, "precision": cov.config.precision, "missing": missing, "totals": totals}
