"""A trial: one tree in a throw-away copy, where the change's code may run."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.repo.tree import Tree
from gatekeeper.system import process, sandbox
from gatekeeper.system.user import acting_as
from gatekeeper.trial import location, sealed
from gatekeeper.trial.copy import Copy, FileSource, remove

if TYPE_CHECKING:
    from gatekeeper.trial.workspace import Workspace


class Access(Enum):
    """What a trial's processes may reach. Every run that the user would not have made is sandboxed."""

    FULL = "not sandboxed: the project's own tools and tests on the unaltered head"
    ONLINE = "sandboxed, with the network: unaltered code, or an experiment on a test that needs the network"
    OFFLINE = "sandboxed, without the network: any other experiment"
    SEALED = "as OFFLINE whatever the settings say, with no secret and no reading of the home folder: a probe"


@dataclass(frozen=True)
class Trial:
    workspace: Workspace
    tree: Tree
    copy: Copy
    sources: Mapping[str, FileSource]  # what the copy holds
    spare: Path  # a folder for this trial's own files, outside the copy
    access: Access
    private: tuple[Path, ...]  # its temporary folder, and in the sandbox its scratch home
    variables: Mapping[str, str]  # the environment variables that name them

    @property
    def root(self) -> Path:
        """The project's folder in the copy."""
        return self.copy.folder / self.workspace.change.project

    @property
    def limits(self) -> process.Limits:
        box = None if self.access is Access.FULL else sandbox.Sandbox(self._writable, self._has_network)
        if box and self.access is Access.SEALED:
            box = replace(box, hidden=self.workspace.private_folders, readable=self._needed_in_private_folders)
        return process.Limits(self.workspace.user, self.workspace.family, box)

    def env(self, roots: Sequence[str] = (), **more: str) -> dict[str, str]:
        """The environment of the change's code. Python imports from `roots` before installed packages."""
        workspace = self.workspace
        programs = [os.path.dirname(workspace.python.executable), os.environ.get("PATH", os.defpath)]
        env = workspace.env
        if self.access is Access.SEALED:
            env = sealed.variables(env, workspace.sandbox_settings.probe_variables)
        env |= {
            "PATH": os.pathsep.join(programs),
            "PWD": str(self.root),
            "UV_NO_SYNC": "1",  # `uv run` would reinstall the user's environment to point at this copy
            "GATEKEEPER_COPY": str(self.copy.folder),
            "GATEKEEPER_ROOTS": os.pathsep.join(str(self.root / root) for root in roots),
        }
        if self.access is not Access.FULL:
            env["GATEKEEPER_WRITABLE"] = os.pathsep.join(map(str, (*self._writable, *sandbox.DEVICES)))
            env["GATEKEEPER_SANDBOX"] = " ".join(
                ["kernel"] * sandbox.protects_files() + ["offline"] * (not self._has_network)
            )
        return {**env, **self.variables, **more}

    def run(
        self,
        args: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float = float("inf"),
        stdin: bytes = b"",
        cap: float = 256 * 2**20,
    ) -> process.Completed:
        """Run a command in the project's folder, with `self.env()` unless given another environment."""
        env = env or self.env()
        return process.run(args, self.root, env, timeout=timeout, stdin=stdin, limits=self.limits, cap=cap)

    def write(self, path: Path, data: bytes) -> Path:
        """Write a file in the copy or in `spare`, with the rights of the change's code."""
        with acting_as(self.workspace.user):
            path.parent.mkdir(parents=True, exist_ok=True)
            remove(path)
            path.write_bytes(data)
        return path

    def read(self, path: Path) -> bytes:
        """Read a file that the change's code wrote; empty if there is no such file."""
        with acting_as(self.workspace.user), contextlib.suppress(OSError):
            if path.is_file():
                return path.read_bytes()
        return b""

    @contextlib.contextmanager
    def altered(self, path: str, data: bytes) -> Iterator[None]:
        """Give one of the tree's files other content until the block ends."""
        name = self.workspace.change.to_root(path)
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

    @property
    def _writable(self) -> tuple[Path, ...]:
        return (self.copy.folder, self.spare, *self.private, *self.workspace.also_writable)

    @property
    def _needed_in_private_folders(self) -> tuple[Path, ...]:
        workspace = self.workspace
        settings = (path for path in location.settings_above(self.copy.folder) if path.name != ".env")
        return (*sealed.needed_by(workspace.python, workspace.change.git.root), *workspace.lent, *settings)

    @property
    def _has_network(self) -> bool:
        if self.access is Access.SEALED:
            return False
        return self.access is not Access.OFFLINE or self.workspace.sandbox_settings.network
