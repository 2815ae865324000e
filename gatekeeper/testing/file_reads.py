"""Lists the files of a copy that its commands opened, so that a result can be reused while those stay the same."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from gatekeeper.system import opened_files
from gatekeeper.trial.copy import parents
from gatekeeper.trial.trial import Trial

# A tool that reads in one of these folders can learn about any file of the tree without opening that file.
_FOLDERS_ABOUT_EVERY_FILE = (".git/", ".mypy_cache/")


@dataclass(eq=False)
class FileReads:
    """The files that were opened in one copy, by their paths from the repository's root."""

    watch: opened_files.Watch = field(default_factory=opened_files.Watch)
    _opened: set[str] = field(default_factory=set)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Ignore the files that are opened inside this block."""
        self._opened |= self.watch.take() or set()  # if some were missed, the watch still says so to `so_far`
        yield
        self.watch.take()  # discarded

    def so_far(self) -> set[str] | None:
        """Return the files that were opened, or None if a command may have depended on any file.

        Earlier commands in this copy count too, since one may leave files for the next.
        """
        latest = self.watch.take()
        if latest is None:
            return None
        self._opened |= latest
        if any(folder in path for path in self._opened for folder in _FOLDERS_ABOUT_EVERY_FILE):
            return None
        return set(map(_source_of, self._opened))


@contextlib.contextmanager
def watching(trial: Trial) -> Iterator[FileReads]:
    if not trial.host.cache.folder:  # no result will be kept, so the cost would be wasted
        yield FileReads()
        return
    folders = {folder for path in trial.sources for folder in parents(path)}
    caches = [posixpath.join(folder, "__pycache__") for folder in folders]
    caches += [str(path.relative_to(trial.copy.folder)) for path in trial.root.glob(".mypy_cache/*")]
    with opened_files.watching(trial.copy.folder, [*folders, *caches]) as watch:
        yield FileReads(watch)


def _source_of(path: str) -> str:
    """Return a/b.py for a/__pycache__/b.*.pyc, and any other path as it is. Python may open only the bytecode."""
    folder, is_bytecode, name = path.partition("__pycache__/")
    return f"{folder}{name.partition('.')[0]}.py" if is_bytecode else path
