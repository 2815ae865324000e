"""One adapter for each coding agent: how its events read, how to reply, and where its hooks are listed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

from gatekeeper.agent.event import Event
from gatekeeper.agent.stop import Decision
from gatekeeper.core.schema import SchemaError, build
from gatekeeper.core.text import decode
from gatekeeper.errors import UsageError

MOST_INPUT = 16 * 2**20
# The `source` of a start event, if the agent has done nothing yet. Any other value may follow the agent's own edits.
_NEW_CONVERSATION = ("", "startup", "new", "clear")


class Adapter:
    """What most agents do. A subclass says where its agent differs."""

    name: ClassVar[str]
    hooks_file: ClassVar[str]
    start_event: ClassVar[str] = "SessionStart"
    stop_event: ClassVar[str] = "Stop"
    command_key: ClassVar[str] = "command"
    # A file at the repository's root that is read from any subfolder, but is not meant to be committed.
    personal_hooks_file: ClassVar[str] = ""
    file_defaults: ClassVar[Mapping[str, object]] = MappingProxyType({})
    read_from_repository_root: ClassVar[bool] = False  # otherwise from the folder that the agent works in
    also_runs_claudes_hooks: ClassVar[bool] = False
    can_tell_the_person: ClassVar[bool] = True
    silence: ClassVar[str] = "{}"
    last_step: ClassVar[str] = ""  # what the user must still do before the agent runs the hook
    skips_hooks: ClassVar[str] = ""  # when it does not run them, other than in a subfolder
    finds_hooks_from_subfolder: ClassVar[bool] = True

    def entry(self, command: str, seconds: int) -> dict[str, Any]:
        """What runs `command`, in the event's list of hooks."""
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}

    def read(self, event: Any) -> Event:
        given = build(_CommonEvent, event, strict=False)
        resumed = given.source not in _NEW_CONVERSATION
        return Event(given.cwd, given.session_id or given.sessionId, given.stop_hook_active, resumed=resumed)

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
    source: str = ""


@dataclass(frozen=True)
class _CursorEvent:
    conversation_id: str = ""
    workspace_roots: tuple[str, ...] = ()
    status: str = "completed"
    loop_count: int = 0


class Claude(Adapter):
    name, hooks_file = "claude", ".claude/settings.json"
    personal_hooks_file = ".claude/settings.local.json"
    finds_hooks_from_subfolder = False
    silence = ""

    def read(self, event: Any) -> Event:
        """Cursor runs this hook too, and gives it Cursor's own event."""
        is_cursors = isinstance(event, dict) and {"conversation_id", "workspace_roots"} & event.keys()
        return Cursor().read(event) if is_cursors else super().read(event)


class Codex(Adapter):
    name, hooks_file = "codex", ".codex/hooks.json"
    last_step = "In Codex, run /hooks and trust the two new hooks."
    skips_hooks = "until you trust the folder, and then each hook under /hooks; an edited hook needs new trust"


class Gemini(Adapter):
    name, hooks_file = "gemini", ".gemini/settings.json"
    stop_event = "AfterAgent"
    finds_hooks_from_subfolder = False
    skips_hooks = "until you trust the folder"
    last_step = "In Gemini CLI, trust this folder, or its hooks do not run."

    def entry(self, command: str, seconds: int) -> dict[str, Any]:
        milliseconds = seconds * 1000
        return {"hooks": [{"name": "gatekeeper", "type": "command", "command": command, "timeout": milliseconds}]}


class Cursor(Adapter):
    name, hooks_file = "cursor", ".cursor/hooks.json"
    start_event, stop_event = "sessionStart", "stop"
    file_defaults = MappingProxyType({"version": 1})
    also_runs_claudes_hooks = True
    can_tell_the_person = False

    def entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"command": command, "timeout": seconds}

    def read(self, event: Any) -> Event:
        given = build(_CursorEvent, event, strict=False)
        # A workspace can have several roots. A project's hook is started in its own.
        own = [root for root in given.workspace_roots if Path.cwd().is_relative_to(Path(root).resolve())]
        folder = next(iter([*own, *given.workspace_roots]), ".")
        return Event(folder, given.conversation_id, given.loop_count > 0, aborted=given.status != "completed")

    def send_back(self, message: str) -> dict[str, str]:
        return {"followup_message": message}


class Copilot(Adapter):
    name, hooks_file = "copilot", ".github/hooks/gatekeeper.json"
    start_event, stop_event = "sessionStart", "agentStop"
    command_key = "bash"
    skips_hooks = "until you trust the folder"
    last_step = (
        "In Copilot CLI, trust this folder. "
        "For the cloud agent, install Gatekeeper in .github/workflows/copilot-setup-steps.yml."
    )
    file_defaults = MappingProxyType({"version": 1})
    read_from_repository_root = True
    also_runs_claudes_hooks = True
    can_tell_the_person = False

    def entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"type": "command", "bash": command, "timeoutSec": seconds}


ADAPTERS = {adapter.name: adapter for adapter in (Claude(), Codex(), Cursor(), Gemini(), Copilot())}


def read_event(adapter: Adapter, data: bytes, is_start: bool = False) -> Event:
    name = adapter.start_event if is_start else adapter.stop_event
    if len(data) > MOST_INPUT:
        raise UsageError(f"the hook's input is over {MOST_INPUT // 2**20} MB; pass it a {name} event")
    try:
        return adapter.read(json.loads(decode(data).strip() or "{}"))
    except (SchemaError, ValueError, RecursionError) as error:
        raise UsageError(f"standard input is not a {name} event in JSON: {error}") from None
