"""Runs verifiers on the project itself: on the results that they guard, or on the whole tree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gatekeeper.core.text import count, name_some
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.runner import Question, ask, ask_one
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.system.once import Once

_VOLATILE = re.compile(r"\b\d+(\.\d+)? ?(s|ms|seconds)\b|0x[0-9a-f]+|(?<=:)\d+\b")  # times, addresses, line numbers


def changed_results(context: Context, verifier: Verifier) -> list[str]:
    """Its results that the change wrote, or whose content it changed through a link or a deletion."""
    if not verifier.settings.targets or verifier.whole_tree:
        return []
    change = context.change
    linked = (path for path, target in context.once(_links).items() if target in change.touched)
    found = filter(None, map(verifier.result_at, (*change.touched, *linked)))
    return sorted({path for path in found if path in change.head.entries or change.head.under(path)})


def _links(context: Context) -> Mapping[str, str]:
    head = context.change.head
    return {path: head.resolve(path) for path, entry in head.entries.items() if not entry.is_file}


def questions(context: Context, verifier: Verifier, *, everything: bool = False) -> list[Question]:
    if not verifier.runnable:
        return []
    if verifier.whole_tree:
        return [Question(verifier)]
    paths = verifier.results if everything else changed_results(context, verifier)
    return [Question(verifier, at=path) for path in paths]


def on_results(context: Context, verifier: Verifier) -> list[tuple[Question, Answer]]:
    """The verifier's answer to everything that it guards in its own tree. Each question is asked once."""

    def run() -> list[tuple[Question, Answer]]:
        asked = questions(context, verifier, everything=True)
        answers = [run_traced(context, q) for q in asked] if verifier.whole_tree else ask(context, asked)
        return list(zip(asked, answers, strict=True))

    return context.once(_answers).get(verifier, run)


def _answers(_: Context) -> Once:
    return Once()


def on_project(context: Context, verifier: Verifier) -> Answer:
    """One answer for the whole project. A result that should be there and is missing counts as rejected."""
    if not verifier.runnable:
        return Answer.of(Decision.CRASHED, verifier.settings_error or "it has nothing to run")
    answered = on_results(context, verifier)
    if verifier.whole_tree:
        return answered[0][1]
    refused = sorted(((q.at, a) for q, a in answered if not a.accepted), key=lambda pair: pair[1].rejected)
    if refused:
        path, answer = refused[0]
        reason = "\n".join(f"{path}: {answer.reason}" for path, answer in refused)
        return Answer(answer.outcome, f"{path}: {answer.headline}", reason, refused=answer.refused)
    if verifier.empty_targets and not answered:
        return Answer.of(Decision.REJECTED, f"no file matches {', '.join(verifier.empty_targets)} yet")
    return Answer.of(Decision.ACCEPTED, f"{count(len(answered), 'result')} accepted")


def rejects_something(context: Context, verifier: Verifier) -> bool:
    return any(answer.rejected for _, answer in on_results(context, verifier))


def on_tree(context: Context, verifier: Verifier, tree: Tree) -> Answer:
    return run_traced(context, Question(verifier, tree=tree))


def run_traced(context: Context, question: Question) -> Answer:
    """Also record each test's outcome. A test that fails on an undefined name or fixture counts as a crash."""
    answer = ask_one(context, replace(question, traced=dependencies_of(question.verifier).runs_tests))
    if not (answer.rejected and answer.tests.broken):
        return answer
    headline = f"{name_some(sorted(answer.tests.broken))} uses a name or a fixture that is not defined"
    return replace(answer, outcome=Decision.CRASHED, headline=headline)


def same_answer(one: Answer, other: Answer) -> bool:
    return one.outcome is other.outcome and _VOLATILE.sub("", one.headline) == _VOLATILE.sub("", other.headline)


def rejection_finding(question: Question, answer: Answer) -> Finding:
    """The finding for a rejection or a crash, in the verifier's own words."""
    verifier, what = question.verifier, question.at or "the repository"
    place = question.at or verifier.place
    if not answer.rejected:
        message = f"{verifier.title} crashed on {what}: {answer.headline}"
        return finding("verifiers/crashed", message, place, detail=answer.detail)
    message = f"{verifier.title} rejects {what}: {answer.headline}"
    again = f"gatekeeper verifier run {verifier.name} {question.at or ''}".strip()
    return finding("verifiers/rejected", message, place, fix=f"fix it until `{again}` accepts it", detail=answer.detail)


def rejection_findings(
    context: Context, answered: Iterable[tuple[Question, Answer]], before: Mapping[str, Verifier]
) -> Iterator[Finding]:
    """`before` has, for each verifier that the change left alone, the base's."""
    for question, answer in answered:
        if answer.accepted or answer.needs_service:
            continue
        found, verifier = rejection_finding(question, answer), question.verifier
        untouched = question.at and question.at not in context.change.touched
        if untouched and question.at not in changed_results(context, verifier):
            yield finding("verifiers/old-result", f"{found.message} (the change left it alone)", found.path)
        elif verifier.whole_tree and verifier.name in before and _same_on_base(context, before[verifier.name], answer):
            message = f"{found.message} (it does so on the base too)"
            yield finding("verifiers/base-rejected", message, found.path, detail=found.detail)
        else:
            yield found


def _same_on_base(context: Context, verifier: Verifier, answer: Answer) -> bool:
    if not verifier.runnable:
        return False
    old = ask_one(context, Question(verifier))
    return old.outcome is answer.outcome and _VOLATILE.sub("", old.reason) == _VOLATILE.sub("", answer.reason)
