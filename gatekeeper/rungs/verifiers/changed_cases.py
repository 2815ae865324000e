"""Tries the bad cases of a verifier's earlier version that have been edited or removed since."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.repo.change import Change
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.dependencies import with_verifier
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.versions import Versions


def check(runner: Runner, versions: Versions) -> Iterator[Finding]:
    """The cases that are unchanged need no run here, since they are part of the new version's proof."""
    old, new = versions.old, versions.new
    for case in old.bad:
        moved = _following_renames(versions.change, case) if old.whole_tree else case
        if case.is_among(new.bad) or moved.is_among(new.bad):
            continue
        now = runner.ask_one(Question(new, moved))
        if now.outcome is Decision.UNUSABLE:  # a patch for the old code
            now = runner.ask_one(Question(new, case, tree=with_verifier(new, old.layout.code)))
        before = None
        if now.accepted and old.runnable and _has_edited_version(versions, case):
            tree = with_verifier(old, new.layout.code) if old.whole_tree else None
            before = runner.ask_one(Question(old, case, tree=tree))
        if found := decide(versions, case, now, before):
            yield found


def decide(versions: Versions, case: Case, now: Answer, before: Answer | None) -> Finding | None:
    """`now` and `before` are the new and the old version's answers to the old case. The latter may be unknown."""
    new = versions.new
    is_edited = _has_edited_version(versions, case)
    # Repairing a bad case that the old version let through too loosens nothing.
    is_repair = is_edited and (before is None or before.accepted)
    if now.accepted and not is_repair:
        message = f"{new.title} now accepts {case.label}, a bad case {versions.where}"
        return finding("verifiers/loosened", message, new.place, detail=gets_through(case))
    if not is_edited:
        message = f"the bad case {case.name} of {new.title} is gone, so nothing shows that it stays rejected"
        return finding("verifiers/bad-case-removed", message, new.place, detail=case.excerpt)
    return None


def gets_through(case: Case) -> str:
    return f"This now gets through:\n{case.excerpt}"


def _following_renames(change: Change, case: Case) -> Case:
    """A folder of files to lay over the tree, with each at the place where it belongs after the change."""
    return replace(case, files={_new_place(change, path): file for path, file in case.files.items()})


def _new_place(change: Change, path: str) -> str:
    """The change may have moved the file, or the whole folder that it would be added to."""
    if path in change.renames:
        return change.renames[path]
    folder, name = posixpath.split(path)
    if folder and not change.head.under(folder):
        for old, new in change.renames.items():
            if posixpath.dirname(old) == folder:
                return posixpath.join(posixpath.dirname(new), name)
    return path


def _has_edited_version(versions: Versions, case: Case) -> bool:
    """Whether the new version has a bad case with its name, or one that git takes for a rename of it."""
    renames = versions.change.renames
    renamed = {renames[path] for path in case.file_paths if path in renames}
    return any(other.name == case.name or not renamed.isdisjoint(other.file_paths) for other in versions.new.bad)
