"""Reports each path whose existence the code asks about. Python raises no audit event for that."""

from __future__ import annotations

import os

from .stand_in import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def start(tell: Callable[[Any], None]) -> None:
    """From now on, call `tell` with each path that is given to `os.stat`, `os.lstat` or `os.access`."""

    def watched(original: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        if args and options.get("dir_fd") is None:
            tell(args[0])
        return original(*args, **options)

    for name in ("stat", "lstat", "access"):
        wrap(os, name, watched)
