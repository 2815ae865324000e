"""Keep the change's code away from the job's secrets, as far as the platform allows."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gatekeeper.errors import GateError
from gatekeeper.repo.git import Git
from gatekeeper.system import process
from gatekeeper.system.network.disposable import is_hosted_runner
from gatekeeper.system.user import User, acting_as
from gatekeeper.trial.interpreter import RUNTIME

CONTAINER = Path("/github")  # the runner mounts everything below this folder of the container's own
_COMMAND_FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")
_BROWSERS = "PLAYWRIGHT_BROWSERS_PATH"
_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS = 4, 38


def in_container(workspace: Path) -> bool:
    return workspace == CONTAINER / "workspace"


@dataclass(frozen=True)
class Needs:
    """What the change's code must still be able to use."""

    python: str
    variables: Mapping[str, str]  # each names one or more folders
    sockets: Sequence[str]  # those that the workflow calls disposable

    @property
    def places(self) -> list[Path]:
        ours = (tempfile.gettempdir(), sys.prefix, sys.base_prefix, str(RUNTIME))
        environments = (Path(self.python).parent.parent, Path(self.python).resolve().parent.parent)
        named = (folder for value in self.variables.values() for folder in value.split(os.pathsep) if folder)
        return [place.resolve() for place in (*map(Path, (*ours, *named)), *environments)]


def distrust_open_folders() -> dict[str, str]:
    """As root, stop searching the folders where the change's code could put a program or a library of its own.

    GitHub's runners let all users write to their tool cache. Returns the variables as they were, for the change's code.
    """
    if os.geteuid() != 0:
        return {}
    before = {name: os.environ[name] for name in _SEARCH_PATHS if name in os.environ}
    for name, value in before.items():
        os.environ[name] = os.pathsep.join(filter(_is_closed_to_writes, value.split(os.pathsep)))
    return before


def _is_closed_to_writes(folder: str) -> bool:
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        return False
    place = Path(folder).resolve()
    above = [parent.stat().st_mode for parent in {*place.parents, *Path(folder).parents}]
    can_be_replaced = any(mode & stat.S_IWOTH and not mode & stat.S_ISVTX for mode in above)
    return not (can_be_replaced or place.stat().st_mode & stat.S_IWOTH)


def browsers() -> dict[str, str]:
    """Return the variable with which Playwright finds the job's browsers from another user's home folder."""
    folder = os.environ.get(_BROWSERS) or os.path.expanduser("~/.cache/ms-playwright")
    return {_BROWSERS: folder} if os.path.isdir(folder) else {}


@contextlib.contextmanager
def confined(git: Git, workspace: Path, needs: Needs, warn: Callable[[str], None]) -> Iterator[User | None]:
    """The user to run the change's code as, with the job's files closed to that user. None means our own user."""
    _harden()
    with contextlib.ExitStack() as stack:
        for name in _COMMAND_FILES:
            if os.path.isfile(file := os.environ.get(name, "")):
                stack.callback(_restore, Path(file), Path(file).read_bytes())
        if os.geteuid() != 0:
            yield None
            return
        if home := _home_on_a_hosted_runner(workspace):  # it holds the checkout, and other users may not enter it
            _close_to_others(home, [workspace, *needs.places], stack)
        user = _unprivileged(needs.python)
        if user is None and in_container(workspace):
            raise GateError("cannot run the change's code as an unprivileged user in this container")
        if user is None:
            warn("the change's code runs as root, and can read this job's secrets: no other user can run this Python")
            yield None
            return
        if user.reads_all:
            warn("the change's code can read every file: other users cannot reach this Python; install it elsewhere")
        given = [] if in_container(workspace) else [Path(path) for path in needs.sockets if os.path.exists(path)]
        for path in _sensitive(git, workspace):
            if path not in given:
                _close_to_others(path, [] if path == CONTAINER else needs.places, stack)
        yield replace(user, groups=tuple({path.stat().st_gid for path in given} - {0}))


def _home_on_a_hosted_runner(workspace: Path) -> Path | None:
    """The runner's home folder, if it holds the checkout and the machine is thrown away after the job."""
    home = Path.home().resolve()
    return home if is_hosted_runner() and home in workspace.parents and home.stat().st_uid != 0 else None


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
        paths += [Path(temp), *Path(temp).glob("git-credentials-*")]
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


def _close_to_others(path: Path, needed: list[Path], stack: contextlib.ExitStack) -> None:
    """Take away other users' rights to `path`, until `stack` closes. They can still reach the `needed` places in it."""
    if path in needed or path.is_symlink():
        return
    is_on_the_way = any(place.is_relative_to(path) for place in needed)
    if is_on_the_way:
        for entry in path.iterdir():
            _close_to_others(entry, needed, stack)
    mode = stat.S_IMODE(path.stat().st_mode)
    closed = mode & ~stat.S_IRWXO | (stat.S_IXOTH if is_on_the_way else 0)
    if closed != mode:
        path.chmod(closed)
        stack.callback(_restore_mode, path, mode)


def _restore_mode(path: Path, mode: int) -> None:
    with contextlib.suppress(FileNotFoundError):  # the runner removes files of its own at any time
        path.chmod(mode)
