"""Tells of each path whose existence the code asks about. Python raises no audit event for that."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Watched:
    """An object, since a function would become a method where a class holds it, as `pathlib`'s accessor does."""

    def __init__(self, original: Callable[..., Any], tell: Callable[[Any], None]) -> None:
        self.__wrapped__, self._tell = original, tell
        self.__name__, self.__doc__ = original.__name__, original.__doc__
        self.__module__ = "os"  # where pickle finds it by its name

    def __call__(self, *args: Any, **options: Any) -> Any:
        if args and options.get("dir_fd") is None:
            self._tell(args[0])
        return self.__wrapped__(*args, **options)

    def __reduce__(self) -> str:
        return self.__name__


def start(tell: Callable[[Any], None]) -> None:
    for name in ("stat", "lstat", "access"):
        original = getattr(os, name)
        setattr(os, name, watched := _Watched(original, tell))
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in functions:
                functions.add(watched)
