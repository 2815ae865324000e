"""The warm process's loop: it forks for each request, and reports how that fork ended.

A request is one byte on the control socket, with descriptors: first a socket for that fork alone, then its streams. On
its own socket the fork reads what to do, as a line of JSON. The answers there are lines too: see `system/forking.py`.
"""

from __future__ import annotations

import _thread
import contextlib
import fcntl
import gc
import json
import os
import select
import signal
import socket
import sys
from typing import Any, NoReturn

from .. import startup
from ..confinement import Kernel
from ..fork_safety import can_fork
from . import SET_BY_PYTHON, preloading, script
from .hiding import HiddenLibraries

_MOST_DESCRIPTORS = 16
_GAVE_UP = 125  # the exit code of a fork whose work a new process is to do
_kernel = Kernel()


def serve(control_descriptor: int) -> NoReturn:
    """Import what Gatekeeper asks for, and then run the script of each request in a fork."""
    control = socket.socket(fileno=control_descriptor)
    _preload(control)
    hidden = HiddenLibraries()
    compile("", "", "exec")  # the first call sets the compiler up
    gc.freeze()  # or each fork would copy the memory that the collector touches
    descriptors = _fork_for_each_request(control)  # from here on, this is a fork
    reply = socket.socket(fileno=descriptors.pop(0))
    request = _receive(reply)
    os.setsid()
    _enter_sandbox(request, descriptors.pop() if request["has_ruleset"] else None, reply)
    reply_descriptor = _renumber(descriptors, request["descriptors"], kept=reply.detach())
    if request["control"]:  # it is to be a warm process itself, with more libraries
        os.close(reply_descriptor)
        serve(request["control"])
    os.chdir(request["cwd"])
    _set_environment(request["env"])
    own_socket = os.fstat(reply_descriptor)

    def give_up(library: str) -> NoReturn:
        with contextlib.suppress(OSError):
            if os.path.samestat(own_socket, os.fstat(reply_descriptor)):  # a test may have closed it
                os.write(reply_descriptor, f"differs {library}\n".encode())
        os._exit(_GAVE_UP)

    hidden.hide(give_up)
    startup.join_trial()
    script.run(request["args"], _kernel.exit)


def _preload(control: socket.socket) -> None:
    """Import the libraries that Gatekeeper names, and tell it how that went. If it went badly, end the process."""
    wanted = _receive(control)
    path, open_files = list(sys.path), _open_files()
    gc.disable()  # imports make many objects, and little garbage
    sys.path += wanted["more_path"]
    refused, is_fit = preloading.preload(wanted["modules"], wanted["left_out"], wanted["varying"])
    sys.path[:] = path
    if refused:
        gc.collect()  # or the classes of a module that failed would still be listed as subclasses
    gc.enable()
    is_safe = can_fork() and _open_files() == open_files  # or all forks would share that file
    sys.stdout.flush()
    sys.stderr.flush()
    greeting = {"refused": refused, "is_ready": is_fit and is_safe}
    control.sendall(json.dumps(greeting).encode() + b"\n")
    if not greeting["is_ready"]:
        os._exit(0)


def _open_files() -> int:
    return len(os.listdir("/proc/self/fd"))


def _receive(connection: socket.socket) -> dict[str, Any]:
    with connection.makefile("rb") as lines:
        message: dict[str, Any] = json.loads(lines.readline())
    return message


def _fork_for_each_request(control: socket.socket) -> list[int]:
    """Returns, in each fork, the descriptors that came with its request. The process itself ends with Gatekeeper."""
    child_ended, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    usual_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
    waiting = select.poll()
    waiting.register(control, select.POLLIN)
    waiting.register(child_ended, select.POLLIN)
    replies: dict[int, int] = {}  # each running fork's socket, by its process id
    while True:
        if child_ended in dict(waiting.poll()):
            os.read(child_ended, 4096)
            _report_exits(replies)
            continue
        _, descriptors, _, _ = socket.recv_fds(control, 1, _MOST_DESCRIPTORS)
        if not descriptors:
            os._exit(0)
        if child := os.fork():
            replies[child] = descriptors.pop(0)
            for descriptor in descriptors:
                os.close(descriptor)
            continue
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, usual_handler)
        for descriptor in (control.detach(), child_ended, wake_up, *replies.values()):
            os.close(descriptor)
        return descriptors


def _report_exits(replies: dict[int, int]) -> None:
    while replies and (ended := os.waitpid(-1, os.WNOHANG))[0]:
        reply = replies.pop(ended[0])
        with contextlib.suppress(OSError):  # Gatekeeper has stopped listening
            os.write(reply, f"exit {os.waitstatus_to_exitcode(ended[1])}\n".encode())
        os.close(reply)


def _enter_sandbox(request: dict[str, Any], ruleset: int | None, reply: socket.socket) -> None:
    """Then tell Gatekeeper that the fork has started, and hand over the descriptor where its paused calls arrive."""
    started = f"started {os.getpid()}\n".encode()
    if ruleset is not None:
        _kernel.restrict_files(ruleset)
        os.close(ruleset)
    if not request["filter"]:
        reply.sendall(started)
        return
    # The filter pauses the very call that would hand it over, so a thread that it does not bind makes that call.
    listeners: list[int] = []
    has_filter, has_sent = _thread.allocate_lock(), _thread.allocate_lock()
    has_filter.acquire()
    has_sent.acquire()

    def send() -> None:
        try:
            with has_filter:
                socket.send_fds(reply, [started], listeners)
        except OSError:  # Gatekeeper has stopped waiting, and starts a new process
            os._exit(_GAVE_UP)
        has_sent.release()

    _thread.start_new_thread(send, ())
    call, program, flags = request["filter"]
    listeners.append(_kernel.install_filter(call, bytes.fromhex(program), flags))
    has_filter.release()
    has_sent.acquire()
    os.close(listeners[0])  # or the experiment could answer its own calls
    while len(os.listdir("/proc/self/task")) > 1:
        os.sched_yield()


def _renumber(descriptors: list[int], numbers: list[int], kept: int) -> int:
    """Give each descriptor its number. Returns a new one for `kept`, which no program that the fork starts will get."""
    above = max(*descriptors, *numbers, kept) + 1
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, above) for descriptor in (*descriptors, kept)]
    for descriptor in (*descriptors, kept):
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers):
        os.dup2(descriptor, number)
        os.close(descriptor)
    return moved[-1]


def _set_environment(env: dict[str, str]) -> None:
    for name in os.environ.keys() - env.keys() - {SET_BY_PYTHON}:
        del os.environ[name]
    os.environ.update({name: value for name, value in env.items() if os.environ.get(name) != value})
