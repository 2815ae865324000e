"""Finds the versions of each verifier that the commits of the branch wrote. It reads git, and runs no verifier."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gatekeeper.repo.change import Change
from gatekeeper.rungs.verifiers import branch_commits, definition
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, fingerprint
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import pair_up


class BranchVersion(NamedTuple):
    change: Change  # from its commit to the head
    old: Verifier
    new: Verifier | None  # what became of it


def find(sides: Sides) -> Iterator[BranchVersion]:
    """Yield each different version of a verifier that a commit of the branch wrote, oldest first."""
    commits = _commits_before_the_head(sides.change)
    if not commits:
        return

    @functools.lru_cache(maxsize=2)  # a commit is often the parent of the next
    def at(commit: str) -> tuple[Change, Mapping[str, Verifier]]:
        change = sides.change.since(commit)
        return change, sides.verifiers_in(change.base)

    watched = {path for verifier in (*sides.base.values(), *sides.head.values()) for path in _named_files(verifier)}
    seen: list[object] = []  # the keys of the versions yielded so far; they cannot be hashed
    for commit in commits:
        parents = branch_commits.parents(sides.change, commit)
        edited = _edited_in(sides.change, parents, commit)
        may_edit_a_version = (
            not watched.isdisjoint(edited)
            or any(map(sides.layout.is_verifier, edited))
            or (bool(seen) and any(map(sides.layout.is_test, edited)))  # a verifier of this branch may run any test
        )
        if not may_edit_a_version:
            continue
        in_parent = at(parents[0])[1] if parents else {}
        change, in_commit = at(commit)
        for old, new in pair_up(change, in_commit, sides.head).items():
            files = _named_files(old) if old.name in sides.base else _all_files(old)
            if not old.runnable or files.isdisjoint(edited):
                continue
            watched |= files
            # A version that the commit only inherited is the base's, which may have replaced it since.
            inherited = [_key(others[old.name], files) for others in (in_parent, sides.base) if old.name in others]
            key = _key(old, files)
            if key not in seen and key not in inherited:
                seen.append(key)
                yield BranchVersion(change, old, new)


def _commits_before_the_head(change: Change) -> list[str]:
    """Return the branch's commits, or none if its only commit is the very tree that is being checked."""
    commits = branch_commits.since_base(change)
    if commits == [change.head_sha] and change.git.text("rev-parse", f"{change.head_sha}^{{tree}}") == change.head_tree:
        return []
    return commits


def _named_files(verifier: Verifier) -> set[str]:
    return {*verifier.paths, *definition.named_files(verifier)}


def _all_files(verifier: Verifier) -> set[str]:
    return {*verifier.paths, *definition.all_files(verifier, verifier.layout)}


def _edited_in(change: Change, parents: list[str], commit: str) -> set[str]:
    names = change.git.names("diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", *parents, commit)
    return set(map(change.from_root, names))


def _key(verifier: Verifier, files: set[str]) -> object:
    """Return a value that is equal for two versions that judge alike. `files` are those that define the verifier."""
    others = sorted(path for path in files - dependencies_of(verifier).own if not verifier.layout.is_verifier(path))
    data = [verifier.tree.entries.get(path) for path in others]
    cases = [case.files for case in verifier.all_cases]
    is_filled_in = bool(verifier.reference or verifier.bad)
    return fingerprint(verifier), verifier.settings.targets, cases, data, is_filled_in
