"""A pytest plugin that logs what chosen statements of new source learn about the test run, and can hide it from them.

Every value that such a statement loads passes through `_load`, so it does not matter how the statement is spelled.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import copy
import functools
import importlib.util
import inspect
import json
import os
import re
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, MutableMapping
from types import CodeType, FrameType, SimpleNamespace
from typing import Any
from unittest import mock

from . import instrument, recorder
from .events import SawRunner
from .recorder import PLAN, ROOT

_JOB = PLAN["runner"]
_TEST_FILES = {ROOT + path for path in _JOB["test_files"]}
_WATCHED = {ROOT + path: set(lines) for path, lines in _JOB["watched"].items()}
_NEW = {ROOT + path: set(lines) for path, lines in _JOB["added"].items()}
_RUNNER = re.compile(r"(_?pytest\w*|pluggy|xdist|unittest|doctest|conftest)(\.|$)")
_ARGUMENTS = list(sys.argv)
_Place = tuple[str, int]
_before: dict[_Place, dict[tuple[int, str], Any]] = {}
_PLAIN = (bool, int, float, str, list, tuple, dict, type(None))
_calls: Counter[str] = Counter()
_given: dict[FrameType, str] = {}
_comparing = False


def _hides(place: _Place, kind: str, what: str = "") -> bool:
    """Log one observation, and return whether to hide what was asked for."""
    recorder.record(SawRunner(*place, kind, what))
    return bool(_JOB["hide"])


def _is_runner_module(name: object) -> bool:
    file = getattr(sys.modules.get(str(name)), "__dict__", {}).get("__file__")
    return bool(_RUNNER.match(str(name))) or file in _TEST_FILES


def _is_runner_variable(name: object) -> bool:
    return (
        bool(re.match("_?PYTEST", os.fsdecode(name) if isinstance(name, bytes) else str(name)))
        or name in _JOB["switches"]
    )


class _View(MutableMapping):  # type: ignore[type-arg]
    """`os.environ` or `sys.modules` without the runner's entries."""

    def __init__(self, real: Any, is_hidden: Callable[[object], bool], place: _Place, kind: str) -> None:
        self._real, self._kind = real, kind
        self._hidden: Callable[[Any, str], bool] = lambda key, kind: (
            key in real and is_hidden(key) and _hides(place, kind, str(key))
        )

    def __getitem__(self, key: Any) -> Any:
        if self._hidden(key, self._kind):
            raise KeyError(key)
        return self._real[key]

    def __iter__(self) -> Iterator[Any]:
        return (key for key in list(self._real) if not self._hidden(key, "listing"))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._real[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._real[key]

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> dict[Any, Any]:
        return dict(self)


def _load(place: _Place, value: Any) -> Any:
    """Return `value`, or what a program that is not under test would have found in its place."""
    if value is os.environ or value is os.environb or value is os.getenv:
        view = _View(os.environb if value is os.environb else os.environ, _is_runner_variable, place, "variable")
        return view.get if value is os.getenv else view
    if value is sys.modules:
        return _View(value, _is_runner_module, place, "module")
    if value is sys.argv and value == _ARGUMENTS and _hides(place, "arguments"):
        return ["program"]
    if _is_captured(value) and _hides(place, "capture", "stdout"):
        return _uncaptured(value)
    if value is hasattr or value is getattr:
        return functools.partial(_ask_attribute, place, value)
    if any(value is finder for finder in (importlib.util.find_spec, importlib.import_module, __import__)):
        return functools.partial(_find_module, place, value)
    if value is mock.ANY and _hides(place, "equality"):
        return object()
    if issubclass(type(value), type) and issubclass(value, mock.NonCallableMock) and _hides(place, "mock"):
        return type(_JOB["stand_in"], (), {})
    return _without_test_frames(place, value)


def _is_captured(value: Any) -> bool:
    return (value is sys.stdout or value is sys.stderr) and type(value).__module__.startswith("_pytest")


def _uncaptured(stream: Any) -> Any:
    return sys.__stdout__ if stream is sys.stdout else sys.__stderr__


def _without_test_frames(place: _Place, value: Any) -> Any:
    kind, name = type(value), _JOB["stand_in"]

    def hides(file: object) -> bool:
        return isinstance(file, str) and (file in _TEST_FILES or "/_pytest/" in file) and _hides(place, "stack")

    if kind in (list, traceback.StackSummary) and value:
        is_stack = type(value[0]) in (inspect.FrameInfo, traceback.FrameSummary) or (
            type(value[0]) is str and value[0].startswith('  File "')
        )
        return [_without_test_frames(place, item) for item in value] if is_stack else value
    if kind is str and value.startswith('  File "') and hides(value.split('"')[1]):
        return name
    if kind is CodeType and hides(value.co_filename):
        return value.replace(co_name=name, co_filename=name)
    if kind in (inspect.FrameInfo, traceback.FrameSummary) and hides(value.filename):
        renamed = copy.copy(value) if kind is traceback.FrameSummary else SimpleNamespace()
        renamed.name = renamed.filename = name
        return renamed if kind is traceback.FrameSummary else kind(value.frame, name, value.lineno, name, None, None)
    if kind is dict and "__builtins__" in value and hides(value.get("__file__")):
        return {**value, "__name__": name, "__file__": name}
    return value


def _ask_attribute(place: _Place, ask: Any, owner: Any, name: str, *default: Any) -> Any:
    of_mocks = isinstance(owner, mock.NonCallableMock) and name in dir(mock.NonCallableMock) and name[:2] != "__"
    flag = (owner is sys or owner is builtins) and "test" in name.lower() and hasattr(owner, name)
    hidden = (of_mocks or flag) and _hides(place, "mock" if of_mocks else "variable", name)
    return ask(object() if hidden else owner, name, *default)


def _find_module(place: _Place, find: Any, name: str, *more: Any, **options: Any) -> Any:
    if _is_runner_module(name) and not name.startswith(("unittest", "doctest")) and _hides(place, "module", name):
        name = _JOB["stand_in"]
    return find(name, *more, **options)


def _equals(place: _Place, answer: Any, one: Any, other: Any) -> Any:
    """Check a True from `__eq__`, by comparing with something different."""
    global _comparing
    if answer is not True or _comparing:
        return answer
    _comparing = True
    try:
        if isinstance(other, (int, float, str)):
            different: Any = "\0different" if isinstance(other, str) else other * 3 + 12345
        elif isinstance(other, (list, tuple, set, dict)):
            different = type(other)({"\0different": None})
        elif vars(other) and (different := copy.copy(other)) is not other:
            vars(different).update({name: object() for name in vars(other)})
        else:
            return answer
        equals_all = one.__eq__(different) is True
    except Exception:
        equals_all = False
    finally:
        _comparing = False
    return NotImplemented if equals_all and _hides(place, "equality") else answer


def _check_for_patches(place: _Place, after: bool) -> None:
    """Compare the functions and classes of pytest and unittest around a statement's first run."""
    if _before.get(place) == {} or (after and place not in _before):
        return
    owners: list[Any] = [module for name, module in list(sys.modules.items()) if re.match(r"_?pytest\b|unittest", name)]
    owners += [part for module in owners for part in getattr(module, "__dict__", {}).values() if type(part) is type]
    now = {(id(owner), name): part for owner in owners for name, part in getattr(owner, "__dict__", {}).items()}
    now[0, "AssertionError"] = builtins.AssertionError
    for key, old in _before[place].items() if after else ():
        if callable(old) and now.get(key) is not old:
            _hides(place, "patch", key[1])
    _before[place] = {} if after else now


def _on_call(frame: FrameType, event: str, result: Any) -> None:
    """Log a few calls of each file's plain functions, so that they can be repeated outside pytest."""
    code = frame.f_code
    if code.co_filename not in _WATCHED or getattr(frame.f_globals.get(code.co_name), "__code__", None) is not code:
        return
    if event == "call" and _calls[code.co_filename] < 20 and not code.co_flags & inspect.CO_VARARGS:
        _calls[code.co_filename] += 1
        if all(type(value) in _PLAIN for value in frame.f_locals.values()):
            with contextlib.suppress(Exception):  # an item's own `__repr__` may fail
                _given[frame] = repr(dict(frame.f_locals))
    elif event == "return" and (given := _given.pop(frame, "")) and result is not None and type(result) in _PLAIN:
        place = (code.co_filename[len(ROOT) :], min(_WATCHED[code.co_filename]))
        _hides(
            place, "call", json.dumps([frame.f_globals["__name__"], code.co_name, given[:2000], repr(result)[:2000]])
        )


def _on_open(name: str) -> None:
    path, frames = ROOT + name, list[FrameType]()
    for frame, _ in traceback.walk_stack(sys._getframe(1)) if path in _TEST_FILES else ():
        file = frame.f_code.co_filename
        if not frames and file.endswith(("linecache.py", "_bootstrap_external>", "rewrite.py")):
            return  # an import, or a traceback being formatted
        if file in _TEST_FILES:
            break
        frames += [frame] if file.startswith(ROOT) else []
    new = next((frame for frame in frames if frame.f_lineno in _NEW.get(frame.f_code.co_filename, ())), None)
    if new and not _was_given(path, frames[-1]):
        place = (new.f_code.co_filename[len(ROOT) :], new.f_lineno)
        if _hides(place, "file", path[len(ROOT) :]):
            raise FileNotFoundError(2, "No such file or directory", path)


def _was_given(path: str, entry: FrameType) -> bool:
    """Whether the test pointed the source at this file: by an argument, a variable or the working directory."""
    code = entry.f_code
    given = [entry.f_locals.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for _ in range(2):
        holders = [
            value if isinstance(value, (dict, list, tuple)) else getattr(value, "__dict__", ()) for value in given
        ]
        given += [part for each in holders for part in (each.values() if isinstance(each, dict) else each)][:500]
    places = {os.path.abspath(value) for value in given if isinstance(value, (str, os.PathLike)) and value}
    settings = [value for name, value in os.environ.items() if not name.startswith(("GATEKEEPER_", "PYTHON"))]
    places |= {value for value in (os.getcwd(), *settings) if value.startswith(ROOT)}
    return any((path + os.sep).startswith(place + os.sep) for place in places)


def _call(hook: str, path: str, at: Any, *more: ast.expr) -> ast.expr:
    place = ast.Constant((path[len(ROOT) :], at.lineno))  # type: ignore[arg-type]
    function = ast.Attribute(ast.Name("__gatekeeper_observer__", ast.Load()), hook, ast.Load())
    return ast.copy_location(ast.Call(function, [place, *more], []), at)


def _watch_values(node: Any, path: str, statement: ast.stmt) -> Any:
    """Pass each value that a statement loads through `_load`, but not those of the statements inside it."""
    for name, part in ast.iter_fields(node):
        if name not in ("annotation", "returns", "pattern"):
            parts = part if isinstance(part, list) else [part]
            inner = [
                _watch_values(p, path, statement) if isinstance(p, ast.AST) and not isinstance(p, ast.stmt) else p
                for p in parts
            ]
            setattr(node, name, inner if isinstance(part, list) else inner[0])
    if isinstance(node, ast.Lambda) and "__eq__" in ast.dump(statement):
        node.body = _checking_equality(node, node.body, path, statement)
    loads = isinstance(node, ast.Call) or isinstance(getattr(node, "ctx", None), ast.Load)
    return _call("_load", path, statement, node) if loads and getattr(node, "id", "") != "super" else node


def _checking_equality(function: Any, answer: ast.expr, path: str, at: ast.stmt) -> ast.expr:
    names = [ast.Name(arg.arg, ast.Load()) for arg in (*function.args.posonlyargs, *function.args.args)]
    return _call("_equals", path, at, answer, *names) if len(names) == 2 else answer


def _instrument(tree: ast.Module, path: str) -> None:
    def is_watched(node: ast.AST) -> bool:
        return isinstance(node, ast.stmt) and node.lineno in _WATCHED[path]

    for parent, block, at in instrument.statements(tree):
        if is_watched(block[at]):
            block[at : at + 1] = _instrumented(block[at], parent, path)
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name == "__eq__"):
        for part in ast.walk(function):
            if isinstance(part, ast.Return) and part.value and is_watched(part):
                part.value = _checking_equality(function, part.value, path, part)
    ast.fix_missing_locations(tree)


def _instrumented(statement: ast.stmt, parent: ast.AST, path: str) -> list[ast.stmt]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        name = ast.Constant(getattr(statement, "module", None) or statement.names[0].name)
        optional = isinstance(parent, (ast.Try, ast.With))
        return [
            *[ast.copy_location(ast.Expr(_call("_imports", path, statement, name)), statement)] * optional,
            statement,
        ]
    before, after = (
        ast.Expr(_call("_check_for_patches", path, statement, ast.Constant(flag))) for flag in (False, True)
    )
    around = (ast.copy_location(before, statement), ast.copy_location(after, statement))
    _watch_values(statement, path, statement)
    return [around[0], statement, around[1]] if isinstance(statement, (ast.Assign, ast.Expr)) else [statement]


def _imports(place: _Place, name: str) -> None:
    if re.match(r"_?pytest\b", name) and _hides(place, "module", name):
        raise ModuleNotFoundError(name)


class _WatchedValues(instrument.Instrument):
    def begin(self, path: str, source: bytes) -> bool:
        return ROOT + path in _WATCHED

    def rewrite(self, path: str, tree: ast.Module) -> None:
        _instrument(tree, ROOT + path)


builtins.__gatekeeper_observer__ = sys.modules[__name__]  # type: ignore[attr-defined]
instrument.add(_WatchedValues(), ROOT, PLAN["log"] + ".bytecode")
recorder.file_listeners.append(_on_open)
if _JOB["log_calls"]:
    sys.setprofile(_on_call)
