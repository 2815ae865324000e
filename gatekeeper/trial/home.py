"""The scratch home folder of an experiment.

It starts as links to what the real one holds, so reading works. The sandbox denies a write through a link, and the
project's Python replaces the link with a copy just before such a write (see the runtime's `copy_on_write`).
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Container, Iterable
from pathlib import Path

# Real folders from the start, so that programs other than Python can make their own folders in them.
XDG_FOLDERS = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_LARGEST_COPIED = 256 * 2**20


def variables(scratch: Path, env: dict[str, str]) -> dict[str, str]:
    """The environment variables that make `scratch` the home folder."""
    moved = {name: str(scratch / folder) for name, folder in XDG_FOLDERS.items() if name in env}
    return moved | {"HOME": str(scratch), "UV_CACHE_DIR": str(scratch / ".uv-cache")}


def link(scratch: Path, env: dict[str, str], left_out: Container[str]) -> None:
    """Fill `scratch` with links into the home folder that `env` names, but not to the paths that are `left_out`."""
    real = _real_home(env)
    origins = {folder: Path(env.get(name) or real / folder) for name, folder in XDG_FOLDERS.items()}
    for folder, origin in (origins | {".local": real / ".local", ".": real}).items():
        with contextlib.suppress(OSError):
            names = [name for name in os.listdir(origin) if str(origin / name) not in left_out]
            (scratch / folder).mkdir(parents=True, exist_ok=True)
            for name in names:
                with contextlib.suppress(FileExistsError):
                    os.symlink(origin / name, scratch / folder / name)


def copy_files(scratch: Path, env: dict[str, str], paths: Iterable[str]) -> None:
    """With no kernel sandbox a link would be writable, so copy those of `paths` that are in the home folder."""
    real = _real_home(env)
    for path in map(Path, paths):
        with contextlib.suppress(OSError):
            if path.is_relative_to(real) and path.suffix != ".py" and path.stat().st_size <= _LARGEST_COPIED:
                target = scratch / path.relative_to(real)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, target)


def _real_home(env: dict[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~")).absolute()
