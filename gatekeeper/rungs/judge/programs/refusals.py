"""The commands that are not run, because a change could make them send the user's files to the model."""

from __future__ import annotations

from gatekeeper.rungs.judge.model import NoAnswer
from gatekeeper.rungs.judge.programs.command_line import names_program

# Coding agents with tools that read files, and no switch for them that has been seen to work.
_AGENTS_WITH_TOOLS = frozenset(
    {"aider", "amp", "auggie", "cline", "crush", "cursor-agent", "droid", "goose", "kiro-cli", "opencode", "qwen"}
)


def check_program(program: str) -> None:
    if program in _AGENTS_WITH_TOOLS:
        raise NoAnswer(
            f"{program} has tools that Gatekeeper cannot switch off, so a change could make it send your files to "
            "the model; set [judge] command to claude, codex, copilot, gemini or llm, or use an API provider"
        )


def check_copilot(command_text: str) -> None:
    """Raise NoAnswer if a script starts Copilot without the one flag that takes its tools away."""
    if names_program(command_text, "copilot") and "--available-tools=" not in command_text:
        raise NoAnswer(
            "[judge] command starts Copilot through a script, with tools that can read your files; add "
            '--available-tools=none to the script, or set [judge] command = ["copilot"]'
        )
