"""Throw-away servers on loopback. A sample that deletes data can reach only these."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass

import psycopg
import pytest
import redis

from gatekeeper.system import sandbox
from gatekeeper.system.network import seccomp

needs_supervisor = pytest.mark.skipif(not seccomp.can_supervise(), reason="needs seccomp's notifications")


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


@dataclass
class Postgres:
    port: int
    folder: str  # has its socket

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def socket(self):
        return f"{os.path.realpath(self.folder)}/.s.PGSQL.{self.port}"

    def url(self, database, host="127.0.0.1"):
        return f"postgresql://test@/{database}?host={host}&port={self.port}"

    def ask(self, database, sql):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None


@contextlib.contextmanager
def running_postgres():
    programs = os.environ.get("PG_BIN") or max(glob.glob("/usr/lib/postgresql/*/bin"), default="")
    if not os.path.exists(f"{programs}/pg_ctl"):
        pytest.skip("needs PostgreSQL: see scripts/install-servers")
    user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "nobody")
        control, port = [f"{programs}/pg_ctl", "-s", "-D", f"{folder}/data"], free_port()
        subprocess.run([*control, "init", "-o", "-U test -A trust -E UTF8 -N"], check=True, **user)
        options = f"-k {folder} -h 127.0.0.1 -p {port} -F"
        subprocess.run([*control, "-l", f"{folder}/log", "-o", options, "start"], check=True, **user)
        try:
            yield Postgres(port, folder)
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], check=True, **user)


@contextlib.contextmanager
def running_redis():
    """Yields its port, and a client."""
    if not shutil.which("redis-server"):
        pytest.skip("needs Redis: see scripts/install-servers")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--dir", folder, "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not _is_listening(port):
                    time.sleep(0.02)
                with redis.Redis("127.0.0.1", port) as client:
                    yield port, client
            finally:
                server.kill()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def answering_seven():
    """Yields the port of a server that answers 7 to each client, and the list of what they sent."""
    received = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as client:
                    received.append(client.recv(100))
                    client.sendall(b"7")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1], received
        server.shutdown(socket.SHUT_RDWR)


KERNELS = ("this kernel", "Debian 12", "no supervisor", "no sandbox")


def imitate(kernel, monkeypatch):
    """A kernel honours every older version of Landlock. Debian 12 has ABI 2, which has no network rights."""
    if kernel != "no sandbox" and not seccomp.can_supervise():
        pytest.skip("needs seccomp's notifications")
    if kernel == "Debian 12":
        abi = min(2, sandbox.landlock_abi())
        monkeypatch.setattr(sandbox, "landlock_abi", lambda: abi)
    if kernel in ("no supervisor", "no sandbox"):
        monkeypatch.setattr(seccomp, "can_supervise", lambda: False)
    if kernel == "no sandbox":
        monkeypatch.setattr(seccomp, "can_filter", lambda: False)
        monkeypatch.setattr(sandbox, "landlock_abi", lambda: 0)
        monkeypatch.setattr(sandbox, "has_sandbox_exec", lambda: False)
