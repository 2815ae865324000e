"""Defines Gatekeeper's settings as typed values, and lists the ladder's rungs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Literal, NamedTuple, TypeVar

from gatekeeper.core.schema import positive

JUDGE_KEY_VARIABLE = "GATEKEEPER_JUDGE_API_KEY"
DISPOSABLE_VARIABLE = "GATEKEEPER_DISPOSABLE"
IN_JUDGE_VARIABLE = "GATEKEEPER_IN_JUDGE"  # set for the judge's command, so that it cannot start the gate again
AGENT_BRANCHES = (
    *(f"{prefix}/**" for prefix in ("agent", "ai", "claude", "copilot", "codex", "cursor", "devin", "jules")),
    *(f"{prefix}-**" for prefix in ("jules", "openhands", "Q-DEV-issue")),
)


@dataclass(frozen=True)
class Rung:
    enabled: bool = True
    timeout: float = positive(600)


@dataclass(frozen=True)
class Tool(Rung):
    args: tuple[str, ...] = ()


@dataclass(frozen=True)
class StaticCheck(Tool):
    block: Literal["all", "crashes"] = "all"  # which new findings fail
    also_block: tuple[str, ...] = ()  # the tool's codes that fail too


@dataclass(frozen=True)
class Tests(Tool):
    timeout: float = positive(1800)
    workers: int | None = positive(None)
    times: str = ".test_durations"
    paths: tuple[str, ...] = ()  # patterns of files that belong to the tests; "!" before one makes it source


@dataclass(frozen=True)
class Verifiers(Rung):
    folder: str = "verifiers"
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Integrity(Rung):
    timeout: float = positive(3600)
    mutants: int = positive(120)


@dataclass(frozen=True)
class Proof(Rung):
    timeout: float = positive(3600)
    mutants: int = positive(80)
    source_mutants: int = 12
    min_changed_coverage: float = 0


@dataclass(frozen=True)
class Judge(Rung):
    provider: Literal["anthropic", "openai", "command"] | None = None
    model: str | None = None
    url: str | None = None
    criteria: str | None = None
    known_diffs: str = ".gatekeeper/judge"  # holds bad/ and good/
    request_characters: int = positive(60_000)  # of diff in one request
    max_requests: int = positive(8)
    max_output_tokens: int = positive(32_000)
    on_error: Literal["error", "skip"] = "error"
    exclude: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    references: tuple[str, ...] | None = None  # default: the README, agents' instructions, and what the task names
    probes: int = 0

    @property
    def name(self) -> str:
        """What a report calls the model."""
        return self.model or (self.command[0].rpartition("/")[2] if self.command else "the judge")


@dataclass(frozen=True)
class Human(Rung):
    mode: Literal["request", "require", "auto", "off"] = "request"
    reviewers: tuple[str, ...] = ()
    self_approval: bool = False
    paths: tuple[str, ...] = ()  # in auto mode, more files that always need a person
    max_lines: int = positive(400)  # in auto mode, the most changed lines of product code that need none

    @property
    def is_auto(self) -> bool:
        return self.enabled and self.mode == "auto"


@dataclass(frozen=True)
class SandboxSettings:
    writable: tuple[str, ...] = ()  # more paths that experiments may write to
    network: bool = False  # give every experiment but a probe the whole network
    probe_variables: tuple[str, ...] = ()  # more environment variables that probes may see


class Lane(Enum):
    """The rungs of one lane run in order. The static and the test lanes run side by side."""

    STATIC = "runs none of the project's tests, so it cannot disturb their services"
    TESTS = "runs the project's tests or verifiers"
    REVIEW = "asks a model, after the lanes above; its answer stands for as long as the code is the same"
    APPROVAL = "asks people, last of all; it is read again whenever someone reviews"


class RungDeclaration(NamedTuple):
    lane: Lane
    module: str  # defines `run(context) -> RungResult`, and is imported only when the rung runs
    # Its module also has `prepare(context)`, which starts once that rung has ended, beside the rungs between.
    # `run` gets that result as a second argument.
    prepares_after: str = ""


S = TypeVar("S", bound=Rung)


def _rung(settings: S, lane: Lane, module: str, prepares_after: str = "") -> S:
    return field(
        default=settings, metadata={"rung": RungDeclaration(lane, f"gatekeeper.rungs.{module}", prepares_after)}
    )


@dataclass(frozen=True)
class Config:
    branches: tuple[str, ...] = AGENT_BRANCHES
    report_only: bool = False
    # The ladder, from the bottom up. One line declares a rung: its name, its settings, its lane and its module.
    compile: Tool = _rung(Tool(), Lane.STATIC, "compile")
    lint: StaticCheck = _rung(StaticCheck(), Lane.STATIC, "lint")
    mypy: StaticCheck = _rung(StaticCheck(), Lane.STATIC, "types")
    verifiers: Verifiers = _rung(Verifiers(), Lane.TESTS, "verifiers.rung")
    tests: Tests = _rung(Tests(), Lane.TESTS, "suite.rung")
    smoke: Rung = _rung(Rung(), Lane.TESTS, "smoke.rung", prepares_after="mypy")
    integrity: Integrity = _rung(Integrity(), Lane.TESTS, "integrity.rung")
    proof: Proof = _rung(Proof(), Lane.TESTS, "proof.rung", prepares_after="tests")
    judge: Judge = _rung(Judge(), Lane.REVIEW, "judge.rung")
    human: Human = _rung(Human(), Lane.APPROVAL, "human")
    sandbox: SandboxSettings = SandboxSettings()
    severity: Mapping[str, Literal["fail", "hold", "warn", "off"]] = field(default_factory=dict)

    def rung(self, name: str) -> Rung:
        settings: Rung = getattr(self, name)
        return settings


RUNGS: Mapping[str, RungDeclaration] = {f.name: f.metadata["rung"] for f in fields(Config) if "rung" in f.metadata}


def rungs_in(*lanes: Lane) -> tuple[str, ...]:
    return tuple(name for name, rung in RUNGS.items() if rung.lane in lanes)
