"""Tells the commits that a conversation made from those that it found or fetched."""

from __future__ import annotations

from itertools import takewhile

from gatekeeper.agent.start import Start
from gatekeeper.repo.git import DEFAULT_BRANCHES, Git


def base(git: Git, start: Start, ref: str | None) -> tuple[str, str]:
    """Return the name of the base (`ref`, or the default branch) and its commit, as `Git.merge_base` does.

    The base holds no commit of the conversation's, even if the agent has committed or pushed to that branch.
    """
    if start.head is None or git.commit("HEAD") is None:
        return "", git.empty_tree
    for name in DEFAULT_BRANCHES if ref is None else (ref,):
        if tip := _tip_before_own_commits(git, start, git.full_name(name) or f"refs/heads/{name}"):
            return name, git.merge_base(tip, "HEAD")[1]
    # A tag, a commit, or a branch that the conversation has made.
    name, commit = git.merge_base(ref, "HEAD")
    return name, git.common_ancestor(commit, start.head) or commit


def found_commit(git: Git, start: Start) -> str | None:
    """Return the commit of other people's that the agent has moved to, by switching branches or by pulling.

    None if the agent still builds on the commit where it started, or on an earlier one.
    """
    if start.head is None or git.commit("HEAD") is None:
        return None
    branch = git.full_name("HEAD")
    # On a branch that was there before, another local branch can only come in by a merge, which is the agent's doing.
    stays_on_a_known_branch = branch in start.refs or branch == start.branch
    tips = [start.head, start.refs.get(branch), *(() if stays_on_a_known_branch else start.refs.values())]
    if (upstream := git.full_name("@{upstream}")).startswith("refs/remotes/"):
        tips.append(_fetched_tip(git, upstream, start.refs.get(upstream)))
    excluded = "".join(f"^{tip}\n" for tip in tips if tip).encode()
    own = git.run("rev-list", "--first-parent", "--ignore-missing", "HEAD", "--stdin", stdin=excluded).split()
    found = git.commit(f"{own[-1].decode()}^" if own else "HEAD")
    return None if found is None or git.common_ancestor(found, start.head) == found else found


def _tip_before_own_commits(git: Git, start: Start, branch: str) -> str | None:
    """Return where the branch was at the start, or where fetching has moved it since. None if it did not exist."""
    noted = start.refs.get(branch)
    tip = _fetched_tip(git, branch, noted) if noted and branch.startswith("refs/remotes/") else noted
    return tip and git.commit(tip)


def _fetched_tip(git: Git, remote_branch: str, noted: str | None) -> str | None:
    """Follow the branch's reflog from `noted`, through each fetch, and stop at the first push."""
    reflog = git.attempt("reflog", "show", "--no-show-signature", "--format=%H %gs", remote_branch, "--").stdout
    newest_first = (line.partition(" ") for line in reflog.decode(errors="replace").splitlines())
    tip = noted
    for commit, _, action in reversed(list(takewhile(lambda entry: entry[0] != noted, newest_first))):
        if not action.startswith(("fetch", "pull")):
            break
        tip = commit
    return tip
