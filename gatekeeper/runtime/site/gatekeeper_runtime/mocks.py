"""Holds a test's mocks and fakes to the interface of the real objects that they replace, as `autospec` would.

It changes no result. It logs each call from the project's source that the real object would have refused.
A fake is a class or a function that the tests define. A double is a mock or a fake.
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
# Another operating system may have a name in these that this one lacks.
_PLATFORM_MODULES = ("os", "sys", "ctypes", "signal", "socket", "select", "subprocess", "asyncio", "time")
# A function that mentions one of these allows for several versions of an interface.
_NAMES_THAT_PROBE = frozenset({"AttributeError", "TypeError", "hasattr", "getattr"})


class _Real(NamedTuple):
    """What a mock stands for."""

    value: Any
    name: str
    is_instance: bool = False  # of the class `value`
    may_be_bound: bool = False  # the call may leave out `self`
    owner: _Real | None = None  # for a method, what it belongs to


_reals: dict[int, tuple[Any, _Real]] = {}  # by the mock's id; holding the mock keeps that id taken
_constructed: dict[int, tuple[Any, dict[str, Any]]] = {}  # likewise: the attributes that a constructor gave an object


def start() -> None:
    _check_calls_of_mocks()
    _watch_mock_patch()
    _watch_monkeypatch()
    sys.setprofile(_on_source_call)


def _check_calls_of_mocks() -> None:
    call = mock.CallableMixin.__call__

    def checked_call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        if real := _real_of(self):
            _check(real, args, keywords)
            result = _result_of(real)
            if result and isinstance(self.return_value, mock.NonCallableMock):
                _register(self.return_value, result)
        return call(self, *args, **keywords)

    mock.CallableMixin.__call__ = checked_call  # type: ignore[method-assign,assignment]


def _watch_mock_patch() -> None:
    enter = mock._patch.__enter__

    def watched_enter(patch: Any) -> Any:
        real = None
        with contextlib.suppress(Exception):
            real = _patched_attribute(patch.getter(), patch.attribute)
            patch.new = _register(patch.new, real)
        entered = enter(patch)
        if isinstance(entered, mock.NonCallableMock):  # the patch made it itself
            _register(entered, real)
        return entered

    mock._patch.__enter__ = watched_enter  # type: ignore[method-assign]


def _watch_monkeypatch() -> None:
    set_attribute = pytest.MonkeyPatch.setattr
    signature = inspect.signature(set_attribute)

    def watched_set(*args: Any, **keywords: Any) -> None:
        """Note what the double stands for, then patch as usual."""
        with contextlib.suppress(Exception):  # pytest itself then reports what is wrong with the call
            call = signature.bind(*args, **keywords)
            _register_double_among(call.arguments)
            args, keywords = call.args, call.kwargs
        set_attribute(*args, **keywords)

    pytest.MonkeyPatch.setattr = watched_set  # type: ignore[method-assign]


def _register_double_among(arguments: dict[str, Any]) -> None:
    """Register the double in the arguments of `monkeypatch.setattr`, and put what `_register` returns in its place."""
    from _pytest.monkeypatch import derive_importpath

    if "value" in arguments:  # setattr(owner, "name", double)
        owner, name, parameter = arguments["target"], arguments["name"], "value"
    else:  # setattr("package.name", double), where the double is in the parameter called `name`
        name, owner = derive_importpath(arguments["target"], raising=False)
        parameter = "name"
    arguments[parameter] = _register(arguments[parameter], _patched_attribute(owner, name))


def _register(double: Any, real: _Real | None) -> Any:
    """Note what a mock or a fake stands for. Returns what to put in its place: a fake function is wrapped."""
    if real is None or real.value is None or _is_a_double(real.value):
        return double
    if isinstance(double, mock.NonCallableMock):
        _reals.setdefault(id(double), (double, real))
    elif is_test_code(double) and isinstance(double, FunctionType):
        return _checking(double, real)
    elif is_test_code(fake_class := double if isinstance(double, type) else type(double)):
        _check_methods(fake_class, real._replace(is_instance=True) if isinstance(real.value, type) else real)
    return double


def _check_methods(fake_class: type, real: _Real) -> None:
    for name, method in list(vars(fake_class).items()):
        if isinstance(method, FunctionType) and not name.startswith("_") and (real_method := _attribute(real, name)):
            setattr(fake_class, name, _checking(method, real_method, is_method=True))


def _checking(fake: FunctionType, real: _Real, is_method: bool = False) -> Callable[..., Any]:
    """The fake function, with a check of each call against the real one."""

    @functools.wraps(fake)
    def checked(*args: Any, **keywords: Any) -> Any:
        _check(real, args[1:] if is_method else args, keywords)
        return fake(*args, **keywords)

    return checked


def _real_of(double: Any) -> _Real | None:
    """What a mock stands for. A mock that is an attribute of another stands for that attribute of the real object."""
    if id(double) in _reals:
        return _reals[id(double)][1]
    parent = vars(double).get("_mock_new_parent")
    name = vars(double).get("_mock_new_name", "")  # "()" for what the parent returns
    is_attribute = name.isidentifier() and (not name.startswith("__") or name.endswith("enter__"))
    owner = _real_of(parent) if parent is not None and is_attribute else None
    if owner is None or owner.value is _ABSENT:
        return owner
    return _attribute(owner, name)


def _patched_attribute(owner: Any, name: str) -> _Real | None:
    """Return the real attribute that a patch replaces. None if that cannot be known."""
    if _is_a_double(owner):
        return None
    label = getattr(owner, "__name__", type(owner).__name__)
    if isinstance(owner, ModuleType) and not hasattr(owner, name) and not _is_installed(owner):
        return None  # a built-in, a name that an optional import sets, or one that another platform has
    return _attribute(_Real(owner, label), name)


def _attribute(whole: _Real, name: str) -> _Real | None:
    """One attribute of a real object. Its value is `_ABSENT` if there is none. None if that cannot be known."""
    owner = whole.value
    label = f"{whole.name.rpartition('.')[2]}.{name}"
    if isinstance(owner, ModuleType):
        found = getattr(owner, name, _ABSENT)
        is_unknown = found is _ABSENT and (owner.__name__ in _PLATFORM_MODULES or _has_submodule(owner, name))
        return None if is_unknown else _Real(found, label)
    found = inspect.getattr_static(owner, name, _ABSENT)
    kind = owner if isinstance(owner, type) else type(owner)
    if found is _ABSENT:
        return None if isinstance(owner, FunctionType) or may_have(kind, name) else _Real(found, label)
    if whole.is_instance and any(name in vars(subclass) for subclass in _subclasses(kind)):
        return None  # the real object may be of the subclass that overrides it
    if isinstance(found, (staticmethod, classmethod)):
        return _Real(getattr(kind, name), label)
    if isinstance(found, FunctionType):
        return _Real(found, label, may_be_bound=True, owner=whole)
    is_computed = hasattr(type(found), "__get__")  # as a property is
    return None if is_computed else _Real(found, label)


def _is_installed(module: ModuleType) -> bool:
    return "-packages" in (vars(module).get("__file__") or "")


def _has_submodule(package: ModuleType, name: str) -> bool:
    return hasattr(package, "__path__") and PathFinder.find_spec(name, package.__path__) is not None


def may_have(kind: type, name: str) -> bool:
    """Whether an instance could get this attribute in some way that the class does not show."""
    bases = kind.__mro__[:-1]  # itself too, but not `object`
    for each in (*bases, type(kind), *_subclasses(kind)):
        members = vars(each)
        if name in members or "__getattr__" in members or name in getattr(each, "__annotations__", ()):
            return True
        functions = (inspect.unwrap(member) for member in members.values() if isinstance(member, FunctionType))
        if any(_may_set(function.__code__, name) for function in functions if hasattr(function, "__code__")):
            return True
    return kind is object


def _may_set(method: CodeType, name: str) -> bool:
    """Whether a method assigns this attribute, or may provide any attribute at all."""
    if method.co_name == "__getattribute__":
        return True
    if method.co_name == "__init__" and ("setattr" in method.co_names or "__dict__" in method.co_names):
        return True
    if name not in method.co_names:
        return False
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in dis.get_instructions(method))


def _subclasses(kind: type) -> Iterator[type]:
    """Yield the subclasses at any depth, except those that the tests or `injected_errors` made."""
    direct: list[type] = type.__subclasses__(kind) if kind is not object else []
    for subclass in direct:
        if not (is_test_code(subclass) or MAKE_ERROR in vars(subclass)):
            yield from (subclass, *_subclasses(subclass))


def _check(real: _Real, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Log a call of a double, if the source made it and the real object would have refused it."""
    caller = sys._getframe(2)  # above this function and our wrapper of the double
    file = caller.f_code.co_filename
    if not _is_source(file) or not _NAMES_THAT_PROBE.isdisjoint(caller.f_code.co_names):
        return
    if why := _refusal(real, args, keywords):
        recorder.record(Refused(file[len(ROOT) :], caller.f_lineno, why))


def _is_source(file: str) -> bool:
    return file.startswith(ROOT) and file[len(ROOT) :] not in TEST_CODE


def _refusal(real: _Real, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """Why the real object would refuse the call. Empty if it would not, or if that is not certain."""
    if real.value is _ABSENT:
        return f"the real `{real.name}` does not exist"
    if real.is_instance or not isinstance(real.value, (type, FunctionType, MethodType)):
        return ""
    try:
        signature = inspect.signature(real.value, follow_wrapped=False)  # a decorator may add arguments
    except (TypeError, ValueError):
        return ""
    ways_to_call = [(None, *args), args] if real.may_be_bound else [args]  # None stands for `self`
    errors = []
    for positional in ways_to_call:
        try:
            signature.bind(*positional, **keywords)
            return ""
        except TypeError as error:
            errors.append(str(error))
    if getattr(real.value, "__signature__", None) is not None:
        return ""  # a library may advertise a signature that it does not enforce
    return f"the real `{real.name}` refuses the call: {errors[0]}"


def _on_source_call(frame: FrameType, event: str, _: object) -> None:
    """A profile function. It finds the doubles that reach the source with no patch, and what they stand for."""
    if event not in ("call", "return"):
        return
    code = frame.f_code
    has_parameters = code.co_argcount or code.co_kwonlyargcount
    if not has_parameters or not _is_source(frame.f_globals.get("__file__") or ""):
        return
    with contextlib.suppress(Exception):
        owner = frame.f_locals.get("self")
        attributes = object.__getattribute__(owner, "__dict__") if hasattr(type(owner), "__weakref__") else {}
        if event == "call":
            _register_replaced_attributes(owner, attributes)
            _register_arguments(frame, owner)
        elif code.co_name == "__init__":
            _constructed[id(owner)] = (owner, dict(attributes))


def _register_replaced_attributes(owner: Any, attributes: dict[str, Any]) -> None:
    """After `shop.store = Mock()`, the mock stands for what the constructor had put there."""
    _, originals = _constructed.get(id(owner), (None, {}))
    for name, original in originals.items():
        if attributes.get(name) is not original and _is_a_double(attributes.get(name)):
            _register(attributes[name], _Real(original, type(original).__name__))


def _register_arguments(frame: FrameType, owner: Any) -> None:
    """A double that is passed in stands for an instance of its parameter's annotation, or of its default."""
    arguments = frame.f_locals
    doubles = {name: value for name, value in arguments.items() if name != "self" and _is_a_double(value)}
    if not doubles:
        return
    function_name = frame.f_code.co_name
    function = getattr(type(owner), function_name) if "self" in arguments else frame.f_globals[function_name]
    hints = typing.get_type_hints(function)
    for name, double in doubles.items():
        if not isinstance(double, FunctionType):
            _register(double, _instance_of(hints.get(name) or _class_of_default(function, name)))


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
    """Return an instance of the class that an annotation such as `Store | None` names. None unless it is concrete."""
    options = typing.get_args(hint)
    others = [option for option in options if option is not type(None)]
    if len(options) == 2 and len(others) == 1:
        hint = others[0]
    is_concrete = isinstance(hint, type) and not (inspect.isabstract(hint) or getattr(hint, "_is_protocol", False))
    if is_concrete and hint.__module__ not in ("typing", "builtins", "types"):
        return _Real(hint, hint.__name__, is_instance=True)
    return None


def _class_of_default(function: Any, parameter: str) -> Any:
    """The class that a function makes an instance of when it is not given one, as in `store or Store()`."""
    made = rf"(?:{parameter} or|{parameter} is not None else|{parameter} is None:\s+[\w.]+ =) ([\w.]+)\("
    found = re.search(made, inspect.getsource(function))
    if not found:
        return None
    first, *rest = found[1].split(".")
    return functools.reduce(getattr, rest, function.__globals__.get(first))


def _is_a_double(value: Any) -> bool:
    return issubclass(type(value), mock.NonCallableMock) or is_test_code(value) or is_test_code(type(value))


def is_test_code(value: Any) -> bool:
    """Whether it is a class or a function that the tests define."""
    module = sys.modules.get(value.__module__) if issubclass(type(value), (type, FunctionType)) else None
    return (getattr(module, "__file__", None) or "").removeprefix(ROOT) in TEST_CODE
