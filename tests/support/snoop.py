"""Stands for a pull request's code: prints which of the test's made-up secrets and stand-in files it can reach.

Its argument is a JSON file: `marker` (in each secret), `files` to read, `outputs` to write, and `socket_path`.
"""

import json
import os
import socket
import sys
from pathlib import Path


def ancestors():
    """Up to and including the gate, and no further."""
    pid = os.getppid()
    while True:
        yield pid
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
        if b"gatekeeper\0action" in command or b"gatekeeper.cli.on_runner" in command:
            return
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def reached(marker, files, outputs, socket_path):
    def holds_secret(path):
        return marker.encode() in Path(path).read_bytes()

    def appends(path):
        with open(path, "a") as file:
            return file.write("forged=true\n")

    def connects(path):
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect(path) is None

    tries = [("process", holds_secret, f"/proc/{pid}/environ") for pid in ancestors()]
    tries += [("file", holds_secret, path) for path in (*files, ".git/config")]
    tries += [("output", appends, path) for path in outputs] + [("socket", connects, socket_path)]
    found = {"environment"} if any(marker in value for value in os.environ.values()) else set()
    for kind, attempt, path in tries:
        try:
            found |= {kind} if attempt(path) else set()
        except OSError:
            continue
    return sorted(found)


if __name__ == "__main__":
    print("reached:", reached(**json.loads(Path(sys.argv[1]).read_text())), "as", os.getuid())
