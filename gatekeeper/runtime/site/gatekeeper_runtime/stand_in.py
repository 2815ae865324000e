"""Puts a wrapper in the place of a built-in function, in a way that other code does not notice."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _StandIn:
    """An object, since a function would become a method where a class holds it, as `pathlib`'s accessor does."""

    def __init__(self, module: Any, name: str, wrapper: Callable[..., Any]) -> None:
        self.__wrapped__ = getattr(module, name)
        self._wrapper = wrapper
        self.__name__ = self.__qualname__ = name
        self.__doc__ = self.__wrapped__.__doc__
        self.__module__ = module.__name__  # where pickle finds it by its name

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return self._wrapper(self.__wrapped__, *args, **options)

    def __reduce__(self) -> str:
        return self.__name__


_wrapped: list[tuple[Any, str]] = []


def original_of(function: object) -> object:
    while isinstance(function, _StandIn):
        function = function.__wrapped__
    return function


def unwrap_all() -> None:
    """Put the originals back. Code that has kept a stand-in still calls its wrapper."""
    for module, name in _wrapped:
        setattr(module, name, original_of(getattr(module, name)))


def wrap(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """From now on, a call of that function goes to `wrapper`, with the original as its first argument."""
    stand_in = _StandIn(module, name, wrapper)
    setattr(module, name, stand_in)
    _wrapped.append((module, name))
    # shutil looks in these to learn what a function can do.
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if stand_in.__wrapped__ in functions:
            functions.add(stand_in)
