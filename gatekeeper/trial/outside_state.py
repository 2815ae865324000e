"""What a run depended on outside its tree, and whether any of that has changed since."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from gatekeeper.system.cache import digest
from gatekeeper.system.network import servers
from gatekeeper.trial import ignored_files, location
from gatekeeper.trial.workspace import Workspace

_MOST_FILES_IN_A_FOLDER = 50_000
_EXISTS, _SERVERS = "exists:", "the servers of this machine"
_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]+\.pyc$")


def dependencies(workspace: Workspace) -> list[str]:
    """What the run depended on outside the tree.

    A path that ends in a slash stands for every file below it, and one after `_EXISTS` only for being there or not.
    """
    root = workspace.change.git.root
    standard = tuple(folder + os.sep for folder in workspace.python.path if Path(folder, "os.py").exists())
    read = {_BYTECODE.sub(r"\1.py", path) for path in workspace.outside_use.files_read}
    read = {path for path in read if "-packages/" in path or not path.startswith(standard)}
    ours = str(Path(__file__).parent.parent)
    packages = {folder for folder in (*sys.path, *workspace.python.path) if folder.endswith("-packages")}
    # A type checker reads the source of an editable package even if no test imports it.
    editable = {
        folder
        for folder in workspace.python.path
        if not (folder in packages or (folder + os.sep).startswith((*standard, ours + os.sep, f"{root}{os.sep}")))
    }
    linked = {source.link for path, source in workspace.ignored.items() if source.link == str(root / path)}
    whole = {ours, *editable, *(path for path in linked if path and not ignored_files.is_environment(path))}
    above = map(str, location.settings_above(root))
    paths = {workspace.executable, *read, *packages, *above, *(path + os.sep for path in whole)}
    paths |= {_EXISTS + path for path in workspace.outside_use.paths_looked_for if not path.startswith(standard)}
    # Compiled code, such as libpq, connects unseen. A test that skipped itself may have looked for a server that way.
    return sorted(paths | {_SERVERS} if workspace.outside_use.skipped_tests else paths)


def state_of(paths: Iterable[str], unchanged_since_ns: float = float("inf")) -> str | None:
    """Digest the paths as they are now. None if a file was modified after `unchanged_since_ns`."""
    states: list[object] = []
    for path in _expanded(paths):
        if path == _SERVERS or path.startswith(_EXISTS):
            states.append(servers.listening() if path == _SERVERS else os.path.exists(path.removeprefix(_EXISTS)))
            continue
        try:
            info = os.stat(path)
            if stat.S_ISDIR(info.st_mode):  # not by its time, which changes whenever bytecode is written
                states.append((path, sorted(set(os.listdir(path)) - {"__pycache__"})))
            elif info.st_mtime_ns > unchanged_since_ns:
                return None
            else:
                states.append((path, info.st_size, info.st_mtime_ns, info.st_ino))
        except (OSError, ValueError):
            states.append(path)
    return digest(states)


def _expanded(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if path.endswith(os.sep) and path != os.sep:
            yield from sorted(islice(ignored_files.files_in(path[:-1]), _MOST_FILES_IN_A_FOLDER))
        else:
            yield path
