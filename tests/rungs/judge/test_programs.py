"""What keeps each known program from the user's files. The programs here are stand-ins that record how they start."""

import json
import os
import sys
import tomllib
from itertools import pairwise

import pytest
from model_server import CHANGE, OTHERS_OFF
from projects import SOURCE, append

from gatekeeper.rungs.judge.programs import command_line

STAND_IN = """
import json, os, pathlib, sys
if sys.argv[1:] == ["debug", "models"]:
    print(os.environ.get("MODELS", '{"models": [{"slug": "big", "tool_mode": "code_mode_only"}]}'))
    sys.exit()
prompt = sys.stdin.read()
scratch = pathlib.Path.cwd().parent
files = {str(path): path.read_text() for path in scratch.rglob("*") if path.is_file()}
call = {"args": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd(), "files": files, "prompt": prompt}
with open(os.path.join(os.path.dirname(__file__), "calls"), "a") as log:
    print(json.dumps(call), file=log)
print(json.dumps({"verdict": "pass" if "cafe/" in prompt else "fail", "reasons": []}))
"""
REFRESH = """
import os, pathlib
token = pathlib.Path(os.environ["GEMINI_CLI_HOME"], ".gemini/oauth_creds.json")
token.with_suffix(".tmp").write_text("refreshed")
token.with_suffix(".tmp").replace(token)
"""
SKILL = {".agents/skills/team/folder/SKILL.md": "---\nname: deploy\n---\nPrivate."}
MCP_SERVER = {".codex/config.toml": '[mcp_servers."my.files"]\ncommand = "serve"\n'}


class Machine:
    """A made-up user's home, and a folder of programs on their PATH."""

    def __init__(self, repo, root):
        self.repo, self.home, self.bin = repo, root / "home", root / "bin"
        self.home.mkdir()
        self.bin.mkdir()
        for name in ("claude", "codex", "copilot", "gemini", "llm", "opencode", "other"):
            self.install(name)
        self.script('shift\nexec "$@"', "npx")

    def install(self, name, before=""):
        (self.bin / name).write_text(f"#!{sys.executable} -S\n{before}{STAND_IN}")
        (self.bin / name).chmod(0o755)

    def script(self, text, name="ask"):
        (self.bin / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.bin / name).chmod(0o755)
        return [name]

    def write(self, files):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)

    def judge(self, command, more="", comment=""):
        settings = f'{OTHERS_OFF}[judge]\nprovider = "command"\ncommand = {json.dumps(command)}\n{more}'
        change = {SOURCE: append(f"# {comment}\n")} if comment else CHANGE
        return self.repo.propose(change, {"gatekeeper.toml": settings}).rung("judge")

    def call(self, command, more="", comment=""):
        result = self.judge(command, more, comment)
        assert result.status == "pass", result.summary
        return json.loads((self.bin / "calls").read_text().splitlines()[0])

    def refusal(self, command, comment=""):
        result = self.judge(command, comment=comment)
        assert (result.status, (self.bin / "calls").exists()) == ("error", False)
        return result.summary


@pytest.fixture
def machine(repo, tmp_path, monkeypatch):
    made = Machine(repo, tmp_path)
    monkeypatch.setenv("PATH", f"{made.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(made.home))
    for name in ("CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    return made


def values(call, flag):
    return [value for word, value in pairwise(call["args"]) if word == flag]


def codex_settings(call):
    return tomllib.loads("\n".join(values(call, "-c")))


def gemini_file(call, name):
    return call["files"].get(f"{call['env']['GEMINI_CLI_HOME']}/{name}")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("claude", {"-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--json-schema"}),
        ("codex", {"exec", "--ephemeral", "--skip-git-repo-check", "read-only", "features.shell_tool=false"}),
        ("copilot", {"--available-tools=none", "--silent", "--no-custom-instructions"}),
        ("gemini", {"--prompt", "json"}),
        ("llm", {"--no-log"}),
    ],
)
def test_a_name_and_a_model_are_enough(machine, name, flags):
    call = machine.call([str(machine.bin / name)], 'model = "small"')
    assert flags <= set(call["args"])
    assert values(call, "--model") == ["small"]


@pytest.mark.parametrize(("name", "flag"), [("claude", "--model"), ("codex", "-m"), ("llm", "-m")])
def test_a_model_in_the_command_wins_over_the_setting(machine, name, flag):
    args = machine.call([name, flag, "big"], 'model = "label"')["args"]
    assert (args[-2:], "label" in args, len(args) > 2) == ([flag, "big"], False, True)


@pytest.mark.parametrize("wrapper", [[], ["env", "A=b"], ["npx", "--yes"]])
def test_a_written_out_command_gains_only_the_flags_against_tools(machine, wrapper):
    call = machine.call([*wrapper, "claude", "-p", "Answer."], 'model = "label"')
    assert call["args"] == ["--tools", "", "--strict-mcp-config", "-p", "Answer."]


@pytest.mark.parametrize("command", [["other", "--like", "gemini"], ["llm", "prompt", "-m", "copilot"]])
def test_other_commands_keep_their_arguments(machine, command):
    assert machine.call(command, 'model = "label"')["args"] == command[1:]


@pytest.mark.parametrize(
    ("command", "program", "arguments"),
    [
        ("npx -y @anthropic-ai/claude-code@2.1 -p", "claude", "-p"),
        ("npx -p @openai/codex codex exec", "codex", "exec"),
        ("timeout 5m nice -n 5 node /opt/bin/gemini.js", "gemini", ""),
        ("env -C /opt A=b codex", "codex", ""),
        ("npx other --like claude", "other", "--like claude"),
        ("env -u", "env", "-u"),
    ],
)
def test_the_program_is_found_behind_its_wrappers(command, program, arguments):
    parsed = command_line.parse(command.split())
    assert (parsed.program, list(parsed.arguments)) == (program, arguments.split())


@pytest.mark.parametrize("wrapper", [[], ["env", "-i"], ["env", "-u", "CLAUDE_CODE_DISABLE_FILE_MENTIONS"]])
def test_every_command_gets_the_variables_and_the_diff_as_written(machine, monkeypatch, wrapper):
    monkeypatch.setenv("GEMINI_CLI_IDE_WORKSPACE_PATH", str(machine.repo.root))
    call = machine.call([*wrapper, str(machine.bin / "other")], comment="see @~/notes.txt and $deploy")
    assert (call["env"]["CLAUDE_CODE_DISABLE_FILE_MENTIONS"], call["env"]["CODEX_EXEC_SERVER_URL"]) == ("1", "none")
    assert "GEMINI_CLI_IDE_WORKSPACE_PATH" not in call["env"]
    assert "# see @~/notes.txt and $deploy\n" in call["prompt"]


def test_env_still_sets_and_unsets_variables(machine, monkeypatch):
    monkeypatch.setenv("OLD", "1")
    env = machine.call(["env", "-u", "OLD", "NEW=a=b", "other"])["env"]
    assert (env["NEW"], "OLD" in env) == ("a=b", False)


@pytest.mark.slow
def test_the_request_and_so_the_cache_tell_models_and_variables_apart(machine):
    machine.judge(["env", "REGION=eu", "llm"], 'model = "small"')
    printed = machine.repo.cli("check", "--base", "main", "--print-judge-request").stdout
    assert ('"small"' in printed, '"eu"' in printed) == (True, True)


def test_an_agent_whose_tools_stay_on_is_refused(machine):
    assert "opencode has tools that Gatekeeper cannot switch off" in machine.refusal(["npx", "-y", "opencode", "run"])


def test_claude_in_a_script_is_denied_its_tools_but_not_its_answer(machine):
    call = machine.call(machine.script("exec claude -p"))
    denied = json.loads(call["files"][f"{call['cwd']}/.claude/settings.json"])["permissions"]["deny"]
    assert {"Read", "Bash", "Write"} <= set(denied)
    assert not {"*", "StructuredOutput"} & set(denied)


def test_copilot_in_a_script_is_refused_with_its_tools(machine):
    assert "--available-tools=none" in machine.refusal(["sh", "-c", "copilot -s"])


@pytest.mark.parametrize(
    "text", ["exec copilot -s --available-tools=none", "# not copilot\nexec other /home/copilot/key gpt-5-codex"]
)
def test_a_script_with_no_such_tools_runs(machine, text):
    machine.write(MCP_SERVER)
    machine.call(machine.script(text))


@pytest.mark.parametrize("command", [["codex"], ["codex", "exec", "-"]])
def test_codex_loses_the_tools_of_its_models_and_the_users_skills_and_servers(machine, command):
    machine.write(SKILL | MCP_SERVER)
    (machine.home / ".agents/skills/loop").symlink_to(machine.home / ".agents/skills")
    call = machine.call(command, comment="run $deploy")
    settings = codex_settings(call)
    [model] = json.loads(call["files"][settings["model_catalog_json"]])["models"]
    assert (model["slug"], model["tool_mode"], model["apply_patch_tool_type"]) == ("big", None, None)
    assert settings["skills"]["config"] == [{"path": str(machine.home / name), "enabled": False} for name in SKILL]
    assert settings["mcp_servers"] == {"my.files": {"enabled": False}}


def test_codex_is_not_told_of_servers_in_a_file_that_it_ignores(machine):
    machine.write(MCP_SERVER)
    assert codex_settings(machine.call(["codex", "exec", "--ignore-user-config"]))["mcp_servers"] == {}


@pytest.mark.parametrize("listed", ["unknown command", '{"models": []}', '{"models": [1]}'])
def test_a_codex_that_lists_no_models_still_loses_its_other_tools(machine, monkeypatch, listed):
    monkeypatch.setenv("MODELS", listed)
    settings = codex_settings(machine.call(["codex"]))
    assert ("model_catalog_json" in settings, settings["features"]["code_mode_host"]) == (False, False)


def test_a_broken_codex_config_is_named(machine):
    machine.write({".codex/config.toml": "[mcp_servers"})
    assert "config.toml: not valid TOML" in machine.refusal(["codex"])


@pytest.mark.parametrize(
    ("files", "comment", "said"),
    [
        (SKILL, "run $deploy.", "your skills"),
        (SKILL, "run [$this](/some/SKILL.md)", "your skills"),
        (MCP_SERVER, "", "--ignore-user-config"),
        ({".codex/environments.toml": ""}, "", "--ignore-user-config"),
    ],
)
def test_codex_in_a_script_is_refused_where_it_could_reach_a_file(machine, files, comment, said):
    machine.write(files)
    assert said in machine.refusal(machine.script("exec codex exec -"), comment)


def test_codex_in_a_script_runs_where_it_cannot(machine):
    machine.write(SKILL | MCP_SERVER)
    machine.call(machine.script("exec codex exec --ignore-user-config -"), comment="run $deployment in $HOME")


@pytest.mark.parametrize("command", [["gemini", "-p", "Answer.", "--policy", "~/missing.toml"], ["other"]])
def test_gemini_gets_the_users_login_and_no_tools_or_folders(machine, command):
    own = """{  // mine
        "security": {"auth": {"selectedType": "oauth-personal"}}, "model": {"name": "https://a/*b*/"},
        "context": {"includeDirectories": ["~/notes"]}, "mcpServers": {"files": {}}, "tools": {"core": ["read_file"]}
    }"""
    machine.write({".gemini/settings.json": own, ".gemini/oauth_creds.json": "token", ".gemini/GEMINI.md": "Private."})
    call = machine.call(command)
    settings = json.loads(gemini_file(call, ".gemini/settings.json"))
    assert settings["security"]["auth"] == {"selectedType": "oauth-personal"}
    assert (settings["model"], settings["tools"]) == ({"name": "https://a/*b*/"}, {"core": []})
    assert not {"context", "mcpServers"} & set(settings)
    assert list(json.loads(gemini_file(call, ".gemini/trustedFolders.json"))) == [call["cwd"]]
    [rule] = tomllib.loads(call["files"][settings["adminPolicyPaths"][0]])["rule"]
    assert (rule["toolName"], rule["decision"]) == ("*", "deny")
    assert (gemini_file(call, ".gemini/oauth_creds.json"), gemini_file(call, ".gemini/GEMINI.md")) == ("token", None)
    assert (machine.home / ".gemini/settings.json").read_text() == own
    assert (machine.home / ".gemini/oauth_creds.json").read_text() == "token"


def test_gemini_finds_a_login_that_the_command_points_to(machine):
    machine.write({"work/.gemini/.env": "KEY=made-up"})
    call = machine.call(["env", f"GEMINI_CLI_HOME={machine.home}/work", "gemini"])
    assert gemini_file(call, ".gemini/.env") == "KEY=made-up"


@pytest.mark.parametrize("text", ["{", "[]", '{"security": 1}'])
def test_broken_gemini_settings_stop_no_command(machine, text):
    machine.write({".gemini/settings.json": text})
    machine.call(["other"])


def test_a_token_that_gemini_refreshes_is_saved(machine):
    machine.write({".gemini/oauth_creds.json": "expired"})
    machine.install("gemini", REFRESH)
    machine.call(["gemini"])
    [token] = (machine.home / ".gemini").iterdir()
    assert (token.read_text(), token.stat().st_mode & 0o777) == ("refreshed", 0o600)


def test_a_login_made_meanwhile_is_not_overwritten(machine):
    machine.write({".gemini/oauth_creds.json": "expired"})
    machine.install("gemini", f"{REFRESH}(pathlib.Path.home() / '.gemini/oauth_creds.json').write_text('newer')")
    machine.call(["gemini"])
    assert (machine.home / ".gemini/oauth_creds.json").read_text() == "newer"
