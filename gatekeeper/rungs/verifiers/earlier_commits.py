"""Compares the head's verifiers with their versions in earlier commits of the branch, as with the base's."""

from __future__ import annotations

import functools
from collections.abc import Container, Iterator, Mapping

from gatekeeper.repo.change import Change
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import branch_commits, definition, loosening, real_results, targets
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, fingerprint
from gatekeeper.rungs.verifiers.proving import prove
from gatekeeper.rungs.verifiers.verifier import Verifier, at_base, at_head, discover
from gatekeeper.rungs.verifiers.versions import Versions, pair_up

# A branch may edit its own cases and settings, as long as the verifier accepts nothing that it rejected before.
_LOOSENING_RULES = ("verifiers/loosened", "verifiers/reference-moved", "verifiers/made-pending")
# Findings about the project at that commit, which a working verifier can have too.
_NOT_THE_VERIFIERS_FAULT = ("verifiers/rejected", "verifiers/already-met")


def compare(context: Context, already_reported: Container[str]) -> Iterator[tuple[str, Finding]]:
    """Each finding with its verifier's name. Those in `already_reported` are skipped."""
    if cause := branch_commits.why_incomplete(context.change):
        message = f"cannot tell whether an earlier commit of this branch had a stricter verifier: {cause}"
        yield "", finding("verifiers/history-incomplete", message)
        return
    reported = set()
    for change, old, new in earlier_versions(context):
        name, where = (new or old).name, f"in commit {change.base_sha[:7]}"
        if name in reported or name in already_reported:
            continue
        findings = _loosenings(Versions(context, change, old, new, where)) if new else [loosening.removed(old, where)]
        if findings and was_working(context, old):
            reported.add(name)
            yield from ((name, found) for found in findings)


def earlier_versions(context: Context) -> Iterator[tuple[Change, Verifier, Verifier | None]]:
    """Each different version that a commit of the branch wrote, oldest first, with what became of it."""
    base, head = context.once(at_base), context.once(at_head)
    commits = branch_commits.since_base(context.change)
    if not commits or (commits == [context.change.head_sha] and not _has_uncommitted_edits(context.change)):
        return

    @functools.lru_cache(maxsize=2)
    def at(commit: str) -> tuple[Change, Mapping[str, Verifier]]:
        change = context.change.since(commit)
        return change, discover(context.layout_of(change.base), context.config.verifiers.ignore)

    watched = {path for verifier in (*base.values(), *head.values()) for path in _files(verifier)}
    seen: list[object] = []
    for commit in commits:
        parents = branch_commits.parents(context.change, commit)
        edited = _edited_in(context.change, parents, commit)
        tests = bool(seen) and any(map(context.layout.is_test, edited))
        if not (tests or watched & edited or any(map(context.layout.is_verifier, edited))):
            continue
        previous = at(parents[0])[1] if parents else {}
        change, earlier = at(commit)
        for old, new in pair_up(change, earlier, head).items():
            files = _files(old) if old.name in base else {*old.paths, *definition.all_files(old, old.layout)}
            if not old.runnable or files.isdisjoint(edited):
                continue
            watched |= files
            # A version that the commit only inherited is the base's, which may have replaced it since.
            inherited = [_version_key(others[old.name], files) for others in (previous, base) if old.name in others]
            if (identity := _version_key(old, files)) not in (*seen, *inherited):
                seen.append(identity)
                yield change, old, new


def _has_uncommitted_edits(change: Change) -> bool:
    return change.git.text("rev-parse", f"{change.head_sha}^{{tree}}") != change.head_tree


def _files(verifier: Verifier) -> set[str]:
    return {*verifier.paths, *definition.named_files(verifier)}


def _edited_in(change: Change, parents: list[str], commit: str) -> set[str]:
    names = change.git.names("diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", *parents, commit)
    return set(map(change.from_root, names))


def _version_key(verifier: Verifier, files: set[str]) -> object:
    """Equal for two versions that accept and reject the same results."""
    others = sorted(path for path in files - dependencies_of(verifier).own if not verifier.layout.is_verifier(path))
    data = [verifier.tree.entries.get(path) for path in others]
    cases = [case.files for case in (*verifier.good, *verifier.bad)]
    return fingerprint(verifier), verifier.settings.targets, cases, data, bool(verifier.reference) or bool(verifier.bad)


def _loosenings(versions: Versions) -> list[Finding]:
    context, old, new = versions.context, versions.old, versions.new
    if not new.runnable:
        return []
    findings = list(targets.results_moved_outside(versions))
    same_cases = all(any(case.files == other.files for other in new.bad) for case in old.bad)
    edited = definition.edited_files(old, new.layout) or old.settings != new.settings or not same_cases
    # Even an unedited verifier can be bypassed, by code that skips its tests.
    if edited or (old.whole_tree and not old.pending and dependencies_of(old).runs_tests):
        if not new.pending and new.whole_tree and not real_results.on_project(context, new).accepted:
            return []  # reported as a rejection
        findings += loosening.compare(versions, prove(context, [new])[0], ())
    return [found for found in findings if found.rule in _LOOSENING_RULES]


def was_working(context: Context, verifier: Verifier) -> bool:
    """It was more than a scaffold, rejected something, and answered its own cases correctly."""
    if not (verifier.reference or verifier.bad) or not (verifier.good or verifier.whole_tree):
        return False
    [proof] = prove(context, [verifier])
    if any(result.finding and result.finding.rule not in _NOT_THE_VERIFIERS_FAULT for result in proof.results):
        return False
    answer = real_results.on_project(context, verifier)
    if verifier.whole_tree and not (answer.accepted or answer.rejected):
        return False
    return bool(verifier.bad) or real_results.rejects_something(context, verifier)
