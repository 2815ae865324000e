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
import time
from collections.abc import Callable
from typing import Any

import pytest

from . import events, recorder, unpatched
from .fork_safety import can_fork
from .live_code import LiveCode
from .recorder import PLAN
from .results_plugin import failure_kinds
from .selection import function_of
from .shared_files import SharedFiles

# A mutant may allocate or write without end. Both limits are judgements, far above what a test needs.
_MOST_ADDED_MEMORY = 2 * 2**30
_MOST_FILE_BYTES = 2**30
_POLL_SECONDS = 0.05  # between two looks at a job that is running
_POLL_SECONDS_AT_EXIT = 0.001  # and at one that is about to end


def work(items: dict[str, Any], config: pytest.Config) -> None:
    """Run the plan's one job in this process, or else serve the jobs that arrive through the plan's pipes.

    `items` are pytest's collected tests, by id.
    """
    if PLAN["job"]:
        _run(items, PLAN["job"])
        os._exit(0)  # as a fork does: pytest's report is not wanted
    live_code = LiveCode()
    files = shared_files_if_forkable(config)
    greeting = {"forks": bool(files), "imported": list(recorder.project_modules()), "compiled": _compiled_names()}
    gc.freeze()  # or each fork would copy the memory that the collector touches
    request_pipe, reply_pipe = PLAN["pipes"]
    with open(request_pipe, encoding="utf-8") as requests, open(reply_pipe, "w", buffering=1) as replies:
        replies.write(json.dumps(greeting) + "\n")
        for line in requests:
            before = _processor_seconds_of_children()
            timed_out = _run_in_fork(items, json.loads(line), live_code)
            busy = _processor_seconds_of_children() - before
            reply = {"timed_out": timed_out, "busy": busy, "forks": bool(files and files.rewind())}
            replies.write(json.dumps(reply) + "\n")


def shared_files_if_forkable(config: pytest.Config) -> SharedFiles | None:
    """None if a fork of this process could not do what a new process would."""
    files = SharedFiles(config) if can_fork() else None
    return None if files is None or files.has_connection else files


def _processor_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def run_alone(items: dict[str, Any], test: str, log: str) -> None:
    """Run one test in this process, with no mutant and no tracing."""
    plain = dict.fromkeys(("limit_resources", "every_line", "tracebacks"), False)
    _run(items, {**plain, "tests": [test], "log": log, "patches": [], "stop_at": [], "leftovers": []})


def _compiled_names() -> list[str]:
    """What the project's own extension modules define. No mutant can reach that code."""
    packages = {namespace.get("__name__") for namespace in recorder.project_modules().values()}
    extensions = (namespace for file, namespace in recorder.imported_modules() if file.endswith(".so"))
    own = (namespace for namespace in extensions if str(namespace.get("__name__")).partition(".")[0] in packages)
    return [name for namespace in own for name in namespace if not name.startswith("__")]


def _run_in_fork(items: dict[str, Any], job: dict[str, Any], live_code: LiveCode) -> bool:
    """Run a job in a new process, and leave nothing of it running. Returns whether it timed out."""
    closes_at_exit, held_by_child = os.pipe()
    child = unpatched.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            _mutate_and_run(items, job, live_code)
        finally:
            os._exit(0)
    unpatched.close(held_by_child)
    has_ended = _wait_for(child, closes_at_exit, job)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    if not has_ended:
        os.kill(child, signal.SIGKILL)
        unpatched.waitpid(child, 0)
    unpatched.close(closes_at_exit)
    return not has_ended and not os.path.exists(job["stop_file"])


def _mutate_and_run(items: dict[str, Any], job: dict[str, Any], live_code: LiveCode) -> None:
    """Put the job's mutant into the imported code and run the job, or log that this takes a new process."""
    if not job["swap"]:
        _run(items, job)
    elif job["mutate_after_setup"]:
        _run(items, job, before_first_call=functools.partial(live_code.swap, **job["swap"]))
    elif live_code.swap(**job["swap"]):
        _run(items, job)
    else:
        recorder.start_job(job["log"], every_line=False)
        recorder.write(events.NeedsNewProcess())


def _wait_for(child: int, closes_at_exit: int, job: dict[str, Any]) -> bool:
    """Returns whether the child ended by itself, before its time ran out or Gatekeeper asked to stop it."""
    deadline = time.monotonic() + job["timeout"]
    while time.monotonic() < deadline or time.monotonic() < deadline + _seconds_queued(child):
        # This returns at once when the child ends, unless its own forks live on.
        is_closed = select.select([closes_at_exit], [], [], _POLL_SECONDS)[0]
        if unpatched.waitpid(child, os.WNOHANG)[0] != 0:
            return True
        if os.path.exists(job["stop_file"]):  # Gatekeeper has seen that it waits for something that it was refused
            break
        if is_closed:
            time.sleep(_POLL_SECONDS_AT_EXIT)
    return False


def _seconds_queued(pid: int) -> float:
    """How long a process has waited for a processor. That is not its fault, so a busy machine causes no time-out."""
    try:
        with open(f"/proc/{pid}/schedstat") as file:
            nanoseconds = int(file.read().split()[1])
        return nanoseconds / 1e9
    except (OSError, ValueError, IndexError):
        return 0


def _run(items: dict[str, Any], job: dict[str, Any], before_first_call: Callable[[], object] | None = None) -> None:
    _remove(job["leftovers"])
    if job["limit_resources"]:
        _limit_resources()
    for name in job["patches"]:
        importlib.import_module(f".{name}", __package__).start()
    recorder.start_job(job["log"], job["every_line"])
    chosen = list({id(item): item for name in job["tests"] for item in _items_named(items, name)}.values())
    if chosen and not job["tracebacks"]:
        chosen[0].config.option.tbstyle = "no"
    if chosen and before_first_call:
        chosen[0].config.pluginmanager.register(_BeforeFirstCall(before_first_call))
    _run_in_turn(chosen, job["stop_at"])
    sys.settrace(None)
    recorder.write(events.Finished())


def _remove(leftovers: list[str]) -> None:
    """Remove these files of the copy, and these folders if they are then empty. Here the sandbox limits the harm."""
    for name in sorted(leftovers, reverse=True):
        path = os.path.join(os.environ["GATEKEEPER_COPY"], name)
        with contextlib.suppress(OSError):
            if os.path.isdir(path) and not os.path.islink(path):
                os.rmdir(path)
            else:
                os.unlink(path)


def _run_in_turn(items: list[Any], stop_at: list[str]) -> None:
    """Stop early once a test has failed in one of the ways that `stop_at` lists."""
    for item, following in zip(items, [*items[1:], None]):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        if following and not failure_kinds.isdisjoint(stop_at):
            with contextlib.suppress(BaseException):
                item.session._setupstate.teardown_exact(None)  # the fixtures that were kept for the next test
            return


class _BeforeFirstCall:
    """A pytest plugin that does something once, between the first test's set-up and its body."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action
        self._is_done = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if not self._is_done:
            self._is_done = True
            self._action()


def _items_named(items: dict[str, Any], name: str) -> list[Any]:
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

        resource.setrlimit(resource.RLIMIT_FSIZE, (_MOST_FILE_BYTES, _MOST_FILE_BYTES))
        with open("/proc/self/statm") as file:
            data_pages = int(file.read().split()[5])
        most_bytes = data_pages * resource.getpagesize() + _MOST_ADDED_MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
