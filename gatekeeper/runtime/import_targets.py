"""Try to import modules, and names in them: import_targets.py ANSWER_FILE, with the request as JSON on standard input.

A target is "module" or "module:attribute". Each of `first` is imported first thing in a process, where an import cycle
shows. The answer has an entry for each target that failed, with what the process was seen to lack.
"""

from __future__ import annotations

import contextlib
import contextvars
import errno
import functools
import importlib
import json
import os
import signal
import sys
import traceback
from typing import Any, Callable

from gatekeeper_runtime.stand_in import wrap  # type: ignore[import-not-found]

COPY = os.environ["GATEKEEPER_COPY"] + os.sep
RUNTIME = os.path.dirname(__file__) + os.sep  # this script, and our wrappers round built-in functions
SECONDS = 30  # for one target
DIED = {
    "kinds": ["SystemExit"],
    "message": f"the process ended, or was not done in {SECONDS} s",
    "lacks": "more time, or something that ends the process when it is missing",
}
NO_NETWORK = (errno.EACCES, errno.EPERM, errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EADDRNOTAVAIL)
MOST_MISSES = 200  # the latest ones are kept
misses: list[dict[str, Any]] = []
started: set[str] = set()  # the project's modules that began to run


class Removed:
    """Keeps an installed copy of the project from filling in for a module that this side lacks."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in request["removed"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def note_miss(kind: str, name: str) -> None:
    """Unless a library is being imported: those look for much that they can do without."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        if kind == "package" and frame.f_code.co_name == "_find_and_load":
            return  # an ImportError will tell of it
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    if file.startswith(COPY) or file == __file__:
        misses.append({"kind": kind, "name": name, "path": file.removeprefix(root + os.sep), "line": frame.f_lineno})


class NotInstalled:
    """Asked last, so it hears of each module that nothing has."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        note_miss("package", name)


def watched_stat(stat: Callable[..., Any], /, path: Any, *args: Any, **options: Any) -> Any:
    try:
        return stat(path, *args, **options)
    except FileNotFoundError:
        note_miss("file", os.fsdecode(path).removeprefix(root + os.sep))
        raise


def watch_for_misses() -> None:
    environment: Any = type(os.environ)
    get_variable, list_variables = environment.__getitem__, environment.__iter__

    def watched_get(self: Any, name: Any) -> Any:
        try:
            return get_variable(self, name)
        except KeyError:
            note_miss("variable", os.fsdecode(name))
            raise

    def watched_list(self: Any) -> Any:
        note_miss("environment", "")
        return list_variables(self)

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if event == "exec" and getattr(args[0], "co_filename", "").startswith(COPY):
            started.add(args[0].co_filename)
        elif event == "socket.connect":  # the sandbox has no service to reach
            note_miss("service", ":".join(map(str, args[1][:2])) if isinstance(args[1], tuple) else str(args[1]))

    environment.__getitem__, environment.__iter__ = watched_get, watched_list
    wrap(os, "stat", watched_stat)
    sys.addaudithook(on_event)
    sys.meta_path.append(NotInstalled())


def in_fork(work: Callable[..., Any], *args: Any) -> Any:
    """None if the process died."""
    path = f"{answer_file}.{os.getpid()}"
    if not (child := os.fork()):
        try:
            text = json.dumps(work(*args))
            with open(path, "w") as file:
                file.write(text)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with contextlib.suppress(OSError), open(path) as file:
        os.remove(path)
        return json.load(file)
    return None


def load(target: str) -> None:
    module, _, attribute = target.partition(":")
    if target == "django.site()":
        importlib.import_module("gatekeeper_runtime.django_setup").load_site()
    elif attribute.isidentifier():
        exec(compile(f"from {module} import {attribute}", __file__, "exec"), {})
    else:
        functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))


def failure_of(work: Callable[..., object], *args: Any) -> dict[str, Any] | None:
    signal.alarm(SECONDS)
    try:
        work(*args)
        return None
    except BaseException as error:
        return describe(error)
    finally:
        signal.alarm(0)


def describe(error: BaseException) -> dict[str, Any]:
    seen = misses[:]  # reading the traceback's source looks for files too
    frames = traceback.extract_tb(error.__traceback__)
    shown = [frame for frame in frames if not frame.filename.startswith(RUNTIME)]
    shown = [frame for frame in shown if "importlib" not in frame.filename or frame.filename.startswith(COPY)]
    own = [frame for frame in shown if frame.filename.startswith(COPY)]
    top_levels = [frame for frame in own if frame.name == "<module>"]
    raised_by_project = bool(own) and own[-1] is shown[-1]
    has_library_class = is_library(getattr(sys.modules.get(type(error).__module__), "__file__", None) or "")
    module, name = missing_name(error)
    holder = sys.modules.get(module if name else module.rpartition(".")[0])
    files = (each.filename for each in chain(error) if isinstance(each, FileNotFoundError) and each.filename)
    return {
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "message": str(error),
        "module": module,
        "name": name,
        "in_standard_library": module in getattr(sys, "stdlib_module_names", ()),
        "in_namespace": hasattr(holder, "__path__") and not getattr(holder, "__file__", None),
        "path": os.path.relpath(own[-1].filename, root) if own else "",
        "line": own[-1].lineno if own else 0,
        "lines": [frame.lineno for frame in own],
        "outermost": own[0].filename if own else "",
        "modules_started": len(started),
        "importing": os.path.relpath(top_levels[-1].filename, root) if top_levels else "",
        "importing_line": top_levels[-1].lineno if top_levels else 0,
        "is_deliberate": isinstance(error, (SystemExit, AssertionError))
        or (raised_by_project and (own[-1].line or "").startswith("raise")),
        "from_library": has_library_class or (bool(shown) and is_library(shown[-1].filename)),
        "lacks": next(filter(None, map(shown_to_lack, chain(error))), "") or lacks_a_host(error, shown),
        "missing_file": next((os.path.relpath(str(file), root) for file in files), ""),
        "variables": list(dict.fromkeys(miss["name"] for miss in seen if miss["kind"] == "variable")),
        "misses": [miss for miss in seen if miss["kind"] != "variable"][-MOST_MISSES:],
        "traceback": "".join(traceback.format_list(shown) + traceback.format_exception_only(type(error), error)),
    }


def is_library(file: str) -> bool:
    return "-packages" + os.sep in file


def chain(error: BaseException | None) -> list[BaseException]:
    """The exception and those that led to it. A mistake in a handler is not the fault of what it handles."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        last = traceback.extract_tb(error.__traceback__)[-1:]
        in_project = last and last[0].filename.startswith(COPY) and not isinstance(error, SystemExit)
        is_accident = in_project and not (last[0].line or "").startswith("raise")
        error = None if is_accident else error.__cause__ or error.__context__
    return found


def missing_name(error: BaseException) -> tuple[str, str]:
    """A module that is not there, or a module and the name that it does not have."""
    if isinstance(error, ModuleNotFoundError) and type(error).__name__ != "PackageNotFoundError":
        return error.name or "", ""
    if isinstance(error, ImportError) and str(error).startswith("cannot import name '"):
        return error.name or "", str(error).split("'")[1]
    if isinstance(error, AttributeError) and isinstance(getattr(error, "obj", None), type(sys)):
        return error.obj.__name__, error.name or ""  # type: ignore[attr-defined]
    return "", ""


def shown_to_lack(error: BaseException) -> str:
    """Going by the exception's class and fields. Its words prove nothing."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "PackageNotFoundError" in kinds:
        return f"the package {error.args[0]}"
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return "" if error.name in request["own"] + request["removed"] else f"the package {error.name}"
    if isinstance(error, OSError):
        if error.filename and (error.errno in (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS)):
            return f"the file {error.filename}"
        if error.errno in NO_NETWORK or kinds & {"ConnectionError", "TimeoutError", "gaierror"}:
            return "a connection"
        if any("ctypes" in frame.filename for frame in traceback.extract_tb(error.__traceback__)[-1:]):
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


def lacks_a_host(error: BaseException, shown: list[traceback.FrameSummary]) -> str:
    """A library that does not load, or a program that is meant to start the module."""
    importing = next((frame.filename for frame in reversed(shown) if frame.name == "<module>"), "")
    if is_library(importing):
        return f"a working {importing.rpartition('-packages' + os.sep)[2].partition(os.sep)[0]}"
    if isinstance(error, SystemExit) and (not error.code or (shown and not shown[-1].filename.startswith(COPY))):
        return "a command line"
    # Without its server, Streamlit's widgets and session are empty, and `st.stop()` does not stop.
    streamlit = sys.modules.get("streamlit")
    own = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename.startswith(COPY))
    is_page = streamlit and any(value is streamlit for frame in own for value in frame.f_globals.values())
    is_misspelled = isinstance(error, NameError) or any(missing_name(error))
    return "`streamlit run`" if is_page and not is_misspelled else ""


def is_own(module: object) -> bool:
    return str(getattr(module, "__dict__", {}).get("__file__")).startswith(COPY)


def attempt(targets: list[str]) -> dict[str, Any]:
    """Import the targets in turn. `with_package` is what the first one's package had already loaded."""
    package = targets[0].partition(":")[0].rpartition(".")[0]
    failure = failure_of(load, package) if package else None
    with_package = list(sys.modules)
    failures = {target: failure or failure_of(load, target) for target in targets[:1]}
    failures.update({target: failure_of(load, target) for target in targets[1:]})
    modules = dict(sys.modules)
    return {
        "failures": {target: failure for target, failure in failures.items() if failure},
        "with_package": [name for name in with_package if name in modules and (name + ".").startswith(package + ".")],
        "own": [name for name, module in modules.items() if is_own(module)],
        "libraries": [name for name in modules if name.partition(".")[0] not in request["own"]],
    }


def first_pass() -> dict[str, Any]:
    """The failures, in haste: to save time, later forks start with the libraries that earlier ones needed."""
    first, rest = list(request["first"]), list(request["rest"])
    found: dict[str, Any] = {}
    while first:
        target = first.pop(0)
        result = in_fork(attempt, [target])
        found.update(result["failures"] if result else {target: DIED})
        if result is None:
            continue
        if not result["failures"]:
            # One that both imports a changed module and is loaded by it is on a cycle.
            first += [name for name in rest if name in result["own"]] if target in request["first"] else []
            first = [name for name in first if name not in result["with_package"]]
            rest = [name for name in rest if name not in result["own"]]
        for name in result["libraries"] if len(first) > 1 else ():
            if name not in sys.modules and not name.endswith("__main__"):
                failure_of(importlib.import_module, name)
    if rest and (together := in_fork(attempt, rest)):
        return {**found, **together["failures"]}
    return {**found, **{target: failure for target in rest if (failure := alone(target))}}


def alone(target: str) -> Any:
    result = in_fork(attempt, [target])
    return result["failures"].get(target) if result else DIED


def identity(failure: dict[str, Any]) -> object:
    return failure["message"], failure.get("path"), failure.get("line")


def stand_in_for_install(name: str, version: str) -> None:
    """Code may read its own version from the metadata that any install writes."""
    folder = os.path.join(os.path.dirname(answer_file), "installed")
    metadata = os.path.join(folder, f"{name.replace('-', '_')}-{version}.dist-info")
    os.makedirs(metadata)
    with open(os.path.join(metadata, "METADATA"), "w") as file:
        file.write(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    sys.path.append(folder)


def main() -> dict[str, Any]:
    sys.meta_path.insert(0, Removed())
    if request["distribution"]:
        stand_in_for_install(*request["distribution"])
    watch_for_misses()
    if request["django"]:
        from gatekeeper_runtime.django_setup import set_up  # type: ignore[import-not-found]

        if failure := failure_of(set_up, request["django"]):
            return {"django.setup()": failure}
    everything = request["first"] + request["rest"]
    suspects = in_fork(first_pass) if len(everything) > 1 else None
    if suspects is None:
        return {target: failure for target in everything if (failure := alone(target))}
    # Each kind of failure is confirmed once, in a process that has imported nothing else.
    failures: dict[str, Any] = {}
    confirmed = [identity(DIED)]
    for target, failure in suspects.items():
        if identity(failure) not in confirmed:
            failure = alone(target)
        if failure:
            failures[target] = failure
            confirmed.append(identity(failure))
    return failures


del sys.path[0]
request, root, answer_file = json.load(sys.stdin), os.getcwd(), sys.argv.pop()
answer = json.dumps(main())
with open(answer_file, "w") as out:
    out.write(answer)
os._exit(0)  # the project may have started threads
