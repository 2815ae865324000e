"""Decides which addresses the processes of one experiment may reach."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gatekeeper.runtime.site.gatekeeper_runtime.events import ABSENT, LISTENED, REACHED, REFUSED, UNKNOWN_ADDRESS
from gatekeeper.system.network import servers
from gatekeeper.system.network.address import IP, Address, Endpoint, parse_ip
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.system.network.paused_call import PausedCall

_DNS_PORT = 53
# Where the C library looks up hosts and users, if these daemons are there.
_LOOKUP_SOCKETS = (
    *("/run/nscd/", "/run/systemd/resolve/io.systemd.Resolve", "/run/systemd/userdb/"),
    *("/run/avahi-daemon/socket", "/var/lib/sss/pipes/nss"),
)
_LOOPBACK = {4: parse_ip("127.0.0.1"), 6: parse_ip("::1")}


@dataclass(eq=False)
class Guard:
    """A server that the experiment started is always allowed."""

    own_folders: tuple[Path, ...] = ()  # a Unix socket in one of these is the experiment's own
    disposable: Disposable = field(default_factory=Disposable)
    fixed_ports: bool = False  # its servers may choose their ports, so it cannot run beside another experiment
    looks_up_names: bool = False
    only_watches: bool = False  # refuse nothing
    # Hears of each address that is not the experiment's own, with an outcome from `events`.
    tell: Callable[[str, str], None] = lambda address, outcome: None
    _own_sockets: dict[int, PausedCall] = field(default_factory=dict)  # by inode, with the last call on each
    _receivers: dict[tuple[Endpoint, str], set[int]] = field(default_factory=dict)

    def answer(self, call: PausedCall) -> int | None:
        """What the call returns without being made, where a negative number is an errno. None lets it go on."""
        try:
            self._own_sockets[call.inode()] = call
            result = self._for_a_server(call) if call.opens_a_server else self._for_a_client(call)
        except FileNotFoundError:  # the caller has no such descriptor, or has ended
            result = -errno.EBADF
        except OSError:  # Yama, for one, hides the memory of a daemon, which is no longer our descendant
            is_harmless = call.opens_a_server and self.fixed_ports
            result = None if is_harmless else self._refuse(UNKNOWN_ADDRESS)
        return None if self.only_watches else result

    def _for_a_server(self, call: PausedCall) -> int | None:
        for address in call.addresses():
            if isinstance(address, Endpoint) and address.port:
                if not self.fixed_ports:
                    return self._refuse(address)
                self.tell(str(address), LISTENED)
        return None

    def _for_a_client(self, call: PausedCall) -> int | None:
        for address in call.addresses():
            result = self._for_a_socket(address, call) if isinstance(address, str) else self._for_a_port(address, call)
            if result is not None:
                return result
        return None

    def _for_a_socket(self, name: str, call: PausedCall) -> int | None:
        if any(Path(name).is_relative_to(os.path.realpath(folder)) for folder in self.own_folders):
            return None
        if name.startswith("/") and _is_missing(name):
            return -errno.ENOENT
        if name.startswith(_LOOKUP_SOCKETS):
            return None if self.looks_up_names else -errno.ECONNREFUSED
        receivers = servers.at_unix_socket(name, call.pid)
        if receivers & self._own_sockets.keys():  # the others are the connections that it has accepted
            return None
        if name.startswith("@") and not receivers:
            return -errno.ECONNREFUSED
        return self._for_a_service(name)

    def _for_a_port(self, address: Endpoint, call: PausedCall) -> int | None:
        if address.ip.is_unspecified:  # the kernel takes it for loopback
            address = Endpoint(_LOOPBACK[address.ip.version], address.port)
        if address.port == _DNS_PORT and address.ip in _name_servers():
            return None if self.looks_up_names else self._refuse(address)
        if address.port == 0:  # nothing can listen there; the C library only asks for the route
            return -errno.ECONNREFUSED
        if not servers.is_this_machine(address.ip):
            return self._for_a_service(address)
        protocol = call.protocol()
        receivers = self._receivers.get((address, protocol))
        if not (receivers and all(map(self._is_still_open, receivers))):  # the kernel's table takes 5 ms to read
            receivers = self._receivers[address, protocol] = servers.at_port(address, protocol, call.pid)
        if receivers and receivers <= self._own_sockets.keys():
            return None
        if self.disposable.covers(address) or (receivers and not self._has_disposable_twin(address)):
            return self._for_a_service(address)
        # Answer as the kernel would. The call must not go on: a firewall rule may pass the port to a container.
        if protocol == "TCP":
            self.tell(str(address), ABSENT)
        elif call.length_to_send is not None:
            return call.length_to_send
        return -errno.ECONNREFUSED

    def _for_a_service(self, address: Address) -> int | None:
        if not self.disposable.covers(address):
            return self._refuse(address)
        self.tell(str(address), REACHED)
        return None

    def _is_still_open(self, inode: int) -> bool:
        try:
            return self._own_sockets[inode].inode() == inode
        except (KeyError, OSError):
            return False

    def _has_disposable_twin(self, address: Endpoint) -> bool:
        """A client of "localhost" tries both ::1 and 127.0.0.1, so it needs only one of them."""
        twins = (Endpoint(ip, address.port) for ip in _LOOPBACK.values())
        return address.ip in _LOOPBACK.values() and any(map(self.disposable.covers, twins))

    def _refuse(self, address: Address) -> int:
        self.tell(str(address), REFUSED)
        return -errno.EACCES


def _is_missing(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR)
    return False


@functools.cache
def _name_servers() -> frozenset[IP]:
    found = set()
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        for words in map(str.split, file):
            if words[:1] == ["nameserver"]:
                with contextlib.suppress(ValueError, IndexError):
                    found.add(parse_ip(words[1]))
    return frozenset(found or {_LOOPBACK[4]})
