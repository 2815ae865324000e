"""The working tree as a git tree, made without writing to the user's repository."""

from __future__ import annotations

import os
import posixpath
import shutil
from itertools import accumulate
from pathlib import Path

from gatekeeper.repo.git import Git

TOOL_CACHES = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"})


def take(git: Git, scratch: Path, most_bytes: int | None = None) -> tuple[Git, str, tuple[str, ...]]:
    """Return a Git whose index and new objects live in `scratch`, the tree's id, and the paths with a conflict.

    With `most_bytes`, the smallest files are stored up to that total. The tree only names the content of the others.
    """
    (scratch / "objects/info").mkdir(parents=True, exist_ok=True)
    (scratch / "objects/info/alternates").write_bytes(os.fsencode(git.common / "objects"))
    if (git.folder / "index").exists():
        shutil.copy2(git.folder / "index", scratch / "index")  # git compares file times with the index's own
    git = git.with_env(GIT_INDEX_FILE=str(scratch / "index"), GIT_OBJECT_DIRECTORY=str(scratch / "objects"))

    listed = [(line[0], line[2:]) for line in git.names("ls-files", "-z", "-v", "-cmo", "--exclude-standard")]
    # A file marked assume-unchanged or skip-worktree may differ all the same, and it is what would run.
    marked = [path for tag, path in listed if (tag.islower() or tag == "S") and os.path.lexists(git.root / path)]
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if marked else ():
        _update(git, marked, flag)
    modified = [path for tag, path in listed if tag in "CM"]
    conflicts = tuple({path: None for tag, path in listed if tag == "M"})
    gone = [path for path in modified if (git.root / path).is_dir() and not (git.root / path / ".git").exists()]
    _update(git, gone, "--force-remove")
    untracked = _worth_judging([path for tag, path in listed if tag == "?"])
    changed = [path for path in (*marked, *modified) if path not in gone or (git.root / path).is_symlink()]
    paths = list(dict.fromkeys([*changed, *untracked]))
    too_large = set() if most_bytes is None else _over_the_total(git.root, paths, most_bytes)
    _update(git, [path for path in paths if path not in too_large], "--add", "--remove", "--replace")
    _update(git, sorted(too_large), "--add", "--remove", "--replace", "--info-only")
    return git, git.text("write-tree", *(["--missing-ok"] if too_large else [])), conflicts


def add_objects(scratch: Path, other: Path) -> None:
    """Let the Git of the snapshot in `scratch` read the snapshot in `other` too."""
    with (scratch / "objects/info/alternates").open("ab") as file:
        file.write(b"\n" + os.fsencode(other / "objects"))


def _over_the_total(root: Path, paths: list[str], most_bytes: int) -> set[str]:
    sizes = sorted(((root / path).lstat().st_size, path) for path in paths if os.path.lexists(root / path))
    totals = accumulate(size for size, _ in sizes)
    return {path for (_, path), total in zip(sizes, totals, strict=True) if total > most_bytes}


def _update(git: Git, paths: list[str], *flags: str) -> None:
    if paths:
        git.run("update-index", *flags, "-z", "--stdin", stdin=os.fsencode("\0".join(paths) + "\0"))


def _worth_judging(untracked: list[str]) -> list[str]:
    """Leave out what nobody remembered to ignore: environments, tool caches, nested repositories."""
    environments = tuple(posixpath.dirname(p) + "/" for p in untracked if posixpath.basename(p) == "pyvenv.cfg")
    return [
        path
        for path in untracked
        if not path.endswith("/") and not path.startswith(environments) and not TOOL_CACHES & set(path.split("/"))
    ]
