"""Finds what an earlier version of a verifier rejected and the new one accepts. Only a person can allow that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatekeeper.core.text import clip, decode
from gatekeeper.repo import globs
from gatekeeper.repo.change import Change
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import met_by_editing, real_results
from gatekeeper.rungs.verifiers.answer import Answer, Decision, diff
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, fingerprint
from gatekeeper.rungs.verifiers.proving import Proof, label
from gatekeeper.rungs.verifiers.runner import Question, ask, ask_one, with_verifier
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions

_MOST_SEARCHED = 12  # bad cases of one verifier that are shortened in search of a raised limit


def removed(old: Verifier, where: str = "") -> Finding:
    guarded = "the repository" if old.whole_tree else ", ".join(old.settings.targets)
    message = f"{old.title}{f', which is {where},' if where else ''} is gone"
    message += f", so it no longer guards {guarded}" if guarded else ""
    return finding("verifiers/removed", message, old.place, detail=old.reference)


def compare(versions: Versions, proof: Proof, passing: Sequence[Question]) -> Iterator[Finding]:
    """`passing` are the real results that the new verifier has accepted."""
    context, old, new = versions.context, versions.old, versions.new
    if not new.runnable:
        return
    yield from _changed_bad_cases(versions)
    if not old.runnable:
        return
    yield from _relaxed_settings(versions)
    accepted = []
    already_reported = not old.pending if new.pending else proof.on_project and proof.on_project.finding
    if (old.pending or versions.change is not context.change) and not already_reported:
        accepted, passing = list(met_by_editing.compare(versions)), ()
    if old.whole_tree == new.whole_tree and fingerprint(old) != fingerprint(new) and not accepted:
        accepted = list(_newly_accepted(versions, proof, passing))
        if not accepted and not new.whole_tree:
            rejected = [r.case.files for r in proof.results if r.case and not r.good and r.answer.rejected]
            kept = [case for case in old.bad if case.files in rejected or case.name in {c.name for c in new.bad}]
            accepted = list(_raised_limits(versions, kept[:_MOST_SEARCHED]))
    yield from accepted


def _case_text(case: Case) -> str:
    parts = (f"{inner}:\n" * bool(inner) + decode(file.data[:4000]) for inner, file in case.files.items())
    is_binary = any(b"\0" in file.data[:4000] for file in case.files.values())
    return "(binary)" if is_binary else clip("\n".join(parts), 1500)


def _gets_through(case: Case) -> str:
    return f"This now gets through:\n{_case_text(case)}"


def _changed_bad_cases(versions: Versions) -> Iterator[Finding]:
    """Try the old bad cases that were edited or removed. The others have just been run."""
    context, old, new = versions.context, versions.old, versions.new
    for case in old.bad:
        moved = {_moved_path(versions.change, p) if old.whole_tree else p: file for p, file in case.files.items()}
        if any(other.files in (case.files, moved) for other in new.bad):
            continue
        answer = ask_one(context, Question(new, replace(case, files=moved)))
        if answer.outcome is Decision.UNUSABLE:  # a patch for the old code
            answer = ask_one(context, Question(new, case, tree=with_verifier(new, old.layout.code)))
        edited = _has_edited_version(versions.change, case, new)
        if answer.accepted and (not edited or _was_rejected(context, old, new, case)):
            message = f"{new.title} now accepts {label(case)}, a bad case {versions.where}"
            yield finding("verifiers/loosened", message, new.place, detail=_gets_through(case))
        elif not edited:
            message = f"the bad case {case.name} of {new.title} is gone, so nothing shows that it stays rejected"
            yield finding("verifiers/bad-case-removed", message, new.place, detail=_case_text(case))


def _moved_path(change: Change, path: str) -> str:
    """Where a file of an overlay belongs, now that the change has moved that file or its whole folder."""
    folder = posixpath.dirname(path)
    if path in change.renames or not folder or change.head.under(folder):
        return change.renames.get(path, path)
    siblings = (new for old, new in change.renames.items() if posixpath.dirname(old) == folder)
    return next((posixpath.join(posixpath.dirname(new), posixpath.basename(path)) for new in siblings), path)


def _has_edited_version(change: Change, case: Case, new: Verifier) -> bool:
    """The case is still there, edited, under its name or one that git takes for a rename."""
    moved = [change.renames.get(posixpath.join(case.path, inner).rstrip("/"), "") for inner in case.files]
    return any(o.name == case.name or any(f"{path}/".startswith(f"{o.path}/") for path in moved) for o in new.bad)


def _was_rejected(context: Context, old: Verifier, new: Verifier, case: Case) -> bool:
    """Repairing a bad case that the old verifier already accepted loosens nothing."""
    if not old.runnable:
        return False
    tree = with_verifier(old, new.layout.code) if old.whole_tree else None
    return not ask_one(context, Question(old, case, tree=tree)).accepted


def _relaxed_settings(versions: Versions) -> Iterator[Finding]:
    old, new = versions.old, versions.new
    who, place = new.title, new.settings_path if new.settings_path in new.tree else new.place
    if new.pending and not old.pending:
        message = f"{who} is now pending, so it blocks nothing; {versions.where} it has to be met"
        yield finding("verifiers/made-pending", message, place)
    if old.whole_tree and not new.whole_tree:
        yield finding("verifiers/target-removed", f"{who} no longer checks the whole repository", place)
    for pattern in () if new.whole_tree else old.settings.targets:
        if not _still_guarded(versions.change, old, new, pattern):
            yield finding("verifiers/target-removed", f"{who} no longer guards {pattern}", place)
    if (goal := old.settings.goal) and not (new.settings.goal and new.settings.goal.implies(goal)):
        message = f"the target of {who} moved from {goal} to {new.settings.goal or 'none'}"
        yield finding("verifiers/reference-moved", message, place)
    if old.approved is not None:
        was, now = (decode(data or b"").splitlines() for data in (old.approved, new.approved))
        if was != now or new.approved is None:
            message = f"the approved example of {who} {'is gone' if new.approved is None else 'changed'}"
            detail = diff(was, now, f"approved {versions.where}", "approved now")
            yield finding("verifiers/reference-moved", message, new.settings.approved or place, detail=detail)
    age, new_age = old.settings.max_age_days, new.settings.max_age_days
    if len(new.settings.sources) < len(old.settings.sources) or (age and (new_age is None or new_age > age)):
        yield finding("verifiers/audit-relaxed", f"{who} has fewer `sources` or a longer `max_age_days`", place)


def _still_guarded(change: Change, old: Verifier, new: Verifier, pattern: str) -> bool:
    patterns, renames = new.settings.targets, change.renames
    if pattern in patterns or (pattern in old.empty_targets and pattern.lower() in map(str.lower, patterns)):
        return True
    files = [renames.get(path, path) for path in old.tree.entries if globs.matched(pattern, path)]
    files = [path for path in files if path in new.tree.entries]
    if not all(globs.covers(patterns, path) for path in files):
        return False
    if all(globs.covers(patterns, globs.example(pattern, folders)) for folders in ("", "some/folder/")):
        return True
    # The results moved, or had moved before, and the pattern follows them.
    matches_nothing = not any(globs.matched(pattern, path) for path in new.tree.entries)
    wildcard = re.sub(r"^[^*?[]*/|\.\w+$", "", pattern) if re.search(r"[*?[]", pattern) else ""
    new_patterns = [other for other in patterns if other not in old.settings.targets and wildcard in other]
    return matches_nothing and any(globs.covers(new_patterns, path) for path in files or new.tree.entries)


def _newly_accepted(versions: Versions, proof: Proof, passing: Sequence[Question]) -> Iterator[Finding]:
    """Run the old verifier on the new results and the new good cases."""
    context, old, new = versions.context, versions.old, versions.new
    tree, needs = with_verifier(old, new.layout.code), dependencies_of(old)
    # The old verifier looks for what it judges under the old names.
    named = {a: b for a, b in versions.change.renames.items() if a not in needs.own and a.split("/")[0] in needs.code}
    tree = tree.overlay({a: tree.entries[b] for a, b in named.items() if old.whole_tree and b in tree})
    changed = real_results.changed_results(context, new)
    questions = [Question(old, at=q.at, tree=tree) for q in passing if q.at is None or q.at in changed]
    accepted = [result.case for result in proof.results if result.case and result.good and result.answer.accepted]
    known = [case.files for case in (*old.good, *old.bad)]
    questions += [Question(old, case, tree=tree) for case in accepted if case.files not in known]
    for question, answer in zip(questions, ask(context, questions), strict=True):
        if answer.rejected:
            case = question.case or (question.at and Case(question.at, {}).with_data(tree.read(question.at) or b""))
            yield _now_accepted(versions, question.at or label(question.case), case or None, answer)


def _now_accepted(versions: Versions, what: str, case: Case | None, before: Answer) -> Finding:
    new = versions.new
    message = f"{new.title} now accepts {what}, which {versions.where} it rejects: {before.headline}"
    detail = _gets_through(case) if case else before.detail
    return finding("verifiers/loosened", message, new.place, detail=detail)


def _raised_limits(versions: Versions, cases: Sequence[Case]) -> Iterator[Finding]:
    """A raised limit may still reject every bad case. So try each one's shortest prefix that was rejected."""
    context, old, new = versions.context, versions.old, versions.new
    for case in cases:
        shortest = _shortest_rejected_prefix(context, old, case)
        if shortest and ask_one(context, Question(new, shortest[0])).accepted:
            yield _now_accepted(versions, f"the start of {label(case)}", *shortest)


def _shortest_rejected_prefix(context: Context, old: Verifier, case: Case) -> tuple[Case, Answer] | None:
    """Bisect over the places where a word ends."""
    data = (case.data or b"").rstrip()
    ends = [word.end() for word in re.finditer(rb"\S+", data[:100_000]) if re.search(rb"\w", word[0])]
    low, high, shortest = 0, len(ends) - 1, None
    while low < high and b"\0" not in data:
        middle = (low + high) // 2
        shorter = case.with_data(data[: ends[middle]] + b"\n")
        answer = ask_one(context, Question(old, shorter))
        if answer.rejected:
            high, shortest = middle, (shorter, answer)
        else:
            low = middle + 1
    return shortest
