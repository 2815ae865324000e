"""Checks that a verifier which rejected the project now accepts because the code was fixed, and not the verifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.core.text import clip, name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers import definition, static_comparison
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.real_results import on_project, on_results, on_tree
from gatekeeper.rungs.verifiers.runner import Question, ask, ask_one
from gatekeeper.rungs.verifiers.versions import Versions
from gatekeeper.testing.results import function_of


def compare(versions: Versions) -> Iterator[Finding]:
    """For an old version that is pending, or that comes from an earlier commit of the branch."""
    if not versions.old.whole_tree:
        yield from _compare_results(versions)
    elif versions.old.pending and versions.new.pending:
        yield from _weakened_while_pending(versions)
    elif found := _old_version_objects(versions) or _accepts_old_code(versions):
        yield found


def _loosened(versions: Versions, message: str, reason: str = "") -> Finding:
    old, new = versions.old, versions.new
    changed = clip(definition.diff_of(old, new.layout, _edited(versions)), 2500)
    detail = f"What changed in the verifier:\n{changed}" if changed else reason
    fix = f"restore the verifier and its tests as they are {versions.where} and meet it, or have a person approve"
    return finding("verifiers/loosened", f"{new.title} {message}", new.place, fix=fix, detail=detail)


def _old_version_on_head(versions: Versions) -> Answer:
    context, old, new = versions.context, versions.old, versions.new
    tree = definition.with_defining_files(old, new.layout)
    differing = {path for path, _ in tree.entries.items() ^ new.layout.code.entries.items()} - {old.settings_path}
    if not differing and replace(old.settings, pending=False) == replace(new.settings, pending=False):
        return on_project(context, new)
    return on_tree(context, old, tree)


def _old_version_objects(versions: Versions) -> Finding | None:
    context, old, new = versions.context, versions.old, versions.new
    now = _old_version_on_head(versions)
    if now.needs_service:
        return None  # one hold stands for all that does
    if now.outcome is Decision.BLOCKED:
        message = f"{new.title} does not work in Gatekeeper's sandbox, so it was not run as it is {versions.where}"
        return finding("verifiers/sandboxed", message, new.place, detail=now.reason)
    if now.rejected:
        return _loosened(versions, f"as it is {versions.where} rejects this change: {now.headline}", now.detail)
    before = on_project(context, old)
    if not before.rejected:
        return None
    if not now.accepted:
        # On a branch, code and test may be renamed together. A version that was merged first must work as it is.
        tests = on_project(context, new).tests.passed
        on_branch = versions.change is not context.change
        if on_branch and not static_comparison.lost_conditions(old, before.tests.failed, new, tests):
            return None
        return _loosened(versions, f"as it is {versions.where} crashes on this change: {now.headline}", now.detail)
    not_run = Counter(map(function_of, before.tests.failed)) - Counter(map(function_of, now.tests.passed))
    if not_run and before.tests.from_pytest:
        return _loosened(versions, f"accepts only because {name_some(sorted(not_run))} no longer runs", now.reason)
    return None


def _accepts_old_code(versions: Versions) -> Finding | None:
    context, old, new = versions.context, versions.old, versions.new
    if not (new.whole_tree and _edited(versions)) or not (before := on_project(context, old)).rejected:
        return None
    if ask_one(context, Question(new, tree=definition.with_defining_files(new, old.layout))).accepted:
        return _loosened(versions, f"now accepts the code that it rejected {versions.where}: {before.headline}")
    return None


def _edited(versions: Versions) -> list[str]:
    """The edited files that can change the verifier's answer. Removing `pending` cannot."""
    old, new = versions.old, versions.new
    same_settings = replace(old.settings, pending=False) == replace(new.settings, pending=False)
    return [p for p in definition.edited_files(old, new.layout) if not (same_settings and p == old.settings_path)]


def _weakened_while_pending(versions: Versions) -> Iterator[Finding]:
    context, old, new = versions.context, versions.old, versions.new
    if not _edited(versions) or not (before := on_project(context, old)).rejected:
        return
    now = on_project(context, new)
    if not (now.accepted or now.rejected):
        return  # reported as a crash
    tests = now.tests
    if lost := static_comparison.lost_conditions(old, before.tests.failed, new, tests.passed | tests.failed):
        shown = name_some([one_line(text, 80) for text in lost])
        yield _loosened(versions, f"is not met yet, and no longer has what it has {versions.where}: {shown}")
    elif before.tests.failed - tests.failed:
        failing = _old_version_on_head(versions).tests.failed
        if len(failing) > len(tests.failed):
            gone = name_some(sorted(failing - tests.failed))
            yield _loosened(versions, f"no longer fails on {gone}, which as it is {versions.where} still fails")


def _compare_results(versions: Versions) -> Iterator[Finding]:
    """Every result that the old version guards and the new one lets through, whether it changed or not."""
    context, old, new = versions.context, versions.old, versions.new
    tree = definition.with_defining_files(old, new.layout)
    refused = {question.at for question, answer in on_results(context, new) if not answer.accepted}
    paths = sorted(set(filter(None, map(old.result_at, tree.entries))) - refused)
    for path, answer in zip(paths, ask(context, [Question(old, at=p, tree=tree) for p in paths]), strict=True):
        if answer.rejected:
            yield _loosened(versions, f"as it is {versions.where} rejects {path}: {answer.headline}", answer.detail)
    if old.pending:
        for question, answer in on_results(context, old):
            place = versions.change.renames.get(question.at or "", question.at or "")
            if answer.rejected and place not in new.results and place not in paths:
                message = f"{question.at}, which pending {old.title} rejects, was removed and not fixed"
                yield finding("verifiers/loosened", message, new.place, detail=answer.reason)
