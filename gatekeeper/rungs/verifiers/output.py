"""Reads a verifier's exit code and output as its answer."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass

from gatekeeper.core.text import decode, one_line
from gatekeeper.core.tool_output import without_pytest_warnings
from gatekeeper.rungs.verifiers.answer import COULD_NOT_RUN, Answer, Decision, diff
from gatekeeper.rungs.verifiers.goal import Goal, last_number
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier

MOST_OUTPUT_MB = 4
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(?P<error>\S.*)")
_STACK_TRACE_OF_ANOTHER_LANGUAGE = re.compile(
    r"^Node\.js v\d|^goroutine \d+ \[running\]|^Exception in thread \"|^thread '.*panicked", re.MULTILINE
)
_SIGNAL_OFFSET = 128  # a shell exits with this plus the number of the signal that ended its program
_FATAL_SIGNALS = (1, 2, 3, 4, 6, 7, 8, 9, 11, 13, 14, 15)  # with the same numbers on Linux and macOS
_SHELL_COULD_NOT_START = (126, 127)  # not executable, and not found
_PYTEST_ERRORS = {2: "could not collect its tests", 3: "failed inside", 4: "was misused", 5: "found no test"}
# The interpreter itself says this, with its path, when there is no module or script for it to run.
_PYTHON_COULD_NOT_START = re.compile(r"\S*python[\d.]*: (No module named|can't open file|Error while finding module).*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ROOM_FOR_FAILED_TESTS = 180  # characters; `one_line` would cut a headline at 200


@dataclass(frozen=True)
class Output:
    """How a verifier's process ended, and what it printed, without colours and this run's temporary paths."""

    code: int  # negative for a signal
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    flooded: bool = False

    @property
    def text(self) -> str:
        return "\n".join(filter(None, (self.stdout.strip(), self.stderr.strip())))


def plain_text(data: bytes) -> str:
    return _COLOUR.sub("", decode(data).replace("\r\n", "\n"))


def interpret(verifier: Verifier, output: Output) -> Answer:
    if crash := _crash_reason(verifier, output):
        return Answer(Decision.CRASHED, crash, output.text)
    if output.code:
        return _read_failure(verifier, output)
    if verifier.approved is not None:
        return _compare_with_approved(verifier.settings.approved or "", plain_text(verifier.approved), output.stdout)
    if verifier.settings.goal:
        return _compare_with_goal(verifier.settings.goal, output.stdout.strip() or output.text)
    return Answer.of(Decision.ACCEPTED, output.text)


def _crash_reason(verifier: Verifier, output: Output) -> str | None:
    """Return why the run counts as a crash, going by how it ended; None if it may be an answer."""
    code, last_line = output.code, one_line(output.text.rpartition("\n")[2])
    if output.timed_out:
        return f"no answer in {verifier.settings.timeout:g} s (`timeout` in verifier.toml)"
    if output.flooded:
        return f"more than {MOST_OUTPUT_MB} MB of output"
    if code == 0:
        return None
    if code < 0 or code - _SIGNAL_OFFSET in _FATAL_SIGNALS:
        return f"ended by signal {abs(code) % _SIGNAL_OFFSET}"
    if code in _SHELL_COULD_NOT_START or _PYTHON_COULD_NOT_START.fullmatch(last_line):
        return f"{COULD_NOT_RUN}: {last_line}"
    if not output.text:
        return f"exit {code} with no reason printed"
    if verifier.kind is Kind.TEST and code in _PYTEST_ERRORS:
        return f"pytest {_PYTEST_ERRORS[code]}: {last_line}"
    return None


def failed_tests(text: str) -> list[str]:
    """The entries of pytest's closing summary: each test's id, and the start of its error."""
    return re.findall(r"^FAILED (.*)", text, re.MULTILINE)


def _read_failure(verifier: Verifier, output: Output) -> Answer:
    """Read a run that exited with an error code: a rejection, unless an uncaught error ended it.

    An AssertionError with a message is a way to reject, and no crash.
    """
    if verifier.kind is Kind.TEST and (failed := failed_tests(output.stdout)):
        return Answer(Decision.REJECTED, _headline_for(failed), without_pytest_warnings(output.text))
    # A traceback in the middle of standard output is quoted from the result. Only one at the end is the verifier's.
    ending_stdout = [match for match in _TRACEBACK.finditer(output.stdout) if not output.stdout[match.end() :].strip()]
    if tracebacks := [*ending_stdout, *_TRACEBACK.finditer(output.stderr)]:
        last = tracebacks[-1]
        error_type, _, message = last.string[last.start("error") :].strip().partition(": ")
        if error_type != "AssertionError" or not message:
            return Answer(Decision.CRASHED, one_line(last["error"]), output.text)
        reason = message if ending_stdout else f"{output.stdout.strip()}\n{message}".strip()
        return Answer.of(Decision.REJECTED, reason)
    if _STACK_TRACE_OF_ANOTHER_LANGUAGE.search(output.stderr) and "AssertionError" not in output.stderr:
        return Answer(Decision.CRASHED, "an uncaught error", output.text)
    return Answer.of(Decision.REJECTED, output.text)


def _headline_for(failed: list[str]) -> str:
    """Return one line that names as many of the failed tests as fit, and at least one."""
    lengths = itertools.accumulate(len(f"{entry}; ") for entry in failed)
    shown = max(1, sum(length <= _ROOM_FOR_FAILED_TESTS for length in lengths))
    headline = one_line("; ".join(failed[:shown]))
    return f"{headline}; and {len(failed) - shown} more" if shown < len(failed) else headline


def _compare_with_approved(path: str, approved: str, printed: str) -> Answer:
    wanted, got = (text.removesuffix("\n").split("\n") for text in (approved, printed))
    if wanted == got:
        return Answer.of(Decision.ACCEPTED, f"the output equals {path}")
    return Answer(Decision.REJECTED, f"the output differs from {path}", diff(wanted, got, path, "output"))


def _compare_with_goal(goal: Goal, printed: str) -> Answer:
    try:
        value = last_number(printed)
    except ValueError as error:
        return Answer(Decision.CRASHED, str(error), printed)
    outcome = Decision.ACCEPTED if goal.met_by(value) else Decision.REJECTED
    return Answer.of(outcome, f"measured {value}; the target is {goal}")
