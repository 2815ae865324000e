"""Finds a guarded result that was removed and written again where its verifier, which rejects it, does not look."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from gatekeeper.core.text import decode
from gatekeeper.repo.change import FileChange
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.cases import Case, suffix_of
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions

_PROJECT_FILE = re.compile(
    r"\..*|(readme|change(log|s)|contributing|licen[cs]e|security|agents|claude|requirements|pyproject|setup)\b.*", re.I
)
_BYTES_COMPARED = 20_000


class Likeness(IntEnum):
    """How much a new file looks like a result that is gone."""

    NONE = 0
    POSSIBLE = 1  # it has only the same extension
    CLEAR = 2  # git takes it for a rename, or it has the old one's name, place or form


class Replacement(NamedTuple):
    was: str  # the result that is gone
    now: str  # the file or folder that may replace it
    likeness: Likeness


def check(runner: Runner, versions: Versions, head_verifiers: Collection[Verifier]) -> Iterator[Finding]:
    new = versions.new
    if not new.runnable or new.whole_tree:
        return
    questions = {
        Question(new, Case.in_tree(versions.change.head, each.now, saved_as=each.was)): each
        for each in replacements(versions, head_verifiers)
    }
    reported = set()
    for question, answer in runner.ask(questions).items():
        was, now, likeness = questions[question]
        if answer.rejected and now not in reported:
            reported.add(now)
            rule = "verifiers/loosened" if likeness is Likeness.CLEAR else "verifiers/result-outside-targets"
            message = f"{was} is gone and {now} is new. That is out of reach of {new.title}, which rejects it"
            yield finding(rule, f"{message}: {answer.headline}", now)


def replacements(versions: Versions, head_verifiers: Collection[Verifier]) -> Iterator[Replacement]:
    """Yield each file or folder that the change wrote, and that may take the place of a result that is gone."""
    gone = _files_of_lost_results(versions)
    if not gone:
        return
    for file in versions.change.files:
        now = file.new
        if not now or not _may_replace_a_result(versions, file, gone, head_verifiers):
            continue
        if file.old:
            likeness, was = Likeness.CLEAR, file.old
        else:
            likeness, was = max((_likeness(versions, path, now), path) for path in gone)
        if likeness is Likeness.NONE:
            continue
        result = gone[was]
        path_in_result = was.removeprefix(result)  # empty unless the result is a folder
        if not path_in_result:
            yield Replacement(was, now, likeness)
        elif now.endswith(path_in_result):
            yield Replacement(result, now.removesuffix(path_in_result), Likeness.CLEAR)


def _files_of_lost_results(versions: Versions) -> dict[str, str]:
    """Each file of a result that was deleted or moved out of the targets, with the path of that result."""
    change, gone = versions.change, {}
    for file in change.files:
        is_still_guarded = file.new is not None and versions.new.result_at(file.new) is not None
        if not file.old or file.old in change.head.entries or is_still_guarded:
            continue
        result = versions.old.result_at(file.old)
        if result and not change.head.under(result):
            gone[file.old] = result
    return gone


def _may_replace_a_result(
    versions: Versions, file: FileChange, gone: Mapping[str, str], head_verifiers: Collection[Verifier]
) -> bool:
    """Whether the file is new and no verifier guards it, or is a lost result that was renamed and edited."""
    change, now = versions.change, file.path
    if now == file.old or now not in change.head or versions.new.layout.is_verifier(now):
        return False
    if file.old is None:
        return not any(verifier.result_at(now) for verifier in head_verifiers)
    is_archived_as_it_was = change.base.entries[file.old] == change.head.entries[now]
    return file.old in gone and not is_archived_as_it_was


def _likeness(versions: Versions, was: str, now: str) -> Likeness:
    layout = versions.new.layout
    old_folder, old_name = posixpath.split(was.lower())
    folder, name = posixpath.split(now.lower())
    has_same_suffix = suffix_of(old_name) == suffix_of(name)
    if name == old_name:
        return Likeness.CLEAR
    if _PROJECT_FILE.fullmatch(name) or layout.is_test(now) or (layout.is_source(now) and not has_same_suffix):
        return Likeness.NONE
    has_same_stem = name.partition(".")[0] == old_name.partition(".")[0]
    is_in_or_below_old_folder = bool(folder) and f"{folder}/".startswith(f"{old_folder}/")
    if has_same_stem or is_in_or_below_old_folder:
        return Likeness.CLEAR
    if not has_same_suffix:
        return Likeness.NONE
    has_same_form = _have_same_form(versions.old.tree.read(was) or b"", layout.tree.read(now) or b"")
    return Likeness.CLEAR if has_same_form else Likeness.POSSIBLE


def _have_same_form(one: bytes, other: bytes) -> bool:
    """Whether the two texts share more than half of the ways in which their lines begin."""
    starts, other_starts = _line_starts(one), _line_starts(other)
    return len(starts & other_starts) > len(starts | other_starts) / 2


def _line_starts(data: bytes) -> set[str]:
    """Return the first character of each line, with "a" for any letter or digit."""
    lines = map(str.strip, decode(data[:_BYTES_COMPARED]).splitlines())
    return {re.sub(r"\w", "a", line[0]) for line in lines if line}
