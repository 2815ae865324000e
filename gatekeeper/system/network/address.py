"""The addresses that a socket can be connected to."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

IP = IPv4Address | IPv6Address


@dataclass(frozen=True)
class Endpoint:
    """A TCP or UDP port of a host."""

    ip: IP
    port: int

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if self.ip.version == 6 else f"{self.ip}:{self.port}"


# A string is a Unix socket: its absolute path, or "@" and its name in Linux's abstract namespace.
Address = Endpoint | str


def parse_ip(written: str | bytes) -> IP:
    """An IPv4 address has one form here, though an IPv6 socket writes it as ::ffff:1.2.3.4."""
    ip = ip_address(written.partition("%")[0] if isinstance(written, str) else written)
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip
