"""Makes the exception that a mutant raises to enter a handler, and logs the errors that follow in the source."""

from __future__ import annotations

import builtins
import contextlib
import dis
import logging
import re
import sys
from types import FrameType, TracebackType
from typing import Any
from unittest import mock

from . import recorder
from .events import MAKE_ERROR, Crashed
from .mocks import is_test_code, may_have
from .recorder import ROOT

_MOST_MESSAGE_CHARACTERS = 300
# What a mistake in a handler raises, as opposed to an error that it means to raise.
_SLIPS = (NameError, UnboundLocalError, AttributeError, TypeError, KeyError)
_injected: list[BaseException] = []
# Signs that the error comes from the test's own stand-ins, or from the values that our exception lacks.
_ARTEFACT = re.compile(r"Mock\b|mock|SimpleNamespace|NoneType|'function'|<lambda>|<locals>|'object'")


def start() -> None:
    setattr(builtins, MAKE_ERROR, _make)
    logging.Logger.isEnabledFor = lambda *_: True  # type: ignore[method-assign]  # production may log more
    recorder.exception_listeners.append(_on_exception)


def _make(caught: Any) -> BaseException:
    """Make an exception for `except caught`, without calling its constructor. Its likely attributes are mocks."""
    while isinstance(caught, tuple):
        caught = caught[0]

    def attribute(_: object, name: str) -> Any:
        if not name.startswith("__") and caught not in (Exception, BaseException) and may_have(caught, name):
            return mock.MagicMock()
        raise AttributeError(f"{caught.__name__!r} object has no attribute {name!r}")

    def text(_: object) -> str:
        return "raised by Gatekeeper"

    members = {
        "__init__": lambda *_: None,
        "__getattr__": attribute,
        "__str__": text,
        "__repr__": text,
        "__module__": caught.__module__,
        MAKE_ERROR: True,  # tells `mocks` that this subclass is not the project's
    }
    error: BaseException = type(caught.__name__, (caught,), members)()
    error.args = (text(error),)
    _injected.append(error)
    return error


def _on_exception(frame: FrameType, error: BaseException, traceback: TracebackType | None) -> None:
    """Log an error that a handler ran into while it handled our exception, if a real exception would cause it too."""
    if not (type(error) in _SLIPS and _injected and error.__context__ is _injected[-1]):
        return
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    code = traceback.tb_frame.f_code if traceback else frame.f_code
    is_on_purpose = traceback and dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
    is_in_a_fake = code.co_filename[len(ROOT) :] in recorder.TEST_CODE
    if code.co_filename.startswith(ROOT) and (is_on_purpose or is_in_a_fake):
        return
    if isinstance(error, KeyError) and not code.co_filename.startswith(logging.__path__[0]):
        return  # it may look for what only a real failure leaves
    with contextlib.suppress(Exception):
        if not (_ARTEFACT.search(str(error)) or _names_a_fake(str(error))):
            message = f"{type(error).__name__}: {error}"[:_MOST_MESSAGE_CHARACTERS]
            recorder.record(Crashed(frame.f_code.co_filename[len(ROOT) :], frame.f_lineno, message))


def _names_a_fake(message: str) -> bool:
    """Whether a word of the message is the name of a class or a function of the tests, or sounds like one."""
    words = set(re.findall(r"\w+", message))
    namespaces = (vars(module) for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
    named = (namespace[word] for namespace in namespaces for word in words & namespace.keys())
    return any(map(is_test_code, named)) or bool(re.search(r"(?i)fake|dummy|stub", message))
