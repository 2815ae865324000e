"""Finds what an earlier version of a verifier rejected and the new one accepts. Only a person can allow that."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers import changed_cases, met_by_editing, relaxed_settings
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import Case, label
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, fingerprint, with_verifier
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.rungs.verifiers.versions import Versions

# The search for a raised limit bisects each case, with a run for each step. These two keep its cost in bounds.
_MOST_CASES_SHORTENED = 12
_MOST_BYTES_SHORTENED = 100_000


def removed(old: Verifier, where: str = "") -> Finding:
    """Return the finding for a verifier that is gone. `where` is as in "in commit 1a2b3c4"; empty for the base's."""
    message = f"{old.title}, which was there {where}, is gone" if where else f"{old.title} is gone"
    if guarded := "the repository" if old.whole_tree else ", ".join(old.settings.targets):
        message += f", so it no longer guards {guarded}"
    return finding("verifiers/removed", message, old.place, detail=old.reference)


def check(runner: Runner, versions: Versions, proof: Proof, accepted: Sequence[Question] = ()) -> list[Finding]:
    """Return a finding for each way in which the new version asks less than the old one.

    `proof` is the new version's. `accepted` are the questions about real results that the change wrote and the new
    version has accepted.
    """
    if not versions.new.runnable:
        return []
    findings = list(changed_cases.check(runner, versions))
    if versions.old.runnable:
        findings += relaxed_settings.find(versions)
        findings += _looser_logic(runner, versions, proof, accepted)
    return findings


def _looser_logic(runner: Runner, versions: Versions, proof: Proof, accepted: Sequence[Question]) -> list[Finding]:
    """Look for an input that the old version rejects and the new one accepts.

    Three kinds of input are tried, until one gives a finding: the project itself, the new results and good cases, and
    shortened bad cases.
    """
    old, new = versions.old, versions.new
    if _may_be_met_by_editing(versions, proof):
        if findings := met_by_editing.check(runner, versions):
            return findings
        accepted = ()  # the old version has now judged every real result
    if old.whole_tree != new.whole_tree or fingerprint(old) == fingerprint(new):
        return []
    findings = list(_newly_accepted(runner, versions, proof, accepted))
    if findings or new.whole_tree:
        return findings
    return list(_raised_limits(runner, versions, proof))


def _may_be_met_by_editing(versions: Versions, proof: Proof) -> bool:
    """Whether the old version may have rejected the project, so that editing it could be a way round the work.

    - Both versions are pending: yes.
    - Only the new one is pending: no, since that is reported as `made-pending`.
    - The new one fails on the project: no, since that failure is reported.
    - The old one was pending, or comes from a commit of this branch: yes.
    - The old one is the base's, and was not pending: no. The base had to meet it already, so it set no work to do.
    """
    old, new = versions.old, versions.new
    if new.pending:
        return old.pending
    if proof.on_project is not None and proof.on_project.finding is not None:
        return False
    return old.pending or versions.on_branch


def _newly_accepted(
    runner: Runner, versions: Versions, proof: Proof, accepted: Sequence[Question]
) -> Iterator[Finding]:
    """Run the old version on the new results and the new good cases."""
    old, tree = versions.old, _head_with_old_version(versions)
    good_cases = (result.case for result in proof.results if result.case and result.good and result.answer.accepted)
    questions = [Question(old, at=question.at, tree=tree) for question in accepted]
    questions += [Question(old, case, tree=tree) for case in good_cases if not case.is_among(old.all_cases)]
    for question, before in runner.ask(questions).items():
        if before.rejected:
            case = Case.of_file(question.at, tree.read(question.at) or b"") if question.at else question.case
            yield _now_accepted(versions, question.at or label(case), case, before)


def _head_with_old_version(versions: Versions) -> Tree:
    """Return the head's code with the old version of the verifier in it.

    A repository-wide verifier looks for files under their old names, so a renamed file is also put at its old path.
    """
    old, needs = versions.old, dependencies_of(versions.old)
    tree = with_verifier(old, versions.new.layout.code)
    if not old.whole_tree:
        return tree
    under_old_names = {
        was: tree.entries[now]
        for was, now in versions.change.renames.items()
        if now in tree and was not in needs.own and was.partition("/")[0] in needs.code
    }
    return tree.overlay(under_old_names)


def _now_accepted(versions: Versions, what: str, case: Case | None, before: Answer) -> Finding:
    new = versions.new
    message = f"{new.title} now accepts {what}, which its version {versions.where} rejects: {before.headline}"
    detail = changed_cases.gets_through(case) if case else before.detail
    return finding("verifiers/loosened", message, new.place, detail=detail)


def _raised_limits(runner: Runner, versions: Versions, proof: Proof) -> Iterator[Finding]:
    """Find a raised limit, such as a greater maximum length, that still rejects every bad case.

    Each bad case is cut to the shortest start that the old version rejects. The new version must reject that too.
    """
    old, new = versions.old, versions.new
    rejected = [result.case for result in proof.results if result.case and not result.good and result.answer.rejected]
    names = {case.name for case in new.bad}
    still_there = [case for case in old.bad if case.is_among(rejected) or case.name in names]
    for case in still_there[:_MOST_CASES_SHORTENED]:
        shortest = _shortest_rejected_start(runner, old, case)
        if shortest is None:
            continue
        start, before = shortest
        if runner.ask_one(Question(new, start)).accepted:
            yield _now_accepted(versions, f"the start of {case.label}", start, before)


def _shortest_rejected_start(runner: Runner, verifier: Verifier, case: Case) -> tuple[Case, Answer] | None:
    """Return the shortest start of the case that the verifier rejects, with that answer.

    It bisects over the ends of words. The result is None for a folder, a binary file, or if only the whole is rejected.
    """
    data = case.data or b""
    if b"\0" in data:
        return None
    ends = [word.end() for word in re.finditer(rb"\S+", data[:_MOST_BYTES_SHORTENED]) if re.search(rb"\w", word[0])]
    shortest = None
    # The last word is never reached, since that is the whole case. If a longer start is accepted where a shorter one is
    # rejected, this finds some rejected start, and perhaps not the shortest.
    low, high = 0, len(ends) - 1
    while low < high:
        middle = (low + high) // 2
        start = Case.of_file(case.path, data[: ends[middle]] + b"\n")
        answer = runner.ask_one(Question(verifier, start))
        if answer.rejected:
            shortest = (start, answer)
            high = middle
        else:
            low = middle + 1
    return shortest
