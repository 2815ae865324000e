"""The bad-case rule, decided from hand-built answers. No process is started."""

from dataclasses import replace

import pytest
from verifier_samples import CHECK, EIGHT, GUARDING, PROGRAM, PROVEN, SCORE, SETTINGS, TESTED_GOAL, UNPROVEN, V
from verifier_values import BLOCKED, CRASH, NEEDS_SERVICE, NO, YES, of_tests, rule_of, verifier_in

from gatekeeper.core.settings import Config
from gatekeeper.rungs.verifiers import case_plan, inherited_faults, rejection_coverage, setup_errors, targets
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.proving import results_of_cases
from gatekeeper.rungs.verifiers.shared import tests_proven_by as proven_by

ONE_BAD = {**UNPROVEN, V + "bad/eight.txt": EIGHT}


def proof_of(files, to_bad, to_good=YES, config=None):
    """`to_bad` is the answer to every question about a bad case, or a function from the question to the answer."""
    verifier = verifier_in(files)
    plan = case_plan.questions_for(verifier)
    answers = {
        question: to_good if expected.good else to_bad(question) if callable(to_bad) else to_bad
        for question, expected in plan.items()
    }
    return Proof(verifier, config or Config(), tuple(results_of_cases(verifier, plan, answers)))


def test_right_answers_prove_it():
    proof = proof_of(PROVEN, NO)
    assert [result.label for result in proof.results] == ["good/two.txt", "bad/eight.txt", "bad/twice.txt"]
    assert (proof.findings, len(proof.rejections)) == ((), 2)


@pytest.mark.parametrize(
    ("files", "to_bad", "rule", "says"),
    [
        (ONE_BAD, YES, "accepts-bad-case", "its bad case eight.txt"),
        ({**UNPROVEN, V + "bad/copy.txt": "tea\njam\n"}, YES, "accepts-bad-case", "a copy of good/two.txt"),
        (ONE_BAD, CRASH, "crashed", "IndexError"),
        (ONE_BAD, BLOCKED, "sandboxed", "was not tried"),
        (ONE_BAD, NEEDS_SERVICE, "needs-service", "db:5432"),
        (SCORE, Answer.of(Decision.UNUSABLE, "does not apply"), "unusable-case", "does not apply"),
        (ONE_BAD, lambda asked: NO if asked.seed == 1 else CRASH, "not-deterministic", "rejected and then crashed on"),
        ({**ONE_BAD, SETTINGS: '[expect]\n"eight.txt" = "eight"'}, NO, "wrong-reason", "lacks 'eight'"),
        ({**ONE_BAD, SETTINGS: 'targets = ["a/*"]'}, lambda asked: YES if asked.at else NO, "answers-from-path", "a/"),
        (
            {**UNPROVEN, V + "bad/a.no": EIGHT},
            lambda asked: NO if asked.case.suffix == ".no" else YES,
            "answers-from-path",
            "result.txt",
        ),
        (
            {"check.sh": "true", SETTINGS: 'command = "sh check.sh"', V + "bad/no/check.sh": "false"},
            NO,
            "case-edits-verifier",
            "check.sh",
        ),
    ],
)
def test_each_wrong_answer_to_a_bad_case_has_its_rule(files, to_bad, rule, says):
    [found] = proof_of(files, to_bad).failures
    assert (rule_of(found), says in found.message) == (rule, True)


@pytest.mark.parametrize(("files", "rule"), [(ONE_BAD, "rejects-good-case"), (SCORE, "rejected")])
def test_a_good_case_and_the_repository_must_be_accepted(files, rule):
    assert [rule_of(found) for found in proof_of(files, NO, to_good=NO).failures] == [rule]


def test_the_expected_reason_may_be_spaced_differently():
    assert proof_of({**ONE_BAD, SETTINGS: '[expect]\n"eight.txt" = "8\\n  items"'}, NO).findings == ()


def test_a_rule_that_the_project_relaxed_is_no_failure():
    proof = proof_of(ONE_BAD, YES, config=Config(severity={"verifiers/accepts-bad-case": "warn"}))
    assert (len(proof.findings), proof.failures) == (1, [])


def test_each_round_reverses_the_order_and_randomness_gets_more_rounds():
    cases = [question.case for question in case_plan.questions_for(verifier_in(PROVEN))]
    assert (len(cases), cases) == (6, cases[::-1])
    assert len(case_plan.questions_for(verifier_in({**PROVEN, PROGRAM: CHECK + "import random\n"}))) == 30


def test_no_bad_case_is_in_the_tree_that_a_verifier_runs_in():
    trees = [question.tree_to_run_in() for question in case_plan.questions_for(verifier_in(GUARDING))]
    assert {path for tree in trees for path in tree.under(V)} == {PROGRAM, SETTINGS, V + "good/two.txt"}


@pytest.mark.parametrize(
    ("files", "rules"),
    [
        (PROVEN, []),
        (UNPROVEN, ["no-bad-case"]),
        ({**UNPROVEN, V + "bad/.gitkeep": "", V + "bad/a.txt": "", V + "bad/b.txt": "TODO\n"}, ["no-bad-case"]),
        ({**UNPROVEN, V + "bad/empty.txt": ""}, []),
        ({**UNPROVEN, V + "bad/a.json": "{}"}, []),
        ({**UNPROVEN, SETTINGS: 'targets = ["a"]\npending = true', "a": EIGHT}, []),
        ({PROGRAM: CHECK, V + "bad/a": EIGHT}, ["no-good-case"]),
        ({**PROVEN, PROGRAM: "pass", V + "reference.md": "# List\nTODO\n"}, ["no-reference"]),
        ({V + "good/a": "a", V + "bad/b": "b", V + "reference.md": "Short."}, ["no-program"]),
        ({**PROVEN, SETTINGS: '[expect]\neight = "8"'}, ["unknown-case"]),
        ({**PROVEN, SETTINGS: "tragets = []"}, ["broken-settings"]),
        ({**PROVEN, V + "verifier.yml": ""}, ["broken-settings"]),
    ],
)
def test_what_a_verifier_lacks_before_it_runs(files, rules):
    assert [rule_of(found) for found in setup_errors.find(verifier_in(files), None)] == rules


@pytest.mark.parametrize(
    ("settings", "rules"),
    [
        ('targets = [" lists/*.{md, txt} "]', []),
        ('targets = ["Lists/*.txt"]', ["target-mistyped"]),
        ('targets = ["*.txt"]', ["target-matches-nothing"]),
        ('targets = ["plans/*.txt"]\npending = true', []),
    ],
)
def test_targets_that_match_nothing(settings, rules):
    assert [rule_of(found) for found in targets.unmatched(verifier_in({**GUARDING, SETTINGS: settings}))] == rules


def test_an_old_mistyped_pattern_fails_only_if_the_change_wrote_a_file_that_it_misses():
    files = {SETTINGS: 'targets = ["Lists/*.txt", "Plans/*.txt"]', "lists/a.txt": "tea", "plans/b.txt": "jam"}
    findings = targets.unmatched_in_untouched(verifier_in(PROVEN | files), touched={"lists/a.txt"})
    assert [rule_of(found) for found in findings] == ["target-mistyped", "target-matches-nothing"]


def test_a_way_to_reject_is_unreached_only_in_a_file_that_was_seen_to_run():
    verifier = verifier_in(PROVEN)
    too_long = replace(NO, executed=frozenset({(PROGRAM, 5), (PROGRAM, 6)}))
    assert [found.line for found in rejection_coverage.unreached(verifier, [too_long])] == [8]
    assert list(rejection_coverage.unreached(verifier, [NO])) == []


def test_a_fault_is_inherited_only_on_a_case_with_the_same_content():
    old = proof_of(ONE_BAD, YES)
    new = proof_of({**UNPROVEN, V + "bad/renamed.txt": EIGHT, V + "bad/second.txt": "a a"}, YES)
    assert [inherited_faults.is_inherited(found, new.verifier, old) for found in new.findings] == [True, False]


@pytest.mark.parametrize(
    ("altered", "proven"), [("shop/text.py", {"t.py::test_a[1]", "t.py::test_a"}), ("tests/helper.py", set())]
)
def test_a_bad_case_proves_the_tests_that_it_fails_unless_it_edits_them(altered, proven):
    settings = {"verifiers/goal/verifier.toml": 'command = "pytest"', f"verifiers/goal/bad/a/{altered}": "x"}
    assert proven_by(proof_of(TESTED_GOAL | settings, of_tests(failed=["t.py::test_a[1]"]))) == proven
