"""Results that a verifier's settings fail to reach."""

import pytest
from variations import slow
from verifier_samples import EIGHT, GUARDING, PROVEN, SETTINGS, V, fired, review


@pytest.mark.parametrize(
    ("files", "rules", "says"),
    [
        slow({SETTINGS: 'targets = [" lists/*.{md, txt} "]'}, ["rejected"], "8 items"),
        slow({V + "Verifier.toml": 'targets = ["lists/*.txt"]'}, ["rejected"], "8 items"),
        slow({V + "verifier.toml.txt": 'targets = ["lists/*.txt"]'}, ["broken-settings"], "is not read"),
        ({SETTINGS: 'targets = ["Lists/*.txt"]'}, ["target-mistyped"], "lists/long.txt only in letter case"),
        ({SETTINGS: 'targets = ["*.txt"]'}, ["target-matches-nothing"], "did you mean **/*.txt"),
    ],
)
def test_a_slip_is_understood_or_named(repo, files, rules, says):
    result = review(repo, {**PROVEN, **files, "lists/long.txt": EIGHT})
    assert fired(result) == rules
    assert says in result.findings[0].message


@pytest.mark.slow
def test_an_old_slip_fails_only_the_change_that_writes_such_a_result(repo):
    result = review(repo, {}, {**GUARDING, SETTINGS: 'targets = ["lists/*.TXT"]'})
    assert (result.status, fired(result)) == ("pass", ["target-matches-nothing"])
    assert repo.write({"lists/long.txt": EIGHT}).rung("verifiers").status == "fail"
    assert repo.write({"lists/long.txt": None, SETTINGS: GUARDING[SETTINGS]}).rung("verifiers").findings == ()


def test_a_result_that_is_deleted_and_written_again_elsewhere(repo):
    repo.propose({"lists/monday.txt": None}, project={**GUARDING, "lists/sunday.txt": "ham\n"})
    written = {
        "final/monday.md": "- a b c d\n",
        "final/shopping.txt": EIGHT,
        "docs/guide.txt": "# A guide to lists\n",
        "final/short.txt": "egg\n",
        "requirements.txt": EIGHT + "i\n",
        "shop.py": "a = 1 + 2\n",
    }
    assert {found.path: found.severity for found in repo.write(written).rung("verifiers").findings} == {
        "final/monday.md": "hold",
        "final/shopping.txt": "hold",
        "docs/guide.txt": "warn",
    }
    assert repo.write({"lists/monday.txt": "jam\n"}).rung("verifiers").findings == ()


@pytest.mark.slow
def test_a_result_that_is_a_folder_is_followed_too(repo):
    base = {
        SETTINGS: 'command = "grep ok {case}/state || ! echo not ok"\ntargets = ["runs/*"]\n',
        V + "reference.md": "Its state is ok.\n",
        V + "good/a/state": "ok\n",
        V + "bad/b/state": "no\n",
        "runs/1/state": "ok then\n",
        "runs/2/state": "ok\n",
    }
    [found] = review(repo, {"runs/1/state": None, "old/1/state": "failed\n"}, base).findings
    assert (found.rule, found.path) == ("verifiers/loosened", "old/1")
