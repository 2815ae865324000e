"""Each agent's documented contract: where its hooks are listed, what it sends, and what it takes for a reply."""

import codecs
import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from variations import slow_except

from gatekeeper.agent.adapters import ADAPTERS, read_event
from gatekeeper.agent.setup import add_stop_hook
from gatekeeper.agent.stop import Decision, Stop
from gatekeeper.errors import UsageError

BROKEN = {"cafe/new.py": "def broken(:\n"}
INSTALLED = {
    "claude": (
        ".claude/settings.json",
        {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "gatekeeper hook", "timeout": 1800}]}]}},
    ),
    "codex": (
        ".codex/hooks.json",
        {
            "hooks": {
                "Stop": [{"hooks": [{"type": "command", "command": "gatekeeper hook --agent codex", "timeout": 1800}]}]
            }
        },
    ),
    "cursor": (
        ".cursor/hooks.json",
        {"version": 1, "hooks": {"stop": [{"command": "gatekeeper hook --agent cursor", "timeout": 1800}]}},
    ),
    "gemini": (
        ".gemini/settings.json",
        {
            "hooks": {
                "AfterAgent": [
                    {
                        "hooks": [
                            {
                                "name": "gatekeeper",
                                "type": "command",
                                "command": "gatekeeper hook --agent gemini",
                                "timeout": 1_800_000,
                            }
                        ]
                    }
                ]
            }
        },
    ),
    "copilot": (
        ".github/hooks/gatekeeper.json",
        {
            "version": 1,
            "hooks": {
                "agentStop": [{"type": "command", "bash": "gatekeeper hook --agent copilot", "timeoutSec": 1800}]
            },
        },
    ),
}


def event(agent, folder, session="s", again=False):
    common = {"cwd": str(folder), "stop_hook_active": again}
    return {
        "claude": {"session_id": session, **common},
        "codex": {"session_id": session, "turn_id": "t", "last_assistant_message": None, **common},
        "gemini": {"session_id": session, "prompt": "p", "prompt_response": "r", **common},
        "copilot": {"sessionId": session, "stopReason": "end_turn", **common},
        "cursor": {
            "conversation_id": session,
            "workspace_roots": [str(folder)],
            "status": "completed",
            "loop_count": int(again),
        },
    }[agent]


def hook(repo, agent, given):
    done = repo.cli("hook", "--agent", agent, "--up-to", "compile", input=json.dumps(given), cwd="/")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "{}")


@pytest.mark.parametrize("agent", ADAPTERS)
def test_the_hook_is_installed_once_as_the_agent_lists_them(tmp_path, agent):
    assert "added" in add_stop_hook(tmp_path, "", ADAPTERS[agent])
    assert "already" in add_stop_hook(tmp_path, "", ADAPTERS[agent])
    name, expected = INSTALLED[agent]
    assert json.loads((tmp_path / name).read_text()) == expected


@pytest.mark.parametrize("agent", slow_except(["claude", "gemini"], ADAPTERS))
def test_a_failure_is_sent_back_in_the_agents_own_form(repo, agent):
    reply = hook(repo.propose(BROKEN), agent, event(agent, repo.root))
    assert "cafe/new.py" in reply.pop("followup_message" if agent == "cursor" else "reason")
    assert reply == ({} if agent == "cursor" else {"decision": "block"})


@pytest.mark.parametrize(
    ("hook_of", "sender"), [*zip(ADAPTERS, ADAPTERS, strict=True), ("claude", "cursor"), ("claude", "copilot")]
)
def test_the_folder_the_conversation_and_the_round_are_read(hook_of, sender):
    data = json.dumps(event(sender, "/code", "talk", again=True)).encode()
    assert read_event(ADAPTERS[hook_of], data) == Stop("/code", "talk", continued=True)


def test_a_pass_is_json_and_a_message_for_the_person_never_restarts_the_agent():
    assert {adapter.reply(Decision()) for name, adapter in ADAPTERS.items() if name != "claude"} == {"{}"}
    for adapter in ADAPTERS.values():
        assert json.loads(adapter.reply(Decision(message="held"))).keys() <= {"systemMessage"}


@pytest.mark.parametrize("hook_of", ["claude", "cursor"])
def test_an_aborted_turn_is_not_checked(repo, hook_of):
    assert hook(repo.propose(BROKEN), hook_of, event("cursor", repo.root) | {"status": "aborted"}) == {}


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["cursor", "copilot"])
def test_of_two_installed_hooks_one_answers_each_stop(repo, agent):
    given = event(agent, repo.propose(BROKEN).root)
    with ThreadPoolExecutor() as pool:
        assert sorted(map(bool, pool.map(lambda name: hook(repo, name, given), ("claude", agent)))) == [False, True]
    assert [bool(hook(repo, name, given)) for name in (agent, "claude")] == [True, False]


def test_what_the_file_holds_is_kept(tmp_path):
    path = tmp_path / ".claude/settings.json"
    path.parent.mkdir()
    theirs = {"hooks": [{"type": "command", "command": "say 'fertig, schön'"}]}
    path.write_bytes(codecs.BOM_UTF8 + json.dumps({"model": "x", "hooks": {"Stop": [theirs]}}, indent="\t").encode())
    add_stop_hook(tmp_path, "", ADAPTERS["claude"])
    [ours] = INSTALLED["claude"][1]["hooks"]["Stop"]
    assert json.loads(path.read_bytes()) == {"model": "x", "hooks": {"Stop": [theirs, ours]}}
    assert b'\n\t"model"' in path.read_bytes()


def test_copilots_one_file_lists_every_project_of_a_monorepo(tmp_path):
    for project in ("my api", "web", "web"):
        add_stop_hook(tmp_path, project, ADAPTERS["copilot"])
    hooks = json.loads((tmp_path / ".github/hooks/gatekeeper.json").read_text())["hooks"]["agentStop"]
    assert [shlex.split(entry["bash"])[-2:] for entry in hooks] == [["--project", "my api"], ["--project", "web"]]


@pytest.mark.parametrize("text", ["{,}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_settings_that_cannot_be_read_are_left_alone(tmp_path, text):
    path = tmp_path / ".claude/settings.json"
    path.parent.mkdir()
    path.write_text(text)
    with pytest.raises(UsageError, match=r"settings\.json"):
        add_stop_hook(tmp_path, "", ADAPTERS["claude"])
    assert path.read_text() == text
