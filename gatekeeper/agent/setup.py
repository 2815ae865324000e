"""Adds the end-of-turn hook and the notes for agents, for `gatekeeper init`. Each file keeps what it already holds."""

from __future__ import annotations

import codecs
import json
import re
import shlex
from pathlib import Path

from gatekeeper.agent.adapters import Adapter, Claude
from gatekeeper.core.text import decode
from gatekeeper.errors import UsageError

NOTES = "AGENTS.md"
_RUNS_HOOK = re.compile(r"""\bgatekeeper["']?\s+hook\b""")
_MARK = "<!-- gatekeeper -->"
_NOTES = f"""\
{_MARK}
## Before you finish

- Run `gatekeeper check`, and fix what it reports until it passes. `gatekeeper explain RULE` explains a finding.
- Fix the code, not the check: do not weaken, skip or delete a test, a lint rule or a CI step to get a pass.
- To see what your change does to an input, write a pytest test of the old behaviour and run `gatekeeper compare FILE`.
- Every new test must be able to fail, and every new verifier needs a committed bad case that it rejects.
- If your task has a line `Verifier: NAME`, add `--require NAME`: the change must meet that verifier.
- A `hold` is for a person to decide. If you meant that change, stop and say why; if not, undo it.
"""


def add_stop_hook(root: Path, project: str, adapter: Adapter) -> str:
    """Make `gatekeeper hook` the agent's end-of-turn hook, for one project of the repository at `root`."""
    name, event = adapter.hooks_file, adapter.event
    words = ["gatekeeper", "hook", *(() if isinstance(adapter, Claude) else ("--agent", adapter.name))]
    is_shared = adapter.read_from_repository_root and project  # one file then lists the hooks of all projects
    entry = adapter.entry(shlex.join([*words, "--project", project] if is_shared else words))
    path = root / ("" if is_shared else project) / name
    text = decode(_read(path, name))
    try:
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        by_hand = f"correct it and run this again, or add {json.dumps(entry)} to hooks.{event} yourself"
        raise UsageError(f"{name}: not valid JSON: {error}; {by_hand}") from None
    if isinstance(settings, dict):
        settings = {**adapter.file_defaults, **settings}
    hooks = settings.setdefault("hooks", {}) if isinstance(settings, dict) else None
    listed = hooks.setdefault(event, []) if isinstance(hooks, dict) else None
    if not isinstance(listed, list):
        shape = f'{{"hooks": {{"{event}": [...]}}}}'
        raise UsageError(f"{name}: expected the shape {shape}; correct it and run this again")
    if entry in listed or (not is_shared and _RUNS_HOOK.search(json.dumps(listed).replace("\\", ""))):
        return f"{name} already has the {event} hook"
    listed.append(entry)
    indent = re.search(r"^[ \t]+(?=\S)", text, re.MULTILINE)
    written = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(written.replace("\n", _newline(text)).encode(errors="backslashreplace"))
    return f"added the {event} hook to {name}"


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
