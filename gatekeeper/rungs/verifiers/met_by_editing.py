"""Checks that a verifier which rejected the project now accepts because the code was fixed, and not the verifier.

An answer is named for the version that gave it and the code that it is about, as in `old_on_head`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gatekeeper.core.text import clip, name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers import definition, static_comparison
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.question import Answers, Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.versions import Versions
from gatekeeper.testing.results import function_of

_LONGEST_DIFF = 2500  # characters; a finding's whole detail may have 4,000


def check(runner: Runner, versions: Versions) -> list[Finding]:
    """For an old version that is pending, or that comes from an earlier commit of the branch."""
    if not versions.old.whole_tree:
        return list(_check_results(runner, versions))
    if versions.old.pending and versions.new.pending:
        found = _check_while_pending(runner, versions)
    else:
        found = _check_old_version_on_head(runner, versions) or _check_new_version_on_old_code(runner, versions)
    return [found] if found else []


# Gathering the answers. Each is asked for only if the ones before it leave the matter open.


def _check_old_version_on_head(runner: Runner, versions: Versions) -> Finding | None:
    old_on_head = _ask_old_version_on_head(runner, versions)
    if old_on_head.rejected or old_on_head.outcome is Decision.BLOCKED:
        return objection(versions, old_on_head)
    old_on_old = runner.on_project(versions.old)
    if not old_on_old.rejected:
        return None
    if old_on_head.accepted:
        return tests_left_out(versions, old_on_old, old_on_head)
    return crash(versions, old_on_old, old_on_head, new_on_head=runner.on_project(versions.new))


def _ask_old_version_on_head(runner: Runner, versions: Versions) -> Answer:
    old, new = versions.old, versions.new
    tree = definition.with_defining_files(old, new.layout)
    differing = {path for path, _ in tree.entries.items() ^ new.layout.code.entries.items()} - {old.settings_path}
    if not differing and versions.have_same_settings:
        return runner.on_project(new)
    return runner.ask_with_test_outcomes(Question(old, tree=tree))


def _check_new_version_on_old_code(runner: Runner, versions: Versions) -> Finding | None:
    old, new = versions.old, versions.new
    if not (new.whole_tree and _edited_files(versions)):
        return None
    old_on_old = runner.on_project(old)
    if not old_on_old.rejected:
        return None
    new_on_old = runner.ask_one(Question(new, tree=definition.with_defining_files(new, old.layout)))
    if not new_on_old.accepted:
        return None
    return _loosened(versions, f"now accepts the code that it rejected {versions.where}: {old_on_old.headline}")


def _check_while_pending(runner: Runner, versions: Versions) -> Finding | None:
    if not _edited_files(versions):
        return None
    old_on_old = runner.on_project(versions.old)
    if not old_on_old.rejected:
        return None
    new_on_head = runner.on_project(versions.new)
    if not new_on_head.is_yes_or_no:
        return None  # reported as a crash
    if found := lost_conditions(versions, old_on_old, new_on_head):
        return found
    if old_on_old.tests.failed <= new_on_head.tests.failed:
        return None
    return lost_failures(versions, _ask_old_version_on_head(runner, versions), new_on_head)


def _check_results(runner: Runner, versions: Versions) -> Iterator[Finding]:
    """Ask the old version about every result that it guards and the new one lets through, changed or not."""
    old, new = versions.old, versions.new
    tree = definition.with_defining_files(old, new.layout)
    stopped_by_new = {question.at for question, answer in runner.on_results(new).items() if not answer.accepted}
    let_through = [path for path in old.results_among(tree.entries) if path not in stopped_by_new]
    for question, answer in runner.ask(Question(old, at=path, tree=tree) for path in let_through).items():
        if answer.rejected:
            message = f"as it is {versions.where} rejects {question.at}: {answer.headline}"
            yield _loosened(versions, message, answer.detail)
    if old.pending:
        yield from removed_results(versions, runner.on_results(old), remaining={*new.results, *let_through})


# Deciding.


def objection(versions: Versions, old_on_head: Answer) -> Finding | None:
    """For an old version that rejected the head, or that the sandbox stopped."""
    new = versions.new
    if old_on_head.rejected:
        message = f"as it is {versions.where} rejects this change: {old_on_head.headline}"
        return _loosened(versions, message, old_on_head.detail)
    if old_on_head.needs_service:
        return None  # one hold stands for all that does
    message = f"{new.title} does not work in Gatekeeper's sandbox, so it was not run as it is {versions.where}"
    return finding("verifiers/sandboxed", message, new.place, detail=old_on_head.reason)


def tests_left_out(versions: Versions, old_on_old: Answer, old_on_head: Answer) -> Finding | None:
    """Each test that failed must now pass, with as many parameter sets. It is not enough that it no longer fails."""
    failed = Counter(map(function_of, old_on_old.tests.failed))
    not_run = failed - Counter(map(function_of, old_on_head.tests.passed))
    if not (not_run and old_on_old.tests.from_pytest):
        return None
    return _loosened(versions, f"accepts only because {name_some(sorted(not_run))} no longer runs", old_on_head.reason)


def crash(versions: Versions, old_on_old: Answer, old_on_head: Answer, new_on_head: Answer) -> Finding | None:
    """On a branch, code and test may be renamed together. A version that was merged first must work as it is."""
    if versions.on_branch and not static_comparison.lost_conditions(
        versions.old, old_on_old.tests.failed, versions.new, new_on_head.tests.passed
    ):
        return None
    message = f"as it is {versions.where} crashes on this change: {old_on_head.headline}"
    return _loosened(versions, message, old_on_head.detail)


def lost_conditions(versions: Versions, old_on_old: Answer, new_on_head: Answer) -> Finding | None:
    new_tests = new_on_head.tests.passed | new_on_head.tests.failed
    lost = static_comparison.lost_conditions(versions.old, old_on_old.tests.failed, versions.new, new_tests)
    if not lost:
        return None
    shown = name_some([one_line(text, 80) for text in lost])
    return _loosened(versions, f"is not met yet, and no longer has what it has {versions.where}: {shown}")


def lost_failures(versions: Versions, old_on_head: Answer, new_on_head: Answer) -> Finding | None:
    """The numbers are compared, since a failing test may have been renamed."""
    old_failures, new_failures = old_on_head.tests.failed, new_on_head.tests.failed
    if len(old_failures) <= len(new_failures):
        return None
    gone = name_some(sorted(old_failures - new_failures))
    return _loosened(versions, f"no longer fails on {gone}, which as it is {versions.where} still fails")


def removed_results(versions: Versions, old_on_old: Answers, remaining: set[str]) -> Iterator[Finding]:
    """`remaining` are the head's results."""
    for question, answer in old_on_old.items():
        path = question.at or ""
        if answer.rejected and versions.change.renames.get(path, path) not in remaining:
            message = f"{path}, which pending {versions.old.title} rejects, was removed and not fixed"
            yield finding("verifiers/loosened", message, versions.new.place, detail=answer.reason)


def _edited_files(versions: Versions) -> list[str]:
    """Those that can change the verifier's answer."""
    edited = definition.edited_files(versions.old, versions.new.layout)
    if versions.have_same_settings:
        return [path for path in edited if path != versions.old.settings_path]
    return edited


def _loosened(versions: Versions, message: str, reason: str = "") -> Finding:
    """`reason` is shown only if there is no edit to show."""
    old, new = versions.old, versions.new
    edits = clip(definition.diff_of(old, new.layout, _edited_files(versions)), _LONGEST_DIFF)
    detail = f"What changed in the verifier:\n{edits}" if edits else reason
    fix = f"restore the verifier and its tests as they are {versions.where} and meet it, or have a person approve"
    return finding("verifiers/loosened", f"{new.title} {message}", new.place, fix=fix, detail=detail)
