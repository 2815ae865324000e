"""The fork server: collects the tests once, then forks a process for each job, before any fixture has started."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import json
import os
import select
import signal
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from . import events, recorder, unpatched
from .recorder import PLAN, ROOT
from .results_plugin import failure_kinds
from .selection import function_of

_MORE_MEMORY = 2 * 2**30
_LARGEST_FILE = 2**30


def work(items: dict[str, Any]) -> None:
    """Run the plan's one job in this process, or else serve the jobs that arrive through the plan's pipes."""
    if PLAN["job"]:
        _run(items, PLAN["job"])
        os._exit(0)  # as a fork does: pytest's report is not wanted
    functions: dict[str, list[types.FunctionType]] = {}
    for thing in gc.get_objects():
        if type(thing) is types.FunctionType and thing.__code__.co_filename.startswith(ROOT):
            functions.setdefault(os.path.normpath(thing.__code__.co_filename), []).append(thing)
    greeting = {"forks": can_fork(), "imported": list(recorder.project_modules()), "compiled": _compiled_names()}
    gc.freeze()
    with open(PLAN["pipes"][0], encoding="utf-8") as requests, open(PLAN["pipes"][1], "w", buffering=1) as replies:
        replies.write(json.dumps(greeting) + "\n")
        for line in requests:
            before = sum(os.times()[2:4])
            timed_out = _fork(items, json.loads(line), functions)
            replies.write(json.dumps({"timed_out": timed_out, "busy": sum(os.times()[2:4]) - before}) + "\n")


def run_alone(items: dict[str, Any], test: str, log: str) -> None:
    plain = dict.fromkeys(("limit_resources", "every_line", "tracebacks"), False)
    _run(items, {**plain, "tests": [test], "log": log, "patches": [], "stop_at": []})


def _compiled_names() -> list[str]:
    """What the project's own extension modules define. No mutant can reach that code."""
    packages = {namespace.get("__name__") for namespace in recorder.project_modules().values()}
    extensions = (namespace for file, namespace in recorder.imported_modules() if file.endswith(".so"))
    own = (namespace for namespace in extensions if str(namespace.get("__name__")).partition(".")[0] in packages)
    return [name for namespace in own for name in namespace if not name.startswith("__")]


def can_fork() -> bool:
    """A fork has none of its parent's other threads, so a test that waits for one would hang."""
    if not (hasattr(os, "fork") and os.path.isdir("/proc/self/task")) or threading.active_count() > 1:
        return False
    # Python does not know of threads that compiled code started. Some libraries, such as OpenBLAS, end theirs at a
    # fork and are safe, so count after one.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = unpatched.fork()
    if child == 0:
        os._exit(0)
    alone = len(os.listdir("/proc/self/task")) == 1
    os.kill(child, signal.SIGKILL)
    unpatched.waitpid(child, 0)
    return alone


def _fork(items: dict[str, Any], job: dict[str, Any], functions: dict[str, Any]) -> bool:
    """Run a job in a new process. Returns whether it timed out."""
    alive, held = os.pipe()
    child = unpatched.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            swap = job["swap"] and functools.partial(_swap, functions.get(job["swap"]["file"], []), **job["swap"])
            if swap and job["mutate_after_setup"]:
                _run(items, job, before_first_call=swap)
            elif not swap or swap():
                _run(items, job)
            else:
                recorder.start_job(job["log"], every_line=False)
                recorder.write(events.NeedsNewProcess())
        finally:
            os._exit(0)
    unpatched.close(held)
    deadline, ended = time.monotonic() + job["timeout"], False
    while not ended and (time.monotonic() < deadline or time.monotonic() < deadline + _seconds_queued(child)):
        closed = select.select([alive], [], [], 0.05)[0]  # at once when it ends, unless its own forks live on
        ended = unpatched.waitpid(child, os.WNOHANG)[0] != 0
        if os.path.exists(job["stop_file"]):  # Gatekeeper has seen that it waits for something that it was refused
            break
        if closed and not ended:
            time.sleep(0.001)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    if not ended:
        os.kill(child, signal.SIGKILL)
        unpatched.waitpid(child, 0)
    unpatched.close(alive)
    return not ended and not os.path.exists(job["stop_file"])


def _seconds_queued(pid: int) -> float:
    """How long a process has waited for a processor. That is not its fault, so a busy machine causes no time-out."""
    try:
        with open(f"/proc/{pid}/schedstat") as file:
            return int(file.read().split()[1]) / 1e9
    except (OSError, ValueError, IndexError):
        return 0


def _run(items: dict[str, Any], job: dict[str, Any], before_first_call: Callable[[], object] | None = None) -> None:
    if job["limit_resources"]:
        _limit_resources()
    for name in job["patches"]:
        importlib.import_module(f".{name}", __package__).start()
    recorder.start_job(job["log"], job["every_line"])
    chosen = list({id(item): item for name in job["tests"] for item in _named(items, name)}.values())
    if chosen and not job["tracebacks"]:
        chosen[0].config.option.tbstyle = "no"
    if chosen and before_first_call:
        chosen[0].config.pluginmanager.register(_BeforeFirstCall([before_first_call]))
    for item, following in zip(chosen, [*chosen[1:], None]):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if following and not failure_kinds.isdisjoint(job["stop_at"]):
            with contextlib.suppress(BaseException):
                item.session._setupstate.teardown_exact(None)
            break
    sys.settrace(None)
    recorder.write(events.Finished())


class _BeforeFirstCall:
    def __init__(self, steps: list[Callable[[], object]]) -> None:
        self.steps = steps

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        while self.steps:
            self.steps.pop()()


def _named(items: dict[str, Any], name: str) -> list[Any]:
    """The test with this id, or else the tests of this function or file."""
    if name in items:
        return [items[name]]
    group = function_of(name)
    related = (test for test in items if test.startswith(group))
    return [items[test] for test in related if group in (function_of(test), test.partition("::")[0])]


def _limit_resources() -> None:
    """Limit memory and file size. Where the platform has no such limits, the time-out still ends it."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
        with open("/proc/self/statm") as file:
            most = int(file.read().split()[5]) * resource.getpagesize() + _MORE_MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _swap(functions: list[types.FunctionType], file: str, text: str, first: int, last: int) -> bool:
    """Give the live functions defined on these lines the code in `text`. False if only a new import can."""
    if not first:
        _assign_anew(file, text)
        return True
    try:
        new: dict[tuple[str, int], list[types.CodeType]] = {}
        for code in _codes(compile(text, file, "exec", dont_inherit=True)):
            new.setdefault((code.co_name, code.co_firstlineno), []).append(code)
        live = [function for function in functions if first <= function.__code__.co_firstlineno <= last]
        for function in live:
            codes = new.get((function.__code__.co_name, function.__code__.co_firstlineno), [])
            if len(codes) == 1:
                function.__code__ = codes[0]
    except (SyntaxError, ValueError):
        return False
    return bool(live) or not functions


def _assign_anew(file: str, statement: str) -> None:
    """Run a module's assignment again, and hand its value to the modules that imported the name."""
    modules = recorder.project_modules()
    before = dict(namespace := modules.get(file[len(ROOT) :], {}))
    with contextlib.suppress(Exception):
        exec(statement, namespace)
    for name, old in before.items():
        for other in modules.values() if namespace[name] is not old else ():
            if other.get(name) is old:
                other[name] = namespace[name]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield inner
            yield from _codes(inner)
