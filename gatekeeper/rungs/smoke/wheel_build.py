"""Builds a project's wheel with its own build backend, in the sandbox."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.core.text import one_line
from gatekeeper.repo import requirements
from gatekeeper.repo.layout import normalized
from gatekeeper.rungs.smoke.project import Project
from gatekeeper.rungs.smoke.subject import SCRIPT_SECONDS, CannotCheck
from gatekeeper.rungs.smoke.uv_tool import any_version
from gatekeeper.system.user import acting_as
from gatekeeper.trial.copy import remove
from gatekeeper.trial.trial import Access, Trial
from gatekeeper.trial.workspace import Workspace

_COMPILES = re.compile(r"(?i)maturin|meson|scikit.build|cython|pybind11|nanobind|_rust|(ext|cffi).modules")
_NO_BACKEND = re.compile(r"Failed to (resolve|install) requirements from|Failed to (fetch|download)|No interpreter")


class Build(NamedTuple):
    sizes: Mapping[str, int]  # of the files in the wheel
    error: str = ""  # what the build printed, if it failed

    @property
    def has_code(self) -> bool:
        return any(".dist-info/" not in name for name in self.sizes)

    @property
    def cause(self) -> str:
        errors = re.findall(r"(?m)^\W*((?:error|\w*Error|\w*Exception): (?!Failed to build).*)", self.error)
        return one_line(errors[0] if errors else self.error.rpartition("\n")[2])


def compiles_extensions(side: Project) -> bool:
    tables = [side.setting(key) for key in ("build-system", "tool.setuptools")]
    return bool(_COMPILES.search(f"{tables} {side.tree.text('setup.py')}"))


def build(workspace: Workspace, side: Project) -> Build:
    """With the project's own environment if it has the build backend, and else with one that uv fetches first."""
    from uv import find_uv_bin

    python = workspace.python
    needed = {normalized(each.name) for each in requirements.of_build(side.tree)} or {"setuptools"}
    is_installed = needed <= set(map(normalized, python.distributions))
    with workspace.trial(side.tree, "wheel") as trial, any_version(trial):
        _remove_earlier_builds(trial)
        trial.stage()  # some backends ship what git knows of
        command = [find_uv_bin(), "build", "--wheel", "--python", python.executable, "--out-dir", str(trial.spare)]
        env = trial.tool_env(UV_CACHE_DIR=str(trial.spare / "uv"), UV_HTTP_RETRIES="0", NO_COLOR="1")
        for is_isolated in (False, True) if is_installed else (True,):
            if is_isolated:
                _fetch_backend(trial, side, env)
            done = trial.run(
                [*command, "--offline" if is_isolated else "--no-build-isolation"], env=env, timeout=SCRIPT_SECONDS
            )
            if done.timed_out:
                raise CannotCheck(f"it was not built in {SCRIPT_SECONDS} s")
            for file in trial.spare.glob("*.whl"):
                with zipfile.ZipFile(io.BytesIO(trial.read(file))) as archive:
                    return Build({item.filename: item.file_size for item in archive.infolist()})
        failed = Build({}, trial.relative(done.output) or "the build made no wheel")
    if _NO_BACKEND.search(failed.error):
        raise CannotCheck("its build backend is not installed, and could not be fetched", failed.error)
    return failed


def _fetch_backend(trial: Trial, side: Project, env: Mapping[str, str]) -> None:
    """Fill uv's cache. The build runs the project's code, so only this step, which runs none, gets the network."""
    from uv import find_uv_bin

    listed = side.setting("build-system.requires")
    wanted = "\n".join(map(str, listed)) if isinstance(listed, list) else "setuptools"
    command = [find_uv_bin(), "pip", "install", "--no-build", "--python", trial.workspace.python.executable]
    command += ["--target", str(trial.spare / "backend"), "--requirements", "-"]
    replace(trial, access=Access.DOWNLOAD).run(command, env=env, stdin=wanted.encode(), timeout=SCRIPT_SECONDS)


def _remove_earlier_builds(trial: Trial) -> None:
    """setuptools would ship again what they list. A folder that is a link leads to the user's checkout."""
    with acting_as(trial.workspace.user):
        folders = [trial.root, *(path for path in trial.root.iterdir() if not path.is_symlink())]
        leftovers = [path for folder in folders for path in folder.glob("*.egg-info")]
        for path in leftovers + [trial.root / "build"] * (not trial.tree.under("build")):
            remove(path)
