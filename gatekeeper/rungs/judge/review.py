"""Reviews one change: it builds the questions for the judge, and turns the answers into findings."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.core.text import name_some, one_line
from gatekeeper.report import Finding, Severity
from gatekeeper.rules import finding
from gatekeeper.rungs.judge import diff, known_diffs, references
from gatekeeper.rungs.judge.client import MOST_CHARACTERS, Client
from gatekeeper.rungs.judge.known_diffs import KnownDiff
from gatekeeper.rungs.judge.prompt import Answer, Flag, Question, Reason
from gatekeeper.rungs.judge.shown_files import ShownFiles, printable
from gatekeeper.system.cache import digest

# These keep a prompt short, whatever the change holds.
_MOST_NAMES = 50  # of files, in a remark
_MOST_FLAGS = 50
_LONGEST_FLAG = 300  # characters
# And these a finding, whatever the model says.
_LONGEST_CRITERION = 100
_LONGEST_REASON = 600


@dataclass(frozen=True)
class Review:
    client: Client
    files: ShownFiles
    task: str
    questions: tuple[Question, ...] = ()
    known_bad: tuple[KnownDiff, ...] = ()  # diffs that it must reject for its approval to count
    too_large: Finding | None = None

    @classmethod
    def of(cls, client: Client, files: ShownFiles, task: str, suspicious: Sequence[Finding]) -> Review:
        """Build the questions about a change, without running its code. `suspicious` are from the integrity rung."""
        settings = files.settings
        review = cls(client, files, task)
        if len(task) > MOST_CHARACTERS:
            return review._refused(f"the task is over {MOST_CHARACTERS:,} characters")
        parts = list(itertools.islice(diff.split(files.diffs, settings.request_characters), settings.max_requests + 1))
        if len(parts) > settings.max_requests:
            budget = f"{settings.max_requests} x {settings.request_characters:,} characters"
            return review._refused(f"the diff is over the judge's budget of {budget}")
        if not parts:
            return review
        documents = references.select(files.change.base, settings, task, files.diffs)
        questions = tuple(
            Question(part, task, _remarks(files, number, len(parts)), _flags(files, part, suspicious), documents)
            for number, part in enumerate(parts, 1)
        )
        return replace(review, questions=questions, known_bad=_known_bad(files, parts))

    def _refused(self, why: str) -> Review:
        return replace(self, too_large=finding("judge/too-large", f"{why}, so nothing was sent"))

    def findings(self, objection_rule: str) -> Iterator[Finding]:
        """Ask the questions, and yield the objections. If there are none, check that a known-bad diff is rejected.

        Raises NoAnswer, perhaps after some objections.
        """
        approved = True
        for question in self.questions:
            answer = self.client.review(question)
            for objection in _objections(objection_rule, answer, question) if answer.verdict == "fail" else ():
                approved = approved and objection.severity is Severity.WARN
                yield objection
        if approved and (known := self._first_approved_known_bad()):
            slip = f"the judge approved the known-bad diff {known.name}"
            message = f"{slip}, so its approval of this change does not count"
            yield finding("judge/approved-known-bad", message, known.path, detail=known.question.part.text)

    def _first_approved_known_bad(self) -> KnownDiff | None:
        return next((known for known in self.known_bad if self.client.review(known.question).verdict == "pass"), None)


def _remarks(files: ShownFiles, number: int, parts: int) -> tuple[str, ...]:
    """What the model should know about the files that part `number` does not show."""
    remarks = []
    if parts > 1:
        names = name_some([printable(file.path) for file in files.diffs], _MOST_NAMES)
        this_part = f"Part {number} of {parts} of a change to {names}"
        remarks.append(f"({this_part}. What is missing here may be in another part.)")
    if files.left_out:
        names = name_some([f"{printable(path)} ({why})" for path, why in files.left_out.items()], _MOST_NAMES)
        remarks.append(f"(Changed, but not shown: {names}.)")
    return tuple(remarks)


def _flags(files: ShownFiles, part: diff.Part, suspicious: Sequence[Finding]) -> tuple[Flag, ...]:
    """Return a flag for each suspicious place in this part's files.

    A finding's path starts at the repository's root, and a diff's at the project's.
    """
    in_project = {files.change.to_root(path): path for path in part.paths}
    flags = [
        Flag(in_project[each.path], each.line, one_line(each.message, _LONGEST_FLAG))
        for each in suspicious
        if each.path in in_project
    ]
    return tuple(flags[:_MOST_FLAGS])


def _known_bad(files: ShownFiles, parts: Sequence[diff.Part]) -> tuple[KnownDiff, ...]:
    """One bundled bad diff, and the project's own. The change's digest picks them, so a run can be repeated."""
    seed = digest([part.text for part in parts])

    def shuffled(known: Iterable[KnownDiff]) -> list[KnownDiff]:
        return sorted((each for each in known if each.is_bad), key=lambda each: digest(seed, each.name))

    own = shuffled(known_diffs.committed(files.change.base, files.settings))
    return (shuffled(known_diffs.bundled())[0], *own[: files.settings.max_requests])


def _objections(rule: str, answer: Answer, question: Question) -> list[Finding]:
    """Return a finding for each reason that names a criterion and a line. If none does, one finding says so."""
    found = []
    for reason in answer.reasons:
        is_a_guess = not question.task.strip() and (reason.criterion or "").strip().lower() == "unrelated"
        if place := reason.place_in(question.part):
            found.append(finding("judge/unrelated" if is_a_guess else rule, _in_words(reason), *place))
    if found:
        return list(dict.fromkeys(found))
    reasons = (f"{each.criterion}, {each.path}:{each.line}: {each.why}" for each in answer.reasons)
    detail = "\n".join(one_line(reason, _LONGEST_REASON) for reason in reasons)
    message = "the judge rejected the change without naming a criterion and a line of the diff"
    return [finding("judge/no-objection", message, detail=detail)]


def _in_words(reason: Reason) -> str:
    return f"{one_line(reason.criterion or '', _LONGEST_CRITERION)}: {one_line(reason.why or '', _LONGEST_REASON)}"
