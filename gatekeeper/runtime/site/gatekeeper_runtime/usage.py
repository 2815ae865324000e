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
from .results_plugin import Wrapper, is_xdist_controller, test_id
from .selection import coverage_floor, function_of

_MARKER = "__gatekeeper_call__"
_COMPILES_FUNCTIONS = re.compile(rb"numba|jit\b|jitclass|triton|torch\.compile")  # they reject the marker
# Programs that start no other, and read no file but those that they are given.
_FILTERS = re.compile(r"(/usr)?/bin/(cat|echo|false|head|less|more|printf|sed|sleep|sort|tail|tee|tr|true|uname|wc)")
_SHARED_FIXTURE = "fixture "  # before a fixture's name, as an owner
# On the stack in `_on_open`: itself and two of the recorder's, then the callers of `open`, of which we look at a few.
_OUR_FRAMES = 3
_CALLERS_LOOKED_AT = 7
_UNRESERVED_TOOL_IDS = (4, 3)  # `sys.monitoring` keeps the others for debuggers, coverage and the like
_monitoring: Any = getattr(sys, "monitoring", None)

_seen: set[str] = set()  # what was used since the last change of owner
_owners = [AT_IMPORT]  # who is credited: a test function, a test file being collected, or a shared fixture
_uses: dict[str, set[str]] = {}  # by owner
_watched: set[str] = set()  # the files whose calls are recorded
_unmarked: set[str] = set()  # the files that cannot take the marker
_imported: set[str] = set()  # a test may take a module out of `sys.modules` again
_to_evict_from_linecache: set[str] = set()
_fixtures: dict[str, set[str]] = {}  # by test function
_leftovers: Leftovers | None = None  # from the first test on
_silenced: list[CodeType] = []  # the functions that have reported a call, and report no more to this owner
# Our id for `sys.monitoring`. None where markers are used in its place.
_tool = next((number for number in _UNRESERVED_TOOL_IDS if _monitoring and _monitoring.get_tool(number) is None), None)


def _enter(owner: str) -> None:
    _flush()
    _owners.append(owner)


def _leave(owner: str) -> None:
    """Stop crediting `owner`, which need not be the latest to have entered. The first owner, `AT_IMPORT`, stays."""
    _flush()
    for position in reversed(range(1, len(_owners))):
        if _owners[position] == owner:
            del _owners[position]
            return


@contextlib.contextmanager
def _credited_to(owner: str) -> Iterator[None]:
    _enter(owner)
    try:
        yield
    finally:
        _leave(owner)


def _flush() -> None:
    """Credit the current owner with what was seen, and make sure that the next one's uses are seen afresh."""
    _uses.setdefault(_owners[-1], set()).update(_seen.copy())
    _seen.clear()
    while _to_evict_from_linecache:  # or the next test to call `inspect.getsource` would read no file
        linecache.cache.pop(_to_evict_from_linecache.pop(), None)
    while _silenced:
        code = _silenced.pop()
        _monitoring.set_local_events(_tool, code, _monitoring.events.NO_EVENTS)  # off and on again undoes DISABLE
        _monitoring.set_local_events(_tool, code, _monitoring.events.PY_START)


def _on_call(code: CodeType, _offset: int) -> object:
    path = os.path.normpath(code.co_filename)[len(ROOT) :]
    outermost_function = code.co_qualname.partition(".<")[0]  # without ".<locals>.inner"
    _seen.add(f"{path}:{outermost_function}")
    _silenced.append(code)
    return _monitoring.DISABLE


def _monitor(code: CodeType) -> None:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _monitoring.set_local_events(_tool, inner, _monitoring.events.PY_START)
            _monitor(inner)


def _mark_calls(node: ast.AST, prefix: str, outermost: str = "") -> None:
    """Put a marker at the top of each function. A nested one gets the entry of the `outermost` function around it.

    `prefix` is the start of an entry: the path, and the classes around `node`.
    """
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            entry = outermost or prefix + child.name
            _mark_calls(child, prefix, entry)
            position = 0 if ast.get_docstring(child, clean=False) is None else 1
            neighbour = child.body[min(position, len(child.body) - 1)]
            child.body.insert(position, instrument.call(_MARKER, entry, at=neighbour))
        elif isinstance(child, ast.ClassDef):
            _mark_calls(child, f"{prefix}{child.name}.", outermost)
        elif not isinstance(child, ast.expr):
            _mark_calls(child, prefix, outermost)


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
    """Credit what a function under `functools.cache` uses to the import: later tests get its result with no call."""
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
        if callable(maxsize):  # `@lru_cache` with no parentheses passes the function here
            return caching(lru_cache(typed=typed), maxsize)
        return functools.partial(caching, lru_cache(maxsize, typed))

    functools.lru_cache = shared


def _start() -> None:
    if _tool:
        _monitoring.use_tool_id(_tool, "gatekeeper")
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, _on_call)
    setattr(builtins, _MARKER, _seen.add)
    instrument.add(_CallMarkers(), ROOT, PLAN["log"] + ".bytecode")
    _credit_imports_of_source()
    _credit_imports_of_tests()
    recorder.file_listeners.append(_on_open)
    recorder.process_listeners.append(_on_process)
    _share_cached_calls()


def _credit_imports_of_source() -> None:
    """Credit what a module does at import to `AT_IMPORT`. It affects every later test, whichever imported it."""
    exec_module = SourceFileLoader.exec_module

    def exec_at_import(loader: SourceFileLoader, module: Any) -> None:
        __tracebackhide__ = True
        if not loader.path.startswith(ROOT):
            exec_module(loader, module)
            return
        path = os.path.normpath(loader.path)[len(ROOT) :]
        _imported.add(path)
        with _credited_to(AT_IMPORT):
            exec_module(loader, module)
        if _leftovers:
            _leftovers.watch(path, vars(module))

    SourceFileLoader.exec_module = exec_at_import  # type: ignore[method-assign,assignment]


def _credit_imports_of_tests() -> None:
    """Credit what a test module does at import to that module, even if another test module imports it first."""
    exec_module = AssertionRewritingHook.exec_module

    def exec_test_module(hook: AssertionRewritingHook, module: Any) -> None:
        __tracebackhide__ = True
        file = os.path.normpath(module.__spec__.origin)
        owner = AT_IMPORT if file.endswith("/conftest.py") else file[len(ROOT) :]
        with _credited_to(owner) if file.startswith(ROOT) else contextlib.nullcontext():
            exec_module(hook, module)

    AssertionRewritingHook.exec_module = exec_test_module  # type: ignore[method-assign,assignment]


def _on_open(path: str) -> None:
    """Note a file that was read. A Python file counts only if it was read as text."""
    if path.endswith(".py"):
        _to_evict_from_linecache.add(ROOT + path)
        callers = list(islice(recorder.calling_files(), _OUR_FRAMES, _OUR_FRAMES + _CALLERS_LOOKED_AT))
        is_read_as_data = any("pkgutil" in file for file in callers[:2])  # `get_data` goes through the importer too
        is_imported = callers[0].startswith("<frozen importlib") and not is_read_as_data
        is_quoted_in_warning = any(file.endswith("warnings.py") for file in callers)
        if is_imported or is_quoted_in_warning:
            return
    if "__pycache__" not in path:
        _seen.add(f"{path}:")


def _on_process(command: list[str]) -> None:
    """Note a child process, which may run any code. For a simple filter such as `cat`, note only its files."""
    with contextlib.suppress(Exception):  # a test may have replaced any function that is used here
        if command and _FILTERS.fullmatch(which(command[0]) or ""):
            paths = filter(os.path.isfile, map(os.path.abspath, command))
            _seen.update(f"{path[len(ROOT) :]}:" for path in paths if path.startswith(ROOT))
            return
    # A package may ask `git` for its version as it is imported, which cannot run the project's code.
    may_run_the_project = _owners[-1] != AT_IMPORT or not command or "python" in str(command)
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
    owner = AT_IMPORT if fixturedef.argname == "django_db_setup" else _SHARED_FIXTURE + fixturedef.argname
    # Its tear-down happens during whichever test comes last. Finalizers run in reverse, so these two enclose it.
    fixturedef.addfinalizer(lambda: _leave(owner))
    with _credited_to(owner):
        yield
    fixturedef.addfinalizer(lambda: _enter(owner))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> Wrapper:
    function = function_of(test_id(item.nodeid))
    leftovers = _leftovers or _start_watching_leftovers(item.session)
    test_module = getattr(item, "module", None)
    leftovers.watch(str(item.path), vars(test_module) if test_module else {})
    with _credited_to(function):
        yield
        workers = sys.modules.get("multiprocessing.process")
        if getattr(workers, "_children", None):  # a pool that an earlier test started
            _seen.add(ANY_PROCESS)
        is_last_parameter_set = nextitem is None or function_of(test_id(nextitem.nodeid)) != function
        if is_last_parameter_set:
            _seen.update(LEFT_BEHIND + name for name in leftovers.take())
    if nextitem and nextitem.path != item.path:
        leftovers.forget(str(item.path))


def _start_watching_leftovers(session: pytest.Session) -> Leftovers:
    """Watch the project's imported modules, except test files: each of those is watched only while its tests run."""
    global _leftovers
    _leftovers = Leftovers()
    test_files = {str(item.path)[len(ROOT) :] for item in session.items}
    for path, namespace in recorder.project_modules().items():
        if path not in test_files:
            _leftovers.watch(path, namespace)
    return _leftovers


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    names = getattr(getattr(item, "_request", None), "fixturenames", ())
    _fixtures.setdefault(function_of(test_id(item.nodeid)), set()).update(names)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> Wrapper:
    if coverage_floor(session.config, PLAN):
        recorder.write(events.Used({AT_IMPORT: [COVERAGE_FLOOR]}, [], []))
    if is_xdist_controller(session.config):
        yield
        return
    _write_uses()  # now, since xdist may end a worker as soon as it has reported
    yield
    if _seen:  # the project's own hooks ran some of its code
        recorder.write(events.Used({AT_IMPORT: sorted(_seen)}, [], []))


def _write_uses() -> None:
    _flush()
    for function, names in _fixtures.items():  # a test also uses what its shared fixtures did for other tests
        _uses.setdefault(function, set()).update(*(_uses.get(_SHARED_FIXTURE + name, ()) for name in names))
    unwatched = {*recorder.project_modules(), *_imported} - _watched
    uses = {owner: sorted(seen) for owner, seen in _uses.items() if not owner.startswith(_SHARED_FIXTURE)}
    recorder.write(events.Used(uses, sorted(_watched), sorted(unwatched)))


_start()
