"""The pytest plugin that sets a run up as the plan says: its options, its tests, and how they are run."""

from __future__ import annotations

import gc
import inspect
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import Any

import pytest

from . import django_database, events, other_runners, paths, recorder, selection
from .recorder import PLAN, ROOT, TEST_CODE
from .results_plugin import Wrapper, directs_workers, test_id
from .selection import function_of

CONVENTIONS = PLAN["conventions"]
# Imports and collection make many objects that last, which Python would search for garbage again and again.
_USUAL_GC, _RARE_GC = gc.get_threshold(), (200_000, *gc.get_threshold()[1:])

sys.path[:0] = PLAN["roots"]
paths.find_built_modules(PLAN["roots"])
paths.forget_originals(PLAN["roots"])
if PLAN["instrumented"]:
    paths.reach_children_with_their_own_environment()
    gc.set_threshold(*_RARE_GC)
if PLAN["tolerate_missing_imports"]:
    from . import missing_imports

    missing_imports.tolerate({ROOT + path for path in TEST_CODE})


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper:
    selection.set_options(early_config.known_args_namespace, PLAN)
    manage_py = CONVENTIONS["manage_py"]
    other_runners.set_up_django(early_config, manage_py and ROOT + manage_py, CONVENTIONS["django_settings"])
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Wrapper:
    if not hasattr(config, "workerinput"):
        selection.set_options(config.option, PLAN)
    yield


def pytest_sessionstart(session: pytest.Session) -> None:
    if PLAN["only_named_files"]:
        session.config.args[:] = sorted({ROOT + name.partition("::")[0] for name in PLAN["tests"]})
    if not directs_workers(session.config):
        session.config.pluginmanager.register(_Collection())
        files = {ROOT + path for path in CONVENTIONS["unittest_files"]}
        session.config.pluginmanager.register(other_runners.UnittestDiscovery(files, PLAN["has_settings"]))


def _log_originals() -> None:
    for file, _ in recorder.imported_modules():
        if paths.is_original(file, PLAN["roots"]):
            recorder.write(events.ImportedOriginal(file))


def _log_database_drivers() -> None:
    """Any but SQLite's may reach a server from compiled code, unseen. The DB-API has each declare `apilevel`."""
    for _, namespace in recorder.imported_modules():
        if "apilevel" in namespace and "sqlite_version" not in namespace:
            recorder.record(events.UsedUnknown())


def pytest_sessionfinish() -> None:
    _log_originals()
    if PLAN["reads_outside"]:
        _log_database_drivers()
    for path, namespace in recorder.project_modules().items() if PLAN["lines"] else ():
        if path in PLAN["lines"] and type(namespace.get("__loader__")) is not SourceFileLoader:
            recorder.record(events.Unmarked(path))
    if CONVENTIONS["manage_py"] and (runner := other_runners.bypassed_runner()):
        recorder.write(
            events.Note(f"the project's own test runner, {runner}, was bypassed: the tests ran under pytest")
        )


def pytest_unconfigure(config: pytest.Config) -> None:
    if PLAN["shard"] and not hasattr(config, "workerinput"):
        recorder.write(events.Covered(selection.coverage_of(config, PLAN)))


class _Collection:
    """The hooks of a process that collects and runs tests itself."""

    def __init__(self) -> None:
        # Not sooner: xdist's workers must start as this process did, with no file of the checkout for a tool.
        os.environ.pop("PYTHONSAFEPATH", None)
        os.environ["GATEKEEPER_ROOTS"] = os.pathsep.join(PLAN["roots"])
        self.files = {ROOT + name.partition("::")[0] for name in PLAN["tests"] or () if not PLAN["all_tests"]}

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        path = str(collection_path)
        if re.match(re.escape(ROOT + PLAN["verifiers"]) + r"/[^/]+/(good|bad)(/|$)", path):
            return True
        needed = not self.files or path.endswith("__init__.py") or any(paths.inside(f, path) for f in self.files)
        return None if needed else True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        before = list(items)
        yield
        kept = {id(item) for item in items}
        named = [(test_id(item.nodeid), item) for item in items]
        remaining = {function_of(name) for name, _ in named}
        dropped = {
            item.nodeid if function_of(item.nodeid) in remaining else function_of(item.nodeid)
            for item in before
            if id(item) not in kept
        }
        recorder.write(events.Deselected(sorted(map(test_id, dropped))))
        chosen = selection.choose([name for name, _ in named], PLAN)
        mine = set(chosen)
        for at, (name, item) in enumerate(named):
            if at in mine or PLAN["shard"] or PLAN["all_tests"]:
                recorder.write(events.Collected([*map(list, _definitions(item))], at in mine), name)
            if at not in mine and PLAN["all_tests"] and (reason := _skipped_by_a_mark(item)):
                recorder.write(events.SkippedByMark(reason), name)
        items[:] = [named[at][1] for at in chosen]
        if PLAN["repeatable"]:
            selection.make_repeatable(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if PLAN["databases"] and session.items:
            django_database.share_migrations(PLAN["databases"])
        if gc.get_threshold() == _RARE_GC:
            gc.set_threshold(*_USUAL_GC)
        if not (PLAN["job"] or PLAN["pipes"]):
            if PLAN["instrumented"]:
                gc.freeze()
            if PLAN["second_try"] and session.items:
                from . import fork_server, second_try

                if fork_server.can_fork():
                    items = {test_id(item.nodeid): item for item in session.items}
                    session.config.pluginmanager.register(second_try.SecondTry(items, PLAN["second_try"]))
            return None
        from . import fork_server

        if PLAN["pipes"]:
            _log_originals()
            django_database.warm_up(session.items)
        fork_server.work({test_id(item.nodeid): item for item in session.items})
        return True


def _skipped_by_a_mark(item: pytest.Item) -> str:
    owner = getattr(item, "cls", None)
    for decorated in (owner, getattr(owner, item.name, None)):  # by unittest's `skip`, `skipIf` or `skipUnless`
        if getattr(decorated, "__unittest_skip__", False) is True:
            return str(getattr(decorated, "__unittest_skip_why__", "")) or "no reason given"
    if not any(mark.name.startswith("skip") for mark in item.iter_markers()):
        return ""
    try:
        from _pytest.skipping import evaluate_skip_marks

        skip = evaluate_skip_marks(item)
    except BaseException:  # then the test is run to find out
        return ""
    return (skip.reason or "no reason given") if skip else ""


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
