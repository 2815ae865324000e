"""Asks uv itself, offline, whether a lock or an export of it is up to date."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass

from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.smoke.compiled_requirements import CompiledFile
from gatekeeper.testing.command import SPARE, Command
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment

_SECONDS = 60  # a judgement: offline, uv downloads nothing
_FLAGS_THAT_WE_CHOOSE = ("--locked", "--frozen", "--offline", "--quiet", "-q")


def for_any_version(tree: Tree) -> Tree:
    """The tree without `required-version`. uv would refuse to answer, and `--no-config` hides other settings too."""
    edited = {}
    for path in tree.files:
        if posixpath.basename(path) in ("pyproject.toml", "uv.toml"):
            lines = (tree.read(path) or b"").splitlines(keepends=True)
            kept = [line for line in lines if not line.lstrip().startswith(b"required-version")]
            if kept != lines:
                edited[path] = b"".join(kept)
    return tree.overlay(edited) if edited else tree


@dataclass(frozen=True)
class Uv:
    executor: Executor

    def accepts_lock(self, side: Project, path: str) -> bool:
        """Whether uv confirms, offline, that the lock is up to date. False may only mean that it lacked the network."""
        arguments = ["lock", "--check", "--python", self.executor.workspace.python.executable]
        return self._run(side, posixpath.dirname(path), arguments) is not None

    def export_differences(self, side: Project, path: str) -> dict[str, str] | None:
        """Where a file differs from what the `uv export` in its header writes now. None if uv cannot say."""
        file = CompiledFile(side.tree, path)
        folders = [folder for folder in file.command_folders if f"{folder}uv.lock" in side.tree]
        if not (file.is_uv_export and folders):
            return None
        arguments = [word for word in file.command[1:] if word not in _FLAGS_THAT_WE_CHOOSE]
        # uv prints what it writes, and what it writes is in the copy.
        printed = self._run(side, folders[0], [*arguments, "--frozen"])
        if printed is None:
            return None
        right = set(CompiledFile(side.tree.overlay({path: printed}), path).pins)
        actual = set(file.pins)
        extra = {name: f"it has {name} {version}, which `uv export` does not write" for name, version in actual - right}
        missing = {name: f"{name} {version} is locked, and is not in it" for name, version in right - actual}
        return dict(sorted((extra | missing).items()))

    def _run(self, side: Project, folder: str, arguments: list[str]) -> bytes | None:
        """What uv printed; None if it failed."""
        from uv import find_uv_bin

        program = self.executor.workspace.python.program("uv") or find_uv_bin()
        features = requirements.toml(side.tree, posixpath.join(folder, "uv.lock")).get("requires-preview-features")
        preview = ["--preview-features", ",".join(map(str, features))] if isinstance(features, list) else []
        command = Command(
            [program, *arguments, *preview, "--offline", "--directory", folder or "."],
            timeout=_SECONDS,
            variables={"UV_CACHE_DIR": f"{SPARE}/uv", "UV_FROZEN": "0", "UV_LOCKED": "0", "NO_COLOR": "1"},
        )
        done = self.executor.run(Experiment(for_any_version(side.tree), command=command, purpose="smoke"))
        return None if done.code else done.stdout
