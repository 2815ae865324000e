"""Runs verifiers outside the gate: on the working tree as it is, under its own settings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gatekeeper.core.settings import Config
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo import settings_file
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.report import Verdict
from gatekeeper.rungs.context import Context, Options, open_context
from gatekeeper.rungs.verifiers import real_results
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.runner import Question, ask
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.system import cancellation


@contextlib.contextmanager
def open_standalone(options: Options, base: str = "HEAD") -> Iterator[Context]:
    """No change is being judged, so the working tree's own settings apply."""

    def own_settings(change: Change) -> Config:
        chosen = options.config
        return settings_file.parse(chosen.read_bytes(), str(chosen)) if chosen else settings_file.load(change.head)

    with (
        open_context(replace(options, base=base), None, own_settings) as context,
        cancellation.within(cancellation.Scope()),
    ):
        yield context


def branch_start(options: Options) -> str:
    """The commit where the current branch left the default one; HEAD if there is no telling."""
    git = Git.find(options.directory.absolute())
    head = git.commit("HEAD")
    with contextlib.suppress(UsageError, GateError):
        return git.merge_base(None, head)[1] if head else "HEAD"
    return "HEAD"


def judge(context: Context, verifier: Verifier, path: Path | None) -> list[tuple[str, Answer]]:
    """Return the name of each thing that was judged, with the answer. A guarded result is judged where it lies."""
    if not verifier.runnable:
        raise UsageError(f"{verifier.folder} has nothing to run; add verify.py, or `command` in its verifier.toml")
    inside = os.path.relpath(path.resolve(), context.change.root) if path else "."
    if path is None or (inside == "." and verifier.whole_tree):
        questions = real_results.questions(context, verifier, everything=True)
        if not questions:
            if verifier.pending:
                return [("the project", real_results.on_project(context, verifier))]
            raise UsageError(f"verifier '{verifier.name}' guards no file yet; name the result to judge")
    elif verifier.whole_tree:
        raise UsageError(f"verifier '{verifier.name}' checks the whole repository; leave out the path")
    elif inside in verifier.results:
        questions = [Question(verifier, at=inside)]
    else:
        questions = [Question(verifier, Case.on_disk(path), by_user=True)]
    names = (question.at or (str(path) if question.case else "the repository") for question in questions)
    return list(zip(names, ask(context, questions), strict=True))


def verdict(answers: Iterable[Answer]) -> Verdict:
    refusals = [answer for answer in answers if not answer.accepted]
    if not refusals:
        return Verdict.PASS
    return Verdict.FAIL if any(answer.rejected for answer in refusals) else Verdict.ERROR
