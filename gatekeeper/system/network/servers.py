"""Finds the sockets on this machine that would receive what is sent to an address. Each is given by its inode."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import sys
from collections.abc import Iterator
from itertools import takewhile

from gatekeeper.system.network.address import IP, Endpoint, parse_ip

_LISTENING = "0A"
_ACCEPTS_CONNECTIONS = "00010000"
_ANY_PORT = 9


@functools.lru_cache(maxsize=256)
def is_this_machine(ip: IP) -> bool:
    if ip.is_loopback or ip.is_unspecified:
        return True
    # Connecting a UDP socket sends nothing. It makes the kernel choose a source, which is `ip` only if that is ours.
    family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as unused:
        unused.connect((str(ip), _ANY_PORT))
        return parse_ip(unused.getsockname()[0]) == ip
    return False


def at_port(endpoint: Endpoint, protocol: str, pid: int) -> set[int]:
    """`endpoint` is on this machine, and `protocol` is TCP or UDP. `pid` is a process of the network to look in."""
    wanted, found = endpoint.ip, set()
    for table in (protocol.lower(), f"{protocol.lower()}6"):
        for _, local, _, state, _, _, _, _, _, inode, *_ in _rows(pid, table):
            if protocol == "TCP" and state != _LISTENING:
                break  # the listening sockets come first
            host, port = local.split(":")
            if int(port, 16) == endpoint.port and _serves(_ip_in_table(host), wanted):
                found.add(int(inode))
    return found


def at_unix_socket(name: str, pid: int) -> set[int]:
    """The table has each path as its server wrote it, so one that was relative is not found."""
    rows = ((row[6], " ".join(row[7:])) for row in _rows(pid, "unix"))
    return {int(inode) for inode, path in rows if name == (os.path.realpath(path) if path.startswith("/") else path)}


def listening() -> list[str]:
    """The TCP addresses and socket paths where any process listens, in the kernel's notation. Empty except on Linux."""
    tables = (takewhile(lambda row: row[3] == _LISTENING, _rows(os.getpid(), table)) for table in ("tcp", "tcp6"))
    paths = (" ".join(row[7:]) for row in _rows(os.getpid(), "unix") if row[3] == _ACCEPTS_CONNECTIONS)
    return sorted({*(row[1] for table in tables for row in table), *paths})


def _serves(bound: IP, wanted: IP) -> bool:
    """A socket that is bound to :: serves IPv4 too, and one that is bound to 0.0.0.0 serves nothing else."""
    return bound == wanted or (bound.is_unspecified and bound.version >= wanted.version)


def _rows(pid: int, table: str) -> Iterator[list[str]]:
    with (
        contextlib.suppress(FileNotFoundError),  # a kernel without IPv6
        open(f"/proc/{pid}/net/{table}", errors="surrogateescape") as file,
    ):
        next(file)  # the headings
        yield from map(str.split, file)


def _ip_in_table(text: str) -> IP:
    """It is written as 32-bit numbers in hexadecimal, each in the processor's byte order."""
    words = (int(text[at : at + 8], 16) for at in range(0, len(text), 8))
    return parse_ip(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
