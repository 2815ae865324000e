"""The context that each rung is given: the change, the settings, and the objects that rungs share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.core.settings import DISPOSABLE_VARIABLE, JUDGE_KEY_VARIABLE, Config
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Report, RungResult, Shard
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.system import cancellation, watchdog
from gatekeeper.system.cache import Cache
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.system.once import Once
from gatekeeper.system.user import User
from gatekeeper.trial import location
from gatekeeper.trial.copy import remove
from gatekeeper.trial.workspace import Workspace

if TYPE_CHECKING:
    from gatekeeper.checkers.checker import Checker
    from gatekeeper.mutation.candidates import MutantFinder
    from gatekeeper.project.model import Project
    from gatekeeper.rungs.reviews import Reviews
    from gatekeeper.rungs.shared import SharedParts
    from gatekeeper.rungs.verifiers.shared import SharedVerifiers
    from gatekeeper.syntax.changes import ParsedChange
    from gatekeeper.testing.executor import Executor
    from gatekeeper.testing.main_run import MainRun
    from gatekeeper.testing.reuse import EarlierResults
    from gatekeeper.trial.interpreter import Python


@dataclass(frozen=True)
class Options:
    """What the caller chose, as opposed to what the project's settings say."""

    directory: Path = Path()
    base: str | None = None
    project: str | None = None  # the project's folder from the repository's root; default: found from `directory`
    config: Path | None = None
    python: str | None = None
    disposable: str | None = None  # the services that experiments may reach; default: from the environment
    task: str | None = None  # the text of the task, for the judge
    claims: tuple[str, ...] = ()  # what the pull request says of itself: its title, and the issues that it closes
    up_to: str | None = None
    keep_going: bool = False
    fail_fast: bool = False
    affected: bool = False  # run only the tests that the edits since the last run can reach
    require: tuple[str, ...] = ()  # verifiers that this change must meet
    use_cache: bool = True
    shard: Shard | None = None
    user: User | None = None  # runs the change's code; only root can choose one
    withheld: frozenset[str] = frozenset()  # variables that the change's code must not see
    variables: Mapping[str, str] = field(default_factory=dict)  # those that it gets in place of ours
    kept_probes: tuple[WrittenProbe, ...] = ()  # from earlier checks, where the cache does not hold them
    why_no_probes: str = ""  # why the judge may not run the change's code here
    notify: Callable[[str], None] = field(default=lambda _: None, repr=False)  # gets early news of a failure
    judge_key: str = field(default_factory=lambda: os.environ.get(JUDGE_KEY_VARIABLE, ""), repr=False)


@dataclass(frozen=True, eq=False)
class Context:
    change: Change
    config: Config
    options: Options
    workspace: Workspace
    report: Report | None = None  # with the lower rungs' results; given to the judge and the person
    reviews: Reviews | None = None  # the pull request's, where there is one
    pending_tests: frozenset[str] = frozenset()  # may fail, since a pending verifier waits for them
    _made: Once = field(default_factory=Once, repr=False)

    @property
    def below(self) -> tuple[RungResult, ...]:
        return self.report.rungs if self.report else ()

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
        """Return the tree's layout, which says what is source and what is test. The base's and the head's are kept."""
        make = partial(Layout, tree, self.config.verifiers.folder, self.config.tests.paths)
        return self._made.get(tree, make) if tree in (self.change.head, self.change.base) else make()

    @property
    def project(self) -> Project:
        return self.project_of(self.change.head)

    @property
    def base_project(self) -> Project:
        return self.project_of(self.change.base)

    def project_of(self, tree: Tree) -> Project:
        return self._parts.project_of(tree)

    @property
    def code(self) -> ParsedChange:
        return self._parts.code()

    @property
    def linter(self) -> Checker:
        return self._parts.linter()

    @property
    def type_checker(self) -> Checker:
        return self._parts.type_checker()

    @property
    def executor(self) -> Executor:
        return self._parts.executor(self.pending_tests)

    @property
    def verifiers(self) -> SharedVerifiers:
        return self._parts.verifiers(self.options.require)

    @property
    def mutants(self) -> MutantFinder:
        return self._parts.mutants()

    @property
    def main_run(self) -> MainRun:
        """The run of the whole suite that the rungs from `tests` up share."""
        options = self.options
        return self._parts.main_run(self.executor, options.shard, options.fail_fast, options.affected, options.up_to)

    @property
    def earlier_results(self) -> EarlierResults:
        return self._parts.earlier_results(self.executor, self.main_run)

    def with_pending_tests(self) -> Context:
        """Return a context in which the tests that a pending verifier waits for may fail.

        A rung that runs tests calls this. The first call runs the pending verifiers.
        """
        settings = self.config.verifiers
        if not (settings.enabled and self.change.head.under(settings.folder)):
            return self
        return replace(self, pending_tests=self.verifiers.pending_tests)

    def with_config(self, config: Config) -> Context:
        """Return a context for the same change under other settings. The sandbox keeps the settings that it has."""
        return replace(self, config=config, pending_tests=frozenset(), _made=Once())

    @property
    def _parts(self) -> SharedParts:
        from gatekeeper.rungs.shared import SharedParts  # slow to import, and a cached run does without it

        return self._made.get(SharedParts, lambda: SharedParts(self.workspace, self.config, self.layout_of))


@contextlib.contextmanager
def open_context(
    options: Options, change: Change | None = None, settings_for: Callable[[Change], Config] = lambda _: Config()
) -> Iterator[Context]:
    """Yield a context for the working tree, or for `change`. Clean up afterwards."""
    start = options.directory.absolute()
    named = os.environ.get(DISPOSABLE_VARIABLE, "") if options.disposable is None else options.disposable
    disposable = Disposable.of(named)
    git = change.git if change else Git.find(start)
    scratch = location.temporary_folder(git.root)
    workspace: Workspace | None = None
    watchdog_process = contextlib.ExitStack()

    def clean_up() -> None:
        with watchdog_process:  # it ends last, even if a step before it fails
            try:
                if workspace:
                    cancellation.finish(workspace.close)  # or Ctrl-C would remove the folder while it is in use
            finally:
                remove(scratch)

    try:
        change = change or Change.of_working_tree(git, start, options.base, scratch, options.project)
        cache = Cache.of(change.root) if options.use_cache else Cache()
        config = settings_for(change)
        workspace = Workspace(
            change,
            scratch,
            cache,
            options.python,
            options.user,
            options.withheld,
            config.sandbox,
            disposable,
            variables=options.variables,
            notify=options.notify,
        )
        watchdog_process.enter_context(watchdog.watching(workspace.family, scratch))
        yield Context(change, config, options, workspace)
    finally:
        cancellation.finish(clean_up)
