"""Installs the project and its dependencies with uv. An install runs the change's code, so it happens in a trial."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError, UsageError
from gatekeeper.install.plan import Step, plan, pythons
from gatekeeper.rungs.context import Context
from gatekeeper.system import process
from gatekeeper.system.user import User, acting_as
from gatekeeper.trial.access import Access
from gatekeeper.trial.copy import remove
from gatekeeper.trial.trial import Trial

TIMEOUT = 1800
_REQUIRED_VERSION = re.compile(rb"(?m)^[ \t]*(?:[\w.]+\.)?required-version[ \t]*=.*$")


@dataclass(frozen=True)
class InstallRequest:
    how: str = "auto"  # or "none", or a shell command
    python: str = ""  # a version or a path
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)  # variables for the install alone


class PackageStore(Protocol):
    """Keeps uv's cache between runs."""

    def lend_packages(self, uv_cache: Path, user: User | None) -> None: ...

    def keep_packages(self, uv_cache: Path) -> None: ...


@contextlib.contextmanager
def installed(
    context: Context, request: InstallRequest, say: Callable[[str], None], store: PackageStore | None = None
) -> Iterator[None]:
    """Within the block, the context's trials run in a new environment that holds the head's dependencies."""
    workspace = context.workspace
    environment = workspace.folder("install") / "venv"
    with context.executor.session(context.change.head, Access.FULL, "install") as session:
        trial = session.trial
        installer = _Installer(trial, environment, request, say)
        if store:
            store.lend_packages(installer.cache, workspace.user)
        installer.create()
        if request.how == "auto":
            for step in plan(context.change.head, context.change.project):
                installer.follow(step)
        elif request.how != "none":
            installer.follow(Step(("pip", "install", "pip"), optional=True))
            installer.must(["bash", "-eo", "pipefail", "-c", request.how], "the `install` command")
            own = trial.root / ".venv"
            if not own.is_symlink() and ".venv/pyvenv.cfg" not in trial.tree and (own / "bin/python").exists():
                environment = own
        if store:
            store.keep_packages(installer.cache)
        installer.forget()
        workspace.adopt(trial, str(environment / "bin/python"))
        yield


def system_packages(names: Sequence[str]) -> None:
    """Named by the workflow and installed as root, before any of the change's code runs."""
    if names and os.geteuid() != 0:
        raise UsageError("input 'system-packages' needs root; install them in an earlier step instead")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    for args in (("update",), ("install", "--yes", "--no-install-recommends", *names)) if names else ():
        done = process.run(["apt-get", "-qq", *args], Path("/"), env, timeout=TIMEOUT)
        if done.code:
            raise GateError(f"cannot install the system packages: apt-get {args[0]} failed", clip(done.output))


@dataclass(frozen=True)
class _Installer:
    trial: Trial
    environment: Path
    request: InstallRequest
    say: Callable[[str], None]

    def create(self) -> None:
        from uv import find_uv_bin

        program = find_uv_bin()
        with acting_as(self.trial.host.user):
            (self.trial.spare / "bin").mkdir()
            self.uv.symlink_to(program)
        self.allow_our_uv()
        venv = [str(self.uv), "venv", str(self.environment)]
        wanted = [self.request.python] if self.request.python else pythons(self.trial.tree)
        tries = [[*venv, f"--python={version}"] if version else venv for version in wanted]
        if not wanted[-1]:  # .python-version may name one that is not available here
            tries.append([*venv, "--no-config"])
        if all(self.run(args).code for args in tries[:-1]):
            self.must(tries[-1], f"finding Python {wanted[-1]}" if wanted[-1] else "finding a Python for the project")

    def allow_our_uv(self) -> None:
        """uv refuses to run if its version is not the project's `required-version`. Drop that from this copy."""
        tree = self.trial.tree
        for path in tree.entries:
            data = tree.read(path) if posixpath.basename(path) in ("pyproject.toml", "uv.toml") else None
            if data and _REQUIRED_VERSION.search(data):
                self.trial.write(self.trial.root / path, _REQUIRED_VERSION.sub(b"", data))

    @property
    def uv(self) -> Path:
        return self.trial.spare / "bin/uv"

    @property
    def cache(self) -> Path:
        return self.trial.spare / "cache"

    def follow(self, step: Step) -> None:
        args = [str(self.uv), *step.args]
        for flag, lines in (("--requirements", step.requirements), ("--constraints", step.constraints)):
            if lines:
                args.append(f"{flag}={self.trial.write(self.trial.spare / f'{flag[2:]}.txt', _lines(lines))}")
        if step.pyproject:
            args.append(
                f"--requirements={self.trial.write(self.trial.spare / 'pyproject.toml', step.pyproject.encode())}"
            )
        shown = shlex.join(["uv", *step.args, *step.requirements])
        self.say(f"install: {one_line(shown, 500)}")
        if step.optional:
            self.run(args, UV_HTTP_RETRIES="0")
        elif not step.fallback or self.run(args).code:
            self.must([*args, *step.fallback], f"`{one_line(shown, 120)}`")

    def must(self, args: Sequence[str], what: str) -> None:
        done = self.run(args)
        if done.code or done.timed_out:
            how = f"was not done in {TIMEOUT} s" if done.timed_out else "failed"
            fix = "fix the dependencies, or set the `install` or `python-version` input"
            raise GateError(f"cannot install the project: {what} {how}; {fix}", clip(self.masked(done.output)))

    def run(self, args: Sequence[str], **more: str) -> process.Completed:
        host, python = self.trial.host, self.environment / "bin/python"
        folders = [str(python.parent), str(self.uv.parent), host.search_path]
        env = host.env | {
            "PATH": os.pathsep.join([*folders, os.path.dirname(os.path.realpath(sys.executable))]),
            "PWD": str(self.trial.root),
            "UV_CACHE_DIR": str(self.cache),  # never one that an earlier pull request could write to
            "UV_NO_PROGRESS": "1",
            "UV_SYSTEM_PYTHON": "0",
            "NO_COLOR": "1",
        }
        env.pop("VIRTUAL_ENV", None)
        if python.exists():
            place = str(self.environment)
            env |= {"VIRTUAL_ENV": place, "UV_PROJECT_ENVIRONMENT": place, "UV_PYTHON": str(python)}
        return self.trial.run(args, env={**env, **more, **self.request.secrets}, timeout=TIMEOUT)

    def masked(self, output: str) -> str:
        """The output goes into a comment, where the runner's own masking does not reach."""
        values = list(self.request.secrets.values())
        passwords = [password for value in values for password in re.findall(r"://(?:[^/@:]*:)?([^/@]+)@", value)]
        for secret in sorted({*values, *passwords}, key=len, reverse=True):
            output = output.replace(secret, "***") if len(secret) > 3 else output
        return self.trial.relative(output)

    def forget(self) -> None:
        """The cache may hold an index's credentials, and so may a process that the install left behind."""
        self.trial.host.family.kill()
        with acting_as(self.trial.host.user):
            remove(self.cache)


def _lines(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
