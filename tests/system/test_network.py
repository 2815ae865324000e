"""What a sandboxed process can connect to. It is started with -I, so that only the kernel stands in its way."""

import contextlib
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from servers import free_port, imitate, needs_supervisor

from gatekeeper.system import process
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.system.network.guard import Guard
from gatekeeper.system.sandbox import Sandbox
from gatekeeper.system.user import User

pytestmark = needs_supervisor
PRELUDE = """
import ctypes, os, struct, subprocess, sys
from socket import *

def sendmmsg(port):
    address = ctypes.create_string_buffer(struct.pack("=H", AF_INET) + port.to_bytes(2, "big") + inet_aton("127.0.0.1"), 16)
    message, client = struct.pack("PI", ctypes.addressof(address), 16).ljust(64, b"\\0"), socket(AF_INET, SOCK_DGRAM)
    assert ctypes.CDLL(None).sendmmsg(client.fileno(), message, 1, 0) == 1
"""
# Each way to a server, by the kind of server.
WAYS = {
    "tcp": [
        "create_connection(('127.0.0.1', PORT))",
        "create_connection(('localhost', PORT))",
        "create_connection(('0.0.0.0', PORT))",
        "socket(AF_INET6).connect(('::ffff:127.0.0.1', PORT))",
        "socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', PORT))",
        "socket().sendmsg([b'x'], [], MSG_FASTOPEN, ('127.0.0.1', PORT))",
        "subprocess.run(['setsid', 'env', '-i', 'bash', '-c', f': > /dev/tcp/127.0.0.1/{PORT}'], check=True)",
    ],
    "udp": [
        "socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', PORT))",
        "socket(AF_INET, SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', PORT))",
        "c = socket(AF_INET, SOCK_DGRAM); c.connect(('127.0.0.1', PORT)); c.send(b'x')",
        "sendmmsg(PORT)",
    ],
    "unix": [
        "socket(AF_UNIX).connect(PATH)",
        "os.chdir(os.path.dirname(PATH)); socket(AF_UNIX).connect('server')",
        "os.symlink(PATH, OWN + '/link'); socket(AF_UNIX).connect(OWN + '/link')",
    ],
    "unix datagram": [
        "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', PATH)",
        "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendmsg([b'x'], [], 0, PATH)",
    ],
    "abstract": ["socket(AF_UNIX).connect('\\0' + PATH)"],
}
EVERY_WAY = [(kind, way) for kind, ways in WAYS.items() for way in ways]


@pytest.fixture
def folder():
    """pytest's own are too long for a socket's path, and closed to other users."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        Path(name, "own").mkdir(0o777)
        yield Path(name).resolve()


@contextlib.contextmanager
def server_of(kind, folder):
    """Yields the socket, and its address as a user would name it."""
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    is_datagram, path = kind in ("udp", "unix datagram"), str(folder / "server")
    with socket.socket(family, socket.SOCK_DGRAM if is_datagram else socket.SOCK_STREAM) as server:
        server.bind(("127.0.0.1", 0) if family == socket.AF_INET else "\0" * (kind == "abstract") + path)
        if not is_datagram:
            server.listen()
        yield server, f"127.0.0.1:{port_of(server)}" if family == socket.AF_INET else "@" * (kind == "abstract") + path


def port_of(server):
    return server.getsockname()[1] if server.family == socket.AF_INET else 0


def was_reached(server):
    return bool(select.select([server], [], [], 0)[0])


def run(code, folder, port=0, user=None, python=sys.executable, **settings):
    """Returns what the process did, and what the guard told of."""
    told, own = [], folder / "own"
    guard = Guard((own,), tell=lambda address, outcome: told.append((address, outcome)), **settings)
    names = f"PORT, PATH, OWN = {port}, {str(folder / 'server')!r}, {str(own)!r}\n"
    command = [python, "-I", "-c", PRELUDE + names + textwrap.dedent(code)]
    return process.run(command, own, timeout=30, limits=process.Limits(user, sandbox=Sandbox((own,), guard))), told


@pytest.mark.parametrize("kernel", ["this kernel", "Debian 12", "no supervisor"])
@pytest.mark.parametrize(("kind", "way"), EVERY_WAY)
def test_another_programs_server_is_not_reached(folder, monkeypatch, kernel, kind, way):
    imitate(kernel, monkeypatch)
    with server_of(kind, folder) as (server, address):
        done, told = run(way, folder, port_of(server), fixed_ports=True, disposable=Disposable.of("127.0.0.1:1"))
        assert (done.code, was_reached(server)) == (1, False)
    assert ((address, "refused") in told) == (kernel != "no supervisor")


@pytest.mark.parametrize(("kind", "way"), EVERY_WAY)
def test_a_disposable_server_is_reached(folder, kind, way):
    with server_of(kind, folder) as (server, address):
        done, told = run(way, folder, port_of(server), disposable=Disposable.of(address))
        assert (done.output, was_reached(server)) == ("", True)
    assert (address, "reached") in told
    assert (address, "refused") not in told


@pytest.mark.parametrize("kernel", ["this kernel", "no supervisor"])
@pytest.mark.parametrize(
    "way",
    [
        "socket(AF_INET, SOCK_STREAM, 262)",  # MPTCP
        "socket(AF_INET, SOCK_RAW, IPPROTO_TCP)",
        "socket(AF_PACKET, SOCK_RAW)",
        "assert ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)) >= 0",  # io_uring_setup
    ],
)
def test_the_ways_round_the_filter_are_closed(folder, monkeypatch, kernel, way):
    imitate(kernel, monkeypatch)
    assert run(way, folder)[0].code == 1


@pytest.mark.parametrize(
    "code",
    [
        "s = create_server(('127.0.0.1', 0)); create_connection(('localhost', s.getsockname()[1]))",
        "s = create_server(('', 0)); [create_connection(('127.0.0.2', s.getsockname()[1])) for _ in 'ab']",
        "s = socket(); s.listen(); create_connection(s.getsockname())",
        "s = socket(AF_UNIX); s.bind('here'); s.listen(); socket(AF_UNIX).connect(OWN + '/here')",
        "s = socket(AF_UNIX); s.bind('\\0' + OWN); s.listen(); socket(AF_UNIX).connect('\\0' + OWN)",
        "a, b = socketpair(); send_fds(a, [b'x'], [0]); assert recv_fds(b, 1, 1)[1]",
        "import asyncio; asyncio.run(asyncio.sleep(0)); assert if_nameindex()",
        """
        s, c = socket(AF_INET, SOCK_DGRAM), socket(AF_INET, SOCK_DGRAM)
        s.bind(('127.0.0.1', 0)); c.sendto(b'?', s.getsockname()); s.sendto(b'!', s.recvfrom(1)[1])
        assert c.recv(1) == b'!'
        """,
    ],
)
def test_its_own_servers_need_no_setting(folder, code):
    done, told = run(code, folder)
    assert (done.output, [each for each in told if each[1] != "absent"]) == ("", [])


def test_a_server_that_takes_over_the_port_of_its_own_is_not_its_own(folder):
    own, port = folder / "own", free_port()
    guard = Guard((own,), fixed_ports=True)

    def attempt(code):
        command = [sys.executable, "-I", "-c", f"from socket import *; at = ('127.0.0.1', {port}); {code}"]
        return process.run(command, own, limits=process.Limits(sandbox=Sandbox((own,), guard))).code

    assert attempt("s = create_server(at); create_connection(at)") == 0
    with socket.create_server(("127.0.0.1", port)) as server:
        assert (attempt("create_connection(at)"), was_reached(server)) == (1, False)


@pytest.mark.parametrize("fixed_ports", [True, False])
def test_a_fixed_port_is_for_an_experiment_that_runs_alone(folder, fixed_ports):
    code = "s = create_server(('127.0.0.1', PORT)); create_connection(('127.0.0.1', PORT))"
    assert run(code, folder, free_port(), fixed_ports=fixed_ports)[0].code == (0 if fixed_ports else 1)


def test_an_address_with_no_server_fails_as_it_would_outside(folder):
    code = """
        assert socket().connect_ex(('127.0.0.1', PORT)) == 111
        assert socket(AF_UNIX).connect_ex(PATH) == 2
        assert socket(AF_INET, SOCK_DGRAM).sendto(b'metric', ('127.0.0.1', PORT)) == 6
    """
    done, told = run(code, folder, port := free_port())
    assert (done.output, told) == ("", [(f"127.0.0.1:{port}", "absent")])


def test_the_gate_itself_keeps_the_network(folder):
    with server_of("tcp", folder) as (server, _):
        assert run(WAYS["tcp"][0], folder, port_of(server))[0].code == 1
        socket.create_connection(server.getsockname()).close()
        assert was_reached(server)


@pytest.mark.skipif(os.geteuid() != 0 or not os.path.exists("/usr/bin/python3"), reason="needs root")
def test_root_without_the_right_to_trace_still_reads_an_unprivileged_users_calls(folder):
    """As in a Docker container."""
    script = f"""
        import sys; sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1] / "support")]!r}
        from test_network import *
        code = "s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname()); print('own'); create_connection(('127.0.0.1', PORT))"
        with server_of("tcp", Path({str(folder)!r})) as (server, address):
            done, told = run(code, Path({str(folder)!r}), port_of(server), {User()!r}, "/usr/bin/python3")
        assert (done.stdout, told) == (b"own\\n", [(address, "refused")]), (done, told)
    """
    without = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin", sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.run(without, capture_output=True, text=True).stderr == ""


TWO_HOSTS = """
    ip link set lo up
    unshare --net sleep 30 & other=$!
    until [ "$(readlink /proc/$other/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
    ip link add "$1" type veth peer name peer netns $other
    ip address add 192.0.2.1/24 dev "$1"; ip link set "$1" up
    nsenter --net=/proc/$other/ns/net sh -c 'ip address add 192.0.2.2/24 dev peer; ip link set peer up'
    nsenter --net=/proc/$other/ns/net "$2" -c 'import socket, time; s = socket.create_server(("", 5432)); print(flush=True); time.sleep(30)' |
        { read -r _; "$2" -c "$3"; kill 0; }
"""


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2")
@pytest.mark.parametrize(
    ("interface", "disposable", "is_reached"),
    [
        ("eth0", "Disposable.of('127.0.0.1:5432')", False),
        ("eth0", "Disposable.of('192.0.2.2:5432')", True),
        ("br-1f2e", "Disposable()", False),
        ("br-1f2e", "Disposable(hosted_runner=True)", True),
    ],
)
def test_another_host_is_told_from_this_one_on_the_same_port(folder, interface, disposable, is_reached):
    """Both hosts are network namespaces of this test."""
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("needs network namespaces")
    script = f"""
        import sys; sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1] / "support")]!r}
        from test_network import *
        code = "s = create_server(('', 5432)); create_connection(('192.0.2.1', 5432)); print(socket().connect_ex(('192.0.2.2', 5432)))"
        print(run(code, Path({str(folder)!r}), fixed_ports=True, disposable={disposable})[0].output)
    """
    command = ["unshare", "--net", "sh", "-ec", TWO_HOSTS, "sh", interface, sys.executable, textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True, timeout=60)
    assert (done.stdout, done.stderr) == ("0\n" if is_reached else "13\n", "")


def test_the_macos_profile_allows_only_disposable_ports_of_this_machine(tmp_path):
    guard = Guard((tmp_path,), Disposable.of("127.0.0.1:5433,192.0.2.1:5432,/run/db"))
    rules = Sandbox((), guard).macos_profile().partition("(deny network*)\n")[2].splitlines()
    assert rules == [
        f'(allow network* (subpath "{tmp_path}"))',
        '(allow network-outbound (literal "/run/db"))',
        '(allow network-outbound (remote ip "localhost:5433"))',
    ]
    assert "network" not in Sandbox((), None).macos_profile()
