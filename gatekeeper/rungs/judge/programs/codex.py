"""Takes Codex's tools away. It has no one switch for that: features, models and MCP servers each bring their own.

The user's `config.toml` stays in force, since it says where the login is kept and which server gets the prompt.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gatekeeper.core.text import parse_toml
from gatekeeper.errors import UsageError
from gatekeeper.rungs.judge.model import NoAnswer

EXEC = ("exec", "e")
VARIABLES = {"CODEX_EXEC_SERVER_URL": "none"}  # leaves its shell and file tools no machine to act on

_FEATURES = (
    *("shell_tool", "view_image", "image_generation", "browser_use", "computer_use", "sleep_tool", "goals"),
    *("code_mode", "code_mode_only", "code_mode_host", "multi_agent_v2", "request_permissions_tool"),
    *("apps", "plugins", "tool_suggest", "memories", "hooks"),
)
NO_TOOLS = (
    *(f"features.{name}=false" for name in _FEATURES),
    "agents.enabled=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    'web_search="disabled"',
    "skills.include_instructions=false",
    "notify=[]",
)

LIST_MODELS = ("debug", "models")
_MODEL_WITHOUT_TOOLS: Mapping[str, object] = {
    "tool_mode": None,
    "shell_type": "disabled",
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}
_IGNORE_CONFIG = "--ignore-user-config"
_SKILL_LINK = re.compile(r"\[\$[^\]]*\]\s*\(")  # [$any-name](path) picks a skill by its path
_SKILL_NAME = re.compile(r"""(?m)^name:\s*["']?([\w:-]+)""")


def with_settings(arguments: Sequence[str], settings: Sequence[str]) -> list[str]:
    after_exec = 1 + next(position for position, word in enumerate(arguments) if word in EXEC)
    flags = [word for setting in settings for word in ("-c", setting)]
    return [*arguments[:after_exec], *flags, *arguments[after_exec:]]


def catalog_settings(listed_models: bytes, folder: Path) -> list[str]:
    """Give Codex its own catalog of models back, less the tools that each model asks for."""
    try:
        models = [{**model, **_MODEL_WITHOUT_TOOLS} for model in json.loads(listed_models)["models"]]
    except (ValueError, LookupError, TypeError):
        return []  # the tools that are then offered have no machine to act on, and no JavaScript host
    catalog = folder / "codex-models.json"
    catalog.write_text(json.dumps({"models": models}))
    return [f"model_catalog_json={_quoted(catalog)}"] if models else []


def user_settings(arguments: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Switch off the user's skills, which `$name` in the prompt would attach, and their MCP servers."""
    skills = ",".join(f"{{path={_quoted(path)},enabled=false}}" for path in _skills(env))
    servers = () if _IGNORE_CONFIG in arguments else _mcp_servers(env)
    disabled_servers = ",".join(f"{_quoted(name)}={{enabled=false}}" for name in servers)
    return [f"skills.config=[{skills}]", f"mcp_servers={{{disabled_servers}}}"]


def check_script(script: str, prompt: str, env: Mapping[str, str]) -> None:
    """Raise NoAnswer if a Codex that gets none of our flags could reach a file of the user's."""
    advice = 'set [judge] command = ["codex"], which switches them off'
    if _IGNORE_CONFIG not in script and (_mcp_servers(env) or os.path.exists(_home(env) / "environments.toml")):
        raise NoAnswer(
            "[judge] command starts Codex through a script, with your MCP servers or environments, which can read "
            f"your files; add {_IGNORE_CONFIG} to the script, or {advice}"
        )
    for skill in _skills(env):
        if _SKILL_LINK.search(prompt) or any(_is_mentioned(name, prompt) for name in _names(skill)):
            raise NoAnswer(
                "[judge] command starts Codex through a script, and a `$name` in the change would make it send one "
                f"of your skills to the model; {advice}"
            )


def _user_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or os.path.expanduser("~"))


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or _user_home(env) / ".codex")


def _mcp_servers(env: Mapping[str, str]) -> list[str]:
    config = _home(env) / "config.toml"
    try:
        servers = parse_toml(config.read_bytes(), str(config)).get("mcp_servers")
    except OSError:
        return []
    except UsageError as error:
        raise NoAnswer(f"cannot switch off Codex's MCP servers: {error}") from None
    return list(servers) if isinstance(servers, dict) else []


def _skills(env: Mapping[str, str]) -> Iterator[Path]:
    visited: set[str] = set()
    for root in (_home(env) / "skills", _user_home(env) / ".agents/skills", "/etc/codex/skills"):
        for folder, subfolders, files in os.walk(root, followlinks=True):
            if os.path.realpath(folder) in visited:  # links may form a loop
                subfolders.clear()
            elif "SKILL.md" in files:
                yield Path(os.path.realpath(os.path.join(folder, "SKILL.md")))
            visited.add(os.path.realpath(folder))


def _names(skill: Path) -> list[str]:
    """What a prompt can call it: its folder's name, and the name that its file gives."""
    try:
        return [skill.parent.name, *_SKILL_NAME.findall(skill.read_text(errors="replace"))[:1]]
    except OSError:
        return []


def _is_mentioned(name: str, prompt: str) -> bool:
    return re.search(rf"\${re.escape(name)}(?![A-Za-z0-9_-])", prompt, re.IGNORECASE) is not None


def _quoted(text: str | Path) -> str:
    """A TOML string."""
    return json.dumps(str(text), ensure_ascii=False)
