"""What keeps Claude Code from the user's files when a script starts it, where no flag of ours arrives."""

from __future__ import annotations

import json
from pathlib import Path

VARIABLES = {
    "CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1",  # or `@path` in the prompt attaches that file, even with no tools
    "CLAUDE_CODE_SAFE_MODE": "1",  # no MCP servers, skills, plugins or hooks
}
# They are listed because "*" also denies StructuredOutput, which carries the answer.
_DENIED_TOOLS = (
    *("Read", "Glob", "Grep", "LSP", "Edit", "Write", "NotebookEdit", "Bash", "PowerShell", "Monitor"),
    *("Agent", "ListAgents", "SendMessage", "Skill", "Workflow", "ToolSearch", "ReportFindings", "ScheduleWakeup"),
    *("CronCreate", "CronDelete", "CronList", "EnterWorktree", "ExitWorktree", "TaskStop"),
    *("WebFetch", "WebSearch", "mcp__*"),
)


def deny_tools(working_folder: Path) -> None:
    """Write project settings that deny every tool. A project's denial wins over what the user's own settings allow."""
    folder = working_folder / ".claude"
    folder.mkdir()
    (folder / "settings.json").write_text(json.dumps({"permissions": {"deny": _DENIED_TOOLS}}))
