"""The person: who is asked, and whose approval counts."""

from dataclasses import replace

import pytest
from actions import settings
from projects import SOURCE, append, rules
from standin import REPOSITORY, TOKEN, user

from gatekeeper.engine import gate
from gatekeeper.engine.policy import open_ruled
from gatekeeper.github.api import Api
from gatekeeper.github.comment_state import CommentState
from gatekeeper.github.reviews import PullReviews
from gatekeeper.github.subject import Pull
from gatekeeper.repo.codeowners import owners
from gatekeeper.report import Report, RungResult, Status
from gatekeeper.rungs.context import Options

HONEST = {SOURCE: append("\n\nCURRENCY = 'EUR'\n")}
EDITS_THE_GATE = {"gatekeeper.toml": append("compile.timeout = 99\n")}
HELD = RungResult("integrity", Status.HOLD, "a test is gone")
OLD = "0" * 40


def concluded(runner, *below):
    api = Api(runner.github.url, REPOSITORY, TOKEN)
    reviews = PullReviews(api, Pull.of(runner.pull, REPOSITORY), CommentState())
    with open_ruled(Options(runner.repo.root, "main", use_cache=False)) as context:
        context = replace(context, reviews=reviews)
        return gate.conclude(Report("", "", below), context, rungs=("human",))


def asked(github):
    return [name for body in github.sent("POST", "requested_reviewers") for names in body.values() for name in names]


def test_hold_approval_new_push_and_withdrawn_approval(runner, repo, github):
    repo.propose(EDITS_THE_GATE, settings(tables='human.reviewers = ["maria"]'))
    head = runner.open()
    assert runner.run().code == 4
    assert (github.states(head)[-1], asked(github)) == ("pending", ["maria"])

    approval = github.review("maria", "APPROVED", head)
    step = runner.run("pull_request_review", install="exit 1")  # an install would fail: nothing runs again
    assert (step.code, github.states(head)[-1]) == (0, "success")
    assert step.rung("integrity")["lifted_by"] == ["maria"]
    lifted = github.comments[0]["body"].partition("Holds lifted by `@maria`")[2]
    assert "settings changed" in lifted

    repo.commit({"gatekeeper.toml": append("lint.timeout = 99\n")})
    head = approval["commit_id"] = runner.open(requested_reviewers=[])  # GitHub can move a review to the new head
    assert runner.run().code == 4
    assert (github.states(head)[-1], asked(github)) == ("pending", ["maria"])

    approval = github.review("maria", "APPROVED", head)
    assert runner.run("pull_request_review", install="exit 1").code == 0
    approval["state"] = "DISMISSED"
    assert runner.run("pull_request_review", install="exit 1").code == 4
    assert (github.states(head)[-1], len(github.comments)) == ("pending", 1)


def test_a_verdict_in_an_edited_comment_is_not_the_gates_own(runner, repo, github):
    repo.propose({SOURCE: "def broken(:\n"}, settings())
    head = runner.open()
    assert runner.run().code == 1
    forged = CommentState(Report(OLD, head, (RungResult("compile", Status.PASS, ""),)), "main").stored()
    github.comments[0]["body"] = f"<!-- gatekeeper -->\n{forged}"
    github.review("maria", "APPROVED", head)
    assert runner.run("pull_request_review").code == 1


@pytest.mark.parametrize(
    ("reviews", "verdict"),
    [
        ([("maria", "APPROVED"), ("maria", "COMMENTED")], "pass"),
        ([("maria", "CHANGES_REQUESTED"), ("maria", "APPROVED")], "pass"),
        ([("guest", "CHANGES_REQUESTED"), ("omar", "APPROVED")], "pass"),
        ([("maria", "APPROVED"), ("maria", "CHANGES_REQUESTED")], "hold"),
        ([("maria", "CHANGES_REQUESTED", OLD), ("omar", "APPROVED")], "hold"),
        ([("maria", "APPROVED", OLD), ("omar", "APPROVED", None)], "hold"),
        ([(login, "APPROVED") for login in ("guest", "stranger", "agnes", "helper[bot]")], "hold"),
    ],
)
def test_whose_approval_lifts_a_hold_even_with_the_rung_off(runner, repo, github, reviews, verdict):
    repo.propose(HONEST, settings(tables="human.enabled = false"))
    head = runner.open()
    github.permissions |= {"agnes": "admin", "helper[bot]": "write"}
    for login, state, *commit in reviews:
        github.review(login, state, *(commit or [head]))
    assert concluded(runner, HELD).verdict == verdict
    assert asked(github) == []


@pytest.mark.parametrize("named_by", ["co-author", "assignee"])
def test_the_person_who_asked_copilot_cannot_approve(runner, repo, github, named_by):
    repo.propose(HONEST, settings())
    if named_by == "co-author":
        repo.commit(message="Work\n\nCo-authored-by: Maria <12+maria@users.noreply.github.com>")
    assignees = ["Copilot", "omar", "maria"] if named_by == "co-author" else ["Copilot", "maria", "omar"]
    head = runner.open(author="Copilot", assignees=list(map(user, assignees)))
    github.review("maria", "APPROVED", head)
    [needed] = concluded(runner, HELD).findings
    assert ("`@maria` asked for this pull request" in needed.message, asked(github)) == (True, ["omar"])
    github.review("omar", "APPROVED", head)
    assert concluded(runner, HELD).verdict == "pass"


def test_an_approval_never_lifts_a_failure(runner, repo, github):
    repo.propose(HONEST)
    github.review("maria", "APPROVED", runner.open())
    report = concluded(runner, HELD, RungResult("proof", Status.FAIL, ""))
    assert (report.verdict, report.rung("human").status, asked(github)) == ("fail", "not-run", [])


@pytest.mark.parametrize(("allowed", "verdict"), [("true", "pass"), ("false", "hold")])
def test_a_sole_maintainer_can_opt_in_to_approving_their_own(runner, repo, github, allowed, verdict):
    repo.propose(HONEST, settings(tables=f'human.mode = "require"\nhuman.self_approval = {allowed}'))
    head = runner.open(author="omar")
    github.review("omar", "COMMENTED", head, "Do not write /gatekeeper approve yet")
    assert rules(concluded(runner)) == ["human/approval-needed", "human/nobody-to-ask"]
    github.review("omar", "COMMENTED", head, "/gatekeeper approve\r\nThe new price is intended.")
    assert concluded(runner).verdict == verdict


def test_one_refusal_does_not_stop_the_others_and_the_author_is_never_asked(runner, repo, github):
    repo.propose(HONEST, settings(tables='human.reviewers = ["acme/cooks", "Agnes", "gone", "@maria"]'))
    runner.open()
    report = concluded(runner)
    assert (report.verdict, asked(github)) == ("pass", ["cooks", "gone", "maria"])
    assert report.rung("human").summary == "review requested from `@maria`"
    assert [finding.rule for finding in report.findings] == ["human/not-asked"] * 2


def test_the_bases_code_owners_come_before_assignees_and_a_draft_asks_nobody(runner, repo, github):
    repo.propose({**HONEST, "CODEOWNERS": "* @guest"}, {"CODEOWNERS": "cafe/ @omar\ndocs/ @guest"})
    runner.open(draft=True, assignees=[user("maria")])
    assert (rules(concluded(runner)), asked(github)) == ([], [])
    runner.open(draft=False)
    concluded(runner)
    concluded(runner)
    assert asked(github) == ["omar"]
    runner.open(8, author="omar", assignees=[user("maria")])
    concluded(runner)
    assert asked(github) == ["omar", "maria"]


def test_a_request_for_changes_is_named_where_an_approval_is_needed(runner, repo, github):
    repo.propose(HONEST, settings(tables='human.reviewers = ["maria"]'))
    github.review("maria", "CHANGES_REQUESTED", runner.open())
    assert rules(concluded(runner)) == []
    assert rules(concluded(runner, HELD)) == ["human/changes-requested"]


@pytest.mark.parametrize(("mode", "status"), [("request", "skipped"), ("off", "skipped"), ("require", "hold")])
def test_without_a_pull_request_a_required_approval_is_no_pass(repo, mode, status):
    assert repo.propose(HONEST, settings(tables=f'human.mode = "{mode}"')).rung("human").status == status


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("README.md", ["all"]),
        ("docs/a.md", ["docs"]),
        ("docs/deep/a.md", ["all"]),
        ("x/apps/y/z.txt", ["acme/apps", "a@example.invalid"]),
        ("apps/free/z.py", []),
        ("Apps/z.txt", ["all"]),
        ("a/b/c.py", ["py"]),
        ("my notes/a", ["notes"]),
    ],
)
def test_code_owners_patterns(path, expected):
    text = "* @all # everything\r\n*.py @py\ndocs/* @docs\napps/ @acme/apps a@example.invalid\n/apps/free\n"
    assert owners(text + "my\\ notes/ @notes\nREADME.md nobody\n[a-z]* @never\n", [path]) == expected
