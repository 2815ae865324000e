"""The launcher: the only module that starts processes. It also makes sure that they end."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

from gatekeeper.errors import GateError
from gatekeeper.system.cancellation import TICK, check_scope
from gatekeeper.system.user import User, acting_as

_RLIMIT_LOCKS = 10  # Linux stores this limit, and has not enforced it since 2.4


@dataclass(frozen=True)
class Completed:
    code: int  # negative for a signal
    stdout: bytes
    stderr: bytes
    seconds: float
    timed_out: bool = False
    flooded: bool = False  # ended for printing more than its cap

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).decode("utf-8", "replace").strip()


@dataclass(eq=False)
class Family:
    """The processes of one run and all their descendants, on Linux.

    Each carries a tag, as the value of an unused resource limit. Unlike a process group or an environment variable,
    a limit is still inherited by a daemon that starts its own session with an empty environment.
    """

    tag: int = field(default_factory=lambda: 2**32 + int.from_bytes(os.urandom(6)))
    started: bool = False

    def join(self) -> None:
        """Called in a new process."""
        with contextlib.suppress(ValueError, OSError):
            if sys.platform == "linux":
                resource.setrlimit(_RLIMIT_LOCKS, (self.tag, resource.getrlimit(_RLIMIT_LOCKS)[1]))

    def kill(self) -> None:
        killed: set[int] = set()
        while self.started and (found := self._members() - killed):  # again, for any that forked meanwhile
            killed |= found
            for pid in found:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def _members(self) -> set[int]:
        tagged, found = re.compile(rb"Max file locks +%d " % self.tag), []
        for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
            with contextlib.suppress(OSError):
                if name.isdigit() and tagged.search(Path("/proc", name, "limits").read_bytes()):
                    found.append(int(name))
        for pid in found:  # a Gatekeeper that a test started gives its own children another tag
            with contextlib.suppress(OSError):
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    found += {*map(int, children.read_text().split())}.difference(found)
        return set(found)


class Child(Protocol):
    """A process that we started, or had the warm process fork."""

    pid: int
    returncode: Any
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...

    def kill(self) -> None: ...


NewProcess = subprocess.Popen[bytes]
Start = Callable[..., contextlib.AbstractContextManager[Child]]  # takes the arguments of `start`
# Starts a command. The function, if there is one, is called in the new process before it runs that command.
Create = Callable[[Sequence[str | Path], Callable[[], None] | None], NewProcess]


class Sandbox(Protocol):
    def start(
        self, create: Create, args: Sequence[str | Path], user: User | None
    ) -> contextlib.AbstractContextManager[NewProcess]: ...


@dataclass(frozen=True)
class Limits:
    """What applies to a process that runs the change's code."""

    user: User | None = None
    family: Family | None = None
    sandbox: Sandbox | None = None


_NO_LIMITS = Limits()


@contextlib.contextmanager
def start(
    args: Sequence[str | Path], cwd: Path, env: Mapping[str, str] | None, limits: Limits = _NO_LIMITS, **popen: Any
) -> Iterator[Child]:
    """Start a process in a group of its own. The whole group is killed when the block ends."""
    check_scope()
    if limits.user:
        args, switch = limits.user.launch(args)
        popen |= switch
    popen.setdefault("stdin", subprocess.DEVNULL)

    def create(command: Sequence[str | Path], restrict: Callable[[], None] | None) -> NewProcess:
        steps: list[Callable[[], None]] = [restrict] if restrict else []
        if limits.family:
            limits.family.started = True
            steps.append(limits.family.join)
        if steps:
            popen["preexec_fn"] = lambda: [step() for step in steps]
        try:
            return _create_with_own_pipes(command, limits.user, cwd=cwd, env=env, start_new_session=True, **popen)
        except OSError as error:
            raise GateError(f"cannot start {command[0]}: {error.strerror}") from None
        except subprocess.SubprocessError:
            raise GateError(f"cannot start {command[0]}: the kernel refused to put it in the sandbox") from None

    box = limits.sandbox
    with box.start(create, args, limits.user) if box else contextlib.nullcontext(create(args, None)) as child, child:
        try:
            yield child
        finally:
            with contextlib.suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)


def _create_with_own_pipes(command: Sequence[str | Path], owner: User | None, **popen: Any) -> NewProcess:
    """Start a process whose output pipes belong to its user. Otherwise it could not open /dev/stdout or /dev/stderr."""
    piped = [stream for stream in ("stdout", "stderr") if owner and popen.get(stream) == subprocess.PIPE]
    with contextlib.ExitStack() as their_ends, contextlib.ExitStack() as our_ends:
        readers = {}
        for stream in piped:
            with acting_as(owner):
                ours, popen[stream] = os.pipe()
            their_ends.callback(os.close, popen[stream])
            readers[stream] = our_ends.enter_context(open(ours, "rb"))
        child: NewProcess = subprocess.Popen(command, **popen)
        our_ends.pop_all()  # the child's object closes them from now on
    vars(child).update(readers)
    return child


def run(
    args: Sequence[str | Path],
    cwd: Path,
    env: Mapping[str, str] | None = None,
    *,
    timeout: float = float("inf"),
    stdin: bytes = b"",
    limits: Limits = _NO_LIMITS,
    cap: float = 256 * 2**20,
    give_up: Callable[[], bool] = lambda: False,
    start: Start = start,
) -> Completed:
    """Run to the end, the time-out, `cap` bytes of output or until `give_up` says so, whichever is first."""
    began = time.monotonic()
    pipe = subprocess.PIPE
    with (
        start(args, cwd, env, limits, stdin=pipe if stdin else subprocess.DEVNULL, stdout=pipe, stderr=pipe) as child,
        selectors.DefaultSelector() as selector,
    ):
        assert child.stdout
        assert child.stderr
        out, err, unsent = bytearray(), bytearray(), memoryview(stdin)
        selector.register(child.stdout, selectors.EVENT_READ, out)
        selector.register(child.stderr, selectors.EVENT_READ, err)
        if child.stdin:
            os.set_blocking(child.stdin.fileno(), False)
            selector.register(child.stdin, selectors.EVENT_WRITE)
        timed_out = flooded = False
        while not (timed_out or flooded or give_up()):
            check_scope()
            ended = child.poll() is not None  # a grandchild may keep the pipes open for ever
            ready = selector.select((0 if ended else TICK) if selector.get_map() else 0.001)
            if ended and not ready:
                break
            for key, _ in ready:
                if key.data is None:
                    try:
                        unsent = unsent[os.write(key.fd, unsent[:65536]) :]
                    except BrokenPipeError:
                        unsent = unsent[:0]
                    if not unsent and child.stdin:
                        selector.unregister(child.stdin)
                        child.stdin.close()
                elif chunk := os.read(key.fd, 65536):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            timed_out = time.monotonic() - began > timeout
            flooded = len(out) + len(err) > cap
    return Completed(child.returncode, bytes(out), bytes(err), time.monotonic() - began, timed_out, flooded)
