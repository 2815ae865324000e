"""Keeps the outcome of an experiment on a test for as long as that test and the code that it reaches are unchanged."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gatekeeper.runtime.site.gatekeeper_runtime.events import ANY_PROCESS, AT_IMPORT
from gatekeeper.syntax.functions import ModuleParts
from gatekeeper.system.cache import Entry, digest
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.launcher import Launcher
from gatekeeper.testing.results import file_of, function_of

_MOST_KEPT = 3000  # answers; the file is read whole by each check
_KEY_LENGTH = 24  # hexadecimal digits


@dataclass(eq=False)
class EarlierResults:
    launcher: Launcher
    collection: Collection  # of the main run
    _states: dict[str, str | None] = field(default_factory=dict)
    _words: dict[str, set[str]] = field(default_factory=dict)

    def get(self, question: object, *tests: str) -> Any:
        """The answer that was kept for these tests, unless they or any code that they reach has changed."""
        key = self._key(question, tests)
        return self._kept.get(key) if key else None

    def put(self, answer: object, question: object, *tests: str) -> None:
        """Keep an answer, unless a test could not be checked. `question` tells apart experiments on the same tests."""
        was_checked = not self.launcher.workspace.unchecked.has_any(map(function_of, tests))
        if was_checked and (key := self._key(question, tests)):
            self._kept[key] = answer

    def save(self) -> None:
        if self.collection.run.usage.by_test:
            self._entry.put(dict(list(self._kept.copy().items())[-_MOST_KEPT:]))

    def state_of(self, test: str) -> str | None:
        """Digest a test and all that it reaches and that differs from the base. None if its reach is not known."""
        function = function_of(test)
        if function not in self._states:
            self._states[function] = (
                self._compute_state(function) if function in self.collection.run.usage.by_test else None
            )
        return self._states[function]

    def _key(self, question: object, tests: tuple[str, ...]) -> str | None:
        """Return the key to keep an answer under. None if it is not known what one of the tests reaches."""
        states = [self.state_of(test) for test in tests]
        return digest(question, tests, states)[:_KEY_LENGTH] if all(states) else None

    def _compute_state(self, function: str) -> str:
        """Digest the test, the list of what it used, and the changed code among that.

        An entry of the usage map is "path:function" for a call, and "path:" for a file that was read.
        """
        usage, written = self.collection.run.usage.by_test, self.collection.written(function)
        used = usage[function] | usage.get(file_of(function), set())
        if ANY_PROCESS in used or not written:
            return self.collection.code.change.head_tree  # it may depend on anything
        may_have_run = used | usage.get(AT_IMPORT, set())
        edited_functions = [body for entry, body in self._edited_bodies.items() if entry in may_have_run]
        called_files = {entry.partition(":")[0] for entry in used if not entry.endswith(":")}
        edited_definitions = self._digest_of_edited_definitions(self._words_in(called_files, used) | written.names)
        return digest(written.fingerprint(), sorted(used), edited_functions, edited_definitions, self._untraced_files)

    def _digest_of_edited_definitions(self, names: set[str]) -> str:
        """Digest the constants and classes with these names, in each file where the change altered one of them."""
        edited = []
        for old, new in self._changed_sources.values():
            now = new.definitions_of(names)
            if now != (old.definitions_of(names) if old else []):
                edited.append(now)
        return digest(edited)

    @cached_property
    def _untraced_files(self) -> list[object]:
        """The changed files whose use the map does not show, with their content's id. Any test may depend on them."""
        code, unwatched = self.collection.code, self.collection.run.usage.unwatched
        untraced = (
            path for path in sorted(code.change.touched) if path not in self._changed_sources or path in unwatched
        )
        return [(path, code.change.head.entries.get(path)) for path in untraced if path not in code.layout.test_modules]

    def _words_in(self, paths: set[str], used: set[str]) -> set[str]:
        """The names that the used functions may refer to. For a file that has not changed, all its words."""
        head = self.collection.code.change.head
        head.load(paths)
        for path in paths - self._changed_sources.keys() - self._words.keys():
            self._words[path] = set(re.findall(r"\w+", head.text(path)))
        bodies = (body for entry, body in self._bodies.items() if entry in used)
        return set(re.findall(r"\w+", " ".join([*used, *bodies]))).union(*(self._words.get(p, ()) for p in paths))

    @cached_property
    def _changed_sources(self) -> dict[str, tuple[ModuleParts | None, ModuleParts]]:
        """Each changed source file that parses, as it is on the base (None if it is new) and on the head."""
        code = self.collection.code
        versions = {}
        for path in filter(code.layout.is_source, sorted(code.change.touched)):
            if new := code.file(path):
                old = code.base_file(path)
                versions[path] = (ModuleParts(old) if old else None, ModuleParts(new))
        return versions

    @cached_property
    def _bodies(self) -> dict[str, str]:
        """The text of each function in the changed source files, by "path:function"."""
        return {
            f"{path}:{name}": body
            for path, (_, new) in self._changed_sources.items()
            for name, body in new.bodies.items()
        }

    @cached_property
    def _edited_bodies(self) -> dict[str, str]:
        """The items of `_bodies` that are new, or differ from the base."""
        before = {
            f"{path}:{name}": body
            for path, (old, _) in self._changed_sources.items()
            if old
            for name, body in old.bodies.items()
        }
        return {entry: body for entry, body in self._bodies.items() if before.get(entry) != body}

    @cached_property
    def _entry(self) -> Entry:
        return self.launcher.cache_entry("outcomes", self.launcher.workspace.change.base_sha)

    @cached_property
    def _kept(self) -> dict[str, Any]:
        return self._entry.get() or {}
