"""Starts a process under a seccomp filter, and answers its paused calls for as long as it runs."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import queue
import select
import struct
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from gatekeeper.system.network import seccomp
from gatekeeper.system.network.guard import Guard
from gatekeeper.system.network.paused_call import PausedCall
from gatekeeper.system.user import User, acting_as

T = TypeVar("T")
# From linux/seccomp.h.
_RECEIVE, _SEND, _GO_ON = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")  # its id, the pid, flags, the call's number, its arch and place, arguments
_RESPONSE = struct.Struct("=QqiI")  # the id, the value to return, an error, flags


def without_connections(create: Callable[[], T]) -> T:
    """Call `create`, which starts a process, so that the process can connect to nothing."""

    def with_filter() -> T:
        seccomp.deny_connections()
        return create()

    return seccomp.in_own_thread(with_filter)


@contextlib.contextmanager
def supervised(create: Callable[[], T], guard: Guard, user: User | None) -> Iterator[T]:
    """Call `create`, which starts a process as `user`. After the block, or if we are killed, its paused calls fail."""
    with answering(guard, user) as take_listener:

        def with_filter() -> T:
            take_listener(seccomp.pause_connections())
            return create()

        yield seccomp.in_own_thread(with_filter)


@contextlib.contextmanager
def answering(guard: Guard, user: User | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes a filter's descriptor. Its paused calls are answered until the block ends."""
    listeners: queue.SimpleQueue[int | None] = queue.SimpleQueue()
    stopped, stop = os.pipe()

    def serve() -> None:
        if (listener := listeners.get()) is not None:
            # In a container, root may read another user's memory only as that user.
            with open(listener, "rb", buffering=0), acting_as(user):
                _serve(listener, stopped, guard)

    # Started before there is a filter, since a thread inherits its parent's and would then wait for itself.
    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield listeners.put
    finally:
        listeners.put(None)
        os.write(stop, b".")
        thread.join()
        os.close(stop)
        os.close(stopped)


def _serve(listener: int, stopped: int, guard: Guard) -> None:
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    waiting.register(stopped, select.POLLIN)
    while True:
        ready = dict(waiting.poll())
        if stopped in ready or ready[listener] & select.POLLHUP:
            return
        with contextlib.suppress(OSError):  # the caller was interrupted or killed in the meantime
            _answer_one(listener, guard)


def _answer_one(listener: int, guard: Guard) -> None:
    received = bytearray(_NOTIFICATION.size)
    fcntl.ioctl(listener, _RECEIVE, received)
    identity, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(received)
    try:
        result = guard.answer(PausedCall(pid, number, tuple(arguments)))
    except (OverflowError, ValueError):  # the call's arguments make no sense
        result = -errno.EINVAL
    value, error, flags = (0, 0, _GO_ON) if result is None else (max(result, 0), min(result, 0), 0)
    fcntl.ioctl(listener, _SEND, bytearray(_RESPONSE.pack(identity, value, error, flags)))
