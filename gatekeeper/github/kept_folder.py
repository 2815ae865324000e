"""The folder that a workflow keeps between runs. A push to the default branch fills it, and a pull request reads it."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.system.cache import Cache, digest
from gatekeeper.system.user import User
from gatekeeper.trial.workspace import Workspace

_PACKAGES, _RESULTS = "packages", "results"
# The runner's own variables differ in every job.
_OF_THIS_JOB = re.compile(r"(GITHUB|RUNNER)_\w+|HOSTNAME|Image\w+|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_\w+|(OLD)?PWD|_")


@dataclass(frozen=True)
class KeptFolder:
    """Works on copies, so that the change's code never gets to write to what a workflow may save."""

    path: Path
    is_filled_now: bool

    def lend_packages(self, uv_cache: Path, user: User | None) -> None:
        _copy(self.path / _PACKAGES, uv_cache)
        if user and uv_cache.is_dir():
            for path in (uv_cache, *uv_cache.rglob("*")):
                os.lchown(path, user.uid, user.gid)

    def keep_packages(self, uv_cache: Path) -> None:
        self._keep(uv_cache, _PACKAGES)

    def lend_results(self, workspace: Workspace) -> None:
        """Call this once the project is installed. A result counts only with the same packages and variables."""
        _copy(self.path / _RESULTS, folder := workspace.scratch / _RESULTS)
        ours = sorted(Path(__file__).parents[1].rglob("*.py"))
        variables = sorted(item for item in os.environ.items() if not _OF_THIS_JOB.fullmatch(item[0]))
        installed = (workspace.python.version, sorted(workspace.python.distributions.items()))
        workspace.portable_cache = Cache(folder), digest(installed, variables, *map(Path.read_bytes, ours))

    def keep_results(self, workspace: Workspace) -> None:
        self._keep(workspace.scratch / _RESULTS, _RESULTS)

    def _keep(self, source: Path, name: str) -> None:
        if self.is_filled_now:
            shutil.rmtree(self.path / name, ignore_errors=True)
            _copy(source, self.path / name)
            for path in (self.path, *self.path.rglob("*")):  # the step that saves it runs as another user
                if not path.is_symlink():
                    path.chmod(path.stat().st_mode | (0o555 if path.is_dir() else 0o444))


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
