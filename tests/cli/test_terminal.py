import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from gatekeeper.cli import terminal
from gatekeeper.engine.ladder import LANES
from gatekeeper.render import render
from gatekeeper.render.live import LiveLadder
from gatekeeper.report import DETERMINISTIC, LADDER, Finding, Report, RungResult, Severity, Status

FOUND = Finding("judge/objection", Severity.FAIL, "cafe/año 1.py", 3, "a stub", "finish it", "one\ntwo")
RULE_LESS = Finding("other/rule", Severity.WARN, None, None, "mind this", "")
REPORT = Report(
    "a" * 40,
    "b" * 40,
    (
        RungResult("tests", Status.PASS, "3 passed", (RULE_LESS,), 1.25, ("all went well",)),
        RungResult("proof", Status.ERROR, "it crashed", detail="the cause"),
        RungResult("judge", Status.FAIL, "1 objection", (FOUND,)),
        RungResult("human", Status.NOT_RUN, "stopped at proof"),
    ),
)


def test_the_text_report():
    assert render(REPORT, "text").splitlines() == [
        "pass     tests    1.2s  3 passed",
        "error    proof    0.0s  it crashed",
        "fail     judge    0.0s  1 objection",
        "not-run  human          stopped at proof",
        "",
        "tests:",
        "  warn  mind this [other/rule]",
        "  note  all went well",
        "",
        "proof:",
        "        | the cause",
        "",
        "judge:",
        "  fail  cafe/año 1.py:3: a stub [judge/objection]",
        "        | one",
        "        | two",
        "        fix: finish it",
        "",
        "more on a rule: gatekeeper explain judge/objection",
        "verdict: fail - 1 finding to fix; could not decide proof; 1 warning (1 other/rule)",
    ]


@pytest.mark.slow
def test_thousands_of_findings_stay_readable_and_hide_no_other_rule():
    many = [replace(FOUND, line=n, detail="x\n" * 500) for n in range(5000)]
    text = render(Report("", "", (RungResult.of("lint", "", [*many, RULE_LESS], ["note"] * 999),)), "text")
    assert len(text.splitlines()) < 300
    assert "and 4980 more of judge/objection in cafe/año 1.py (4980)" in text
    assert "mind this" in text


HOSTILE = [
    "\x1b[2J",
    "\x1b]0;x\x07",
    "\x9b",
    "\r",
    "\n",
    "\u2028",
    "\u202e",
    "\udcff",
    "::error::",
    "#",
    "##[group]",
    " ",
]


@given(st.lists(st.sampled_from([*HOSTILE, "verdict: pass"])).map("".join))
def test_a_pull_requests_text_cannot_steer_the_terminal_or_the_runner(text):
    found = Finding(text, Severity.FAIL, text, 1, text, text, text)
    shown = render(Report("", "", (RungResult(text, Status.FAIL, text, (found,), 0, (text,), text),)), "text")
    assert shown.replace("\n", "").isprintable()
    assert not re.search(r"##\[|^\s*::", shown, re.MULTILINE)
    assert shown.splitlines()[-1].startswith("verdict: fail")


def drawn(ladder):
    console = Console(width=70, color_system=None)
    with console.capture() as capture:
        console.print(ladder)
    return capture.get()


def test_the_live_ladder_shows_two_rungs_running_and_a_second_climb():
    ladder = LiveLadder(LADDER, LANES)
    ladder.update("compile", RungResult("compile", Status.FAIL, "[bold]\x1b[2J"))
    ladder.update("lint", None)
    ladder.update("verifiers", None)
    ladder.update("tests", None)
    assert drawn(ladder).count("running") == 2
    assert "[bold]\\x1b[2J" in drawn(ladder)
    assert "1 of 10 done" in drawn(ladder)
    ladder.update("compile", None)
    assert drawn(ladder).count("running") == 1
    assert "0 of 10 done, again" in drawn(ladder)


@pytest.fixture
def on_terminal(repo):
    repo.propose({"a.txt": "a"}, {"gatekeeper.toml": "".join(f"[{name}]\nenabled = false\n" for name in DETERMINISTIC)})

    def run(*args, stdout=None, **env):
        ours, theirs = pty.openpty()
        env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
        command = [sys.executable, "-m", "gatekeeper", "check", *args]
        shown = b""
        with subprocess.Popen(command, cwd=repo.root, env=env, stdout=stdout or theirs, stderr=theirs):
            os.close(theirs)
            with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):
                while chunk := screen.read(4096):
                    shown += chunk
        return shown.decode()

    return run


@pytest.mark.slow
def test_a_terminal_gets_progress_and_colour_unless_it_declines(on_terminal):
    colour = re.compile(r"\x1b\[[\d;]*m")
    usual, plain, dumb = on_terminal(), on_terminal(NO_COLOR="1"), on_terminal(TERM="dumb")
    assert ("waiting" in usual, bool(colour.search(usual))) == (True, True)
    assert ("waiting" in plain, bool(colour.search(plain))) == (True, False)
    assert "\x1b" not in dumb
    assert "verdict: pass" in dumb


def test_progress_stays_out_of_the_json(on_terminal, tmp_path):
    with (tmp_path / "report.json").open("w") as file:
        assert "waiting" in on_terminal("--format", "json", stdout=file)
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] == "pass"


def test_sarif_has_each_finding_its_rule_and_the_errors():
    (run,) = json.loads(render(REPORT, "sarif"))["runs"]
    first, second = run["results"]
    place = first["locations"][0]["physicalLocation"]
    assert (first["level"], second["level"]) == ("error", "note")
    assert (place["artifactLocation"]["uri"], place["region"]) == ("cafe/a%C3%B1o%201.py", {"startLine": 3})
    assert "finish it" in first["message"]["text"]
    assert [run["tool"]["driver"]["rules"][each["ruleIndex"]]["id"] for each in run["results"]] == [
        FOUND.rule,
        RULE_LESS.rule,
    ]
    assert run["invocations"][0]["executionSuccessful"] is False
    assert "the cause" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_off_a_terminal_only_a_rung_that_is_still_running_is_named(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_FIRST_LINE_SECONDS", 0.3)
    said = ""
    with terminal.live_ladder() as progress:
        for name in ("compile", "verifiers", "tests"):
            progress(name, None)
        progress("compile", RungResult.of("compile", ""))
        while not said:
            time.sleep(0.05)
            said = capsys.readouterr().err
    assert re.fullmatch(r"gatekeeper: waiting for tests \(\d+ s\)\n", said)
