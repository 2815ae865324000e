"""Time-outs and cancellation that take effect promptly, whatever the work is doing."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from gatekeeper.errors import GateError

T = TypeVar("T")
R = TypeVar("R")
TICK = 0.05  # seconds between two checks for cancellation
GRACE = 0.7  # seconds past a rung's time-out in which it may report that itself, with more detail
_TIME_TO_UNWIND = 0.25


class Cancelled(BaseException):
    """The result is no longer wanted. Not an Exception, so that no general handler swallows it."""


@dataclass(frozen=True)
class Scope:
    """The deadline and the cancel switch of one piece of work, and the threads that do it."""

    cancel: threading.Event = field(default_factory=threading.Event)
    deadline: float = float("inf")
    timeout_message: str = ""
    _threads: list[threading.Thread] = field(default_factory=list)

    def check(self) -> None:
        if time.monotonic() > self.deadline:
            raise GateError(self.timeout_message)
        if self.cancel.is_set():
            raise Cancelled

    def start(self, work: Callable[[], object], errors: list[BaseException] | None = None) -> threading.Thread:
        """Start `work` on a new thread within this scope. What it raises is added to `errors`."""

        def guarded() -> None:
            try:
                with within(self):
                    work()
            except BaseException as error:
                if errors is not None:
                    errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def run(self, work: Callable[[], object], threads: int = 1) -> None:
        """Run `work` on new threads and wait for them. Raises their first error, or the scope's own."""
        errors: list[BaseException] = []
        try:
            for thread in [self.start(work, errors) for _ in range(threads)]:
                while thread.is_alive():
                    self.check()
                    thread.join(TICK)
        except BaseException:
            self.stop()
            raise
        if errors:
            self.check()  # a thread that was interrupted does not know why
            raise errors[0]

    def stop(self) -> None:
        """Ask the threads to stop, then interrupt those that are busy computing, then stop waiting for them."""
        self.cancel.set()
        others = [thread for thread in self._threads if thread is not threading.current_thread()]
        for interrupt in (False, True):
            until = time.monotonic() + _TIME_TO_UNWIND
            for thread in others if interrupt else ():
                _interrupt(thread)
            for thread in others:
                thread.join(max(0, until - time.monotonic()))


def _interrupt(thread: threading.Thread) -> None:
    if thread.is_alive() and thread.ident:
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(Cancelled))


_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


@contextlib.contextmanager
def within(scope: Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def check_scope() -> None:
    if scope := _scope.get():
        scope.check()


def seconds_left() -> float:
    """Until the time-out of the rung that is running."""
    scope = _scope.get()
    return scope.deadline - GRACE - time.monotonic() if scope else float("inf")


def parallel(work: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> list[R]:
    """Apply `work` to each item, on threads that share the caller's scope. The results keep the items' order."""
    waiting = list(enumerate(items))[::-1]
    threads = min(workers or os.cpu_count() or 1, len(waiting))
    results: dict[int, R] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    number, item = waiting.pop()
                except IndexError:
                    return
                results[number] = work(item)
        finally:
            waiting.clear()  # after an error, the other threads start nothing new

    if threads > 1:
        (_scope.get() or Scope()).run(drain, threads)
    else:
        drain()
    return [results[number] for number in range(len(results))]


def finish(cleanup: Callable[[], None]) -> None:
    """Run a repeatable clean-up to its end, even if Ctrl-C is pressed meanwhile."""
    interrupted = False
    while True:
        try:
            cleanup()
            break
        except KeyboardInterrupt:
            interrupted = True
    if interrupted:
        raise KeyboardInterrupt
