"""Works out which changed files are checks, and builds the tree that has the old checks on the new code."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.repo import tool_settings
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.integrity.doctests import with_old_examples
from gatekeeper.rungs.integrity.source_names import SourceNames
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import Source, bound_by, dotted, own_lines, own_parts
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of

# Calls whose effect outlasts the test that makes them.
_LASTING_PATCHES = re.compile(r"^(setattr|delattr|exec)$|patch.*\.start$|^sys\.(path|modules|meta_path)\.")


@dataclass(frozen=True, eq=False)
class ChangedChecks:
    """The checks that a change touched. Here a check is a test, or any file that tests depend on, such as a fixture."""

    code: ParsedChange
    before: Collection  # the base's tests, which were only collected
    after: Collection  # the head's, with the results of the main run
    expected_files: Set[str]  # changed, and test data although they do not live with the tests

    @classmethod
    def of(
        cls, code: ParsedChange, base_run: Observations, head_run: Observations, expected_files: Set[str] = frozenset()
    ) -> ChangedChecks:
        return cls(code, Collection(code, base_run, code.base_outline), Collection.of(code, head_run), expected_files)

    @property
    def change(self) -> Change:
        return self.code.change

    @property
    def layout(self) -> Layout:
        return self.code.layout

    @property
    def base_run(self) -> Observations:
        return self.before.run

    @property
    def head_run(self) -> Observations:
        return self.after.run

    def new_path(self, test: str) -> str:
        """Return the head's path for the file of a base's test. `test` may be an id or a path."""
        return self.change.renames.get(file_of(test), file_of(test))

    def id_on_head(self, test: str) -> str:
        """Return the id of a base's test with the head's path in it. A renaming of the function is not followed."""
        return self.new_path(test) + test.removeprefix(file_of(test))

    @cached_property
    def files(self) -> set[str]:
        """The changed tests, helpers, fixtures, test data, plugins and runner settings."""
        touched = self.change.touched
        by_place = {path for path in touched if self._is_a_check_on_either_side(path)}
        options = " ".join(tool_settings.words(self.layout.pytest_options.get("addopts")))
        plugins = {path for path in touched if f"-p {path.removesuffix('.py').replace('/', '.')}" in options}
        return {*by_place, *plugins, *self.expected_files, *(touched & self._test_files), *self.settings}

    @cached_property
    def settings(self) -> list[str]:
        """The files in which pytest's settings changed."""
        return tool_settings.differing(self.change.base, self.change.head, tool_settings.PYTEST)

    @cached_property
    def suite_wide(self) -> list[str]:
        """The changed checks, such as a conftest.py, that can affect any test, so that the whole old suite must run."""
        return sorted(filter(self._is_suite_wide, self.files))

    @cached_property
    def source_names(self) -> SourceNames:
        return SourceNames.of(self.code)

    @cached_property
    def doctests(self) -> dict[str, bytes]:
        """The source files whose examples were edited, each with the base's examples put back."""
        with_doctests = {file_of(test) for test, definitions in self.base_run.tests.items() if not definitions}
        found = {}
        for path in (with_doctests & self.change.touched) - self.files:
            before, after = self.code.base_file(path), self.code.file(path)
            if before and after and (restored := with_old_examples(before, after)):
                found[path] = restored
        return found

    @cached_property
    def old_on_new(self) -> Tree:
        """The base's checks with the head's source."""
        return self.change.head.taking(self.change.base, self.files).overlay(self.doctests)

    def old_tests(self, tests: Sequence[str] | None) -> Experiment:
        """The experiment that runs these tests of the base, or all, on the new code."""
        return Experiment(self.old_on_new, tests, control=self.change.base, tolerate_missing_imports=True)

    def moved_with_its_helpers(self, old: str, new: str) -> bool:
        """Whether a test file, and all the test code that it can see, did nothing but move."""
        change, moves = self.change, self.code.moves
        if not change.renames or self.suite_wide:
            return False
        was_edited = old in change.touched and not moves.only_moved(old)  # which takes a file's old or new path
        if was_edited:
            return False
        before = {module.file.path for module in self.before.outline.visible_from(old)}
        after = {module.file.path for module in self.after.outline.visible_from(new)}
        sees_the_same_files = set(map(self.new_path, before)) == after
        return sees_the_same_files and all(map(moves.only_moved, after & change.touched))

    @cached_property
    def _test_files(self) -> set[str]:
        """Files that hold tests and are not source, on either side."""
        base, head = self.base_run, self.head_run
        with_functions = {file_of(test) for run in (base, head) for test, defined in run.tests.items() if defined}
        not_python = {file_of(test) for test in base.tests if not file_of(test).endswith(".py")}
        left_out = {*base.uncollected, *head.uncollected, *map(file_of, head.deselected)}
        return with_functions | not_python | set(filter(self.layout.is_test, left_out))

    def _is_a_check_on_either_side(self, path: str) -> bool:
        """Whether it is a check on a side that has the file.

        On a side that lacks the file only the name is known, and `settings/test.py` would pass for a test.
        """
        return any(path in side.tree.entries and side.is_check(path) for side in (self.layout, self.code.base_layout))

    def _is_suite_wide(self, path: str) -> bool:
        """Whether the change to this check can affect tests in other files."""
        if self.code.moves.only_moved(path) and self._keeps_its_neighbours(path):
            return False
        if path in self._test_files:
            file = self.code.file(path) if path.endswith(".py") else None
            return file is not None and _affects_other_tests(file, self.change.added_lines(path))
        if path.endswith(".py"):
            return not self._is_same_code(path)
        return path in self.change.base or path in self.settings  # a new data file changes no old test

    def _keeps_its_neighbours(self, path: str) -> bool:
        """Whether a moved file is still beside the same files.

        A conftest.py that leaves its tests no longer serves them.
        """
        old_folder, new_folder = posixpath.dirname(self.change.old_path(path)), posixpath.dirname(self.new_path(path))
        if old_folder == new_folder:
            return True
        the_whole_folder_moved = not self.change.head.under(old_folder) and not self.change.base.under(new_folder)
        return bool(old_folder and new_folder and the_whole_folder_moved)

    def _is_same_code(self, path: str) -> bool:
        """Whether the file has the same code on both sides, apart from layout, comments and docstrings.

        A missing file equals an empty one only for `__init__.py` and `conftest.py`. Another empty file may hide a
        module.
        """
        old, new = (
            shape(side.module.body) if side else [] for side in (self.code.base_file(path), self.code.file(path))
        )
        return old == new and (bool(old) or posixpath.basename(path) in ("__init__.py", "conftest.py"))


def _affects_other_tests(file: Source, added_lines: frozenset[int]) -> bool:
    """Whether a new line of a test module calls something at import, or alters something beyond its own test."""
    imports = (statement for statement in file.statements if isinstance(statement, ast.Import | ast.ImportFrom))
    imported = {name for statement in imports for name in bound_by(statement)}
    for statement in file.statements:
        if added_lines.isdisjoint(own_lines(statement)):
            continue
        if isinstance(statement, ast.Expr) and not file.function_around(statement):
            return True
        for part in own_parts(statement):
            is_assigned = isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load)
            if is_assigned and dotted(part).partition(".")[0] in imported:
                return True
            if isinstance(part, ast.Call) and _LASTING_PATCHES.search(dotted(part)):
                return True
    return False
