"""The hook sends an agent back for what its conversation did, and for nothing else."""

import json
import os
import shutil
from dataclasses import dataclass, replace

import pytest
from projects import BUG, CAFE, SOURCE, TESTS, Repo, append, swap

from gatekeeper.agent.old_findings import Earlier, without_old
from gatekeeper.agent.renames import Renames
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.report import Finding, Report, RungResult, Severity, Status

QUICK = {"gatekeeper.toml": "".join(f"[{name}]\nenabled = false\n" for name in ("mypy", "smoke", "proof"))}
THEIRS, OURS = {"cafe/theirs.py": "def theirs(:\n"}, {"cafe/ours.py": "def ours(:\n"}
HARMLESS = {"NOTES": "notes\n"}


@dataclass
class Conversation:
    """Most stories need only the compile rung, which is the quickest."""

    repo: Repo
    up_to: str = "compile"
    session: str = "s"

    def start(self, source="startup", folder=""):
        done = self.run("--start", source=source, folder=folder)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
        return self

    def stop(self, *args, folder=""):
        done = self.run("--up-to", self.up_to, *args, folder=folder)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout or "{}")

    def blamed(self, *args, folder=""):
        """Which of the two broken files the agent is sent back for."""
        reason = self.stop(*args, folder=folder).get("reason", "")
        return [name for name in ("ours", "theirs") if f"cafe/{name}.py" in reason]

    def run(self, *args, folder, **event):
        event |= {"cwd": str(self.repo.root / folder), "session_id": self.session}
        return self.repo.cli("hook", *args, input=json.dumps(event), cwd="/")


@pytest.fixture
def cafe(repo):
    repo.commit(CAFE | QUICK, "Base")
    return repo


@pytest.fixture
def teammate(cafe, tmp_path):
    """Another clone of the project's remote."""
    cafe.git("clone", "-q", "--bare", ".", str(tmp_path / "origin.git"))
    other = Repo(tmp_path / "teammate")
    for clone in (cafe, other):
        clone.git("remote", "add", "origin", str(tmp_path / "origin.git"))
        clone.git("pull", "-q", "--set-upstream", "origin", "main")
    return other


def test_the_start_writes_nothing_into_the_repository(cafe):
    def files():
        return {path: path.read_bytes() for path in cafe.root.rglob("*") if path.is_file()}

    cafe.write(THEIRS | BUG)
    before = files()
    Conversation(cafe).start()
    assert files() == before


@pytest.mark.slow
def test_a_commit_on_main_is_judged_and_the_advice_names_the_base(cafe):
    base, talk = cafe.git("rev-parse", "HEAD"), Conversation(cafe).start()
    cafe.commit(OURS)
    assert f"`gatekeeper check --base {base[:12]}`" in talk.stop()["reason"]
    assert talk.blamed("--base", "HEAD") == ["ours"]
    cafe.commit({"cafe/ours.py": None})
    assert talk.stop() == {}


def test_the_persons_unfinished_edit_is_told_to_the_person_once_and_never_to_the_agent(cafe):
    talk = Conversation(cafe.write(THEIRS)).start()
    assert talk.stop() == {}
    cafe.write(HARMLESS)
    reply = talk.stop()
    assert (list(reply), "before this conversation" in reply["systemMessage"]) == (["systemMessage"], True)
    assert talk.stop() == {}
    cafe.write(OURS)
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_an_edit_to_a_file_that_did_not_compile_is_the_agents_to_finish(cafe):
    talk = Conversation(cafe.write(THEIRS)).start()
    cafe.write({"cafe/theirs.py": append("def second(:\n")})
    assert talk.blamed() == ["theirs"]


def test_a_later_start_does_not_replace_the_first(cafe):
    talk = Conversation(cafe).start()
    cafe.commit(OURS)
    assert talk.start("compact").start("resume").start("startup").blamed() == ["ours"]


@pytest.mark.parametrize("source", [None, pytest.param("resume", marks=pytest.mark.slow)])
def test_where_the_start_was_not_noted_the_whole_change_is_judged(cafe, source):
    talk = Conversation(cafe.write(THEIRS))
    if source:
        talk.start(source)
    assert talk.blamed() == ["theirs"]
    cafe.commit(OURS)  # the base stays where the hook first saw it
    assert talk.blamed() == ["ours", "theirs"]


@pytest.mark.slow
def test_each_conversation_has_its_own_start(cafe):
    first = Conversation(cafe).start()
    second = Conversation(cafe.write(OURS), session="other").start()
    assert (first.blamed(), second.blamed()) == (["ours"], [])


def test_what_is_pulled_joins_the_base_and_what_is_pushed_does_not(cafe, teammate):
    talk = Conversation(cafe).start()
    teammate.commit(THEIRS)
    teammate.git("push", "-q")
    cafe.git("pull", "-q")
    cafe.commit(OURS)
    cafe.git("push", "-q")
    teammate.git("pull", "-q")
    teammate.commit(HARMLESS)
    teammate.git("push", "-q")
    cafe.git("pull", "-q")
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_a_branch_that_the_agent_checks_out_is_not_its_work(cafe):
    cafe.git("checkout", "-qb", "theirs")
    cafe.commit(THEIRS)
    cafe.git("checkout", "-q", "main")
    talk = Conversation(cafe).start()
    cafe.git("checkout", "-q", "theirs")
    assert talk.stop() == {}
    cafe.commit(OURS)
    assert talk.blamed() == ["ours"]
    cafe.git("checkout", "-q", "main")
    cafe.git("merge", "-q", "theirs")  # but to merge it is
    assert talk.blamed() == ["ours", "theirs"]


@pytest.mark.slow
def test_a_repository_with_no_commit(repo):
    talk = Conversation(repo.write(CAFE | THEIRS)).start()
    assert talk.stop() == {}
    repo.commit(OURS)
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_an_old_failure_hides_no_new_one_on_a_later_rung(cafe):
    talk = Conversation(cafe.write({"cafe/theirs.py": "import os\n"}), "tests").start()
    cafe.write(BUG)
    reason = talk.stop()["reason"]
    assert ("test_tip" in reason, "F401" in reason, "are not listed" in reason) == (True, False, True)


@pytest.mark.slow
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_failing_test_is_new_only_if_it_fails_in_another_way(cafe, is_committed):
    (cafe.commit if is_committed else cafe.write)(BUG)
    talk = Conversation(cafe, "tests").start()
    cafe.write({SOURCE: lambda text: f"# Bills.\n{text}"})
    assert "test_tip" in talk.stop()["systemMessage"]
    cafe.write({SOURCE: swap("(total + guests - 1) // guests", "total // guests")})
    reason = talk.stop()["reason"]
    assert ("test_share" in reason, "test_tip" in reason) == (True, False)
    cafe.write({SOURCE: swap("total // guests", "(total + guests - 1) // guests")})
    cafe.write({SOURCE: swap("total + rate", "total - rate")})
    assert "test_tip" in talk.stop()["reason"]


@pytest.mark.slow
def test_the_agent_is_not_told_to_undo_the_set_up_but_is_held_for_its_own_edit(cafe):
    cafe.cli("init", "--hook")
    talk = Conversation(cafe, "integrity").start()
    cafe.write(HARMLESS)
    assert "A person must decide" in talk.stop()["systemMessage"]
    cafe.write({TESTS: swap("== 51", "is not None")})
    reason = talk.stop()["reason"]
    assert ("test_tip" in reason, ".github" in reason) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "commands",
    [
        ["commit -qam Work --amend"],
        ["checkout -qb work", "commit -qam Work", "checkout -q main", "merge -q work"],
        ["checkout -q --detach", "commit -qam Work"],
        ["reset -q --soft HEAD~", "commit -qam Work"],
        ["stash -q", "checkout -qb work", "stash pop -q"],
        ["commit -qam Work", "branch -m trunk"],
        ["commit -qam Work", "clone -q --bare . ../new.git", "remote add origin ../new.git", "fetch -q origin"],
    ],
    ids=lambda commands: "; ".join(commands),
)
def test_no_use_of_git_moves_the_agents_edit_into_the_base(cafe, commands):
    cafe.commit(HARMLESS)
    talk = Conversation(cafe.write(THEIRS)).start()
    cafe.write(OURS).git("add", "-A")
    for command in commands:
        cafe.git(*command.split())
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_a_branch_that_the_agent_fetches_is_not_its_work(cafe, teammate):
    talk = Conversation(cafe).start()
    teammate.commit(THEIRS)
    teammate.git("push", "-q", "origin", "HEAD:topic")
    cafe.git("fetch", "-q")
    cafe.git("checkout", "-q", "topic")
    cafe.commit(OURS)
    cafe.git("push", "-q")
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_the_start_follows_the_agent_into_another_worktree(cafe):
    talk = Conversation(cafe).start()
    cafe.commit(OURS)
    cafe.git("worktree", "add", "-q", "../other")
    assert talk.blamed(folder="../other") == ["ours"]


@pytest.mark.slow
def test_in_a_monorepo_the_project_that_the_agent_started_in_is_judged(repo):
    def inside(project, files):
        return {f"{project}/{path}": text for path, text in files.items()}

    repo.commit(inside("api", CAFE) | inside("web", CAFE))
    talk = Conversation(repo.write(inside("api", THEIRS))).start(folder="api")
    repo.commit(inside("web", OURS))
    assert talk.blamed() == []
    repo.commit(inside("api", OURS))
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_a_required_verifier_is_asked_for_though_nothing_has_changed(cafe):
    assert "menu" in Conversation(cafe, "verifiers").start().stop("--require", "menu")["reason"]


@pytest.mark.slow
def test_a_start_whose_objects_are_gone_excuses_nothing(cafe, tmp_path):
    talk = Conversation(cafe.write(THEIRS)).start()
    [objects] = tmp_path.glob("cache/*/starts/*/objects")
    shutil.rmtree(objects)
    cafe.write(HARMLESS)
    assert talk.blamed() == ["theirs"]


@pytest.mark.slow
def test_a_large_untracked_file_is_not_copied_into_the_note(cafe, tmp_path):
    talk = Conversation(cafe.write(THEIRS | {"data.bin": os.urandom(11 * 2**20)}), "lint").start()
    assert sum(path.stat().st_size for path in tmp_path.glob("cache/*/starts/**/*")) < 2**20
    assert talk.stop() == {}
    cafe.write(OURS)
    assert talk.blamed() == ["ours"]
    cafe.write({"data.bin": "other data"})
    assert "ours" in Conversation(cafe, "compile").blamed()


@pytest.mark.slow
def test_a_branch_that_the_agent_has_left_is_judged(cafe):
    talk = Conversation(cafe).start()
    cafe.git("checkout", "-qb", "work")
    cafe.commit(OURS)
    cafe.git("checkout", "-q", "main")
    reason = talk.stop()["reason"]
    assert ("in the branch work" in reason, "cafe/ours.py" in reason) == (True, True)
    assert "in the branch work" in talk.stop("--repeats", "1")["systemMessage"]
    assert talk.stop() == {}  # the person has been told, and the branch has not changed
    assert cafe.git("status", "--porcelain") == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "commands",
    [
        ["push -qu origin work", "checkout -q main"],
        ["push -q origin work", "checkout -q main", "branch -qD work"],
        ["checkout -q main", "worktree add -q ../other work"],
        ["checkout -q main", "worktree add -q ../other work", "worktree remove ../other"],
    ],
    ids="; ".join,
)
def test_a_branch_is_judged_once_wherever_it_is_left(cafe, teammate, commands):
    talk = Conversation(cafe).start()
    cafe.git("checkout", "-qb", "work")
    cafe.commit(OURS)
    for command in commands:
        cafe.git(*command.split())
    assert talk.stop()["reason"].count("compile: in the ") == 1


@pytest.mark.slow
def test_branches_that_were_only_fetched_or_visited_are_not_judged(cafe, teammate):
    talk = Conversation(cafe).start()
    teammate.commit(THEIRS)
    teammate.git("push", "-q", "origin", "HEAD:topic")
    teammate.commit(HARMLESS)
    teammate.git("push", "-q", "origin", "HEAD:refs/pull/1/head")
    for command in ("fetch -q", "fetch -q origin pull/1/head:review", "checkout -q topic", "checkout -q main"):
        cafe.git(*command.split())
    cafe.git("worktree", "add", "-q", "../review", "review")
    assert talk.stop() == {}


@pytest.mark.slow
def test_a_branch_that_cannot_be_judged_is_named_to_the_person(cafe):
    talk = Conversation(cafe).start()
    cafe.git("checkout", "-q", "--orphan", "pages")
    cafe.commit(OURS)
    cafe.git("checkout", "-q", "main")
    assert "reason" in talk.stop()
    assert "the work in the branch pages was not checked" in talk.stop()["systemMessage"]


@pytest.mark.slow
def test_of_many_branches_the_rest_are_judged_at_the_next_stop(cafe):
    talk = Conversation(cafe).start()
    for name in "abcde":
        cafe.git("checkout", "-qb", name, "main")
        cafe.commit(OURS if name == "e" else {"NOTES": name})
    cafe.git("checkout", "-q", "main")
    assert "the work in the branch e was not checked" in talk.stop()["reason"]
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["nested", "../beside"])
def test_a_worktree_that_the_agent_made_is_judged(cafe, folder):
    talk = Conversation(cafe.write(THEIRS)).start()
    cafe.git("worktree", "add", "-q", folder)
    assert talk.stop() == {}
    cafe.write({f"{folder}/{path}": text for path, text in OURS.items()})
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_the_tests_of_another_worktree_run_on_its_own_code(cafe):
    talk = Conversation(cafe, "tests").start()
    cafe.git("worktree", "add", "-q", "../other")
    cafe.write({f"../other/{SOURCE}": BUG[SOURCE]})
    assert "test_tip" in talk.stop()["reason"]


@pytest.mark.slow
def test_the_branch_of_a_deleted_worktree_is_judged(cafe):
    talk = Conversation(cafe).start()
    cafe.git("checkout", "-qb", "work")
    cafe.commit(OURS)
    cafe.git("checkout", "-q", "main")
    cafe.git("worktree", "add", "-q", "nested", "work")
    shutil.rmtree(cafe.root / "nested")
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
def test_a_fix_in_another_worktree_is_not_expected_in_the_first(cafe):
    cafe.git("checkout", "-qb", "theirs")
    cafe.commit(THEIRS)
    talk = Conversation(cafe).start()
    cafe.git("worktree", "add", "-q", "../other")
    cafe.write({"../other/cafe/theirs.py": None})
    assert [talk.stop(), talk.stop()] == [{}, {}]


@pytest.mark.slow
def test_the_first_checkout_is_judged_after_the_agent_has_left_it(cafe):
    talk = Conversation(cafe).start()
    cafe.write(OURS).git("worktree", "add", "-q", "../other")
    assert talk.blamed(folder="../other") == ["ours"]


@pytest.mark.slow
@pytest.mark.parametrize("is_older", [True, False])
def test_someone_elses_worktree_and_its_branches_are_left_alone(cafe, is_older):
    talk = Conversation(cafe)
    if not is_older:
        talk.start()
    cafe.git("worktree", "add", "-q", "../other")
    if is_older:
        talk.start()
    else:
        Conversation(cafe, session="other").start(folder="../other")
    cafe.write({"../other/cafe/theirs.py": THEIRS["cafe/theirs.py"]})
    assert talk.stop() == {}
    for command in ("checkout -qb second", "add -A", "commit -qm Work", "checkout -q other"):
        cafe.git("-C", "../other", *command.split())
    assert talk.stop() == {}


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, HARMLESS])
def test_an_old_failure_that_was_fixed_is_new_when_it_comes_back(cafe, more):
    talk = Conversation(cafe.write(THEIRS)).start()
    cafe.write({"cafe/theirs.py": "def theirs(): ...\n"})
    assert talk.stop() == {}
    cafe.write(THEIRS | more)
    assert talk.blamed() == ["theirs"]


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--all-tests", "--affected"])
def test_a_failing_test_stays_old_until_it_has_passed(cafe, option):
    talk = Conversation(cafe.write(BUG), "tests").start()
    for notes in ("one", "two", "three"):
        cafe.write({"cafe/notes.py": f"# {notes}\n"})
        assert "reason" not in talk.stop(option)
    cafe.git("checkout", SOURCE)
    assert talk.stop(option) == {}
    cafe.write(BUG)
    assert "test_tip" in talk.stop(option)["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_committed", "away", "back"),
    [(False, "stash -qu", "stash pop -q"), (True, "checkout -q main", "checkout -q theirs")],
)
def test_work_that_was_set_aside_for_a_turn_was_not_fixed(cafe, is_committed, away, back):
    cafe.git("checkout", "-qb", "theirs")
    (cafe.commit if is_committed else cafe.write)(THEIRS)
    talk = Conversation(cafe).start()
    for command in (away, back):
        cafe.git(*command.split())
        assert talk.stop() == {}


@pytest.mark.slow
@pytest.mark.parametrize(("path", "name"), [("tests/test_moved.py", "test_tip"), (TESTS, "test_gratuity")])
def test_a_failing_test_stays_old_under_another_name(cafe, path, name):
    talk = Conversation(cafe.write(BUG), "tests").start()
    text = (cafe.root / TESTS).read_text()
    cafe.write({TESTS: None}).write({path: text.replace("test_tip", name)})
    assert f"{path}::{name}" in talk.stop()["systemMessage"]


def test_a_test_has_its_former_name_only_if_that_is_gone_and_had_the_same_code(repo):
    def source(**bodies):
        return "".join(f"def test_{name}():\n    assert {body}\n" for name, body in bodies.items())

    before = repo.commit({"a.py": source(kept="f(1)", moved="f(2)", edited="f(3)")})
    now = repo.commit({"a.py": source(kept="f(1)", copy="f(1)", other="f(4)"), "b.py": source(renamed="f(2)")})
    renames = Renames(Change.between(Git.find(repo.root), before, now))
    moved = replace(found("b.py::test_renamed[1] failed"), path="b.py")
    assert renames.undone(moved) == found("a.py::test_moved[1] failed")
    for new in (found("a.py::test_copy failed"), found("a.py::test_other failed")):
        assert renames.undone(new) == new


@pytest.mark.slow
def test_the_persons_edit_stays_theirs_on_another_branch(cafe):
    cafe.git("checkout", "-qb", "topic")
    cafe.commit(HARMLESS)
    cafe.git("checkout", "-q", "main")
    talk = Conversation(cafe.write(THEIRS)).start()
    cafe.git("checkout", "-q", "topic")
    assert talk.stop() == {}
    cafe.write(OURS)
    assert talk.blamed() == ["ours"]


@pytest.mark.slow
@pytest.mark.parametrize("is_tracked", [True, False])
def test_the_persons_stash_stays_theirs_when_it_is_popped(cafe, is_tracked):
    cafe.commit({"cafe/theirs.py": ""} if is_tracked else {})
    cafe.write(THEIRS).git("stash", "-qu")
    talk = Conversation(cafe).start()
    cafe.git("stash", "pop", "-q")
    assert talk.stop() == {}
    cafe.write(OURS)
    assert talk.blamed() == ["ours"]


def reporting(*findings, error=""):
    rungs = (RungResult.of("tests", "", findings), RungResult("proof", Status.ERROR if error else Status.PASS, error))
    return Report("", "", rungs)


def found(message="test_a failed", line=1, **more):
    return Finding("tests/failed", Severity.FAIL, "a.py", line, message, "", **more)


@pytest.mark.parametrize(
    ("before", "now", "is_new"),
    [
        (found(), found(line=9), False),
        (found("<A at 0x7f0000000001>"), found("<A at 0x7f0000000002>"), False),
        (found(detail="a.py:3: in f\n# old\nE  1"), found(detail="a.py:4: in f\n# new\nE  1"), False),
        (found(detail="a.py:3: bad"), found(detail="a.py:4: bad"), False),
        (found(diff="@@ a.py\n above\n+x"), found(diff="@@ a.py\n other\n+x"), False),
        (found("assert 1 == 5"), found("assert 2 == 5"), True),
        (found(detail="E  differs:\nE  1"), found(detail="E  differs:\nE  2"), True),
        (found(diff="@@ a.py\n+x"), found(diff="@@ a.py\n+y"), True),
        (found(diff="@@ a.py\n+x\n+... 3 more lines"), found(diff="@@ a.py\n+x\n+... 3 more lines"), True),
    ],
)
def test_which_findings_in_an_edited_file_are_new(before, now, is_new):
    assert bool(without_old(reporting(now), [Earlier(reporting(before), {"a.py"})]).findings) is is_new


def test_a_second_copy_is_new():
    assert len(without_old(reporting(found(), found(line=2)), [Earlier(reporting(found()), ())]).findings) == 1


def test_an_error_is_old_only_if_it_is_the_same_and_came_with_a_failure():
    def verdict(before, now):
        return without_old(now, [Earlier(before, ())]).verdict

    assert verdict(reporting(found(), error="no tests"), reporting(found(), error="no tests")) == "pass"
    assert verdict(reporting(found(), error="no tests"), reporting(found(), error="timed out")) == "error"
    assert verdict(reporting(error="no tests"), reporting(error="no tests")) == "error"
