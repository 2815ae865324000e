"""Cursor and Copilot run Claude Code's hooks beside their own. Of two hooks for one stop, only the first checks."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Iterator

from gatekeeper.agent.adapters import ADAPTERS, Adapter, Claude
from gatekeeper.agent.event import Event
from gatekeeper.agent.stop import MOST_CONVERSATIONS
from gatekeeper.system.cache import Cache

_SAME_STOP_SECONDS = 60


@contextlib.contextmanager
def taking_turns(adapter: Adapter, stop: Event, memory: Cache) -> Iterator[bool]:
    """Wait for any other hook of the project. Yields whether this stop still needs an answer."""
    if memory.folder is None or not stop.session_id:
        yield True
        return
    entry = memory.entry("last answer", stop.session_id, most_kept=MOST_CONVERSATIONS)
    with (memory.folder / "hook.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        name, when = entry.get() or (adapter.name, 0)
        is_answered = _are_twins(adapter, ADAPTERS[name]) and 0 <= time.time() - when < _SAME_STOP_SECONDS
        entry.put(None)  # an answer serves one twin only: the next stop is checked by whichever comes first
        yield not is_answered
        if not is_answered:
            entry.put((adapter.name, time.time()))


def _are_twins(one: Adapter, other: Adapter) -> bool:
    return any(isinstance(a, Claude) and b.also_runs_claudes_hooks for a, b in ((one, other), (other, one)))
