"""Lists the commits that a branch has made since its base, and says when a shallow clone lacks some of them."""

from __future__ import annotations

from gatekeeper.core.text import one_line
from gatekeeper.repo.change import Change


def since_base(change: Change, *paths: str) -> list[str]:
    """Return the branch's commits, oldest first and without merges. With `paths`, only those that edit them."""
    if change.base_sha == change.head_sha:
        return []
    span = f"{change.base_sha}..{change.head_sha}"
    flags = ("--no-merges", "--full-history", "--topo-order", "--reverse")
    return change.git.attempt("rev-list", *flags, span, "--", *map(change.to_root, paths)).stdout.decode().split()


def parents(change: Change, commit: str) -> list[str]:
    """Return the parents that the commit itself records. `git log` would hide some in a shallow clone."""
    header = change.git.run("cat-file", "commit", commit).partition(b"\n\n")[0].decode(errors="replace")
    return [line.removeprefix("parent ") for line in header.split("\n") if line.startswith("parent ")]


def why_incomplete(change: Change) -> str:
    """Return why some commits of the branch cannot be read, or "" if this clone has them all."""
    if change.base_sha == change.head_sha:
        return ""
    listed = change.git.attempt("rev-list", f"{change.base_sha}..{change.head_sha}")
    if listed.code:
        return one_line(listed.output)
    shallow = change.git.common / "shallow"  # lists the commits whose parents were not fetched
    cut_off = set(shallow.read_text().split()) if shallow.is_file() else set()
    for commit in sorted(cut_off.intersection(listed.stdout.decode().split())):
        for parent in parents(change, commit):
            is_part_of_the_base = change.git.attempt("merge-base", "--is-ancestor", parent, change.base_sha).code == 0
            if not is_part_of_the_base:
                return f"this clone's history ends at {commit[:7]}"
    return ""
