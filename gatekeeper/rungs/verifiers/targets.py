"""Checks that a verifier's `targets` reach the results: patterns that match nothing, and results moved outside."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from gatekeeper.core.text import decode, name_some
from gatekeeper.repo import globs
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.cases import Case, suffix_of
from gatekeeper.rungs.verifiers.runner import Question, ask
from gatekeeper.rungs.verifiers.verifier import Verifier, at_head
from gatekeeper.rungs.verifiers.versions import Versions

_PROJECT_FILE = re.compile(
    r"\..*|(readme|change(log|s)|contributing|licen[cs]e|security|agents|claude|requirements|pyproject|setup)\b.*", re.I
)


def unmatched(verifier: Verifier) -> Iterator[Finding]:
    """Patterns that match no file. A pending verifier may be waiting for its first result."""
    for pattern in () if verifier.whole_tree else verifier.empty_targets:
        message = f"the pattern {pattern} in the targets of {verifier.title} matches no file"
        if near := _matches_ignoring_case(verifier, pattern):
            message += f"; it differs from {name_some(near, 1)} only in letter case"
            yield finding("verifiers/target-mistyped", message, verifier.settings_path)
        elif not verifier.pending:
            deeper = any(globs.matched(f"**/{pattern}", path) for path in verifier.layout.code.files)
            message += f"; patterns start at the project's root, so did you mean **/{pattern}?" if deeper else ""
            yield finding("verifiers/target-matches-nothing", message, verifier.settings_path)


def unmatched_in_untouched(context: Context, verifier: Verifier) -> Iterator[Finding]:
    """`unmatched`, for a verifier that the change left alone. It fails only if the change wrote such a result."""
    patterns, touched = verifier.empty_targets, context.change.touched
    wrote_one = any(not touched.isdisjoint(_matches_ignoring_case(verifier, pattern)) for pattern in patterns)
    for found in unmatched(verifier):
        yield found if wrote_one else finding("verifiers/target-matches-nothing", found.message, found.path)


def _matches_ignoring_case(verifier: Verifier, pattern: str) -> list[str]:
    files = (path for path in verifier.layout.code.files if globs.matched(pattern.lower(), path.lower()))
    return [path for path in files if not globs.covers(verifier.settings.targets, path) and "[" not in pattern]


def results_moved_outside(versions: Versions) -> Iterator[Finding]:
    """A guarded result was removed, and a file that the verifier would reject was added outside its targets."""
    new = versions.new
    if not new.runnable or new.whole_tree:
        return
    candidates = list(_replacements(versions))
    answers = ask(versions.context, [Question(new, case) for _, _, case, _ in candidates])
    reported = set()
    for (was, now, _, related), answer in zip(candidates, answers, strict=True):
        if answer.rejected and now not in reported:
            reported.add(now)
            message = (
                f"{was} is gone and {now} is new. That is out of reach of {new.title}, "
                f"which rejects it: {answer.headline}"
            )
            yield finding("verifiers/loosened" if related else "verifiers/result-outside-targets", message, now)


def _replacements(versions: Versions) -> Iterator[tuple[str, str, Case, bool]]:
    """The old result, the file or folder that may replace it, its content, and whether the two are clearly related."""
    change, old, new = versions.change, versions.old, versions.new
    moved_out = (file.old for file in change.files if file.old and not (file.new and new.result_at(file.new)))
    results = {path: old.result_at(path) for path in moved_out if path not in change.head.entries}
    gone = {path: result for path, result in results.items() if result and not change.head.under(result)}
    if not gone:
        return
    verifiers = versions.context.once(at_head).values()
    for file in change.files:
        now = file.new
        if not now or now == file.old or now not in change.head or new.layout.is_verifier(now):
            continue
        if file.old and (file.old not in gone or change.base.entries[file.old] == change.head.entries[now]):
            continue  # another file's rename, or a result that was archived as it was
        if not file.old and any(verifier.result_at(now) for verifier in verifiers):
            continue
        scored = [(_similarity(versions, path, now), path) for path in gone]
        similarity, was = (2, file.old) if file.old else max(scored)
        if not similarity:
            continue
        if gone[was] == was:
            yield was, now, Case.in_tree(change.head, now, was), similarity > 1
        elif (folder := now.removesuffix(was.removeprefix(gone[was]))) != now:
            yield gone[was], folder, Case.in_tree(change.head, folder, gone[was]), True


def _similarity(versions: Versions, was: str, now: str) -> int:
    """2 if the new file has the old one's name, place or form; 1 if it only has its extension; else 0."""
    (old_folder, old_name), (folder, name) = posixpath.split(was.lower()), posixpath.split(now.lower())
    layout, same_kind = versions.new.layout, suffix_of(old_name) == suffix_of(name)
    if name == old_name:
        return 2
    if _PROJECT_FILE.fullmatch(name) or layout.is_test(now) or (layout.is_source(now) and not same_kind):
        return 0
    if name.partition(".")[0] == old_name.partition(".")[0] or (folder and f"{folder}/".startswith(f"{old_folder}/")):
        return 2
    before, after = (_line_starts(tree.read(p) or b"") for tree, p in ((versions.old.tree, was), (layout.tree, now)))
    return (2 if 2 * len(before & after) > len(before | after) else 1) if same_kind else 0


def _line_starts(data: bytes) -> set[str]:
    """How its lines begin: with a word, or with which sign."""
    return {re.sub(r"\w", "a", line[0]) for line in map(str.strip, decode(data[:20_000]).splitlines()) if line}
