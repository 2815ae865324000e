"""One test's result, and the parts of a test's id."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from gatekeeper.runtime.site.gatekeeper_runtime.selection import function_of

__all__ = ["NO_TESTS", "Cause", "Outcome", "Result", "file_of", "function_of", "name_of"]
NO_TESTS = 5  # pytest's exit code when it ran none
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class Outcome(StrEnum):
    """How a test ended. Where its phases or subtests differ, the outcome that is listed first here counts."""

    FAILED = "failed"
    OVERRULED = "overruled"  # it raised, and a hook reported it as passed
    XFAILED = "xfailed"
    SKIPPED = "skipped"
    PASSED = "passed"


class Cause(StrEnum):
    """Why a test failed."""

    ASSERTION = "assertion"  # the test's own, or a helper's
    VALIDATION = "validation"  # a ValidationError, which says no as an assertion does
    SETUP = "setup"  # an assertion in a fixture
    ERROR = "error"  # raised inside the project's source
    MISSING = "missing"  # an import, a name or a parameter that is not there
    DENIED = "denied"  # the sandbox refused a write or a connection, so the failure says nothing about the code
    CRASH = "crash"  # anything else


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    seconds: float = 0
    message: str = ""
    detail: str = ""
    kind: Cause | None = None
    path: str = ""
    line: int | None = None
    exception: str = ""  # the name of its type
    unsteady: str = ""  # if the change made the test fail only in some runs, a phrase that says in which

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED

    @property
    def passed(self) -> bool:
        return self.outcome in (Outcome.PASSED, Outcome.OVERRULED)

    @property
    def checked_nothing(self) -> bool:
        """It was skipped, or failed as it was expected to."""
        return self.outcome in (Outcome.SKIPPED, Outcome.XFAILED)

    @property
    def first_line(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def failed_assertion(self) -> bool:
        """It failed by its own assertion."""
        return self.failed and self.kind in (Cause.ASSERTION, Cause.VALIDATION)

    @property
    def uses_an_undefined_name(self) -> bool:
        """The test itself is broken: it names a fixture or a variable that does not exist."""
        return self.exception == "FixtureLookupError" or (self.exception == "NameError" and self.kind is Cause.MISSING)

    @classmethod
    def parse(cls, logged: dict[str, Any]) -> Result:
        def text(name: str) -> str:
            return _COLOURS.sub("", logged.get(name, ""))

        return cls(
            Outcome(logged["outcome"]),
            seconds=float(logged.get("seconds", 0)),
            message=text("message"),
            detail=text("detail"),
            kind=Cause(logged["kind"]) if "kind" in logged else None,
            path=text("path"),
            line=int(logged["line"]) if logged.get("line") else None,
            exception=text("exception"),
        )

    @staticmethod
    def of_phases(phases: list[tuple[str, Result]]) -> Result | None:
        """One result from a test's set-up, call, subtests and tear-down; None if it never got as far as an answer."""
        # A set-up or a tear-down that passes says nothing about the test.
        answers = [result for phase, result in phases if phase == "call" or not result.passed]
        if any(result.passed for result in answers):  # then a skipped subtest does not make it a skipped test
            answers = [result for result in answers if not result.checked_nothing]
        if not answers:
            return None
        worst = min(answers, key=lambda result: list(Outcome).index(result.outcome))
        return replace(worst, seconds=sum(result.seconds for _, result in phases))


def file_of(test: str) -> str:
    return test.partition("::")[0]


def name_of(test: str) -> str:
    """The id without its file."""
    return test.partition("::")[2] or test
