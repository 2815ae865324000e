"""The pytest plugin that sets a run up as the plan says: its options, its tests, and how they are run."""

from __future__ import annotations

import gc
import inspect
import json
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from typing import Any

import pytest

from . import django_database, django_tests, events, other_runners, paths, recorder, selection, warnings_plugin
from .recorder import PLAN, ROOT, TEST_CODE
from .results_plugin import NO_REASON, Wrapper, is_xdist_controller, is_xdist_worker, test_id
from .selection import function_of

_CONVENTIONS = PLAN["conventions"]
# Imports and collection make many objects that last, which Python would search for garbage again and again.
_USUAL_GC = gc.get_threshold()
_RARE_GC = (200_000, *_USUAL_GC[1:])  # the number of new objects between two searches

for _finder in list(sys.meta_path):
    if hasattr(_finder, "go_ahead_of_pytest"):  # in a fork of the warm process
        _finder.go_ahead_of_pytest()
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
    manage_py = _CONVENTIONS["manage_py"]
    other_runners.set_up_django(early_config, manage_py and ROOT + manage_py, _CONVENTIONS["django_settings"])
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Wrapper:
    if not is_xdist_worker(config):
        selection.set_options(config.option, PLAN)
    yield


def pytest_sessionstart(session: pytest.Session) -> None:
    if PLAN["only_named_files"]:
        session.config.args[:] = sorted({ROOT + name.partition("::")[0] for name in PLAN["tests"]})
    if not is_xdist_controller(session.config):
        session.config.pluginmanager.register(_Collection())
        files = {ROOT + path for path in _CONVENTIONS["unittest_files"]}
        session.config.pluginmanager.register(other_runners.UnittestDiscovery(files, PLAN["has_settings"]))
        if PLAN["warnings"]:
            session.config.pluginmanager.register(warnings_plugin.Warnings())


def _log_originals() -> None:
    for file, _ in recorder.imported_modules():
        if paths.is_original(file, PLAN["roots"]):
            recorder.write(events.ImportedOriginal(file))


def _list_libraries() -> None:
    """This has a file of its own, which Gatekeeper reads while the tests still run."""
    own = {str(namespace.get("__name__")).partition(".")[0] for namespace in recorder.project_modules().values()}
    others = (name for name in list(sys.modules) if name.partition(".")[0] not in (*own, __package__, "__main__"))
    whole = (name for name in others if (name.rpartition(".")[0] or name) in sys.modules)  # its package did not fail
    with open(PLAN["log"] + events.LIBRARIES_SUFFIX, "w", encoding="utf-8") as file:
        json.dump({"libraries": list(whole), "own": sorted(own)}, file)


def _log_database_drivers() -> None:
    """Log an imported database driver other than SQLite's: its compiled code may reach a server unseen.

    A driver is known by `apilevel`, which the DB-API requires.
    """
    for _, namespace in recorder.imported_modules():
        if "apilevel" in namespace and "sqlite_version" not in namespace:
            recorder.record(events.UsedUnknown())


def _log_unmarked_files() -> None:
    """Log each file that should have had line markers, but was loaded by another import hook."""
    for path, namespace in recorder.project_modules().items():
        if path in PLAN["lines"] and type(namespace.get("__loader__")) is not SourceFileLoader:
            recorder.record(events.Unmarked(path))


def pytest_sessionfinish() -> None:
    _log_originals()
    if PLAN["reads_outside"]:
        _log_database_drivers()
    if PLAN["lines"]:
        _log_unmarked_files()
    if _CONVENTIONS["manage_py"] and (runner := other_runners.bypassed_runner()):
        note = f"the project's own test runner, {runner}, was bypassed: the tests ran under pytest"
        recorder.write(events.Note(note))


def pytest_unconfigure(config: pytest.Config) -> None:
    if PLAN["shard"] and not is_xdist_worker(config):
        recorder.write(events.Covered(selection.coverage_of(config, PLAN)))


class _Collection:
    """The hooks of a process that collects and runs tests itself."""

    def __init__(self) -> None:
        # Not sooner: xdist's workers must start as this process did, with no file of the checkout for a tool.
        os.environ.pop("PYTHONSAFEPATH", None)
        os.environ["GATEKEEPER_ROOTS"] = os.pathsep.join(PLAN["roots"])
        named = [] if PLAN["all_tests"] else PLAN["tests"] or []
        self._only_files = {ROOT + name.partition("::")[0] for name in named}  # empty if all are to be collected

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        """True leaves the path out. None leaves the choice to pytest and the project."""
        path = str(collection_path)
        is_verifiers_case = re.match(re.escape(ROOT + PLAN["verifiers"]) + r"/[^/]+/(good|bad)(/|$)", path)
        if is_verifiers_case:
            return True
        if not self._only_files or path.endswith("__init__.py"):
            return None
        return None if any(paths.inside(file, path) for file in self._only_files) else True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        collected = list(items)
        yield  # the project's own hooks and options choose first
        _log_deselected(collected, items)
        positions = selection.choose([test_id(item.nodeid) for item in items], PLAN)
        _log_collected(items, set(positions))
        items[:] = [items[position] for position in positions]
        if PLAN["repeatable"]:
            selection.make_repeatable(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """True says that the tests have been run here, in place of pytest's own loop."""
        if PLAN["libraries"]:
            _list_libraries()
        if PLAN["databases"] and session.items:
            django_database.share_migrations(PLAN["databases"])
        if gc.get_threshold() == _RARE_GC:
            gc.set_threshold(*_USUAL_GC)
        if PLAN["job"] or PLAN["pipes"]:
            _run_jobs(session)
            return True
        if PLAN["instrumented"]:
            gc.freeze()
        if PLAN["second_try"] and session.items:
            _prepare_second_try(session)
        return None


def _run_jobs(session: pytest.Session) -> None:
    from . import fork_server

    if session.items:
        django_tests.load_views()
    if PLAN["pipes"]:
        _log_originals()
        django_database.migrate_before_forking(session.items)
    fork_server.work(_items_by_id(session), session.config)


def _prepare_second_try(session: pytest.Session) -> None:
    from . import fork_server, second_try

    if files := fork_server.shared_files_if_forkable(session.config):
        session.config.pluginmanager.register(second_try.SecondTry(_items_by_id(session), PLAN["second_try"], files))


def _items_by_id(session: pytest.Session) -> dict[str, pytest.Item]:
    return {test_id(item.nodeid): item for item in session.items}


def _log_deselected(collected: list[pytest.Item], kept: list[pytest.Item]) -> None:
    """Log the tests that the project's own options dropped. A function that lost all its cases is logged once."""
    kept_objects = set(map(id, kept))
    kept_functions = {function_of(test_id(item.nodeid)) for item in kept}
    dropped = [item.nodeid for item in collected if id(item) not in kept_objects]
    names = {nodeid if function_of(nodeid) in kept_functions else function_of(nodeid) for nodeid in dropped}
    recorder.write(events.Deselected(sorted(map(test_id, names))))


def _log_collected(items: list[pytest.Item], chosen_positions: set[int]) -> None:
    for position, item in enumerate(items):
        is_chosen = position in chosen_positions
        if is_chosen or PLAN["shard"] or PLAN["all_tests"]:
            definitions = [list(definition) for definition in _definitions(item)]
            recorder.write(events.Collected(definitions, is_chosen), test_id(item.nodeid))
        if not is_chosen and PLAN["all_tests"] and (reason := _reason_to_skip(item)):
            recorder.write(events.SkippedByMark(reason), test_id(item.nodeid))


def _reason_to_skip(item: pytest.Item) -> str:
    """The reason that a mark gives for skipping the test. Empty if none skips it."""
    owner = getattr(item, "cls", None)
    for decorated in (owner, getattr(owner, item.name, None)):  # by unittest's `skip`, `skipIf` or `skipUnless`
        if getattr(decorated, "__unittest_skip__", False) is True:
            return str(getattr(decorated, "__unittest_skip_why__", "")) or NO_REASON
    if not any(mark.name.startswith("skip") for mark in item.iter_markers()):
        return ""
    try:
        from _pytest.skipping import evaluate_skip_marks

        skip = evaluate_skip_marks(item)
    except BaseException:  # then the test is run to find out
        return ""
    return (skip.reason or NO_REASON) if skip else ""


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
    decorated = getattr(item.cls or item.module, name, None)
    if decorated and hasattr(function := inspect.unwrap(decorated), "__code__"):
        yield function.__code__.co_filename.replace(ROOT, ""), function.__qualname__
