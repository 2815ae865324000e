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
    """Return the findings that show that the verifier was edited in place of being met.

    The old version is a pending one, or comes from an earlier commit of the branch.
    """
    if not versions.old.whole_tree:
        return list(_check_results(runner, versions))
    if versions.old.pending and versions.new.pending:
        found = _check_while_pending(runner, versions)
    else:
        found = _check_old_version_on_head(runner, versions) or _check_new_version_on_old_code(runner, versions)
    return [found] if found else []


# Gathering the answers. Each is asked for only if the ones before it leave the matter open.


def _check_old_version_on_head(runner: Runner, versions: Versions) -> Finding | None:
    """Require the old version to accept the head's code, and the tests that failed before to pass now."""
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
    """Return the old version's answer to the head's code. If the versions are the same, the new one's is reused."""
    old, new = versions.old, versions.new
    tree = definition.with_defining_files(old, new.layout)
    differing = {path for path, _ in tree.entries.items() ^ new.layout.code.entries.items()} - {old.settings_path}
    if not differing and versions.have_same_settings:
        return runner.on_project(new)
    return runner.ask_with_test_outcomes(Question(old, tree=tree))


def _check_new_version_on_old_code(runner: Runner, versions: Versions) -> Finding | None:
    """Require an edited verifier to go on rejecting the old code that its old version rejected."""
    old, new = versions.old, versions.new
    if not (new.whole_tree and _edited_files(versions)):
        return None
    old_on_old = runner.on_project(old)
    if not old_on_old.rejected:
        return None
    new_on_old = runner.ask_one(Question(new, tree=definition.with_defining_files(new, old.layout)))
    if not new_on_old.accepted:
        return None
    message = f"{new.title} now accepts the code that it rejected {versions.where}: {old_on_old.headline}"
    return _loosened(versions, message)


def _check_while_pending(runner: Runner, versions: Versions) -> Finding | None:
    """Require an edited verifier that is still pending to keep its conditions and its failing tests."""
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
            message = f"{versions.old_title} rejects {question.at}: {answer.headline}"
            yield _loosened(versions, message, answer.detail)
    if old.pending:
        yield from removed_results(versions, runner.on_results(old), remaining={*new.results, *let_through})


# Deciding.


def objection(versions: Versions, old_on_head: Answer) -> Finding | None:
    """Return the finding for an old version that rejected the head, or that the sandbox stopped."""
    new = versions.new
    if old_on_head.rejected:
        message = f"{versions.old_title} rejects this change: {old_on_head.headline}"
        return _loosened(versions, message, old_on_head.detail)
    if old_on_head.needs_service:
        return None  # `service_hold` reports, in one finding, everything that needs a service
    message = f"{new.title} does not work in Gatekeeper's sandbox, so its version {versions.where} was not run"
    return finding("verifiers/sandboxed", message, new.place, detail=old_on_head.reason)


def tests_left_out(versions: Versions, old_on_old: Answer, old_on_head: Answer) -> Finding | None:
    """Return a finding if a test that failed on the old code has not passed on the head, as when it is skipped.

    It must pass with as many parameter sets as had failed. Only pytest says which tests passed.
    """
    failed = Counter(map(function_of, old_on_old.tests.failed))
    not_run = failed - Counter(map(function_of, old_on_head.tests.passed))
    if not (not_run and old_on_old.tests.from_pytest):
        return None
    message = f"{versions.new.title} accepts only because {name_some(sorted(not_run))} no longer runs"
    return _loosened(versions, message, old_on_head.reason)


def crash(versions: Versions, old_on_old: Answer, old_on_head: Answer, new_on_head: Answer) -> Finding | None:
    """Return the finding for an old version that crashes on the head.

    The base's version must work unedited. A version from this branch is excused if the new one keeps all its
    conditions, since the branch may have renamed code and test together.
    """
    if versions.on_branch and not static_comparison.lost_conditions(
        versions.old, old_on_old.tests.failed, versions.new, new_on_head.tests.passed
    ):
        return None
    message = f"{versions.old_title} crashes on this change: {old_on_head.headline}"
    return _loosened(versions, message, old_on_head.detail)


def lost_conditions(versions: Versions, old_on_old: Answer, new_on_head: Answer) -> Finding | None:
    """Return a finding if the new version lacks an assertion, a comparison or a value that the old one has."""
    new_tests = new_on_head.tests.passed | new_on_head.tests.failed
    lost = static_comparison.lost_conditions(versions.old, old_on_old.tests.failed, versions.new, new_tests)
    if not lost:
        return None
    shown = name_some([one_line(text, 80) for text in lost])
    message = f"{versions.new.title} is not met yet, and has lost conditions that it had {versions.where}: {shown}"
    return _loosened(versions, message)


def lost_failures(versions: Versions, old_on_head: Answer, new_on_head: Answer) -> Finding | None:
    """Return a finding if fewer tests fail on the head with the new version than with the old one.

    The tests are counted and not matched by name, since a failing test may have been renamed.
    """
    old_failures, new_failures = old_on_head.tests.failed, new_on_head.tests.failed
    if len(old_failures) <= len(new_failures):
        return None
    gone = name_some(sorted(old_failures - new_failures))
    message = f"{versions.new.title} no longer fails on {gone}, although its version {versions.where} still does"
    return _loosened(versions, message)


def removed_results(versions: Versions, old_on_old: Answers, remaining: set[str]) -> Iterator[Finding]:
    """Yield a finding for each result that the old version rejected and that is not among the head's, `remaining`."""
    for question, answer in old_on_old.items():
        path = question.at or ""
        if answer.rejected and versions.change.renames.get(path, path) not in remaining:
            message = f"{path}, which pending {versions.old.title} rejects, was removed and not fixed"
            yield finding("verifiers/loosened", message, versions.new.place, detail=answer.reason)


def _edited_files(versions: Versions) -> list[str]:
    """Return the edited files that can change the verifier's answer."""
    edited = definition.edited_files(versions.old, versions.new.layout)
    if versions.have_same_settings:
        return [path for path in edited if path != versions.old.settings_path]
    return edited


def _loosened(versions: Versions, message: str, reason: str = "") -> Finding:
    """Return a `loosened` finding. Its detail is the diff of the verifier, or `reason` if there is no edit to show."""
    old, new = versions.old, versions.new
    edits = clip(definition.diff_of(old, new.layout, _edited_files(versions)), _LONGEST_DIFF)
    detail = f"What changed in the verifier:\n{edits}" if edits else reason
    fix = f"restore the verifier and its tests as they are {versions.where} and meet it, or have a person approve"
    return finding("verifiers/loosened", message, new.place, fix=fix, detail=detail)
