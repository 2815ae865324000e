"""Reports each path whose existence the code asks about. Python raises no audit event for that."""

from __future__ import annotations

import os

from .stand_in import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


_listener: list[Callable[[Any], None]] = []


def start(tell: Callable[[Any], None]) -> None:
    """From now on, call `tell` with each path that is given to `os.stat`, `os.lstat` or `os.access`."""
    _listener[:] = [tell]  # also for the stand-ins that libraries have kept from the warm process
    for name in ("stat", "lstat", "access"):
        wrap(os, name, _watched)


def _watched(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    if args and options.get("dir_fd") is None:
        _listener[0](args[0])
    return original(*args, **options)
