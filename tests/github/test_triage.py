"""The job that settles whatever needs none of the change's code."""

import pytest
from actions import settings
from projects import BUG, SOURCE, swap


def test_a_new_commit_is_left_to_the_next_job_and_nothing_of_it_runs(runner, repo, github):
    repo.propose(BUG, settings(keep=["tests"]))
    head = runner.open()
    step = runner.run(triage="true", install="exit 1")
    assert (step.code, step.outputs) == (0, {"checked": "false", "needs-check": "true"})
    assert (github.states(head), github.comments) == (["pending"], [])


def test_a_review_is_settled_only_once_the_commit_has_a_verdict(runner, repo, github):
    repo.propose({SOURCE: swap("total * rate", "rate * total")}, settings(tables='[human]\nmode = "require"'))
    head = runner.open()
    assert runner.run("pull_request_review", triage="true").outputs["needs-check"] == "true"
    assert runner.run().outputs["verdict"] == "hold"
    github.review("maria", "APPROVED", head)
    step = runner.run("pull_request_review", triage="true")
    assert (step.outputs["verdict"], "needs-check" in step.outputs, github.states(head)[-1]) == (
        "pass",
        False,
        "success",
    )


def test_a_persons_pull_request_is_settled(runner, repo, github):
    repo.propose(BUG).git("branch", "-m", "fix-tips")
    head = runner.open()
    assert "needs-check" not in runner.run(triage="true").outputs
    assert github.states(head) == ["success"]


@pytest.mark.parametrize("other", [{"shard": "1/2"}, {"reports": "saved"}])
def test_triage_cannot_share_a_step(runner, repo, other):
    repo.propose(BUG)
    runner.open()
    step = runner.run(triage="true", **other)
    assert (step.code, "a job of its own" in step.log) == (2, True)
