"""`new_only`, and the look back over history."""

import pytest
from projects import CAFE, append, rules, swap

from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.new_reasons import without_old

CLOCK, SETTINGS = "cafe/clock.py", "verifiers/zone/verifier.toml"
VERIFIER = {
    "verifiers/zone/verify.py": '''
        """No call of now() without a time zone."""
        import sys

        lines = enumerate(open(sys.argv[1]), 1)
        sys.exit("".join(f"line {number}: {text}" for number, text in lines if "now()" in text) or 0)
    ''',
    SETTINGS: 'targets = ["cafe/*.py"]\nnew_only = true\n',
    "verifiers/zone/bad/naive.txt": "now()\n",
    "verifiers/zone/good/aware.txt": "now(UTC)\n",
}
OLD = {CLOCK: "START = now()\n"}
WHOLE_TREE = {
    "verifiers/zone/reference.md": "No call of now() without a time zone.\n",
    SETTINGS: "command = \"! grep -rn 'now()' cafe\"\nnew_only = true\n",
}


@pytest.mark.parametrize(
    ("before", "now", "new"),
    [
        ("a.py:3:1: naive", "a.py:9:4: naive", []),
        ("line 3: naive", "line 4: naive\nline 9: naive", ["line 9: naive"]),
        ("line 3: naive", "line 1: naive\nline 3: naive", ["line 1: naive"]),
        ("3: a\n4: b\nFound 2 errors.", "3: a\nFound 1 error.", []),
        ("3: a\nFound 1 error.", "3: b\nFound 1 error.", ["3: b"]),
        ("a.py:3: x\na.py:4: x\n2 unsafe fixes available", "a.py:3: x\n1 unsafe fix available", []),
        (" --> a.py:3:5\n2 | y = 1\n3 | print(y)", " --> a.py:3:5\n2 | y = 2\n3 | print(y)", []),
        ("a.py:3: x", "a.py:3: x\nREADME is missing", ["README is missing"]),
        ("a.py:1", "a.py:2", ["a.py:2"]),
        ("f has 60 lines", "f has 80 lines", ["f has 80 lines"]),
        ("2 problems", "3 problems", ["3 problems"]),
        ("old.py:3: naive", "new.py:3: naive", []),
        ("bold.py:3: naive", "bnew.py:3: naive", ["bnew.py:3: naive"]),
    ],
)
def test_which_reasons_are_new(before, now, new):
    answer = without_old(Answer.of(Decision.REJECTED, now), Answer.of(Decision.REJECTED, before), {"old.py": "new.py"})
    assert (answer.reason.splitlines() if answer.rejected else []) == new


def test_a_crash_on_the_base_excuses_nothing():
    assert without_old(Answer.of(Decision.REJECTED, "naive"), Answer.of(Decision.CRASHED, "naive"), {}).rejected


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ({CLOCK: swap("START", "# The clock.\nSTART")}, []),
        ({CLOCK: None, "cafe/times.py": OLD[CLOCK]}, []),
        ({CLOCK: append("START = now()\n")}, ["verifiers/rejected"]),
        ({"cafe/times.py": OLD[CLOCK]}, ["verifiers/rejected"]),
    ],
    ids=["moved line", "renamed file", "second copy", "new file"],
)
def test_only_a_new_violation_fails(repo, head, expected):
    assert rules(repo.propose(head, {**VERIFIER, **OLD}).rung("verifiers")) == expected


def test_turning_it_on_is_a_loosening(repo):
    repo.propose({SETTINGS: append("new_only = true\n")}, {**VERIFIER, SETTINGS: 'targets = ["cafe/*.py"]\n'})
    assert rules(repo.rung("verifiers")) == ["verifiers/loosened"]


@pytest.mark.parametrize(("text", "expected"), [("END = now()\n", []), ("END = 1\n", ["verifiers/accepts-bad-case"])])
def test_old_violations_do_not_make_a_bad_case(repo, text, expected):
    repo.propose({**WHOLE_TREE, "verifiers/zone/bad/end/cafe/end.py": text}, OLD)
    assert [rule for rule in rules(repo.rung("verifiers")) if "memorised" not in rule] == expected


def test_the_look_back_names_the_commits_that_it_would_have_blocked(repo):
    repo.commit(CAFE)
    repo.commit(OLD, "Add a clock")
    repo.commit({CLOCK: append("# Ticks.\n")}, "Explain it")
    done = repo.write(VERIFIER).cli("verifier", "test", "zone", "--history", "5")
    assert (done.returncode, "blocked 1 of the last 2 commits" in done.stdout) == (0, True)
    assert ("Add a clock" in done.stdout, "Explain it" in done.stdout) == (True, False)
