"""The services that experiments may reach on this machine, since nothing in them needs to be kept."""

from __future__ import annotations

import os
import re
import socket
import sys
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network
from pathlib import Path

from gatekeeper.errors import UsageError
from gatekeeper.system.network.address import Address, Endpoint, parse_ip

_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>\w[\w.-]*)):(?P<port>[0-9]{1,5})", re.ASCII)
_HIGHEST_PORT = 65535
_DOCKER_BRIDGES = ("br-", "docker0")


@dataclass(frozen=True)
class Disposable:
    ports: tuple[tuple[str, int], ...] = ()  # each with its host, as the user wrote it
    sockets: tuple[str, ...] = ()
    hosted_runner: bool = False  # the machine is thrown away after the job, and its service containers with it

    @classmethod
    def of(cls, named: str) -> Disposable:
        """Those that the user has `named`, and those of a GitHub-hosted runner. Raises UsageError."""
        entries = [entry for part in re.split(r"[,\n]", named) if (entry := part.strip())]
        services = list(dict.fromkeys(map(_parse, entries)))
        ports = tuple(service for service in services if isinstance(service, tuple))
        sockets = tuple(service for service in services if isinstance(service, str))
        return cls(ports, sockets, is_hosted_runner())

    def __bool__(self) -> bool:
        return bool(self.ports or self.sockets or self.hosted_runner)

    def covers(self, address: Address) -> bool:
        if isinstance(address, str):
            return address in self.sockets
        if self.hosted_runner and (address.ip.is_loopback or any(address.ip in each for each in self._job_networks)):
            return True
        return address in self.endpoints

    def describe(self) -> list[str]:
        names = [
            _written(host, port) + ("" if _look_up(host, port) else " (no such host)") for host, port in self.ports
        ]
        of_runner = ["this runner's loopback and service containers"] if self.hosted_runner else []
        return [*of_runner, *names, *self.sockets]

    @cached_property
    def endpoints(self) -> frozenset[Endpoint]:
        return frozenset(endpoint for host, port in self.ports for endpoint in _look_up(host, port))

    @cached_property
    def _job_networks(self) -> list[IPv4Network]:
        in_container = os.path.exists("/.dockerenv") or os.environ.get("GITHUB_WORKSPACE") == "/github/workspace"
        return docker_networks(Path("/proc/net/route").read_text(), in_container)


def docker_networks(routes: str, in_container: bool) -> list[IPv4Network]:
    """The networks where a job's service containers are, from the kernel's table of `routes`.

    A container is attached to its job's network alone. The runner's own network may be a company's private one.
    """
    networks = []
    for row in routes.splitlines()[1:]:
        interface, destination, gateway, _, _, _, _, mask, *_ = row.split()
        is_attached = int(gateway, 16) == 0 and int(mask, 16) != 0
        if is_attached and (in_container or interface.startswith(_DOCKER_BRIDGES)):
            first, netmask = (parse_ip(int(word, 16).to_bytes(4, sys.byteorder)) for word in (destination, mask))
            networks.append(IPv4Network(f"{first}/{netmask}"))
    return networks


def is_hosted_runner() -> bool:
    is_hosted = os.environ.get("GITHUB_ACTIONS") == "true" and os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
    return is_hosted and "ACT" not in os.environ  # act imitates a runner on the developer's own machine


def _parse(entry: str) -> tuple[str, int] | str:
    if match := _HOST_AND_PORT.fullmatch(entry):
        if not 1 <= int(match["port"]) <= _HIGHEST_PORT:
            raise UsageError(f"disposable service {entry!r}: its port must be from 1 to {_HIGHEST_PORT}")
        return match["ipv6"] or match["host"], int(match["port"])
    if entry.startswith("@"):
        return entry
    if entry.startswith(("/", "~/", "./", "../")):
        path = os.path.realpath(os.path.expanduser(entry))
        if os.path.isdir(path):
            raise UsageError(f"disposable service {entry!r} is a folder; name the socket in it, such as .s.PGSQL.5432")
        return path
    fix = "write HOST:PORT, [IPV6]:PORT or a socket's path, with commas between several"
    if "://" in entry or "@" in entry:  # not quoted, since it may hold a password
        raise UsageError(f"a disposable service is given as a URL; {fix}")
    raise UsageError(f"disposable service {entry!r:.80} is not an address; {fix}")


def _look_up(host: str, port: int) -> list[Endpoint]:
    """Empty for an unknown host, which may be a container that is not running now."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [Endpoint(parse_ip(str(address[0])), port) for *_, address in found]


def _written(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
