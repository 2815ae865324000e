"""Writes the connections that a trial's guard sees into the recorder's logs, among the events of the running test."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path

from gatekeeper.runtime.site.gatekeeper_runtime.events import REFUSED, RUNNING_TESTS, Connection
from gatekeeper.trial.unchecked import Unchecked

# A client may retry for minutes, or for ever. It is ended after this many refusals over this long, in one test.
_LEAST_RETRIES = 3
_LONGEST_WAIT = 5.0
_LONGEST_LATER_WAIT = 0.3  # for an address that has stopped another test already


@dataclass
class _Log:
    path: Path
    ends_retries: bool
    size: int = -1  # after our last line; any other size means that the tests have moved on
    times: dict[Connection, list[float]] = field(default_factory=dict)  # since they did


@dataclass(eq=False)
class ConnectionLog:
    unchecked: Unchecked
    _open: dict[Path, _Log] = field(default_factory=dict)

    def begin(self, log: Path, ends_retries: bool) -> None:
        self._open[log] = _Log(log, ends_retries)

    def end(self, log: Path) -> None:
        self._open.pop(log, None)

    def tell(self, address: str, outcome: str, pid: int) -> None:
        """The caller waits meanwhile, so the line comes after the start of its test and before the end."""
        event = Connection(address, outcome)
        longest = _LONGEST_LATER_WAIT if address in self.unchecked.addresses else _LONGEST_WAIT
        for log in list(self._open.values()):
            with contextlib.suppress(OSError):
                times = _append(log, event)
                has_waited = len(times) >= _LEAST_RETRIES and times[-1] - times[0] > longest
                if outcome == REFUSED and log.ends_retries and has_waited:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)


def _append(log: _Log, event: Connection) -> list[float]:
    """Write the event unless it is a repeat. Returns the times when it happened."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK  # the change's code owns the folder
    with open(os.open(log.path, flags, 0o600), "ab", buffering=0) as file:
        if os.fstat(file.fileno()).st_size != log.size:
            log.times.clear()
        if event not in log.times:
            file.write(json.dumps([Connection.__name__, RUNNING_TESTS, *event]).encode() + b"\n")
        log.size = os.fstat(file.fileno()).st_size
    log.times.setdefault(event, []).append(time.monotonic())
    return log.times[event]
