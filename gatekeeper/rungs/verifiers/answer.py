"""A verifier's answer: accepted, rejected with a reason, or none."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from enum import StrEnum

from gatekeeper.core.text import one_line
from gatekeeper.testing.sandbox_needs import mentions_refusal

COULD_NOT_RUN = "could not run"  # how the headline starts if the verifier's program did not even start
_MOST_LINES_COMPARED = 2000  # difflib takes quadratic time
_VARIES_BETWEEN_RUNS = re.compile(r"\b\d+(\.\d+)? ?(s|ms|seconds)\b|0x[0-9a-f]+|(?<=:)\d+\b")


class Decision(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    CRASHED = "crashed"
    BLOCKED = "blocked"  # the verifier does not work in the sandbox, so its answer means nothing
    UNUSABLE = "unusable"  # the case could not be laid over the tree, so the verifier never ran


@dataclass(frozen=True)
class TestOutcomes:
    """The pytest ids of the tests that a verifier ran, by outcome."""

    passed: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    failed_assertion: frozenset[str] = frozenset()  # of `failed`, those whose own assertion failed
    broken: frozenset[str] = frozenset()  # of `failed`, those that use an undefined name or fixture
    from_pytest: bool = False  # other test runners do not tell us which tests passed


@dataclass(frozen=True)
class Answer:
    outcome: Decision
    headline: str  # the reason, in one line
    reason: str  # all of it
    # Only a traced run has these three.
    executed: frozenset[tuple[str, int]] = frozenset()
    raised: frozenset[tuple[str, int]] = frozenset()  # the lines of its traceback
    tests: TestOutcomes = TestOutcomes()
    refused: frozenset[str] = frozenset()  # the addresses that the sandbox kept it from

    @classmethod
    def of(cls, outcome: Decision, reason: str) -> Answer:
        return cls(outcome, one_line(reason), reason)

    @property
    def accepted(self) -> bool:
        return self.outcome is Decision.ACCEPTED

    @property
    def rejected(self) -> bool:
        return self.outcome is Decision.REJECTED

    @property
    def is_yes_or_no(self) -> bool:
        return self.accepted or self.rejected

    @property
    def needs_service(self) -> bool:
        return self.outcome is Decision.BLOCKED and bool(self.refused)

    @property
    def was_denied(self) -> bool:
        """Whether the output shows that a write or a connection was denied.

        A script that could not start is not that.
        """
        return mentions_refusal(self.reason) and not self.headline.startswith(COULD_NOT_RUN)

    @property
    def detail(self) -> str:
        """The whole reason, or "" if the headline already says all of it."""
        return "" if self.reason in self.headline else self.reason

    def has_same_headline(self, other: Answer) -> bool:
        return self.outcome is other.outcome and _without_varying_parts(self.headline) == _without_varying_parts(
            other.headline
        )

    def has_same_reason(self, other: Answer) -> bool:
        return self.outcome is other.outcome and _without_varying_parts(self.reason) == _without_varying_parts(
            other.reason
        )


def _without_varying_parts(text: str) -> str:
    """Return the text without durations, memory addresses and line numbers, which differ between runs."""
    return _VARIES_BETWEEN_RUNS.sub("", text)


def diff(old: list[str], new: list[str], old_name: str, new_name: str) -> str:
    """Return a unified diff, for a finding's detail. Lines far beyond the first difference are left out."""
    differing = (number for number, (was, now) in enumerate(zip(old, new, strict=False)) if was != now)
    end = next(differing, min(len(old), len(new))) + _MOST_LINES_COMPARED
    return "\n".join(difflib.unified_diff(old[:end], new[:end], old_name, new_name, lineterm=""))
