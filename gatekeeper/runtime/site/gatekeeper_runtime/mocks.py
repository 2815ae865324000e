"""Holds a test's mocks and fakes to the interface of the real objects that they replace, as `autospec` would.

It changes no result. It logs each call from the project's source that the real object would have refused.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from unittest import mock

import pytest

from . import recorder
from .events import MAKE_ERROR, Refused
from .recorder import ROOT, TEST_CODE

_ABSENT = object()
_PLATFORM_MODULES = ("os", "sys", "ctypes", "signal", "socket", "select", "subprocess", "asyncio", "time")


class _Real(NamedTuple):
    """What a mock stands for."""

    value: Any
    name: str
    is_instance: bool = False  # of the class `value`
    may_be_bound: bool = False  # the call may leave out `self`
    owner: _Real | None = None  # for a method, what it belongs to


_reals: dict[int, tuple[Any, _Real]] = {}  # by the mock's id; holding the mock keeps that id taken
_built: dict[int, tuple[Any, dict[str, Any]]] = {}  # the attributes that a constructor gave an object


def start() -> None:
    call, enter, set_attribute = mock.CallableMixin.__call__, mock._patch.__enter__, pytest.MonkeyPatch.setattr

    def checked_call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        if real := _real_of(self):
            _check(real, args, keywords)
        if real and (result := _result_of(real)) and isinstance(self.return_value, mock.NonCallableMock):
            _replaces(self.return_value, result)
        return call(self, *args, **keywords)

    def checked_enter(patch: Any) -> Any:
        real = None
        with contextlib.suppress(Exception):
            real = _member(patch.getter(), patch.attribute)
            patch.new = _replaces(patch.new, real)
        entered = enter(patch)
        if isinstance(entered, mock.NonCallableMock):
            _replaces(entered, real)
        return entered

    def checked_set(self: Any, target: Any, *args: Any, **keywords: Any) -> None:
        with contextlib.suppress(Exception):
            from _pytest.monkeypatch import derive_importpath

            name, owner = derive_importpath(target, False) if isinstance(target, str) else (args[0], target)
            args = (*args[:-1], _replaces(args[-1], _member(owner, name)))
        set_attribute(self, target, *args, **keywords)

    mock.CallableMixin.__call__ = checked_call  # type: ignore[method-assign,assignment]
    mock._patch.__enter__ = checked_enter  # type: ignore[method-assign]
    pytest.MonkeyPatch.setattr = checked_set  # type: ignore[method-assign]
    sys.setprofile(_on_call)


def _replaces(double: Any, real: _Real | None) -> Any:
    """Note what a mock or a fake stands for. Returns what to put in its place: a fake function is wrapped."""
    if real is None or real.value is None or _is_a_double(real.value):
        return double
    if isinstance(double, mock.NonCallableMock):
        _reals.setdefault(id(double), (double, real))
    elif is_test_code(double) and isinstance(double, FunctionType):
        return _checking(double, real)
    elif is_test_code(fake := double if isinstance(double, type) else type(double)):
        whole = real._replace(is_instance=True) if isinstance(real.value, type) else real
        for name, method in list(vars(fake).items()):
            if isinstance(method, FunctionType) and name[0] != "_" and (part := _part(whole, name)):
                setattr(fake, name, _checking(method, part, skip=1))
    return double


def _checking(fake: FunctionType, real: _Real, skip: int = 0) -> Callable[..., Any]:
    @functools.wraps(fake)
    def checked(*args: Any, **keywords: Any) -> Any:
        _check(real, args[skip:], keywords)
        return fake(*args, **keywords)

    return checked


def _real_of(double: Any) -> _Real | None:
    if id(double) in _reals:
        return _reals[id(double)][1]
    parent, name = vars(double).get("_mock_new_parent"), vars(double).get("_mock_new_name", "")
    is_member = name.isidentifier() and (name[:2] != "__" or name.endswith("enter__"))
    owner = _real_of(parent) if parent is not None and is_member else None
    return owner and (owner if owner.value is _ABSENT else _part(owner, name))


def _member(owner: Any, name: str) -> _Real | None:
    """The attribute that a patch replaces."""
    if _is_a_double(owner):
        return None
    label = getattr(owner, "__name__", type(owner).__name__)
    if isinstance(owner, ModuleType) and not hasattr(owner, name) and not _is_installed(owner):
        return None  # a built-in, a name that an optional import sets, or one that another platform has
    return _part(_Real(owner, label), name)


def _part(whole: _Real, name: str) -> _Real | None:
    """One attribute of a real object. None if it cannot be known."""
    owner, label = whole.value, f"{whole.name.rpartition('.')[2]}.{name}"
    if isinstance(owner, ModuleType):
        found = getattr(owner, name, _ABSENT)
        is_unknown = found is _ABSENT and (owner.__name__ in _PLATFORM_MODULES or _has_submodule(owner, name))
        return None if is_unknown else _Real(found, label)
    found = inspect.getattr_static(owner, name, _ABSENT)
    kind = owner if isinstance(owner, type) else type(owner)
    if found is _ABSENT:
        return None if isinstance(owner, FunctionType) or may_have(kind, name) else _Real(found, label)
    if whole.is_instance and any(name in vars(subclass) for subclass in _subclasses(kind)):
        return None
    if isinstance(found, (staticmethod, classmethod)):
        return _Real(getattr(kind, name), label)
    if isinstance(found, FunctionType):
        return _Real(found, label, may_be_bound=True, owner=whole)
    return None if hasattr(type(found), "__get__") else _Real(found, label)


def _is_installed(module: ModuleType) -> bool:
    return "-packages" in (vars(module).get("__file__") or "")


def _has_submodule(package: ModuleType, name: str) -> bool:
    return hasattr(package, "__path__") and PathFinder.find_spec(name, package.__path__) is not None


def may_have(kind: type, name: str) -> bool:
    """Whether an instance could get this attribute in some way that the class does not show."""
    for each in (*kind.__mro__[:-1], type(kind), *_subclasses(kind)):
        members = vars(each)
        if name in members or "__getattr__" in members or name in getattr(each, "__annotations__", ()):
            return True
        functions = (inspect.unwrap(member) for member in members.values() if isinstance(member, FunctionType))
        if any(_may_set(function.__code__, name) for function in functions if hasattr(function, "__code__")):
            return True
    return kind is object


def _may_set(code: CodeType, name: str) -> bool:
    if code.co_name == "__getattribute__" or (
        code.co_name == "__init__" and {"setattr", "__dict__"} & {*code.co_names}
    ):
        return True
    return name in code.co_names and ("STORE_ATTR", name) in ((i.opname, i.argval) for i in dis.get_instructions(code))


def _subclasses(kind: type) -> Iterator[type]:
    direct: list[type] = type.__subclasses__(kind) if kind is not object else []
    for subclass in direct:
        if not (is_test_code(subclass) or MAKE_ERROR in vars(subclass)):
            yield from (subclass, *_subclasses(subclass))


def _check(real: _Real, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    caller = sys._getframe(2)
    code = caller.f_code
    if not code.co_filename.startswith(ROOT) or (path := code.co_filename[len(ROOT) :]) in TEST_CODE:
        return
    if {"AttributeError", "TypeError", "hasattr", "getattr"} & {*code.co_names}:
        return  # the source allows for several versions of the interface
    if why := f"the real `{real.name}` does not exist" if real.value is _ABSENT else _refusal(real, args, keywords):
        recorder.record(Refused(path, caller.f_lineno, why))


def _refusal(real: _Real, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    if real.is_instance or not isinstance(real.value, (type, FunctionType, MethodType)):
        return ""
    try:
        # A decorator may add arguments, and a library may advertise a signature that it does not enforce.
        signature = inspect.signature(real.value, follow_wrapped=False)
    except (TypeError, ValueError):
        return ""
    errors = []
    for given in [(None, *args), args] if real.may_be_bound else [args]:
        try:
            signature.bind(*given, **keywords)
        except TypeError as error:
            errors.append(f"the real `{real.name}` refuses the call: {error}")
    is_refused = len(errors) == 1 + real.may_be_bound and getattr(real.value, "__signature__", None) is None
    return errors[0] if is_refused else ""


def _on_call(frame: FrameType, event: str, _: object) -> None:
    """Learn what a mock stands for from the parameter that takes it, or from the attribute that it replaced."""
    if event not in ("call", "return") or not (code := frame.f_code).co_argcount + code.co_kwonlyargcount:
        return
    file = frame.f_globals.get("__file__") or ""
    if not file.startswith(ROOT) or file[len(ROOT) :] in TEST_CODE:
        return
    with contextlib.suppress(Exception):
        given = frame.f_locals
        owner = given.get("self")
        attributes = object.__getattribute__(owner, "__dict__") if hasattr(type(owner), "__weakref__") else {}
        if event == "return" and code.co_name == "__init__":
            _built[id(owner)] = (owner, dict(attributes))
        elif event == "call":
            for name, first in _built.get(id(owner), (None, {}))[1].items():
                if attributes.get(name) is not first and _is_a_double(attributes.get(name)):
                    _replaces(attributes[name], _Real(first, type(first).__name__))
            if doubles := {name: value for name, value in given.items() if name != "self" and _is_a_double(value)}:
                function = getattr(type(owner), code.co_name) if "self" in given else frame.f_globals[code.co_name]
                hints = typing.get_type_hints(function)
                for name, double in doubles.items():
                    if not isinstance(double, FunctionType):
                        _replaces(double, _instance_of(hints.get(name) or _class_of_default(function, name)))


def _result_of(real: _Real) -> _Real | None:
    """What calling the real thing gives, if it is a class, returns `self`, or is annotated."""
    with contextlib.suppress(Exception):
        if isinstance(real.value, type):
            return None if real.is_instance else _Real(real.value, real.name, is_instance=True)
        if real.name.endswith("enter__") and re.search(r"return self\s*$", inspect.getsource(real.value)):
            return real.owner
        return _instance_of(typing.get_type_hints(real.value)["return"])
    return None


def _instance_of(hint: Any) -> _Real | None:
    optional = [part for part in typing.get_args(hint) if part is not type(None)]
    hint = optional[0] if len(optional) == 1 and len(typing.get_args(hint)) == 2 else hint
    is_concrete = isinstance(hint, type) and not (inspect.isabstract(hint) or getattr(hint, "_is_protocol", False))
    is_known = is_concrete and hint.__module__ not in ("typing", "builtins", "types")
    return _Real(hint, hint.__name__, is_instance=True) if is_known else None


def _class_of_default(function: Any, parameter: str) -> Any:
    """The class that a function makes an instance of when it is not given one, as in `store or Store()`."""
    made = rf"(?:{parameter} or|{parameter} is not None else|{parameter} is None:\s+[\w.]+ =) ([\w.]+)\("
    first, *rest = [*re.findall(made, inspect.getsource(function)), ""][0].split(".")
    return functools.reduce(getattr, rest, function.__globals__.get(first))


def _is_a_double(value: Any) -> bool:
    return issubclass(type(value), mock.NonCallableMock) or is_test_code(value) or is_test_code(type(value))


def is_test_code(value: Any) -> bool:
    module = sys.modules.get(value.__module__) if issubclass(type(value), (type, FunctionType)) else None
    return (getattr(module, "__file__", None) or "").removeprefix(ROOT) in TEST_CODE
