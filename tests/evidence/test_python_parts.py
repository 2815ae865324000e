"""The evidence that each changed function or module gets."""

import pytest
from projects import SOURCE, TESTS, append, rules, swap

ONLY_TESTS = {"gatekeeper.toml": "lint.enabled = false\nmypy.enabled = false\nsmoke.enabled = false\n"}
NEW_FUNCTIONS = """

def tax(total):
    return total * 7 // 100


def fee(total):
    if total > 500:
        return 0
    return 5


def refund(total):
    if total < 0:
        raise ValueError("negative total")
    return -total
"""
NEW_TESTS = """

def test_tax():
    assert bill.tax(200) == 14


def test_fee():
    assert bill.fee(10) == 5
    bill.fee(900)


def test_refund():
    assert bill.refund(4) == -4
"""
IMPORTS_THE_MODULE = swap("from cafe.bill", "from cafe import bill\nfrom cafe.bill")


def with_tests(more):
    return lambda text: IMPORTS_THE_MODULE(text) + more


def evidence(report):
    return {part.name or part.path: part.evidence for part in report.changes}


def test_each_function_is_graded_by_its_weakest_line(repo):
    head = {SOURCE: append(NEW_FUNCTIONS), TESTS: with_tests(NEW_TESTS), "run.sh": "echo hi\n"}
    report = repo.propose(head, ONLY_TESTS).check()
    assert evidence(report) == {"tax": "tested", "fee": "executed", "refund": "not-run", "run.sh": "not-examined"}
    refund = next(part for part in report.changes if part.name == "refund")
    assert refund.size_of_the_gap == 1
    assert "raise" in (repo.root / SOURCE).read_text().splitlines()[refund.line - 1]


STRIPS = "\n\ndef label(name):\n    name = name.strip()\n    return name.title()\n"
TESTS_THE_LABEL = '\n\ndef test_label():\n    assert bill.label("ada") == "Ada"\n'


@pytest.mark.parametrize(
    ("more", "expected"),
    [("", "executed"), ('\n\ndef test_spaces():\n    assert bill.label(" a") == " A"\n', "tested")],
    ids=["unnoticed", "noticed"],
)
def test_a_deleted_line_is_tested_only_if_putting_it_back_fails_a_test(repo, more, expected):
    base = {SOURCE: append(STRIPS), TESTS: with_tests(TESTS_THE_LABEL), **ONLY_TESTS}
    report = repo.propose({SOURCE: swap("    name = name.strip()\n", ""), TESTS: append(more)}, base).check()
    assert evidence(report) == {"label": expected}


@pytest.mark.slow
def test_code_that_the_tests_reach_only_through_a_mock_has_not_run(repo):
    source = "\n\ndef rate():\n    return 15\n\n\ndef usual_tip(total):\n    return tip(total, rate())\n"
    test = '\n\ndef test_usual(monkeypatch):\n    monkeypatch.setattr(bill, "rate", lambda: 10)\n    assert bill.usual_tip(200) == 20\n'
    report = repo.propose({SOURCE: append(source), TESTS: with_tests(test)}, ONLY_TESTS).check()
    assert evidence(report) == {"rate": "not-run", "usual_tip": "tested"}


@pytest.mark.slow
@pytest.mark.parametrize(("asserted", "expected"), [("== 5", "tested"), ("> 0", "executed")])
def test_a_constant_is_tested_only_if_its_old_value_fails_a_test(repo, asserted, expected):
    base = {SOURCE: append("\n\nFEE = 4\n"), **ONLY_TESTS}
    test = f"\n\ndef test_fee():\n    assert bill.FEE {asserted}\n"
    report = repo.propose({SOURCE: swap("FEE = 4", "FEE = 5"), TESTS: with_tests(test)}, base).check()
    assert evidence(report) == {SOURCE: expected}


def test_comments_tests_and_prose_need_no_evidence(repo):
    head = {SOURCE: swap("    if rate", "    # In percent.\n    if rate"), "README.md": "A cafe.\n"}
    report = repo.propose(head, ONLY_TESTS).check()
    assert [(part.path, part.needs_evidence) for part in report.changes] == [("README.md", False)]


def test_without_the_proof_rung_no_part_has_evidence(repo):
    report = repo.propose({SOURCE: append(NEW_FUNCTIONS)}, ONLY_TESTS).check(up_to="tests")
    assert set(evidence(report).values()) == {"not-examined"}


ROUNDS_DOWN = {SOURCE: swap("total * rate // 100", "max(total * rate // 100, 0)")}


@pytest.mark.parametrize(
    ("subject", "assertion", "is_held"),
    [
        ("Fix the tip of a refund", "tip(0, 10) == 0", True),
        ("Fix the tip of a refund", "tip(-100, 10) == 0", False),
        ("Never tip a negative sum", "tip(0, 10) == 0", False),
    ],
    ids=["green on the base", "red on the base", "no claim"],
)
def test_a_fix_needs_a_test_that_fails_on_the_base(repo, subject, assertion, is_held):
    repo.propose({}, ONLY_TESTS)
    repo.commit({**ROUNDS_DOWN, TESTS: append(f"\n\ndef test_refund():\n    assert {assertion}\n")}, subject)
    assert ("proof/fix-not-shown" in rules(repo.rung("proof"))) is is_held
