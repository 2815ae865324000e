"""Keeps a Django project's migrated test database, so that only the first process on each tree has to migrate it."""

from __future__ import annotations

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gatekeeper.system.cache import Entry
from gatekeeper.trial.trial import Trial

_MOST_KEPT = 4  # sources: the base, the head, and the head of earlier runs
_LARGEST = 50_000_000  # bytes
_FASTEST_COMPRESSION = 1


@dataclass(eq=False)
class Databases:
    """The saved databases, by `Launcher.source_digest`. The runtime's `django_database` reads and writes the files."""

    entry: Entry

    def provide(self, trial: Trial, folder: Path, source: str) -> None:
        """Write the databases that were saved for this source into `folder`."""
        for name, text in self._kept.get(source, {}).items():
            trial.write(folder / name, zlib.decompress(base64.b64decode(text)))

    def save(self, trial: Trial, folder: Path, source: str) -> None:
        """Keep the databases that a process left in `folder`, if any of them is new."""
        written = {path.name: trial.read(path) for path in folder.glob("*.db")}
        files = {name: data for name, data in written.items() if 0 < len(data) < _LARGEST}
        if files.keys() - self._kept.get(source, {}).keys():
            packed = {
                name: base64.b64encode(zlib.compress(data, _FASTEST_COMPRESSION)).decode()
                for name, data in files.items()
            }
            self._kept[source] = self._kept.pop(source, {}) | packed  # which makes it the newest
            self.entry.put(dict(list(self._kept.items())[-_MOST_KEPT:]))

    @cached_property
    def _kept(self) -> dict[str, dict[str, str]]:
        return self.entry.get() or {}
