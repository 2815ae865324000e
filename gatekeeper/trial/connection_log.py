"""Writes the connections that a trial's guard sees into the recorder's logs, among the events of the running test."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.runtime.site.gatekeeper_runtime.events import REFUSED, RUNNING_TESTS, Connection
from gatekeeper.system.user import User, acting_as
from gatekeeper.trial.unchecked import Unchecked

# A test that was refused something may wait for minutes, or for ever. These say after how many seconds to give up.
_WAIT_OFFLINE = 2.0  # little is lost, since it is then run online
_WAIT_ONLINE = 60.0
_WAIT_WHILE_RETRYING = 5.0
_WAIT_WHILE_RETRYING_A_KNOWN_ADDRESS = 0.3  # which has stopped another test already
_LEAST_RETRIES = 3
_PROGRESS = [f'["{kind.__name__}"'.encode() for kind in (events.Collected, events.Started, events.Ended)]


@dataclass
class _Log:
    path: Path
    logs_each_test: bool
    read: int = 0  # how many of its bytes we have seen
    times: dict[Connection, list[float]] = field(default_factory=dict)  # when each happened in the current test


@dataclass(eq=False)
class ConnectionLog:
    unchecked: Unchecked
    user: User | None
    is_offline: bool
    _open: dict[Path, _Log] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def begin(self, log: Path, logs_each_test: bool) -> None:
        self._open[log] = _Log(log, logs_each_test)

    def end(self, log: Path) -> None:
        self._open.pop(log, None)

    def tell(self, address: str, outcome: str) -> None:
        """The caller waits meanwhile, so the line comes after the start of its test and before the end."""
        event = Connection(address, outcome)
        for log in list(self._open.values()):
            with self._lock, contextlib.suppress(OSError):
                line = json.dumps([Connection.__name__, RUNNING_TESTS, *event]).encode() + b"\n"
                _catch_up(log)
                if event not in log.times:
                    with open(_opened(log.path), "ab", buffering=0) as file:
                        file.write(line)
                log.times.setdefault(event, []).append(time.monotonic())

    def is_stuck(self) -> bool:
        """Whether a test seems to be waiting for something that it was refused."""
        logs = [log for log in list(self._open.values()) if log.logs_each_test]
        if not any(log.times for log in logs):
            return False
        with self._lock, acting_as(self.user), contextlib.suppress(OSError):
            for log in logs:
                _catch_up(log)
            # A fork server's job has a log of its own, so one that shows progress speaks for the others.
            return all(any(self._has_waited(*each) for each in log.times.items()) for log in logs)
        return False

    def _has_waited(self, event: Connection, times: list[float]) -> bool:
        if event.outcome != REFUSED:
            return False
        is_known = event.address in self.unchecked.addresses
        longest_retry = _WAIT_WHILE_RETRYING_A_KNOWN_ADDRESS if is_known else _WAIT_WHILE_RETRYING
        keeps_retrying = len(times) >= _LEAST_RETRIES and times[-1] - times[0] > longest_retry
        return keeps_retrying or time.monotonic() - times[0] > (_WAIT_OFFLINE if self.is_offline else _WAIT_ONLINE)


def _catch_up(log: _Log) -> None:
    """Forget the connections of a test that has ended."""
    with open(_opened(log.path), "rb") as file:
        file.seek(log.read)
        news = file.read()
    log.read += len(news)
    if any(mark in news for mark in _PROGRESS):
        log.times.clear()


def _opened(path: Path) -> int:
    """The change's code owns the folder, and may have put a link or a pipe in the log's place."""
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
