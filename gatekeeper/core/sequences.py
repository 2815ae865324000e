"""Small helpers for lists."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from itertools import zip_longest
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def in_turns(lists: Iterable[Iterable[T]]) -> list[T]:
    """The first item of each list, then the second of each, and so on. A repeated item is taken once."""
    return list({item: None for turn in zip_longest(*lists) for item in turn if item is not None})
