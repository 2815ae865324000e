"""One adapter for each coding agent: how its end-of-turn event reads, how to reply, and where its hooks are listed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

from gatekeeper.agent.stop import Decision, Stop
from gatekeeper.core.schema import SchemaError, build
from gatekeeper.core.text import decode
from gatekeeper.errors import UsageError

MOST_INPUT = 16 * 2**20
_TIMEOUT_SECONDS = 1800


class Adapter:
    """What most agents do. A subclass says where its agent differs."""

    name: ClassVar[str]
    hooks_file: ClassVar[str]
    event: ClassVar[str] = "Stop"
    file_defaults: ClassVar[Mapping[str, object]] = MappingProxyType({})
    read_from_repository_root: ClassVar[bool] = False  # otherwise from the folder that the agent works in
    also_runs_claudes_hooks: ClassVar[bool] = False
    can_tell_the_person: ClassVar[bool] = True
    silence: ClassVar[str] = "{}"
    last_step: ClassVar[str] = ""  # what the user must still do before the agent runs the hook

    def entry(self, command: str) -> dict[str, Any]:
        """What runs `command`, in the event's list of hooks."""
        return {"hooks": [{"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}]}

    def read(self, event: Any) -> Stop:
        given = build(_CommonEvent, event, strict=False)
        return Stop(given.cwd, given.session_id or given.sessionId, given.stop_hook_active)

    def reply(self, decision: Decision) -> str:
        if decision.send_back:
            return json.dumps(self.send_back(decision.message))
        is_shown = decision.message and self.can_tell_the_person
        return json.dumps({"systemMessage": decision.message}) if is_shown else self.silence

    def send_back(self, message: str) -> dict[str, str]:
        return {"decision": "block", "reason": message}


@dataclass(frozen=True)
class _CommonEvent:
    cwd: str = "."
    session_id: str = ""
    sessionId: str = ""
    stop_hook_active: bool = False


@dataclass(frozen=True)
class _CursorEvent:
    conversation_id: str = ""
    workspace_roots: tuple[str, ...] = ()
    status: str = "completed"
    loop_count: int = 0


class Claude(Adapter):
    name, hooks_file = "claude", ".claude/settings.json"
    silence = ""

    def read(self, event: Any) -> Stop:
        """Cursor runs this hook too, and gives it Cursor's own event."""
        is_cursors = isinstance(event, dict) and {"conversation_id", "workspace_roots"} & event.keys()
        return Cursor().read(event) if is_cursors else super().read(event)


class Codex(Adapter):
    name, hooks_file = "codex", ".codex/hooks.json"
    last_step = "In Codex, run /hooks and trust the new hook."


class Gemini(Adapter):
    name, hooks_file, event = "gemini", ".gemini/settings.json", "AfterAgent"
    last_step = "In Gemini CLI, trust this folder, or its hooks do not run."

    def entry(self, command: str) -> dict[str, Any]:
        milliseconds = _TIMEOUT_SECONDS * 1000
        return {"hooks": [{"name": "gatekeeper", "type": "command", "command": command, "timeout": milliseconds}]}


class Cursor(Adapter):
    name, hooks_file, event = "cursor", ".cursor/hooks.json", "stop"
    file_defaults = MappingProxyType({"version": 1})
    also_runs_claudes_hooks = True
    can_tell_the_person = False

    def entry(self, command: str) -> dict[str, Any]:
        return {"command": command, "timeout": _TIMEOUT_SECONDS}

    def read(self, event: Any) -> Stop:
        given = build(_CursorEvent, event, strict=False)
        # A workspace can have several roots. A project's hook is started in its own.
        own = [root for root in given.workspace_roots if Path.cwd().is_relative_to(Path(root).resolve())]
        folder = next(iter([*own, *given.workspace_roots]), ".")
        return Stop(folder, given.conversation_id, given.loop_count > 0, aborted=given.status != "completed")

    def send_back(self, message: str) -> dict[str, str]:
        return {"followup_message": message}


class Copilot(Adapter):
    name, hooks_file, event = "copilot", ".github/hooks/gatekeeper.json", "agentStop"
    last_step = "For Copilot's cloud agent, install Gatekeeper in .github/workflows/copilot-setup-steps.yml."
    file_defaults = MappingProxyType({"version": 1})
    read_from_repository_root = True
    also_runs_claudes_hooks = True
    can_tell_the_person = False

    def entry(self, command: str) -> dict[str, Any]:
        return {"type": "command", "bash": command, "timeoutSec": _TIMEOUT_SECONDS}


ADAPTERS = {adapter.name: adapter for adapter in (Claude(), Codex(), Cursor(), Gemini(), Copilot())}


def read_event(adapter: Adapter, data: bytes) -> Stop:
    if len(data) > MOST_INPUT:
        raise UsageError(f"the hook's input is over {MOST_INPUT // 2**20} MB; pass it a {adapter.event} event")
    try:
        return adapter.read(json.loads(decode(data).strip() or "{}"))
    except (SchemaError, ValueError, RecursionError) as error:
        raise UsageError(f"standard input is not a {adapter.event} event in JSON: {error}") from None
