"""The entry point of `runner/action.yml`. Where sudo allows, it starts `gatekeeper action` as root.

Only root can run the change's code as another user, as the container does.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from gatekeeper.cli import main
from gatekeeper.github.project_python import ON_PATH_VARIABLE
from gatekeeper.system import process

_SUDO = "/usr/bin/sudo"
_AS_ROOT = "--variables-from-stdin"
_SECONDS_FOR_SUDO = 30


def start() -> None:
    if sys.argv[1:] == [_AS_ROOT]:
        _take_the_jobs_variables()
    elif sys.platform == "linux" and os.geteuid() != 0 and os.environ.get("GATEKEEPER_RUNS_THE_CHANGE") != "false":
        if _has_sudo():
            _restart_as_root()
        print("::notice title=Gatekeeper::this runner has no sudo, so the change's code runs as the runner's own user")
    os.environ[ON_PATH_VARIABLE] = shutil.which("python") or shutil.which("python3") or ""
    sys.argv = ["gatekeeper", "action"]
    main()


def _has_sudo() -> bool:
    asks_no_password = [_SUDO, "-n", sys.executable, "-I", "-c", ""]
    return os.path.exists(_SUDO) and process.run(asks_no_password, Path("/"), {}, timeout=_SECONDS_FOR_SUDO).code == 0


def _restart_as_root() -> NoReturn:
    """sudo would drop or replace many of the job's variables, and all users can read arguments. So use a file."""
    with tempfile.TemporaryFile() as variables:
        variables.write(json.dumps(dict(os.environ)).encode())
        variables.seek(0)
        os.dup2(variables.fileno(), 0)
        python = [sys.executable, "-I", "-B", "-X", "utf8"]  # -B: the runner's user could not remove root's bytecode
        os.execve(_SUDO, [_SUDO, "-n", *python, "-m", __spec__.name, _AS_ROOT], {})


def _take_the_jobs_variables() -> None:
    variables = json.load(sys.stdin)
    variables["SUDO_UID"] = os.environ["SUDO_UID"]  # with this, git trusts the repositories of the runner's user
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.environ.clear()
    os.environ.update(variables)


if __name__ == "__main__":
    start()
