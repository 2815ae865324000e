"""Asks uv itself, offline, whether a lock or an export of it is up to date."""

from __future__ import annotations

import posixpath
import shlex

from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.smoke import compiled_requirements
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.testing.command import SPARE, Command
from gatekeeper.testing.experiment import Experiment

_SECONDS = 60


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


def accepts_lock(subject: Subject, side: Project, path: str) -> bool:
    """Offline, uv can confirm a lock that is right. When it fails, it may only have lacked the network."""
    arguments = ["lock", "--check", "--python", subject.python.executable]
    return _run(subject, side, posixpath.dirname(path), arguments) is not None


def export_differences(subject: Subject, side: Project, path: str) -> dict[str, str] | None:
    """Where a file differs from what the `uv export` in its header writes now. None if uv cannot say."""
    words = compiled_requirements.command_of(side.tree, path)
    folders = (each for each in compiled_requirements.folders(path, words) if f"{each}uv.lock" in side.tree)
    if words[:2] != ["uv", "export"] or (folder := next(folders, None)) is None:
        return None
    arguments = [word for word in words[1:] if word not in ("--locked", "--frozen", "--offline", "--quiet", "-q")]
    # uv prints what it writes, and what it writes is in the copy.
    if (printed := _run(subject, side, folder, [*arguments, "--frozen"])) is None:
        return None
    trees = (side.tree.overlay({path: printed}), side.tree)
    wanted, written = ({*compiled_requirements.pins(tree, path)} for tree in trees)
    command = shlex.join(words[:2])
    extra = {name: f"it has {name} {version}, which `{command}` does not write" for name, version in written - wanted}
    missing = {name: f"{name} {version} is locked, and is not in it" for name, version in wanted - written}
    return dict(sorted((extra | missing).items()))


def _run(subject: Subject, side: Project, folder: str, arguments: list[str]) -> bytes | None:
    """What uv printed; None if it failed."""
    from uv import find_uv_bin

    program = subject.python.program("uv") or find_uv_bin()
    features = requirements.toml(side.tree, posixpath.join(folder, "uv.lock")).get("requires-preview-features")
    preview = ["--preview-features", ",".join(map(str, features))] if isinstance(features, list) else []
    command = Command(
        [program, *arguments, *preview, "--offline", "--directory", folder or "."],
        timeout=_SECONDS,
        variables={"UV_CACHE_DIR": f"{SPARE}/uv", "UV_FROZEN": "0", "UV_LOCKED": "0", "NO_COLOR": "1"},
    )
    done = subject.executor.run(Experiment(for_any_version(side.tree), command=command, purpose="smoke"))
    return None if done.code else done.stdout
