"""The fork server: collects the tests once, then forks a process for each job, before any fixture has started."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import select
import signal
import sys
import threading
import time
import types
import warnings
from collections.abc import Iterator
from typing import Any

from . import tracing
from .plans import function_of

_MORE_MEMORY = 2 * 2**30
_LARGEST_FILE = 2**30


def work(items: dict[str, Any], plan: dict[str, Any]) -> None:
    if plan["job"]:
        _run(items, plan["job"], plan)
        os._exit(0)  # as a fork does: pytest's report is not wanted
    functions: dict[str, list[types.FunctionType]] = {}
    for thing in gc.get_objects():
        if type(thing) is types.FunctionType and thing.__code__.co_filename.startswith(plan["root"]):
            functions.setdefault(os.path.normpath(thing.__code__.co_filename), []).append(thing)
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    loaded = [os.path.relpath(str(file), plan["root"]) for file in files if str(file).startswith(plan["root"])]
    forks = _can_fork()
    gc.freeze()
    with open(plan["serve"][0], encoding="utf-8") as requests, open(plan["serve"][1], "w", buffering=1) as replies:
        replies.write(json.dumps({"forks": forks, "loaded": loaded, "compiled": _compiled_names(plan)}) + "\n")
        for line in requests:
            before = sum(os.times()[2:4])
            timed_out = _fork(items, json.loads(line), plan, functions)
            replies.write(json.dumps({"timed_out": timed_out, "busy": sum(os.times()[2:4]) - before}) + "\n")


def _compiled_names(plan: dict[str, Any]) -> list[str]:
    """What the project's own extension modules define. No mutant can reach that code."""
    names = []
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).endswith(".so"):
            top = sys.modules.get(name.partition(".")[0])
            if str(getattr(top, "__file__", "")).startswith(plan["root"]):
                names += [attribute for attribute in vars(module) if not attribute.startswith("__")]
    return names


def _can_fork() -> bool:
    """A fork has none of its parent's other threads, so a test that waits for one would hang."""
    if not (hasattr(os, "fork") and os.path.isdir("/proc/self/task")) or threading.active_count() > 1:
        return False
    # Python does not know of threads that compiled code started. Some libraries, such as OpenBLAS, end theirs at a
    # fork and are safe, so count after one.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = os.fork()
    if child == 0:
        os._exit(0)
    alone = len(os.listdir("/proc/self/task")) == 1
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return alone


def _fork(items: dict[str, Any], job: dict[str, Any], plan: dict[str, Any], functions: dict[str, Any]) -> bool:
    alive, held = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            if job["swap"] and job["after_setup"]:
                plan["after_setup"] = lambda: _swap(functions.get(job["swap"]["file"], []), **job["swap"])
                _run(items, job, plan)
            elif not job["swap"] or _swap(functions.get(job["swap"]["file"], []), **job["swap"]):
                _run(items, job, plan)
            else:
                tracing.append(job["log"], ["unswappable"])
        finally:
            os._exit(0)
    os.close(held)
    deadline, ended = time.monotonic() + job["timeout"], False
    while not ended and time.monotonic() < deadline:
        closed = select.select([alive], [], [], 0.05)[0]  # at once when it ends, unless its own forks live on
        ended = os.waitpid(child, os.WNOHANG)[0] != 0
        if closed and not ended:
            time.sleep(0.001)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    if not ended:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    os.close(alive)
    return not ended


def _run(items: dict[str, Any], job: dict[str, Any], plan: dict[str, Any]) -> None:
    if job["limited"]:
        _limit()
    plan["log"] = job["log"]
    tracing.switch(job["log"], job["trace"])
    named = [item for name in job["tests"] for item in _named(items, name)]
    chosen = list({id(item): item for item in named}.values())
    for item, following in zip(chosen, [*chosen[1:], None]):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if following and plan.get(job["until"]):
            with contextlib.suppress(BaseException):
                item.session._setupstate.teardown_exact(None)
            break
    sys.settrace(None)
    tracing.append(job["log"], ["finished"])


def _named(items: dict[str, Any], name: str) -> list[Any]:
    if name in items:
        return [items[name]]
    function = function_of(name)
    return [item for other, item in items.items() if other.startswith(function) and function_of(other) == function]


def _limit() -> None:
    """Limit a mutant's memory and file size. Where the platform has no such limits, the time-out still ends it."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
        with open("/proc/self/statm") as file:
            most = int(file.read().split()[5]) * resource.getpagesize() + _MORE_MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _swap(functions: list[types.FunctionType], file: str, text: str, first: int, last: int) -> bool:
    """Give the live functions defined on these lines the code in `text`. False if only a new import can."""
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


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield inner
            yield from _codes(inner)
