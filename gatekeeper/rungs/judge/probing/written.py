"""The probes that the model has written: which are accepted, and what their results show."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from gatekeeper.core.noise import tidy
from gatekeeper.core.text import clip, one_line
from gatekeeper.probes import placement
from gatekeeper.probes.results import Outcome, Probe, Status
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.testing.results import Cause

LONGEST_CODE = 2800  # characters; with both results, it must fit a finding's detail uncut
TASK = ""  # as the source of a quote
_LONGEST_RESULT = 400  # characters
_LONGEST_SENTENCE = 500
_ANSWERS_OF_THE_CODE = (Cause.ASSERTION, Cause.VALIDATION, Cause.ERROR)
# In a failed assertion: what a process printed as it died, or the result of Click's test runner.
_REPORTS_AN_EXCEPTION = re.compile(r"Traceback \(most recent call last\)|<Result (?!SystemExit)\w+\(")
_FEWEST_WORDS = 3  # of a quote; fewer are found in any document by chance


@dataclass(frozen=True)
class TriedProbe:
    written: WrittenProbe
    result: Probe
    is_repaired: bool = False  # the model has seen it fail, and has mended it or stands by it
    is_refused: bool = False  # on the head it ended at one of the project's own `raise` statements

    @property
    def is_suspect(self) -> bool:
        """Whether it may show a defect of the change. The model must sort it before it blocks."""
        return self.regressed or self.fails_on_new_code

    @property
    def regressed(self) -> bool:
        return self.result.outcome is Outcome.REGRESSED

    @property
    def is_switched_off(self) -> bool:
        """Whether it passes on the base and does not run on the head, as when the change makes pytest skip it."""
        return self.result.outcome is Outcome.BROKEN and self.result.base.passed

    @property
    def fails_on_new_code(self) -> bool:
        """Whether it passes on neither side, and the head's failure is both new and no plain slip of the probe.

        A sentence of the task counts even if the base failed in the same way.
        """
        base, head = self.result.base, self.result.head
        was_collected = "::" in self.result.test
        has_run = (was_collected or self.is_repaired) and head.status in (Status.FAILED, Status.HUNG)
        is_asked_for = bool(self.written["quote"]) and self.written["source"] == TASK
        is_new = is_asked_for or tidy(base.summary) != tidy(head.summary)
        if not (self.result.outcome is Outcome.BROKEN and has_run and is_new):
            return False
        is_answer_of_the_code = head.status is Status.HUNG or head.cause in _ANSWERS_OF_THE_CODE
        expects_something = self.written.get("is_of_new_behaviour") or self.written["quote"]
        return self.crashes or (bool(expects_something) and (is_answer_of_the_code or self.is_repaired))

    @property
    def crashes(self) -> bool:
        """Whether changed code ran on the head, and then the product crashed, hung, or answered with status 500."""
        head = self.result.head
        has_status_500 = "status" in self.written["code"] and re.search(r"\b500\b", head.message.partition("\n")[0])
        has_raised = head.cause in (Cause.ERROR, Cause.VALIDATION) and not self.is_refused
        signs = (has_raised, head.status is Status.HUNG, has_status_500, _REPORTS_AN_EXCEPTION.search(head.message))
        return bool(head.reached) and any(signs)

    @property
    def tried_nothing(self) -> bool:
        """Whether it is broken. One that runs the changed code, and meets the same fault as on the base, is not."""
        base, head = self.result.base, self.result.head
        shows_an_old_fault = bool(head.reached) and tidy(base.summary) == tidy(head.summary)
        return self.needs_repair and not (shows_an_old_fault and head.cause in _ANSWERS_OF_THE_CODE)

    @property
    def needs_repair(self) -> bool:
        return self.result.outcome is Outcome.BROKEN and not self.fails_on_new_code

    @property
    def still_fails(self) -> bool:
        """For a kept probe: whether it shows what it showed when it blocked."""
        fails_as_before = self.fails_on_new_code and self.written.get("failure") == self._failure
        return self.regressed or self.is_switched_off or fails_as_before

    def to_keep(self, why: str) -> TriedProbe:
        """Return it with what it has shown. Only a wrong answer rests on its quote, and goes when that is reworded."""
        quote = "" if self.regressed or self.crashes else self.written["quote"]
        kept = self.written | {"why": why, "quote": quote, "is_of_new_behaviour": not self.regressed}
        return replace(self, written=kept | {"failure": self._failure})

    @property
    def _failure(self) -> str:
        return one_line(tidy(self.result.head.summary).partition("\n")[0])

    @property
    def with_reason(self) -> str:
        """The evidence, after what the probe's author said of the result that it expects."""
        probe = self.written
        quote = f"# {probe['source'] or 'the task'} says: {probe['quote']}\n" if probe["quote"] else ""
        why = f"# its author's reason: {probe['why']}\n" if probe["why"] else ""
        return f"{quote}{why}{self.evidence}"

    @property
    def evidence(self) -> str:
        """Both results, then the file as it can be committed."""
        base, head = (clip(tidy(run.summary), _LONGEST_RESULT) for run in (self.result.base, self.result.head))
        results = f"base: {base}\nhead: {head}".splitlines()
        return "\n".join([*(f"# {line}".rstrip() for line in results), "", self.written["code"].strip()])


def sentence(text: str) -> str:
    """Return what the model wrote, as it may stand in a message."""
    return one_line(text, _LONGEST_SENTENCE)


def file_for(code: str, folder: str, *taken: Container[str]) -> str:
    name = re.search(r"def (test\w*)", code)
    return placement.free_path(folder, name[1] if name else "probe", *taken)


def source_of(quote: str, documents: Mapping[str, str]) -> str | None:
    """The name of the first document that has this sentence, however its lines are wrapped or marked up."""
    wanted = _plain(quote).rstrip(".")
    if len(wanted.split()) < _FEWEST_WORDS:
        return None
    return next((name for name, text in documents.items() if f" {wanted}" in f" {_plain(text)}"), None)


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[`*]", "", text).split())
