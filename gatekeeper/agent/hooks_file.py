"""Reads and writes the JSON file in which an agent lists its hooks. Whatever else the file holds is kept."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatekeeper.agent import shell_lines
from gatekeeper.agent.adapters import Adapter
from gatekeeper.core.text import decode
from gatekeeper.errors import UsageError


@dataclass
class HooksFile:
    path: Path
    name: str  # for messages
    adapter: Adapter
    text: str  # as it was read
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, name: str, adapter: Adapter) -> HooksFile:
        """A missing file counts as empty. Raises UsageError if the file cannot be understood."""
        text = decode(read_or_empty(folder / name, name))
        try:
            settings = json.loads(text.strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{name}: not valid JSON: {error}; correct it, or remove its comments") from None
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        for event in (adapter.stop_event, adapter.start_event):
            if not (isinstance(hooks, dict) and isinstance(hooks.get(event, []), list)):
                raise UsageError(f'{name}: expected the shape {{"hooks": {{"{event}": [...]}}}}; correct it')
        return cls(folder / name, name, adapter, text, settings)

    def ours(self, event: str) -> list[dict[str, Any]]:
        """The event's hooks that run `gatekeeper hook`. Editing one edits the settings."""
        entries = [entry for entry in self.settings.get("hooks", {}).get(event, []) if isinstance(entry, dict)]
        nested = [hook for entry in entries if isinstance(entry.get("hooks"), list) for hook in entry["hooks"]]
        return [hook for hook in (*entries, *nested) if shell_lines.runs_hook(self.line(hook))]

    def line(self, hook: object) -> str:
        """The hook's shell command. Copilot takes it under either of two keys."""
        line = hook.get(self._key(hook)) if isinstance(hook, dict) else None
        return line if isinstance(line, str) else ""

    def set_line(self, hook: dict[str, Any], line: str) -> None:
        hook[self._key(hook)] = line

    def add(self, event: str, line: str, seconds: int) -> None:
        self.settings = {**self.adapter.file_defaults, **self.settings}
        self.settings.setdefault("hooks", {}).setdefault(event, []).append(self.adapter.entry(line, seconds))

    @property
    def is_edited(self) -> bool:
        return bool(self.settings != json.loads(self.text.strip() or "{}"))

    def save(self) -> None:
        indent = re.search(r"^[ \t]+(?=\S)", self.text, re.MULTILINE)
        written = json.dumps(self.settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(written.replace("\n", newline_of(self.text)).encode(errors="backslashreplace"))

    def _key(self, hook: dict[str, Any]) -> str:
        return self.adapter.command_key if self.adapter.command_key in hook else "command"


def read_or_empty(path: Path, name: str) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
