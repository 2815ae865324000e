"""The audit on a schedule, and its one issue."""

import pytest
from actions import settings
from standin import user

STRICT = '#!/bin/sh\ngrep -q tea "$1" || { echo "no tea"; exit 1; }\n'
VERIFIER = {
    "verifiers/menu/verify.sh": STRICT,
    "verifiers/menu/reference.md": "A menu offers tea.\n",
    "verifiers/menu/good/tea.txt": "tea\n",
    "verifiers/menu/bad/coffee.txt": "coffee\n",
}


@pytest.mark.slow
def test_one_issue_is_opened_edited_closed_and_reopened(runner, repo, github):
    def audited(script):
        repo.commit({"verifiers/menu/verify.sh": script})
        step = runner.run("schedule", {"schedule": "17 6 * * 1"}, workspace=runner.checkout("main"))
        assert step.rung("history")["findings"] == []
        return step.code, [issue["state"] for number, issue in github.issues.items() if number != 1]

    github.issues[1] = look_alike = {"number": 1, "user": user("agnes"), "state": "open"}
    look_alike["body"] = "<!-- gatekeeper audit -->"
    repo.commit(VERIFIER | settings(keep=["verifiers"]))
    assert audited(STRICT) == (0, [])
    github.fail("POST", "/issues$", 502, after=True)
    assert audited("#!/bin/sh\nexit 0\n") == (1, ["open"])
    assert "coffee.txt" in github.issues[max(github.issues)]["body"]
    assert audited(STRICT) == (0, ["closed"])
    assert audited("#!/bin/sh\ntrue\n") == (1, ["open"])
    assert (look_alike["state"], look_alike["body"]) == ("open", "<!-- gatekeeper audit -->")
