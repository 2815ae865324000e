"""A system call that a seccomp filter has paused, and what its arguments point to in the caller's memory."""

from __future__ import annotations

import os
import socket
import struct
from dataclasses import dataclass

from gatekeeper.system.network import seccomp
from gatekeeper.system.network.address import Address, Endpoint, parse_ip

_LONGEST_ADDRESS = 128  # struct sockaddr_storage
_MESSAGE_SIZE, _MOST_MESSAGES = 64, 1024  # struct mmsghdr, and how many of them the kernel takes in one call
_STREAMS = ("TCP", "UNIX-STREAM")


@dataclass(frozen=True)
class PausedCall:
    """Each method raises OSError if the caller has ended, or does not let us look."""

    pid: int
    number: int
    arguments: tuple[int, ...]

    @property
    def opens_a_server(self) -> bool:
        return self.number in (seccomp.machine().bind, seccomp.machine().listen)

    @property
    def length_to_send(self) -> int | None:
        """What `sendto` returns when it succeeds. None for any other call."""
        return self.arguments[2] if self.number == seccomp.machine().sendto else None

    def inode(self) -> int:
        """The number by which the kernel's tables list the call's socket."""
        return os.stat(self._socket).st_ino

    def protocol(self) -> str:
        """Such as TCP, UDP, UNIX or NETLINK."""
        return os.getxattr(self._socket, "system.sockprotoname").rstrip(b"\0").decode().removesuffix("v6")

    def addresses(self) -> list[Address]:
        """Those that the call would bind, connect or send to."""
        calls, arguments, protocol = seccomp.machine(), self.arguments, self.protocol()
        if protocol == "NETLINK" or self.number == calls.listen:
            return []
        if self.number in (calls.bind, calls.connect):
            places = [(arguments[1], arguments[2])]
        elif protocol in _STREAMS and not arguments[2 if self.number == calls.sendmsg else 3] & seccomp.MSG_FASTOPEN:
            return []  # the data goes to the peer that it has connected to
        elif self.number == calls.sendto:
            places = [(arguments[4], arguments[5])]
        else:
            messages = min(arguments[2], _MOST_MESSAGES) if self.number == calls.sendmmsg else 1
            starts = (arguments[1] + each * _MESSAGE_SIZE for each in range(messages))
            places = [struct.unpack("=QI", self._read(start, 12)) for start in starts]
        written = (self._read(start, min(size, _LONGEST_ADDRESS)) for start, size in places if start and size)
        return [address for data in written if (address := self._parse(data))]

    @property
    def _socket(self) -> str:
        return f"/proc/{self.pid}/fd/{self.arguments[0] & 0xFFFFFFFF}"

    def _read(self, start: int, size: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, start).ljust(size, b"\0")

    def _parse(self, data: bytes) -> Address | None:
        """Read a struct sockaddr. None if it names nothing."""
        data, length = data.ljust(_LONGEST_ADDRESS, b"\0"), len(data)
        (family,), port = struct.unpack_from("=H", data), int.from_bytes(data[2:4])
        if family == socket.AF_UNIX:
            return self._unix_socket(data[2:length])
        if family == socket.AF_INET6:
            return Endpoint(parse_ip(data[8:24]), port)
        if family == socket.AF_UNSPEC and self.number == seccomp.machine().connect:
            return None  # it disconnects the socket; in other calls the kernel reads it as AF_INET
        return Endpoint(parse_ip(data[4:8]), port)

    def _unix_socket(self, name: bytes) -> str | None:
        if not name:
            return None
        if name.startswith(b"\0"):
            return os.fsdecode(name.replace(b"\0", b"@"))
        path = os.fsdecode(name.partition(b"\0")[0]).replace("/proc/self/", f"/proc/{self.pid}/")
        return os.path.realpath(os.path.join(f"/proc/{self.pid}/cwd", path))
