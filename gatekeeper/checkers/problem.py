"""A problem that a linter or type checker reports, and how to tell new ones from those on the base."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree


@dataclass(frozen=True, order=True)
class Problem:
    path: str
    line: int
    code: str
    message: str


def introduced(change: Change, now: Iterable[Problem], before: Iterable[Problem]) -> list[Problem]:
    """The head's problems that the base did not have. Each old one excuses at most one new one."""
    left, old = sorted(now), sorted(before)
    lines: dict[tuple[Tree, str], list[bytes]] = {}

    def text(tree: Tree, problem: Problem) -> bytes:
        if (tree, problem.path) not in lines:
            lines[tree, problem.path] = (tree.read(problem.path) or b"").splitlines()
        return b"".join(b"".join(lines[tree, problem.path][problem.line - 1 : problem.line]).split())

    def moved(problem: Problem) -> Problem:
        """Where a problem of the base is now. Every line of one hunk counts as the same place."""
        path, shift = change.renames.get(problem.path, problem.path), 0
        for number, hunk in enumerate(change.hunks(path), 1):
            if problem.line in hunk.old:
                return replace(problem, path=path, line=-number)
            if hunk.old.stop <= problem.line:
                shift = hunk.new.stop - hunk.old.stop
        return replace(problem, path=path, line=problem.line + shift)

    def placed(problem: Problem) -> Problem:
        hunks = enumerate(change.hunks(problem.path), 1)
        return next((replace(problem, line=-number) for number, hunk in hunks if problem.line in hunk.new), problem)

    def gist(problem: Problem) -> tuple[str, str]:
        """The code and message without line numbers, lengths and module paths, which change when code moves."""
        return problem.code, re.sub(r"(?<=line )\d+|(?<=\()\d+(?= >)|\b(\w+\.)+(?=\w)", "", problem.message)

    def same(tree: Tree, place: Callable[[Problem], Problem]) -> list[Callable[[Problem], Hashable]]:
        """Keys under which two problems count as the same, the most reliable first."""

        def rewritten(p: Problem) -> Hashable:
            return p.path in change.touched and (gist(p), text(tree, p))

        return [
            lambda p: (place(p), p.path in change.touched and text(tree, p)),
            lambda p: (place(p).path, place(p).line, gist(p)),
            lambda p: rewritten(p) or object(),  # the line was moved, within its file or to another
            lambda p: (place(p).path, place(p).line, p.code) if place(p).line > 0 else object(),  # reworded
        ]

    for old_key, new_key in zip(same(change.base, moved), same(change.head, placed), strict=True):
        unmatched = defaultdict(list)
        for problem in old:
            unmatched[old_key(problem)].append(problem)
        not_excused = []
        for problem in left:
            if twins := unmatched.get(new_key(problem)):
                twins.pop()
            else:
                not_excused.append(problem)
        left = not_excused
        old = [problem for twins in unmatched.values() for problem in twins]
    return left
