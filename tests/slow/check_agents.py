"""The hooks and the judge's command inside the real agents, against a scripted model. Run by scripts/check-agents."""

import fcntl
import json
import re
import shlex
import socket
import struct
from pathlib import Path

import pytest
from agent_programs import AGENTS, OUR_TOOLS
from model_server import CHANGE, OTHERS_OFF
from projects import BUG, CAFE, SOURCE, TESTS
from scripted_model import DONE, OVERLOADED, ScriptedModel

from gatekeeper.agent.adapters import ADAPTERS

QUICK = {"gatekeeper.toml": "".join(f"[{name}]\nenabled = false\n" for name in ("mypy", "smoke", "proof"))}
_ROOT = '"$(git rev-parse --show-toplevel)"'
BREAK_SHARE = f"sed -i 's/guests - 1/guests - 2/' {_ROOT}/{SOURCE}"
MEND_SHARE = f"sed -i 's/guests - 2/guests - 1/' {_ROOT}/{SOURCE}"
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1  # Linux's SIOCSIFFLAGS and IFF_UP


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("the agents could reach the network from here; run scripts/check-agents", returncode=2)
    with socket.socket() as any_socket:  # loopback is down in a new namespace
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


@pytest.fixture(params=AGENTS)
def agent(request, repo, tmp_path):
    """An agent in a project on `main`, with no remote, that has committed what `init --hook` wrote."""
    repo.commit(CAFE | QUICK, "Base")
    assert repo.cli("init", "--hook", "--agent", request.param).returncode == 0
    repo.commit(message="Add Gatekeeper")
    (tmp_path / "home").mkdir()
    with ScriptedModel() as model:
        yield AGENTS[request.param](repo, tmp_path / "home", model)


def test_a_breakage_that_is_committed_on_main_is_sent_back_until_it_is_mended(agent):
    agent.ask(f"{BREAK_SHARE} && git commit -qam Work", DONE, MEND_SHARE)
    [message] = agent.model.sent_back
    assert ("test_share" in message, agent.repo.git("log", "-1", "--format=%s")) == (True, "Work")


def test_the_loop_ends_if_the_failure_stays(agent):
    agent.ask(BREAK_SHARE)
    assert len(agent.model.sent_back) == 3


def test_a_weakened_test_is_sent_back_once(agent):
    agent.ask(f"sed -i 's/== 51/is not None/' {TESTS}")
    [message] = agent.model.sent_back
    assert message.startswith("Gatekeeper: hold")


def test_the_start_is_silent_and_survives_a_resume_and_the_persons_edit_is_not_blamed_on_the_agent(agent):
    agent.repo.write(BUG)
    agent.ask()
    assert len(agent.model.conversations) == 1
    assert not re.search(r"gatekeeper hook|SessionStart", agent.model.conversations[0])
    agent.run(["sh", "-c", BREAK_SHARE])  # as if the agent had done it in a turn that was interrupted
    agent.ask(DONE, MEND_SHARE, resume=True)
    [message] = agent.model.sent_back
    assert ("test_share" in message, "test_tip" in message) == (True, False)


def test_without_gatekeeper_the_model_is_not_sent_round(agent):
    agent.has_gatekeeper = False
    printed = agent.ask(BREAK_SHARE)
    assert (len(agent.model.conversations), "not on the PATH" in agent.model.conversations[-1]) == (2, False)
    # The others show no hook's message when they are headless.
    assert agent.name != "gemini" or "Hook system message: Gatekeeper is not on the PATH" in printed


def test_the_doctor_is_right_about_a_subfolder(agent):
    agent.ask(BREAK_SHARE, DONE, MEND_SHARE, folder="tests")
    assert len(agent.model.sent_back) == (0 if "subfolder" in agent.repo.cli("doctor").stdout else 1)


def test_the_doctor_is_right_about_trust(agent):
    agent.is_trusted = False
    agent.ask(BREAK_SHARE, DONE, MEND_SHARE)
    assert len(agent.model.sent_back) == (0 if "until you trust" in agent.repo.cli("doctor").stdout else 1)


def test_the_hook_of_an_earlier_release_still_works(agent):
    adapter = ADAPTERS[agent.name]
    hooks = {adapter.stop_event: [adapter.entry(f"gatekeeper hook --agent {agent.name}", 1800)]}
    agent.repo.commit({adapter.hooks_file: json.dumps({**adapter.file_defaults, "hooks": hooks})})
    agent.ask(BREAK_SHARE, DONE, MEND_SHARE)
    assert len(agent.model.sent_back) == 1


@only("copilot")
@pytest.mark.parametrize("folder", ["", "tests"])
def test_an_agent_that_runs_claudes_hooks_too_is_answered_once(agent, folder):
    agent.repo.cli("init", "--hook", "--agent", "claude")
    agent.ask(BREAK_SHARE, folder=folder)
    assert len(agent.model.sent_back) == 3


@pytest.mark.parametrize("is_mended", [True, False])
def test_the_manuals_headless_loop_exits_with_the_verdict(agent, is_mended):
    manual = (Path(__file__).parents[2] / "docs/agent-loop.md").read_text()
    script = re.search(r"(?s)## Headless runs.*?```sh\n(.*?)```", manual)[1]
    script = re.sub(r"(?m)^agent\(\) .*", lambda _: f'agent() {{ {shlex.join(agent.command())} "$1"; }}', script)
    # The first conversation gives up after the hook has sent it back three times.
    agent.model.steps = [BREAK_SHARE, *[DONE] * 4, *([MEND_SHARE] if is_mended else [])]
    done = agent.run(["sh", "-c", script])
    verdict = re.findall(r"(?m)^verdict: (\w+)", done.stdout)[-1]
    assert (done.returncode, verdict) == ((0, "pass") if is_mended else (1, "fail"))


@pytest.mark.parametrize(("option", "reason"), [((), OVERLOADED), (("--nonsense",), "nonsense")])
def test_a_judge_that_fails_is_summed_up_by_the_cause(agent, option, reason):
    settings = f'{OTHERS_OFF}[judge]\nprovider = "command"\ncommand = {json.dumps([agent.name, *option])}\n'
    agent.repo.commit({"gatekeeper.toml": settings})
    agent.repo.write(CHANGE)
    agent.model.refuses = True
    done = agent.run([OUR_TOOLS / "gatekeeper", "check"])
    [summary] = re.findall(r"(?m)^error +judge .*", done.stdout)
    assert (done.returncode, reason in summary, "{" in summary) == (3, True, False), summary
