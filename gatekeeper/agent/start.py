"""Notes the state of the repository when a conversation starts. The note is kept in the cache folder."""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from gatekeeper.agent.event import Event
from gatekeeper.repo import snapshot
from gatekeeper.repo.change import project_of
from gatekeeper.repo.git import Git
from gatekeeper.system.cache import Cache, Entry, digest
from gatekeeper.trial.copy import remove

_MOST_KEPT = 100  # for one repository; the notes that were used last are kept
# Of uncommitted files in one note. The rest, such as a data set, is read from the working tree if it has not changed.
_MOST_BYTES = 10 * 2**20


@dataclass(frozen=True)
class Start:
    folder: Path  # holds the note, and the git objects of `tree` that the repository does not have
    project: str  # the one that the agent started in, from the repository's root
    head: str | None  # None: the repository had no commit
    branch: str  # the full name of the branch that was checked out; "" for a detached HEAD
    refs: dict[str, str]  # the commit of each local and remote-tracking branch, by its full name
    checkout: str  # the root of the worktree that the agent started in
    worktrees: dict[str, str]  # the branch of each one, by its root
    stashes: list[str]
    time: float
    tree: str | None = None  # the working tree; None if it was not seen before the agent could edit it
    conflicts: tuple[str, ...] = ()


def note(git: Git, event: Event, *, with_tree: bool) -> Start | None:
    """Return the note of this conversation, and make it now if there is none. None if no note can be kept.

    A note is never replaced, or the agent's own edits would become part of the start. For the same reason, pass
    `with_tree` only if the agent has done nothing yet.
    """
    cache = Cache.of(git.common)  # shared by the repository's worktrees, since an agent may move to another
    if not (event.session_id and cache.folder):
        return None
    folder = cache.folder / "starts" / digest(event.session_id)[:16]
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # an agent may run two of our hooks at once
            return _read(git, folder) or _write(git, folder, Path(event.cwd).absolute(), with_tree)
    return None


def later_starts(start: Start) -> list[Start]:
    """The notes of the repository's conversations that began after this one."""
    notes = map(_load, start.folder.parent.iterdir())
    return [other for other in notes if other and other.time > start.time]


def branch_tips(git: Git) -> dict[str, str]:
    listed = git.text("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes")
    return dict(line.split(" ") for line in listed.split("\n") if line)


def worktrees(git: Git) -> dict[str, str]:
    """The branch of each worktree, by its root; "" for a detached HEAD."""
    found = {}
    for block in git.text("worktree", "list", "--porcelain").split("\n\n"):
        values = {key: value for key, _, value in (line.partition(" ") for line in block.split("\n"))}
        if "worktree" in values:
            found[os.path.realpath(values["worktree"])] = values.get("branch", "")
    return found


def stashes(git: Git) -> list[str]:
    return git.attempt("rev-list", "--walk-reflogs", "refs/stash", "--").stdout.decode().split()


def _read(git: Git, folder: Path) -> Start | None:
    start = _load(folder)
    if start and start.head and not git.commit(start.head):  # as after a new clone in the same place
        return None
    return start


def _write(git: Git, folder: Path, cwd: Path, with_tree: bool) -> Start:
    start = Start(
        folder=folder,
        project=project_of(cwd, git.root),
        head=git.commit("HEAD"),
        branch=git.full_name("HEAD"),
        refs=branch_tips(git),
        checkout=str(git.root),
        worktrees=worktrees(git),
        stashes=stashes(git),
        time=time.time(),
    )
    _save(start)  # before the slow part, in case the agent ends the hook for taking too long
    if with_tree:
        _, tree, conflicts = snapshot.take(git, folder, _MOST_BYTES)
        (folder / "index").unlink(missing_ok=True)
        start = replace(start, tree=tree, conflicts=conflicts)
        _save(start)
    with contextlib.suppress(OSError):  # another conversation may be removing the same notes
        for old in sorted(folder.parent.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            remove(old)
    return start


def _save(start: Start) -> None:
    _entry(start.folder).put({name: value for name, value in asdict(start).items() if name != "folder"})


def _load(folder: Path) -> Start | None:
    kept = _entry(folder).get()
    return None if kept is None else Start(folder, **kept | {"conflicts": tuple(kept["conflicts"])})


def _entry(folder: Path) -> Entry:
    """A note with other fields, from another release, counts as absent."""
    return Cache(folder).entry("start", [each.name for each in fields(Start)])
