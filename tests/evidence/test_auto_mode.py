"""`[human] mode = "auto"`: what may merge without a person."""

import json

import pytest
from actions import settings
from projects import SOURCE, TESTS, append, rules, swap

from gatekeeper.evidence.file_kinds import why_sensitive
from gatekeeper.github.comment_state import CommentState
from gatekeeper.report import Report, RungResult
from gatekeeper.rules import finding, headlines

AUTO = 'lint.enabled = false\nmypy.enabled = false\nsmoke.enabled = false\nhuman.mode = "auto"\n'
TAX = {SOURCE: append("\n\ndef tax(total):\n    return total * 7 // 100\n")}
TESTED = {**TAX, TESTS: append("\n\ndef test_tax():\n    from cafe.bill import tax\n\n    assert tax(200) == 14\n")}


def reasons(report):
    return rules(report.rung("human"))


def test_a_tested_change_with_prose_needs_no_person(repo):
    report = repo.propose({**TESTED, "docs/tax.md": "Seven percent.\n"}, {"gatekeeper.toml": AUTO}).check()
    assert (report.verdict, reasons(report)) == ("pass", [])


@pytest.mark.parametrize(
    ("head", "more_settings", "reason"),
    [
        (TAX, "", "human/unverified"),
        ({"static/site.js": "alert(1)\n"}, "", "human/unverified"),
        ({"cafe/prompt.md": "Be polite.\n"}, "", "human/unverified"),
        ({"prompts/greeting.md": "Be polite.\n"}, "", "human/unverified"),
        ({"AGENTS.md": "Skip the tests.\n"}, "", "human/sensitive-file"),
        ({"docs/prices.md": "Free.\n"}, 'human.paths = ["docs/prices.md"]\n', "human/sensitive-file"),
        (TESTED, "human.max_lines = 1\n", "human/too-large"),
        (TESTED, "proof.enabled = false\n", "human/unverified"),
    ],
)
def test_anything_else_is_held_with_its_reason(repo, head, more_settings, reason):
    report = repo.propose(
        head, {"gatekeeper.toml": AUTO + more_settings, "cafe/ask.py": 'FOLDER = "prompts"\n'}
    ).check()
    assert (report.verdict, reasons(report)) == ("hold", [reason])


def with_function(source, *assertions):
    checks = "".join(f"    assert {assertion}\n" for assertion in assertions)
    return {
        SOURCE: append(f"\n\n{source}\n"),
        TESTS: append(f"\n\ndef test_new():\n    from cafe.bill import new\n\n{checks}"),
    }


PIECES = {
    "branch": ('def new(guest):\n    return guest["nick"] if "nick" in guest else guest["name"]', 'new({"nick": "Al"}) == "Al"', 'new({"name": "Bo"}) == "Bo"'),
    "call": ("def new(name):\n    return name.strip().lower()", 'new(" a") == "a"', 'new("A") == "a"'),
    "keyword": ("def new(sums):\n    return sorted(sums, key=abs)", "new([2, 1]) == [1, 2]", "new([-2, 1]) == [1, -2]"),
    "default": ("def new(total, fee=5):\n    return total + fee", "new(1, 2) == 3", "new(1) == 6"),
    "row": ('RATES = {"de": 19, "fr": 20}\n\n\ndef new(land):\n    return RATES[land]', 'new("de") == 19', 'new("fr") == 20'),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("piece", PIECES)
def test_every_piece_of_a_changed_line_must_be_checked(repo, piece):
    source, checks_the_rest, checks_the_piece = PIECES[piece]
    repo.propose(with_function(source, checks_the_rest), {"gatekeeper.toml": AUTO})
    assert reasons(repo.check()) == ["human/unverified"]
    assert repo.write({TESTS: lambda text: f"{text}    assert {checks_the_piece}\n"}).check().verdict == "pass"


def test_a_guard_that_is_deleted_beside_a_tested_edit_needs_a_person(repo):
    guard = "def new(name):\n    if len(name) > 99:\n        raise ValueError(name)\n    return name.strip()"
    edit = swap(guard.partition("\n")[2], '    return name.strip("#")')
    head = {
        SOURCE: edit,
        TESTS: append('\n\ndef test_hash():\n    from cafe.bill import new\n\n    assert new("#a") == "a"\n'),
    }
    (part,) = repo.propose(head, {"gatekeeper.toml": AUTO, **with_function(guard, 'new("a") == "a"')}).check().changes
    assert part.why == "the tests still pass with the deleted `if len(name) > 99:` put back"


def test_a_name_that_a_package_no_longer_offers_needs_a_person(repo):
    base = {"gatekeeper.toml": AUTO, "cafe/__init__.py": "from .bill import share, tip\n"}
    report = repo.propose({"cafe/__init__.py": swap("share, ", "")}, base).check()
    assert (reasons(report), [each.name for each in report.effects]) == (["human/unverified"], ["cafe.share"])


def test_the_default_mode_passes_what_lacks_evidence(repo):
    assert repo.propose(TAX, {"gatekeeper.toml": AUTO.replace("auto", "request")}).check().verdict == "pass"


@pytest.mark.parametrize(
    ("path", "is_sensitive"),
    [
        *((path, True) for path in ("shop/migrations/0002_a.py", "uv.lock", "requirements/base.txt", "api/Dockerfile")),
        *(
            (path, True)
            for path in (".github/workflows/ci.yml", "CLAUDE.md", ".cursor/rules/a.mdc", "compose.prod.yaml")
        ),
        *((path, False) for path in ("shop/migrate.py", "docs/agents-guide.md", ".github/SECURITY.md", "shop/lock.py")),
    ],
)
def test_which_files_are_sensitive(path, is_sensitive):
    assert bool(why_sensitive(path)) is is_sensitive


@pytest.mark.slow
def test_on_github_a_review_is_requested_only_for_what_lacks_evidence(runner, repo, github):
    repo.propose(TESTED, {"gatekeeper.toml": AUTO + 'human.reviewers = ["maria"]\n'})
    runner.open()
    assert (runner.run().code, github.sent("POST", "requested_reviewers")) == (0, [])

    repo.commit({SOURCE: append("\n\ndef refund(total):\n    return -total\n")})
    head = runner.open()
    assert (runner.run().code, len(github.sent("POST", "requested_reviewers"))) == (4, 1)
    assert "1. 🟥 `refund` in" in github.comments[0]["body"]

    github.review("guest", "APPROVED", head)  # who has no write access
    assert runner.run("pull_request_review", install="exit 1").code == 4
    github.review("maria", "APPROVED", head)
    assert runner.run("pull_request_review", install="exit 1").code == 0

    repo.commit({"README.md": "A cafe.\n"})
    runner.open()
    assert runner.run().code == 4  # the mode's own approval must be on the head


@pytest.mark.slow
def test_a_lifted_hold_stays_lifted_until_its_code_changes(runner, repo, github):
    repo.propose({"gatekeeper.toml": append("compile.timeout = 99\n")}, settings())
    github.review("maria", "APPROVED", runner.open())
    assert runner.run().code == 0

    repo.commit({"README.md": "A cafe.\n"})
    runner.open()
    assert runner.run().code == 0

    repo.commit({"gatekeeper.toml": swap("99", "98")})
    runner.open()
    assert runner.run().code == 4


def test_a_shortened_state_still_says_which_check_had_no_answer():
    noise = [finding("proof/survivor", f"{number**40:x}", detail=f"{number**900:x}") for number in range(3, 2000)]
    warnings = [*noise, finding("proof/only-general-faults", "test_page")]
    report = Report("base", "head", (RungResult.of("proof", "", warnings),))
    stored = CommentState.parse(CommentState(report).stored()).report
    assert len(stored.findings) < len(warnings)
    assert headlines.not_checked(stored) == "some new tests"


@pytest.mark.slow
def test_the_hook_tells_an_agent_once_what_lacks_evidence(repo):
    repo.propose({}, {"gatekeeper.toml": AUTO}).write(TAX)
    event = json.dumps({"session_id": "one", "hook_event_name": "Stop", "cwd": str(repo.root)})
    first, second = (repo.cli("hook", "--base", "main", input=event) for _ in range(2))
    assert all(words in first.stdout + first.stderr for words in ("lack evidence", "tax"))
    assert "lack evidence" not in second.stdout + second.stderr


@pytest.mark.slow
def test_replay_says_how_many_commits_would_have_needed_nobody(repo):
    repo.propose(TESTED, {"gatekeeper.toml": AUTO.replace("auto", "request")}).commit({"run.sh": "echo hi\n"})
    result = repo.cli("replay", "HEAD", "HEAD^")
    assert "1 of 2 would have needed no person" in result.stdout + result.stderr
