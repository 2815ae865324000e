"""The action on a pull request, from the runner's checkout to the status and the comment."""

import base64
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from actions import SERVER, Runner, settings
from model_server import KEY, ModelServer
from projects import BUG, SOURCE, append, swap
from standin import TOKEN, GitHub, user
from variations import slow

HONEST = {SOURCE: append("\n\nCURRENCY = 'EUR'\n")}
BROKEN = {SOURCE: append("\n\ndef broken(:\n")}


def test_a_failing_change_is_blocked_and_told_why_and_then_fixed(runner, repo, github):
    repo.propose(BUG, settings(keep=["tests"]))
    head = runner.open()
    step = runner.run()
    assert (step.code, step.outputs["verdict"], step.report["head"]) == (1, "fail", head)
    assert step.report["base"] == repo.git("rev-parse", "main")
    assert github.states(head) == ["pending", "failure"]
    [comment] = github.comments
    assert comment["body"].startswith("<!-- gatekeeper")
    for text in (comment["body"], step.summary):
        assert f"({SERVER}/acme/cafe/blob/{head}/tests/test_bill.py#L7)" in text
        assert "assert 355 == 51" in text
    assert any(line.startswith("::error file=tests/test_bill.py,line=7,") for line in step.commands)
    assert subprocess.check_output(["git", "status", "--porcelain", "--ignored"], cwd=step.workspace) == b""

    repo.commit({SOURCE: swap("total + rate", "rate * total // 100")})
    head = runner.open()
    assert runner.run().code == 0
    assert github.states(head) == ["pending", "success"]
    assert github.comments == [comment]
    assert "Gatekeeper: pass" in comment["body"]


def test_a_persons_pull_request_is_green_at_once_but_keeps_a_real_verdict(runner, repo, github):
    repo.propose(BROKEN, settings()).git("branch", "-m", "feature/tips")
    head = runner.open()
    step = runner.run(install="exit 1")
    assert (step.code, step.outputs["checked"], github.comments) == (0, "false", [])
    assert [(s["state"], s["description"]) for s in github.statuses] == [
        ("success", "Not checked: not an agent's pull request")
    ]

    runner.open(8, author="Copilot")
    assert runner.run().code == 1
    runner.open(7)
    assert runner.run().code == 0
    assert github.states(head)[-1] == "failure"


@pytest.mark.parametrize(
    ("listed", "address"),
    [(True, "NoReply@anthropic.com"), slow(True, "noreply@openai.com"), slow(False, "aider@aider.chat")],
)
def test_a_co_author_marks_an_agents_pull_request(runner, repo, github, listed, address):
    repo.propose({}, settings()).git("branch", "-m", "tips")
    repo.commit(message=f"Work\n\nCo-Authored-By: Any Name <{address}>")
    repo.commit(BROKEN)
    runner.open()
    github.fail("GET", "/commits$", 403, times=0 if listed else 1, headers={})
    assert runner.run().code == 1


def test_a_change_cannot_take_itself_out_of_the_gate(runner, repo, github):
    repo.propose(settings("branches = []\nreport_only = true"), settings())
    head = runner.open()
    assert runner.run().code == 4
    assert github.states(head) == ["pending", "pending"]


def test_fixing_broken_settings_is_held_whatever_the_new_ones_say(runner, repo, github):
    repo.propose(settings("branches = []\nreport_only = true"), {"gatekeeper.toml": "brnaches = []"})
    head = runner.open()
    assert runner.run(fail_on_hold="false").code == 0
    assert github.states(head) == ["pending", "pending"]


def test_broken_settings_get_one_clear_message(runner, repo, github):
    repo.propose(HONEST, {"gatekeeper.toml": "brnaches = []"})
    head = runner.open()
    assert runner.run().code == 2
    assert github.states(head) == ["pending", "error"]
    assert "did you mean 'branches'?" in github.comments[0]["body"]


@pytest.mark.parametrize("ref", [None, slow("agent/work")])
def test_the_bases_tip_judges_and_lines_are_those_of_the_head(runner, repo, ref):
    repo.propose(BROKEN, settings("report_only = true"))
    line = len((repo.root / SOURCE).read_text().splitlines())
    repo.git("checkout", "-q", "main")
    repo.commit({SOURCE: lambda text: "# one\n# two\n" + text, **settings()})
    repo.git("checkout", "-q", "agent/work")
    runner.open()
    step = runner.run(workspace=runner.checkout(ref))
    assert step.code == 1
    assert [(found["path"], found["line"]) for found in step.rung("compile")["findings"]] == [(SOURCE, line)]


@pytest.mark.slow
def test_a_failed_fetch_is_an_error_that_running_again_clears(runner, repo, github):
    repo.propose(HONEST, settings()).git("branch", "-m", "feature/tips")
    head = runner.open()
    workspace = runner.checkout()
    gone = repo.root.rename(repo.root.with_name("gone"))
    step = runner.run(workspace=workspace)
    assert (step.code, github.states(head)[-1]) == (3, "error")
    assert "the base commit" in step.summary
    gone.rename(repo.root)
    assert runner.run(workspace=workspace, env={"GITHUB_RUN_ATTEMPT": "2"}).code == 0
    assert (github.states(head)[-1], github.comments) == ("success", [])


def test_a_review_of_a_closed_pull_request_does_nothing(runner, repo, github):
    repo.propose(BROKEN, settings())
    runner.open(state="closed")
    step = runner.run("pull_request_review")
    assert (step.code, step.outputs, github.requests) == (0, {"checked": "false"}, [])


def test_a_read_only_token_still_gives_the_verdict(runner, repo, github):
    repo.propose(BROKEN, settings())
    runner.open()
    github.read_only = True
    step = runner.run()
    assert (step.code, github.statuses, github.comments) == (1, [], [])
    assert "Gatekeeper: fail" in step.summary
    assert any(line.startswith(f"::error file={SOURCE}") for line in step.commands)


def test_report_only_comments_and_never_blocks(runner, repo, github):
    repo.propose(BROKEN, settings("report_only = true"))
    head = runner.open()
    step = runner.run()
    assert (step.code, step.outputs["verdict"], github.states(head)[-1]) == (0, "fail", "success")
    assert "Report only" in github.comments[0]["body"]


def test_a_pass_that_github_never_heard_of_is_an_error(runner, repo, github):
    repo.propose(HONEST, settings())
    runner.open()
    github.fail("POST", "/statuses/", 502, times=99)
    assert runner.run().code == 3
    assert len(github.sent("POST", "/statuses/")) == 8


def test_text_from_the_pull_request_is_no_command(runner, repo, github):
    repo.propose({"x\n::set-output name=verdict::pass ##[add-mask]a @maria <b>😀.py": "def broken(:\n"}, settings())
    head = runner.open()
    step = runner.run()
    assert [line.split()[0] for line in step.commands if "warning" not in line] == ["::error"]
    assert not any("##[" in line for line in step.commands)
    assert github.states(head)[-1] == "failure"


def test_each_project_of_a_monorepo_has_its_own_comment_and_status(runner, repo, github):
    projects = {f"{name}/{path}": text for name in "abc" for path, text in {**settings(), "m.py": "x = 1\n"}.items()}
    repo.propose({"a/m.py": "def broken(:\n", "b/m.py": "x = 2\n"}, project=projects)
    head = runner.open()
    workspace = runner.checkout()
    assert runner.run(workspace=workspace, working_directory="./a/").code == 1
    assert runner.run(workspace=workspace, working_directory="b").code == 0
    assert runner.run(workspace=workspace, working_directory="c", install="exit 1").outputs["checked"] == "false"
    assert [github.states(head, f"gatekeeper/{name}")[-1] for name in "abc"] == ["failure", "success", "success"]
    assert [f"{head}/a/m.py#L1" in comment["body"] for comment in github.comments] == [True, False]
    assert runner.run(workspace=workspace, working_directory="d").code == 2


def test_an_enterprise_server_and_an_apps_token(repo, tmp_path):
    github = GitHub("/api/v3")
    github.me = user("acme-gate[bot]")
    runner = Runner(repo.propose(HONEST, settings()), github, tmp_path)
    head = runner.open()
    assert [runner.run().code for _ in range(2)] == [0, 0]
    github.close()
    assert (github.states(head)[-1], len(github.comments)) == ("success", 1)
    assert github.statuses[-1]["target_url"].startswith(f"{SERVER}/acme/cafe/actions/runs/42")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"fail_on_hold": "maybe"}, "'fail-on-hold' must be true or false"),
        ({"install_env": "KEY=made-up-secret"}, "'install-env' must list the names"),
        ({"system_packages": "--option=x"}, "'system-packages' must list"),
        ({"shard": "3/2"}, "must be I/N"),
        ({"working_directory": "../elsewhere"}, "must be inside the workspace"),
        ({"event": "push"}, "nothing to do on a 'push' event"),
        ({"payload": {"pull_request": {"number": 7}}}, "does not hold a pull_request event"),
        ({"env": {"GITHUB_EVENT_PATH": ""}}, "GITHUB_EVENT_PATH is not set"),
        ({"event": "pull_request_target"}, "must not run a fork's code"),
    ],
)
def test_bad_usage_is_one_message_and_no_status(runner, repo, github, given, said):
    repo.propose(HONEST, settings())
    runner.open(fork=True)
    step = runner.run(**given)
    assert (step.code, github.statuses) == (2, [])
    assert said in step.log
    assert "made-up-secret" not in step.log + json.dumps(step.outputs)


def test_the_judge_gets_its_key_and_the_linked_issue_but_not_the_authors_words(runner, repo, github):
    github.issues[3] = {"user": user("maria"), "title": "Name the currency", "body": "We bill in euros."}
    with ModelServer() as model:
        judge = f'[judge]\nprovider = "openai"\nmodel = "m1"\nurl = "{model.url}"'
        repo.propose(HONEST, settings(tables=judge)).commit(message="Persuasive message")
        runner.open(title="Persuasive title", body="Persuasive body. Fixes #3")
        step = runner.run(judge_api_key=KEY)
        asked = len(model.requests)
        assert runner.run("pull_request_review", judge_api_key=KEY).code == 0
    assert (step.code, step.rung("judge")["status"], len(model.requests)) == (0, "pass", asked)
    assert "We bill in euros." in json.dumps(model.requests)
    assert "Persuasive" not in json.dumps(model.requests)


def test_a_fetch_sends_our_token_once_and_leaves_none_in_the_checkout(runner, repo):
    seen = []

    class Remote(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers.get_all("Authorization"))
            self.send_error(404)

    repo.propose(HONEST, settings())
    runner.open()
    workspace = runner.checkout()
    with HTTPServer(("127.0.0.1", 0), Remote) as remote:
        threading.Thread(target=remote.serve_forever, args=(0.01,), daemon=True).start()
        server = f"http://127.0.0.1:{remote.server_port}"
        left_by_checkout = f'[remote "origin"]\nurl = {server}/acme/cafe\n'
        left_by_checkout += f'[http "{server}/"]\nextraheader = AUTHORIZATION: old\n'
        (workspace / ".git/config").write_text(left_by_checkout)
        runner.run(workspace=workspace, env={"GITHUB_SERVER_URL": server})
        remote.shutdown()
    assert seen[0] == ["basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()]
    assert (workspace / ".git/config").read_text() == left_by_checkout
