"""The pytest plugin: runs what the plan asks for, and logs each test's result as it happens."""

from __future__ import annotations

import gc
import inspect
import json
import os
import re
import sys
from collections.abc import Generator, Iterator
from importlib.machinery import SourceFileLoader
from typing import Any

import pytest

from . import causes, django_database, other_runners, paths, plans, tracing

with open(os.environ["GATEKEEPER_PLAN"], encoding="utf-8") as _file:
    PLAN = json.load(_file)
ROOT = PLAN["root"] + os.sep
TEST_CODE = set(PLAN["test_code"])
CONVENTIONS = PLAN["conventions"]
Wrapper = Generator[None, Any, None]

sys.path[:0] = PLAN["roots"]
paths.find_built_modules(PLAN["roots"])
if not PLAN["plain"]:
    paths.reach_children_with_their_own_environment()
if PLAN["lenient"]:
    plans.forgive_missing_imports({ROOT + path for path in TEST_CODE})
tracing.resume(os.environ["GATEKEEPER_PLAN"], traced=False)

# Imports and collection make many objects that last, which Python would search for garbage again and again.
_USUAL_GC, _RARE_GC = gc.get_threshold(), (200_000, *gc.get_threshold()[1:])
if not PLAN["plain"]:
    gc.set_threshold(*_RARE_GC)


def log(*record: object) -> None:
    tracing.append(PLAN["log"], record)


def test_id(nodeid: str) -> str:
    """A node id that is the same in every copy, and with or without xdist's groups."""
    return re.sub(r"@[^\]:/]*$", "", nodeid).replace(ROOT, "")


def directs_workers(config: pytest.Config) -> bool:
    return config.pluginmanager.has_plugin("dsession")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper:
    plans.adjust(early_config.known_args_namespace, PLAN)
    manage_py = CONVENTIONS["manage_py"]
    other_runners.set_up_django(early_config, manage_py and ROOT + manage_py, CONVENTIONS["django_settings"])
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Wrapper:
    if not hasattr(config, "workerinput"):
        plans.adjust(config.option, PLAN)
    yield


def pytest_sessionstart(session: pytest.Session) -> None:
    if not directs_workers(session.config):
        session.config.pluginmanager.register(Recorder())
        files = {ROOT + path for path in CONVENTIONS["unittest_files"]}
        session.config.pluginmanager.register(other_runners.UnittestDiscovery(files, PLAN["has_settings"]))


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    for file in paths.strays(PLAN["roots"]):
        log("stray", file)
    for module in list(sys.modules.values()) if PLAN["probes"] else ():
        names = getattr(module, "__dict__", {})
        path = os.path.normpath(str(names.get("__file__"))).removeprefix(ROOT)
        if path in PLAN["probes"] and type(names.get("__loader__")) is not SourceFileLoader:
            tracing.note(path, tracing.UNMARKED)
    if CONVENTIONS["manage_py"] and (runner := other_runners.bypassed_runner()):
        log("note", f"the project's own test runner, {runner}, was bypassed: the tests ran under pytest")
    if not hasattr(session.config, "workerinput"):
        log("finished")


def pytest_unconfigure(config: pytest.Config) -> None:
    if PLAN["shard"] and not hasattr(config, "workerinput"):
        log("coverage", plans.coverage_of(config, PLAN))


class Recorder:
    """The hooks of a process that collects and runs tests itself."""

    def __init__(self) -> None:
        # Not sooner: xdist's workers must start as this process did, with no file of the checkout for a tool.
        os.environ.pop("PYTHONSAFEPATH", None)
        os.environ["GATEKEEPER_ROOTS"] = os.pathsep.join(PLAN["roots"])
        os.environ["GATEKEEPER_WATCH"] = os.environ["GATEKEEPER_PLAN"]
        self.files = {ROOT + name.partition("::")[0] for name in PLAN["select"] or () if not PLAN["list_all"]}

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        path = str(collection_path)
        if re.match(re.escape(ROOT + PLAN["verifiers"]) + r"/[^/]+/(good|bad)(/|$)", path):
            return True
        needed = not self.files or path.endswith("__init__.py") or any(paths.inside(f, path) for f in self.files)
        return None if needed else True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            log("uncollected", test_id(report.nodeid), report.outcome, _reason(report), report.longreprtext)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        before = list(items)
        yield
        kept = {id(item) for item in items}
        named = [(test_id(item.nodeid), item) for item in items]
        remaining = {plans.function_of(name) for name, _ in named}
        dropped = {
            item.nodeid if plans.function_of(item.nodeid) in remaining else plans.function_of(item.nodeid)
            for item in before
            if id(item) not in kept
        }
        log("deselected", sorted(map(test_id, dropped)))
        chosen = plans.choose([name for name, _ in named], PLAN)
        mine = set(chosen)
        for at, (name, item) in enumerate(named):
            if at in mine or PLAN["shard"] or PLAN["list_all"]:
                log("test", name, list(_definitions(item)), at in mine)
            if at not in mine and PLAN["list_all"] and (reason := _skipped_by_a_mark(item)):
                log("skipped", name, reason)
        items[:] = [named[at][1] for at in chosen]
        if PLAN["experiment"]:
            plans.make_repeatable(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if PLAN["databases"] and session.items:
            django_database.share_migrations(PLAN["databases"])
        if gc.get_threshold() == _RARE_GC:
            gc.set_threshold(*_USUAL_GC)
        if PLAN["job"] is None and not PLAN["serve"]:
            if not PLAN["plain"]:
                gc.freeze()
            return None
        from . import fork_server

        if PLAN["serve"] and not PLAN["job"]:
            django_database.warm_up(session.items)
        fork_server.work({test_id(item.nodeid): item for item in session.items}, PLAN)
        return True

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        log("start", test_id(nodeid))
        tracing.enter(test_id(nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        PLAN.pop("after_setup", lambda: None)()
        examples = getattr(getattr(item, "dtest", None), "examples", ())
        if any(example.want or "assert" in example.source for example in examples):
            tracing.note(tracing.ASSERTION, tracing.READ)
        if _is_timed(item):
            tracing.note(tracing.BENCHMARK, tracing.READ)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        log("end", test_id(nodeid))
        tracing.enter("")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Wrapper:
        outcome = yield
        if call.excinfo is not None and outcome.excinfo is None:
            report = outcome.get_result()
            if report.failed and plans.function_of(test_id(item.nodeid)) in PLAN["pending"]:
                report.outcome, report.wasxfail = "skipped", plans.PENDING
            error = call.excinfo.value
            refused = causes.is_refusal(causes.chained_messages(error), str(item.path))
            report.gatekeeper = {**causes.of_exception(error, ROOT, TEST_CODE), "refused": refused}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        cause = getattr(report, "gatekeeper", None) or {}
        outcome: str = report.outcome
        if hasattr(report, "wasxfail"):
            outcome = "xfailed" if report.skipped else outcome
        elif report.passed and cause and report.when == "call":
            outcome = "overruled"
        if report.when == "setup" and cause.get("kind") in ("assertion", "validation"):
            cause["kind"] = "setup"  # a fixture's assertion is not the test's own
        if report.failed and report.when == "call" and report.location[0].endswith(".ipynb"):
            cause["kind"] = causes.of_notebook_cell(report.longreprtext)
        if report.failed and cause.pop("refused", False) | causes.is_refusal(
            report.capstderr, ROOT + report.location[0]
        ):
            cause["kind"] = "denied"
        detail = report.longreprtext[-20_000:] if report.failed else ""
        message = cause.get("message", "") if report.passed else _reason(report)
        facts = {"outcome": outcome, "seconds": report.duration, "detail": detail, **cause, "message": message}
        if facts.get("kind") in ("assertion", "validation") and report.failed:
            PLAN["failed_assertion"] = True
        PLAN["failed"] = PLAN.get("failed") or report.failed
        log("report", test_id(report.nodeid), report.when, facts)


def _skipped_by_a_mark(item: pytest.Item) -> str:
    if not any(mark.name.startswith("skip") for mark in item.iter_markers()):
        return ""
    try:
        from _pytest.skipping import evaluate_skip_marks

        skip = evaluate_skip_marks(item)
    except BaseException:  # then the test is run to find out
        return ""
    return (skip.reason or "no reason given") if skip else ""


def _is_timed(item: pytest.Item) -> bool:
    """Whether it is an installed plugin's benchmark. A project's own fixture of that name does not count."""
    maker = type((getattr(item, "funcargs", None) or {}).get("benchmark")).__module__.partition(".")[0]
    plugin = "pytest_codspeed" if item.get_closest_marker("benchmark") and maker != "pytest_benchmark" else maker
    file = getattr(sys.modules.get(plugin), "__file__", None) or ROOT
    return plugin in ("pytest_benchmark", "pytest_codspeed") and not file.startswith(ROOT)


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail or "expected to fail")
    if isinstance(report.longrepr, tuple):
        return re.sub(r"^Skipped:? ?", "", str(report.longrepr[2])) or "no reason given"
    crash = getattr(report.longrepr, "reprcrash", None)
    marked = re.findall(r"^E +(.+)", report.longreprtext, re.MULTILINE)
    return str(crash.message if crash else marked[-1] if marked else report.longreprtext)[:2000]


def _definitions(item: Any) -> Iterator[tuple[str, str]]:
    """Where the test's function may be written, likeliest first. A mixin's tests live in another class."""
    name = getattr(item, "originalname", None)
    if not name:
        return
    for owner in getattr(item.cls, "__mro__", ()):
        if name in vars(owner):
            file = getattr(sys.modules.get(owner.__module__), "__file__", None) or str(item.path)
            yield file.replace(ROOT, ""), f"{owner.__qualname__}.{name}"
            break
    if item.cls is None:
        yield str(item.path).replace(ROOT, ""), name
    function = inspect.unwrap(getattr(item.cls or item.module, name, None) or print)
    if hasattr(function, "__code__"):
        yield function.__code__.co_filename.replace(ROOT, ""), function.__qualname__
