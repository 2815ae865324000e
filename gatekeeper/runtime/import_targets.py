"""Try to import modules, and names in them: import_targets.py ANSWER_FILE, with the request as JSON on standard input.

A target is "module", "module:attribute", or a command for `command_help`. Each of `first` is imported first thing in a
process, where an import cycle shows. Those of `rest` may share a process. The answer has an entry for each target that
failed, with what the process was seen to lack.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import signal
import sys
from typing import Any, Callable

from gatekeeper_runtime import command_help, django_setup, import_errors, scripts  # type: ignore[import-not-found]
from gatekeeper_runtime.misses import Misses  # type: ignore[import-not-found]

Failure = dict[str, Any]  # as `import_errors` describes it

MOST_SECONDS = 30  # for one target; a judgement
DIED = {
    "kinds": ["SystemExit"],
    "message": f"the process ended, or was not done in {MOST_SECONDS} s",
    "lacks": "more time, or something that ends the process when it is missing",
}


class RemovedModules:
    """Keeps an installed copy of the project from filling in for a module that this side lacks."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in request["removed"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def in_fork(work: Callable[..., Any], *args: Any) -> Any:
    """What `work` returns in a new process. None if that process died."""
    path = f"{answer_file}.{os.getpid()}"
    child = os.fork()
    if child == 0:
        try:
            scripts.answer_and_exit(path, work(*args))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    with contextlib.suppress(OSError), open(path) as file:
        os.remove(path)
        return json.load(file)
    return None


def load(target: str) -> None:
    module, _, attribute = target.partition(":")
    if target.endswith((command_help.HELP, command_help.CLICK)):
        command_help.try_target(target)
    elif target == "django.site()":
        django_setup.load_site()
    elif attribute.isidentifier():  # it may be a module of that package, which only a real import finds
        exec(compile(f"from {module} import {attribute}", __file__, "exec"), {})
    else:
        functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))


def failure_of(work: Callable[..., object], *args: Any) -> Failure | None:
    signal.alarm(MOST_SECONDS)
    try:
        work(*args)
        return None
    except BaseException as error:
        failure: Failure = import_errors.describe(error, misses, root, request["own"] + request["removed"])
        return failure
    finally:
        signal.alarm(0)


def is_own(module: object) -> bool:
    return bool(scripts.is_in_project(str(getattr(module, "__dict__", {}).get("__file__"))))


def import_in_turn(targets: list[str]) -> dict[str, Any]:
    """Import the targets until one fails. After that a pass would mean nothing: a library may object only once.

    Returns the failure, the targets that are left, and which modules were loaded. `with_package` lists those that
    importing the first target's package had already loaded.
    """
    first, *others = targets
    package = first.partition(":")[0].rpartition(".")[0]
    failure_of_package = failure_of(load, package) if package else None
    with_package = [name for name in list(sys.modules) if f"{name}.".startswith(f"{package}.")]
    failures = {first: failure_of_package or failure_of(load, first)}
    while others and not any(failures.values()):
        target = others.pop(0)
        failures[target] = failure_of(load, target)
    modules = dict(sys.modules)
    return {
        "failures": {target: failure for target, failure in failures.items() if failure},
        "left": others,
        "with_package": [name for name in with_package if name in modules],
        "own": [name for name, module in modules.items() if is_own(module)],
        "libraries": [name for name in modules if is_a_sound_library(name)],
    }


def is_a_sound_library(name: str) -> bool:
    """False for the project's own modules, and for what is left of a package whose import failed half way."""
    parts = name.split(".")
    packages = (".".join(parts[:length]) for length in range(1, len(parts)))
    return parts[0] not in request["own"] and all(package in sys.modules for package in packages)


def failures_alone(targets: list[str]) -> dict[str, Failure]:
    """Import each target in a process of its own."""
    failures: dict[str, Failure] = {}
    for target in targets:
        result = in_fork(import_in_turn, [target])
        failures.update(result["failures"] if result else {target: DIED})
    return failures


def suspected_failures() -> dict[str, Failure]:
    """Try all the targets quickly, and return the failures, which `confirmed` must then check.

    To save time, later forks start with the libraries that earlier ones needed, once all of
    `with_nothing_loaded` are done.
    """
    first = list(request["first"])
    rest = list(request["rest"])
    failures: dict[str, Failure] = {}
    while first:
        target = first.pop(0)
        result = in_fork(import_in_turn, [target])
        if result is None:
            failures[target] = DIED
            continue
        failures.update(result["failures"])
        if not result["failures"]:
            if target in request["first"]:
                # One that both imports a changed module and is loaded by it is on a cycle.
                first += [name for name in rest if name in result["own"]]
            first = [name for name in first if name not in result["with_package"]]
            rest = [name for name in rest if name not in result["own"]]
        if len(first) > 1 and first[0] not in request["with_nothing_loaded"]:
            preload(result["libraries"])
    return {**failures, **failures_together(rest)}


def failures_together(targets: list[str]) -> dict[str, Failure]:
    """Import the targets in one process, and go on in a new one after each failure."""
    failures: dict[str, Failure] = {}
    while targets:
        result = in_fork(import_in_turn, targets)
        if result is None:
            return {**failures, **failures_alone(targets)}
        failures.update(result["failures"])
        targets = result["left"]
        if len(targets) > 1:
            preload(result["libraries"])
    return failures


def preload(libraries: list[str]) -> None:
    for name in libraries:
        if name not in sys.modules and not name.endswith("__main__"):
            failure_of(importlib.import_module, name)


def confirmed(suspected: dict[str, Failure]) -> dict[str, Failure]:
    """Return the suspected failures that recur in a new process. Of those that are alike, only one is tried."""
    failures: dict[str, Failure] = {}
    for target, failure in suspected.items():
        if identity(failure) in map(identity, (DIED, *failures.values())):
            failures[target] = failure
        else:
            failures.update(failures_alone([target]))
    return failures


def identity(failure: Failure) -> object:
    return failure["message"], failure.get("path"), failure.get("line")


def stand_in_for_install(name: str, version: str) -> None:
    """Write the metadata that installing the project would, since its code may read its own version there."""
    folder = os.path.join(os.path.dirname(answer_file), "installed")
    metadata = os.path.join(folder, f"{name.replace('-', '_')}-{version}.dist-info")
    os.makedirs(metadata)
    with open(os.path.join(metadata, "METADATA"), "w") as file:
        file.write(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    sys.path.append(folder)


def main() -> dict[str, Failure]:
    if request["django"] and (failure := failure_of(django_setup.set_up, request["django"])):
        return {"django.setup()": failure}
    targets = request["first"] + request["rest"]
    suspected = in_fork(suspected_failures) if len(targets) > 1 else None
    return failures_alone(targets) if suspected is None else confirmed(suspected)


del sys.path[0]
request = json.load(sys.stdin)
root = os.getcwd()
answer_file = sys.argv.pop()
sys.meta_path.insert(0, RemovedModules())
if request["distribution"]:
    stand_in_for_install(*request["distribution"])
misses = Misses(root, __file__)
scripts.answer_and_exit(answer_file, main())
