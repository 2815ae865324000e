"""What `init --hook` writes, how those lines behave in a shell, and what `doctor` says of them."""

import codecs
import json
import shutil
import subprocess

import pytest

from gatekeeper.agent.adapters import ADAPTERS
from gatekeeper.agent.diagnosis import hooks_found
from gatekeeper.agent.setup import add_hooks
from gatekeeper.errors import UsageError
from gatekeeper.repo.git import Git

SHARED, PERSONAL = ".claude/settings.json", ".claude/settings.local.json"
FILES = {
    "claude": (SHARED, "SessionStart", "Stop"),
    "codex": (".codex/hooks.json", "SessionStart", "Stop"),
    "cursor": (".cursor/hooks.json", "sessionStart", "stop"),
    "gemini": (".gemini/settings.json", "SessionStart", "AfterAgent"),
    "copilot": (".github/hooks/gatekeeper.json", "sessionStart", "agentStop"),
}


def entry(agent, line, seconds=1800):
    """A hook in the form that the agent documents."""
    return {
        "claude": {"hooks": [{"type": "command", "command": line, "timeout": seconds}]},
        "codex": {"hooks": [{"type": "command", "command": line, "timeout": seconds}]},
        "cursor": {"command": line, "timeout": seconds},
        "gemini": {"hooks": [{"name": "gatekeeper", "type": "command", "command": line, "timeout": seconds * 1000}]},
        "copilot": {"type": "command", "bash": line, "timeoutSec": seconds},
    }[agent]


def settings(agent, hooks):
    return {"version": 1, "hooks": hooks} if agent in ("cursor", "copilot") else {"hooks": hooks}


def write_stop_hook(repo, agent, line, seconds=1800):
    name, _, stop = FILES[agent]
    repo.write({name: json.dumps(settings(agent, {stop: [entry(agent, line, seconds)]}))})


def add(repo, agent, project=""):
    return add_hooks(Git.find(repo.root), project, ADAPTERS[agent])


def read(repo, name):
    return json.loads((repo.root / name).read_bytes())


def lines(repo, agent, name=None):
    """The shell commands of the start's hooks, and then those of the turn's end."""
    default, *events = FILES[agent]
    hooks = [hook for event in events for each in read(repo, name or default)["hooks"][event] for hook in nested(each)]
    return [hook.get("command") or hook["bash"] for hook in hooks]


def nested(listed):
    return listed.get("hooks", [listed])


@pytest.fixture
def shell(tmp_path):
    """Runs a line. With `exits`, the PATH has a `gatekeeper` that prints its arguments and exits with that code."""

    def run(line, exits=None, **env):
        program = tmp_path / "gatekeeper"
        program.unlink(missing_ok=True)
        if exits is not None:
            program.write_text(f'#!/bin/sh\necho "$@"\nexit {exits}\n')
            program.chmod(0o755)
        return subprocess.run(["/bin/sh", "-c", line], env={"PATH": tmp_path, **env}, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("agent", ADAPTERS)
def test_both_hooks_are_installed_once_as_the_agent_lists_them(repo, shell, agent):
    assert "added" in add(repo, agent)
    assert "already" in add(repo, agent)
    name, start, stop = FILES[agent]
    at_start, at_stop = lines(repo, agent)
    assert read(repo, name) == settings(agent, {start: [entry(agent, at_start, 60)], stop: [entry(agent, at_stop)]})
    option = "" if agent == "claude" else f" --agent {agent}"
    assert [shell(line, 0).stdout for line in (at_start, at_stop)] == [f"hook --start{option}\n", f"hook{option}\n"]


@pytest.mark.parametrize("agent", ADAPTERS)
def test_a_missing_program_gives_one_warning_and_no_exit_code_that_blocks(repo, shell, agent):
    add(repo, agent)
    at_start, at_stop = map(shell, lines(repo, agent))
    if agent in ("cursor", "copilot"):
        assert (at_start.returncode, at_start.stdout, "not on the PATH" in at_start.stderr) == (1, "", True)
    else:
        assert (at_start.returncode, "not on the PATH" in json.loads(at_start.stdout)["systemMessage"]) == (0, True)
    assert (at_stop.returncode, at_stop.stdout, at_stop.stderr) == (0, "", "")
    assert [shell(line, exits=2).returncode for line in lines(repo, agent)] == [1, 1]


@pytest.mark.parametrize("agent", ADAPTERS)
def test_the_hook_of_an_earlier_release_is_updated_and_keeps_its_options(repo, shell, agent):
    write_stop_hook(repo, agent, f"gatekeeper hook --agent {agent} --up-to 'tests'", seconds=99)
    assert "updated" in add(repo, agent)
    assert "already" in add(repo, agent)
    name, _, stop = FILES[agent]
    _, at_stop = lines(repo, agent)
    assert read(repo, name)["hooks"][stop] == [entry(agent, at_stop, 99)]
    assert (shell(at_stop, 0).stdout, shell(at_stop).returncode) == (f"hook --agent {agent} --up-to tests\n", 0)


@pytest.mark.parametrize("program", ["uv run gatekeeper", '"$CLAUDE_PROJECT_DIR/.venv/bin/gatekeeper"'])
def test_the_start_finds_the_program_as_the_users_hook_does(repo, program):
    write_stop_hook(repo, "claude", f"{program} hook --affected")
    add(repo, "claude")
    assert lines(repo, "claude") == [f"{program} hook --start || exit 1", f"{program} hook --affected || exit 1"]


@pytest.mark.parametrize("line", ["make fmt; gatekeeper hook", "sh -c 'gatekeeper hook'", "gatekeeper hook # ours"])
def test_a_line_of_several_commands_is_left_alone_and_is_not_run_at_the_start(repo, shell, line):
    write_stop_hook(repo, "claude", line)
    add(repo, "claude")
    at_start, at_stop = lines(repo, "claude")
    assert (shell(at_start, 0).stdout, at_stop) == ("hook --start\n", line)


def test_what_the_file_holds_is_kept(repo):
    theirs = {"hooks": [{"type": "command", "command": "say 'fertig, schön'"}]}
    before = {"model": "x", "hooks": {"Stop": [theirs, "odd"], "SessionStart": [theirs]}}
    repo.write({SHARED: codecs.BOM_UTF8 + json.dumps(before, indent="\t").encode()})
    add(repo, "claude")
    after = read(repo, SHARED)
    assert all("gatekeeper hook" in json.dumps(listed.pop()) for listed in after["hooks"].values())
    assert after == before
    assert b'\n\t"model"' in (repo.root / SHARED).read_bytes()


def test_claudes_personal_copy_runs_only_from_a_subfolder_and_is_never_committed(repo, shell):
    repo.write({PERSONAL: '{"model": "x"}'})
    add(repo, "claude")
    repo.write({SHARED: lambda text: text.replace("hook || exit", "hook --affected || exit")})
    assert "copied" in add(repo, "claude")
    _, at_stop = lines(repo, "claude", PERSONAL)
    said = [shell(at_stop, 0, CLAUDE_PROJECT_DIR=repo.root / folder).stdout for folder in ("", "tests")]
    assert said == ["", "hook --affected\n"]
    assert read(repo, PERSONAL)["model"] == "x"
    assert repo.git("status", "--porcelain", "-uall") == f"?? {SHARED}"


def test_a_project_of_a_monorepo_gets_no_hook_that_would_check_the_others(repo):
    add(repo, "claude", "api")
    assert repo.git("status", "--porcelain", "-uall", "--ignored") == f"?? api/{SHARED}"


def test_copilots_one_file_lists_every_project_of_a_monorepo(repo, shell):
    write_stop_hook(repo, "copilot", "gatekeeper hook --agent copilot --project 'my api'")
    for project in ("my api", "web", "web", ""):
        add(repo, "copilot", project)
    said = [shell(line, 0).stdout.replace(" --agent copilot", "") for line in lines(repo, "copilot")]
    assert said == ["hook --start\n", "hook --project my api\n", "hook --project web\n", "hook\n"]


@pytest.mark.parametrize(
    "text", ["{,}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"hooks": {"SessionStart": 1}}']
)
@pytest.mark.parametrize("name", [SHARED, PERSONAL])
def test_settings_that_cannot_be_read_are_left_alone(repo, name, text):
    repo.write({name: text})
    with pytest.raises(UsageError, match=name):
        add(repo, "claude")
    assert [path.read_text() for path in (repo.root / ".claude").iterdir()] == [text]


def doctor(repo, project=""):
    return "\n".join(f"{label}: {text}" for label, text in hooks_found(Git.find(repo.root), project))


def test_the_doctor_says_when_each_agent_would_not_run_the_hook(repo, shell, monkeypatch, tmp_path):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "hook: none" in doctor(repo)
    add(repo, "claude")
    assert "not on the PATH" in doctor(repo)
    shell("true", exits=0)  # puts the program there
    assert doctor(repo) == f"claude hook: in {SHARED}"
    repo.write({PERSONAL: None})
    assert "started in a subfolder, is not up to date" in doctor(repo)

    write_stop_hook(repo, "gemini", "gatekeeper hook --agent gemini")
    assert all(said in doctor(repo) for said in ("out of date", "until you trust the folder", "even a subfolder"))
    add(repo, "gemini")
    assert "out of date" not in doctor(repo)
    repo.write({".codex/hooks.json": "{,}"})
    assert "codex hook: cannot tell: .codex/hooks.json: not valid JSON" in doctor(repo)
