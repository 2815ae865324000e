"""Pairs each earlier version of a verifier with the head's, across renames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gatekeeper.repo.change import Change
from gatekeeper.rungs.verifiers.verifier import Verifier


@dataclass(frozen=True)
class Versions:
    change: Change  # from the earlier version's commit to the head
    old: Verifier
    new: Verifier
    on_branch: bool = False  # the earlier version is in a commit of this branch, and not on the base

    @property
    def where(self) -> str:
        """Where the earlier version is, in words."""
        return in_commit(self.change) if self.on_branch else "on the base"

    @property
    def old_title(self) -> str:
        """How a message names the earlier version: "the version of verifier 'links' on the base"."""
        return f"the version of {self.new.title} {self.where}"

    @property
    def have_same_settings(self) -> bool:
        """Whether the two have the same settings apart from `pending`, which cannot change an answer."""
        return self.old.settings.without_pending() == self.new.settings.without_pending()


def in_commit(change: Change) -> str:
    return f"in commit {change.base_sha[:7]}"


def pair_up(
    change: Change, earlier: Mapping[str, Verifier], head: Mapping[str, Verifier]
) -> dict[Verifier, Verifier | None]:
    """Map each earlier verifier to the head's with its name, or else with most of its files; None if it is gone."""
    unclaimed = [verifier for name, verifier in head.items() if name not in earlier]
    found: dict[Verifier, Verifier | None] = {}
    for name, old in earlier.items():
        new = head.get(name) or _most_alike(change, old, unclaimed)
        if new in unclaimed:
            unclaimed.remove(new)
        found[old] = new
    return found


def _most_alike(change: Change, old: Verifier, candidates: list[Verifier]) -> Verifier | None:
    shared = {new: _count_shared_files(change, old, new) for new in candidates}
    return max((new for new in candidates if shared[new]), key=lambda new: shared[new], default=None)


def _count_shared_files(change: Change, old: Verifier, new: Verifier) -> int:
    contents = {new.tree.entries[path].oid for path in new.paths}
    return sum(old.tree.entries[path].oid in contents or change.renames.get(path) in new.paths for path in old.paths)
