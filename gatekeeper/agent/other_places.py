"""Finds the worktrees and branches that a conversation may have worked in, besides the checkout where it stops."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatekeeper.agent import history
from gatekeeper.agent.place import Place
from gatekeeper.agent.start import Start, branch_tips, later_starts, worktrees
from gatekeeper.errors import UsageError
from gatekeeper.repo.git import Git


def find(git: Git, start: Start) -> list[Place]:
    """Git does not record who made a worktree or a branch. A new one counts unless it is plainly someone else's."""
    taken = _taken_by_others(git, start)
    others = list(_opened(path for path in worktrees(git) if path != str(git.root)))
    ours = [other for other in others if str(other.root) not in taken]
    their_tips = {tip for other in others if other not in ours for tip in _commits_visited(other)}

    def is_left_behind(branch: str, tip: str) -> bool:
        is_theirs = branch in taken.values() or tip in their_tips
        return not is_theirs and not any(history.contains(checkout, "HEAD", tip) for checkout in (git, *ours))

    left = {tip: branch for branch, tip in _moved_branches(git, start).items() if is_left_behind(branch, tip)}
    return [*map(Place, ours), *(Place(git, branch) for branch in left.values())]


def _opened(roots: Iterable[str]) -> Iterator[Git]:
    """Git still lists a worktree whose folder was deleted or emptied."""
    for root in map(Path, roots):
        with contextlib.suppress(UsageError):
            if (git := Git.find(root)).root == root:
                yield git


def _taken_by_others(git: Git, start: Start) -> dict[str, str]:
    """The worktrees that were there before, or where a later conversation has started, each with its branch then."""
    taken = {path: branch for path, branch in start.worktrees.items() if path != start.checkout}
    taken |= {later.checkout: later.branch for later in later_starts(start)}
    taken.pop(str(git.root), None)
    return taken


def _moved_branches(git: Git, start: Start) -> dict[str, str]:
    """The branches that end in a commit made since the start. A pushed one counts if it has no local branch."""
    tips = branch_tips(git)

    def is_a_copy(ref: str) -> bool:
        name = ref.split("/", 3)[-1]
        return ref.startswith("refs/remotes/") and (name == "HEAD" or f"refs/heads/{name}" in tips)

    moved = {ref: tip for ref, tip in tips.items() if tip != start.refs.get(ref) and not is_a_copy(ref)}
    made = history.made_since(git, start, moved.values())
    return {ref: tip for ref, tip in moved.items() if tip in made}


def _commits_visited(git: Git) -> list[str]:
    return git.attempt("rev-list", "--walk-reflogs", "HEAD", "--").stdout.decode().split()
