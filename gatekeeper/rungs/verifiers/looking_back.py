"""Runs today's verifier on recent commits, to show what it would have blocked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.core.text import count, one_line
from gatekeeper.repo.change import Change
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.dependencies import with_verifier
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier

_LONGEST_SUBJECT = 80
_MOST_OBJECTIONS = 3  # shown for one commit


class PastCommit(NamedTuple):
    sha: str
    subject: str
    objections: list[tuple[str, Answer]]  # each rejection or crash, with its result's path or ""


def over(runner: Runner, verifier: Verifier, most: int) -> list[PastCommit]:
    """Return the last commits of the current branch, newest first. Each is judged against its first parent."""
    change = runner.executor.workspace.change
    log = ("log", "-z", "--no-show-signature", "--first-parent", "--format=%H %P%n%s", f"--max-count={most}")
    entries = (
        (entry.partition("\n") for entry in change.git.names(*log, "HEAD", "--")) if change.git.commit("HEAD") else ()
    )
    asked: dict[tuple[str, str], list[Question]] = {}
    for header, _, subject in entries:
        sha, *parents = header.split()
        if parents:
            asked[sha, subject] = _questions(
                runner, verifier, Change.between(change.git, parents[0], sha, change.project)
            )
    answers = runner.ask(question for questions in asked.values() for question in questions)
    return [
        PastCommit(sha, subject, [(each.at or "", answers[each]) for each in questions if not answers[each].accepted])
        for (sha, subject), questions in asked.items()
    ]


def _questions(runner: Runner, verifier: Verifier, commit: Change) -> list[Question]:
    tree = with_verifier(verifier, runner.executor.launcher.layout_of(commit.head).code)
    if verifier.whole_tree:
        return [Question(verifier, tree=tree, change=commit)] if commit.files else []
    results = (path for path in verifier.results_among(commit.touched) if path in tree or tree.under(path))
    return [Question(verifier, at=path, tree=tree, change=commit) for path in results]


def in_words(commits: list[PastCommit]) -> Iterator[str]:
    blocked = [commit for commit in commits if commit.objections]
    yield f"It would have blocked {len(blocked)} of the last {count(len(commits), 'commit')}{':' if blocked else '.'}"
    for commit in blocked:
        yield f"  {commit.sha[:9]} {one_line(commit.subject, _LONGEST_SUBJECT)}"
        for path, answer in commit.objections[:_MOST_OBJECTIONS]:
            what = [path, "" if answer.rejected else answer.outcome, answer.headline]
            yield f"      {': '.join(filter(None, what))}"
