"""What the tests rung concludes from a given run of the suite. No test here starts pytest."""

from dataclasses import replace

import pytest
from observed import PASSED, SKIPPED, failed, listed, parsed, ran
from projects import BUG, TESTS, append, swap

from gatekeeper.errors import GateError
from gatekeeper.rungs.suite import failed_run
from gatekeeper.rungs.suite.outcome import Suite
from gatekeeper.testing.main_run import MainRun
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause

TIP, SHARE = f"{TESTS}::test_tip", f"{TESTS}::test_share"
GREEN = ran({TIP: PASSED, SHARE: PASSED})
RED = ran({TIP: failed(), SHARE: PASSED}, code=1)


def suite(repo, main, head=BUG, **more):
    return Suite(parsed(repo.propose(head)), main, **more)


@pytest.mark.parametrize(
    ("main", "rules"),
    [
        (MainRun(GREEN), []),
        (MainRun(RED), ["failed"]),
        (MainRun(RED, red_on_base=frozenset([TIP])), ["red-base"]),
        (MainRun(ran({TIP: failed(unsteady="fails with another seed")})), ["unsteady"]),
        (MainRun(ran({TIP: failed(Cause.DENIED)})), ["sandboxed"]),
        (MainRun(ran({TIP: failed(Cause.DENIED)}, needs_service={TIP: frozenset(["db:5432"])})), []),
        (MainRun(ran({}, uncollected={TESTS: failed(None)})), ["not-collected"]),
        (MainRun(GREEN, flaky={TIP: failed()}), ["flaky"]),
        (MainRun(listed([TIP], running=[TIP], finished=False)), ["ended-early"]),
        (MainRun(listed([TIP])), ["ended-early"]),
    ],
)
def test_each_kind_of_failure(repo, main, rules):
    judged = suite(repo, main)
    assert [each.rule for each in judged.failures()] == [f"tests/{rule}" for rule in rules]
    assert not judged.failed_outside_any_test


def test_a_flaky_test_that_the_change_edited_is_the_changes(repo):
    judged = suite(repo, MainRun(GREEN, flaky={TIP: failed()}), {TESTS: swap("340, 15", "340, 5 * 3")})
    assert [each.rule for each in judged.failures()] == ["tests/flaky-change"]


def test_stopping_at_the_first_failure_is_not_ending_early(repo):
    run = replace(listed([TIP, SHARE]), results={TIP: failed()})
    assert [each.rule for each in suite(repo, MainRun(run), fail_fast=True).failures()] == ["tests/failed"]


def test_a_suite_in_which_nothing_passes_on_either_side_is_an_error(repo):
    dead = MainRun(ran(dict.fromkeys([TIP, SHARE], failed(message="no such table"))), frozenset([TIP, SHARE]))
    with pytest.raises(GateError, match="2 of 2 fail with no such table"):
        suite(repo, dead).raise_if_nothing_passes()


def test_the_summary_counts_pending_tests_apart(repo):
    run = ran({TIP: SKIPPED, SHARE: PASSED, f"{TESTS}::test_negative_rate": SKIPPED})
    assert suite(repo, MainRun(run), pending={TIP}).summary() == "1 pending, 1 passed, 1 skipped"


CHECKS = "\n\n{}def {}({}):\n{}    assert tip(0, 1) == 0\n"


@pytest.mark.parametrize(
    ("head", "why"),
    [
        ({TESTS: append(CHECKS.format("", "should_test_zero", "", ""))}, "its name does not start with `test`"),
        ({TESTS: append(CHECKS.format("class Zero:\n    ", "test_zero", "self", "    "))}, "the name of the class"),
        (
            {TESTS: lambda text: text + CHECKS.format("    ", "test_zero", "", "    ")},
            "it is indented inside `test_share`",
        ),
        ({"tests/zero_tests.py": CHECKS.format("", "test_zero", "", "")}, "the file's name does not match"),
        ({TESTS: append(CHECKS.format("", "check_test", "", "") + "\nHELPER = check_test\n")}, None),
        ({"tests/data/test_sample.py": "def test_zero_of_sample():\n    assert 0\n"}, "does not collect"),
    ],
)
def test_a_new_test_that_pytest_did_not_list(repo, head, why):
    messages = [each.message for each in suite(repo, MainRun(GREEN), head).uncollected_tests()]
    assert [why in message for message in messages] == ([True] if why else []), messages


STOPPED = Observations(code=4, output="ERROR: no plugin named cov")


@pytest.mark.parametrize(
    ("head", "base", "rule"),
    [
        (replace(GREEN, code=1), GREEN, "tests/exit-code"),
        (replace(GREEN, code=1), replace(GREEN, code=1), "tests/red-base"),
        (replace(GREEN, code=1), replace(GREEN, code=1, output="Permission denied"), "tests/exit-code"),
        (STOPPED, GREEN, "tests/not-collected"),
    ],
)
def test_a_failure_of_pytest_itself_is_compared_with_the_base(head, base, rule):
    assert failed_run.explain(head, base).rule == rule


def test_pytest_that_starts_on_neither_side_is_an_error():
    with pytest.raises(GateError, match="on the base either: no plugin named cov"):
        failed_run.explain(STOPPED, STOPPED)
