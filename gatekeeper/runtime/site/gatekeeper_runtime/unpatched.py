"""The system's own process functions. gevent replaces those in `os`, and its `waitpid` can wait for ever."""

from __future__ import annotations

import posix
import sys
from posix import close, read, waitpid

__all__ = ["close", "fork", "read", "waitpid"]


def fork() -> int:
    child = posix.fork()
    if child == 0 and (gevent := sys.modules.get("gevent")):
        gevent.reinit()  # or the child would share its parent's event loop
    return child
