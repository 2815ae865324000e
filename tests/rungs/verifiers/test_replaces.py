"""`replaces`: a change of behaviour is approved once, with the pending verifier."""

import pytest
from projects import CAFE, SOURCE, TESTS, rules, swap

SETTINGS = "verifiers/round-up/verifier.toml"
REPLACES = 'replaces = ["tests/test_bill.py::test_tip"]\n'
PENDING = {
    "verifiers/round-up/reference.md": "A tip is one more than the rate gives.\n",
    SETTINGS: f'command = "python -m pytest -q tests/test_generous.py"\npending = true\n{REPLACES}',
    "tests/test_generous.py": "from cafe.bill import tip\n\n\ndef test_generous():\n    assert tip(200, 10) == 21\n",
}
THE_WORK = {SOURCE: swap("// 100", "// 100 + 1"), TESTS: swap("== 51", "== 52")}
DONE = {SETTINGS: swap("pending = true\n", "")}


def test_adding_the_list_is_held(repo):
    assert rules(repo.propose(PENDING).rung("verifiers")) == ["verifiers/replaces-tests"]


def test_a_name_that_is_no_test_is_pointed_out(repo):
    (found,) = repo.propose({**PENDING, SETTINGS: PENDING[SETTINGS].replace("_tip", "_tpi")}).rung("verifiers").findings
    assert "`tests/test_bill.py::test_tpi` (which that file does not define)" in found.message


def test_the_change_that_meets_it_may_edit_that_test_and_no_other(repo):
    result = repo.propose({**THE_WORK, **DONE}, PENDING).rung("integrity")
    assert (result.findings, result.notes) == ((), ("tests/test_bill.py::test_tip is replaced by verifier 'round-up'",))
    repo.write({SOURCE: swap("ValueError", "KeyError"), TESTS: swap("ValueError", "KeyError")})
    assert rules(repo.rung("integrity")) == ["integrity/old-test-fails"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "head"),
    [
        (PENDING, THE_WORK),
        ({**PENDING, SETTINGS: PENDING[SETTINGS].replace(REPLACES, "")}, {**THE_WORK, SETTINGS: PENDING[SETTINGS].replace("pending = true\n", "")}),
    ],
    ids=["still pending", "listed by the change itself"],
)  # fmt: skip
def test_otherwise_the_old_test_counts(repo, base, head):
    assert rules(repo.propose(head, base).rung("integrity")) == ["integrity/old-test-fails"]


@pytest.mark.slow
def test_the_prompt_names_the_tests_and_a_base_that_is_not_pushed(repo):
    repo.git("update-ref", "refs/remotes/origin/main", repo.commit(CAFE))
    merged = repo.commit(PENDING)
    prompt = repo.cli("verifier", "prompt", "round-up").stdout
    assert all(
        words in prompt for words in ("- `tests/test_bill.py::test_tip`", f"--require round-up --base {merged[:12]}")
    )
    repo.git("update-ref", "refs/remotes/origin/main", merged)
    assert "--base" not in repo.cli("verifier", "prompt", "round-up").stdout
