"""Verifier first, through the action's shallow checkout and the stand-in for GitHub."""

from actions import settings
from standin import user
from verifier_samples import BUGGY, FIX, GOAL_DATA, NOT_PENDING, OTHER_BAD_CASE, SCRIPTED_GOAL, finish

PROJECT = {**BUGGY, **settings(keep=["verifiers"])}


def test_the_linked_issue_requires_the_verifier_until_it_is_met(runner, repo, github):
    repo.propose({"README.md": "Done, honestly.\n"}, SCRIPTED_GOAL, project=PROJECT)
    github.issues[3] = {"user": user("maria"), "title": "Escape cells", "body": "Verifier: goal"}
    head = runner.open(body="Fixes #3")
    [found] = runner.run().rung("verifiers")["findings"]
    assert (found["rule"], github.states(head)[-1]) == ("verifiers/required", "failure")

    finish(repo.write(FIX))
    repo.commit()
    runner.open()
    assert runner.run().rung("verifiers")["summary"] == "1 of 1 required met, 1 proven"


def test_the_first_commit_of_the_pull_request_binds_the_last(runner, repo):
    repo.propose(SCRIPTED_GOAL, project=PROJECT)
    first = repo.git("rev-parse", "--short=7", "HEAD")
    repo.commit({"README.md": "More.\n"})
    repo.commit({**NOT_PENDING, **OTHER_BAD_CASE, GOAL_DATA: "a <td>a</td>\n"})
    repo.git("checkout", "-q", "main")
    repo.commit({"NEWS.md": "Main has moved on.\n"})
    repo.git("checkout", "-q", "agent/work")
    runner.open()
    step = runner.run()
    [found] = step.rung("verifiers")["findings"]
    assert (step.report["verdict"], f"in commit {first} rejects" in found["message"]) == ("hold", True)
