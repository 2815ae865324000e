"""Applies a `Plan` inside pytest: which options change, which tests run, and in what order."""

from __future__ import annotations

import builtins
import sys
from typing import Any

PENDING = "a pending verifier names it"  # the reason why such a test is expected to fail
# Whatever would make an experiment's answer depend on luck, on other tests, or on the suite as a whole.
_EXPERIMENT: dict[str, object] = {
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


def adjust(options: Any, plan: dict[str, Any]) -> None:
    """Set pytest's options. Those of a plugin that the project does not have are left out."""
    changes: dict[str, object] = {"maxfail": int(plan["fail_fast"]), "continue_on_collection_errors": True}
    changes.update(color="no", code_highlight="no")
    if plan["workers"]:
        changes["numprocesses"] = plan["workers"]
    if plan["workers"] == 1 or plan["select"] is not None or plan["collect_only"]:
        changes.update(_ONE_PROCESS)
    if plan["experiment"]:
        changes.update(_EXPERIMENT)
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
    if plan["select"] is not None:
        # A name that matches no test stands for its whole function or file: some ids change from run to run.
        named = set(plan["select"])
        loose = {function_of(name) for name in named - set(tests)}
        chosen = [n for n in chosen if tests[n] in named or {functions[n], tests[n].partition("::")[0]} & loose]
    if plan["shard"]:
        mine = share(functions, plan["times"], *plan["shard"])
        chosen = [n for n in chosen if functions[n] in mine]
    if plan["in_given_order"]:
        rank = {name: at for at, name in enumerate(plan["select"])}
        chosen.sort(key=lambda n: rank.get(functions[n], rank.get(tests[n].partition("::")[0], 0)))
    return chosen


def share(functions: list[str], times: dict[str, float], index: int, total: int) -> set[str]:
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
            steadied = hypothesis.settings(settings, deadline=None, derandomize=True, database=None, phases=phases)
            function._hypothesis_internal_use_settings = steadied


def coverage_of(config: Any, plan: dict[str, Any]) -> dict[str, Any]:
    """This shard's part of what a coverage floor is measured on; nothing if the project has no floor."""
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    cov: Any = getattr(controller, "cov", None)
    floor = cov and (cov.config.fail_under if plan["floor"] is None else plan["floor"])
    if not floor:
        return {}
    import json

    cov.json_report(outfile=plan["log"] + ".coverage", ignore_errors=True)
    with open(plan["log"] + ".coverage", encoding="utf-8") as file:
        files = json.load(file)["files"]
    missing = {
        path: [*map(str, entry["missing_lines"]), *(f"{a}>{b}" for a, b in entry.get("missing_branches", ()))]
        for path, entry in files.items()
    }
    totals = {path: e["summary"]["num_statements"] + e["summary"].get("num_branches", 0) for path, e in files.items()}
    return {"floor": floor, "precision": cov.config.precision, "missing": missing, "totals": totals}


class _Gone:
    """Stands for a name that could not be imported, and raises that error when it is used."""

    def __init__(self, error: ImportError) -> None:
        self._error = error

    def _raise(self, *_args: object, **_more: object) -> Any:
        raise ImportError(str(self._error))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("pytestmark", "hypothesis", "is_hypothesis_test"):  # pytest looks for these
            raise AttributeError(name)
        return self._raise()

    def __repr__(self) -> str:
        return "missing"

    __call__ = __getitem__ = __iter__ = __eq__ = __instancecheck__ = __add__ = __radd__ = __mul__ = __rmul__ = _raise
    __hash__ = object.__hash__


def forgive_missing_imports(test_files: set[str]) -> None:
    """When one side's tests run on the other side's code, a missing name fails only the tests that use it."""
    real = builtins.__import__

    def forgiving(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        scope, local, wanted = globals, locals, fromlist  # callers use __import__'s own names for these
        if not scope or scope is not local or scope.get("__file__") not in test_files or _is_guarded():
            return real(name, scope, local, wanted, level)
        stand_in = type(sys)(name)
        try:
            module = real(name, scope, local, wanted, level)
        except ImportError as error:
            vars(stand_in).update(dict.fromkeys(wanted or (), _Gone(error)))
            return stand_in if wanted else sys.modules.get(name.partition(".")[0], _Gone(error))
        absent = [part for part in wanted or () if part != "*" and not hasattr(module, part)]
        for part in wanted if absent else ():
            gone = _Gone(ImportError(f"cannot import name {part!r} from {name!r}"))
            setattr(stand_in, part, getattr(module, part, gone))
        return stand_in if absent else module

    builtins.__import__ = forgiving


def _is_guarded() -> bool:
    """Whether the import is indented, as inside `try`. Then the test module handles a failure itself."""
    import linecache

    frame = sys._getframe(2)
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno)[:1].isspace()
