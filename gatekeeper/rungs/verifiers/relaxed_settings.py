"""Finds the edits to a verifier's settings that ask less than the earlier version did."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gatekeeper.core.text import decode
from gatekeeper.repo import globs
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import diff
from gatekeeper.rungs.verifiers.settings import Settings
from gatekeeper.rungs.verifiers.versions import Versions

_WILDCARD = re.compile(r"[*?[]")
_FIXED_FOLDERS_OR_EXTENSION = re.compile(r"^[^*?[]*/|\.\w+$")


def find(versions: Versions) -> Iterator[Finding]:
    old, new = versions.old, versions.new
    who = new.title
    place = new.settings_path if new.settings_path in new.tree else new.place
    if new.pending and not old.pending:
        message = f"{who} is now pending, so it blocks nothing; {versions.where} it has to be met"
        yield finding("verifiers/made-pending", message, place)
    if new.settings.new_only and not old.settings.new_only:
        message = f"{who} now has `new_only`, so it lets old violations stay; {versions.where} it does not"
        yield finding("verifiers/loosened", message, place)
    yield from _lost_targets(versions, place)
    old_goal, new_goal = old.settings.goal, new.settings.goal
    if old_goal and not (new_goal and new_goal.implies(old_goal)):
        message = f"the target of {who} moved from {old_goal} to {new_goal or 'none'}"
        yield finding("verifiers/reference-moved", message, place)
    yield from _changed_approved_example(versions, place)
    if _audits_less(old.settings, new.settings):
        yield finding("verifiers/audit-relaxed", f"{who} has fewer `sources` or a longer `max_age_days`", place)


def _lost_targets(versions: Versions, place: str) -> Iterator[Finding]:
    old, new = versions.old, versions.new
    if new.whole_tree:
        return
    if old.whole_tree:
        yield finding("verifiers/target-removed", f"{new.title} no longer checks the whole repository", place)
    for pattern in old.settings.targets:
        if not _is_still_guarded(versions, pattern):
            yield finding("verifiers/target-removed", f"{new.title} no longer guards {pattern}", place)


def _is_still_guarded(versions: Versions, old_pattern: str) -> bool:
    """Whether the new targets cover today's results of the old pattern, and those still to come."""
    old, new = versions.old, versions.new
    patterns = new.settings.targets
    in_lower_case = {pattern.lower() for pattern in patterns}
    only_letter_case_was_corrected = old_pattern in old.empty_targets and old_pattern.lower() in in_lower_case
    if old_pattern in patterns or only_letter_case_was_corrected:
        return True
    old_results = (path for path in old.tree.entries if globs.matched(old_pattern, path))
    renamed = (versions.change.renames.get(path, path) for path in old_results)
    results = [path for path in renamed if path in new.tree.entries]
    if not all(globs.covers(patterns, path) for path in results):
        return False
    future_results = (globs.example(old_pattern, folders) for folders in ("", "some/folder/"))
    if all(globs.covers(patterns, path) for path in future_results):
        return True
    return _follows_moved_results(versions, old_pattern, results)


def _follows_moved_results(versions: Versions, old_pattern: str, results: list[str]) -> bool:
    """Whether the results have moved, now or before, and a new pattern with the same wildcards reaches them."""
    old, new = versions.old, versions.new
    if any(globs.matched(old_pattern, path) for path in new.tree.entries):
        return False
    wildcards = _FIXED_FOLDERS_OR_EXTENSION.sub("", old_pattern) if _WILDCARD.search(old_pattern) else ""
    added = [each for each in new.settings.targets if each not in old.settings.targets and wildcards in each]
    return any(globs.covers(added, path) for path in results or new.tree.entries)


def _changed_approved_example(versions: Versions, place: str) -> Iterator[Finding]:
    old, new = versions.old, versions.new
    if old.approved is None:
        return
    was, now = (decode(data or b"").splitlines() for data in (old.approved, new.approved))
    if was != now or new.approved is None:
        message = f"the approved example of {new.title} {'is gone' if new.approved is None else 'changed'}"
        detail = diff(was, now, f"approved {versions.where}", "approved now")
        yield finding("verifiers/reference-moved", message, new.settings.approved or place, detail=detail)


def _audits_less(old: Settings, new: Settings) -> bool:
    if len(new.sources) < len(old.sources):
        return True
    return old.max_age_days is not None and (new.max_age_days is None or new.max_age_days > old.max_age_days)
