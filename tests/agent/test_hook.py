import json
import os
import sys
from dataclasses import replace

import pytest
from projects import BUG, SOURCE, swap

from gatekeeper.agent import commit, stop
from gatekeeper.agent.event import Event
from gatekeeper.agent.setup import add_agents_notes
from gatekeeper.agent.stop import MOST_ROUNDS, Checked
from gatekeeper.report import Finding, Report, RungResult, Severity, Status
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Options
from gatekeeper.system.cache import Cache

QUICK = {"gatekeeper.toml": "".join(f"[{name}]\nenabled = false\n" for name in ("mypy", "proof"))}
HELD = {".github/CODEOWNERS": "* @someone\n"}


def hook(repo, *args, **event):
    done = repo.cli("hook", *args, input=json.dumps({"cwd": str(repo.root), "session_id": "s", **event}), cwd="/")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "{}")


def test_a_failure_sends_the_agent_back_until_it_is_mended(repo):
    repo.propose(BUG, QUICK)
    reply = hook(repo)
    assert reply["decision"] == "block"
    assert "test_tip" in reply["reason"]
    assert "decision" not in hook(repo, "--repeats", "1", stop_hook_active=True)
    repo.write({SOURCE: swap("total + rate", "total * rate // 100")})
    assert hook(repo, stop_hook_active=True) == {}


@pytest.mark.slow
def test_a_hold_goes_to_the_agent_once_then_to_the_person_and_stops_no_commit(repo):
    repo.propose(HELD, QUICK)
    assert "explain it to the user" in hook(repo)["reason"]
    reply = hook(repo, stop_hook_active=True)
    assert list(reply) == ["systemMessage"]
    assert "A person must decide" in reply["systemMessage"]
    assert hook(repo) == {}
    assert list(hook(repo, "--only-failures", session_id="other")) == ["systemMessage"]
    assert repo.cli("hook", "--pre-commit").returncode == 0
    assert repo.write({SOURCE: "def broken(:\n"}).cli("hook", "--pre-commit").returncode == 1


@pytest.mark.parametrize(
    ("args", "given", "says"),
    [
        ((), "not json", "not a Stop event"),
        ((), '{"cwd": 3}', "cwd"),
        (("--nope",), "", "nope"),
        (("--base", "x"), "", "'x'"),
        (("--base", "x"), '{"session_id": "s"}', "'x'"),
        (("--project", "x"), "", "is not a folder"),
        (("--start",), "not json", "not a SessionStart event"),
        (("--start", "--pre-commit"), "", "leave out --start"),
    ],
)
def test_bad_usage_is_told_and_never_blocks(repo, args, given, says):
    done = repo.propose({}).cli("hook", *args, input=given)
    assert (done.returncode, done.stdout) == (1, "")
    assert says in done.stderr


def test_a_base_that_cannot_be_found_never_blocks(repo):
    repo.propose({}).git("checkout", "-q", "--orphan", "unrelated")
    repo.commit(message="Unrelated")
    done = repo.cli("hook", "--agent", "gemini", input="{}")
    assert (done.returncode, done.stdout, "share no commit" in done.stderr) == (1, "", True)


def failing(message, copies=1):
    found = Finding("judge/objection", Severity.FAIL, "a.py", 1, message, "fix it", "detail\n" * 500)
    warning = replace(found, severity=Severity.WARN, message="by the way")
    return Report("", "", (RungResult.of("judge", "", [warning, *[found] * copies]),))


def decide(report, *args, **more):
    return stop.decide(Checked.all_new(report), *args, **more)


def blocks(memory, *reports, session="s"):
    events = (Event(session_id=session, continued=turn > 0) for turn in range(len(reports)))
    return [decide(report, event, memory, 3).send_back for report, event in zip(reports, events, strict=True)]


def test_the_same_failure_ends_the_loop_and_a_new_one_or_a_new_turn_does_not(tmp_path):
    memory = Cache.of(tmp_path)
    same = [failing(f"got {n} at 0x{n}f") for n in range(4)]
    assert blocks(memory, *same) == [True, True, True, False]
    assert blocks(memory, *same[:3], failing("another")) == [True] * 4
    assert blocks(memory, *same, session="other") == [True, True, True, False]
    assert blocks(memory, *same, session="other") == [True, True, True, False]


def test_an_error_blocks_once_and_so_does_a_failure_with_nowhere_to_count(tmp_path):
    error = Report("", "", (RungResult("tests", Status.ERROR, "not done in 5 s"),))
    assert blocks(Cache.of(tmp_path), error, error) == [True, False]
    assert blocks(Cache(), failing("x"), failing("x")) == [True, False]


def reporting(*findings):
    return Report("", "", (RungResult.of("proof", "", findings),))


def test_each_warning_that_the_agent_can_clear_is_sent_once(tmp_path):
    unrun = [finding("proof/not-executed", text, "a.py") for text in ("no test runs lines 3-9, 12", "line 4")]
    silenced, survivor = finding("integrity/suppression", "noqa", "a.py"), finding("proof/survivor", "a < b", "a.py")
    reports = reporting(survivor), reporting(unrun[0]), reporting(unrun[1]), reporting(unrun[1], silenced)
    assert blocks(Cache.of(tmp_path), *reports, reports[-1]) == [False, True, False, True, False]
    assert blocks(Cache(), reports[1], reports[1]) == [True, False]
    assert not decide(reports[1], Event(), Cache(), 3, only_failures=True).message


def test_the_loop_ends_though_every_round_brings_something_new(tmp_path):
    names = "abcdefghijklmnop"[: MOST_ROUNDS + 1]
    for reports in ([*map(failing, names)], [reporting(finding("integrity/test-lost", name)) for name in names]):
        assert blocks(Cache.of(tmp_path), *reports) == [True] * MOST_ROUNDS + [False]


def test_every_failure_is_named_before_any_space_goes_to_deprecations():
    noise = "/env/lib/old.py:7: DeprecationWarning: stop using this\n  warn()\n" * 30
    failures = [finding("tests/failed", f"test_{n}", detail=f"{'E  long' * 60}\n" * 5 + noise) for n in range(9)]
    message = decide(reporting(*failures), Event(), Cache(), 3).message
    assert all(f"test_{n}" in message for n in range(9))
    assert ("E  long" in message, "Deprecation" in message) == (True, False)


@pytest.mark.slow
def test_the_reason_is_short_and_leaves_out_warnings():
    reason = decide(failing("x" * 900, copies=3000), Event(), Cache(), 3).message
    assert len(reason) < 4200
    assert "by the way" not in reason


def test_under_pre_commit_the_users_environment_is_the_projects(tmp_path, monkeypatch):
    for name, mark in (("hook", ".install_state_v2"), ("mine", "pyvenv.cfg")):
        (tmp_path / name).mkdir()
        (tmp_path / name / mark).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "hook"))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:/usr/lib/git-core:{tmp_path}/mine/bin:/usr/bin")
    commit.leave_hook_environment()
    assert os.environ["VIRTUAL_ENV"] == str(tmp_path / "mine")


@pytest.mark.slow
def test_in_a_shallow_checkout_the_pre_commit_hook_checks_what_it_can_and_says_so(repo, tmp_path):
    repo.propose({"a.txt": "a"})
    assert commit.with_reachable_base(Options(repo.root)).base is None
    repo.git("clone", "-q", "--depth=1", repo.root.as_uri(), str(tmp_path / "shallow"))
    for args in (("checkout", "-q", "--detach"), ("remote", "remove", "origin")):  # as actions/checkout leaves it
        repo.git("-C", str(tmp_path / "shallow"), *args)
    done = repo.cli("hook", "--pre-commit", cwd=tmp_path / "shallow")
    assert (done.returncode, "only uncommitted changes are checked" in done.stderr) == (0, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_notes_are_appended_once(tmp_path, encoding):
    path = tmp_path / "AGENTS.md"
    path.write_bytes("# Café\r\nBe brief.".encode(encoding))
    assert "added" in add_agents_notes(tmp_path)
    assert "already" in add_agents_notes(tmp_path)
    text = path.read_bytes().decode(encoding)
    assert text.startswith("# Café\r\nBe brief.\r\n\r\n")
    assert text.count("`gatekeeper check`") == 1


@pytest.mark.slow
def test_the_whole_suite_runs_before_the_agent_may_stop_unless_it_is_told_otherwise(repo):
    """The edited function now sorts a list that a later test shares, and that test never calls it."""
    shared = {
        "cafe/lists.py": "def top(xs):\n    return sorted(xs)[-1]\n",
        "tests/test_lists.py": """
            import pytest

            from cafe.lists import top

            @pytest.fixture(scope="module")
            def xs():
                return [2, 3, 1]

            def test_top(xs):
                assert top(xs) == 3

            def test_first(xs):
                assert xs[0] == 2
        """,
    }
    repo.propose({"README.md": "Cafe"}, QUICK | shared)
    assert hook(repo) == {}
    repo.write({"cafe/lists.py": swap("return sorted(xs)[-1]", "xs.sort()\n    return xs[-1]")})
    assert "partial: --affected left out 5 tests" in repo.cli("check", "--affected", "--up-to", "tests").stdout
    assert hook(repo, "--affected", "--up-to", "tests") == {}
    assert "test_first" in hook(repo)["reason"]
    assert "test_first" in hook(repo, "--all-tests", session_id="other")["reason"]
