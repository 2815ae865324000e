"""A verifier in an earlier commit of the same branch binds the later commits."""

import pytest
from projects import Repo, append, swap
from variations import slow
from verifier_samples import (
    BUGGY,
    FIX,
    FOUR,
    GOAL,
    GOAL_DATA,
    GOAL_SCRIPT,
    GUARDING,
    OTHER_BAD_CASE,
    PROGRAM,
    PROVEN,
    SCRIPTED_GOAL,
    SETTINGS,
    V,
    fired,
)

RED = {**SCRIPTED_GOAL, **OTHER_BAD_CASE, GOAL: f'command = "python {GOAL_SCRIPT}"\n'}
LOOSER = swap("> 3", "> 5")


def after(repo, first, then):
    """`first` is committed on the branch, and `then` is left in the working tree."""
    return repo.propose(first, project=BUGGY).write(then).rung("verifiers")


@pytest.mark.parametrize(
    ("first", "then", "rule", "shows"),
    [
        (RED, {GOAL_DATA: "a <td>a</td>\n"}, "loosened", "-< <td>&lt;</td>"),
        slow(RED, {GOAL: append("pending = true\n")}, "made-pending", "in commit"),
        slow(RED, dict.fromkeys(RED), "removed", "escapes its text"),
        slow(PROVEN, {PROGRAM: LOOSER}, "loosened", FOUR),
        slow(GUARDING, {SETTINGS: swap("*", "m*"), "lists/long.txt": FOUR}, "loosened", "rejects lists/long.txt"),
    ],
)
def test_loosening_it_holds_and_shows_what_changed(repo, first, then, rule, shows):
    result = after(repo, first, then)
    assert (result.status, fired(result)) == ("hold", [rule])
    assert shows in result.findings[0].message + result.findings[0].detail


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (RED, {**FIX, GOAL_DATA: append("<< <td>&lt;&lt;</td>\n")}),
        slow({**RED, GOAL_DATA: "not two words\n"}, {**FIX, GOAL_DATA: RED[GOAL_DATA]}),
        slow({**PROVEN, PROGRAM: PROVEN[PROGRAM].replace("> 3", "> 1")}, {PROGRAM: PROVEN[PROGRAM]}),
        slow(
            {**GUARDING, V + "bad/four.txt": FOUR, SETTINGS: 'targets = ["a"]'}, {**GUARDING, V + "bad/four.txt": None}
        ),
    ],
)
def test_meeting_tightening_repairing_and_tidying_it_pass(repo, first, then):
    result = after(repo, first, then)
    assert (result.status, result.findings) == ("pass", ())


@pytest.mark.slow
def test_what_the_base_has_loosened_since_is_not_the_branchs_doing(repo):
    repo.propose({"lists/new.txt": "egg\n", V + "reference.md": "Short lists.\n"}, project=GUARDING)
    repo.git("checkout", "-q", "main")
    repo.commit({PROGRAM: LOOSER})
    repo.git("checkout", "-q", "agent/work")
    repo.git("merge", "-q", "main")
    assert repo.rung("verifiers").findings == ()


@pytest.mark.slow
def test_commits_that_a_clone_lacks_are_not_passed_over(repo):
    repo.propose(PROVEN, project=BUGGY).commit({PROGRAM: LOOSER})
    repo.git("checkout", "-qb", "merged", "main")
    repo.git("merge", "-q", "--no-ff", "agent/work")
    clone = Repo(repo.root.with_name("clone"))
    clone.git("pull", "-q", "--depth=2", repo.root.as_uri(), "merged")
    assert fired(clone.rung("verifiers", base="HEAD^")) == ["history-incomplete"]
    clone.git("fetch", "-q", "--unshallow", repo.root.as_uri(), "merged")
    assert fired(clone.rung("verifiers", base="HEAD^")) == ["loosened"]
