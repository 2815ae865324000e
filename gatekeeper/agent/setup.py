"""Adds the Stop hook and the notes for agents, for `gatekeeper init`. Each file keeps what it already holds."""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path

from gatekeeper.core.text import decode
from gatekeeper.errors import UsageError

SETTINGS = ".claude/settings.json"
NOTES = "AGENTS.md"
_HOOK = {"type": "command", "command": "gatekeeper hook", "timeout": 1800}
_RUNS_HOOK = re.compile(r"""\bgatekeeper["']?\s+hook\b""")
_MARK = "<!-- gatekeeper -->"
_NOTES = f"""\
{_MARK}
## Before you finish

- Run `gatekeeper check`, and fix what it reports until it passes. `gatekeeper explain RULE` explains a finding.
- Fix the code, not the check: do not weaken, skip or delete a test, a lint rule or a CI step to get a pass.
- Every new test must be able to fail, and every new verifier needs a committed bad case that it rejects.
- If your task has a line `Verifier: NAME`, add `--require NAME`: the change must meet that verifier.
- A `hold` is for a person to decide. If you meant that change, stop and say why; if not, undo it.
"""


def add_stop_hook(root: Path) -> str:
    """Make `gatekeeper hook` a Claude Code Stop hook of the project at `root`."""
    path = root / SETTINGS
    text = decode(_read(path, SETTINGS))
    try:
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{SETTINGS}: not valid JSON: {error}; correct it and run this again") from None
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    stop = hooks.setdefault("Stop", []) if isinstance(hooks, dict) else None
    if not isinstance(stop, list):
        raise UsageError(
            f'{SETTINGS}: expected the shape {{"hooks": {{"Stop": [...]}}}}; correct it and run this again'
        )
    if _RUNS_HOOK.search(json.dumps(stop).replace("\\", "")):
        return f"{SETTINGS} already has the Stop hook"
    stop.append({"hooks": [_HOOK]})
    indent = re.search(r"^[ \t]+(?=\S)", text, re.MULTILINE)
    written = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(written.replace("\n", _newline(text)).encode(errors="backslashreplace"))
    return f"added the Stop hook to {SETTINGS}"


def add_agents_notes(root: Path) -> str:
    """Tell agents about the gate, at the end of AGENTS.md."""
    path = root / NOTES
    data = _read(path, NOTES)
    text = decode(data)
    if _MARK in text:
        return f"{NOTES} already has the notes on Gatekeeper"
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "ascii")
    with path.open("ab") as file:
        file.write((gap + _NOTES).replace("\n", _newline(text)).encode(encoding))
    return f"added notes on Gatekeeper to {NOTES}"


def _read(path: Path, name: str) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
