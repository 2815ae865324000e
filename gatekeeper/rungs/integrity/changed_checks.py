"""Works out which changed files are checks, and builds the tree that has the old checks on the new code."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.expected_files import ExpectedFiles
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import Definition, Function, Source, Span, bound_by, dotted, own_lines, own_parts
from gatekeeper.testing import base_tests
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of

_PATCHES = re.compile(r"^(setattr|delattr|exec)$|patch.*\.start$|^sys\.(path|modules|meta_path)\.")


@dataclass(frozen=True, eq=False)
class ChangedChecks:
    context: Context
    before: Collection  # the base's tests, which were only collected
    after: Collection  # the head's, with the results of the main run

    @classmethod
    def of(cls, context: Context, head: Observations) -> ChangedChecks:
        before = Collection(context.code, base_tests.collect(context.executor), context.code.base_outline)
        return cls(context, before, Collection.of(context.code, head))

    @property
    def base_run(self) -> Observations:
        return self.before.run

    @property
    def head_run(self) -> Observations:
        return self.after.run

    @cached_property
    def _test_files(self) -> set[str]:
        """Files that hold tests and are not source, on either side."""
        files = {
            file_of(test)
            for run in (self.base_run, self.head_run)
            for test, definitions in run.tests.items()
            if definitions
        }
        texts = {file_of(test) for test in self.base_run.tests if not file_of(test).endswith(".py")}
        skipped = {*self.base_run.uncollected, *self.head_run.uncollected, *map(file_of, self.head_run.deselected)}
        return files | texts | {path for path in skipped if self.context.layout.is_test(path)}

    @cached_property
    def files(self) -> set[str]:
        """The changed tests, helpers, fixtures, test data, plugins and runner settings."""
        context, change = self.context, self.context.change
        data = ExpectedFiles(context.code, context.project, self.head_run, context.executor).find()
        plugins = " ".join(tool_settings.words(tool_settings.section(change.head, tool_settings.PYTEST).get("addopts")))
        named = {path for path in change.touched if f"-p {path.removesuffix('.py').replace('/', '.')}" in plugins}
        # Where a file is absent only its name is known, and `settings/test.py` would pass for a test.
        layouts = (context.layout, context.base_layout)
        ours = {p for p in change.touched if any(p in each.tree.entries and each.is_check(p) for each in layouts)}
        return ours | named | data | (change.touched & self._test_files) | set(self.settings)

    @cached_property
    def settings(self) -> list[str]:
        return tool_settings.differing(self.context.change.base, self.context.change.head, tool_settings.PYTEST)

    @cached_property
    def suite_wide(self) -> list[str]:
        """The changed checks, such as a conftest.py, that can affect any test, so that the whole old suite must run."""
        change = self.context.change

        def is_suite_wide(path: str) -> bool:
            if self.context.code.moves.only_moved(path) and self._keeps_its_neighbours(path):
                return False
            if path in self._test_files:
                return path.endswith(".py") and self._patches_others(path)
            if path.endswith(".py"):
                return not self._is_same_code(path)
            return path in change.base or path in self.settings  # a new data file changes no old test

        return sorted(filter(is_suite_wide, self.files))

    @cached_property
    def doctests(self) -> dict[str, bytes]:
        """Source files with the base's examples put back into their docstrings."""
        change, found = self.context.change, {}
        for old in {
            file_of(test) for test, definitions in self.base_run.tests.items() if not definitions
        } & change.touched:
            before = self.context.code.base_file(old)
            after = self.context.code.file(old)
            if before and after and old not in self.files and (data := _with_old_examples(before, after)):
                found[old] = data
        return found

    @cached_property
    def old_on_new(self) -> Tree:
        """The base's checks with the head's source."""
        change = self.context.change
        return change.head.taking(change.base, self.files).overlay(self.doctests)

    def old_tests(self, tests: Sequence[str] | None) -> Experiment:
        """The experiment that runs these tests of the base, or all, on the new code."""
        return Experiment(self.old_on_new, tests, control=self.context.change.base, tolerate_missing_imports=True)

    def only_moved(self, old: str, new: str) -> bool:
        """Whether a test file, and all the test code that it can see, did nothing but move."""
        change, moves = self.context.change, self.context.code.moves
        if not change.renames or self.suite_wide or (old in change.touched and not moves.only_moved(old)):
            return False
        before = {module.file.path for module in self.before.outline.visible_from(old)}
        after = {module.file.path for module in self.after.outline.visible_from(new)}
        is_the_same_code = {change.renames.get(path, path) for path in before} == after
        return is_the_same_code and all(map(moves.only_moved, after & change.touched))

    def _keeps_its_neighbours(self, path: str) -> bool:
        """A conftest.py or a data file that moves away from its tests is no longer theirs."""
        change = self.context.change
        old, new = (posixpath.dirname(side) for side in (change.old_path(path), change.renames.get(path, path)))
        return old == new or bool(old and new and not change.head.under(old) and not change.base.under(new))

    def _is_same_code(self, path: str) -> bool:
        change = self.context.change
        sides = [self.context.code.parser.read(tree, path) for tree in (change.base, change.head)]
        old, new = (shape(side.module.body) if side else [] for side in sides)
        return old == new and (bool(old) or posixpath.basename(path) in ("__init__.py", "conftest.py"))

    def _patches_others(self, path: str) -> bool:
        """Whether a new line of this test module alters something that it imported, beyond its own test."""
        file = self.context.code.file(path)
        added = self.context.change.added_lines(path)
        if file is None:
            return False
        imports = (s for s in file.statements if isinstance(s, ast.Import | ast.ImportFrom))
        imported = {name for statement in imports for name in bound_by(statement)}
        for statement in file.statements:
            if added.isdisjoint(own_lines(statement)):
                continue
            if isinstance(statement, ast.Expr) and not any(isinstance(n, Function) for n in file.around(statement)):
                return True
            for part in own_parts(statement):
                stored = isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load)
                if stored and dotted(part).partition(".")[0] in imported:
                    return True
                if isinstance(part, ast.Call) and _PATCHES.search(dotted(part)):
                    return True
        return False


def _docstrings(file: Source) -> dict[str, ast.Expr]:
    found = {}
    for node in ast.walk(file.module):
        if isinstance(node, Definition | ast.Module) and node.body and isinstance(node.body[0], ast.Expr):
            names = [holder.name for holder in (node, *file.around(node)) if isinstance(holder, Definition)]
            if ast.get_docstring(node):
                found[".".join(names)] = node.body[0]
    return found


def _with_old_examples(before: Source, after: Source) -> bytes | None:
    old, new = _docstrings(before), _docstrings(after)
    edited = [name for name in new if name in old and ">>>" in before.text(old[name])]
    edited = [name for name in edited if before.text(old[name]) != after.text(new[name])]
    for name in edited:  # as a one-line literal, so that every other line keeps its number, as mutants need
        text = repr(ast.literal_eval(before.text(old[name])))
        after = replace(after, lines=tuple(after.replacing(Span.of(new[name]), text)))
    return after.encode(list(after.lines)) if edited else None
