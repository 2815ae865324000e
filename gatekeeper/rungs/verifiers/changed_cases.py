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
    """Yield a finding for each old bad case that the new version accepts, or that is gone.

    An unchanged case needs no run here, since it is part of the new version's proof.
    """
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
    """Return the finding for an old bad case that the new version lacks, if it deserves one.

    `now` is the new version's answer to it. `before` is the old version's, or None if that was not asked.
    - It is now accepted: a loosening, unless the case was edited and the old version did not reject it either.
    - Otherwise, if no edited case takes its place: a removed case.
    """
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
    """Return the case, a folder to lay over the tree, with each file moved as the change has moved the project's."""
    return replace(case, files={_new_place(change, path): file for path, file in case.files.items()})


def _new_place(change: Change, path: str) -> str:
    """Return where `path` belongs after the change, which may have moved the file or its whole folder."""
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
