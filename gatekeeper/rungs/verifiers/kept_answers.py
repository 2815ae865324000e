"""Keeps a verifier's answer to a case for as long as nothing that the run read has changed."""

from __future__ import annotations

import contextlib
import posixpath
import time
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any

from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers.answer import Answer, Decision, TestOutcomes
from gatekeeper.system import opened_files
from gatekeeper.system.cache import Entry, digest
from gatekeeper.trial.copy import parents
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.workspace import Workspace

MAX_AGE_SECONDS = 3600  # only reads inside the copy are seen
_MOST_TREES = 4  # for one question
_STANDS_FOR_ANY_FILE = (".git/", ".mypy_cache/")  # what a tool reads there, it need not read in the tree


@dataclass(eq=False)
class Reads:
    """The files of a copy that were opened, by their paths from the repository's root."""

    watch: opened_files.Watch = field(default_factory=opened_files.Watch)
    paths: set[str] = field(default_factory=set)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.paths |= self.watch.take() or set()
        yield
        self.watch.take()

    def so_far(self) -> set[str] | None:
        """None stands for every file. Earlier runs in this copy count too, since one may leave files for the next."""
        latest = self.watch.take()
        self.paths |= latest or set()
        if latest is None or any(part in path for path in self.paths for part in _STANDS_FOR_ANY_FILE):
            return None
        return {*map(_source_of, self.paths)}


@contextlib.contextmanager
def watching(trial: Trial) -> Iterator[Reads]:
    if not trial.host.cache.folder:
        yield Reads()
        return
    folders = {folder for path in trial.sources for folder in parents(path)}
    caches = [posixpath.join(folder, "__pycache__") for folder in folders]
    caches += [str(path.relative_to(trial.copy.folder)) for path in trial.root.glob(".mypy_cache/*")]
    with opened_files.watching(trial.copy.folder, [*folders, *caches]) as watch:
        yield Reads(watch)


def _source_of(path: str) -> str:
    """Python opens only the bytecode of a module that has not changed."""
    folder, is_bytecode, name = path.partition("__pycache__/")
    return f"{folder}{name.partition('.')[0]}.py" if is_bytecode else path


@dataclass(eq=False)
class KeptAnswers:
    """One verifier's. A key stands for all of a question but its tree."""

    workspace: Workspace
    entry: Entry
    by_key: dict[str, list[Any]]

    @classmethod
    def of(cls, workspace: Workspace, name: str) -> KeptAnswers:
        entry = workspace.cache_entry(f"answers of verifier {name}", most_kept=2)
        stored = (entry.get() or {}).items()
        fresh = {key: [row for row in rows if 0 <= time.time() - row[0] < MAX_AGE_SECONDS] for key, rows in stored}
        return cls(workspace, entry, {key: rows for key, rows in fresh.items() if rows})

    def get(self, key: str, tree: Tree) -> Answer | None:
        rows = (row for _, paths, state, row in self.by_key.get(key, ()) if state == self._state(tree, paths))
        return next(map(_answer_from, rows), None)

    def add(self, key: str, tree: Tree, answer: Answer, read: set[str] | None) -> None:
        paths = None if read is None else sorted(map(self.workspace.change.from_root, read))
        row = [time.time(), paths, self._state(tree, paths), _row_of(answer)]
        self.by_key[key] = [row, *self.by_key.get(key, ())][:_MOST_TREES]

    def save(self) -> None:
        self.entry.put(self.by_key)

    def _state(self, tree: Tree, paths: list[str] | None) -> str:
        """Every name counts, since a run can list a folder or ask whether a file exists without opening it."""
        if paths is None:
            return digest(tree, self.workspace.change.head_sha, self.workspace.change.refs)
        names: Mapping[str, object] = {p: entry.mode if entry.is_file else entry for p, entry in tree.entries.items()}
        return digest(sorted(names.items()), [tree.entries.get(path) for path in paths])


def _row_of(answer: Answer) -> list[object]:
    *sets, from_pytest = astuple(answer.tests)
    places = [sorted(answer.executed), sorted(answer.raised)]
    return [answer.outcome, answer.headline, answer.reason, places, [*map(sorted, sets)], from_pytest]


def _answer_from(row: list[Any]) -> Answer:
    outcome, headline, reason, places, (passed, failed, asserted, broken), from_pytest = row
    executed, raised = (frozenset((path, line) for path, line in each) for each in places)
    tests = TestOutcomes(frozenset(passed), frozenset(failed), frozenset(asserted), frozenset(broken), from_pytest)
    return Answer(Decision(outcome), headline, reason, executed, raised, tests)
