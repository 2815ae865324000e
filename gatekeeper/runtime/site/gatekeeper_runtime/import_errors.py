"""Describes the exception that ended an import. `Failure` in rungs/smoke/import_failures.py explains the fields."""

from __future__ import annotations

import contextvars
import errno
import os
import sys
import traceback
from traceback import FrameSummary
from types import ModuleType
from typing import Any

from .misses import Misses
from .scripts import is_in_project

# Our scripts, and our wrappers round built-in functions.
_RUNTIME = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_SITE_PACKAGES = "-packages" + os.sep
_NO_FILE = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS)
_NO_NETWORK = (errno.EACCES, errno.EPERM, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL)
_MOST_MISSES = 200  # the latest ones are kept, since they are nearest to the failure


def describe(error: BaseException, misses: Misses, root: str, own_modules: list[str]) -> dict[str, Any]:
    """Return the fields of a `Failure`. `own_modules` are the project's top-level names and its removed modules."""
    missed = misses.seen[:]  # first, since reading the traceback's source looks for files too
    frames = _frames_to_show(error)
    chain = _chain(error)
    lacks = next(filter(None, (_shown_to_lack(each, own_modules) for each in chain)), "")
    missing_files = (each.filename for each in chain if isinstance(each, FileNotFoundError) and each.filename)
    return {
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "message": str(error),
        **_what_is_missing(error),
        **_where(frames, root),
        "modules_started": len(misses.started),
        "is_deliberate": _is_deliberate(error, frames),
        "from_library": _is_from_library(error, frames),
        "library": _library_of(frames[-1].filename) if frames else "",
        "lacks": lacks or _lacks_surroundings(error, frames),
        "missing_file": next((os.path.relpath(str(file), root) for file in missing_files), ""),
        "variables": list(dict.fromkeys(miss["name"] for miss in missed if miss["kind"] == "variable")),
        "misses": [miss for miss in missed if miss["kind"] != "variable"][-_MOST_MISSES:],
        "traceback": "".join(traceback.format_list(frames) + traceback.format_exception_only(type(error), error)),
    }


def _frames_to_show(error: BaseException) -> list[FrameSummary]:
    """Return the traceback's frames, without ours and those of Python's importer."""
    frames = (frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_RUNTIME))
    return [frame for frame in frames if "importlib" not in frame.filename or is_in_project(frame.filename)]


def _what_is_missing(error: BaseException) -> dict[str, Any]:
    """Describe the module, or the name in a module, that an import did not find."""
    module, name = _missing_name(error)
    # The module that lacks the name, or else the parent of the missing module. If that is a namespace package, what is
    # missing may come from another distribution, and need be no mistake.
    holder = sys.modules.get(module if name else module.rpartition(".")[0])
    return {
        "module": module,
        "name": name,
        "in_standard_library": module in getattr(sys, "stdlib_module_names", ()),
        "in_namespace": hasattr(holder, "__path__") and not getattr(holder, "__file__", None),
    }


def _where(frames: list[FrameSummary], root: str) -> dict[str, Any]:
    own = [frame for frame in frames if is_in_project(frame.filename)]
    if not own:
        return {}
    place = {
        "path": os.path.relpath(own[-1].filename, root),
        "line": own[-1].lineno,
        "lines": [frame.lineno for frame in own],
        "outermost": own[0].filename,
    }
    if top_levels := [frame for frame in own if frame.name == "<module>"]:
        place["importing"] = os.path.relpath(top_levels[-1].filename, root)
        place["importing_line"] = top_levels[-1].lineno
    return place


def _is_deliberate(error: BaseException, frames: list[FrameSummary]) -> bool:
    if isinstance(error, (SystemExit, AssertionError)):
        return True
    return bool(frames) and is_in_project(frames[-1].filename) and _is_a_raise(frames[-1])


def _is_a_raise(frame: FrameSummary) -> bool:
    return (frame.line or "").startswith("raise")


def _is_from_library(error: BaseException, frames: list[FrameSummary]) -> bool:
    """Whether a library defines the exception's class, or raised it."""
    file_of_class = getattr(sys.modules.get(type(error).__module__), "__file__", None) or ""
    return _SITE_PACKAGES in file_of_class or (bool(frames) and _SITE_PACKAGES in frames[-1].filename)


def _library_of(file: str) -> str:
    """Return the name of the installed package that the file belongs to, or ""."""
    return file.rpartition(_SITE_PACKAGES)[2].partition(os.sep)[0] if _SITE_PACKAGES in file else ""


def _chain(error: BaseException | None) -> list[BaseException]:
    """Return the exception and those that led to it. Stop at an accident: what it was handling did not cause it."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        error = None if _is_an_accident(error) else error.__cause__ or error.__context__
    return found


def _is_an_accident(error: BaseException) -> bool:
    """Whether it arose in the project's code, at a statement that is no `raise` and no exit."""
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or isinstance(error, SystemExit):
        return False
    return is_in_project(frames[-1].filename) and not _is_a_raise(frames[-1])


def _missing_name(error: BaseException) -> tuple[str, str]:
    """Return (module, "") for a missing module, (module, name) for a name that it lacks, and else ("", "")."""
    if isinstance(error, ModuleNotFoundError) and type(error).__name__ != "PackageNotFoundError":
        return error.name or "", ""
    if isinstance(error, ImportError) and str(error).startswith("cannot import name '"):
        return error.name or "", str(error).split("'")[1]
    if isinstance(error, AttributeError) and isinstance(getattr(error, "obj", None), ModuleType):
        return error.obj.__name__, error.name or ""  # type: ignore[attr-defined]
    return "", ""


def _shown_to_lack(error: BaseException, own_modules: list[str]) -> str:
    """Return what the machine lacks, such as "a database", or "". Only the error's class and fields are trusted."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "PackageNotFoundError" in kinds:
        return f"the package {error.args[0]}"
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return "" if error.name in own_modules else f"the package {error.name}"
    if isinstance(error, OSError):
        if error.filename and error.errno in _NO_FILE:
            return f"the file {error.filename}"
        if error.errno in _NO_NETWORK or kinds & {"ConnectionError", "TimeoutError", "gaierror"}:
            return "a connection"
        frames = traceback.extract_tb(error.__traceback__)
        if frames and "ctypes" in frames[-1].filename:
            return "a shared library"
    if "OperationalError" in kinds:  # the name that the DB-API gives it, for every driver
        return "a database"
    if "CalledProcessError" in kinds:
        return "a program that succeeds here"
    if "TclError" in kinds and not os.environ.get("DISPLAY"):
        return "a display"
    if isinstance(error, LookupError) and error.args and isinstance(error.args[0], contextvars.ContextVar):
        return f"the context {error.args[0].name}"
    return "input" if isinstance(error, EOFError) else ""


def _lacks_surroundings(error: BaseException, frames: list[FrameSummary]) -> str:
    """Return what else the import lacks: a library that loads, a command line, or `streamlit run`. Otherwise ""."""
    importing = next((frame.filename for frame in reversed(frames) if frame.name == "<module>"), "")
    if library := _library_of(importing):
        return f"a working {library}"
    if isinstance(error, SystemExit):
        is_from_elsewhere = bool(frames) and not is_in_project(frames[-1].filename)  # as from argparse
        if is_from_elsewhere or not error.code:
            return "a command line"
    is_misspelled = isinstance(error, NameError) or any(_missing_name(error))
    return "`streamlit run`" if _is_in_streamlit_page(error) and not is_misspelled else ""


def _is_in_streamlit_page(error: BaseException) -> bool:
    """Whether it arose in a module that uses Streamlit.

    Without its server, widgets are empty and `st.stop()` is idle.
    """
    streamlit = sys.modules.get("streamlit")
    own = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if is_in_project(frame.f_code.co_filename))
    return streamlit is not None and any(value is streamlit for frame in own for value in frame.f_globals.values())
