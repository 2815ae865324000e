"""The hook sends an agent back for what its conversation did, and for nothing else."""

import json
import os
import shutil
from dataclasses import dataclass

import pytest
from projects import BUG, CAFE, SOURCE, TESTS, Repo, append, swap

from gatekeeper.agent.old_findings import Earlier, without_old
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
