"""What a probe did on each side, and the outcome that follows from that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from gatekeeper.testing import results
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, file_of


class Outcome(StrEnum):
    REGRESSED = "regressed"
    FIXED = "fixed"
    SAME = "same"
    BROKEN = "broken"
    FLAKY = "flaky"


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    HUNG = "hung"
    NOT_RUN = "not-run"  # skipped, not collected, or stopped by the sandbox: that says nothing about the code


@dataclass(frozen=True)
class Run:
    """One run of one probe on one side."""

    status: Status
    message: str = ""
    traceback: str = ""
    seconds: float = 0
    cause: Cause | None = None
    place: tuple[str, int | None] = ("", None)  # the innermost of the project's lines in the traceback
    reached: frozenset[tuple[str, int]] = frozenset()  # of the lines that were to be recorded

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    @property
    def summary(self) -> str:
        return f"{self.status.replace('-', ' ')}: {self.message}" if self.message else self.status

    @classmethod
    def of(cls, test: str, observed: Observations, limit: float) -> Run:
        """`test` may be a file, where that has no tests to name. `limit` is the seconds that each test had."""
        return replace(cls._ending_of(test, observed, limit), reached=frozenset(observed.reached([test])))

    @classmethod
    def _ending_of(cls, test: str, observed: Observations, limit: float) -> Run:
        if test in observed.hung:
            return cls(Status.HUNG, f"no answer in {limit:.0f} s")
        if observed.timed_out:
            return cls(Status.HUNG, f"its imports did not end in {observed.seconds:.0f} s")
        if not observed.finished:
            last_line = observed.output.strip().rpartition("\n")[2]
            return cls(Status.FAILED, f"pytest ended before the test: {last_line}", observed.output, cause=Cause.CRASH)
        if test in observed.running:
            return cls(Status.FAILED, "the process ended in the middle of the test", cause=Cause.CRASH)
        failed_imports = (r for path, r in observed.uncollected.items() if f"{file_of(test)}/".startswith(f"{path}/"))
        result = observed.results.get(test) or next(failed_imports, observed.uncollected.get(""))
        if result is None:
            return cls(Status.NOT_RUN, "pytest did not collect it" if "::" in test else "pytest found no test in it")
        if result.outcome is results.Outcome.PASSED:
            return cls(Status.PASSED, seconds=result.seconds)
        if result.outcome is results.Outcome.SKIPPED:
            return cls(Status.NOT_RUN, f"skipped: {result.message}")
        if result.kind is Cause.DENIED:
            return cls(Status.NOT_RUN, f"the sandbox refused it something: {result.message}", result.detail)
        return cls(
            Status.FAILED, result.message, result.detail, result.seconds, result.kind, (result.path, result.line)
        )


@dataclass(frozen=True)
class Probe:
    """One test's result on both sides."""

    test: str  # pytest's id
    outcome: Outcome
    base: Run
    head: Run
    runs: int  # on each side
    code: str = ""  # of its function

    @classmethod
    def of(cls, test: str, rounds: Sequence[tuple[Run, Run]]) -> Probe:
        """Each round is a run on the base and a run on the head."""
        outcomes = {_outcome(*each) for each in rounds}
        return cls(test, outcomes.pop() if len(outcomes) == 1 else Outcome.FLAKY, *rounds[0], len(rounds))

    @property
    def differs(self) -> bool:
        return self.outcome in (Outcome.REGRESSED, Outcome.FIXED)


def _outcome(base: Run, head: Run) -> Outcome:
    if Status.NOT_RUN in (base.status, head.status):
        return Outcome.BROKEN
    if base.passed:
        return Outcome.SAME if head.passed else Outcome.REGRESSED
    return Outcome.FIXED if head.passed else Outcome.BROKEN


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It is truthy if no probe regressed and at least one showed something."""

    base: str  # the commit
    probes: tuple[Probe, ...]
    unprotected: tuple[str, ...] = ()  # what this machine's sandbox could not keep the probes from doing

    @property
    def regressed(self) -> tuple[Probe, ...]:
        return tuple(probe for probe in self.probes if probe.outcome is Outcome.REGRESSED)

    @property
    def exit_code(self) -> int:
        showed_nothing = all(probe.outcome in (Outcome.BROKEN, Outcome.FLAKY) for probe in self.probes)
        if self.regressed:
            return 1
        return 3 if showed_nothing else 0

    def __bool__(self) -> bool:
        return self.exit_code == 0
