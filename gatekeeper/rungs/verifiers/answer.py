"""Reads a verifier's exit code and output as an answer: accepted, rejected with a reason, or crashed."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from gatekeeper.core.text import decode, one_line
from gatekeeper.core.tool_output import without_pytest_warnings
from gatekeeper.rungs.verifiers.goal import Goal, last_number
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.system.process import Completed
from gatekeeper.testing.sandbox_needs import mentions_refusal

MOST_OUTPUT = 4 * 2**20
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\S.*)")
_OTHER_STACK_TRACES = re.compile(
    r"^Node\.js v\d|^goroutine \d+ \[running\]|^Exception in thread \"|^thread '.*panicked", re.M
)
_SHELL_SIGNALS = frozenset(128 + number for number in (1, 2, 3, 4, 6, 7, 8, 9, 11, 13, 14, 15))
_PYTEST_ERRORS = {2: "could not collect its tests", 3: "failed inside", 4: "was misused", 5: "found no test"}
# The interpreter itself says this, with its path, when there is no module or script for it to run.
_PYTHON_COULD_NOT_START = re.compile(r"\S*python[\d.]*: (No module named|can't open file|Error while finding module).*")
_COULD_NOT_RUN = "could not run"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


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
    # Only a traced run has these.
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
    def needs_service(self) -> bool:
        return self.outcome is Decision.BLOCKED and bool(self.refused)

    @property
    def was_denied(self) -> bool:
        """Whether the output shows a write or a connection being denied, and not just a script that may not be run."""
        return mentions_refusal(self.reason) and not self.headline.startswith(_COULD_NOT_RUN)

    @property
    def detail(self) -> str:
        """The reason, where the headline is not all of it."""
        return "" if self.reason in self.headline else self.reason


def interpret(verifier: Verifier, done: Completed, strip_paths: Callable[[str], str]) -> Answer:
    """`strip_paths` removes this run's temporary paths from the output."""
    stdout, stderr = (strip_paths(_COLOUR.sub("", _text(stream))) for stream in (done.stdout, done.stderr))
    output = "\n".join(filter(None, (stdout.strip(), stderr.strip())))
    if crash := _crash_reason(verifier, done, output):
        return Answer(Decision.CRASHED, crash, output)
    if done.code:
        return _read_failure(verifier, stdout, stderr, output)
    if (approved := verifier.approved) is not None:
        return _compare_with_approved(verifier.settings.approved or "", _COLOUR.sub("", _text(approved)), stdout)
    if goal := verifier.settings.goal:
        return _compare_with_goal(goal, stdout.strip() or output)
    return Answer.of(Decision.ACCEPTED, output)


def _text(data: bytes) -> str:
    return decode(data).replace("\r\n", "\n")


def _crash_reason(verifier: Verifier, done: Completed, output: str) -> str | None:
    last = one_line(output.rpartition("\n")[2])
    if done.timed_out:
        return f"no answer in {verifier.settings.timeout:g} s (`timeout` in verifier.toml)"
    if done.flooded:
        return f"more than {MOST_OUTPUT >> 20} MB of output"
    if done.code < 0 or done.code in _SHELL_SIGNALS:
        return f"ended by signal {abs(done.code) % 128}"
    if done.code in (126, 127) or (done.code and _PYTHON_COULD_NOT_START.fullmatch(last)):
        return f"{_COULD_NOT_RUN}: {last}"
    if done.code and not output:
        return f"exit {done.code} with no reason printed"
    if verifier.kind == "test" and done.code in _PYTEST_ERRORS:
        return f"pytest {_PYTEST_ERRORS[done.code]}: {last}"
    return None


def failed_tests(output: str) -> list[str]:
    """The entries of pytest's closing summary: each test's id, and the start of its error."""
    return re.findall(r"^FAILED (.*)", output, re.MULTILINE)


def _read_failure(verifier: Verifier, stdout: str, stderr: str, output: str) -> Answer:
    if verifier.kind == "test" and (failed := failed_tests(stdout)):
        fitting = sum(end <= 180 for end in itertools.accumulate(len(entry) + 2 for entry in failed)) or 1
        rest = f"; and {len(failed) - fitting} more" * (fitting < len(failed))
        return Answer(Decision.REJECTED, one_line("; ".join(failed[:fitting])) + rest, without_pytest_warnings(output))
    # A traceback in the middle of standard output is quoted from the result. Only one at the end is a crash.
    closing = [match for match in _TRACEBACK.finditer(stdout) if not stdout[match.end() :].strip()]
    for raised in [*closing, *_TRACEBACK.finditer(stderr)][-1:]:
        kind, _, message = raised.string[raised.start(1) :].strip().partition(": ")
        if kind == "AssertionError" and message:
            return Answer.of(Decision.REJECTED, f"{stdout.strip()}\n{message}".strip() if not closing else message)
        return Answer(Decision.CRASHED, one_line(raised[1]), output)
    if _OTHER_STACK_TRACES.search(stderr) and "AssertionError" not in stderr:
        return Answer(Decision.CRASHED, "an uncaught error", output)
    return Answer.of(Decision.REJECTED, output)


def _compare_with_approved(path: str, approved: str, output: str) -> Answer:
    wanted, got = (text.removesuffix("\n").split("\n") for text in (approved, output))
    if wanted == got:
        return Answer.of(Decision.ACCEPTED, f"the output equals {path}")
    return Answer(Decision.REJECTED, f"the output differs from {path}", diff(wanted, got, path, "output"))


def diff(old: list[str], new: list[str], old_name: str, new_name: str) -> str:
    """A diff of at most 2000 lines after the first difference: difflib takes quadratic time."""
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    end = same + 2000
    return "\n".join(difflib.unified_diff(old[:end], new[:end], old_name, new_name, lineterm=""))


def _compare_with_goal(goal: Goal, output: str) -> Answer:
    try:
        value = last_number(output)
    except ValueError as error:
        return Answer(Decision.CRASHED, str(error), output)
    outcome = Decision.ACCEPTED if goal.met_by(value) else Decision.REJECTED
    return Answer.of(outcome, f"measured {value}; the target is {goal}")
