"""The action's two halves in different jobs: forks, shards and the merge queue."""

import json
import shutil
from dataclasses import replace

import pytest
from actions import settings
from projects import BUG, SOURCE, append

from gatekeeper.errors import GateError
from gatekeeper.github import saved_reports
from gatekeeper.github.comment_state import CommentState, digest_of
from gatekeeper.report import DETERMINISTIC
from gatekeeper.rungs.context import Options, open_context

HONEST = {SOURCE: append("\n\nCURRENCY = 'EUR'\n")}
WORKFLOW = ".github/workflows/gatekeeper.yml"
HEAD = "a" * 40


def green(head=HEAD, **changes):
    rungs = [{"name": name, "status": "pass", "summary": ""} for name in DETERMINISTIC]
    return {"schema": 1, "verdict": "pass", "base": "b" * 40, "head": head, "rungs": rungs, **changes}


def second_workflow(runner, head, report, cause="pull_request", **more):
    source = {"full_name": "agnes/cafe"}
    run = {"event": cause, "head_sha": head, "head_branch": "agent/work", "head_repository": source, "path": WORKFLOW}
    return runner.run(
        "workflow_run",
        {"workflow_run": {**run, "pull_requests": [], **more}},
        workspace=runner.checkout("main"),
        command=("publish", report),
        install="exit 1",
    )


def test_a_forks_verdict_arrives_through_the_second_workflow(runner, repo, github):
    repo.propose(HONEST, settings(tables='human.mode = "require"\nhuman.reviewers = ["maria"]'))
    head = runner.open(fork=True)
    github.read_only = True
    first = runner.run()
    github.read_only = False
    assert (first.code, github.statuses) == (4, [])
    assert second_workflow(runner, head, first.report_file).code == 4
    assert (github.states(head), runner.pull["requested_reviewers"][0]["login"]) == (["pending"] * 2, "maria")

    github.review("maria", "APPROVED", head)
    assert second_workflow(runner, head, first.report_file.parent, "pull_request_review").code == 0
    assert (github.states(head)[-1], len(github.comments)) == ("success", 1)

    repo.commit(BUG)
    newer = runner.open(fork=True)
    written = len(github.statuses)
    assert second_workflow(runner, head, first.report_file).code == 3
    assert len(github.statuses) == written
    assert second_workflow(runner, newer, first.report_file).code == 3
    assert github.states(newer)[-1] == "error"


@pytest.mark.parametrize("edit", [{WORKFLOW: "name: Gatekeeper\n"}, settings("report_only = true")])
def test_a_fork_that_could_have_forged_its_report_is_held(runner, repo, github, tmp_path, edit):
    repo.propose(edit, settings())
    head = runner.open(fork=True)
    report = green(head)
    report["rungs"].append({"name": "human", "status": "pass", "summary": "", "facts": {"approved_by": ["maria"]}})
    (tmp_path / "forged.json").write_text(json.dumps(report))
    assert second_workflow(runner, head, tmp_path / "forged.json").code == 4


def test_the_second_workflow_reads_the_settings_at_the_tip_of_the_base(runner, repo, github):
    repo.propose({SOURCE: "def broken(:\n"}, settings()).git("branch", "-m", "tips")
    stale = repo.git("rev-parse", "main")
    repo.git("checkout", "-q", "main")
    repo.commit(settings('branches = ["**"]'))
    repo.git("checkout", "-q", "tips")
    head = runner.open(fork=True)
    runner.pull["base"]["sha"] = stale
    assert second_workflow(runner, head, runner.run(publish="false").report_file).code == 1
    assert github.states(head)[-1] == "failure"


def test_a_verdict_that_the_first_workflow_could_write_is_not_published_twice(runner, repo, github):
    repo.propose(HONEST, settings('branches = ["**"]'))
    head = runner.open(author="dependabot[bot]")
    assert second_workflow(runner, head, runner.run().report_file, id=42).code == 0
    assert github.states(head) == ["pending", "success"]


@pytest.mark.slow
def test_a_shard_set_has_one_verdict_and_a_missing_shard_is_an_error(runner, repo, github):
    repo.propose(BUG, settings(keep=["tests"]))
    head = runner.open()
    shards = [runner.run(shard=f"{number}/2") for number in (1, 2)]
    assert (sorted(step.code for step in shards), github.statuses, github.comments) == ([0, 1], [], [])
    workspace = runner.checkout()
    temp = workspace.parent / "temp"
    for number, step in enumerate(shards):
        shutil.copytree(step.report_file.parent, temp / f"reports-{number}")
    # In a container, the runner translates only the first line's path.
    assert runner.run(workspace=workspace, reports=f"{temp}/reports-0\n/on-the-host/_temp/reports-1").code == 1
    assert github.states(head) == ["pending", "failure"]
    assert "test_tip" in github.comments[0]["body"]
    assert runner.run(reports=min(shards, key=lambda step: step.code).report_file).code == 3
    assert "is missing" in github.comments[0]["body"]


def test_a_merge_group_gets_its_status_from_the_approval_already_given(runner, repo, github):
    repo.propose(HONEST, settings(tables='human.mode = "require"\nhuman.reviewers = ["maria"]'))
    head, base = runner.open(), repo.git("rev-parse", "main")
    squashed = repo.git("commit-tree", "-p", base, "-m", "Squashed", "HEAD^{tree}")
    repo.git("update-ref", ref := f"refs/heads/gh-readonly-queue/main/pr-7-{base}", squashed)
    payload = {"merge_group": {"head_sha": squashed, "head_ref": ref, "base_sha": base, "base_ref": "refs/heads/main"}}
    assert runner.run("merge_group", payload, workspace=runner.checkout(ref)).code == 4
    assert github.states(squashed)[-1] == "failure"
    assert "a merge queue cannot wait for an approval" in github.statuses[-1]["description"]
    github.review("maria", "APPROVED", head)
    assert runner.run("merge_group", payload, workspace=runner.checkout(ref)).code == 0
    assert (github.states(squashed)[-1], github.states(head)) == ("success", [])
    assert (github.comments, github.sent("POST", "requested_reviewers")) == ([], [])


def test_a_slow_run_of_an_older_commit_does_not_take_the_comment_back(runner, repo, github):
    repo.propose({SOURCE: "def broken(:\n"}, settings())
    older = runner.open()
    workspace, payload = runner.checkout(), json.loads(json.dumps({"pull_request": runner.pull}))
    repo.commit({SOURCE: "fixed = True\n"})
    newer = runner.open()
    assert (runner.run().code, runner.run(payload=payload, workspace=workspace).code) == (0, 1)
    [comment] = github.comments
    assert f"Commit `{newer[:7]}`" in comment["body"]
    assert (github.states(older)[-1], github.states(newer)[-1]) == ("failure", "success")


def test_a_stored_verdict_that_lacks_a_rung_is_not_reused(runner, repo, github):
    repo.propose(HONEST, settings())
    runner.open()
    runner.run()
    [comment], status = github.comments, github.statuses[-1]
    state, digest = CommentState.parse(comment["body"]), digest_of(comment["body"])
    older = replace(state, report=replace(state.report, rungs=state.report.rungs[1:])).stored()
    comment["body"] = comment["body"].replace(state.stored(), older)
    assert digest in status["target_url"]
    status["target_url"] = status["target_url"].replace(digest, digest_of(older))
    assert runner.run("pull_request_review").rung("compile")["status"] == "pass"


def merged(repo, file):
    with open_context(Options(repo.root, use_cache=False)) as context:
        return saved_reports.merged([file], HEAD, context)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda: "{", "not valid JSON"),
        (lambda: "[" * 100_000, "not valid JSON"),
        (lambda: " " * (saved_reports.LARGEST + 1), "larger than 16 MiB"),
        (lambda: json.dumps(green(schema=2)), "not a Gatekeeper report"),
        (lambda: json.dumps(green(rungs=[])), "list each rung once"),
        (lambda: json.dumps(green(rungs=[7])), "must be a table"),
        (lambda: json.dumps(green(base="[x](y)")), "must name its base"),
        (lambda: json.dumps(green(project="other")), "of the project 'other'"),
        (lambda: json.dumps(green()).replace('"status": "pass"', '"status": "not-run"'), "compile was not run"),
    ],
)
def test_a_saved_report_of_the_wrong_size_or_shape_is_refused(repo, tmp_path, content, said):
    (tmp_path / "report.json").write_text(content())
    with pytest.raises(GateError, match=said):
        merged(repo, tmp_path / "report.json")


def test_a_rung_may_be_missing_only_if_the_release_that_saved_the_report_did_not_have_it(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_reports, "DETERMINISTIC", ladder := (*DETERMINISTIC[:5], "new", *DETERMINISTIC[5:]))
    (file := tmp_path / "report.json").write_text(json.dumps(green()))
    report = merged(repo, file)
    assert [rung.name for rung in report.rungs] == list(ladder)
    assert (report.rung("new").status, "earlier release" in report.rung("new").summary) == ("skipped", True)
    for incomplete in (green(ladder=ladder), green(ladder=["compile"], rungs=green()["rungs"][:1])):
        file.write_text(json.dumps(incomplete))
        with pytest.raises(GateError, match="list each rung once"):
            merged(repo, file)


def test_a_saved_report_cannot_lift_its_own_holds_or_outvote_its_findings(repo, tmp_path):
    report = green()
    found = {"rule": "lint/new", "severity": "fail", "path": None, "line": None, "message": "", "fix": ""}
    report["rungs"][1]["findings"] = [found]
    next(rung for rung in report["rungs"] if rung["name"] == "integrity")["lifted_by"] = ["maria"]
    (tmp_path / "report.json").write_text(json.dumps(report))
    result = merged(repo, tmp_path / "report.json")
    assert (result.rung("lint").status, result.rung("integrity").status) == ("fail", "hold")


def test_shards_that_all_saved_the_stored_verdict_count_as_one_report(repo, tmp_path):
    (folder := tmp_path / "reports").mkdir()
    for name in "12":
        (folder / f"{name}.json").write_text(json.dumps(green()))
    assert merged(repo, folder).verdict == "pass"


def test_outside_github_the_merged_report_is_printed(repo, tmp_path):
    repo.propose({SOURCE: "def broken(:\n"}, settings())
    (tmp_path / "saved.json").write_text(repo.cli("check", "--format", "json").stdout)
    done = repo.cli("publish", tmp_path / "saved.json", "--format", "markdown")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "## ❌ Gatekeeper: fail")
