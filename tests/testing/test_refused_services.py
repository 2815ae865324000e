"""Which tests of a sandboxed run were stopped by a service. tests/trial/test_services.py has the real runs."""

import pytest

from gatekeeper.runtime.site.gatekeeper_runtime.events import (
    ABSENT,
    AT_IMPORT,
    REFUSED,
    UNKNOWN_ADDRESS,
    Connection,
    Denied,
)
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.refused_services import WHOLE_SUITE, Outside, Refusals
from gatekeeper.testing.results import Cause, Outcome, Result
from gatekeeper.testing.sandbox_needs import SandboxNeeds
from gatekeeper.trial.access import Access

FILE = "tests/test_db.py"
TEST, OTHER = f"{FILE}::test_query", f"{FILE}::test_other"
DATABASE = "127.0.0.1:5432"
REFUSAL = Connection(DATABASE, REFUSED)
PASSED, SKIPPED = Result(Outcome.PASSED), Result(Outcome.SKIPPED)
DENIED = Result(Outcome.FAILED, kind=Cause.DENIED)
WRONG_ANSWER = Result(Outcome.FAILED, message="assert 6 == 7", kind=Cause.ASSERTION)


def observed(results, events=None, finished=True, **more):
    """`events` has one event for each test that had any."""
    run = Observations(results=results, finished=finished, **more)
    for test, event in (events or {}).items():
        run.add(test, event)
    return run


def stopped(run, asked=(TEST,), outside=PASSED, is_unaltered=True, sees_every_connection=True):
    """The tests that need a service, given the result that TEST and OTHER had outside the sandbox."""
    main_run = Outside()
    main_run.note(observed({TEST: outside, OTHER: outside}))
    Refusals(run, asked, main_run, is_unaltered, sees_every_connection).mark()
    return run.needs_service


@pytest.mark.parametrize("result", [DENIED, SKIPPED], ids=["it fails", "it skips itself"])
@pytest.mark.parametrize("when", [TEST, AT_IMPORT], ids=["in the test", "at import"])
def test_a_refused_test_has_no_answer(result, when):
    run = observed({TEST: result}, {when: REFUSAL})
    assert stopped(run) == {TEST: {DATABASE}}
    assert (run.results[TEST].failed, run.results[TEST].kind) == (True, Cause.DENIED)
    assert DATABASE in run.results[TEST].message


def test_a_shared_fixture_that_was_refused_once_stops_every_test_that_it_skips():
    run = observed({TEST: SKIPPED, OTHER: SKIPPED}, {TEST: REFUSAL})
    assert stopped(run, asked=[TEST, OTHER]) == {TEST: {DATABASE}, OTHER: {DATABASE}}


def test_a_file_that_skips_itself_stops_its_tests():
    run = observed({}, {AT_IMPORT: REFUSAL}, uncollected={FILE: SKIPPED})
    assert stopped(run) == {FILE: {DATABASE}, TEST: {DATABASE}}


def test_a_test_that_a_conftest_file_or_a_hook_left_out_is_stopped():
    assert stopped(observed({}, {AT_IMPORT: REFUSAL})) == {TEST: {DATABASE}}


def test_a_test_that_was_still_retrying_is_stopped_and_did_not_hang():
    run = observed({}, {TEST: REFUSAL}, finished=False, running=[TEST])
    assert (stopped(run), run.running) == ({TEST: {DATABASE}}, [])


def test_a_suite_that_ends_before_it_is_collected_is_stopped_as_a_whole():
    assert stopped(observed({}, {AT_IMPORT: REFUSAL}, finished=False), asked=None) == {WHOLE_SUITE: {DATABASE}}


def test_a_port_where_nothing_seems_to_listen_stops_a_test_that_passes_outside():
    run = observed({TEST: SKIPPED}, {TEST: Connection(DATABASE, ABSENT)})
    assert stopped(run) == {TEST: {DATABASE}}


@pytest.mark.parametrize("results", [{TEST: DENIED}, {TEST: SKIPPED}, {}], ids=["fails", "skips", "is left out"])
def test_where_connections_cannot_be_seen_a_test_that_passes_outside_needs_an_unknown_service(results):
    assert stopped(observed(dict(results)), sees_every_connection=False) == {TEST: {UNKNOWN_ADDRESS}}
    assert stopped(observed(dict(results))) == {}


def test_a_test_that_does_without_the_service_is_not_stopped():
    assert stopped(observed({TEST: PASSED}, {TEST: REFUSAL})) == {}


def test_a_test_that_is_skipped_outside_too_is_not_stopped():
    assert stopped(observed({TEST: SKIPPED}, {AT_IMPORT: REFUSAL}), outside=SKIPPED) == {}


def test_a_denied_write_is_not_blamed_on_a_service():
    assert stopped(observed({TEST: DENIED}, {AT_IMPORT: REFUSAL, TEST: Denied("/srv/report.csv")})) == {}


def test_a_mutant_that_fails_an_assertion_stays_caught():
    run = observed({TEST: WRONG_ANSWER}, {AT_IMPORT: REFUSAL})
    assert (stopped(run, is_unaltered=False), run.results[TEST]) == ({}, WRONG_ANSWER)


def test_only_a_test_that_was_seen_to_need_the_network_gets_it():
    needs = SandboxNeeds()
    offline = observed({TEST: DENIED, OTHER: PASSED}, {TEST: REFUSAL})
    needs.learn(offline, [TEST, OTHER], lambda: observed({TEST: PASSED, OTHER: PASSED}))
    assert [needs.access_for(tests) for tests in ([OTHER], [TEST], [FILE], None)] == [
        Access.OFFLINE,
        Access.ONLINE,
        Access.ONLINE,
        Access.ONLINE,
    ]
    assert not needs.is_blocked(TEST)


def test_a_test_that_is_denied_even_with_the_network_is_blocked():
    needs = SandboxNeeds()
    run = observed({TEST: DENIED, OTHER: PASSED}, {TEST: Denied("/srv/report.csv")})
    needs.learn(run, [TEST, OTHER], lambda: run)
    assert (needs.is_blocked(TEST), needs.is_blocked(OTHER)) == (True, False)
