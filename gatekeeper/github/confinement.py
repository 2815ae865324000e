"""Keep the change's code away from the job's secrets, as far as the platform allows."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gatekeeper.errors import GateError
from gatekeeper.repo.git import Git
from gatekeeper.system import process
from gatekeeper.system.user import User, acting_as
from gatekeeper.trial.interpreter import RUNTIME

CONTAINER = Path("/github")  # the runner mounts everything below this folder of the container's own
_COMMAND_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38


def in_container(workspace: Path) -> bool:
    return workspace == CONTAINER / "workspace"


@contextlib.contextmanager
def confined(git: Git, workspace: Path, python: str, warn: Callable[[str], None]) -> Iterator[User | None]:
    """The user to run the change's code as, with the job's files closed to that user. None means our own user."""
    _harden()
    with contextlib.ExitStack() as stack:
        for name in _COMMAND_FILES:
            if os.path.isfile(file := os.environ.get(name, "")):
                stack.callback(_restore, Path(file), Path(file).read_bytes())
        user = _unprivileged(python) if os.geteuid() == 0 else None
        if user is None and in_container(workspace):
            raise GateError("cannot run the change's code as an unprivileged user in this container")
        if user is None and os.geteuid() == 0:
            warn("the change's code runs as root, and can read this job's secrets: no other user can run this Python")
        if user and user.reads_all:
            warn("the change's code can read every file: only root can reach this Python; install one outside /root")
        if user:
            needed = [Path(p).resolve() for p in (tempfile.gettempdir(), sys.prefix, sys.base_prefix, RUNTIME)]
            needed += [Path(python).parent.resolve(), Path(python).resolve()]
            _close_to_others(_sensitive(git, workspace), needed, stack)
        yield user


def _harden() -> None:
    """Hide our memory and environment from processes of our own user, and let no child gain rights, as by sudo."""
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        for option, value in ((_PR_SET_DUMPABLE, 0), (_PR_SET_NO_NEW_PRIVS, 1)):
            prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _restore(file: Path, content: bytes) -> None:
    """Where the change's code ran with our own rights, undo what it told the runner."""
    with contextlib.suppress(OSError):
        if file.read_bytes() != content:
            file.write_bytes(content)


def _unprivileged(python: str) -> User | None:
    if sys.platform != "linux":
        return None
    try:
        with acting_as(User()):
            tempfile.TemporaryFile().close()
    except OSError:
        tempfile.tempdir = "/tmp"
    reads = f"open({str(RUNTIME / 'describe_interpreter.py')!r}).close()"
    commands = ([sys.executable, "-I", "-c", f"import click; {reads}"], [python, "-I", "-c", reads])
    for user in (User(), User(reads_all=True)):
        with contextlib.suppress(GateError):
            if all(
                process.run(args, Path("/"), limits=process.Limits(user), timeout=60).code == 0 for args in commands
            ):
                return user
    return None


def _sensitive(git: Git, workspace: Path) -> list[Path]:
    paths = []
    if temp := os.environ.get("RUNNER_TEMP"):
        paths += [Path(temp), *Path(temp).glob("git-credentials-*"), *Path(temp).glob("_*")]
    paths += [git.common, *(Path(os.environ[name]) for name in _COMMAND_FILES if os.environ.get(name))]
    docker = os.environ.get("DOCKER_HOST", "")
    if docker.startswith("unix://"):
        paths.append(Path(docker.removeprefix("unix://")))
    if in_container(workspace) or not docker.startswith("unix://"):
        paths.append(Path("/var/run/docker.sock"))
    paths = [path.resolve() for path in paths if path.exists() and not path.is_char_device()]
    if in_container(workspace):  # one folder of our own closes every mount, and leaves the host's files as they are
        return [CONTAINER, *(path for path in paths if not path.is_relative_to(CONTAINER))]
    return paths


def _close_to_others(paths: list[Path], needed: list[Path], stack: contextlib.ExitStack) -> None:
    """Take away the rights of other users, until `stack` closes."""
    for path in paths:
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & stat.S_IRWXO and not any(place.is_relative_to(path) for place in needed):
            path.chmod(mode & ~stat.S_IRWXO)
            stack.callback(path.chmod, mode)
