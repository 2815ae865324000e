"""Tells the commits that a conversation made from those that it found or fetched."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from itertools import takewhile

from gatekeeper.agent.place import Place
from gatekeeper.agent.start import Start, branch_tips
from gatekeeper.repo.git import DEFAULT_BRANCHES, Git


def base(place: Place, start: Start, ref: str | None) -> tuple[str, str]:
    """Return the name of the base (`ref`, or the default branch) and its commit, as `Git.merge_base` does.

    The base holds no commit of the conversation's, even if the agent has committed or pushed to that branch.
    """
    git = place.git
    if start.head is None or git.commit(place.ref) is None:
        return "", git.empty_tree
    for name in DEFAULT_BRANCHES if ref is None else (ref,):
        if tip := _tip_before_own_commits(git, start, git.full_name(name) or f"refs/heads/{name}"):
            return name, git.merge_base(tip, place.ref)[1]
    # A tag, a commit, or a branch that the conversation has made.
    name, commit = git.merge_base(ref, place.ref)
    return name, git.common_ancestor(commit, start.head) or commit


def found_commit(place: Place, start: Start) -> str | None:
    """Return the commit of other people's that the agent has moved to, by switching branches or by pulling.

    None if the agent still builds on the commit where it started, or on an earlier one.
    """
    git = place.git
    if start.head is None or git.commit(place.ref) is None:
        return None
    branch = place.branch
    # On a branch that was there before, another local branch can only come in by a merge, which is the agent's doing.
    stays_on_a_known_branch = branch in start.refs or branch == start.branch
    tips = [start.head, start.refs.get(branch), *(() if stays_on_a_known_branch else start.refs.values())]
    if (upstream := git.full_name(place.ref.removeprefix("refs/heads/") + "@{upstream}")).startswith("refs/remotes/"):
        tips.append(_fetched_tip(git, upstream, start.refs.get(upstream)))
    own = _commits(git, [place.ref], tips, "--first-parent")
    found = git.commit(f"{own[-1]}^" if own else place.ref)
    return None if found is None or contains(git, start.head, found) else found


def made_since(git: Git, start: Start, commits: Collection[str]) -> set[str]:
    """Return those of the commits that were not on a branch at the start, and were not fetched since."""
    made = set(commits) & set(_commits(git, commits, [start.head, *start.refs.values()]))
    if not made:
        return made
    moved = (ref for ref, tip in branch_tips(git).items() if tip != start.refs.get(ref))
    return made & set(_commits(git, made, [_fetched_tip(git, ref, start.refs.get(ref)) for ref in moved]))


def contains(git: Git, ref: str, commit: str) -> bool:
    return git.attempt("merge-base", "--is-ancestor", commit, ref).code == 0


def _commits(git: Git, tips: Iterable[str], excluded: Iterable[str | None], *flags: str) -> list[str]:
    """The commits that lead to `tips` and not to `excluded`, newest first."""
    asked = [*tips, *(f"^{tip}" for tip in excluded if tip)]
    listed = git.run("rev-list", *flags, "--ignore-missing", "--stdin", stdin=os.fsencode("\n".join([*asked, ""])))
    return listed.decode().split()


def _tip_before_own_commits(git: Git, start: Start, branch: str) -> str | None:
    """Return where the branch was at the start, or where fetching has moved it since. None if it did not exist."""
    noted = start.refs.get(branch)
    tip = _fetched_tip(git, branch, noted) if noted and branch.startswith("refs/remotes/") else noted
    return tip and git.commit(tip)


def _fetched_tip(git: Git, branch: str, noted: str | None) -> str | None:
    """Follow the branch's reflog from `noted`, through each fetch, and stop at the first push."""
    reflog = git.attempt("reflog", "show", "--no-show-signature", "--format=%H %gs", branch, "--").stdout
    newest_first = (line.partition(" ") for line in reflog.decode(errors="replace").splitlines())
    # A pull into a local branch may merge or rebase the agent's own commits.
    fetching = ("fetch", "pull") if branch.startswith("refs/remotes/") else ("fetch",)
    tip = noted
    for commit, _, action in reversed(list(takewhile(lambda entry: entry[0] != noted, newest_first))):
        if not action.startswith(fetching):
            break
        tip = commit
    return tip
