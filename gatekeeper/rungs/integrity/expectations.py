"""Finds what the change did to a test's expectations: in the test, in its helpers, or in the files that it reads."""

from __future__ import annotations

import ast
import posixpath
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from gatekeeper.repo import excerpts
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.testing.results import Result, file_of, function_of, name_of

_SNAPSHOT = re.compile(r"(?i)(^|/)_*(snapshots?|goldens?)_*/|\.(ambr|snap|golden)$|\.(approved|verified)\.")
_MOST_FILES = 3  # whose edits a finding shows
_MOST_COMPARED = 50  # new tests, in looking for the one that replaced an old one
_LEAST_SIMILARITY = 0.7  # of their words; a judgement


@dataclass(frozen=True, eq=False)
class Expectations:
    checks: ChangedChecks

    def snapshots(self, pair: Pair) -> list[str]:
        """Return a test's changed snapshot files, if nothing else that could affect the test has changed."""
        data = self._data_of(pair)
        is_otherwise_the_same = pair.new and not pair.is_changed and not self._changed_code
        return data if is_otherwise_the_same and all(map(_SNAPSHOT.search, data)) else []

    def successor(self, pair: Pair) -> TestFunction | None:
        """For a test that is gone, return the new test in its file that reads most like it.

        It affects only the wording.
        """
        was = self.checks.before.written(pair.old)
        if was is None or pair.new:
            return None
        path, words = self.checks.new_path(was.path), _text(was).split()
        nearby = [test for test in self._new_tests if test.path == path][:_MOST_COMPARED]
        scores = {test: SequenceMatcher(None, words, _text(test).split()).ratio() for test in nearby}
        return max((test for test in nearby if scores[test] > _LEAST_SIMILARITY), key=scores.__getitem__, default=None)

    @cached_property
    def _new_tests(self) -> list[TestFunction]:
        return list(self.checks.after.new_functions())

    def diff(self, pair: Pair, failure: Result | None = None) -> str:
        """Show the edits to the test and its data files, or if there are none, those to its helpers or settings."""
        was = self.checks.before.written(pair.old)
        now = self.checks.after.written(pair.new) if pair.new else self.successor(pair)
        own = ""
        if was and not (now and _code(was) == _code(now)):
            line = failure.line if failure and failure.path == was.path else None
            line_in_test = line - _first_line(was) + 1 if line else None
            own = excerpts.of_texts(name_of(pair.old), _text(was), _text(now) if now else "", line_in_test)
        files = self._data_of(pair) if pair.new else []
        parts = [own, *(excerpts.of_file(self.checks.change, path) for path in files[:_MOST_FILES])]
        return "\n".join(filter(None, parts)) or self._diff_of_helpers_or_settings(pair, was, now)

    def _diff_of_helpers_or_settings(self, pair: Pair, was: TestFunction | None, now: TestFunction | None) -> str:
        """Show the edits to the test's helpers, or else to its file or to a changed check that can affect it."""
        if was and now:
            removed, added = _support_only_of(was, now), _support_only_of(now, was)
            if helpers := excerpts.of_texts("helpers and fixtures of the test", removed, added):
                return helpers
        change = self.checks.change
        paths = [path for path in (file_of(pair.old), *self._changed_code) if path in change.touched]
        return excerpts.of_file(change, paths[0]) if paths else ""

    @cached_property
    def _changed_code(self) -> list[str]:
        """Changed helpers and settings that can affect a test which does not name them."""
        return [path for path in self.checks.suite_wide if path not in self._data]

    @cached_property
    def _data(self) -> list[str]:
        """The changed data files of the tests."""
        return [p for p in self.checks.suite_wide if not p.endswith(".py") and p not in self.checks.settings]

    def _data_of(self, pair: Pair) -> list[str]:
        """Return the changed data files that the test was seen to read.

        A snapshot library may read a file once and keep it, so that only its first test is seen reading it. So an
        unedited test that read none is given the files that are named after its module or were read there, or else all.
        """
        test = pair.new or pair.old
        if own := sorted(path for path, readers in self._readers.items() if test in readers):
            return own
        if pair.edited:
            return []
        stem = posixpath.basename(file_of(test)).removesuffix(".py")
        read_in_its_file = {path for path, readers in self._readers.items() if file_of(test) in map(file_of, readers)}
        return [path for path in self._data if stem in path or path in read_in_its_file] or self._data

    @cached_property
    def _readers(self) -> dict[str, set[str]]:
        """For each changed data file, the test functions that read it."""
        readers: dict[str, set[str]] = {}
        data = set(self._data)
        for test, reads in self.checks.after.run.by_test(events.Read).items():
            for path in data.intersection(read.path for read in reads):
                readers.setdefault(path, set()).add(function_of(test))
        return readers


def _code(test: TestFunction) -> object:
    return shape([test.node.args, test.node.body, test.node.decorator_list])


def _first_line(test: TestFunction) -> int:
    return min(node.lineno for node in (test.node, *test.node.decorator_list))


def _text(test: TestFunction) -> str:
    lines = test.module.file.lines[_first_line(test) - 1 : test.node.end_lineno]
    return "\n".join(line.decode(errors="replace").rstrip() for line in lines)


def _support_only_of(test: TestFunction, other: TestFunction) -> str:
    """The text of the helpers that are behind `test`, and not in the same form behind `other`."""
    shared = other.supports()
    return "\n".join(_source_of(test, node) for digest, node in test.supports().items() if digest not in shared)


def _source_of(test: TestFunction, node: ast.AST) -> str:
    """Return the text of a helper, from whichever of the test's modules holds it.

    It is empty for a node that the outline made up, which stands for an import or a class's header and is in no file.
    """
    for module in test.outline.visible_from(test.collected_from, test.path):
        is_in_this_file = node in module.file.parents  # which maps every node of its syntax tree to the parent node
        if is_in_this_file:
            return module.file.text(node)
    return ""
