"""The probes that the model has written: which are accepted, and what their results show."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass

from gatekeeper.core.noise import tidy
from gatekeeper.core.text import clip
from gatekeeper.probes import placement
from gatekeeper.probes.results import Outcome, Probe, Status
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.testing.results import Cause

LONGEST_CODE = 2800  # characters; with both results, it must fit a finding's detail uncut
TASK = ""  # as the source of a quote
_LONGEST_RESULT = 400  # characters
_FEWEST_WORDS = 3  # of a quote; fewer are found in any document by chance


@dataclass(frozen=True)
class TriedProbe:
    written: WrittenProbe
    result: Probe

    @property
    def regressed(self) -> bool:
        return self.result.outcome is Outcome.REGRESSED

    @property
    def is_switched_off(self) -> bool:
        """Whether it passes on the base and does not run on the head, as when the change makes pytest skip it."""
        return self.result.outcome is Outcome.BROKEN and self.result.base.passed

    @property
    def contradicts_quote(self) -> bool:
        """Whether the head fails to do what the quoted sentence demands, and the change is to blame.

        It always is for a sentence of the task. For one of a document, it is only if the base was not wrong already.
        """
        base, head = self.result.base, self.result.head
        was_wrong_before = base.cause is Cause.ASSERTION or tidy(base.summary) == tidy(head.summary)
        return self._fails_quote and (self.written["source"] == TASK or not was_wrong_before)

    @property
    def needs_repair(self) -> bool:
        return self.result.outcome is Outcome.BROKEN and not self._fails_quote

    @property
    def _fails_quote(self) -> bool:
        head = self.result.head
        reached_code = head.status is Status.HUNG or head.cause in (Cause.ASSERTION, Cause.VALIDATION, Cause.ERROR)
        return bool(self.written["quote"]) and self.result.outcome is Outcome.BROKEN and reached_code

    @property
    def evidence(self) -> str:
        """Both results, then the file as it can be committed."""
        base, head = (clip(tidy(run.summary), _LONGEST_RESULT) for run in (self.result.base, self.result.head))
        results = f"base: {base}\nhead: {head}".splitlines()
        return "\n".join([*(f"# {line}".rstrip() for line in results), "", self.written["code"].strip()])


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
