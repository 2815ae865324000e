"""The cache folder. An entry that is missing, damaged or unwritable counts as absent."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MARKER = "gatekeeper-project"  # the file in each checkout's cache that names that checkout
_KEEP_SECONDS = 14 * 86400


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


@dataclass(frozen=True)
class Cache:
    folder: Path | None = None  # None keeps nothing

    @classmethod
    def of(cls, project: Path) -> Cache:
        """The cache of one checkout, under GATEKEEPER_CACHE_DIR or the user's cache folder."""
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        home = Path(os.environ.get("GATEKEEPER_CACHE_DIR") or Path(user_cache, "gatekeeper")).resolve()
        folder = home / digest(str(project))[:16]
        try:
            if not folder.is_dir():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                _forget_projects(home)
            (folder / MARKER).write_bytes(os.fsencode(project))
            (folder / ".gitignore").write_text("*\n")  # the cache may be inside the checkout
        except OSError:
            return cls()
        return cls(folder)

    def entry(self, name: str, *inputs: object, most_kept: int = 4) -> Entry:
        """The place for one value. Pass the whole of each thing that it was computed from, not chosen parts.

        Of the entries with one `name`, the `most_kept` that were written last are kept.
        """
        return Entry(self.folder and self.folder / "values" / digest(name)[:16], digest(name, *inputs), most_kept)


@dataclass(frozen=True)
class Entry:
    folder: Path | None
    key: str
    most_kept: int

    def get(self) -> Any:
        if self.folder:
            with contextlib.suppress(OSError, ValueError):
                seal, _, text = (self.folder / self.key).read_text().partition("\n")
                if seal == self._seal(text):
                    return json.loads(text)
        return None

    def get_or_put(self, compute: Callable[[], list[str]]) -> list[str]:
        if (value := self.get()) is None:
            self.put(value := compute())
        return list(value)

    def put(self, value: object) -> None:
        if self.folder is None:
            return
        text = json.dumps(value)
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            draft = self.folder / os.urandom(8).hex()
            draft.write_text(f"{self._seal(text)}\n{text}")
            draft.replace(self.folder / self.key)
            for old in sorted(self.folder.iterdir(), key=os.path.getmtime)[: -self.most_kept]:
                old.unlink()

    def _seal(self, text: str) -> str:
        return hashlib.sha256(f"{self.key}{text}".encode()).hexdigest()


def _forget_projects(home: Path) -> None:
    """Drop the caches of checkouts that are gone or long unused."""
    for mark in home.glob(f"*/{MARKER}"):
        with contextlib.suppress(OSError):
            project = mark.read_bytes()
            if (project and not os.path.isdir(project)) or time.time() - mark.stat().st_mtime > _KEEP_SECONDS:
                shutil.rmtree(mark.parent)
