"""Our side of a warm process: it has that process fork, in place of starting a new one.

Each fork has a socket, on which three kinds of line come back: "started PID", "differs LIBRARY" and "exit CODE".
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from gatekeeper.system.cancellation import TICK, check_scope
from gatekeeper.system.network import seccomp, supervisor
from gatekeeper.system.sandbox import Sandbox, landlock_abi
from gatekeeper.system.user import User, acting_as

_STREAMS = ("stdin", "stdout", "stderr")
_MOST_SECONDS_TO_START = 10  # a fork takes a few milliseconds
_MOST_SECONDS_TO_PRELOAD = 60
_MOST_SECONDS_TO_END = 1  # once it has been killed


class NoFork(Exception):
    """The warm process has ended, or does not answer. Nothing was run."""


class ForkDiffered(Exception):
    """The fork stopped, since a new process might have imported a library otherwise. What it did shows nothing."""

    def __init__(self, fork: Fork, library: str) -> None:
        super().__init__(library)
        self.fork = fork
        self.library = library


@dataclass(frozen=True)
class Preloaded:
    refused: list[str] = field(default_factory=list)  # the modules that cannot be imported ahead of time
    is_ready: bool = False


def can_fork() -> bool:
    """Whether a fork can enter this machine's sandbox by itself. On other machines a program must start inside it."""
    return landlock_abi() >= 3 and seccomp.can_supervise()


class Fork:
    """A `process.Child` whose parent is the warm process."""

    def __init__(self, reply: socket.socket) -> None:
        self.pid = 0
        self.returncode: int | None = None
        self.stdin: IO[bytes] | None = None
        self.stdout: IO[bytes] | None = None
        self.stderr: IO[bytes] | None = None
        self._reply = reply
        self._differing: str | None = None

    def poll(self) -> int | None:
        """Raises ForkDiffered."""
        self._read(0)
        if self._differing is not None:
            raise ForkDiffered(self, self._differing)
        return self.returncode

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        self._read(_MOST_SECONDS_TO_END)

    def wait_until_started(self) -> list[int]:
        """Returns the descriptor of its seccomp filter, if it has one."""
        if not _is_readable(self._reply, _MOST_SECONDS_TO_START):
            raise NoFork
        lines, descriptors, _, _ = socket.recv_fds(self._reply, 4096, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        first, _, rest = lines.partition(b"\n")
        if not first.startswith(b"started "):
            raise NoFork
        self.pid = int(first.split()[1])  # the project's code has not run yet, so this can be trusted
        self._take(rest)
        return descriptors

    def _read(self, seconds: float) -> None:
        while self.returncode is None and _is_readable(self._reply, seconds):
            if lines := self._reply.recv(4096):
                self._take(lines)
            else:  # the warm process itself was killed
                self.returncode = -signal.SIGKILL

    def _take(self, lines: bytes) -> None:
        for line in lines.decode(errors="replace").splitlines():
            kind, _, value = line.partition(" ")
            if kind == "differs":
                self._differing = value
            elif kind == "exit" and value.removeprefix("-").isdecimal():
                self.returncode = int(value)


class WarmProcess:
    """Give `their_end` to the process: see `runtime/warm_process.py`. It ends when this is closed, or we are killed."""

    def __init__(self, user: User | None) -> None:
        self._control, self.their_end = socket.socketpair()
        self._user = user

    def close(self) -> None:
        self._control.close()
        self.their_end.close()

    def preload(self, **wanted: Sequence[str]) -> Preloaded:
        """Have the process import libraries, and wait until it has. This is done once, before any fork."""
        self.their_end.close()
        deadline = time.monotonic() + _MOST_SECONDS_TO_PRELOAD
        with contextlib.suppress(OSError, ValueError), self._control.makefile("rb") as answers:
            self._control.sendall(json.dumps(wanted).encode() + b"\n")
            while time.monotonic() < deadline:
                if _is_readable(self._control, TICK):
                    return Preloaded(**json.loads(answers.readline()))
                check_scope()
        return Preloaded()

    def start(
        self, args: Sequence[str | Path], cwd: Path, env: Mapping[str, str], box: Sandbox, **streams: Any
    ) -> contextlib.AbstractContextManager[Fork]:
        """As `process.start`, for a Python script and its arguments. Raises NoFork."""
        return self._fork({"args": list(map(str, args)), "cwd": str(cwd), "env": env, "control": None}, box, **streams)

    def start_another(self, other: WarmProcess, box: Sandbox) -> contextlib.AbstractContextManager[Fork]:
        """Make a fork of this warm process into the `other` one, which can then import more. Raises NoFork."""
        control = other.their_end.fileno()
        return self._fork({"control": control}, box, pass_fds=[control])

    @contextlib.contextmanager
    def _fork(
        self, request: dict[str, object], box: Sandbox, pass_fds: Sequence[int] = (), **streams: Any
    ) -> Iterator[Fork]:
        check_scope()
        with contextlib.ExitStack() as ours:
            reply, their_reply = socket.socketpair()
            fork = Fork(ours.enter_context(reply))
            with contextlib.ExitStack() as theirs:
                descriptors = [theirs.enter_context(their_reply).fileno()]
                descriptors += [self._stream(fork, name, streams.get(name), ours, theirs) for name in _STREAMS]
                descriptors += pass_fds
                if box.writable is not None:
                    descriptors.append(theirs.enter_context(box.ruleset()))
                call, program, flags = seccomp.pausing_filter()
                request |= {
                    "descriptors": [0, 1, 2, *pass_fds],
                    "has_ruleset": box.writable is not None,
                    "filter": box.guard and (call, program.hex(), flags),
                }
                try:
                    socket.send_fds(self._control, [b"."], descriptors)
                    theirs.close()
                    reply.sendall(json.dumps(request).encode() + b"\n")
                    listeners = fork.wait_until_started()
                except OSError:
                    raise NoFork from None
            if box.guard:
                ours.enter_context(supervisor.answering(box.guard, self._user))(*listeners)
            ours.callback(fork.end)
            yield fork

    def _stream(
        self, fork: Fork, name: str, wanted: Any, ours: contextlib.ExitStack, theirs: contextlib.ExitStack
    ) -> int:
        """Return the fork's descriptor for one of its streams. `wanted` is a file, PIPE, or else nothing."""
        if wanted is None or wanted == subprocess.DEVNULL:
            return theirs.enter_context(open(os.devnull, "r+b", buffering=0)).fileno()
        if wanted != subprocess.PIPE:
            return int(wanted.fileno())
        with acting_as(self._user):  # or it could not open /dev/stdout
            reader, writer = os.pipe()
        our_end, their_end, mode = (writer, reader, "wb") if name == "stdin" else (reader, writer, "rb")
        setattr(fork, name, ours.enter_context(open(our_end, mode, buffering=0)))  # noqa: SIM115
        theirs.callback(os.close, their_end)
        return their_end


def _is_readable(connection: socket.socket, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    return bool(waiting.poll(seconds * 1000))
