"""Start each sample project with the mypy cache that an earlier test left, so that the standard library is checked once.

Mypy validates every entry, so a cache from another project is as safe as the one that the gate keeps between trees.
"""

import os
import pickle

from gatekeeper.checkers.mypy import Mypy
from gatekeeper.repo import tool_settings
from gatekeeper.system.cache import digest

folder = None  # where the caches are kept; set once for each pytest process
_run = Mypy._run


def _run_with_shared_cache(self, session, args, **env):
    trial = session.trial
    cache = trial.root / ".mypy_cache"
    if folder is None or cache.exists():
        return _run(self, session, args, **env)
    settings = tool_settings.section(trial.tree, self.settings_files)
    saved = folder / digest(settings, self.args, self.workspace.python.version)
    if saved.exists():
        for name, data in pickle.loads(saved.read_bytes()).items():
            trial.write(cache / name, data)
    done = _run(self, session, args, **env)
    if not saved.exists() and done.code in (0, 1):
        files = {path.relative_to(cache): path.read_bytes() for path in cache.rglob("*") if path.is_file()}
        draft = folder / os.urandom(8).hex()
        draft.write_bytes(pickle.dumps(files))
        draft.replace(saved)
    return done


Mypy._run = _run_with_shared_cache
