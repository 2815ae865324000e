"""Keeps a verifier's answer to a case for as long as nothing that the run read has changed."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers.answer import Answer, Decision, TestOutcomes
from gatekeeper.rungs.verifiers.question import Answers, Question
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.system.cache import Entry, digest
from gatekeeper.trial.access import Access
from gatekeeper.trial.workspace import Workspace

MAX_AGE_SECONDS = 3600  # only reads inside the copy are seen, so an answer cannot be trusted for long
_MOST_TREES = 4  # for one question
_SAMPLE_TEXT = b"Any text, to show what the edit does to a file that a patch alters."


class Run(NamedTuple):
    answer: Answer
    files_read: set[str] | None  # from the repository's root; None stands for every file


class _Row(NamedTuple):
    """One kept answer, as JSON's values."""

    time: float
    paths: list[str] | None  # what the run read
    state: str  # a digest of those files, as they were
    answer: list[Any]


def may_reuse(question: Question, access: Access) -> bool:
    """Whether a kept answer may stand in for a run.

    An experiment's may, if it runs offline. Of the questions about real results, only a repeat's or an earlier
    version's may: the first answer about the head is always fresh.
    """
    if question.is_experiment:
        return access is Access.OFFLINE
    is_a_repeat = question.seed > 1
    is_an_earlier_version = access is not Access.FULL
    return is_a_repeat or is_an_earlier_version


def names_with_a_wrong_answer(answers: Answers) -> set[str]:
    """Return the names of the verifiers that gave a wrong answer, gave none, or were hindered by the sandbox.

    None of their answers is kept. Otherwise a rerun would repeat only the wrong ones, until luck passed them all.
    """
    names = set()
    first_on_project: dict[Verifier, Decision] = {}
    for question, answer in answers.items():
        verifier = question.verifier
        if question.case:
            is_right = answer.accepted == (question.case in verifier.good)
        elif question.should_pass:  # the project may get either answer, but only one
            is_right = answer.outcome is first_on_project.setdefault(verifier, answer.outcome)
        else:
            is_right = True
        was_hindered = answer.was_denied or answer.refused
        if was_hindered or not (is_right and answer.is_yes_or_no):
            names.add(verifier.name)
    return names


@dataclass(eq=False)
class KeptAnswers:
    """Each verifier has one entry in the cache. In it, a key stands for all of a question but its tree."""

    workspace: Workspace
    _loaded: dict[str, dict[str, list[_Row]]] = field(default_factory=dict)  # by verifier's name, then by key

    def look_up(self, questions: Iterable[Question]) -> Answers:
        if not self.workspace.cache.folder:
            return {}
        return {question: answer for question in questions if (answer := self._kept_answer(question))}

    def add(self, runs: Mapping[Question, Run]) -> None:
        if not self.workspace.cache.folder:
            return
        for question, run in runs.items():
            paths = None if run.files_read is None else sorted(map(self.workspace.change.from_root, run.files_read))
            row = _Row(time.time(), paths, self._state(question.tree_to_run_in(), paths), _to_json(run.answer))
            rows, key = self._rows_of(question.verifier.name), _key_of(question)
            rows[key] = [row, *rows.get(key, ())][:_MOST_TREES]
        for name in {question.verifier.name for question in runs}:
            self._entry(name).put(self._rows_of(name))

    def _kept_answer(self, question: Question) -> Answer | None:
        tree = question.tree_to_run_in()
        for row in self._rows_of(question.verifier.name).get(_key_of(question), ()):
            if row.state == self._state(tree, row.paths):
                return _from_json(row.answer)
        return None

    def _entry(self, name: str) -> Entry:
        return self.workspace.cache_entry(f"answers of verifier {name}", most_kept=2)

    def _rows_of(self, name: str) -> dict[str, list[_Row]]:
        """Return the verifier's kept answers by key, without those that are too old."""
        if name not in self._loaded:
            self._loaded[name] = {}
            for key, stored in (self._entry(name).get() or {}).items():
                if fresh := [row for row in map(_Row._make, stored) if 0 <= time.time() - row.time < MAX_AGE_SECONDS]:
                    self._loaded[name][key] = fresh
        return self._loaded[name]

    def _state(self, tree: Tree, paths: list[str] | None) -> str:
        """Return a digest of what a run depended on: the files at `paths`, or with None the whole tree and git's refs.

        Every file's name counts, since a run can list a folder or ask whether a file exists without opening it.
        """
        if paths is None:
            return digest(tree, self.workspace.change.head_sha, self.workspace.change.refs)
        listing = {path: entry.mode if entry.is_file else entry for path, entry in tree.entries.items()}
        return digest(sorted(listing.items()), [tree.entries.get(path) for path in paths])


def _key_of(question: Question) -> str:
    verifier, case, edit = question.verifier, question.case, question.edit
    how_it_runs = (verifier.settings, verifier.programs, verifier.roots, verifier.approved)
    how_it_is_asked = (question.at, question.seed, question.traced, question.is_experiment)
    content = (case.suffix, case.files) if case else None
    # A function has no lasting name, so what it does to the case stands for it.
    edited = [edit(_SAMPLE_TEXT), *(edit(file.data) for file in case.files.values())] if case and edit else None
    return digest(how_it_runs, how_it_is_asked, content, edited)


def _to_json(answer: Answer) -> list[Any]:
    *sets_of_tests, from_pytest = astuple(answer.tests)
    lines = [sorted(answer.executed), sorted(answer.raised)]
    return [answer.outcome, answer.headline, answer.reason, lines, [*map(sorted, sets_of_tests)], from_pytest]


def _from_json(values: list[Any]) -> Answer:
    outcome, headline, reason, lines, sets_of_tests, from_pytest = values
    executed, raised = (frozenset((path, line) for path, line in each) for each in lines)
    passed, failed, failed_assertion, broken = map(frozenset, sets_of_tests)
    tests = TestOutcomes(passed, failed, failed_assertion, broken, from_pytest)
    return Answer(Decision(outcome), headline, reason, executed, raised, tests)
