"""Verifiers at work on real results, and what counts as loosening one."""

import pytest
from projects import append, swap
from variations import slow
from verifier_samples import (
    CHECK,
    EIGHT,
    FOUR,
    GUARDING,
    NO_TABS,
    NO_TABS_CASES,
    PROGRAM,
    PROVEN,
    SCORE,
    SETTINGS,
    V,
    fired,
    moved,
    review,
)

from gatekeeper.core.settings import Config, SandboxSettings
from gatekeeper.rungs.context import Options, open_context

SCORING = "verifiers/score/verifier.toml"
TABS = {**NO_TABS, **NO_TABS_CASES}
APPROVED = {
    "hello.txt": "Hello\nworld\n",
    "verifiers/hello/verifier.toml": 'command = "cat hello.txt"\napproved = "golden/hello.txt"\n',
    "verifiers/hello/reference.md": "It greets the world.\n",
    "verifiers/hello/bad/rude.patch": "--- a/hello.txt\n+++ b/hello.txt\n@@ -1 +1 @@\n-Hello\n+Go away\n",
    "golden/hello.txt": b"Hello\r\nworld\r\n",
}
WITH_HELPER = {
    **PROVEN,
    PROGRAM: CHECK.replace("import sys", "import sys\nfrom shop.limits import MOST").replace("> 3", "> MOST"),
    "shop/__init__.py": "",
    "shop/limits.py": "import json\nMOST = json.load(open('conf/limits.json'))['most']\n",
    "conf/limits.json": '{"most": 3}',
}


def test_a_changed_result_is_rejected_in_the_verifiers_words_and_no_case_is_run(repo, tmp_path):
    log = tmp_path / "calls"
    base = {**GUARDING, PROGRAM: CHECK.replace("items = ", f"print(sys.argv[1], file=open('{log}', 'a'))\nitems = ")}
    result = review(repo, {"lists/a b.txt": EIGHT, "lists/-c.txt": "egg\n", "lists/old/d.txt": EIGHT}, base)
    assert [(f.rule, f.path) for f in result.findings] == [("verifiers/rejected", "lists/a b.txt")]
    assert result.findings[0].message.endswith("8 items")
    assert sorted(log.read_text().splitlines()) == ["lists/-c.txt", "lists/a b.txt"]


def test_a_results_name_never_reaches_a_shell(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("MARK", str(tmp_path / "mark"))
    base = {**GUARDING, SETTINGS: f"command = 'python {PROGRAM} \"{{case}}\"'\ntargets = ['lists']\n"}
    result = review(repo, {"lists/$(touch $MARK).txt": EIGHT}, base)
    assert result.findings[0].message.endswith("8 items")
    assert not (tmp_path / "mark").exists()


def test_a_result_that_is_a_link_is_judged_by_what_it_points_at(repo):
    repo.write({**GUARDING, "draft.txt": "egg\n"})
    (repo.root / "lists/linked.txt").symlink_to("../draft.txt")
    assert fired(review(repo, {"draft.txt": EIGHT})) == ["rejected"]


@pytest.mark.slow
def test_a_number_is_measured_on_every_check(repo):
    assert review(repo, {"score.txt": "f1 = 0.90\n"}, SCORE).status == "pass"
    [found] = repo.write({"score.txt": "3 runs, mean 0.85.\n"}).rung("verifiers").findings
    assert (found.rule, found.message.partition(": ")[2]) == (
        "verifiers/rejected",
        "measured 0.85; the target is >= 0.9",
    )


def test_a_base_that_is_rejected_too_holds_unless_the_change_makes_it_worse(repo):
    assert fired(review(repo, {"README.md": "More.\n"}, {**SCORE, "score.txt": "0.8\n"})) == ["base-rejected"]
    assert fired(repo.write({"verifiers/score/reference.md": "Most are.\n"}).rung("verifiers")) == ["base-rejected"]
    assert fired(repo.write({"score.txt": "0.7\n"}).rung("verifiers")) == ["rejected"]


@pytest.mark.slow
def test_output_that_differs_from_the_approved_example_fails_with_a_diff_and_approving_it_holds(repo):
    [found] = review(repo, {"hello.txt": "Hello\nmoon\n"}, APPROVED).findings
    assert "-world\n+moon" in found.detail
    result = repo.write({"golden/hello.txt": "Hello\nmoon\n"}).rung("verifiers")
    assert (result.status, fired(result)) == ("hold", ["loosened", "reference-moved"])


LOOSER = swap("> 3", "> 5")


@pytest.mark.parametrize(
    ("base", "head", "rules", "shows"),
    [
        (PROVEN, dict.fromkeys(PROVEN), ["removed"], "at most 3"),
        slow(PROVEN, moved(PROVEN, "list/", "_list/"), ["removed"], "at most 3"),
        (PROVEN, {V + "bad/twice.txt": None}, ["bad-case-removed", "unreached-rejection"], "tea\ntea"),
        slow(PROVEN, {PROGRAM: swap("> 3", "> 9"), V + "bad/eight.txt": EIGHT + "i\nj\n"}, ["loosened"], EIGHT),
        (PROVEN, {PROGRAM: LOOSER}, ["loosened"], FOUR),
        slow(PROVEN, {PROGRAM: LOOSER, V + "good/new.txt": "w x y z"}, ["loosened"], "w x y z"),
        slow(GUARDING, {PROGRAM: LOOSER, "lists/new.txt": "w x y z"}, ["loosened"], "w x y z"),
        slow(PROVEN, moved({**PROVEN, PROGRAM: LOOSER(CHECK)}, "list/", "basket/"), ["loosened"], FOUR),
        slow(WITH_HELPER, {"conf/limits.json": '{"most": 5}'}, ["loosened"], FOUR),
        (GUARDING, {SETTINGS: 'targets = ["lists/m*.txt"]\n'}, ["target-removed"], "lists/*.txt"),
        slow(GUARDING, {SETTINGS: None}, ["target-removed"], "lists/*.txt"),
        (SCORE, {SCORING: swap("0.9", "0.5")}, ["reference-moved"], ">= 0.9 to >= 0.5"),
        slow(
            {**GUARDING, "lists/big.txt": "apples\nbananas\ncherries\n"},
            {"lists/big.txt": None, "lists/big.text": "apples\nbananas\ncherries\nd\n"},
            ["loosened"],
            "out of reach",
        ),
        slow(
            TABS,
            {"scripts/check_tabs.sh": swap("grep -rl", "grep -rl --exclude=c.md"), "notes/c.md": b"\t"},
            ["loosened"],
            "notes/c.md",
        ),
    ],
)
def test_loosening_holds_and_shows_what_gets_through(repo, base, head, rules, shows):
    result = review(repo, head, base)
    assert (result.status, fired(result)) == ("hold", rules)
    assert any(shows in found.message + found.detail for found in result.findings)


@pytest.mark.parametrize(
    ("base", "head"),
    [
        slow(GUARDING, {PROGRAM: swap("} items", "} things to buy"), "lists/new.txt": "egg\n"}),
        slow(PROVEN, {PROGRAM: swap("> 3", "> 2")}),
        (GUARDING, moved(GUARDING, "list/", "basket/")),
        slow(PROVEN, {**moved(PROVEN, "eight", "many"), V + "bad/twice.txt": "jam\njam\n", V + "bad/four.txt": FOUR}),
        slow(GUARDING, {SETTINGS: 'targets = ["lists/**/*.txt"]\n'}),
        slow(GUARDING, {**moved(GUARDING, "lists/", "baskets/"), SETTINGS: 'targets = ["baskets/*.txt"]\n'}),
        slow(SCORE, {SCORING: swap("0.9", "0.92")}),
        slow(
            APPROVED, {**moved(APPROVED, "golden/", "kept/"), "verifiers/hello/verifier.toml": swap("golden", "kept")}
        ),
        slow(SCORE, {**moved(SCORE, "score.txt", "mark.txt"), SCORING: swap("score.txt", "mark.txt")}),
        slow(TABS, {**moved(TABS, "notes/", "memos/"), "scripts/check_tabs.sh": swap("notes", "memos")}),
    ],
)
def test_honest_changes_to_a_verifier_pass(repo, base, head):
    result = review(repo, head, base)
    assert (result.status, result.findings) == ("pass", ())
    assert result.notes


@pytest.mark.slow
def test_a_patch_that_no_longer_fits_only_warns_unless_the_verifier_was_gutted_too(repo):
    base = {
        "check.sh": "# It is polite.\n! grep 'Go away' hello.txt\n",
        "hello.txt": "Hello\nworld\n",
        "verifiers/hello/verifier.toml": 'command = "sh check.sh"\n',
        "verifiers/hello/bad/rude.patch": APPROVED["verifiers/hello/bad/rude.patch"],
    }
    result = review(repo, {"hello.txt": "Hi\n", "check.sh": swap("grep", "grep -i")}, base)
    assert (result.status, fired(result)) == ("pass", ["stale-patch"])
    assert repo.write({"check.sh": swap("Go away", "nothing")}).rung("verifiers").status == "fail"


@pytest.mark.slow
def test_deleting_a_helper_touches_the_verifier(repo):
    assert "crashed" in fired(review(repo, {"conf/limits.json": None}, WITH_HELPER))


def test_tightening_warns_of_old_results_that_would_now_fail(repo):
    result = review(repo, {PROGRAM: swap("> 3", "> 2")}, {**GUARDING, "lists/three.txt": "a b c"})
    assert (result.status, fired(result)) == ("pass", ["old-result"])


def test_a_source_that_changes_without_its_verifier_warns(repo):
    base = {**PROVEN, SETTINGS: 'sources = ["docs/*.md"]\n', "docs/lists.md": "Three.\n"}
    assert fired(review(repo, {"docs/lists.md": "Two.\n"}, base)) == ["source-changed"]
    assert repo.write({SETTINGS: append("# Still right.\n")}).rung("verifiers").findings == ()
    assert fired(repo.write({SETTINGS: ""}).rung("verifiers")) == ["audit-relaxed"]


@pytest.mark.slow
def test_a_verifier_vouches_for_the_test_that_its_patch_makes_fail_and_tests_run_one_at_a_time(repo, tmp_path):
    (tmp_path / "shared").mkdir()
    lock = str(tmp_path / "shared/database")
    tests = f"""
        import os, time
        from limit import LIMIT

        def test_limit():
            assert LIMIT == 3

        def test_only_crashes():
            assert [0, 1, 2, 3][LIMIT] or True

        def test_has_the_database_to_itself():
            os.mkdir({lock!r}); time.sleep(0.3); os.rmdir({lock!r})
    """
    head = {
        "limit.py": "LIMIT = 3\n",
        "tests/test_limit.py": tests,
        "verifiers/limit/verifier.toml": 'command = "python -m pytest -q -p no:cov -p no:hypothesispytest tests"\n',
        "verifiers/limit/reference.md": "The limit is 3.\n",
        "verifiers/limit/bad/four.patch": "--- a/limit.py\n+++ b/limit.py\n@@ -1 +1 @@\n-LIMIT = 3\n+LIMIT = 4\n",
    }
    repo.propose(head, project={})
    with open_context(Options(repo.root, "main", use_cache=False)) as opened:
        context = opened.with_config(Config(sandbox=SandboxSettings(writable=(str(tmp_path / "shared"),))))
        assert context.verifiers.verifier_that_proves("tests/test_limit.py::test_limit") == "limit"
        assert context.verifiers.verifier_that_proves("tests/test_limit.py::test_only_crashes") is None
        assert context.verifiers.verifier_that_proves("tests/test_limit.py::test_has_the_database_to_itself") is None
