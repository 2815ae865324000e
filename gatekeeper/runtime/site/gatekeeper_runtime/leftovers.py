"""Notices the state that a test leaves behind for later tests, and names it.

It looks at the working directory, the environment, and each of the project's modules: its variables, the attributes of
its classes and instances, and the items of the containers among those.
"""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import is_
from types import ModuleType
from typing import Any

from .events import WORKING_DIRECTORY

_MAPPINGS = frozenset({dict, collections.defaultdict, collections.OrderedDict, collections.Counter})
_CONTAINERS = frozenset({list, set, collections.deque, *_MAPPINGS})
_LARGEST = 2000  # a longer container is taken for a table of data, which nothing changes
_OURS = ("GATEKEEPER_", "PYTEST_", "COV_CORE_")
_environment: dict[bytes, bytes] = getattr(os.environ, "_data", {})
_getcwd = os.getcwd  # a test may replace it


class _Module:
    """One module's state at one moment."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        package = str(namespace.get("__name__")).partition(".")[0]
        self.owners = [(owner, dict(owner)) for owner in (namespace, *_attributes(namespace, package))]
        self.containers = [
            (name, items, list(items))
            for _, values in self.owners
            for name, value in values.items()
            if type(value) in _CONTAINERS and len(value) <= _LARGEST and not str(name).startswith("__")
            for items in [value.values() if type(value) in _MAPPINGS else value]
        ]
        self.live = [*(owner.values() for owner, _ in self.owners), *(items for _, items, _ in self.containers)]
        self.items = list(chain.from_iterable(self.live))

    def is_unchanged(self) -> bool:
        return _same(list(chain.from_iterable(self.live)), self.items)

    def changed_names(self) -> Iterator[str]:
        for owner, before in self.owners:
            now = dict(owner)
            for name in now.keys() | before.keys():
                value = now.get(name, self)
                if value is not before.get(name, self) and not issubclass(type(value), ModuleType):
                    yield str(name)
        yield from (str(name) for name, items, before in self.containers if not _same(list(items), before))


def _same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _attributes(namespace: dict[str, Any], package: str) -> Iterator[Any]:
    """The attributes of each class that a module defines, and of each of its instances of the package's classes."""
    for value in list(namespace.values()):
        with contextlib.suppress(Exception):
            if issubclass(type(value), type):
                if value.__module__ == namespace["__name__"]:
                    yield vars(value)
            elif type(value).__module__.partition(".")[0] == package:
                yield object.__getattribute__(value, "__dict__")


class Leftovers:
    def __init__(self) -> None:
        self._modules: dict[str, _Module] = {}
        self._environment, self._folder = dict(_environment), _working_directory()

    def watch(self, path: str, namespace: dict[str, Any]) -> None:
        if path not in self._modules:
            self._modules[path] = _Module(namespace)

    def forget(self, path: str) -> None:
        self._modules.pop(path, None)

    def take(self) -> Iterable[str]:
        """The names of all that has changed since the last call."""
        names: set[str] = set()
        for path, module in list(self._modules.items()):
            if not module.is_unchanged():
                names.update(module.changed_names())
                self._modules[path] = _Module(module.namespace)
        names.update(os.fsdecode(name) for name, _ in _environment.items() ^ self._environment.items())
        if _working_directory() != self._folder:
            names.add(WORKING_DIRECTORY)
        self._environment, self._folder = dict(_environment), _working_directory()
        return {name for name in names if not name.startswith(("__", *_OURS))}


def _working_directory() -> str:
    try:
        return _getcwd()
    except OSError:
        return ""
