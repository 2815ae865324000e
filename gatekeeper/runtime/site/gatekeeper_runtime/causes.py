"""Works out why a test failed: its own assertion, an error in the source, a missing name, the sandbox, or a crash."""

from __future__ import annotations

import linecache
import os
import re
import traceback
from typing import Any

import pytest

from .events import REFUSAL

_MISSING = re.compile(r"has no attribute|unexpected keyword|positional argument|keyword-only argument|not callable")
_SANDBOXED = "GATEKEEPER_SANDBOX" in os.environ
# Exceptions that say no on a test's behalf: a doctest's output differs, a command or a validation that it ran fails.
_CHECKS_OF_A_TEST = ("DocTestFailure", "CalledProcessError")


def of_exception(error: BaseException, root: str, test_code: frozenset[str]) -> dict[str, Any]:
    """Return the kind of failure, its message, and the place in the project that it came from."""
    parts = [*getattr(error, "exceptions", ()), *getattr(error, "failures", ())] if _is_group(error) else []
    inner = [of_exception(part, root, test_code) for part in parts if isinstance(part, BaseException)]
    if inner:
        return next((cause for cause in inner if cause["kind"] == "assertion"), inner[0])
    if isinstance(error, pytest.fail.Exception) and "DID NOT WARN" in str(error) and error.__context__:
        return of_exception(error.__context__, root, test_code)  # `pytest.warns` hides whatever was raised inside it
    if type(error).__name__ == "UnexpectedException":  # doctest's wrapper
        return of_exception(vars(error)["exc_info"][1], root, test_code)
    frames, step = [], error.__traceback__
    while step:
        code = step.tb_frame.f_code
        if code.co_filename.startswith(root):
            frames.append((code.co_filename[len(root) :], step.tb_lineno, code.co_name))
        step = step.tb_next
    path, line, function = frames[-1] if frames else ("", None, "")
    in_source = bool(frames) and path not in test_code
    message = "".join(traceback.format_exception_only(type(error), error)).strip()[:2000]
    names = [kind.__name__ for kind in type(error).__mro__]
    if isinstance(error, (AssertionError, pytest.fail.Exception)) and "Timeout" not in message[:20]:
        kind = "error" if in_source and not re.match(r"_?assert", function) else "assertion"
    elif any(name in _CHECKS_OF_A_TEST for name in names) and not in_source:
        kind = "assertion"
    elif any(name.endswith("ValidationError") for name in names):
        kind = "validation"
    elif isinstance(error, ImportError) or (
        isinstance(error, (AttributeError, TypeError)) and _is_missing(error, in_source)
    ):
        kind = "missing"
    else:
        kind = "error" if in_source else "missing" if isinstance(error, NameError) else "crash"
    if kind in ("assertion", "validation") and frames and frames[0][2] in ("setUp", "asyncSetUp"):
        kind = "setup"  # unittest's fixtures run within the test's call
    return {"kind": kind, "path": path, "line": line, "message": message, "exception": names[0]}


def of_notebook_cell(report: str) -> str:
    """A cell runs in another process, so only the text of its failure is known."""
    errors = set(re.findall(r"\b([A-Z]\w*(?:Error|Exception))\b", re.sub(r"\x1b\[[\d;]*m", "", report)))
    errors -= {"NbCellError", "CellExecutionError", "NotebookFailedException"}
    return "assertion" if errors <= {"AssertionError"} and "imeout" not in report else "crash"


def chained_messages(error: BaseException | None) -> str:
    parts: list[object] = []
    while error is not None and len(parts) < 40:
        parts += [traceback.format_exception_only(type(error), error), getattr(error, "stderr", "")]
        error = error.__cause__ or error.__context__
    return repr(parts)


def is_refusal(output: str, test_file: str) -> bool:
    """Whether a failure's output shows the sandbox at work, and not a message that the test itself is about."""
    found = re.search(REFUSAL, output) if _SANDBOXED else None
    return bool(found and found[0] not in "".join(linecache.getlines(test_file)))


def _is_group(error: BaseException) -> bool:
    return "ExceptionGroup" in type(error).__name__ or type(error).__name__.startswith("Multiple")


def _is_missing(error: BaseException, in_source: bool) -> bool:
    """Whether the test asked for a name or a parameter that is not there. A wrapper may pass the request on."""
    if in_source:
        return bool(re.search(r"unexpected keyword|^module .* has no attribute", str(error)))
    return "NoneType" not in str(error) and bool(_MISSING.search(str(error)) or isinstance(error, AttributeError))
