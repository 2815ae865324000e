"""How a verifier's exit code and output are read. No process is started."""

import pytest
from verifier_samples import PROVEN, SCORE, TESTED_GOAL
from verifier_values import verifier_in

from gatekeeper.rungs.verifiers.output import Output, interpret, plain_text

TRACEBACK = 'Traceback (most recent call last):\n  File "verify.py", line 5, in <module>\n'


@pytest.mark.parametrize(
    ("output", "outcome", "headline"),
    [
        (Output(0, "fine\n"), "accepted", "fine"),
        (Output(1, "too\n", "long\n"), "rejected", "too long"),
        (Output(1), "crashed", "exit 1 with no reason printed"),
        (Output(127, stderr="sh: x: not found"), "crashed", "could not run: sh: x: not found"),
        (Output(1, stderr="/bin/python3: No module named x"), "crashed", "could not run: /bin/python3: No module"),
        (Output(-9, "no"), "crashed", "ended by signal 9"),
        (Output(139, "no"), "crashed", "ended by signal 11"),
        (Output(200, "200 faults"), "rejected", "200 faults"),
        (Output(0, "no", timed_out=True), "crashed", "no answer in 60 s"),
        (Output(0, "no", flooded=True), "crashed", "more than 4 MB"),
        (Output(1, stderr=TRACEBACK + "IndexError: 0\n"), "crashed", "IndexError: 0"),
        (Output(1, stderr=TRACEBACK + "AssertionError\n"), "crashed", "AssertionError"),
        (Output(1, "line 3:", TRACEBACK + "AssertionError: long\n"), "rejected", "line 3: long"),
        (Output(1, TRACEBACK + "KeyError: 1\n"), "crashed", "KeyError: 1"),
        (Output(1, TRACEBACK + "KeyError: 1\nA result may hold no traceback.\n"), "rejected", "Traceback"),
        (Output(1, stderr="TypeError: x\nNode.js v20.1.0\n"), "crashed", "an uncaught error"),
        (Output(1, stderr="AssertionError: long\nNode.js v20.1.0\n"), "rejected", "AssertionError: long"),
    ],
)
def test_only_a_failure_with_a_reason_is_a_rejection(output, outcome, headline):
    answer = interpret(verifier_in(PROVEN), output)
    assert answer.outcome == outcome
    assert answer.headline.startswith(headline)


@pytest.mark.parametrize(
    ("printed", "outcome"), [("f1 = 0.90", "accepted"), ("3 runs, mean 0.85.", "rejected"), ("fine", "crashed")]
)
def test_the_last_number_is_held_to_the_goal(printed, outcome):
    assert interpret(verifier_in(SCORE), Output(0, printed)).outcome == outcome


def test_output_is_compared_with_the_approved_example_whatever_its_line_ends_and_colours():
    settings = 'command = "cat hello"\napproved = "golden"\n'
    verifier = verifier_in({"verifiers/hello/verifier.toml": settings, "golden": b"Hello\r\nworld\r\n"})
    assert interpret(verifier, Output(0, plain_text(b"\x1b[1mHello\x1b[0m\nworld"))).accepted
    assert "-world\n+moon" in interpret(verifier, Output(0, "Hello\nmoon\n")).reason


def test_the_headline_names_as_many_failed_tests_as_fit():
    summary = "".join(f"FAILED tests/test_goal.py::test_{'x' * 50}{number} - no\n" for number in range(5))
    headline = interpret(verifier_in(TESTED_GOAL), Output(1, summary)).headline
    assert (headline.count("::"), headline.endswith("; and 3 more")) == (2, True)


def test_exit_codes_have_pytests_meanings_only_where_the_command_runs_pytest():
    output = Output(5, "no tests ran")
    assert interpret(verifier_in(TESTED_GOAL), output).headline == "pytest found no test: no tests ran"
    assert interpret(verifier_in(PROVEN), output).rejected
