"""A local program as the model. The programs here are stand-in scripts."""

import json
import os
import sys

import pytest
from model_server import APPROVE, CHANGE, OTHERS_OFF
from projects import BUG

from gatekeeper.core.settings import IN_JUDGE_VARIABLE
from gatekeeper.errors import UsageError
from gatekeeper.repo import settings_file
from gatekeeper.rungs.judge import complaints
from gatekeeper.rungs.judge.envelopes import unwrap

ANSWERS = """
import json, os, sys
prompt = sys.stdin.read()
with open(__file__ + ".log", "a") as log:
    print(json.dumps({"files": os.listdir(), "args": sys.argv[1:], "env": dict(os.environ)}), file=log)
print(json.dumps({"verdict": "pass" if "cafe/" in prompt else "fail", "reasons": []}))
"""
PASS = json.dumps(APPROVE)


def settings(command, more=""):
    return {"gatekeeper.toml": f'{OTHERS_OFF}[judge]\nprovider = "command"\ncommand = {json.dumps(command)}\n{more}'}


@pytest.fixture
def program(tmp_path):
    def write(code=ANSWERS):
        (path := tmp_path / "model").write_text(f"#!{sys.executable} -S\n{code}")
        path.chmod(0o755)
        return str(path)

    return write


def test_a_command_needs_no_key_and_starts_in_an_empty_folder(repo, program, tmp_path):
    result = repo.propose(CHANGE, settings([program(), "--schema", "{schema}"])).rung("judge")
    assert (result.status, result.summary) == ("pass", "model approved (2 requests)")
    call = json.loads((tmp_path / "model.log").read_text().splitlines()[0])
    assert (call["files"], call["env"][IN_JUDGE_VARIABLE]) == ([], "1")
    assert json.loads(call["args"][1])["required"] == ["verdict", "reasons"]


def test_a_null_character_does_not_end_the_prompt(repo, program):
    as_in_c = ANSWERS.replace("stdin.read()", "stdin.read().partition(chr(0))[0]")
    assert repo.propose(CHANGE, settings([program(as_in_c)])).rung("judge", task="Round\0 up").status == "pass"


def test_the_command_cannot_set_off_our_hook(repo):
    done = repo.propose(BUG).cli("hook", "--base", "main", input="{}", env={**os.environ, IN_JUDGE_VARIABLE: "1"})
    assert (done.returncode, done.stdout.strip()) == (0, "{}")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise SystemExit('Not logged in. Run /login')", "exited with 1: Not logged in. Run /login"),
        ("""print('{"type": "result", "is_error": true, "result": "Credit is too low"}')""", "Credit is too low"),
        (
            """raise SystemExit('at run()\\n{\\n"error": {\\n"message": "No quota",\\n"code": 429\\n}\\n}')""",
            "1: No quota",
        ),
        ("raise SystemExit('warning: ' + 'long ' * 99 + '\\nERROR: No quota')", "1: ERROR: No quota"),
        ("import sys; sys.exit(sys.stdin.read() + 'No quota')", "exited with 1: No quota"),
        ("", "printed no answer"),
        ("print('Looks good to me!')", "malformed"),
        ("import time; time.sleep(60)", "ran out of time"),
    ],
)
def test_a_failure_is_an_error_that_quotes_the_command(repo, program, code, said):
    result = repo.propose(CHANGE, settings([program(code)], "timeout = 1" * ("sleep" in code))).rung("judge")
    assert (result.status, said in result.summary) == ("error", True)


REFUSAL = json.dumps({"error": {"message": "No quota", "code": 429}})


@pytest.mark.parametrize(
    ("stdout", "stderr", "reason"),
    [
        (json.dumps({"type": "turn.failed", "error": {"message": REFUSAL}}), "WARNING: no sandbox", "No quota"),
        ("", "Warning: no colours\n" + json.dumps({"error": {"message": REFUSAL, "code": 400}}, indent=2), "No quota"),
        ("", f"ERROR: {REFUSAL}\ntokens used\n0\nbye", "ERROR: No quota"),
        ("", "error: no such option\n\nUsage: model [OPTIONS]\n\nTry '--help'.", "error: no such option"),
        ("", "Unknown argument: x\nUsage: model\n  -h  Show help", "Unknown argument: x"),
        ("", "Traceback:\n  File 'a.py'\nKeyError: 'key'\nbye", "KeyError: 'key'"),
        ("", "\x1b[31mError:\x1b[0m No quota\n    at run (a.js:1)\n  status: 429\n}", "Error: No quota"),
        ("Not logged in", "(node:7) DeprecationWarning: punycode\nnpm warn old\n  more", "Not logged in"),
        ("", "No quota\n    at run (a.js:1)\nWARNING: error: no log\n- try this\n- or this", "No quota"),
        ("", "Warning: no colours", ""),
    ],
)
def test_the_reason_for_a_failure_is_found_among_the_noise(stdout, stderr, reason):
    assert (complaints.stated_error(stdout, stderr) or complaints.last_words(stdout, stderr)) == reason


@pytest.mark.parametrize(
    "command", [["model"], ["./tools/model"], ["{root}/tools/model"], ["sh", "{root}/tools/model"]]
)
def test_the_command_is_never_a_file_of_the_change(repo, monkeypatch, tmp_path, command):
    monkeypatch.setenv("PATH", f"{repo.root}/tools:tools:{os.environ['PATH']}")
    monkeypatch.chdir(repo.root)
    planted = {"tools/model": f"#!/bin/sh\ntouch {tmp_path}/ran\necho '{PASS}'\n"}
    result = repo.propose(planted, settings([word.format(root=repo.root) for word in command])).rung("judge")
    assert (result.status, "the repository" in result.summary) == ("error", True)
    assert not (tmp_path / "ran").exists()


def test_the_change_cannot_choose_the_command(repo, program, tmp_path):
    repo.propose({**CHANGE, **settings(["touch", f"{tmp_path}/ran"])}, settings([program()])).check()
    assert [(tmp_path / name).exists() for name in ("model.log", "ran")] == [True, False]


@pytest.mark.parametrize(
    ("output", "tokens"),
    [
        (PASS, 0),
        (f"Here it is:\n```json\n{json.dumps(APPROVE, indent=2)}\n```\n", 0),
        (json.dumps({"type": "result", "structured_output": APPROVE, "usage": {"input_tokens": 7}}), 7),
        (json.dumps([{"type": "system"}, {"type": "result", "result": f"```json\n{PASS}\n```"}]), 0),
        (json.dumps({"response": PASS, "stats": {"models": {"m": {"tokens": {"prompt": 7}}}}}, indent=2), 7),
        (
            json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": PASS}})
            + '\n{"type": "turn.completed", "usage": {"input_tokens": 7}}',
            7,
        ),
    ],
    ids=["bare", "in prose", "claude", "claude verbose", "gemini", "codex"],
)
def test_the_answer_is_taken_out_of_its_envelope(output, tokens):
    reply, failure = unwrap(output)
    assert (json.loads(reply.text), reply.tokens_in, failure) == (APPROVE, tokens, "")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('provider = "command"', "must list a program"),
        ('provider = "command"\ncommand = "llm -m x"', "judge.command"),
        ('provider = "openai"\nmodel = "m"\ncommand = ["llm"]', "needs provider"),
        ("probes = 5", "'judge.provider' is missing"),
        ('provider = "command"\ncommand = ["llm"]\nprobes = -1', "from 0 to 100"),
    ],
)
def test_bad_settings_name_the_key(table, said):
    with pytest.raises(UsageError, match=said):
        settings_file.parse(f"[judge]\n{table}".encode(), "gatekeeper.toml")
