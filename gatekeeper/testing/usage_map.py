"""The map from code to tests: it says which tests an edit can affect, and keeps the results of the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from gatekeeper.project.modules import short_module_name
from gatekeeper.repo import tree
from gatekeeper.runtime.site.gatekeeper_runtime.events import (
    ANY_PROCESS,
    AT_IMPORT,
    COVERAGE_FLOOR,
    LEFT_BEHIND,
    WORKING_DIRECTORY,
    Line,
    Warned,
)
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.functions import ModuleParts
from gatekeeper.system.cache import Entry
from gatekeeper.testing.edits import Edit, effect_of
from gatekeeper.testing.launcher import Launcher
from gatekeeper.testing.observations import Observations, Usage
from gatekeeper.testing.results import file_of, function_of
from gatekeeper.trial import outside_state


@dataclass
class Selection:
    tests: set[str] = field(default_factory=set)  # test functions, and whole files
    edited: set[str] = field(default_factory=set)  # of `tests`, the files that were edited
    unsure: set[str] = field(default_factory=set)  # of `tests`, those that were not seen to reach an edit
    why_whole_suite: str = ""  # what the map cannot account for, so that `tests` may be too few

    def give_up(self, why: str) -> None:
        """Note a reason to run the whole suite. Only the first is kept, and an empty one is ignored."""
        self.why_whole_suite = self.why_whole_suite or why

    def has(self, test: str) -> bool:
        return function_of(test) in self.tests or file_of(test) in self.tests

    def uses_in(self, usage: Usage) -> set[str]:
        """Return every entry that the selected tests used."""
        return {entry for test, used in usage.by_test.items() if self.has(test) for entry in used}


@dataclass(eq=False)
class UsageMap:
    """The results of the whole suite, as of the tree that they were last brought up to date with."""

    code: ParsedChange
    run: Observations
    versions: dict[str, tree.Entry | None]  # the files that then differed from the base; None if deleted
    texts: dict[str, str]  # of those that are Python, which git may not have. Latin-1 gives a character for each byte.
    source_digest: str
    order_dependent: dict[str, bool]  # the failed tests that pass alone, each with whether it fails on the base too

    @classmethod
    def load(cls, launcher: Launcher, code: ParsedChange) -> UsageMap | None:
        kept = _entry(launcher).get()
        if not kept or kept["outside"] != outside_state.state_of(kept["paths"]):
            return None
        launcher.workspace.outside_use.files_read.update(kept["paths"])
        versions = {path: entry and tree.Entry(*entry) for path, entry in kept["versions"].items()}
        return cls(code, Observations.from_json(kept["run"]), versions, kept["texts"], kept["source"], kept["order"])

    @staticmethod
    def save(launcher: Launcher, code: ParsedChange, run: Observations, order_dependent: dict[str, bool]) -> None:
        head, paths = code.change.head, outside_state.dependencies(launcher.workspace)
        touched = _touched_in_repository(code)
        kept = {
            "source": launcher.source_digest(head),
            "order": order_dependent,
            "paths": paths,
            "outside": outside_state.state_of(paths),
            "versions": {path: head.entries.get(path) for path in touched},
            "texts": {path: (head.read(path) or b"").decode("latin-1") for path in touched if path.endswith(".py")},
            "run": run.to_json(),
        }
        _entry(launcher).put(kept)

    def select(self) -> Selection:
        """The tests that the edits can reach, those that failed last time, and those that start a process."""
        usage = self.run.usage
        failed_alone = self.run.failures.keys() - self.order_dependent.keys()
        selection = Selection({*map(function_of, failed_alone)})
        for test, is_red_on_base in self.order_dependent.items():
            if not is_red_on_base or any(edit.path == file_of(test) for edit in self._edits):
                selection.give_up(f"{test} failed after other tests, and passes alone")
        edited_code = "".join([self._add_edit(selection, edit) for edit in self._edits])
        if self._edits and COVERAGE_FLOOR in usage.by_test.get(AT_IMPORT, ()):
            selection.give_up("the project has a coverage floor, which only a whole run can measure")
        seen_to_reach_an_edit = set(selection.tests)
        self._add_users(selection, {ANY_PROCESS})
        # Edited code may now depend on what an earlier test leaves behind, and later tests on what a chosen one does.
        self._add_users(selection, {LEFT_BEHIND + word for word in re.findall(r"\w+", edited_code)})
        self._add_readers(selection, [used for test, used in usage.by_test.items() if selection.has(test)])
        selection.unsure = selection.tests - seen_to_reach_an_edit
        return selection

    def _add_edit(self, selection: Selection, edit: Edit) -> str:
        """Add the tests that one file's edit reaches. Return the old and new text of its edited functions."""
        path, layout, usage = edit.path, self.code.layout, self.run.usage
        was_a_test_module = path in self._test_files and layout.is_test(path)
        effect = effect_of(edit, layout, was_a_test_module)
        selection.give_up(effect.unknown)
        if was_a_test_module or (path in layout.test_modules and edit.after):
            selection.edited.add(path)
            self._add_file(selection, path)
        elif path in usage.unwatched:
            selection.give_up(f"calls in {path} cannot be recorded")
        elif not path.endswith(".py") and any(f"{path}:" in used for used in usage.by_test.values()):
            selection.give_up(f"the tests read {path}")
        self._add_users(selection, {f"{path}:", *(f"{path}:{name}" for name in effect.functions)})
        return "".join(effect.functions.values())

    def why_too_few(self, selection: Selection, fresh: Observations) -> str:
        """Return why the selection has turned out too small, or "" if it has not.

        In their `fresh` run the selected tests may have imported a new module, or left new state for other tests.
        """
        before, now = self.run.usage, fresh.usage
        if imported := (now.watched | now.unwatched) - before.watched - before.unwatched:
            return f"{min(imported)} is now imported"
        wider = Selection(set(selection.tests))
        self._add_readers(wider, [selection.uses_in(now) - selection.uses_in(before)])
        missed = [test for test in wider.tests if not selection.has(test)]
        return wider.why_whole_suite or (f"{min(missed)} may read what another test leaves behind" if missed else "")

    def likeliest_first(self, selection: Selection) -> list[str]:
        """Order the selected tests: earlier failures, then edited test files, then those that use the least code."""
        failed, uses = {*map(function_of, self.run.failures)}, self.run.usage.by_test

        def rank(test: str) -> tuple[object, ...]:
            is_a_whole_file = "::" not in test
            group = (test not in failed, test not in selection.edited, test in selection.unsure, is_a_whole_file)
            return group, len(uses.get(test, ())), test  # False sorts first

        return sorted(selection.tests, key=rank)

    def share_of_time(self, selection: Selection) -> float:
        """How much of the suite's time the selected tests took in the last run."""
        seconds = {test: result.seconds for test, result in self.run.results.items()}
        return sum(seconds[test] for test in seconds if selection.has(test)) / (sum(seconds.values()) or 1)

    def merged(self, selection: Selection, fresh: Observations) -> Observations:
        """The whole suite's results: the `fresh` ones of the selected tests, and the kept ones of the rest."""

        def is_kept(test: str) -> bool:
            return not selection.has(test)

        old, recollected = self.run, {*map(file_of, selection.tests)}
        usage = Usage({test: set(used) for test, used in old.usage.by_test.items() if is_kept(test)})
        usage.add({}, old.usage.watched, old.usage.unwatched)
        usage.add(fresh.usage.by_test, fresh.usage.watched, fresh.usage.unwatched)
        run = replace(fresh, usage=usage)
        run.tests = {test: definitions for test, definitions in old.tests.items() if is_kept(test)} | fresh.tests
        run.results = {test: result for test, result in old.results.items() if is_kept(test)} | fresh.results
        run.uncollected = {f: r for f, r in old.uncollected.items() if f not in recollected} | fresh.uncollected
        run.deselected = {test for test in old.deselected if file_of(test) not in recollected} | fresh.deselected
        self._add_kept_events(run, is_kept)
        return run

    def _add_kept_events(self, run: Observations, is_kept: Callable[[str], bool]) -> None:
        """Add the old events of the kept tests to `run`.

        A line that has moved is renumbered, or dropped if it is gone.
        """
        new_numbers = {edit.path: edit.new.new_line_numbers(edit.old) for edit in self._edits if edit.old and edit.new}
        for by_test in self.run.events.values():
            for test in filter(is_kept, by_test):
                for event in by_test[test]:
                    if not (isinstance(event, Line | Warned) and event.path in new_numbers):
                        run.add(test, event)
                    elif event.line in new_numbers[event.path]:
                        run.add(test, event._replace(line=new_numbers[event.path][event.line]))

    def _add_users(self, selection: Selection, entries: set[str]) -> None:
        """Select each test and test file that used one of these entries.

        Give up if an import of other code used one.
        """
        for user, used in self.run.usage.by_test.items():
            if entries.isdisjoint(used):
                continue
            is_a_test = "::" in user or (user != AT_IMPORT and not user.endswith(".py"))  # a notebook is one test
            if is_a_test:
                selection.tests.add(user)
            elif user in self._test_files:
                self._add_file(selection, user)
            else:  # any other module that pytest loads itself is a plugin or a helper
                cause = min(entries & used).rstrip(":").replace(ANY_PROCESS, "a child process")
                selection.give_up(f"{cause} is used during an import or a cached call")

    def _add_readers(self, selection: Selection, uses: Iterable[set[str]]) -> None:
        """Select the tests that may read state which another test left behind.

        `uses` are the entries of those other tests. Code may read a variable if it mentions the variable's name.
        """
        names = {entry.removeprefix(LEFT_BEHIND) for used in uses for entry in used if entry.startswith(LEFT_BEHIND)}
        if WORKING_DIRECTORY in names:
            selection.give_up("a test changes the working directory, and leaves it so")
        if not names or selection.why_whole_suite:
            return
        head, usage = self.code.change.head, self.run.usage
        pattern = re.compile(rf"\b({'|'.join(map(re.escape, sorted(names)))})\b")
        imported = sorted(usage.watched | usage.unwatched)
        head.load(imported)
        readers = set()
        for path in imported:
            found = pattern.search(head.text(path))
            file = self.code.file(path) if found else None
            if found is None or file is None:
                continue
            if path in self._test_files:
                self._add_file(selection, path)
            elif path in usage.unwatched:
                selection.give_up(f"a test leaves `{found[0]}` changed, which {path} uses")
            else:
                readers |= {f"{path}:{name}" for name, body in ModuleParts(file).bodies.items() if pattern.search(body)}
        selection.tests |= {test for test, used in usage.by_test.items() if "::" in test and readers & used}

    def _add_file(self, selection: Selection, module: str) -> None:
        """Add a test module, and the others that import it, directly or not."""
        if module in selection.tests:
            return
        selection.tests.add(module)
        head = self.code.change.head
        name = short_module_name(module)
        head.load(self.code.layout.test_code)
        for path in self.code.layout.test_code:
            if path != module and _may_import(head.text(path), name):
                if path in self._test_files:
                    self._add_file(selection, path)
                else:
                    selection.give_up(f"{path} imports {module}, which the edits affect")

    @cached_property
    def _test_files(self) -> set[str]:
        return {*map(file_of, (*self.run.tests, *self.run.uncollected, *self.run.deselected))}

    @cached_property
    def _edits(self) -> list[Edit]:
        """The files that differ from what the map was made with."""
        code, edits = self.code, []
        for path in sorted({*self.versions, *_touched_in_repository(code)}):
            before = self.versions.get(path, code.change.base.entries.get(path))
            after = code.change.head.entries.get(path)
            if before == after:
                continue
            old = new = None
            if path.endswith(".py") and before and after:
                kept = self.texts.get(path)
                old = code.base_file(path) if kept is None else code.parser.parse(path, kept.encode("latin-1"))
                new = code.file(path)
            edits.append(
                Edit(path, before, after, ModuleParts(old) if old else None, ModuleParts(new) if new else None)
            )
        return edits


def _may_import(text: str, module: str) -> bool:
    """Whether some code imports a module with this last name. Searching costs far less than parsing every test."""
    word = rf"\b{re.escape(module)}\b"
    ways = (
        rf"^\s*from [\w.]*{word} import",
        rf"^\s*(from \S+ )?import (\([^)]*|.*){word}",
        rf"[\"'][\w.]*\.{word}[\"']",  # as in `pytest_plugins`
    )
    return module in text and any(re.search(way, text, re.MULTILINE) for way in ways)


def _touched_in_repository(code: ParsedChange) -> set[str]:
    return {path for file in code.change.files_in_repository for path in file if path}


def _entry(launcher: Launcher) -> Entry:
    return launcher.cache_entry("usage map", launcher.workspace.change.base_sha, sorted(launcher.pending), most_kept=2)
