"""Starts pytest in a trial, with our plugin and a plan of what to run."""

from __future__ import annotations

import importlib.util
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gatekeeper.core.settings import Tests
from gatekeeper.errors import GateError
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime import tracing
from gatekeeper.system.cache import digest
from gatekeeper.system.once import Once
from gatekeeper.testing import results
from gatekeeper.testing.conventions import Conventions, exclusions_of_ci
from gatekeeper.testing.databases import Databases
from gatekeeper.testing.results import Run
from gatekeeper.testing.sandbox_needs import SandboxNeeds
from gatekeeper.trial import outside_state
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.trial import Access, Trial
from gatekeeper.trial.workspace import Workspace

_LENT = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
_LENT_BEFORE_3_11 = ("exceptiongroup", "tomli", "typing_extensions")


@dataclass(frozen=True)
class Plan:
    """What the plugin is asked to do. The default is the project's own run."""

    select: tuple[str, ...] | None = None  # ids, functions or files
    experiment: bool = False  # no coverage floor, no shuffling
    list_all: bool = False  # collect and list every test, whichever are selected
    lenient: bool = False  # a name that a test module cannot import fails only the tests that use it
    collect_only: bool = False
    tracebacks: bool = True
    fail_fast: bool = False
    in_given_order: bool = False  # run the selected tests in the order of `select`
    shard: tuple[int, int] | None = None
    times: Mapping[str, float] = field(default_factory=dict)
    probes: Mapping[str, list[int]] = field(default_factory=dict)  # statements whose execution is logged
    reads: bool = False  # log the data files that are read
    serve: tuple[int, int] | None = None  # the pipes of a fork server
    job: Mapping[str, Any] | None = None  # one job of a worker, for a process of its own
    plain: bool = False  # with none of our instrumentation, to confirm that it is not the cause of a failure
    migrated_as: str | None = None  # the `source_digest` of another tree whose database will do; "" to migrate afresh
    plugins: tuple[str, ...] = ()  # more pytest plugins, by module name
    env: Mapping[str, str] = field(default_factory=dict)  # more environment variables


@dataclass(eq=False)
class PytestRunner:
    workspace: Workspace
    settings: Tests
    layout_of: Callable[[Tree], Layout]
    needs: SandboxNeeds = field(default_factory=SandboxNeeds)
    pending: frozenset[str] = frozenset()  # test functions that may fail, because a pending verifier names them
    _examined: set[str] = field(default_factory=set)  # tests whose needs have been looked into
    _shared: Once = field(default_factory=Once)

    def run(self, trial: Trial, plan: Plan, timeout: float | None = None) -> Run:
        command, env, log = self.prepare(trial, plan)
        done = trial.run(command, env=env, timeout=timeout or self.settings.timeout)
        if not plan.job:  # which may have had a mutant in place
            self.keep_database(trial, log)
        return self.read_log(trial, log, Run(done.code, trial.relative(done.output), done.seconds, done.timed_out))

    def run_on(self, tree: Tree, access: Access, select: Iterable[str] | None = None, **plan: Any) -> Run:
        """Run some tests, or all, in a copy of their own, with nothing that makes the result depend on luck."""
        with self.workspace.trial(tree, access=access) as trial:
            return self.run(trial, Plan(None if select is None else tuple(select), experiment=True, **plan))

    def on_base(self, select: Iterable[str] | None = None, **plan: Any) -> Run:
        """Run the base's tests on the base's code. Being unaltered, they use the network only if they need it."""
        return self.run_on(self.workspace.change.base, Access.ONLINE, select, **plan)

    def known_on_base(self, select: Iterable[str], access: Access = Access.ONLINE, **plan: Any) -> Run:
        """As `on_base`, but a run in which nothing failed is kept for as long as the base and the environment are."""
        key, base, cache = repr((sorted(select), access.name, plan)), self.workspace.change.base, self.workspace.cache

        def load_or_run() -> Run:
            kept = cache.get(key)
            if kept and kept["state"] == self._state:
                return results.from_plain(kept["run"])
            run = self.run_on(base, access, select, **plan)
            if run.finished and not run.failures:
                cache.put(key, {"state": self._state, "run": results.to_plain(run)})
            return run

        return self._shared.get(key, load_or_run)

    @property
    def base_collection(self) -> Run:
        """Every test that the base collects. None is run, but those that a mark skips have that result."""
        run = self.collect_base_offline()
        denied = {what for what, mark in run.lines.get(tracing.AT_IMPORT, ()) if mark == tracing.DENIED}
        may_differ = denied - {tracing.LISTENING} or (denied and (run.results or run.uncollected))
        if run.finished and not (run.failures or may_differ):
            return run
        return self.known_on_base((), list_all=True, lenient=True)

    def collect_base_offline(self) -> Run:
        """Without the network it cannot disturb the tests' services, so it may run beside the main run."""
        return self.known_on_base((), Access.OFFLINE, list_all=True, lenient=True)

    @property
    def setup_digest(self) -> str:
        """What a test's result depends on, apart from the head's files and what is installed."""
        workspace = self.workspace
        ours = os.stat(__file__).st_mtime_ns
        settings = (self.settings, workspace.sandbox_settings)
        return digest(workspace.change.base_sha, workspace.executable, settings, __file__, ours)

    def experiment(self, tree: Tree, original: Tree, select: Collection[str] | None = None, **plan: Any) -> Run:
        """Run tests on an altered `tree`. They get the network only if they need it on the `original` one."""
        access = self.needs.access_for(select)
        run = self.run_on(tree, access, select, **plan)
        doubtful = self.needs.doubtful(run) - self._examined - self.needs.failing
        self._examined |= doubtful
        if doubtful or not run.finished:
            self.learn_needs(original, doubtful if run.finished else select)
            if self.needs.access_for(select) is not access:
                return self.run_on(tree, Access.ONLINE, select, **plan)
        return run

    def learn_needs(self, tree: Tree, select: Collection[str] | None) -> None:
        """Find out what these tests need from the sandbox, by running them unaltered."""
        offline = self.run_on(tree, Access.OFFLINE, select)
        self.needs.learn(offline, lambda: self.run_on(tree, Access.ONLINE, select))

    def keep_database(self, trial: Trial, log: Path) -> None:
        if "django" in self.workspace.python.modules:
            self._databases.keep(trial, log.with_suffix(""), self.source_digest(trial.tree))

    def source_digest(self, tree: Tree) -> str:
        """All that a test on `tree` depends on, apart from the test modules."""
        tests = set(self.layout_of(tree).test_modules)
        return digest(self._state, sorted(item for item in tree.entries.items() if item[0] not in tests))

    @cached_property
    def _databases(self) -> Databases:
        return Databases(self.workspace.cache)

    @cached_property
    def _state(self) -> str:
        workspace = self.workspace
        ignored = sorted((path, s.key) for path, s in workspace.extras.items() if path.endswith((".py", ".so", ".env")))
        return digest(self.setup_digest, workspace.python.distributions, outside_state.variables(), ignored)

    def read_log(self, trial: Trial, log: Path, run: Run) -> Run:
        results.read(trial.read(log).replace(os.fsencode(trial.root) + b"/", b""), run)
        if run.strays:
            raise GateError(
                f"the tests imported {run.strays[0]}, not Gatekeeper's copy of that file, so they checked other code; "
                "remove the absolute path or import hook that points there"
            )
        self.needs.mark_denied(run)
        return run

    def prepare(self, trial: Trial, plan: Plan) -> tuple[list[str], dict[str, str], Path]:
        """Return pytest's command line, its environment, and the path that it will log to."""
        layout, workspace = self.layout_of(trial.tree), self.workspace
        conventions = Conventions.of(layout, workspace.python)
        log = trial.spare / f"{os.urandom(6).hex()}.log"
        facts = {
            "log": str(log),
            "root": str(trial.root),
            "roots": [os.path.normpath(trial.root / root) for root in workspace.import_roots(layout)],
            "removed": [path for path in workspace.change.touched if path.endswith(".py") and path not in trial.tree],
            "conventions": vars(conventions),
            "test_code": [path for path in trial.tree.files if path.endswith(".py") and layout.is_test(path)],
            "verifiers": layout.verifiers.rstrip("/"),
            "workers": self.settings.workers,
            "pending": sorted(self.pending),
            "has_settings": bool(layout.pytest_options),
            "databases": "",
        }
        if "django" in workspace.python.modules:
            key = self.source_digest(trial.tree) if plan.migrated_as is None else plan.migrated_as
            self._databases.provide(trial, log.with_suffix(""), key if plan.experiment and not plan.plain else "")
            facts["databases"] = str(log.with_suffix(""))
        file = trial.write(log.with_suffix(".plan"), json.dumps(vars(plan) | facts).encode())
        wants_plugin = conventions.uses_django or "DJANGO_SETTINGS_MODULE" in str(layout.pytest_options).upper()
        lent = os.pathsep.join(filter(None, [self.lent, self._lent_django_plugin if wants_plugin else ""]))
        env = trial.env(GATEKEEPER_PLAN=str(file), GATEKEEPER_LENT=lent, PYTHONSAFEPATH="1", **plan.env)
        if trial.access is Access.FULL and not plan.plain:
            env["GATEKEEPER_READ_LOG"] = str(workspace.read_log)
        if plan.experiment:
            env.setdefault("PYTHONHASHSEED", "0")
        command = [workspace.python.executable, str(RUNTIME / "run_tool.py"), "pytest"]
        command += ["-p", "gatekeeper_runtime.plugin", f"--rootdir={trial.root}", *self.exclusions]
        command += self.settings.args
        command += [word for plugin in plan.plugins for word in ("-p", plugin)]
        command += ["--collect-only", "-qq"] * plan.collect_only
        if plan.list_all and env.get("PYTHONDONTWRITEBYTECODE"):
            command.append("--assert=plain")  # with no bytecode kept, rewriting assertions is most of collection's cost
        return command, env, log

    @cached_property
    def exclusions(self) -> tuple[str, ...]:
        """What the project's CI leaves out, unless Gatekeeper's settings have arguments of their own."""
        return () if self.settings.args else exclusions_of_ci(self.workspace.change.base)

    @cached_property
    def lent(self) -> str:
        """For a project with no pytest, a folder that holds ours and none of our other packages."""
        python = self.workspace.python
        if "pytest" in python.modules:
            return ""
        if python.version < (3, 10):
            raise GateError(
                f"{python.executable} has no pytest, and Gatekeeper's needs Python 3.10; install pytest there"
            )
        return self._lend(_LENT + (_LENT_BEFORE_3_11 if python.version < (3, 11) else ()))

    @cached_property
    def _lent_django_plugin(self) -> str:
        return "" if "pytest_django" in self.workspace.python.modules else self._lend(["pytest_django"])

    def _lend(self, packages: Iterable[str]) -> str:
        folder = self.workspace.scratch / f"lent-{os.urandom(4).hex()}"
        folder.mkdir()
        for name in packages:
            spec = importlib.util.find_spec(name)
            if spec and spec.origin:
                place = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
                for part in (place, *place.parent.glob(f"{name}-*.dist-info")):  # pytest asks for their versions
                    (folder / part.name).symlink_to(part)
        return str(folder)
