"""A pytest plugin that records which of the project's functions and files each test uses.

An entry is "path:Class.function" for a call, "path:" for a file that was read, or one of those that `events` lists.
On Python 3.12 and later calls are seen through `sys.monitoring`. Before that, a call to `set.add` is compiled into the
top of each function.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import linecache
import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from itertools import islice, takewhile
from shutil import which
from types import CodeType
from typing import Any

import pytest
from _pytest.assertion.rewrite import AssertionRewritingHook

from . import events, instrument, recorder
from .events import ANY_PROCESS, AT_IMPORT, COVERAGE_FLOOR, LEFT_BEHIND
from .leftovers import Leftovers
from .recorder import PLAN, ROOT
from .results_plugin import Wrapper, directs_workers, test_id
from .selection import coverage_floor, function_of

_MARKER = "__gatekeeper_call__"
_COMPILES_FUNCTIONS = re.compile(rb"numba|jit\b|jitclass|triton|torch\.compile")  # they reject the marker
# Programs that start no other, and read no file but those that they are given.
_FILTERS = re.compile(r"(/usr)?/bin/(cat|echo|false|head|less|more|printf|sed|sleep|sort|tail|tee|tr|true|uname|wc)")
_monitoring: Any = getattr(sys, "monitoring", None)

_seen: set[str] = set()
_owners = [AT_IMPORT]  # who is credited: a test function, a test file being collected, or a shared fixture
_uses: dict[str, set[str]] = {}
_watched: set[str] = set()  # the files whose calls are recorded
_unmarked: set[str] = set()
_imported: set[str] = set()  # a test may take a module out of `sys.modules` again
_in_line_cache: set[str] = set()
_fixtures: dict[str, set[str]] = {}  # by test function
_leftovers: list[Leftovers] = []  # one, from the first test on
_disarmed: list[CodeType] = []
_tool = next((n for n in (4, 3) if _monitoring and _monitoring.get_tool(n) is None), None)


def _enter(owner: str) -> None:
    _flush()
    _owners.append(owner)


def _leave(owner: str) -> None:
    _flush()
    if owner in _owners[1:]:
        del _owners[len(_owners) - 1 - _owners[::-1].index(owner)]


@contextlib.contextmanager
def _credited_to(owner: str) -> Iterator[None]:
    _enter(owner)
    try:
        yield
    finally:
        _leave(owner)


def _flush() -> None:
    _uses.setdefault(_owners[-1], set()).update(_seen.copy())
    _seen.clear()
    while _in_line_cache:  # or the next test to call `inspect.getsource` would read no file
        linecache.cache.pop(_in_line_cache.pop(), None)
    while _disarmed:
        code = _disarmed.pop()
        _monitoring.set_local_events(_tool, code, 0)
        _monitoring.set_local_events(_tool, code, _monitoring.events.PY_START)


def _on_call(code: CodeType, _offset: int) -> object:
    _seen.add(f"{os.path.normpath(code.co_filename)[len(ROOT) :]}:{code.co_qualname.partition('.<')[0]}")
    _disarmed.append(code)
    return _monitoring.DISABLE


def _monitor(code: CodeType) -> None:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _monitoring.set_local_events(_tool, inner, _monitoring.events.PY_START)
            _monitor(inner)


def _mark_calls(node: ast.AST, prefix: str, outermost: str = "") -> None:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            name = outermost or prefix + child.name
            _mark_calls(child, prefix, name)
            at = int(ast.get_docstring(child, clean=False) is not None)
            child.body.insert(at, instrument.call(_MARKER, name, at=child.body[min(at, len(child.body) - 1)]))
        elif not isinstance(child, ast.expr):
            _mark_calls(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix, outermost)


class _CallMarkers(instrument.Instrument):
    depends_on_plan = False

    def begin(self, path: str, source: bytes) -> bool:
        if not _tool and _COMPILES_FUNCTIONS.search(source):
            _unmarked.add(path)
        return not _tool and path not in _unmarked

    def rewrite(self, path: str, tree: ast.Module) -> None:
        _mark_calls(tree, f"{path}:")

    def loaded(self, path: str, code: CodeType) -> None:
        if _tool:
            _monitor(code)
        if path not in _unmarked:
            _watched.add(path)


def _share_cached_calls() -> None:
    """A result that `functools.cache` keeps reaches later tests with no call, as the result of an import does."""
    lru_cache = functools.lru_cache

    def caching(decorate: Any, function: Any) -> Any:
        if not getattr(getattr(function, "__code__", None), "co_filename", "").startswith(ROOT):
            return decorate(function)

        def compute(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            with _credited_to(AT_IMPORT):
                return function(*args, **keywords)

        return functools.update_wrapper(decorate(compute), function)

    @functools.wraps(lru_cache)
    def shared(maxsize: Any = 128, typed: bool = False) -> Any:
        if callable(maxsize):
            return caching(lru_cache(typed=typed), maxsize)
        return functools.partial(caching, lru_cache(maxsize, typed))

    functools.lru_cache = shared


def _start() -> None:
    exec_module, exec_rewritten = SourceFileLoader.exec_module, AssertionRewritingHook.exec_module

    def exec_at_import(loader: SourceFileLoader, module: Any) -> None:
        """What a module does as it is imported affects every later test, and not only the one that imported it."""
        __tracebackhide__ = True
        if not loader.path.startswith(ROOT):
            exec_module(loader, module)
            return
        _imported.add(path := os.path.normpath(loader.path)[len(ROOT) :])
        with _credited_to(AT_IMPORT):
            exec_module(loader, module)
        for leftovers in _leftovers:
            leftovers.watch(path, vars(module))

    def exec_test_module(hook: AssertionRewritingHook, module: Any) -> None:
        """A test module may be imported by another one, before pytest comes to collect it."""
        __tracebackhide__ = True
        path = os.path.normpath(module.__spec__.origin)
        owner = AT_IMPORT if path.endswith("conftest.py") else path[len(ROOT) :]
        with _credited_to(owner) if path.startswith(ROOT) else contextlib.nullcontext():
            exec_rewritten(hook, module)

    if _tool:
        _monitoring.use_tool_id(_tool, "gatekeeper")
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, _on_call)
    setattr(builtins, _MARKER, _seen.add)
    instrument.add(_CallMarkers(), ROOT, PLAN["log"] + ".bytecode")
    SourceFileLoader.exec_module = exec_at_import  # type: ignore[method-assign,assignment]
    AssertionRewritingHook.exec_module = exec_test_module  # type: ignore[method-assign,assignment]
    recorder.file_listeners.append(_on_open)
    recorder.process_listeners.append(_on_process)
    _share_cached_calls()


def _on_open(path: str) -> None:
    if path.endswith(".py"):
        _in_line_cache.add(ROOT + path)
        callers = list(islice(recorder.calling_files(), 3, 10))
        is_import = callers[0].startswith("<frozen importlib") and not any("pkgutil" in file for file in callers[:2])
        if is_import or any(file.endswith("warnings.py") for file in callers):  # which quotes the line that warned
            return
    if "__pycache__" not in path:
        _seen.add(f"{path}:")


def _on_process(command: list[str]) -> None:
    with contextlib.suppress(Exception):  # a test may have replaced any function that is used here
        if command and _FILTERS.fullmatch(which(command[0]) or ""):
            paths = filter(os.path.isfile, map(os.path.abspath, command))
            _seen.update(f"{path[len(ROOT) :]}:" for path in paths if path.startswith(ROOT))
            return
    # A package may ask `git` for its version as it is imported, which cannot run the project's code.
    may_run_the_project = _owners[-1] or not command or "python" in str(command)
    library_frames = takewhile(lambda file: not file.startswith(ROOT), recorder.calling_files())
    is_in_a_librarys_import = any(file.startswith("<frozen importlib") for file in library_frames)  # as for `ldconfig`
    if may_run_the_project and not is_in_a_librarys_import:
        _seen.add(ANY_PROCESS)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Wrapper:
    is_in_a_file = any(isinstance(node, pytest.File) for node in collector.listchain())
    with _credited_to(collector.nodeid.partition("::")[0] if is_in_a_file else AT_IMPORT):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Wrapper:
    if fixturedef.scope == "function":
        yield
        return
    # A later run may load the migrated database, and so not see what the migrations use.
    owner = AT_IMPORT if fixturedef.argname == "django_db_setup" else f"fixture {fixturedef.argname}"
    # Its tear-down happens during whichever test comes last. Finalizers run in reverse, so these two enclose it.
    fixturedef.addfinalizer(lambda: _leave(owner))
    with _credited_to(owner):
        yield
    fixturedef.addfinalizer(lambda: _enter(owner))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> Wrapper:
    function, module = function_of(test_id(item.nodeid)), getattr(item, "module", None)
    if not _leftovers:
        _leftovers.append(Leftovers())
        test_files = {str(each.path)[len(ROOT) :] for each in item.session.items}
        for path, namespace in recorder.project_modules().items():
            if path not in test_files:
                _leftovers[0].watch(path, namespace)
    _leftovers[0].watch(str(item.path), vars(module) if module else {})
    with _credited_to(function):
        yield
        workers = sys.modules.get("multiprocessing.process")
        if getattr(workers, "_children", None):  # a pool that an earlier test started
            _seen.add(ANY_PROCESS)
        if nextitem is None or function_of(test_id(nextitem.nodeid)) != function:
            _seen.update(LEFT_BEHIND + name for name in _leftovers[0].take())
    if nextitem and nextitem.path != item.path:
        _leftovers[0].forget(str(item.path))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    names = getattr(getattr(item, "_request", None), "fixturenames", ())
    _fixtures.setdefault(function_of(test_id(item.nodeid)), set()).update(names)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> Wrapper:
    if coverage_floor(session.config, PLAN):
        recorder.write(events.Used({AT_IMPORT: [COVERAGE_FLOOR]}, [], []))
    if directs_workers(session.config):
        yield
        return
    _write_uses()  # now, since xdist may end a worker as soon as it has reported
    yield
    if _seen:  # the project's own hooks ran some of its code
        recorder.write(events.Used({AT_IMPORT: sorted(_seen)}, [], []))


def _write_uses() -> None:
    _flush()
    for function, names in _fixtures.items():  # a test also uses what its shared fixtures did for other tests
        _uses.setdefault(function, set()).update(*(_uses.get(f"fixture {name}", ()) for name in names))
    unwatched = {*recorder.project_modules(), *_imported} - _watched
    uses = {owner: sorted(seen) for owner, seen in _uses.items() if not owner.startswith("fixture ")}
    recorder.write(events.Used(uses, sorted(_watched), sorted(unwatched)))


_start()
