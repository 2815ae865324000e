"""A trial: one tree in a throw-away copy, where the change's code may run."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gatekeeper.repo.tree import Tree
from gatekeeper.system import process, sandbox
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.system.network.guard import Guard
from gatekeeper.system.sandbox import NetworkControl
from gatekeeper.system.user import acting_as
from gatekeeper.trial import location, sealed
from gatekeeper.trial.access import Access
from gatekeeper.trial.connection_log import ConnectionLog
from gatekeeper.trial.copy import Copy, FileSource, remove
from gatekeeper.trial.host import Host
from gatekeeper.trial.interpreter import RUNTIME


@dataclass(frozen=True)
class Trial:
    host: Host
    tree: Tree
    copy: Copy
    sources: Mapping[str, FileSource]  # what the copy holds
    spare: Path  # a folder for this trial's own files, outside the copy
    access: Access
    private: tuple[Path, ...]  # its temporary folder, and in the sandbox its scratch home
    variables: Mapping[str, str]  # the environment variables that name them
    connections: ConnectionLog

    @cached_property
    def root(self) -> Path:
        """The project's folder in the copy."""
        return self.copy.folder / self.host.change.project

    @property
    def limits(self) -> process.Limits:
        return process.Limits(self.host.user, self.host.family, self.sandbox)

    @property
    def sandbox(self) -> sandbox.Sandbox:
        box = sandbox.Sandbox(self._writable if self.access.is_sandboxed else None, self._guard)
        if self.access is Access.SEALED:
            box = replace(box, hidden=self.host.private_folders, readable=self._needed_in_private_folders)
        return box

    def env(self, roots: Sequence[str] = (), **more: str) -> dict[str, str]:
        """The environment of the change's code. Python imports from `roots` before installed packages."""
        host = self.host
        programs = [os.path.dirname(host.python.executable), host.search_path]
        env = host.env
        if self.access is Access.SEALED:
            env = sealed.variables(env, host.sandbox_settings.probe_variables)
        env |= {
            "PATH": os.pathsep.join(programs),
            "PWD": str(self.root),
            "UV_NO_SYNC": "1",  # `uv run` would reinstall the user's environment to point at this copy
            "GATEKEEPER_COPY": str(self.copy.folder),
            "GATEKEEPER_ROOTS": os.pathsep.join(str(self.root / root) for root in roots),
        }
        if self.access.is_sandboxed:
            env["GATEKEEPER_WRITABLE"] = os.pathsep.join(map(str, (*self._writable, *sandbox.DEVICES)))
            env["GATEKEEPER_SANDBOX"] = "kernel" if sandbox.protects_files() else "python"
            env["GATEKEEPER_CONNECTIONS"] = self._what_python_does_with_connections
            env |= self._variables_for_fixed_paths
        return {**env, **self.variables, **more}

    def tool_env(self, **more: str) -> dict[str, str]:
        """For a type checker or a build, which cannot work where compiled code and programs are refused."""
        return self.env((), **more) | {"GATEKEEPER_CONNECTIONS": "", "GATEKEEPER_FIXED_PATHS": ""}

    def run(
        self,
        args: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float = float("inf"),
        stdin: bytes = b"",
        cap: float = 256 * 2**20,
        start: process.Start = process.start,
    ) -> process.Completed:
        """Run a command in the project's folder, with `self.env()` unless given another environment."""
        env = env or self.env()
        return process.run(
            args,
            self.root,
            env,
            timeout=timeout,
            stdin=stdin,
            limits=self.limits,
            cap=cap,
            give_up=self.connections.is_stuck,
            start=start,
        )

    def write(self, path: Path, data: bytes) -> Path:
        """Write a file in the copy or in `spare`, with the rights of the change's code."""
        with acting_as(self.host.user):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(path)
            path.write_bytes(data)
        return path

    def read(self, path: Path) -> bytes:
        """Read a file that the change's code wrote; empty if there is no such file."""
        with acting_as(self.host.user), contextlib.suppress(OSError):
            if path.is_file():
                return path.read_bytes()
        return b""

    @contextlib.contextmanager
    def altered(self, path: str, data: bytes) -> Iterator[None]:
        """Give one of the tree's files other content until the block ends."""
        name = self.host.change.to_root(path)
        original = self.sources[name]
        self.copy.write(name, FileSource(hashlib.sha256(data).hexdigest(), original.executable, data))
        try:
            yield
        finally:
            self.copy.write(name, original)

    def stage(self) -> None:
        """Make git in the copy list the files that are there now, for a check that asks `git ls-files`."""
        self.run(["git", "add", "--all"])

    def relative(self, text: str) -> str:
        """Remove the copy's location on this machine from `text`."""
        return text.replace(f"{self.root}/", "").replace(str(self.root), ".").replace(f"{self.copy.folder}/", "")

    @cached_property
    def _writable(self) -> tuple[Path, ...]:
        return (self.copy.folder, self.spare, *self.private, *self.host.also_writable)

    @cached_property
    def _variables_for_fixed_paths(self) -> dict[str, str]:
        """For the runtime's `fixed_paths`, which gives the trial its own copy of a path such as /tmp/test.db."""
        host = self.host
        environment = Path(host.python.scripts).parent
        left_alone = (host.change.git.root, host.scratch, environment, RUNTIME, Path.home())
        return {
            "GATEKEEPER_FIXED_PATHS": str(self.spare / "fixed-paths"),
            "GATEKEEPER_TEMPORARY": _in_both_spellings(location.temporary_folders()),
            "GATEKEEPER_NOT_TEMPORARY": _in_both_spellings(left_alone),
        }

    @property
    def _needed_in_private_folders(self) -> tuple[Path, ...]:
        host = self.host
        settings = (path for path in location.settings_above(self.copy.folder) if path.name != ".env")
        return (*sealed.needed_by(host.python, host.change.git.root), *host.lent, *settings)

    @cached_property
    def _guard(self) -> Guard | None:
        access, host, tell = self.access, self.host, self.connections.tell
        if access is Access.WATCHED and sandbox.network_control() is NetworkControl.BY_ADDRESS:
            return Guard(
                self.private, host.disposable, fixed_ports=True, looks_up_names=True, only_watches=True, tell=tell
            )
        if not host.guards_network(access):
            return None
        own_folders = (self.copy.folder, self.spare, *self.private)
        if access is Access.OFFLINE:
            return Guard(own_folders, Disposable(), looks_up_names=True, tell=tell)
        # A lookup tells a name server whatever the name says, so a probe gets none unless it has a service to find.
        looks_up_names = access is Access.ONLINE or bool(host.disposable)
        return Guard(own_folders, host.disposable, fixed_ports=True, looks_up_names=looks_up_names, tell=tell)

    @property
    def _what_python_does_with_connections(self) -> str:
        """For the runtime's `connections`, which takes every connection for a refused one."""
        control = sandbox.network_control()
        if self._guard is None or control is NetworkControl.BY_ADDRESS:
            return ""
        if control is NetworkControl.MACOS and self._guard.disposable:
            return ""
        return "refuse" if control is NetworkControl.NONE else "log"


def _in_both_spellings(folders: Sequence[Path]) -> str:
    """As given, and with links resolved: on macOS /tmp is a link to /private/tmp."""
    return os.pathsep.join(dict.fromkeys(map(str, (*folders, *(folder.resolve() for folder in folders)))))
