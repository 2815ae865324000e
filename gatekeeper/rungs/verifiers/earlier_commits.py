"""Compares the head's verifiers with their versions in earlier commits of the branch, as with the base's."""

from __future__ import annotations

from collections.abc import Container

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers import branch_commits, branch_versions, definition, loosening, moved_results
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.proving import Prover
from gatekeeper.rungs.verifiers.question import Answers
from gatekeeper.rungs.verifiers.sides import Sides
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions, in_commit

# A branch may edit its own cases and settings, as long as the verifier accepts nothing that it rejected before.
_LOOSENING_RULES = ("verifiers/loosened", "verifiers/reference-moved", "verifiers/made-pending")
# Findings about the project at that commit, which a working verifier can have too.
_NOT_THE_VERIFIERS_FAULT = ("verifiers/rejected", "verifiers/already-met")


def check(prover: Prover, sides: Sides, already_reported: Container[str]) -> dict[str, list[Finding]]:
    """Return, by verifier's name, the findings against the first of its earlier versions that gives any.

    If the branch's history cannot be read, the one finding that says so is under the name "".
    """
    if cause := branch_commits.why_incomplete(sides.change):
        message = f"cannot tell whether an earlier commit of this branch had a stricter verifier: {cause}"
        return {"": [finding("verifiers/history-incomplete", message)]}
    by_name: dict[str, list[Finding]] = {}
    for change, old, new in branch_versions.find(sides):
        name = (new or old).name
        if name in by_name or name in already_reported:
            continue
        if new is None:
            findings = [loosening.removed(old, in_commit(change))]
        else:
            findings = _loosenings(prover, sides, Versions(change, old, new, on_branch=True))
        if findings and once_worked(prover, old):
            by_name[name] = findings
    return by_name


def _loosenings(prover: Prover, sides: Sides, versions: Versions) -> list[Finding]:
    runner, new = prover.runner, versions.new
    if not new.runnable:
        return []
    findings = list(moved_results.check(runner, versions, sides.head.values()))
    if _may_be_looser(versions):
        if new.whole_tree and not new.pending and not runner.on_project(new).accepted:
            return []  # reported as a rejection
        findings += loosening.check(runner, versions, prover.proof_of(new))
    return [found for found in findings if found.rule in _LOOSENING_RULES]


def _may_be_looser(versions: Versions) -> bool:
    old, new = versions.old, versions.new
    lost_a_bad_case = not all(case.is_among(new.bad) for case in old.bad)
    is_edited = bool(definition.edited_files(old, new.layout)) or old.settings != new.settings or lost_a_bad_case
    # Even an unedited verifier can be bypassed, by code that skips its tests.
    can_be_bypassed = old.whole_tree and not old.pending and dependencies_of(old).runs_tests
    return is_edited or can_be_bypassed


def once_worked(prover: Prover, old: Verifier) -> bool:
    """Run an earlier version in its own commit, and say whether it was more than a draft, which binds nobody.

    It worked if it was filled in, answered its cases rightly, and rejected something.
    """
    if _is_a_scaffold(old) or not answers_its_cases(prover.proof_of(old)):
        return False
    return can_reject(old, prover.runner.on_results(old))


def _is_a_scaffold(verifier: Verifier) -> bool:
    is_filled_in = bool(verifier.reference or verifier.bad)
    has_something_to_accept = bool(verifier.good) or verifier.whole_tree
    return not (is_filled_in and has_something_to_accept)


def answers_its_cases(proof: Proof) -> bool:
    return all(result.finding.rule in _NOT_THE_VERIFIERS_FAULT for result in proof.results if result.finding)


def can_reject(verifier: Verifier, on_results: Answers) -> bool:
    """Whether a verifier that answers its cases rightly has said no: to a bad case, or to the project."""
    answers = on_results.values()
    if verifier.whole_tree and not all(answer.is_yes_or_no for answer in answers):
        return False
    return bool(verifier.bad) or any(answer.rejected for answer in answers)
