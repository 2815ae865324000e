"""Pairs each earlier version of a verifier with the head's, across renames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from gatekeeper.repo.change import Change
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.verifier import Verifier, at_base, at_head


@dataclass(frozen=True)
class Versions:
    context: Context
    change: Change  # from the earlier version's commit to the head
    old: Verifier
    new: Verifier
    where: str = "on the base"  # where the earlier version is, in words


def successors_of(context: Context) -> Mapping[Verifier, Verifier | None]:
    """What each of the base's verifiers has become."""
    return pair_up(context.change, context.once(at_base), context.once(at_head))


def pair_up(
    change: Change, earlier: Mapping[str, Verifier], head: Mapping[str, Verifier]
) -> dict[Verifier, Verifier | None]:
    """Match by name, or else by the files that moved. None means that the verifier is gone."""
    unclaimed = [verifier for name, verifier in head.items() if name not in earlier]
    found: dict[Verifier, Verifier | None] = {}
    for name, old in earlier.items():
        found[old] = head.get(name)
        if name not in head and unclaimed:
            shared = [_count_shared_files(change, old, new) for new in unclaimed]
            found[old] = unclaimed.pop(shared.index(max(shared))) if max(shared) else None
    return found


def _count_shared_files(change: Change, old: Verifier, new: Verifier) -> int:
    contents = {new.tree.entries[path].oid for path in new.paths}
    return sum(old.tree.entries[path].oid in contents or change.renames.get(path) in new.paths for path in old.paths)


def is_touched(context: Context, verifier: Verifier) -> bool:
    """Its folder changed, or any script, helper or data file that it is made of."""
    touched = context.change.touched
    if not touched.isdisjoint(verifier.paths):
        return True
    needs = dependencies_of(verifier)
    return not (touched.isdisjoint(needs.own) and touched.isdisjoint(needs.mentioned))
