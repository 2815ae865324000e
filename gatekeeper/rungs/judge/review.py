"""Reviews one change: it builds the questions for the judge, and turns the answers into findings."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.core.text import name_some, one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.judge import diff, known_diffs, references
from gatekeeper.rungs.judge.client import MOST_CHARACTERS, Client
from gatekeeper.rungs.judge.known_diffs import KnownDiff
from gatekeeper.rungs.judge.prompt import Answer, Question
from gatekeeper.rungs.judge.shown_files import ShownFiles, printable
from gatekeeper.system.cache import digest

_MOST_NAMES = 50


@dataclass(frozen=True)
class Review:
    client: Client
    questions: tuple[Question, ...]
    known_bad: tuple[KnownDiff, ...]  # diffs that it must reject for its approval to count
    files: ShownFiles
    too_large: Finding | None

    @classmethod
    def of(cls, context: Context) -> Review:
        """From git's objects alone: none of the change's code runs, and the criteria are the base's."""
        settings, change, task = context.config.judge, context.change, context.options.task or ""
        # Settings given with --config are the caller's own, and so may be the criteria that they name.
        unmerged = context.options.config and posixpath.normpath(settings.criteria or "") not in change.base
        client = Client(settings, change.head if unmerged else change.base, context.cache, context.options.judge_key)
        files = ShownFiles(context)
        parts = list(itertools.islice(diff.split(files.diffs, settings.request_characters), settings.max_requests + 1))
        if len(parts) > settings.max_requests or len(task) > MOST_CHARACTERS:
            budget = f"{settings.max_requests} x {settings.request_characters:,} characters"
            what = (
                f"the task is over {MOST_CHARACTERS:,} characters"
                if len(task) > MOST_CHARACTERS
                else f"the diff is over the judge's budget of {budget}"
            )
            return cls(client, (), (), files, finding("judge/too-large", f"{what}, so nothing was sent"))
        shown = [file.path for file in change.files if file.path not in files.left_out]
        documents = references.select(change.base, settings, task, files.diffs) if parts else ()
        questions = tuple(
            Question(
                part,
                task,
                tuple(_remarks(number, len(parts), shown, files.left_out)),
                _flagged(context, part),
                documents,
            )
            for number, part in enumerate(parts, 1)
        )
        return cls(client, questions, _known_bad(context, questions) if questions else (), files, None)

    def findings(self, objection_rule: str) -> Iterator[Finding]:
        """Raises NoAnswer, perhaps after some objections."""
        approved = True
        for question in self.questions:
            answer = self.client.review(question)
            if answer.verdict == "fail":
                approved = False
                yield from _objections(objection_rule, answer, question.part)
        for known in self.known_bad if approved else ():
            if self.client.review(known.question).verdict == "pass":
                message = (
                    f"the judge approved the known-bad diff {known.name}, so its approval of this change does not count"
                )
                yield finding("judge/approved-known-bad", message, known.path, detail=known.question.part.text)
                return


def _remarks(number: int, parts: int, shown: list[str], left_out: dict[str, str]) -> Iterator[str]:
    if parts > 1:
        names = name_some([printable(path) for path in shown], _MOST_NAMES)
        yield f"(Part {number} of {parts} of a change to {names}. What is missing here may be in another part.)"
    if left_out:
        names = name_some([f"{printable(path)} ({why})" for path, why in left_out.items()], _MOST_NAMES)
        yield f"(Changed, but not shown: {names}.)"


def _flagged(context: Context, part: diff.Part) -> tuple[tuple[str, int | None, str], ...]:
    """The places in this part's files that the integrity rung found suspicious."""
    paths = {context.change.to_root(path): path for path, _ in part.places}
    found = (f for rung in context.below for f in rung.findings if f.rule == "integrity/suspicious-source")
    return tuple((paths[f.path], f.line, one_line(f.message, 300)) for f in found if f.path in paths)[:_MOST_NAMES]


def _known_bad(context: Context, questions: tuple[Question, ...]) -> tuple[KnownDiff, ...]:
    """One bundled bad diff, and the project's own. The change's digest picks them, so a run can be repeated."""
    settings, seed = context.config.judge, digest([question.part.text for question in questions])
    bundled, own = (
        sorted((each for each in group if each.is_bad), key=lambda each: digest(seed, each.name))
        for group in (known_diffs.bundled(), known_diffs.committed(context.change.base, settings))
    )
    return (bundled[0], *own[: settings.max_requests])


def _objections(rule: str, answer: Answer, part: diff.Part) -> list[Finding]:
    found = [
        finding(rule, f"{one_line(reason.criterion or '', 100)}: {one_line(reason.why or '', 600)}", *place)
        for reason in answer.reasons
        if (place := reason.place_in(part))
    ]
    said = "\n".join(one_line(f"{r.criterion}, {r.path}:{r.line}: {r.why}", 600) for r in answer.reasons)
    message = "the judge rejected the change without naming a criterion and a line of the diff"
    return list(dict.fromkeys(found)) or [finding("judge/no-objection", message, detail=said)]
