"""The comment and the annotations."""

import html
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from rendered import GITHUB, HOSTILE, structure

from gatekeeper.agent.event import Event
from gatekeeper.agent.stop import Checked, decide
from gatekeeper.github import comment_state
from gatekeeper.render import annotations, escape, markdown, render
from gatekeeper.render.origin import Origin
from gatekeeper.report import Finding, Report, RungResult, Severity, Status, Unexamined
from gatekeeper.system.cache import Cache


def report(*findings, **more):
    return Report("b" * 40, "a" * 40, (RungResult("compile", Status.FAIL, more.pop("summary", ""), findings, **more),))


@given(HOSTILE)
def test_text_from_a_pull_request_stays_text(text):
    def page(text):
        found = Finding("lint/new", Severity.FAIL, f"a{text}", 1, *[f"{text}a"] * 4)
        given = replace(report(found, summary=text, notes=(f"{text}a",)), unexamined=Unexamined((f"a{text}",)))
        return markdown.render(given, markdown.Page("https://git.example.invalid/blob"))

    shape, prose = structure(page(text))
    assert shape == structure(page("plain"))[0]
    assert "@maria" not in prose
    assert "http://" not in prose


def test_escaping_keeps_what_a_message_says():
    message = '1. __init__ of test_a takes "list[int]" <not> *args & `x`'
    shown = html.unescape(GITHUB.render(escape.inline(message)))
    assert shown == '<p>1. __init__ of test_a takes "list[int]" <not> *args & <code>x</code></p>\n'


def test_held_items_come_before_warnings_with_their_links_and_folded_output():
    warning = Finding("proof/untested", Severity.WARN, "notes and ideas.md", 2, "unused", "use it")
    hold = Finding("integrity/gate-changed", Severity.HOLD, "a.py", 3, "changed", "undo it", "long output")
    page = markdown.Page("https://git.example.invalid/blob", origin=Origin("acme/gate", "v1"))
    text = markdown.render(report(warning, hold, notes=("caught a mutant",)), page)
    assert text.index("undo it") < text.index("use it") < text.index("<summary>compile: 1 note</summary>")
    assert f"/blob/{'a' * 40}/notes%20and%20ideas.md?plain=1#L2)" in text
    assert "/acme/gate/blob/v1/docs/rules.md#integritygate-changed)" in text
    assert "<details><summary>Details</summary>" in text


def test_a_hold_opens_with_the_decision_and_the_diff_and_has_no_noise():
    noisy = "<Cart object at 0x7f3a2b1c9d50> wrote /tmp/gk-a1b2c3d4/t7/pytest-of-me/pytest-0/test_tip0/bill.txt"
    output = f"===== FAILURES =====\n_____ test_tip _____\nrootdir: /tmp/gk-a1b2c3d4/copy-1/cafe\nE   {noisy}"
    changed = Finding("integrity/old-test-fails", Severity.HOLD, "t.py", 3, noisy, "undo it", output, "@@ t\n-a\n+b")
    needed = Finding("human/approval-needed", Severity.HOLD, None, None, "nobody has approved", "approve")
    rungs = (
        RungResult.of("compile", ""),
        RungResult.of("integrity", "", [changed]),
        RungResult.of("human", "", [needed]),
    )
    held = Report("b" * 40, "a" * 40, rungs)
    text = markdown.render(held)
    order = ["Is the new behavior intended?", "### Behavior changed", "-a\n+b", "<details>", "| rung |"]
    assert sorted(order, key=text.index) == order
    assert "nobody has approved" not in text
    for_the_agent = decide(Checked.all_new(held), Event(), Cache(), 3).message
    for shown in (html.unescape(text), render(held, "text"), for_the_agent):
        assert ("<Cart object> wrote <tmp>/bill.txt" in shown, "Behavior changed" in shown) == (True, True)
        assert not re.search("0x7f|gk-|FAILURES|_____|rootdir", shown)


def test_an_error_that_many_findings_share_is_named_once_above_them():
    errors = [
        "ImportError: No module named 'old'",
        *["ModuleNotFoundError: No module named 'old'"] * 2,
        "assert 1 == 2",
    ]
    found = [Finding("integrity/old-test-fails", Severity.HOLD, "t.py", 1, f"fails: `{error}`", "") for error in errors]
    for name in ("markdown", "text"):
        assert "3 of these 4 have the same error: `No module named 'old'`." in render(report(*found), name)
        assert "same error" not in render(report(*found[1:]), name)


@pytest.mark.slow
def test_thousands_of_findings_fit_a_comment_and_its_memory():
    noise = random.Random(1)
    many = report(
        *(
            Finding("lint/new", Severity.FAIL, "a.py", n, "é" * 90, "fix", noise.randbytes(900).hex())
            for n in range(3000)
        )
    )
    text = markdown.render(many, markdown.Page(limit=40_000))
    assert len(text.encode()) <= 40_000
    assert "more, in the JSON report" in text
    stored = comment_state.CommentState(many).stored()
    assert len(stored) < comment_state.LONGEST + 100
    assert comment_state.CommentState.parse(f"{text}\n{stored}").report.verdict == "fail"
    assert len(annotations.render(many).splitlines()) == 10


def test_an_annotation_is_one_escaped_line():
    found = Finding("lint/new", Severity.FAIL, "a,b:c.py", 3, "100%\r\nsure", "fix it")
    expected = "::error file=a%2Cb%3Ac.py,line=3,title=lint/new::100%25%0Asure%0AFix: fix it"
    assert annotations.render(report(found)) == expected


def test_a_pass_says_what_was_not_checked():
    def passing(rule, severity, **more):
        found = Finding(rule, severity, None, None, "why", "fix")
        return Report("b" * 40, "a" * 40, (RungResult("compile", Status.PASS, "", (found,), **more),))

    warned = passing("proof/not-run-here", Severity.WARN)
    assert "**Not checked:** some new tests." in markdown.render(warned)
    assert render(warned, "text").endswith("not checked: some new tests")
    approved = passing("integrity/not-compared", Severity.HOLD, lifted_by=("maria",))
    assert "**Not checked:** some edited tests or checks." in markdown.render(approved)
    assert "Not checked" not in markdown.render(passing("proof/survivor", Severity.WARN))
