"""The tests and verifiers that could not be checked, because they need a service that experiments may not reach."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Need:
    name: str  # of a test function, a test file or a verifier
    addresses: frozenset[str]
    blocks: bool = True  # False if the check that was lost could only have given a warning


@dataclass(eq=False)
class Unchecked:
    """Whatever runs an experiment adds to it, so no rung can forget to report one."""

    addresses: set[str] = field(default_factory=set)
    _unreported: list[Need] = field(default_factory=list)
    _names: set[str] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, need: Need) -> None:
        with self._lock:
            self._unreported.append(need)
            self._names.add(need.name)
            self.addresses |= need.addresses

    def has_any(self, names: Iterable[str]) -> bool:
        return not self._names.isdisjoint(names)

    def take(self) -> list[Need]:
        """Those that were added since the last call."""
        with self._lock:
            taken, self._unreported = self._unreported, []
        return taken
