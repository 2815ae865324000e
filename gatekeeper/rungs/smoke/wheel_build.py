"""Builds a project's wheel with its own build backend, in the sandbox."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.core.text import one_line
from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.repo.layout import normalized
from gatekeeper.rungs.smoke.subject import SCRIPT_SECONDS, CannotCheck
from gatekeeper.rungs.smoke.uv_tool import for_any_version
from gatekeeper.system.user import acting_as
from gatekeeper.testing.command import SPARE, Command
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.session import Session
from gatekeeper.trial.access import Access
from gatekeeper.trial.copy import remove
from gatekeeper.trial.trial import Trial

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
        """The backend's first error, and not uv's summary of it."""
        errors = re.findall(r"(?m)^\W*((?:error|\w*Error|\w*Exception): (?!Failed to build).*)", self.error)
        return one_line(errors[0] if errors else self.error.rpartition("\n")[2])


def compiles_extensions(side: Project) -> bool:
    tables = [side.setting(key) for key in ("build-system", "tool.setuptools")]
    return bool(_COMPILES.search(f"{tables} {side.tree.text('setup.py')}"))


def build(executor: Executor, side: Project) -> Build:
    """Build the wheel: in the project's own environment if that has the backend, and else with one that uv fetches.

    A build that fails in the project's environment is tried again in the second way.
    """
    python = executor.workspace.python
    needed = {normalized(each.name) for each in requirements.of_build(side.tree)} or {"setuptools"}
    is_installed = needed <= set(map(normalized, python.distributions))
    arguments = ["build", "--wheel", "--python", python.executable, "--out-dir", SPARE]
    with executor.session(for_any_version(side.tree), Access.OFFLINE, "wheel") as session:
        _remove_earlier_builds(session.trial)
        session.trial.stage()  # some backends ship what git knows of
        if is_installed:
            built = _try_to_build(session, [*arguments, "--no-build-isolation"])
            if not built.error:
                return built
        _fetch_backend(session, side)
        built = _try_to_build(session, [*arguments, "--offline"])
    if _NO_BACKEND.search(built.error):
        raise CannotCheck("its build backend is not installed, and could not be fetched", built.error)
    return built


def _try_to_build(session: Session, arguments: list[str]) -> Build:
    done = session.run(_uv(arguments))
    if done.timed_out:
        raise CannotCheck(f"it was not built in {SCRIPT_SECONDS} s")
    for file in session.trial.spare.glob("*.whl"):
        with zipfile.ZipFile(io.BytesIO(session.trial.read(file))) as archive:
            return Build({item.filename: item.file_size for item in archive.infolist()})
    return Build({}, done.output or "the build made no wheel")


def _fetch_backend(session: Session, side: Project) -> None:
    """Fill uv's cache. The build runs the project's code, so only this step, which runs none, gets the network."""
    listed = side.setting("build-system.requires")
    wanted = "\n".join(map(str, listed)) if isinstance(listed, list) else "setuptools"
    arguments = ["pip", "install", "--no-build", "--python", session.trial.host.python.executable]
    arguments += ["--target", f"{SPARE}/backend", "--requirements", "-"]
    replace(session, trial=replace(session.trial, access=Access.DOWNLOAD)).run(_uv(arguments, stdin=wanted.encode()))


def _uv(arguments: list[str], stdin: bytes = b"") -> Command:
    from uv import find_uv_bin

    variables = {"UV_CACHE_DIR": f"{SPARE}/uv", "UV_HTTP_RETRIES": "0", "NO_COLOR": "1"}
    return Command([find_uv_bin(), *arguments], stdin, SCRIPT_SECONDS, variables=variables, is_tool=True)


def _remove_earlier_builds(trial: Trial) -> None:
    """Remove `build/` and `*.egg-info` from the copy, or setuptools would ship again what they list.

    A folder that is a link is skipped, since it leads to the user's checkout.
    """
    with acting_as(trial.host.user):
        folders = [trial.root, *(path for path in trial.root.iterdir() if not path.is_symlink())]
        leftovers = [path for folder in folders for path in folder.glob("*.egg-info")]
        if not trial.tree.under("build"):
            leftovers.append(trial.root / "build")
        for path in leftovers:
            remove(path)
