"""Lists the trees that hold only other people's work. What already fails in one of them is not the agent's doing."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from gatekeeper.agent import history
from gatekeeper.agent.place import Place
from gatekeeper.agent.start import Start, stashes
from gatekeeper.errors import GateError
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git


def before(place: Place, change: Change, start: Start) -> list[Change]:
    """The noted tree, the commit that the agent has moved to, and that commit with the person's unfinished edits."""
    if start.tree is None:
        return []
    git = change.git

    def state(commit: str, tree: str, conflicts: tuple[str, ...] = ()) -> Change:
        # Against a base that was pulled since, an earlier tree would seem to undo what the pull brought.
        base = git.common_ancestor(change.base_sha, commit) or change.base_sha
        return Change(git, change.project, base, commit, tree, True, change.base_name, conflicts)

    states = []
    if git.attempt("ls-tree", "-r", start.tree).code == 0:  # git may have pruned the objects that the note borrows
        states.append(state(start.head or git.empty_tree, start.tree, start.conflicts))
    if found := history.found_commit(place, start):
        states.append(state(found, git.text("rev-parse", f"{found}^{{tree}}")))
    commit = found or start.refs.get(place.branch) or start.head
    popped = list(_popped_edits(git, start))
    if start.head and commit and (popped or commit != start.head):
        tree = _with_edits(git, commit, [(start.head, start.tree), *popped])
        if tree and _differs(git, commit, tree):
            states.append(state(commit, tree))
    return states


def _popped_edits(git: Git, start: Start) -> Iterator[tuple[str, str]]:
    """The edits in each noted stash that is gone now, as pairs of trees: before and after."""
    remaining = stashes(git) if start.stashes else []
    for stash in start.stashes:
        if stash not in remaining:
            yield f"{stash}^", stash
            if untracked := git.commit(f"{stash}^3"):
                yield git.empty_tree, untracked


def _with_edits(git: Git, commit: str, edits: list[tuple[str, str]]) -> str | None:
    """Return the tree of `commit` with these edits made again. None if they do not apply."""
    with tempfile.TemporaryDirectory() as folder:
        git = git.with_env(GIT_INDEX_FILE=str(Path(folder, "index")))
        try:
            git.run("read-tree", commit)
            for old, new in edits:
                if patch := git.run("diff-tree", "--patch", "--binary", old, new):
                    git.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
            return git.text("write-tree")
        except GateError:
            return None


def _differs(git: Git, commit: str, tree: str) -> bool:
    return git.text("rev-parse", f"{commit}^{{tree}}") != tree
