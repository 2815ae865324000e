"""Defines the report and its parts as frozen data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gatekeeper.core.settings import RUNGS, Lane, rungs_in
from gatekeeper.errors import UsageError
from gatekeeper.report.facts import Facts
from gatekeeper.report.parts import Effect, Part

SCHEMA = 1
MOST_SHARDS = 256
DETERMINISTIC = rungs_in(Lane.STATIC, Lane.TESTS)
REVIEWS = rungs_in(Lane.REVIEW)
APPROVALS = rungs_in(Lane.APPROVAL)
LADDER = tuple(RUNGS)


class Severity(StrEnum):
    FAIL = "fail"
    HOLD = "hold"
    WARN = "warn"


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    HOLD = "hold"
    ERROR = "error"
    SKIPPED = "skipped"
    NOT_RUN = "not-run"

    @property
    def stops(self) -> bool:
        return self in (Status.FAIL, Status.ERROR)


class Verdict(StrEnum):
    """In order of rank: the first that any rung has is the report's."""

    FAIL = "fail"
    ERROR = "error"
    HOLD = "hold"
    PASS = "pass"

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "error": 3, "hold": 4}[self]


@dataclass(frozen=True)
class Place:
    path: str
    line: int | None = None


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    path: str | None
    line: int | None
    message: str
    fix: str
    detail: str = ""  # long, preformatted text: a traceback, a diff
    diff: str = ""  # a short excerpt of the edit that caused the finding
    others: tuple[Place, ...] = ()  # more places with the same cause
    fingerprint: str = ""  # of a hold and its code: an approval of it outlasts a push that leaves this the same
    lifted_by: tuple[str, ...] = ()  # the people who approved this very hold at an earlier commit


@dataclass(frozen=True)
class RungResult:
    name: str
    status: Status
    summary: str
    findings: tuple[Finding, ...] = ()
    seconds: float = 0.0
    notes: tuple[str, ...] = ()  # what went right, such as the mutant that a new test caught
    detail: str = ""  # the output behind an error
    facts: Facts = field(default_factory=lambda: Facts())  # data for other steps, beside the findings
    lifted_by: tuple[str, ...] = ()  # the people whose approval turned this rung's hold into a pass

    @classmethod
    def of(cls, name: str, summary: str, findings: Iterable[Finding] = (), notes: Iterable[str] = ()) -> RungResult:
        """A rung that ran: its status follows from its findings."""
        found = tuple(findings)
        severities = {finding.severity.value for finding in found}
        status = next((s for s in (Status.FAIL, Status.HOLD) if s.value in severities), Status.PASS)
        return cls(name, status, summary, found, notes=tuple(notes))

    @classmethod
    def skipped(cls, name: str, why: str) -> RungResult:
        return cls(name, Status.SKIPPED, why)

    def with_findings(self, findings: Iterable[Finding]) -> RungResult:
        """Other findings, and the status that follows from them. An error stays an error."""
        judged = RungResult.of(self.name, self.summary, findings)
        keep = self.status is Status.ERROR or not (judged.findings or self.findings)
        return replace(self, findings=judged.findings, status=self.status if keep else judged.status)


@dataclass(frozen=True)
class Shard:
    """The `index`th of `total` parts of the test suite, counted from 1."""

    index: int
    total: int

    @classmethod
    def parse(cls, text: str | None) -> Shard | None:
        if not text:
            return None
        match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
            raise UsageError(f"shard {text!r} must be I/N, as in 2/4, with I from 1 to N and N at most {MOST_SHARDS}")
        return cls(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class Unexamined:
    """What the change holds that no rung checked."""

    files: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()  # newly declared packages
    imports: tuple[str, ...] = ()  # new imports that resolve to nothing, each with its place


@dataclass(frozen=True)
class Report:
    base: str
    head: str
    rungs: tuple[RungResult, ...]
    project: str = ""  # the project's folder in a monorepo
    shard: Shard | None = None
    cached: bool = False
    base_name: str = ""  # the branch or other ref that `base` was found from
    unchanged: bool = False  # nothing differs from the base
    unprotected: tuple[str, ...] = ()  # what this machine's sandbox could not keep the experiments from doing
    required: tuple[str, ...] = ()  # the verifiers that the change was required to meet
    unexamined: Unexamined = Unexamined()
    ladder: tuple[str, ...] = ()  # the rungs of the release that checked the change; the first releases did not say
    changes: tuple[Part, ...] = ()
    effects: tuple[Effect, ...] = ()
    has_evidence: bool = False  # False if the change was stopped first, or an earlier release checked it

    @property
    def verdict(self) -> Verdict:
        statuses = {rung.status.value for rung in self.rungs}
        return next((verdict for verdict in Verdict if verdict.value in statuses), Verdict.PASS)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for rung in self.rungs for finding in rung.findings)

    def rung(self, name: str) -> RungResult | None:
        return next((rung for rung in self.rungs if rung.name == name), None)

    def lifted(self, by: Iterable[str]) -> Report:
        """This report with its holds lifted by these people's approval. With nobody, the holds are restored."""
        people = tuple(by)
        status = Status.PASS if people else Status.HOLD
        rungs = (
            replace(rung, status=status, lifted_by=people) if rung.status is Status.HOLD or rung.lifted_by else rung
            for rung in self.rungs
        )
        return replace(self, rungs=tuple(rungs))

    def with_earlier_approvals(self, approvers: Mapping[str, Iterable[str]]) -> Report:
        """This report with each hold marked with those who approved it before. `approvers` is by fingerprint."""

        def marked(found: Finding) -> Finding:
            return replace(found, lifted_by=tuple(approvers.get(found.fingerprint, ())))

        rungs = (replace(rung, findings=tuple(map(marked, rung.findings))) for rung in self.rungs)
        return replace(self, rungs=tuple(rungs))

    def with_rung(self, result: RungResult) -> Report:
        """This report with `result` in place of the rung of its name, or after the others."""
        if self.rung(result.name) is None:
            return replace(self, rungs=(*self.rungs, result))
        return replace(self, rungs=tuple(result if rung.name == result.name else rung for rung in self.rungs))
