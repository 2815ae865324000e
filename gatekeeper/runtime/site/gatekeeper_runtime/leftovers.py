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
_MOST_ITEMS = 2000  # a longer container is taken for a table of data, which nothing changes
_SET_BY_THE_RUN = ("GATEKEEPER_", "PYTEST_", "COV_CORE_")
_environment: dict[bytes, bytes] = getattr(os.environ, "_data", {})
_getcwd = os.getcwd  # a test may replace it
_ABSENT = object()


class _Snapshot:
    """One module's state at one moment. Each part is kept twice: as a live view, and as a copy of what it held."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self._tables = [(table, dict(table)) for table in (namespace, *_attribute_tables(namespace))]
        self._containers = [
            (name, items, list(items)) for _, variables in self._tables for name, items in _containers_in(variables)
        ]
        # All of that in one list, since every module is compared after every test.
        self._views = [*(table.values() for table, _ in self._tables), *(items for _, items, _ in self._containers)]
        self._objects = list(chain.from_iterable(self._views))

    def is_unchanged(self) -> bool:
        return _same_objects(list(chain.from_iterable(self._views)), self._objects)

    def changed_names(self) -> Iterator[str]:
        for table, before in self._tables:
            now = dict(table)
            for name in now.keys() | before.keys():
                value = now.get(name, _ABSENT)
                # A package gains a variable whenever one of its modules is imported.
                if value is not before.get(name, _ABSENT) and not issubclass(type(value), ModuleType):
                    yield str(name)
        yield from (str(name) for name, items, before in self._containers if not _same_objects(list(items), before))


def _containers_in(variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each container's name, with a live view of its items."""
    for name, value in variables.items():
        if type(value) in _CONTAINERS and len(value) <= _MOST_ITEMS and not str(name).startswith("__"):
            yield name, value.values() if type(value) in _MAPPINGS else value


def _same_objects(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _attribute_tables(namespace: dict[str, Any]) -> Iterator[Any]:
    """The `__dict__` of each class that a module defines, and of each of its instances of the package's classes."""
    package = str(namespace.get("__name__")).partition(".")[0]
    for value in list(namespace.values()):
        with contextlib.suppress(Exception):
            if issubclass(type(value), type):
                if value.__module__ == namespace["__name__"]:
                    yield vars(value)
            elif type(value).__module__.partition(".")[0] == package:
                yield object.__getattribute__(value, "__dict__")


class Leftovers:
    def __init__(self) -> None:
        self._modules: dict[str, _Snapshot] = {}
        self._note_process_state()

    def _note_process_state(self) -> None:
        self._environment = dict(_environment)
        self._folder = _working_directory()

    def watch(self, path: str, namespace: dict[str, Any]) -> None:
        if path not in self._modules:
            self._modules[path] = _Snapshot(namespace)

    def forget(self, path: str) -> None:
        self._modules.pop(path, None)

    def take(self) -> Iterable[str]:
        """The names of all that has changed since the last call."""
        names: set[str] = set()
        for path, module in list(self._modules.items()):
            if not module.is_unchanged():
                names.update(module.changed_names())
                self._modules[path] = _Snapshot(module.namespace)
        names.update(os.fsdecode(name) for name, _ in _environment.items() ^ self._environment.items())
        if _working_directory() != self._folder:
            names.add(WORKING_DIRECTORY)
        self._note_process_state()
        return {name for name in names if not name.startswith(("__", *_SET_BY_THE_RUN))}


def _working_directory() -> str:
    try:
        return _getcwd()
    except OSError:
        return ""
