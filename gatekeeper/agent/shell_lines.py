"""The shell commands that an agent's settings list as our hooks."""

from __future__ import annotations

import json
import re
import shlex

from gatekeeper.agent.adapters import Adapter, Claude

PROGRAM = "gatekeeper"
_RUNS_HOOK = re.compile(r"""(\bgatekeeper["']?\s+hook\b)""")
_SHELL_OPERATOR = re.compile(r"[;&|<>()`#\n]")
_IF_MISSING = f"command -v {PROGRAM} >/dev/null ||"
_NOT_INSTALLED = "Gatekeeper is not on the PATH, so nothing in this conversation is checked. Install it, then restart."
_QUIET_IF_MISSING = f"{_IF_MISSING} exit 0; "
# Agents take other exit codes, such as a shell's 127, for "block", and would send the model round for ever.
_NEVER_BLOCK = " || exit 1"
# Where Claude Code was started in a folder with settings of its own, those list the hook already, or mean not to.
_ONLY_IN_SUBFOLDER = '[ -f "${CLAUDE_PROJECT_DIR:-.}/.claude/settings.json" ] && exit 0; '


def runs_hook(line: str) -> bool:
    return _RUNS_HOOK.search(line) is not None


def call(adapter: Adapter, project: str = "") -> str:
    """The plain command for the end of a turn."""
    return shlex.join([PROGRAM, "hook", *_agent_option(adapter), *(("--project", project) if project else ())])


def project_in(line: str) -> str:
    """The value of `--project`, or ""."""
    found = re.search(r"""--project[= ]+('[^']*'|"[^"]*"|[^\s;]+)""", line)
    return found[1].strip("'\"").rstrip("/") if found else ""


def needs_program_on_path(line: str) -> bool:
    """Whether the line starts `gatekeeper` by its name alone, and not by a path or through a program such as uv."""
    return (_single_command(line) or "").startswith(f"{PROGRAM} ")


def at_stop(line: str) -> str:
    """Return the end-of-turn command with its guards. One that is more than a single command stays as it is."""
    plain = _single_command(line)
    if plain is None:
        return line
    # The start has warned of a missing program, so the end of each turn does not.
    return (_QUIET_IF_MISSING if needs_program_on_path(plain) else "") + plain + _NEVER_BLOCK


def at_start(adapter: Adapter, stop_line: str) -> str:
    """Return the command for a conversation's start. It finds the program as `stop_line` does, say with `uv run`."""
    options = " ".join(["--start", *_agent_option(adapter)]) + _NEVER_BLOCK
    plain = _single_command(stop_line)
    if plain is None:  # the user's own line may well find the program, so there is no ground for a warning
        return f"{_QUIET_IF_MISSING}{PROGRAM} hook {options}"
    if needs_program_on_path(plain):
        return f"{_IF_MISSING} {{ {_warning(adapter)}; }}; {PROGRAM} hook {options}"
    up_to_hook = "".join(_RUNS_HOOK.split(plain)[:2])
    return f"{up_to_hook} {options}"


def from_subfolder(line: str) -> str:
    """Return the command for Claude Code's personal settings, which it reads wherever it was started."""
    return _ONLY_IN_SUBFOLDER + line


def is_from_subfolder(line: str) -> bool:
    return line.startswith(_ONLY_IN_SUBFOLDER)


def _warning(adapter: Adapter) -> str:
    if adapter.can_tell_the_person:
        return f"echo {shlex.quote(json.dumps({'systemMessage': _NOT_INSTALLED}))}; exit 0"
    return f"echo {shlex.quote(_NOT_INSTALLED)} >&2; exit 1"


def _agent_option(adapter: Adapter) -> tuple[str, ...]:
    return () if isinstance(adapter, Claude) else ("--agent", adapter.name)


def _single_command(line: str) -> str | None:
    """Return the line without our guards. None if the user has joined commands, or quoted ours for another shell."""
    plain = line.strip().removeprefix(_QUIET_IF_MISSING).removesuffix(_NEVER_BLOCK)
    try:
        words = shlex.split(plain)
    except ValueError:
        return None
    return plain if "hook" in words and not _SHELL_OPERATOR.search(plain) else None
