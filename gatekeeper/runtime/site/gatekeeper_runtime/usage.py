"""A pytest plugin that records which of the project's functions and files each test uses.

An entry is "path:Class.function" for a call, "path:" for a file that was read, or SPAWN. On Python 3.12 and later
calls are seen through `sys.monitoring`. Before that, a call to `set.add` is compiled into the top of each function.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import os
import re
import sys
import traceback
from collections.abc import Generator, Iterator
from importlib.machinery import SourceFileLoader
from itertools import takewhile
from shutil import which
from types import CodeType
from typing import Any

import pytest
from _pytest.assertion.rewrite import AssertionRewritingHook

from . import tracing
from .plans import function_of
from .plugin import PLAN, ROOT, directs_workers, log, test_id

Wrapper = Generator[None, Any, None]
_MARKER = "__gatekeeper_call__"
_COMPILES_FUNCTIONS = re.compile(rb"numba|jit\b|jitclass|triton|torch\.compile")  # they reject the marker
_STARTS_A_PROCESS = ("subprocess.Popen", "os.fork", "os.forkpty", "os.system", "os.posix_spawn", "os.exec")
# Programs that start no other, and read no file but those that they are given.
_FILTERS = re.compile(r"(/usr)?/bin/(cat|echo|false|head|less|more|printf|sed|sleep|sort|tail|tee|tr|true|uname|wc)")
_monitoring: Any = getattr(sys, "monitoring", None)

_seen: set[str] = set()
_owners = [tracing.AT_IMPORT]  # who is credited: a test function, a test file being collected, or a shared fixture
_uses: dict[str, set[str]] = {}
_watched: set[str] = set()  # the files whose calls are recorded
_disarmed: list[CodeType] = []
_tool = next((n for n in (4, 3) if _monitoring and _monitoring.get_tool(n) is None), None)


@contextlib.contextmanager
def _credited_to(owner: str) -> Iterator[None]:
    _flush()
    _owners.append(owner)
    try:
        yield
    finally:
        _flush()
        _owners.pop()


def _flush() -> None:
    _uses.setdefault(_owners[-1], set()).update(_seen.copy())
    _seen.clear()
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
            call = ast.Expr(ast.Call(ast.Name(_MARKER, ast.Load()), [ast.Constant(name)], []))
            for part in ast.walk(call):
                ast.copy_location(part, child.body[min(at, len(child.body) - 1)])
            child.body.insert(at, call)
        elif not isinstance(child, ast.expr):
            _mark_calls(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix, outermost)


def _marked_code(loader: SourceFileLoader, path: str) -> CodeType | None:
    """Compile with markers. The result is kept beside the ordinary bytecode, whose name it cannot take."""
    folder, name = os.path.split(path)
    source, own = loader.get_data(path), path[len(ROOT) :]
    if _COMPILES_FUNCTIONS.search(source):
        return None
    if probes := set(PLAN["probes"].get(own, ())):
        tracing.note(own, tracing.LOADED)
        folder = os.path.join(f"{PLAN['log']}.marked", os.path.dirname(own))  # these markers are for this run only

    def mark(tree: ast.AST) -> None:
        if probes:
            tracing.mark(tree, own, probes)
        _mark_calls(tree, f"{own}:")

    kept = os.path.join(folder, "__pycache__", f"{name}.{sys.implementation.cache_tag}.gatekeeper")
    return tracing.compiled(path, source, kept, mark)


def _share_cached_calls() -> None:
    """A result that `functools.cache` keeps reaches later tests with no call, as the result of an import does."""
    lru_cache = functools.lru_cache

    def caching(decorate: Any, function: Any) -> Any:
        if not getattr(getattr(function, "__code__", None), "co_filename", "").startswith(ROOT):
            return decorate(function)

        def compute(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            with _credited_to(tracing.AT_IMPORT):
                return function(*args, **keywords)

        return functools.update_wrapper(decorate(compute), function)

    @functools.wraps(lru_cache)
    def shared(maxsize: Any = 128, typed: bool = False) -> Any:
        if callable(maxsize):
            return caching(lru_cache(typed=typed), maxsize)
        return functools.partial(caching, lru_cache(maxsize, typed))

    functools.lru_cache = shared


def _start() -> None:
    get_code, exec_module = SourceFileLoader.get_code, SourceFileLoader.exec_module
    exec_rewritten = AssertionRewritingHook.exec_module

    def get_watched_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = os.path.normpath(loader.path)
        if not path.startswith(ROOT) or type(loader) is not SourceFileLoader or "site-packages" in path:
            return get_code(loader, name)
        try:
            code = get_code(loader, name) if _tool else _marked_code(loader, path)
        except RecursionError:
            code = None
        if code is None:
            return get_code(loader, name)
        if _tool:
            _monitor(code)
        _watched.add(path[len(ROOT) :])
        return code

    def exec_at_import(loader: SourceFileLoader, module: Any) -> None:
        """What a module does as it is imported affects every later test, and not only the one that imported it."""
        __tracebackhide__ = True
        with _credited_to(tracing.AT_IMPORT) if loader.path.startswith(ROOT) else contextlib.nullcontext():
            exec_module(loader, module)

    def exec_test_module(hook: AssertionRewritingHook, module: Any) -> None:
        """A test module may be imported by another one, before pytest comes to collect it."""
        __tracebackhide__ = True
        path = os.path.normpath(module.__spec__.origin)
        owner = tracing.AT_IMPORT if path.endswith("conftest.py") else path[len(ROOT) :]
        with _credited_to(owner) if path.startswith(ROOT) else contextlib.nullcontext():
            exec_rewritten(hook, module)

    if _tool:
        _monitoring.use_tool_id(_tool, "gatekeeper")
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, _on_call)
    setattr(builtins, _MARKER, _seen.add)
    SourceFileLoader.get_code = get_watched_code  # type: ignore[method-assign,assignment]
    SourceFileLoader.exec_module = exec_at_import  # type: ignore[method-assign,assignment]
    AssertionRewritingHook.exec_module = exec_test_module  # type: ignore[method-assign,assignment]
    sys.addaudithook(_on_event)
    _share_cached_calls()


def _on_filter(program: Any, words: Any) -> bool:
    """If the program is a filter, note the project's files that it is given, and return True."""
    with contextlib.suppress(Exception):  # a test may have replaced any function that is used here
        if _FILTERS.fullmatch(which(program) or ""):
            paths = filter(os.path.isfile, map(os.path.abspath, words))
            _seen.update(f"{path[len(ROOT) :]}:" for path in paths if path.startswith(ROOT))
            return True
    return False


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event in ("open", "sqlite3.connect"):
        with contextlib.suppress(OSError, TypeError, ValueError):
            path = os.path.abspath(os.fsdecode(args[0]))
            is_ours = path.startswith(ROOT) and "__pycache__" not in path
            if is_ours and not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                _seen.add(f"{path[len(ROOT) :]}:")
    elif event in ("subprocess.Popen", "os.posix_spawn") and _on_filter(*args[:2]):
        return
    # A package may ask `git` for its version as it is imported, which cannot run the project's code.
    elif (
        event in _STARTS_A_PROCESS
        and (_owners[-1] or not args or "python" in str(args[:2]))
        and not _is_in_a_librarys_import()
    ):
        _seen.add(tracing.SPAWN)


def _is_in_a_librarys_import() -> bool:
    """Libraries run programs such as `ldconfig` then."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    outside = takewhile(lambda file: not file.startswith(ROOT), files)
    return any(file.startswith("<frozen importlib") for file in outside)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Wrapper:
    is_in_a_file = any(isinstance(node, pytest.File) for node in collector.listchain())
    with _credited_to(collector.nodeid.partition("::")[0] if is_in_a_file else tracing.AT_IMPORT):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Wrapper:
    if fixturedef.scope == "function":
        yield
        return
    # A later run may load the migrated database, and so not see what the migrations use.
    with _credited_to(
        tracing.AT_IMPORT if fixturedef.argname == "django_db_setup" else f"fixture {fixturedef.argname}"
    ):
        yield


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Wrapper:
    with _credited_to(function_of(test_id(item.nodeid))):
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """A test also uses what its shared fixtures did, although they ran for an earlier test."""
    for name in getattr(getattr(item, "_request", None), "fixturenames", ()):
        _seen.update(_uses.get(f"fixture {name}", ()))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    if not directs_workers(session.config):
        _flush()
        files = (str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values()))
        unwatched = {os.path.normpath(file)[len(ROOT) :] for file in files if file.startswith(ROOT)} - _watched
        uses = {owner: sorted(seen) for owner, seen in _uses.items() if not owner.startswith("fixture ")}
        log("usage", uses, sorted(_watched), sorted(unwatched))


_start()
