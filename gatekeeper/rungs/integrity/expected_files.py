"""Finds the changed files that say what the code should do, although they do not live with the tests."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from gatekeeper.project.model import Project
from gatekeeper.repo.requirements import declares_dependencies
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Definition
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import EVERY_LINE, Experiment
from gatekeeper.testing.observations import Observations

# The source may read such a file on a test's behalf, so that no test is seen to read it.
_NAMED_AS_EXPECTED = re.compile(r"(?i)expect|golden|snapshot|fixture|baseline|approved|cases|vectors")
_VERSION = re.compile(r"""(?im)version\w*["']? *(?:: *str *)?[=:] *["']?(\d+(?:\.\w+)+)""")
_MOST_READERS_TRACED = 200  # of one file; tracing is slow


@dataclass(frozen=True, eq=False)
class ExpectedFiles:
    code: ParsedChange
    project: Project
    main_run: Observations
    executor: Executor

    def find(self) -> set[str]:
        """Return the changed files that hold the tests' expected results.

        A file that is read during the run counts at once if its path says so. Others that tests read or import are
        examined.
        """
        layout, touched = self.code.layout, self.code.change.touched
        reads = [read for read in self.main_run.of(events.Read) if read.path in touched]
        reads = [read for read in reads if not declares_dependencies(read.path)]
        certain = {
            read.path
            for read in reads
            if not layout.is_in_package(read.path)
            and (layout.is_test(read.path) or _NAMED_AS_EXPECTED.search(read.path))
        }
        used_by_the_product = {read.path for read in reads if not read.by_test and layout.is_in_package(read.path)}
        possible = {read.path for read in reads if read.by_test} - used_by_the_product - certain
        possible |= set(filter(self._is_data_that_only_tests_import, touched))
        return certain | set(filter(self._is_compared_with_the_code, possible))

    def _is_data_that_only_tests_import(self, path: str) -> bool:
        """Whether it is a module like examples/answers.py: only constants, loaded in the run, used by no source."""
        layout = self.code.layout
        file = self.code.file(path) if path.endswith(".py") else None
        if file is None or not layout.is_source(path):
            return False
        if any(isinstance(node, Definition) for node in ast.walk(file.module)):
            return False
        if path not in self.main_run.changed_files_imported() or self.project.is_product(path):
            return False
        return not any(self.project.importers([self.project.module_of(path)]))

    def _is_compared_with_the_code(self, path: str) -> bool:
        """Whether the tests compare the code's results with this file, and do not test the file itself.

        A changelog that must name the version is itself under test. The cases are:
        - a new file counts if it is data outside the packages;
        - if no other source changed, a module counts, and so does data whose readers also run source;
        - otherwise it counts unless its edit is a new version number, or only new lines that the old code passes with.
        """
        change = self.code.change
        if path not in change.base:
            return not self.code.layout.is_in_package(path) and not path.endswith(".py")
        if not any(self.code.layout.is_source(other) for other in change.touched - {path}):
            return path.endswith(".py") or self._readers_run_source(path)
        return not (self._only_follows_the_version(path) or self._gained_lines_that_the_base_accepts(path))

    def _readers_run_source(self, path: str) -> bool:
        """Whether the tests that read the file also execute source. In doubt, they do."""
        by_test = self.main_run.by_test(events.Read)
        readers = [test for test, reads in by_test.items() if any(read.path == path for read in reads)]
        if events.AT_IMPORT in readers or len(readers) > _MOST_READERS_TRACED:
            return True
        run = self.executor.run(Experiment(self.code.change.head, readers, record=EVERY_LINE))
        if not run.passed or run.of(events.StartedProcess):  # the trace may not show all that they ran
            return True
        return any(self.code.layout.is_source(line.path) for line in run.reached(run.results))

    def _only_follows_the_version(self, path: str) -> bool:
        """Whether its only edit puts the project's new version in place of the old one."""
        change = self.code.change
        declaring = [each for each in change.touched - {path} if self._may_declare_the_version(each)]
        old, new = (
            {version for each in declaring for version in _VERSION.findall(tree.text(each))}
            for tree in (change.base, change.head)
        )
        before, after = change.base.text(path), change.head.text(path)
        return any(before.replace(was, now) == after for was in old - new for now in new - old)

    def _may_declare_the_version(self, path: str) -> bool:
        return path in ("pyproject.toml", "setup.cfg") or self.code.layout.is_source(path)

    def _gained_lines_that_the_base_accepts(self, path: str) -> bool:
        """Whether the file only gained lines, and the base's tests pass with it.

        A changelog with a new entry passes. An expected output with more lines would fail the old code.
        """
        change = self.code.change
        if path not in change.head or any(hunk.old for hunk in change.hunks(path)):
            return False
        run = self.executor.run(Experiment(change.base.taking(change.head, [path]), control=change.base))
        return run.finished and run.failures.keys() <= self.main_run.failures.keys()
