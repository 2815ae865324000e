"""Remembers which findings each turn left, so that an old one that was fixed counts as new if it comes back."""

from __future__ import annotations

from typing import NamedTuple

from gatekeeper.agent import history
from gatekeeper.agent.place import Place
from gatekeeper.agent.start import Start, stashes
from gatekeeper.repo.change import Change
from gatekeeper.system.cache import Cache, Entry

_MOST_STATES = 50


class _Turn(NamedTuple):
    place: str
    branch: str
    commit: str
    findings: list[str]  # their identities


def findings_since(state: Change, place: Place, start: Start) -> list[list[str]]:
    """The findings of each turn that led from `state` to what is in `place` now, and not to another branch."""
    branch = place.branch

    def leads_here(turn: _Turn) -> bool:
        if branch and turn.branch == branch:
            return True
        # Uncommitted edits follow a checkout to another branch, but do not reach another worktree.
        can_arrive = turn.place == place.name or turn.commit != state.head_sha
        return can_arrive and history.contains(place.git, place.ref, turn.commit)

    return [turn.findings for turn in _turns(state, start) if leads_here(turn)]


def remember(state: Change, place: Place, start: Start, findings: list[str]) -> None:
    """Note all the findings in `place`, unless the work in `state` was only set aside."""
    turn = _Turn(place.name, place.branch, place.git.commit(place.ref) or "", findings)
    if turn not in (turns := _turns(state, start)) and not _is_set_aside(state, place, start):
        _entry(state, start).put([*turns, turn])


def _is_set_aside(state: Change, place: Place, start: Start) -> bool:
    """Whether the agent has left the work behind in a stash, in another worktree or on another branch."""
    git = place.git
    is_in_first_checkout = place.ref == "HEAD" and str(git.root) == start.checkout
    has_uncommitted_edits = bool(state.since(state.head_sha).files_in_repository)
    if has_uncommitted_edits and (not is_in_first_checkout or set(stashes(git)) - set(start.stashes)):
        return True
    is_on_first_branch = bool(start.branch) and place.branch == start.branch  # even if its commits were amended
    return not (is_on_first_branch or history.contains(git, place.ref, state.head_sha))


def _turns(state: Change, start: Start) -> list[_Turn]:
    return [_Turn(*turn) for turn in _entry(state, start).get() or ()]


def _entry(state: Change, start: Start) -> Entry:
    return Cache(start.folder).entry("turns", state.head_tree, state.project, most_kept=_MOST_STATES)
