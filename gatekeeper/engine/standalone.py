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
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Verdict
from gatekeeper.rungs.context import Context, Options, open_context
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.question import Question, about_results
from gatekeeper.rungs.verifiers.runner import Runner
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


def unpushed_base(change: Change, verifier: Verifier) -> str:
    """Return the commit to name as the base, if the verifier is committed but the default base lacks it. Else ""."""
    if not change.git.commit("HEAD"):
        return ""
    start = change.since(branch_start(Options(change.root))).base

    def has_it(tree: Tree) -> bool:
        return all(tree.entries.get(path) == verifier.tree.entries[path] for path in verifier.paths)

    return change.base_sha[:12] if has_it(change.base) and not has_it(start) else ""


def judge(runner: Runner, verifier: Verifier, path: Path | None) -> list[tuple[str, Answer]]:
    """Return the name of each thing that was judged, with the answer. A guarded result is judged where it lies."""
    if not verifier.runnable:
        raise UsageError(f"{verifier.folder} has nothing to run; add verify.py, or `command` in its verifier.toml")
    in_project = os.path.relpath(path.resolve(), runner.executor.workspace.change.root) if path else "."
    if verifier.whole_tree:
        if in_project != ".":
            raise UsageError(f"{verifier.title} checks the whole repository; leave out the path")
        return [("the repository", runner.ask_one(Question(verifier)))]
    if path and in_project not in verifier.results:
        return [(str(path), runner.ask_one(Question(verifier, Case.on_disk(path), by_user=True)))]
    results = [in_project] if path else verifier.results
    if results:
        return list(zip(results, runner.ask(about_results(verifier, results)).values(), strict=True))
    if verifier.pending:
        return [("the project", runner.on_project(verifier))]
    raise UsageError(f"{verifier.title} guards no file yet; name the result to judge")


def verdict(answers: Iterable[Answer]) -> Verdict:
    refusals = [answer for answer in answers if not answer.accepted]
    if not refusals:
        return Verdict.PASS
    return Verdict.FAIL if any(answer.rejected for answer in refusals) else Verdict.ERROR
