"""Each agent's documented contract: what it sends, and what it takes for a reply."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from variations import slow_except

from gatekeeper.agent.adapters import ADAPTERS, read_event
from gatekeeper.agent.event import Event
from gatekeeper.agent.stop import Decision

BROKEN = {"cafe/new.py": "def broken(:\n"}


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
    assert read_event(ADAPTERS[hook_of], data) == Event("/code", "talk", continued=True)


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


@pytest.mark.parametrize(
    ("source", "resumed"),
    [("startup", False), ("new", False), ("clear", False), ("resume", True), ("compact", True), ("unheard of", True)],
)
def test_only_a_known_kind_of_start_is_a_new_conversation(source, resumed):
    assert read_event(ADAPTERS["claude"], json.dumps({"source": source}).encode(), is_start=True).resumed is resumed
