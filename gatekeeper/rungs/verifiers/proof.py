"""What running a verifier on all its cases showed."""

from __future__ import annotations

from dataclasses import dataclass

from gatekeeper.core.settings import Config
from gatekeeper.report import Finding, Severity
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import Case, label
from gatekeeper.rungs.verifiers.verifier import Verifier

_CASE_WAS_NOT_TRIED = ("verifiers/sandboxed", service_hold.RULE)


@dataclass(frozen=True)
class CaseResult:
    """One case, and the verifier's answer to it."""

    case: Case | None  # None: the project as it stands
    good: bool  # it must be accepted
    answer: Answer
    finding: Finding | None  # None if the answer is the right one

    @property
    def label(self) -> str:
        return label(self.case)


@dataclass(frozen=True)
class Proof:
    verifier: Verifier
    config: Config  # for the severities
    results: tuple[CaseResult, ...]
    setup_errors: tuple[Finding, ...] = ()  # what is missing or wrong before anything runs
    warnings: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.setup_errors, *(result.finding for result in self.results if result.finding), *self.warnings)

    @property
    def failures(self) -> list[Finding]:
        """The findings that keep the verifier from being proven: failures, and cases that could not be tried.

        A rule that the project has lowered to a warning does not count.
        """
        return [
            found
            for found in self.findings
            if severity_of(found.rule, found.severity, self.config) is Severity.FAIL
            or found.rule in _CASE_WAS_NOT_TRIED
        ]

    @property
    def every_answer_is_right(self) -> bool:
        return not any(result.finding for result in self.results)

    @property
    def rejections(self) -> list[CaseResult]:
        """The results in which it rejected what it had to."""
        return [result for result in self.results if not result.good and not result.finding]

    @property
    def on_project(self) -> CaseResult | None:
        """The result on the project itself; None unless the verifier is pending or repository-wide."""
        return next((result for result in self.results if result.case is None), None)
