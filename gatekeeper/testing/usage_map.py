"""The map from code to tests: it says which tests an edit can affect, and keeps the results of the others."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field, replace
from typing import Any

from gatekeeper.runtime.site.gatekeeper_runtime.events import ANY_PROCESS, AT_IMPORT, Line
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.functions import Split
from gatekeeper.system.cache import Entry
from gatekeeper.testing.launcher import Launcher
from gatekeeper.testing.observations import Observations, Usage
from gatekeeper.testing.results import file_of, function_of
from gatekeeper.trial import outside_state

_PROSE = re.compile(r"\.(md|rst)$|(^|/)(LICEN[CS]E|NOTES|AUTHORS|CHANGE(S|LOG))[^/.]*$")


@dataclass
class Selection:
    tests: set[str] = field(default_factory=set)  # test functions, and whole files
    edited: set[str] = field(default_factory=set)  # of `tests`, the files that were edited
    unsure: set[str] = field(default_factory=set)  # of `tests`, those that are there only because they start a process
    why_whole_suite: str = ""  # what the map cannot account for, so that `tests` may be too few


@dataclass(eq=False)
class UsageMap:
    """The results of the whole suite, as of the tree that they were last brought up to date with."""

    code: ParsedChange
    run: Observations
    versions: dict[str, str | None]  # the ids of the files that then differed from the base; None if deleted
    texts: dict[str, str]  # the text of those that are Python, which git may not have
    source_digest: str
    _splits: dict[str, tuple[Split, Split] | None] = field(default_factory=dict)

    @classmethod
    def load(cls, launcher: Launcher, code: ParsedChange) -> UsageMap | None:
        kept = _entry(launcher).get()
        if not kept or kept["outside"] != outside_state.state_of(kept["paths"]):
            return None
        launcher.workspace.files_read.update(kept["paths"])
        return cls(code, Observations.from_json(kept["run"]), kept["versions"], kept["texts"], kept["source"])

    @staticmethod
    def save(launcher: Launcher, code: ParsedChange, run: Observations) -> None:
        head, paths = code.change.head, outside_state.dependencies(launcher.workspace)
        touched = _touched_in_repository(code)
        kept = {
            "source": launcher.source_digest(head),
            "paths": paths,
            "outside": outside_state.state_of(paths),
            "versions": {path: head.entries[path].oid if path in head.entries else None for path in touched},
            "texts": {path: (head.read(path) or b"").decode("latin-1") for path in touched if path.endswith(".py")},
            "run": run.to_json(),
        }
        _entry(launcher).put(kept)

    def select(self) -> Selection:
        """The tests that the edits since the last run can reach, and those that failed then."""
        selection, wanted = Selection({*map(function_of, self.run.failures)}), set()
        for path in self._edited():
            entries, files, unknown = self._effects(path)
            wanted |= {ANY_PROCESS, *entries} if entries or unknown else set()
            selection.tests |= files
            selection.edited |= files
            selection.why_whole_suite = selection.why_whole_suite or unknown
        owners = {owner for owner, used in self.run.usage.by_test.items() if not wanted.isdisjoint(used)}
        modules = {owner for owner in owners if owner.endswith(".py") and "::" not in owner}
        # Any other module that pytest loads itself is a plugin or a helper.
        shared = (owners & {AT_IMPORT}) | (
            modules - {*map(file_of, (*self.run.tests, *self.run.uncollected, *self.run.deselected))}
        )
        if shared and not selection.why_whole_suite:
            cause = min(wanted & self.run.usage.by_test[min(shared)]).rstrip(":")
            cause = "a child process" if cause == ANY_PROCESS else cause
            selection.why_whole_suite = f"{cause} is used during an import or a cached call"
        for module in sorted(modules - shared):
            selection.tests |= self._with_importers(module)
            selection.why_whole_suite = selection.why_whole_suite or self._imported_by_a_helper(module)
        seen = wanted - {ANY_PROCESS}
        selection.unsure = {
            owner for owner in owners if seen.isdisjoint(self.run.usage.by_test[owner])
        } - selection.tests
        selection.tests |= owners - shared
        return selection

    def likeliest_first(self, selection: Selection) -> list[str]:
        """What failed last time, then edited test files, then the tests that use the least other code."""
        failed, uses = {*map(function_of, self.run.failures)}, self.run.usage.by_test

        def rank(test: str) -> tuple[object, ...]:
            groups = (test not in failed, test not in selection.edited, test in selection.unsure, "::" not in test)
            return groups, len(uses.get(test, ())), test

        return sorted(selection.tests, key=rank)

    def merged(self, selected: set[str], fresh: Observations) -> Observations:
        """The whole suite's results: the `fresh` ones of the selected tests, and the kept ones of the rest."""

        def is_kept(test: str) -> bool:
            return function_of(test) not in selected and file_of(test) not in selected

        old, recollected = self.run, {*map(file_of, selected)}
        usage = Usage({test: set(used) for test, used in old.usage.by_test.items() if is_kept(test)})
        usage.add({}, old.usage.watched, old.usage.unwatched)
        usage.add(fresh.usage.by_test, fresh.usage.watched, fresh.usage.unwatched)
        run = replace(fresh, usage=usage)
        run.tests = {test: homes for test, homes in old.tests.items() if is_kept(test)} | fresh.tests
        run.results = {test: result for test, result in old.results.items() if is_kept(test)} | fresh.results
        run.uncollected = {f: r for f, r in old.uncollected.items() if f not in recollected} | fresh.uncollected
        run.deselected = {test for test in old.deselected if file_of(test) not in recollected} | fresh.deselected
        moved = {path: self._moved_lines(path) for path in self._edited() if self._split(path)}
        for by_test in old.events.values():
            for test in filter(is_kept, by_test):
                for event in by_test[test]:
                    if not (isinstance(event, Line) and event.path in moved):
                        run.add(test, event)
                    elif event.line in moved[event.path]:
                        run.add(test, Line(event.path, moved[event.path][event.line]))
        return run

    def _edited(self) -> list[str]:
        change = self.code.change

        def version_in(entries: Any, path: str) -> str | None:
            return entries[path].oid if path in entries else None

        paths = sorted({*self.versions, *_touched_in_repository(self.code)})
        before = {path: self.versions.get(path, version_in(change.base.entries, path)) for path in paths}
        return [path for path in paths if before[path] != version_in(change.head.entries, path)]

    def _effects(self, path: str) -> tuple[set[str], set[str], str]:
        """For one edited file: the map's entries that it changes, the test files to run, and what is unknown."""
        layout, read = self.code.layout, {f"{path}:"}
        if path.endswith(".py") and layout.is_test(path):
            if path in layout.test_modules or any(file_of(test) == path for test in self.run.tests):
                return set(), self._with_importers(path), self._imported_by_a_helper(path)
            return read, set(), f"{path}, which any test may depend on, has changed"
        existed = self.versions.get(path, path in self.code.change.base) and path in layout.tree
        if not path.endswith(".py"):
            is_test_file = any(file_of(test) == path for test in self.run.tests)  # a doctest's, or a notebook
            is_known = existed and (is_test_file or any(read <= used for used in self.run.usage.by_test.values()))
            is_harmless = _PROSE.search(path) and not (layout.is_test(path) or path.startswith(layout.packages))
            unknown = "" if is_known or is_harmless else f"{path} has changed, and no test was seen to read it"
            return read, {path} if is_test_file else set(), unknown
        if existed and path not in self.run.usage.watched | self.run.usage.unwatched:
            return read, set(), ""
        if path in self.run.usage.unwatched:
            return read, set(), f"calls in {path} cannot be recorded"
        if not existed or not (splits := self._split(path)):
            return read, set(), f"{path} is new, gone or unreadable"
        old, new = splits
        edited = {f"{path}:{name}" for name, body in old.bodies.items() if new.bodies.get(name) != body}
        return read | edited, set(), "" if new.imports_like(old) else f"code that runs when {path} is imported changed"

    def _with_importers(self, module: str) -> set[str]:
        """A test module, and the others that import it, directly or not."""
        found, layout = [module], self.code.layout
        for path in found:
            found += [other for other in layout.test_modules if other not in found and self._imports(other, path)]
        return set(found)

    def _imported_by_a_helper(self, module: str) -> str:
        layout = self.code.layout
        helpers = (p for p in layout.tree.files if p.endswith(".py") and layout.is_test(p))
        importers = [p for p in helpers if p not in layout.test_modules and self._imports(p, module)]
        return f"{importers[0]} imports {module}, which the edits affect" if importers else ""

    def _imports(self, path: str, module: str) -> bool:
        name = posixpath.basename(module.removesuffix(".py").removesuffix("/__init__"))
        statement = (
            rf"(?m)^\s*(from [\w.]*\b{re.escape(name)} import|(from \S+ )?import (\([^)]*|.*)\b{re.escape(name)}\b)"
        )
        text = self.code.layout.tree.text(path)
        return name in text and bool(re.search(statement, text))

    def _split(self, path: str) -> tuple[Split, Split] | None:
        """A source file as it was at the last run, and as it is."""
        if path not in self._splits:
            code, is_source = self.code, self.code.layout.is_source(path)
            kept = self.texts.get(path)
            old = is_source and (
                code.base_file(path) if kept is None else code.parser.parse(path, kept.encode("latin-1"))
            )
            new = is_source and code.file(path)
            self._splits[path] = (Split(old), Split(new)) if old and new else None
        return self._splits[path]

    def _moved_lines(self, path: str) -> dict[int, int]:
        old, new = self._split(path) or (None, None)
        now = {place: line for line, place in new.places.items()} if new else {}
        return {line: now[place] for line, place in old.places.items() if place in now} if old else {}


def _touched_in_repository(code: ParsedChange) -> set[str]:
    return {path for file in code.change.files_in_repository for path in file if path}


def _entry(launcher: Launcher) -> Entry:
    return launcher.cache_entry("usage map", launcher.workspace.change.base_sha, sorted(launcher.pending), most_kept=2)
