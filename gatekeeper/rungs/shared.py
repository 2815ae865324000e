"""Makes the objects that the rungs share. Each is made once, when a rung first asks for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gatekeeper.checkers import LINTERS, TYPE_CHECKERS
from gatekeeper.checkers.checker import Checker
from gatekeeper.checkers.choice import used_by_project
from gatekeeper.core.settings import Config, StaticCheck
from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.project.model import Project
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Severity, Shard
from gatekeeper.rules.severity import severity_of
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Parser
from gatekeeper.system.once import Once
from gatekeeper.testing import base_tests
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.launcher import Launcher
from gatekeeper.testing.main_run import MainRun, Request, has_tests, run_suite
from gatekeeper.testing.reuse import EarlierResults
from gatekeeper.testing.sandbox_needs import SandboxNeeds
from gatekeeper.trial.access import Access
from gatekeeper.trial.workspace import Workspace

if TYPE_CHECKING:
    from gatekeeper.rungs.verifiers.shared import SharedVerifiers


@dataclass(frozen=True, eq=False)
class SharedParts:
    workspace: Workspace
    config: Config
    layout_of: Callable[[Tree], Layout]
    _needs: SandboxNeeds = field(default_factory=SandboxNeeds)  # one for all executors, so that it is learned once
    _made: Once = field(default_factory=Once)

    def code(self) -> ParsedChange:
        def make() -> ParsedChange:
            change, parser = self.workspace.change, Parser(self.workspace.syntax_tree)
            return ParsedChange(change, self.layout_of(change.head), self.layout_of(change.base), parser)

        return self._made.get("code", make)

    def project_of(self, tree: Tree) -> Project:
        def make() -> Project:
            return Project(self.layout_of(tree), self.code().parser)

        change = self.workspace.change
        return self._made.get(("project", tree), make) if tree in (change.head, change.base) else make()

    def linter(self) -> Checker:
        return self._made.get("linter", lambda: self._checker(LINTERS, self.config.lint))

    def type_checker(self) -> Checker:
        return self._made.get("type checker", lambda: self._checker(TYPE_CHECKERS, self.config.mypy))

    def executor(self, pending_tests: frozenset[str] = frozenset()) -> Executor:
        """Return an executor in whose runs `pending_tests` count as expected failures."""

        def make() -> Executor:
            return Executor(Launcher(self.workspace, self.config.tests, self.layout_of, pending_tests), self._needs)

        return self._made.get(("executor", pending_tests), make)

    def verifiers(self, required_names: tuple[str, ...]) -> SharedVerifiers:
        from gatekeeper.rungs.verifiers.shared import SharedVerifiers  # slow to import, and few projects need it

        def make() -> SharedVerifiers:
            return SharedVerifiers.of(self.executor(), self.config, self.layout_of, required_names)

        return self._made.get(("verifiers", required_names), make)

    def mutants(self) -> MutantFinder:
        return self._made.get("mutants", lambda: MutantFinder(self.code()))

    def main_run(
        self, executor: Executor, shard: Shard | None, fail_fast: bool, affected: bool, up_to: str | None
    ) -> MainRun:
        change = self.workspace.change

        def collect_base() -> None:
            integrity_will_run = self.config.integrity.enabled and up_to not in ("tests", "smoke") and not fail_fast
            base_has_tests = has_tests(self.layout_of(change.base), self.config.tests)
            if integrity_will_run and change.files_in_repository and base_has_tests:
                # Without the network it cannot disturb the tests' services, so it may run beside them.
                self.workspace.in_background(lambda: base_tests.collect_with(executor, Access.OFFLINE))

        one_failure_decides = fail_fast and severity_of("tests/failed", Severity.FAIL, self.config) is Severity.FAIL
        request = Request(shard, one_failure_decides, affected)
        return self._made.get("main run", lambda: run_suite(executor, self.code(), request, collect_base))

    def earlier_results(self, executor: Executor, main_run: MainRun) -> EarlierResults:
        collection = Collection.of(self.code(), main_run.run)
        return self._made.get("earlier results", lambda: EarlierResults(executor.launcher, collection))

    def _checker(self, kinds: tuple[type[Checker], ...], settings: StaticCheck) -> Checker:
        """Make the checker that the project uses. The first of `kinds` is the default, and replaces a missing one."""
        wanted = used_by_project(kinds, self.workspace) or kinds[0]
        parser = self.code().parser
        if wanted.can_run(self.workspace):
            return wanted(self.executor(), settings.args, self.layout_of, parser, also_wanted=settings.also_block)
        doubt = f"the project uses {wanted.name}, which is not installed, so {kinds[0].name} ran in its place"
        return kinds[0](self.executor(), (), self.layout_of, parser, {doubt}, stands_in_for=wanted)
