"""What the proof rung concludes from given runs. No test here starts pytest."""

import pytest
from observed import PASSED, SKIPPED, XFAILED, failed, parsed, ran
from projects import SOURCE, swap

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import NO_ITEM, Kind
from gatekeeper.rungs.proof import mocked_calls, unproven
from gatekeeper.rungs.proof.attempt import Attempt
from gatekeeper.rungs.proof.catching import Catching
from gatekeeper.rungs.proof.new_tests import NewTests
from gatekeeper.rungs.proof.search import proof_from_the_base
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import Cause

FILE = "tests/test_new.py"
NEW, BODY = f"{FILE}::test_new", 5  # the line of its only statement
REAL, VACUOUS, NO_CHECK = "assert tip(100, 10) == 10", "assert tip(1, 1) == tip(1, 1)", "tip(100, 10)"
RAISES = {"path": SOURCE, "line": 3}  # the `raise` in tip()
IN_THE_TEST = {"path": FILE, "line": BODY}
MUTANT = Mutant(SOURCE, 2, Kind.CONDITION, "if rate < 0:", "if not (rate < 0):")


def collection_with(repo, body, result=PASSED, mark="", source=None):
    head = {FILE: f"import pytest\nfrom cafe.bill import tip\n{mark}\ndef test_new():\n    {body}\n", **(source or {})}
    return Collection.of(parsed(repo.propose(head)), ran({NEW: result}, [(FILE, BODY), (SOURCE, 2), (SOURCE, 4)]))


def attempt_with(repo, body, source=None, **known):
    collection = collection_with(repo, body, source=source)
    return collection.code, Attempt(collection.describe(NEW), [NEW], traced=collection.run, **known)


@pytest.mark.parametrize(
    ("body", "known", "rule"),
    [
        (REAL, {"exhausted": True}, "unproven"),
        (REAL, {}, "out-of-budget"),
        (REAL, {"flaky": True}, "unproven"),
        (REAL, {"unreachable": "it is compiled"}, "unreachable"),
        (REAL, {"blocked": "Permission denied"}, "sandboxed"),
        (VACUOUS, {}, "unproven"),
        (VACUOUS, {"unreachable": "it is compiled"}, "unproven"),
        (VACUOUS, {"blocked": "Permission denied"}, "no-assertion"),
        (NO_CHECK, {}, "no-assertion"),
        ("assert True", {}, "no-assertion"),
        (NO_CHECK, {"is_only_a_benchmark": True}, "benchmark"),
    ],
)
def test_why_a_test_is_unproven(repo, body, known, rule):
    code, attempt = attempt_with(repo, body, **known)
    assert [each.rule for each in unproven.findings(code, [attempt])] == [f"proof/{rule}"]


def test_a_denied_write_names_the_path(repo):
    code, attempt = attempt_with(repo, REAL, blocked="Permission denied")
    attempt.traced.add(NEW, events.Denied("/srv/data"))
    [found] = unproven.findings(code, [attempt])
    assert (found.rule, "/srv/data" in found.message) == ("proof/needs-writable", True)


def test_a_test_that_passes_without_its_service_is_held_for_the_service(repo):
    code, attempt = attempt_with(repo, REAL, exhausted=True)
    attempt.traced.add(NEW, events.Connection("localhost:5432", events.REFUSED))
    assert list(unproven.findings(code, [attempt])) == []
    assert unproven.service_needed(attempt).addresses == {"localhost:5432"}


@pytest.mark.parametrize(
    ("body", "failure", "counts"),
    [
        (REAL, failed(**IN_THE_TEST), True),
        (REAL, failed(Cause.CRASH, "TypeError", **IN_THE_TEST), False),
        (REAL, failed(Cause.ERROR, "ValueError", **RAISES), False),
        (REAL, failed(Cause.MISSING, "ImportError"), False),
        (REAL, failed(Cause.DENIED), False),
        (VACUOUS, failed(**IN_THE_TEST), False),
        (NO_CHECK, failed(Cause.ERROR, "ValueError", **RAISES), False),
    ],
    ids=["its assertion", "a crash", "the code raises", "an import", "the sandbox", "x == x", "result ignored"],
)
def test_which_failures_catch_a_mutant(repo, body, failure, counts):
    assert Catching(*attempt_with(repo, body)).catches(MUTANT, NEW, failure) is counts


def test_a_test_that_changed_code_must_not_refuse_is_proven_by_the_refusal(repo):
    catching = Catching(*attempt_with(repo, NO_CHECK, {SOURCE: swap("rate < 0", "rate <= -1")}))
    assert catching.catches(MUTANT, NEW, failed(Cause.ERROR, "ValueError", **RAISES))


@pytest.mark.parametrize(("text", "counts"), [(NO_ITEM, True), ("None", False)])
def test_a_missing_entry_counts_only_if_the_mutant_left_it_out(repo, text, counts):
    mutant = Mutant(SOURCE, 2, Kind.TEXT, "a", "b", text=text)
    failure = failed(Cause.CRASH, "KeyError: 'name'", **IN_THE_TEST)
    assert Catching(*attempt_with(repo, REAL)).catches(mutant, NEW, failure) is counts


@pytest.mark.parametrize(
    ("on_base", "proof"),
    [
        (ran({NEW: failed()}), "the base's code (assert 355 == 51)"),
        (ran({NEW: failed(Cause.ERROR, "ZeroDivisionError")}), "the base's code (ZeroDivisionError)"),
        (ran({}, timed_out=True, running=[NEW]), "the base's code, where it hangs"),
        (ran({NEW: failed(Cause.MISSING)}), ""),
        (ran({NEW: failed(Cause.DENIED)}), ""),
        (ran({NEW: PASSED}), ""),
    ],
)
def test_what_the_base_proves(repo, on_base, proof):
    assert proof_from_the_base(*attempt_with(repo, REAL), on_base) == proof


@pytest.mark.parametrize(
    ("result", "mark", "rules", "attempts"),
    [
        (PASSED, "", [], 1),
        (failed(), "", [], 0),
        (SKIPPED, "@pytest.mark.skip", ["proof/always-skipped"], 0),
        (SKIPPED, "@pytest.mark.skipif(pytest.version_tuple < (9,), reason='old')", ["proof/not-run-here"], 0),
        (XFAILED, "@pytest.mark.xfail", ["proof/always-skipped"], 0),
    ],
)
def test_only_a_new_test_that_passed_is_searched_for(repo, result, mark, rules, attempts):
    new = NewTests.of(collection_with(repo, REAL, result, mark), [], pending=())
    assert (new.count, [each.rule for each in new.findings], len(new.attempts)) == (1, rules, attempts)


def test_a_pending_verifiers_test_needs_no_proof(repo):
    assert NewTests.of(collection_with(repo, REAL, XFAILED), [], pending={NEW}) == NewTests()


@pytest.mark.parametrize(("line", "rules"), [(4, ["proof/mock-mismatch"]), (2, [])])
def test_a_refused_call_counts_only_on_a_changed_line(repo, line, rules):
    collection = collection_with(repo, REAL, source={SOURCE: swap("total * rate", "rate * total")})
    collection.run.add(NEW, events.Refused(SOURCE, line, "Till has no `open`"))
    assert [each.rule for each in mocked_calls.mismatches(collection.code, collection.run)] == rules


def test_unittests_assertion_of_a_constant_counts_as_no_assertion(repo):
    code, attempt = attempt_with(repo, "case.assertTrue(True)")
    attempt.traced.add(NEW, events.Asserted())
    assert [each.rule for each in unproven.findings(code, [attempt])] == ["proof/no-assertion"]
