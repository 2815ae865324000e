"""The commands that well-known published actions run."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict
from collections.abc import Mapping

# The end of an action's name, the command that it runs, and the defaults of its inputs.
_COMMANDS: Mapping[str, tuple[str, dict[str, str]]] = {
    "/ruff-action": ("ruff {args} {src}", {"args": "check"}),
    "psf/black": ("black {options} {src}", {"options": "--check"}),
    "/pyright-action": ("pyright {extra-args}", {}),
    "pre-commit/action": ("pre-commit run {extra_args}", {"extra_args": "--all-files"}),
    "/prek-action": ("pre-commit run {extra-args}", {"extra-args": "--all-files"}),
    "/action-pre-commit-uv": ("pre-commit run {extra_args}", {"extra_args": "--all-files"}),
    "/retry": ("{command}", {}),
    "/wretry.action": ("{command}", {}),
    "xvfb": ("{run}", {}),
    "xvfb-action": ("{run}", {}),
}
_FORGIVING = re.compile(r"(continue.on.error|soft.fail|warn.only|allow.*fail\w*)=(?!false$).+|fail[\w-]*=false")


def command_of(uses: str, inputs: Mapping[str, str]) -> str | None:
    """None for an action that is not known."""
    for end, (command, defaults) in _COMMANDS.items():
        if uses.partition("@")[0].lower().endswith(end):
            text = command.format_map(ChainMap(dict(inputs), defaults, defaultdict(str)))
            return f"(\n{text}\n) || true" if inputs_that_forgive_failure(inputs) else text
    return None


def inputs_that_forgive_failure(inputs: Mapping[str, str]) -> list[str]:
    return [key for key, value in inputs.items() if _FORGIVING.fullmatch(f"{key}={value}".lower())]
