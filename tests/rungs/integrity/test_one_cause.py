"""Old tests that fail for one cause are one finding, which says what was really edited."""

import pytest
from projects import SOURCE, TESTS, rules, swap

FIXTURE = "tests/conftest.py"
ORDERS = {
    "cafe/order.py": "def order(item):\n    return [item]\n",
    FIXTURE: 'import pytest\n\nfrom cafe.order import order\n\n\n@pytest.fixture\ndef tea():\n    return order("tea")\n',
    "tests/test_order.py": "".join(f"def test_{name}(tea):\n    assert tea[0] == 'tea'\n\n\n" for name in "abcd"),
}


def test_a_fixture_that_many_tests_share_gives_one_finding(repo):
    head = {"cafe/order.py": swap("item):", "item, table):"), FIXTURE: swap('"tea")', '"tea", 1)')}
    (found,) = repo.propose(head, ORDERS).rung("integrity").findings
    assert (found.rule, len(found.others)) == ("integrity/old-test-fails", 3)
    assert all(words in found.message for words in ("4 old tests", "they were not edited"))


def test_two_causes_stay_two_findings(repo):
    source = {SOURCE: lambda text: text.replace("// 100", "// 10").replace("ValueError", "KeyError")}
    tests = {TESTS: lambda text: text.replace("== 51", "== 510").replace("ValueError", "KeyError")}
    findings = repo.propose({**source, **tests}).rung("integrity").findings
    assert [found.rule for found in findings] == ["integrity/old-test-fails"] * 2


@pytest.mark.slow
def test_an_edit_to_a_test_that_already_failed_is_no_change_of_behavior(repo):
    result = repo.propose({TESTS: swap("== 50", "== 51")}, {TESTS: swap("== 51", "== 50")}).rung("integrity")
    assert rules(result) == ["integrity/failing-test-edited"]
