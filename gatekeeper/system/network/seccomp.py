"""The seccomp filters for an experiment's sockets. A filter binds the calling thread, and all that it starts."""

from __future__ import annotations

import errno
import functools
import os
import re
import socket
import struct
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from gatekeeper.system.kernel import kernel

T = TypeVar("T")


@dataclass(frozen=True)
class Machine:
    """A processor's AUDIT_ARCH, and the numbers of its system calls."""

    arch: int
    seccomp: int
    socket: int
    socketpair: int
    bind: int
    listen: int
    connect: int
    sendto: int
    sendmsg: int
    sendmmsg: int


_MACHINES = {
    "x86_64": Machine(0xC000003E, 317, 41, 53, 49, 50, 42, 44, 46, 307),
    "aarch64": Machine(0xC00000B7, 277, 198, 199, 200, 201, 203, 206, 211, 269),
}
MSG_FASTOPEN = 0x20000000  # makes a send on a TCP socket connect it too
_IO_URING_SETUP = 425
_X32_CALL = 0x40000000
_AF_NETLINK = 16
_SOCKET_TYPE = 0xF  # the other bits of that argument are flags
_FIRST_KERNEL_TO_RESUME_A_CALL = (5, 5)

# From linux/filter.h and linux/seccomp.h.
_KEEP_SPECULATION, _NEW_LISTENER, _ONLY_KILL_INTERRUPTS = 1 << 2, 1 << 3, 1 << 5
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_ALLOW, _ASK_SUPERVISOR, _FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
_NUMBER, _ARCH = 0, 4  # offsets in struct seccomp_data
_ALL_BITS = 0xFFFFFFFF


@dataclass(frozen=True)
class _Equals:
    """A condition on 32 bits of a call's description."""

    offset: int
    value: int
    mask: int = _ALL_BITS
    negated: bool = False


_Rule = tuple[list[_Equals], int]  # if all the conditions hold, this is done with the call


class Filter(NamedTuple):
    """The arguments of `Kernel.install_filter`."""

    seccomp_call: int
    program: bytes
    choices_of_flags: list[int]


def machine() -> Machine:
    return _MACHINES[os.uname().machine]


@functools.cache
def can_filter() -> bool:
    is_known = sys.platform == "linux" and os.uname().machine in _MACHINES and sys.maxsize > 2**32
    return is_known and _works(deny_connections)


@functools.cache
def can_supervise() -> bool:
    """False also below another supervisor, since the kernel allows a process only one."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    is_recent = release >= _FIRST_KERNEL_TO_RESUME_A_CALL
    return can_filter() and is_recent and _works(lambda: os.close(pause_connections()))


def in_own_thread(work: Callable[[], T]) -> T:
    """A filter cannot be taken off again, so one is installed only in a thread that then ends."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


def pause_connections() -> int:
    """Make each call that may name an address wait for an answer. Returns the descriptor where they arrive."""
    return kernel().install_filter(*pausing_filter())


@functools.cache
def pausing_filter() -> Filter:
    calls = machine()
    paused = (calls.bind, calls.listen, calls.connect, calls.sendto, calls.sendmsg, calls.sendmmsg)
    rules = [
        *_only_plain_sockets(calls),
        (_sends_to_its_peer(calls), _ALLOW),
        *(([_call(number)], _ASK_SUPERVISOR) for number in paused),
    ]
    return _filter(rules, _NEW_LISTENER | _ONLY_KILL_INTERRUPTS, _NEW_LISTENER)  # the second flag came with Linux 5.19


def deny_connections() -> None:
    """For a kernel that cannot pause a call. A filter cannot read an address, so only socket pairs carry data."""
    calls, refuse = machine(), _FAIL_WITH | errno.EACCES
    not_a_stream = _argument(1, socket.SOCK_STREAM, _SOCKET_TYPE, negated=True)
    rules = [
        # Any other kind of socket can send to an address without connecting to it.
        ([_call(calls.socket), _argument(0, _AF_NETLINK, negated=True), not_a_stream], refuse),
        ([_call(calls.socketpair), not_a_stream], refuse),
        *_only_plain_sockets(calls),
        ([_call(calls.connect)], refuse),
        *(
            ([_call(number), _argument(flags, MSG_FASTOPEN, MSG_FASTOPEN)], refuse)
            for number, flags in ((calls.sendto, 3), (calls.sendmsg, 2), (calls.sendmmsg, 3))
        ),
    ]
    kernel().install_filter(*_filter(rules, 0))


def _only_plain_sockets(calls: Machine) -> list[_Rule]:
    """Close the other ways to a service. Each fails as on a kernel without it, so that programs fall back."""
    no_such_call, creates = _FAIL_WITH | errno.ENOSYS, _call(calls.socket)
    rules: list[_Rule] = [
        ([_Equals(_ARCH, calls.arch, negated=True)], no_such_call),  # 32-bit programs number their calls otherwise
        ([_Equals(_NUMBER, _X32_CALL, _X32_CALL)], no_such_call),
        ([_call(_IO_URING_SETUP)], no_such_call),  # what is submitted to a ring passes no filter
        ([creates, _argument(0, socket.AF_UNIX)], _ALLOW),
        ([creates, _argument(0, _AF_NETLINK)], _ALLOW),  # the C library lists the machine's addresses with it
    ]
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind, protocol in ((socket.SOCK_STREAM, socket.IPPROTO_TCP), (socket.SOCK_DGRAM, socket.IPPROTO_UDP)):
            asks_for = [creates, _argument(0, family), _argument(1, kind, _SOCKET_TYPE)]
            rules += [([*asks_for, _argument(2, number)], _ALLOW) for number in (0, protocol)]
    return [*rules, ([creates], _FAIL_WITH | errno.EPROTONOSUPPORT)]  # MPTCP, SCTP, raw sockets and the like


def _sends_to_its_peer(calls: Machine) -> list[_Equals]:
    """`send` is `sendto` with a null pointer for the address."""
    low = _argument(4, 0)
    return [_call(calls.sendto), low, _Equals(low.offset + 4, 0)]


def _call(number: int) -> _Equals:
    return _Equals(_NUMBER, number)


def _argument(position: int, value: int, mask: int = _ALL_BITS, negated: bool = False) -> _Equals:
    return _Equals(16 + 8 * position, value, mask, negated)


def _compile(rules: Iterable[_Rule]) -> list[tuple[int, int, int, int]]:
    """Classic BPF: each instruction is an operation, how far to jump if true and if false, and a number."""
    program = []
    for conditions, action in rules:
        for done, condition in enumerate(conditions, 1):
            to_next_rule = 3 * (len(conditions) - done) + 1
            jumps = (to_next_rule, 0) if condition.negated else (0, to_next_rule)
            program += [(_LOAD, 0, 0, condition.offset), (_AND, 0, 0, condition.mask)]
            program.append((_JUMP_IF_EQUAL, *jumps, condition.value))
        program.append((_RETURN, 0, 0, action))
    return [*program, (_RETURN, 0, 0, _ALLOW)]


def _filter(rules: Iterable[_Rule], *choices_of_flags: int) -> Filter:
    program = b"".join(struct.pack("=HBBI", *instruction) for instruction in _compile(rules))
    return Filter(machine().seccomp, program, [flags | _KEEP_SPECULATION for flags in choices_of_flags])


def _works(install: Callable[[], object]) -> bool:
    try:
        in_own_thread(install)
    except OSError:
        return False
    return True
