"""A verifier that is merged before the work, and `require`."""

import pytest
from projects import Repo, append, swap
from variations import slow
from verifier_samples import (
    BUGGY,
    EIGHT,
    FIX,
    GOAL,
    GOAL_DATA,
    GOAL_SCRIPT,
    GUARDING,
    NOT_PENDING,
    OTHER_BAD_CASE,
    PROGRAM,
    SCORE,
    SCRIPTED_GOAL,
    SETTINGS,
    TEXT,
    UNPROVEN,
    V,
    finish,
    fired,
    review,
)

MERGED = {**BUGGY, **SCRIPTED_GOAL}
EASY_DATA = {GOAL_DATA: "a <td>a</td>\n"}


def test_a_pending_verifier_must_reject_the_project_and_not_crash(repo):
    result = review(repo, SCRIPTED_GOAL, BUGGY)
    assert (result.status, result.summary, result.findings) == ("pass", "1 pending", ())
    assert result.notes == ("'goal' is pending: < gives <td><</td>",)
    [found] = repo.write(FIX).rung("verifiers").findings
    assert (found.rule, "remove `pending`" in found.message) == ("verifiers/already-met", True)
    assert fired(repo.write({GOAL_SCRIPT: append("1 / 0\n")}).rung("verifiers")) == ["crashed"]


def test_it_blocks_only_the_change_that_is_required_to_meet_it(repo):
    assert review(repo, {TEXT: append("# More.\n")}, MERGED).findings == ()
    result = repo.rung("verifiers", require=("goal", "gaol"))
    assert (result.status, fired(result)) == ("fail", ["required"])
    assert "< gives <td><</td>" in result.findings[0].message
    assert "did you mean 'goal'" in result.findings[1].message
    assert fired(repo.write(FIX).rung("verifiers", require=("goal",))) == ["already-met", "required"]
    assert "verifier done goal" in repo.write(NOT_PENDING).rung("verifiers").findings[0].fix
    case = finish(repo.write({"README.md": "Fixed.\n", "shop/other.py": "X = 1\n"}))
    assert case.altered == {TEXT}
    result = repo.rung("verifiers", require=("verifiers/goal/",))
    assert (result.status, result.summary, result.findings) == ("pass", "1 of 1 required met, 1 proven", ())


@pytest.mark.parametrize("is_merged", [slow(True), False])
def test_done_refuses_a_verifier_that_was_weakened(repo, is_merged):
    repo.propose({} if is_merged else SCRIPTED_GOAL, project=MERGED if is_merged else BUGGY)
    done = repo.write({**FIX, **EASY_DATA}).cli("verifier", "done", "goal")
    assert (done.returncode, "accepts only because it was weakened" in done.stderr) == (1, True)
    assert "pending" in (repo.root / "verifiers/goal/verifier.toml").read_text()


@pytest.mark.slow
def test_an_edit_after_done_is_repaired_by_running_it_again(repo):
    finish(repo.propose(FIX, project=MERGED))
    [found] = repo.write({TEXT: swap("'&lt;'", "'&' + 'lt;'")}).rung("verifiers").findings
    assert (found.rule, "run `gatekeeper verifier done goal` again" in found.fix) == ("verifiers/unusable-case", True)
    assert repo.cli("verifier", "done", "goal").returncode == 0
    assert repo.rung("verifiers").findings == ()


def test_requiring_a_verifier_fails_where_there_is_none(repo):
    [found] = repo.propose({}, project={"a": ""}).rung("verifiers", require=("goal",)).findings
    assert (found.rule, "has no verifiers" in found.message) == ("verifiers/required", True)


@pytest.mark.slow
def test_it_must_be_met_with_the_data_that_the_base_has(repo):
    result = review(repo, {**NOT_PENDING, **OTHER_BAD_CASE, **EASY_DATA}, MERGED)
    assert (result.status, fired(result)) == ("hold", ["loosened"])
    assert "-< <td>&lt;</td>" in result.findings[0].detail
    assert repo.rung("verifiers", require=("goal",)).status == "fail"
    [found] = repo.write(FIX).rung("verifiers").findings
    assert "now accepts the code that it rejected on the base" in found.message


@pytest.mark.parametrize(
    ("head", "rules"),
    [
        ({GOAL_DATA: swap("> <td>&gt;</td>\n", "")}, ["loosened"]),
        slow({GOAL_SCRIPT: swap("cell(text) == wanted", "len(cell(text)) == len(wanted)")}, ["loosened"]),
        slow({GOAL_DATA: append("& <td>&amp;</td>\n"), GOAL_SCRIPT: swap("gives", "becomes")}, []),
        slow({TEXT: "def other():\n    pass\n"}, ["crashed"]),
    ],
)
def test_it_is_guarded_while_it_is_pending(repo, head, rules):
    assert fired(review(repo, head, MERGED)) == rules


def test_a_crash_that_the_base_has_too_blocks_nobody(repo):
    result = review(repo, {"README.md": "More.\n"}, {**MERGED, TEXT: ""})
    assert (result.status, fired(result)) == ("pass", ["old-fault"])


def test_making_a_verifier_pending_needs_a_person(repo):
    result = review(repo, {"verifiers/score/verifier.toml": append("pending = true\n"), "score.txt": "0.5\n"}, SCORE)
    assert (result.status, fired(result)) == ("hold", ["made-pending"])


@pytest.mark.slow
def test_a_verifier_of_results_is_met_by_fixing_them_and_not_by_deleting_them(repo):
    base = {
        **UNPROVEN,
        SETTINGS: 'targets = ["lists/*.txt"]\npending = true\n',
        "lists/long.txt": EIGHT,
        "lists/short.txt": "egg\n",
    }
    assert review(repo, {"lists/other.txt": EIGHT + "i\n"}, base).status == "pass"
    repo.write({SETTINGS: swap("true", "false"), V + "bad/b.txt": EIGHT, "lists/other.txt": None})
    assert "rejected" in fired(repo.rung("verifiers"))
    assert "removed and not fixed" in str(repo.write({"lists/long.txt": None}).rung("verifiers").findings)
    repo.write({"lists/long.txt": "a\nb\n", V + "bad/b.txt": None, SETTINGS: base[SETTINGS]})
    assert finish(repo, "list").data == EIGHT.encode()
    assert repo.rung("verifiers", require=("list",)).status == "pass"


@pytest.mark.slow
def test_results_that_are_still_to_be_written(repo):
    base = {**GUARDING, SETTINGS: 'targets = ["plans/*.txt"]\npending = true\n'}
    assert review(repo, {PROGRAM: append("# More.\n")}, base).findings == ()
    assert "rejected" in fired(repo.write({SETTINGS: swap("true", "false")}).rung("verifiers"))
    assert repo.write({"plans/a.txt": "egg\n"}).rung("verifiers", require=("list",)).findings == ()


@pytest.mark.slow
def test_the_program_of_an_approved_example_is_what_gets_fixed_in_a_monorepo_too(repo):
    base = {
        "app/pyproject.toml": "",
        "app/hello.py": "print('Helo')\n",
        f"app/{GOAL}": 'command = "python hello.py"\napproved = "hello.txt"\npending = true\n',
        "app/verifiers/goal/reference.md": "It greets.\n",
        "app/hello.txt": "Hello\n",
    }
    repo.propose({"app/hello.py": "print('Hello')\n"}, project=base)
    app = Repo.__new__(Repo)
    app.root = repo.root / "app"
    assert finish(app).altered == {"hello.py"}
    assert app.rung("verifiers", require=("goal",)).findings == ()
