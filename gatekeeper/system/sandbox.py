"""The sandbox for experiments: Landlock and seccomp on Linux, and `sandbox-exec` on macOS."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from gatekeeper.errors import GateError
from gatekeeper.system import process
from gatekeeper.system.kernel import kernel
from gatekeeper.system.network import seccomp, supervisor
from gatekeeper.system.network.guard import Guard
from gatekeeper.system.user import User

# What ordinary programs write to without harming anyone: null devices, terminals, multiprocessing's locks.
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"

# From linux/landlock.h. Each right is listed with the version of the kernel's interface (ABI) that introduced it.
_CREATE_RULESET, _ADD_RULE = 444, 445
_ASK_VERSION = _RULE_PATH_BENEATH = 1
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_EXECUTE, _READ_FILE, _READ_FOLDER = 1 << 0, 1 << 2, 1 << 3
_WRITING = ((1, _WRITE_FILE | _REMOVE_AND_MAKE), (2, _MOVE), (3, _TRUNCATE))
_SIGNALS = ((6, 0b10),)

_SIGNAL_GAP = "signal your other processes"
# What an experiment can still do below each ABI.
_GAPS = (
    (1, "write to any file by its absolute path, through compiled code or a program other than Python"),
    (3, "truncate any file"),
    (6, _SIGNAL_GAP),
)


class NetworkControl(Enum):
    """What this machine can do about an experiment's connections."""

    BY_ADDRESS = "each connection is allowed or refused by its address"
    MACOS = "only the disposable ports and sockets of this machine are allowed, and not an experiment's own ports"
    ALL_REFUSED = "every connection is refused, even to a disposable service or to an experiment's own server"
    NONE = "the kernel cannot refuse a connection, so a test is stopped at any socket, program or compiled library"


@dataclass(frozen=True)
class Sandbox:
    writable: tuple[Path, ...] | None  # None: any file, for a run whose connections are only watched
    guard: Guard | None  # of its connections; None leaves the network open
    programs: tuple[Path, ...] | None = None  # the only files that may be executed; None: any
    hidden: tuple[Path, ...] = ()  # folders that may not be read, but for what is `readable` or `writable` in them
    readable: tuple[Path, ...] = ()

    @contextlib.contextmanager
    def start(
        self, create: process.Create, args: Sequence[str | Path], user: User | None
    ) -> Iterator[process.NewProcess]:
        """Yield the process that `create` starts. Its connections are answered until the block ends."""
        with contextlib.ExitStack() as stack:
            restrict = None
            if self.writable is not None and landlock_abi():
                restrict = functools.partial(_restrict_self, stack.enter_context(self.ruleset()), bool(self.hidden))
            elif self.writable is not None and has_sandbox_exec():
                args = (_SANDBOX_EXEC, "-p", self.macos_profile(), *args)
            create_restricted = functools.partial(create, args, restrict)
            if self.guard and network_control() is NetworkControl.BY_ADDRESS:
                yield stack.enter_context(supervisor.supervised(create_restricted, self.guard, user))
            elif self.guard and network_control() is NetworkControl.ALL_REFUSED:
                yield supervisor.without_connections(create_restricted)
            else:
                yield create_restricted()

    def macos_profile(self) -> str:
        paths = [*(os.path.realpath(path) for path in self.writable or ()), "/dev"]
        places = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in paths)
        rules = ["(version 1)", "(allow default)", "(deny file-write*)", f"(allow file-write* {places})"]
        rules += ["(deny signal)", "(allow signal (target same-sandbox))"]
        for verb, group in (("deny", self.hidden), ("allow", self._exceptions)) if self.hidden else ():
            quoted = (json.dumps(os.path.realpath(path), ensure_ascii=False) for path in group)
            rules += [f"({verb} file-read-data (subpath {path}))" for path in quoted]
        if self.programs is not None:
            files = (json.dumps(os.path.realpath(path), ensure_ascii=False) for path in self.programs)
            rules += ["(deny process-exec)", *(f"(allow process-exec (literal {file}))" for file in files)]
        return "\n".join([*rules, *(_macos_network_rules(self.guard) if self.guard else ())])

    @contextlib.contextmanager
    def ruleset(self) -> Iterator[int]:
        """Yield the descriptor of a Landlock ruleset that allows what this sandbox does with files."""
        files, network, scopes = _supported(_WRITING), 0, _supported(_SIGNALS)
        programs = [*map(str, self.programs or ())]
        reading = (_READ_FILE | _READ_FOLDER) * bool(self.hidden)
        attributes = struct.pack("=QQQ", files | reading | _EXECUTE * (self.programs is not None), network, scopes)
        rules = [(path, files | reading) for path in (*map(str, self.writable or ()), *DEVICES)]
        rules += [(path, _EXECUTE) for path in programs]
        if self.hidden:
            visible = _all_but({path.resolve() for path in self.hidden}, Path("/"))
            rules += [(str(path), reading) for path in (*visible, *self._exceptions)]
        ruleset = _call(_CREATE_RULESET, attributes, len(attributes), 0)
        try:
            for path, rights in rules:
                try:
                    place = os.open(path, os.O_PATH)
                except OSError:
                    continue
                try:
                    if not os.path.isdir(path):
                        rights &= _WRITE_FILE | _TRUNCATE | _EXECUTE | _READ_FILE
                    _call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
                finally:
                    os.close(place)
            yield ruleset
        finally:
            os.close(ruleset)

    @property
    def _exceptions(self) -> list[Path]:
        """What may be read in the hidden folders. A path that holds a whole one of them would undo the hiding."""
        hidden = [path.resolve() for path in self.hidden]
        readable = (path for path in self.readable if not any(each.is_relative_to(path.resolve()) for each in hidden))
        return [*readable, *(self.writable or ())]


def _macos_network_rules(guard: Guard) -> Iterator[str]:
    """A profile can name no host but this one, and cannot tell an experiment's own port from another program's."""
    yield "(deny network*)"
    for folder in guard.own_folders:
        yield f"(allow network* (subpath {json.dumps(os.path.realpath(folder), ensure_ascii=False)}))"
    for path in guard.disposable.sockets:
        yield f"(allow network-outbound (literal {json.dumps(path, ensure_ascii=False)}))"
    for port in sorted({endpoint.port for endpoint in guard.disposable.endpoints if endpoint.ip.is_loopback}):
        yield f'(allow network-outbound (remote ip "localhost:{port}"))'
    if guard.disposable.hosted_runner:
        yield '(allow network-outbound (remote ip "localhost:*"))'
        yield '(allow network-bind network-inbound (local ip "localhost:*"))'


def _all_but(hidden: set[Path], folder: Path) -> Iterator[Path]:
    """Paths that cover `folder` except what is hidden. Landlock can only allow, and a rule covers a whole folder."""
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if path not in hidden and not path.is_symlink():
                yield from _all_but(hidden, path) if any(path in each.parents for each in hidden) else [path]


@functools.cache
def landlock_abi() -> int:
    """The version of the kernel's Landlock interface; 0 if it has none."""
    try:
        return kernel().call(_CREATE_RULESET, 0, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


@functools.cache
def has_sandbox_exec() -> bool:
    if not os.path.exists(_SANDBOX_EXEC):
        return False
    # It refuses to start inside another sandbox, such as a coding agent's.
    profile = Sandbox((), Guard()).macos_profile()
    return process.run([_SANDBOX_EXEC, "-p", profile, "/usr/bin/true"], Path("/"), timeout=10).code == 0


def protects_files() -> bool:
    return landlock_abi() >= 3 or has_sandbox_exec()


def network_control() -> NetworkControl:
    if seccomp.can_supervise():
        return NetworkControl.BY_ADDRESS
    if seccomp.can_filter():
        return NetworkControl.ALL_REFUSED
    return NetworkControl.MACOS if has_sandbox_exec() else NetworkControl.NONE


def sees_every_connection() -> bool:
    """If not, a refusal to compiled code shows only in a message, or not at all."""
    return network_control() is NetworkControl.BY_ADDRESS


def can_seal() -> bool:
    """Whether untrusted code can be kept from both private files and the network."""
    return protects_files() and network_control() is not NetworkControl.NONE


def gaps() -> tuple[str, ...]:
    """What an experiment can do on this machine that a full sandbox would deny."""
    missing = [] if has_sandbox_exec() else [gap for abi, gap in _GAPS if landlock_abi() < abi]
    return (*missing, "use the network") if network_control() is NetworkControl.NONE else tuple(missing)


def isolates() -> bool:
    """Whether two offline experiments can share no file and no service."""
    return set(gaps()) <= {_SIGNAL_GAP}


def _supported(rights: Sequence[tuple[int, int]]) -> int:
    return sum(bits for abi, bits in rights if landlock_abi() >= abi)


def _restrict_self(ruleset: int, hides_secrets: bool) -> None:
    # With either of these, root reads any process's environment in /proc, whatever Landlock says.
    for capability in (_CAP_SYS_ADMIN, _CAP_PERFMON) if hides_secrets else ():
        kernel().drop_capability(capability)
    kernel().restrict_files(ruleset)


def _call(number: int, *args: int | bytes) -> int:
    try:
        return kernel().call(number, *args)
    except OSError as error:
        raise GateError(f"cannot set up the sandbox for an experiment: {error.strerror}") from None
