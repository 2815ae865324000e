"""What an agent tells a hook, in the same form for every agent."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """The start of a conversation, or the end of one of its turns."""

    cwd: str = "."
    session_id: str = ""
    continued: bool = False  # at the end of a turn: a hook has already made this turn go on
    aborted: bool = False  # at the end of a turn: by the user, or by an error of the agent's own
    resumed: bool = False  # at a start: the conversation is not new, but resumed, forked or compacted
