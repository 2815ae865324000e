"""Works out why a test failed: its own assertion, an error in the source, a missing name, the sandbox, or a crash."""

from __future__ import annotations

import linecache
import os
import re
import traceback
from types import TracebackType
from typing import Any, NamedTuple

import pytest

from .events import REFUSAL

_NAME_OR_PARAMETER_IS_MISSING = re.compile(
    r"has no attribute|unexpected keyword|positional argument|keyword-only argument|not callable"
)
_SANDBOXED = "GATEKEEPER_SANDBOX" in os.environ
# Exceptions that say no on a test's behalf: a doctest's output differs, a command or a validation that it ran fails.
_CHECKS_OF_A_TEST = ("DocTestFailure", "CalledProcessError")
# IPython starts the traceback of each exception in a chain with a line that names its class.
_TRACEBACK_HEADER = re.compile(r"^(\w+) +Traceback \(most recent call last\)", re.MULTILINE)
# A failed check that has no such line: nbval's comparison with the stored output, or an assertion under `%xmode`.
_CHECK_WITHOUT_HEADER = re.compile(r"^(Cell \d+: Cell outputs differ|AssertionError\b)", re.MULTILINE)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_TIMEOUT_WITHIN = 20  # characters: pytest-timeout's message starts "Failed: Timeout"
_MOST_CHAINED_ERRORS = 20  # a chain may be a circle
MOST_MESSAGE_CHARACTERS = 2000  # a message may quote a whole value


class _Frame(NamedTuple):
    path: str
    line: int | None
    function: str


def of_exception(error: BaseException, root: str, test_code: frozenset[str]) -> dict[str, Any]:
    """Return the kind of failure, its message, and the place in the project that it came from."""
    causes = [of_exception(inner, root, test_code) for inner in _wrapped_by(error)]
    if causes:
        return next((cause for cause in causes if cause["kind"] == "assertion"), causes[0])
    frames = _frames_of_project(error.__traceback__, root)
    innermost = frames[-1] if frames else _Frame("", None, "")
    in_source = bool(frames) and innermost.path not in test_code
    message = "".join(traceback.format_exception_only(type(error), error)).strip()[:MOST_MESSAGE_CHARACTERS]
    kind = _kind_of(error, message, innermost.function, in_source)
    if kind in ("assertion", "validation") and frames and frames[0].function in ("setUp", "asyncSetUp"):
        kind = "setup"  # unittest's fixtures run within the test's call
    exception = type(error).__name__
    return {"kind": kind, "path": innermost.path, "line": innermost.line, "message": message, "exception": exception}


def _wrapped_by(error: BaseException) -> list[BaseException]:
    """The exceptions that this one only carries. Empty for an ordinary one."""
    name = type(error).__name__
    if "ExceptionGroup" in name or name.startswith("Multiple"):
        parts = [*getattr(error, "exceptions", ()), *getattr(error, "failures", ())]
        return [part for part in parts if isinstance(part, BaseException)]
    if isinstance(error, pytest.fail.Exception) and "DID NOT WARN" in str(error) and error.__context__:
        return [error.__context__]  # `pytest.warns` hides whatever was raised inside it
    if name == "UnexpectedException":  # doctest's wrapper
        return [vars(error)["exc_info"][1]]
    return []


def _frames_of_project(step: TracebackType | None, root: str) -> list[_Frame]:
    """The outermost comes first."""
    frames = []
    while step:
        code = step.tb_frame.f_code
        if code.co_filename.startswith(root):
            frames.append(_Frame(code.co_filename[len(root) :], step.tb_lineno, code.co_name))
        step = step.tb_next
    return frames


def _kind_of(error: BaseException, message: str, function: str, in_source: bool) -> str:
    """Return a value of `Cause`.

    `function` is the project's function that raised; `in_source` if it is no test code.
    """
    class_names = [each.__name__ for each in type(error).__mro__]
    if isinstance(error, (AssertionError, pytest.fail.Exception)) and "Timeout" not in message[:_TIMEOUT_WITHIN]:
        is_assertion_helper = function.startswith(("assert", "_assert"))
        return "error" if in_source and not is_assertion_helper else "assertion"
    if not in_source and any(name in _CHECKS_OF_A_TEST for name in class_names):
        return "assertion"
    if any(name.endswith("ValidationError") for name in class_names):
        return "validation"
    if _asks_for_missing_name(error, in_source):
        return "missing"
    return "error" if in_source else "crash"


def of_notebook_cell(report: str) -> str:
    """Return "assertion" or "crash", from the text of a cell's failure. The cell ran in another process."""
    text = _COLOUR_CODE.sub("", report)
    if raised := _TRACEBACK_HEADER.findall(text):
        is_a_check = raised[-1] in ("AssertionError", "Failed")  # `pytest.raises` and `pytest.fail` raise the second
    else:
        is_a_check = bool(_CHECK_WITHOUT_HEADER.search(text))
    return "assertion" if is_a_check else "crash"


def chained_messages(error: BaseException | None) -> str:
    """A text to search: the messages of the exception and of those that led to it, and what a failed command wrote."""
    messages: list[object] = []
    while error is not None and len(messages) < _MOST_CHAINED_ERRORS:
        messages.append((traceback.format_exception_only(type(error), error), getattr(error, "stderr", "")))
        error = error.__cause__ or error.__context__
    return repr(messages)


def is_refusal(output: str, test_file: str) -> bool:
    """Whether a failure's output shows a refusal by the sandbox. A message that the test file quotes does not."""
    found = re.search(REFUSAL, output) if _SANDBOXED else None
    return bool(found and found[0] not in "".join(linecache.getlines(test_file)))


def _asks_for_missing_name(error: BaseException, in_source: bool) -> bool:
    """Whether the test asked for a name or a parameter that is not there. A wrapper may pass the request on."""
    if isinstance(error, ImportError):
        return True
    if not isinstance(error, (AttributeError, TypeError)):
        return isinstance(error, NameError) and not in_source
    if in_source:
        return bool(re.search(r"unexpected keyword|^module .* has no attribute", str(error)))
    if "NoneType" in str(error):
        return False  # the code gave a wrong result
    return isinstance(error, AttributeError) or bool(_NAME_OR_PARAMETER_IS_MISSING.search(str(error)))
