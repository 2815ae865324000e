"""Finishes a pending verifier: saves the state before the fix as its bad case, and removes `pending`."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.errors import UsageError
from gatekeeper.repo.change import Change
from gatekeeper.report import Finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import definition, earlier_commits, met_by_editing, real_results, settings
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import BEFORE_THE_FIX, Case, File, suffix_of
from gatekeeper.rungs.verifiers.runner import Question, ask
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions, successors_of

_MOST_TRIES = 16  # runs spent on leaving unrelated files out of the patch
_PENDING_LINE = re.compile(r"""^[ \t]*["']?pending["']?[ \t]*=[ \t]*true\b.*(\n|\Z)""", re.MULTILINE)
_DIFF = ("diff-tree", "-r", "-p", "--binary", "--no-renames", "--src-prefix=a/", "--dst-prefix=b/")


@dataclass(frozen=True)
class BadCase:
    case: Case
    answer: Answer


def loosenings(context: Context, verifier: Verifier) -> list[Finding]:
    """Why the gate would say that the verifier was met by weakening it, once it is no longer pending."""
    finished = replace(verifier, settings=replace(verifier.settings, pending=False))
    for old, new in successors_of(context).items():
        if new is verifier and old.pending and old.runnable:
            return list(met_by_editing.compare(Versions(context, context.change, old, finished)))
    for change, old, new in earlier_commits.earlier_versions(context):
        if new is verifier:
            versions = Versions(context, change, old, finished, f"in commit {change.base_sha[:7]}")
            if (found := list(met_by_editing.compare(versions))) and earlier_commits.was_working(context, old):
                return found
    return []


def find_bad_case(context: Context, verifier: Verifier) -> BadCase | None:
    """Undo the change, or else all that happened since the verifier became pending, and see it rejected."""
    for change in _changes_to_undo(context, verifier):
        if found := (_undo_patch if verifier.whole_tree else _old_result)(context, verifier, change):
            return found
    return None


def _changes_to_undo(context: Context, verifier: Verifier) -> Iterator[Change]:
    change = context.change
    yield change
    if change.git.commit(change.head_sha):
        place = change.to_root(verifier.settings_path)
        for commit in change.git.text("rev-list", "--max-count=3", change.head_sha, "--", place).split():
            if commit != change.base_sha:
                yield change.since(commit)


def _undo_patch(context: Context, verifier: Verifier, change: Change) -> BadCase | None:
    defining, layout = definition.all_files(verifier, context.layout_of(change.base)), verifier.layout
    files = [path for path in sorted(change.touched - defining) if not layout.is_verifier(path)]
    files = [path for path in files if path in change.base or path in change.head]
    place = _free_name(context, verifier, ".patch")

    def undo(paths: Sequence[str]) -> BadCase:
        relative = [f"--relative={change.project}/"] if change.project else []
        patch = change.git.run(*_DIFF, *relative, change.head_tree, change.base_sha, "--", *map(change.to_root, paths))
        case = Case(place, {}).with_data(patch)
        return BadCase(case, real_results.run_traced(context, Question(verifier, case)))

    if not files or not (best := undo(files)).answer.rejected:
        return None
    # The fewer files a patch has, the longer it keeps applying. Try without each half, quarter and so on.
    parts, tries = [files], 0
    while parts and tries < _MOST_TRIES:
        part = parts.pop(0)
        if rest := [path for path in files if path not in part]:
            smaller, tries = undo(rest), tries + 1
            if real_results.same_answer(smaller.answer, best.answer):
                files, best = rest, smaller
                continue
        if len(part) > 1:
            parts += [part[: len(part) // 2], part[len(part) // 2 :]]
    return best


def _old_result(context: Context, verifier: Verifier, change: Change) -> BadCase | None:
    base = change.base
    results = sorted({found for path in change.touched if path in base and (found := verifier.result_at(path))})
    cases = [Case.in_tree(base, p, _free_name(context, verifier, suffix_of(p) if p in base else "")) for p in results]
    answers = ask(context, [Question(verifier, case) for case in cases])
    return next((BadCase(case, answer) for case, answer in zip(cases, answers, strict=True) if answer.rejected), None)


def _free_name(context: Context, verifier: Verifier, suffix: str) -> str:
    """A case that this branch saved before is replaced. One of the base's never is."""
    base = context.change.base
    places = (f"{verifier.folder}/bad/{BEFORE_THE_FIX}{f'-{n}' * (n > 1)}{suffix}" for n in itertools.count(1))
    return next(place for place in places if place not in base.entries and not base.under(place))


def save(context: Context, verifier: Verifier, case: Case | None) -> None:
    """Write the bad case and the settings to the working tree."""
    writes = {}
    for inner, file in case.files.items() if case else ():
        writes[posixpath.join(case.path if case else "", inner).rstrip("/")] = file
    if verifier.pending:
        path = verifier.tree.resolve(verifier.settings_path)
        text = _PENDING_LINE.sub("", verifier.tree.text(path)).encode()
        if settings.parse(text, path) != replace(verifier.settings, pending=False):
            raise UsageError(f"{path}: cannot remove `pending` safely; remove it by hand and run this again")
        writes[path] = File(text)
    for path, file in writes.items():
        place = context.change.root / path
        if not place.parent.resolve().is_relative_to(context.change.root.resolve()):
            raise UsageError(f"{path} lies behind a link that leaves the project; replace the link with a folder")
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.unlink(missing_ok=True)  # a link is replaced, not written through
            place.write_bytes(file.data)
            if file.executable:
                place.chmod(0o755)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
