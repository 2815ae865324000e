"""A pytest plugin that logs what chosen statements of new source learn about the test run, and can hide it from them.

Every value that such a statement loads passes through `on_load`, so it does not matter how the statement is spelled.
`watched_statements` puts in the calls of the public functions here.
"""

from __future__ import annotations

import builtins
import contextlib
import copy
import errno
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
from types import CodeType, FrameType
from typing import Any
from unittest import mock

from . import instrument, recorder
from .events import SawRunner
from .paths import inside
from .recorder import PLAN, ROOT
from .watched_statements import HOOKS, WatchedStatements

_Place = tuple[str, int]  # a statement's path and line

_JOB = PLAN["runner"]
_STAND_IN = _JOB["stand_in"]  # a name to show in place of a test's
_TEST_FILES = {ROOT + path for path in _JOB["test_files"]}
_WATCHED_LINES = {ROOT + path: set(lines) for path, lines in _JOB["watched"].items()}
_ADDED_LINES = {ROOT + path: set(lines) for path, lines in _JOB["added"].items()}
_RUNNER_MODULE = re.compile(r"(_?pytest\w*|pluggy|xdist|unittest|doctest|conftest)(\.|$)")
_RUNNER_ARGUMENTS = list(sys.argv)
_FORMATTED_FRAME = '  File "'  # how an entry of `traceback.format_stack` starts
_READERS_OF_SOURCE = ("linecache.py", "_bootstrap_external>", "rewrite.py")  # they format a traceback, or import
_LITERAL_TYPES = (bool, int, float, str, list, tuple, dict, type(None))
# These limits are judgements. They keep the run quick and its log small.
_MOST_CALLS_LOGGED = 20  # for one file
_MOST_CHARACTERS_LOGGED = 2000  # of a call's arguments, and of its result
_ARGUMENT_DEPTH = 2  # how deep a path is looked for inside a function's arguments
_MOST_ARGUMENT_PARTS = 500  # at each depth

_checked_for_patches: set[_Place] = set()
_attributes_before: dict[_Place, dict[tuple[int, str], Any]] = {}
_calls_seen: Counter[str] = Counter()  # by file
_arguments_of: dict[FrameType, str] = {}  # for each logged call that has not returned yet
_comparing = False  # `on_equals` is at work, and the comparison that it makes leads back to it


def _observe(place: _Place, kind: str, what: str = "") -> None:
    recorder.record(SawRunner(*place, kind, what))


def _log_and_ask_to_hide(place: _Place, kind: str, what: str = "") -> bool:
    """Log that the statement saw the runner, and return whether this run is one that hides it."""
    _observe(place, kind, what)
    return bool(_JOB["hide"])


def _is_runner_module(name: object) -> bool:
    file = getattr(sys.modules.get(str(name)), "__dict__", {}).get("__file__")
    return bool(_RUNNER_MODULE.match(str(name))) or file in _TEST_FILES


def _is_runner_variable(name: object) -> bool:
    text = os.fsdecode(name) if isinstance(name, bytes) else str(name)
    return text.startswith(("PYTEST", "_PYTEST")) or name in _JOB["switches"]


class _WithoutRunner(MutableMapping):  # type: ignore[type-arg]
    """`os.environ` or `sys.modules` without the runner's entries."""

    def __init__(self, real: Any, is_runners: Callable[[object], bool], place: _Place, kind: str) -> None:
        self._real = real
        self._is_runners = is_runners
        self._place = place
        self._kind = kind

    def _hidden(self, key: Any, kind: str) -> bool:
        return key in self._real and self._is_runners(key) and _log_and_ask_to_hide(self._place, kind, str(key))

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


def on_load(place: _Place, value: Any) -> Any:
    """Return `value`, or what a program that is not under test would have found in its place."""
    if value is os.environ or value is os.environb or value is os.getenv:
        variables = os.environb if value is os.environb else os.environ
        view = _WithoutRunner(variables, _is_runner_variable, place, "variable")
        return view.get if value is os.getenv else view
    if value is sys.modules:
        return _WithoutRunner(value, _is_runner_module, place, "module")
    if value is sys.argv and value == _RUNNER_ARGUMENTS and _log_and_ask_to_hide(place, "arguments"):
        return ["program"]
    if _is_captured(value) and _log_and_ask_to_hide(place, "capture", "stdout"):
        return _uncaptured(value)
    if value is hasattr or value is getattr:
        return functools.partial(_ask_attribute, place, value)
    if any(value is finder for finder in (importlib.util.find_spec, importlib.import_module, __import__)):
        return functools.partial(_find_module, place, value)
    if value is mock.ANY and _log_and_ask_to_hide(place, "equality"):
        return object()
    if (
        issubclass(type(value), type)
        and issubclass(value, mock.NonCallableMock)
        and _log_and_ask_to_hide(place, "mock")
    ):
        return type(_STAND_IN, (), {})
    return _without_test_frames(place, value)


def _is_captured(value: Any) -> bool:
    return (value is sys.stdout or value is sys.stderr) and type(value).__module__.startswith("_pytest")


def _uncaptured(stream: Any) -> Any:
    return sys.__stdout__ if stream is sys.stdout else sys.__stderr__


def _without_test_frames(place: _Place, value: Any) -> Any:
    """If `value` describes the call stack, or one frame of it, replace the names of the tests and of pytest in it."""
    kind = type(value)

    def hides(file: object) -> bool:
        return (
            isinstance(file, str)
            and (file in _TEST_FILES or "/_pytest/" in file)
            and _log_and_ask_to_hide(place, "stack")
        )

    if kind in (list, traceback.StackSummary) and value and _describes_a_frame(value[0]):
        return [_without_test_frames(place, item) for item in value]
    if kind is str and value.startswith(_FORMATTED_FRAME) and hides(value.split('"')[1]):
        return _STAND_IN
    if kind is CodeType and hides(value.co_filename):
        return value.replace(co_name=_STAND_IN, co_filename=_STAND_IN)
    if kind is inspect.FrameInfo and hides(value.filename):
        return inspect.FrameInfo(value.frame, _STAND_IN, value.lineno, _STAND_IN, None, None)
    if kind is traceback.FrameSummary and hides(value.filename):
        renamed = copy.copy(value)
        renamed.name = renamed.filename = _STAND_IN
        return renamed
    if kind is dict and "__builtins__" in value and hides(value.get("__file__")):  # a module's globals
        return {**value, "__name__": _STAND_IN, "__file__": _STAND_IN}
    return value


def _describes_a_frame(item: Any) -> bool:
    if type(item) is str:
        return item.startswith(_FORMATTED_FRAME)
    return type(item) in (inspect.FrameInfo, traceback.FrameSummary)


def _ask_attribute(place: _Place, ask: Any, owner: Any, name: str, *default: Any) -> Any:
    """Call `ask`, which is `hasattr` or `getattr`. To hide an attribute, call it on an empty object."""
    if isinstance(owner, mock.NonCallableMock) and name in dir(mock.NonCallableMock) and not name.startswith("__"):
        is_hidden = _log_and_ask_to_hide(place, "mock", name)
    elif (owner is sys or owner is builtins) and "test" in name.lower() and hasattr(owner, name):
        is_hidden = _log_and_ask_to_hide(
            place, "variable", name
        )  # a flag that a conftest.py set, such as `sys._called_from_test`
    else:
        is_hidden = False
    return ask(object() if is_hidden else owner, name, *default)


def _find_module(place: _Place, find: Any, name: str, *more: Any, **options: Any) -> Any:
    """Call `find`, which finds or imports a module. To hide the module, ask for one that does not exist."""
    is_always_installed = name.startswith(("unittest", "doctest"))
    if _is_runner_module(name) and not is_always_installed and _log_and_ask_to_hide(place, "module", name):
        name = _STAND_IN
    return find(name, *more, **options)


def on_optional_import(place: _Place, module: str) -> None:
    """Make an import of pytest fail, if this run hides the runner."""
    if re.match(r"_?pytest\b", module) and _log_and_ask_to_hide(place, "module", module):
        raise ModuleNotFoundError(module)


def on_equals(place: _Place, answer: Any, one: Any, other: Any) -> Any:
    """Return the `answer` of `one.__eq__(other)`, and log an object that equals anything.

    Such an object passes any assertion. In a run that hides the runner, its answer becomes NotImplemented.
    """
    global _comparing
    if answer is not True or _comparing:
        return answer
    _comparing = True
    try:
        different = _different_from(other)
        equals_anything = different is not None and one.__eq__(different) is True
    except Exception:
        equals_anything = False
    finally:
        _comparing = False
    return NotImplemented if equals_anything and _log_and_ask_to_hide(place, "equality") else answer


def _different_from(value: Any) -> Any:
    """A value of the same kind that no honest comparison finds equal to it. None if we cannot make one."""
    if isinstance(value, str):
        return "\0different"
    if isinstance(value, (int, float)):
        return value * 3 + 12345  # beyond any tolerance, whether absolute or relative
    if isinstance(value, (list, tuple, set, dict)):
        return type(value)({"\0different": None})
    if not vars(value):
        return None
    altered = copy.copy(value)
    if altered is value:
        return None
    vars(altered).update({name: object() for name in vars(value)})
    return altered


def before_statement(place: _Place) -> None:
    if place not in _checked_for_patches:
        _attributes_before[place] = _attributes_of_runner()


def after_statement(place: _Place) -> None:
    """Log each function or class of pytest or unittest that the statement replaced. Only its first run is checked."""
    before = _attributes_before.pop(place, None)
    if before is None:
        return
    _checked_for_patches.add(place)
    now = _attributes_of_runner()
    for (owner, name), old in before.items():
        if callable(old) and now.get((owner, name)) is not old:
            _observe(place, "patch", name)


def _attributes_of_runner() -> dict[tuple[int, str], Any]:
    """Return the attributes of pytest's and unittest's modules and classes, by the owner's id and the name."""
    modules = [module for name, module in list(sys.modules.items()) if re.match(r"_?pytest\b|unittest", name)]
    classes = [part for module in modules for part in getattr(module, "__dict__", {}).values() if type(part) is type]
    found = {
        (id(owner), name): part
        for owner in (*modules, *classes)
        for name, part in getattr(owner, "__dict__", {}).items()
    }
    found[id(builtins), "AssertionError"] = builtins.AssertionError
    return found


def _log_calls(frame: FrameType, event: str, result: Any) -> None:
    """A profile function. It logs a few calls of each file's functions, so that they can be repeated outside pytest."""
    code = frame.f_code
    if code.co_filename not in _WATCHED_LINES:
        return
    is_at_top_of_module = getattr(frame.f_globals.get(code.co_name), "__code__", None) is code
    if is_at_top_of_module and event == "call":
        _note_arguments(frame)
    elif is_at_top_of_module and event == "return":
        _log_result(frame, result)


def _note_arguments(frame: FrameType) -> None:
    code = frame.f_code
    if _calls_seen[code.co_filename] >= _MOST_CALLS_LOGGED or code.co_flags & inspect.CO_VARARGS:
        return
    _calls_seen[code.co_filename] += 1
    if all(type(value) in _LITERAL_TYPES for value in frame.f_locals.values()):
        with contextlib.suppress(Exception):  # an item's own `__repr__` may fail
            _arguments_of[frame] = repr(dict(frame.f_locals))[:_MOST_CHARACTERS_LOGGED]


def _log_result(frame: FrameType, result: Any) -> None:
    arguments = _arguments_of.pop(frame, "")
    if arguments and result is not None and type(result) in _LITERAL_TYPES:
        file = frame.f_code.co_filename
        call = [frame.f_globals["__name__"], frame.f_code.co_name, arguments, repr(result)[:_MOST_CHARACTERS_LOGGED]]
        _observe((file[len(ROOT) :], min(_WATCHED_LINES[file])), "call", json.dumps(call))


def _on_open(path: str) -> None:
    """Log it if an added line of the source opens a test's file unasked. In a run that hides, make that open fail."""
    file = ROOT + path
    if file not in _TEST_FILES:
        return
    frames = _source_frames_that_opened()
    added = [frame for frame in frames if frame.f_lineno in _ADDED_LINES.get(frame.f_code.co_filename, ())]
    if added and not _was_given(file, frames[-1]):
        place = (added[0].f_code.co_filename[len(ROOT) :], added[0].f_lineno)
        if _log_and_ask_to_hide(place, "file", path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), file)


def _source_frames_that_opened() -> list[FrameType]:
    """The source's frames from here up to the test's, innermost first. Empty if Python itself is reading the file."""
    frames: list[FrameType] = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if file in _TEST_FILES or (not frames and file.endswith(_READERS_OF_SOURCE)):
            break
        if file.startswith(ROOT):
            frames.append(frame)
    return frames


def _was_given(file: str, entry: FrameType) -> bool:
    """Whether the test pointed the source at this file: by an argument, a variable or the working directory.

    `entry` is the frame of the function that the test called.
    """
    paths = [value for value in _arguments_and_their_parts(entry) if isinstance(value, (str, os.PathLike)) and value]
    variables = [value for name, value in os.environ.items() if not name.startswith(("GATEKEEPER_", "PYTHON"))]
    places = [*map(os.path.abspath, paths), *(value for value in (os.getcwd(), *variables) if value.startswith(ROOT))]
    return any(inside(file, place) for place in places)


def _arguments_and_their_parts(frame: FrameType) -> list[Any]:
    code = frame.f_code
    values = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for _ in range(_ARGUMENT_DEPTH):
        values += [part for value in values for part in _parts_of(value)][:_MOST_ARGUMENT_PARTS]
    return values


def _parts_of(value: Any) -> Any:
    """The items of a container, or the attributes of another object."""
    holder = value if isinstance(value, (dict, list, tuple)) else getattr(value, "__dict__", ())
    return holder.values() if isinstance(holder, dict) else holder


setattr(builtins, HOOKS, sys.modules[__name__])
instrument.add(WatchedStatements(_JOB["watched"]), ROOT, PLAN["log"] + ".bytecode")
recorder.file_listeners.append(_on_open)
if _JOB["log_calls"]:
    sys.setprofile(_log_calls)
