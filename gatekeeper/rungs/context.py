"""The context that each rung is given: the change, the settings, and the services that rungs share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE, Config
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.report import RungResult, Severity, Shard
from gatekeeper.rules.severity import severity_of
from gatekeeper.system import cancellation
from gatekeeper.system.cache import Cache
from gatekeeper.system.once import Once
from gatekeeper.system.user import User
from gatekeeper.trial import location
from gatekeeper.trial.copy import remove
from gatekeeper.trial.workspace import Workspace

if TYPE_CHECKING:
    from gatekeeper.checkers.checker import Checker
    from gatekeeper.mutation.candidates import MutantFinder
    from gatekeeper.rungs.reviews import Reviews
    from gatekeeper.syntax.changes import ParsedChange
    from gatekeeper.testing.main_run import MainRun
    from gatekeeper.testing.reuse import EarlierResults
    from gatekeeper.testing.runner import PytestRunner
    from gatekeeper.testing.workers import WorkerPool
    from gatekeeper.trial.interpreter import Python

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """What the caller chose, as opposed to what the project's settings say."""

    directory: Path = Path()
    base: str | None = None
    project: str | None = None  # the project's folder from the repository's root; default: found from `directory`
    config: Path | None = None
    python: str | None = None
    task: str | None = None  # the text of the task, for the judge
    up_to: str | None = None
    keep_going: bool = False
    fail_fast: bool = False
    affected: bool = False  # run only the tests that the edits since the last run can reach
    require: tuple[str, ...] = ()  # verifiers that this change must meet
    use_cache: bool = True
    shard: Shard | None = None
    user: User | None = None  # runs the change's code; only root can choose one
    withheld: frozenset[str] = frozenset()  # variables that the change's code must not see
    judge_key: str = field(default_factory=lambda: os.environ.get(JUDGE_KEY_VARIABLE, ""), repr=False)


@dataclass(frozen=True, eq=False)
class Context:
    change: Change
    config: Config
    options: Options
    workspace: Workspace
    below: tuple[RungResult, ...] = ()  # the lower rungs' results; given to the judge and the person
    reviews: Reviews | None = None  # the pull request's, where there is one
    _shared: Once = field(default_factory=Once, repr=False)

    @property
    def python(self) -> Python:
        return self.workspace.python

    @property
    def cache(self) -> Cache:
        return self.workspace.cache

    @property
    def layout(self) -> Layout:
        return self.layout_of(self.change.head)

    @property
    def base_layout(self) -> Layout:
        return self.layout_of(self.change.base)

    def layout_of(self, tree: Tree) -> Layout:
        """Which of a tree's files are source and which are tests."""
        make = partial(Layout, tree, self.config.verifiers.folder, self.config.tests.paths)
        return self._shared.get(tree, make) if tree in (self.change.head, self.change.base) else make()

    # The services below are made once for all rungs. Each is imported late, since a cached run needs none.

    @property
    def code(self) -> ParsedChange:
        from gatekeeper.syntax.changes import ParsedChange
        from gatekeeper.syntax.source import Parser

        parser = Parser(self.workspace.syntax_tree)
        return self._shared.get("code", lambda: ParsedChange(self.change, self.layout, self.base_layout, parser))

    @property
    def linter(self) -> Checker:
        from gatekeeper.checkers import LINTERS

        return self._checker(LINTERS, self.config.lint.args)

    @property
    def type_checker(self) -> Checker:
        from gatekeeper.checkers import TYPE_CHECKERS

        return self._checker(TYPE_CHECKERS, self.config.mypy.args)

    @property
    def pytest(self) -> PytestRunner:
        from gatekeeper.testing.runner import PytestRunner

        return self._shared.get("pytest", lambda: PytestRunner(self.workspace, self.config.tests, self.layout_of))

    @property
    def main_run(self) -> MainRun:
        """The run of the whole suite that the tests, integrity and proof rungs share."""
        from gatekeeper.testing.main_run import Request, has_tests, run_suite

        options = self.options

        def collect_base() -> None:
            climbs_on = self.config.integrity.enabled and options.up_to != "tests" and not options.fail_fast
            if climbs_on and self.change.files_in_repository and has_tests(self.base_layout, self.config.tests):
                self.workspace.in_background(self.pytest.collect_base_offline)  # the integrity rung will need it

        def run() -> MainRun:
            self.expect_pending_tests_to_fail()
            fail_fast = options.fail_fast and severity_of("tests/failed", Severity.FAIL, self.config) is Severity.FAIL
            return run_suite(self.pytest, self.code, Request(options.shard, fail_fast, options.affected), collect_base)

        return self._shared.get("main run", run)

    @property
    def earlier_results(self) -> EarlierResults:
        from gatekeeper.testing.collection import Collection
        from gatekeeper.testing.reuse import EarlierResults

        return self._shared.get(
            "earlier", lambda: EarlierResults(self.pytest, Collection.of(self.code, self.main_run.run))
        )

    def workers_for(self, tests: Iterable[str]) -> WorkerPool:
        """A pool of workers on the head. It stays warm until the run ends, so that a later rung can use it too."""
        from gatekeeper.testing.results import file_of
        from gatekeeper.testing.workers import WorkerPool

        pools: list[WorkerPool] = self._shared.get("pools", list)
        files = {*map(file_of, tests)}
        if not (pools and files <= set(pools[-1].tests)):
            pools.append(self.workspace.keep_open(WorkerPool(self.pytest, self.change.head, sorted(files))))
        return pools[-1]

    @property
    def mutants(self) -> MutantFinder:
        from gatekeeper.mutation.candidates import MutantFinder

        return self._shared.get("mutants", lambda: MutantFinder(self.code))

    def expect_pending_tests_to_fail(self) -> None:
        """From now on, a test that a pending verifier names counts as an expected failure."""
        if self.change.head.under(self.config.verifiers.folder):
            from gatekeeper.rungs.verifiers.pending import pending_tests

            self.pytest.pending = pending_tests(self)

    def once(self, work: Callable[[Context], T]) -> T:
        """Compute a value once and share it between rungs."""
        return self._shared.get(work, lambda: work(self))

    def with_config(self, config: Config) -> Context:
        """The same change under other settings."""
        self.workspace.sandbox_settings = config.sandbox
        return replace(self, config=config, _shared=Once())

    def _checker(self, kinds: tuple[type[Checker], ...], args: tuple[str, ...]) -> Checker:
        from gatekeeper.checkers.choice import used_by_project

        def make() -> Checker:
            wanted = used_by_project(kinds, self.workspace) or kinds[0]
            if wanted.can_run(self.workspace):
                return wanted(self.workspace, args, self.layout_of, self.code.parser)
            doubt = f"the project uses {wanted.name}, which is not installed, so {kinds[0].name} ran in its place"
            return kinds[0](self.workspace, (), self.layout_of, self.code.parser, {doubt}, stands_in_for=wanted)

        return self._shared.get(kinds, make)


@contextlib.contextmanager
def open_context(options: Options, change: Change | None = None) -> Iterator[Context]:
    """Yield a context for the working tree, or for `change`, under default settings. Clean up afterwards."""
    start = options.directory.absolute()
    git = change.git if change else Git.find(start)
    scratch, workspace = location.temporary_folder(git.root), None

    def clean_up() -> None:
        if workspace:
            workspace.close()
        remove(scratch)

    try:
        change = change or Change.of_working_tree(git, start, options.base, scratch, options.project)
        cache = Cache.of(change.root) if options.use_cache else Cache()
        workspace = Workspace(change, scratch, cache, options.python, options.user, options.withheld)
        yield Context(change, Config(), options, workspace)
    finally:
        cancellation.finish(clean_up)
