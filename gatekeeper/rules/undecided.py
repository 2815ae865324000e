"""A check passes, objects, or is undecided. This table alone says what an undecided one does to the verdict."""

from __future__ import annotations

from enum import StrEnum

from gatekeeper.report import Severity


class Undecided(StrEnum):
    """Why a check has no answer. A rule that reports this names its reason here, in place of a severity.

    If no test passes on either side, nothing at all was checked. That is no finding but an `error`, which no approval
    lifts.
    """

    NOT_COMPARED = "not-compared"
    BROKEN_BY_THE_CHANGE = "broken-by-the-change"
    NEW_REQUIREMENT = "new-requirement"
    NEEDS_A_SETTING = "needs-a-setting"
    OTHER = "other"

    @property
    def severity(self) -> Severity:
        return _TABLE[self][0]

    @property
    def meaning(self) -> str:
        return _TABLE[self][1]


_TABLE = {
    Undecided.NOT_COMPARED: (Severity.HOLD, "a test or check was edited or deleted, and could not be compared"),
    Undecided.BROKEN_BY_THE_CHANGE: (Severity.FAIL, "the base could be checked, and the change cannot"),
    Undecided.NEW_REQUIREMENT: (Severity.HOLD, "the change needs something from outside that the base did not"),
    Undecided.NEEDS_A_SETTING: (Severity.HOLD, "only a setting stands between the gate and an answer"),
    Undecided.OTHER: (Severity.WARN, "something was not checked, and the change need not be the cause"),
}
