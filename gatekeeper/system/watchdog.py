"""Ends a run's processes and removes its temporary folder if Gatekeeper itself is killed, as by SIGKILL."""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL, PIPE

from gatekeeper.system import process

# A shell waits on a pipe that only we hold. If the pipe closes while the shell lives, we were killed.
_WAIT = 'read -r line; exec "$@"'
_CLEAN_UP = """
import sys
sys.path.insert(0, sys.argv[1])
from gatekeeper.system import watchdog
watchdog.clean_up(*sys.argv[2:])
"""


@contextlib.contextmanager
def watching(family: process.Family, scratch: Path) -> Iterator[None]:
    command = [sys.executable, "-I", "-c", _CLEAN_UP, str(Path(__file__).parents[2]), str(family.tag), str(scratch)]
    shell = ["/bin/sh", "-c", _WAIT, "sh", *command]
    with process.start(shell, Path("/"), {}, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL):
        yield


def clean_up(tag: str, scratch: str) -> None:
    process.Family(int(tag), started=True).kill()
    shutil.rmtree(scratch, ignore_errors=True)
