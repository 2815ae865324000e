"""Try to import modules, and names in them: import_targets.py ANSWER_FILE, with the request as JSON on standard input.

A target is "module" or "module:attribute". Each of `first` is imported first thing in a process, where an import cycle
shows. The answer has an entry for each target that failed.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import signal
import sys
import traceback
from typing import Any, Callable

COPY = os.environ["GATEKEEPER_COPY"] + os.sep
SECONDS = 30  # for one target
DIED = {"kinds": ["SystemExit"], "message": f"the process ended, or was not done in {SECONDS} s"}


class Removed:
    """Keeps an installed copy of the project from filling in for a module that this side lacks."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in request["removed"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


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
    if attribute.isidentifier():
        exec(compile(f"from {module} import {attribute}", __file__, "exec"), {})
    else:
        functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))


def failure_of(work: Callable[..., object], *args: Any) -> dict[str, Any] | None:
    signal.alarm(SECONDS)
    try:
        work(*args)
        return None
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        shown = [frame for frame in frames if "importlib" not in frame.filename and frame.filename != __file__]
        own = [frame for frame in shown if frame.filename.startswith(COPY)]
        return {
            "kinds": [kind.__name__ for kind in type(error).__mro__],
            "message": str(error),
            "module": error.name or "" if isinstance(error, ImportError) else "",
            "path": os.path.relpath(own[-1].filename, root) if own else "",
            "line": own[-1].lineno if own else 0,
            "statement": own[-1].line or "" if own else "",
            "in_library": bool(shown) and not shown[-1].filename.startswith(COPY),
            "traceback": "".join(traceback.format_list(shown) + traceback.format_exception_only(type(error), error)),
        }
    finally:
        signal.alarm(0)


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


def main() -> dict[str, Any]:
    sys.meta_path.insert(0, Removed())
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
    confirmed = [DIED["message"]]
    for target, failure in suspects.items():
        if failure["message"] not in confirmed:
            failure = alone(target)
        if failure:
            failures[target] = failure
            confirmed.append(failure["message"])
    return failures


del sys.path[0]
request, root, answer_file = json.load(sys.stdin), os.getcwd(), sys.argv.pop()
answer = json.dumps(main())
with open(answer_file, "w") as out:
    out.write(answer)
os._exit(0)  # the project may have started threads
