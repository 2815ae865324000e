"""Finishes a pending verifier: saves the state before the fix as its bad case, and removes `pending`."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gatekeeper.errors import UsageError
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rungs.verifiers import branch_versions, definition, earlier_commits, met_by_editing, settings
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import BEFORE_THE_FIX, Case, File, suffix_of
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions

_MOST_TRIES = 16  # runs spent on leaving unrelated files out of the patch
_MOST_COMMITS_BACK = 3  # of those that edited the verifier's settings; one of them is likely to have made it pending
_PENDING_LINE = re.compile(r"""^[ \t]*["']?pending["']?[ \t]*=[ \t]*true\b.*(\n|\Z)""", re.MULTILINE)
_DIFF = ("diff-tree", "-r", "-p", "--binary", "--no-renames", "--src-prefix=a/", "--dst-prefix=b/")


@dataclass(frozen=True)
class BadCase:
    case: Case
    answer: Answer


def loosenings(prover: Prover, sides: Sides, verifier: Verifier) -> list[Finding]:
    """Return the findings by which the gate would say, once `pending` is removed, that the verifier was weakened."""
    finished = replace(verifier, settings=verifier.settings.without_pending())
    on_base = sides.predecessors.get(verifier)
    if on_base and on_base.pending and on_base.runnable:
        return met_by_editing.check(prover.runner, Versions(sides.change, on_base, finished))
    for change, old, new in branch_versions.find(sides):
        if new is verifier:  # `old` is a version of this verifier from an earlier commit of the branch
            findings = met_by_editing.check(prover.runner, Versions(change, old, finished, on_branch=True))
            if findings and earlier_commits.once_worked(prover, old):
                return findings
    return []


def find_bad_case(runner: Runner, sides: Sides, verifier: Verifier) -> BadCase | None:
    """Return the state before the fix as a case that the verifier rejects, or None if it rejects no such state.

    First the change is undone. If that is not rejected, all that happened since the verifier became pending is.
    """
    find = _rejected_patch if verifier.whole_tree else _rejected_old_result
    for change in _changes_to_undo(sides.change, verifier):
        if found := find(runner, sides, verifier, change):
            return found
    return None


def _changes_to_undo(change: Change, verifier: Verifier) -> Iterator[Change]:
    yield change
    if not change.git.commit(change.head_sha):  # the repository has no commit yet
        return
    place = change.to_root(verifier.settings_path)
    for commit in change.git.text(
        "rev-list", f"--max-count={_MOST_COMMITS_BACK}", change.head_sha, "--", place
    ).split():
        if commit != change.base_sha:
            yield change.since(commit)


def _rejected_patch(runner: Runner, sides: Sides, verifier: Verifier, change: Change) -> BadCase | None:
    """Return a patch that undoes `change` outside the verifier's own files, if the verifier rejects it."""
    defining = definition.all_files(verifier, sides.layout_of(change.base))
    judged = (path for path in sorted(change.touched - defining) if not verifier.layout.is_verifier(path))
    files = [path for path in judged if path in change.base or path in change.head]
    if not files:
        return None
    undo = partial(_try_undoing, runner, verifier, change, _free_name(sides.change.base, verifier, ".patch"))
    whole = undo(files)
    return _with_fewer_files(undo, files, whole) if whole.answer.rejected else None


def _try_undoing(runner: Runner, verifier: Verifier, change: Change, saved_as: str, paths: Sequence[str]) -> BadCase:
    relative = [f"--relative={change.project}/"] if change.project else []
    patch = change.git.run(*_DIFF, *relative, change.head_tree, change.base_sha, "--", *map(change.to_root, paths))
    case = Case.of_file(saved_as, patch)
    return BadCase(case, runner.ask_with_test_outcomes(Question(verifier, case)))


def _with_fewer_files(undo: Callable[[Sequence[str]], BadCase], files: list[str], best: BadCase) -> BadCase:
    """Shrink the patch while its rejection keeps the same headline. A smaller one keeps applying for longer.

    It is tried without each half of its files, then without each quarter, and so on.
    """
    to_leave_out = _halves(files)
    tries = 0
    while to_leave_out and tries < _MOST_TRIES:
        part = to_leave_out.pop(0)
        if rest := [path for path in files if path not in part]:
            tries += 1
            smaller = undo(rest)
            if smaller.answer.has_same_headline(best.answer):
                files, best = rest, smaller
                continue
        to_leave_out += _halves(part)
    return best


def _halves(paths: list[str]) -> list[list[str]]:
    middle = len(paths) // 2
    return [paths[:middle], paths[middle:]] if middle else []


def _rejected_old_result(runner: Runner, sides: Sides, verifier: Verifier, change: Change) -> BadCase | None:
    """Return the old content of a result that `change` touched, if the verifier rejects any."""
    cases = []
    for path in verifier.results_among(path for path in change.touched if path in change.base):
        suffix = suffix_of(path) if path in change.base else ""  # a folder has none
        cases.append(Case.in_tree(change.base, path, saved_as=_free_name(sides.change.base, verifier, suffix)))
    answers = runner.ask(Question(verifier, case) for case in cases).values()
    return next((BadCase(case, answer) for case, answer in zip(cases, answers, strict=True) if answer.rejected), None)


def _free_name(base: Tree, verifier: Verifier, suffix: str) -> str:
    """Return the path for the new bad case. It may replace a case of this branch, but never one of the base's."""
    names = itertools.chain([BEFORE_THE_FIX], (f"{BEFORE_THE_FIX}-{number}" for number in itertools.count(2)))
    places = (f"{verifier.folder}/bad/{name}{suffix}" for name in names)
    return next(place for place in places if place not in base.entries and not base.under(place))


def save(root: Path, verifier: Verifier, case: Case | None) -> None:
    """Write the bad case and the settings to the project's folder in the working tree."""
    files = dict(zip(case.file_paths, case.files.values(), strict=True)) if case else {}
    if verifier.pending:
        path = verifier.tree.resolve(verifier.settings_path)
        text = _PENDING_LINE.sub("", verifier.tree.text(path)).encode()
        if settings.parse(text, path) != verifier.settings.without_pending():
            raise UsageError(f"{path}: cannot remove `pending` safely; remove it by hand and run this again")
        files[path] = File(text)
    for path, file in files.items():
        _write(root, path, file)


def _write(root: Path, path: str, file: File) -> None:
    place = root / path
    if not place.parent.resolve().is_relative_to(root.resolve()):
        raise UsageError(f"{path} lies behind a link that leaves the project; replace the link with a folder")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.unlink(missing_ok=True)  # a link is replaced, not written through
        place.write_bytes(file.data)
        if file.executable:
            place.chmod(0o755)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
