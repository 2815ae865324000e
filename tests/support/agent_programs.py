"""Starts the coding agents that scripts/check-agents installs: headless, in a new home, against a scripted model."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from projects import Repo
from scripted_model import ScriptedModel

PROGRAMS = Path(sys.prefix, "agents/node_modules/.bin")
OUR_TOOLS = Path(sys.prefix, "bin")
_KEY = "not-a-key"
_SECONDS = 300


@dataclass
class Agent:
    """A subclass writes its program's settings, and gives the arguments that come before the prompt."""

    repo: Repo
    home: Path
    model: ScriptedModel
    is_trusted: bool = True
    has_gatekeeper: bool = True

    def ask(self, *steps, folder="", resume=False):
        """Run one turn, in which the model takes these steps. Returns all that the agent printed."""
        self.model.steps = list(steps)
        done = self.run([*self.command(resume), "Do your steps."], folder)
        assert done.returncode == 0 or not self.is_trusted, done.stdout
        return done.stdout

    def command(self, resume=False):
        return [str(PROGRAMS / self.name), *self.arguments(resume)]

    def run(self, command, folder=""):
        """Nothing is inherited from our own environment, so the agent cannot find a real login."""
        path = [*([OUR_TOOLS] if self.has_gatekeeper else []), PROGRAMS, Path(shutil.which("node")).parent, os.defpath]
        env = {"PATH": os.pathsep.join(map(str, path)), "HOME": str(self.home), "LANG": "C.UTF-8", **self.set_up()}
        env |= {name: value for name, value in os.environ.items() if name.startswith(("GIT_", "PYTEST_DISABLE"))}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=self.repo.root / folder, env=env, text=True, timeout=_SECONDS, **streams)

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)


class Claude(Agent):
    name = "claude"

    def set_up(self):
        offline = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        return {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": _KEY, **offline}

    def arguments(self, resume):
        return ["--allowedTools=Bash", "--permission-mode=manual", *(["--continue"] if resume else []), "-p"]


class Codex(Agent):
    name = "codex"

    def set_up(self):
        settings = f"""
            model = "scripted"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{plugins = false, apps = false, daemon_auto_start = false, daemon_updates = false}}

            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            env_key = "SCRIPTED_KEY"
            wire_api = "responses"
        """
        self.write(".codex/config.toml", settings)
        return {"SCRIPTED_KEY": _KEY}

    def arguments(self, resume):
        sandbox = ["--sandbox=workspace-write", f"--add-dir={self.repo.root}/.git"]  # so that it can commit
        trust = ["--trust", "--dangerously-bypass-hook-trust"] if self.is_trusted else []  # in place of /hooks
        return ["exec", *sandbox, *trust, *(["resume", "--last"] if resume else [])]


class Gemini(Agent):
    name = "gemini"

    def set_up(self):
        login = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        offline = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}
        self.write(".gemini/settings.json", json.dumps(login | offline))
        trusted = {str(self.repo.root): "TRUST_FOLDER"} if self.is_trusted else {}
        self.write(".gemini/trustedFolders.json", json.dumps(trusted))
        return {"GOOGLE_GEMINI_BASE_URL": self.model.url, "GEMINI_API_KEY": _KEY, "GEMINI_MODEL": "gemini-2.5-pro"}

    def arguments(self, resume):
        return ["--approval-mode=yolo", *(["--resume=latest"] if resume else []), "-p"]


class Copilot(Agent):
    name = "copilot"

    def set_up(self):
        # It unpacks itself into the cache folder, which takes seconds and much space, so all tests share one.
        unpacked, link = PROGRAMS.parents[1] / "copilot-cache", self.home / ".cache/copilot"
        if not link.is_symlink():
            unpacked.mkdir(exist_ok=True)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(unpacked)
        provider = {"TYPE": "anthropic", "BASE_URL": self.model.url, "API_KEY": _KEY}
        env = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        env |= {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false", "COPILOT_MODEL": "claude-sonnet-4.5"}
        return env | ({"COPILOT_ALLOW_ALL": "true"} if self.is_trusted else {})

    def arguments(self, resume):
        return ["--allow-all-tools", *(["--continue"] if resume else []), "-p"]


AGENTS = {agent.name: agent for agent in (Claude, Codex, Gemini, Copilot)}
