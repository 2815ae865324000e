"""Starts pytest for an experiment: its command line, its plan, its database, and a pytest to lend if there is none."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gatekeeper.core.settings import Tests
from gatekeeper.errors import GateError
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime.events import LOG_SUFFIX, ImportedOriginal
from gatekeeper.system.cache import Entry, digest
from gatekeeper.system.once import Once
from gatekeeper.testing import libraries, recording, times
from gatekeeper.testing.ci_options import additions_of_ci, declared_options, exclusions_of_ci, own_options_of_ci
from gatekeeper.testing.command import runtime_script
from gatekeeper.testing.conventions import Conventions
from gatekeeper.testing.databases import Databases
from gatekeeper.testing.experiment import Database, DatabaseOf, Experiment, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.warm import Start, Warmth
from gatekeeper.trial.workspace import Workspace

_SECOND_LOG = ".again" + LOG_SUFFIX
_LENT = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
_LENT_BEFORE_3_11 = ("exceptiongroup", "tomli", "typing_extensions")


@dataclass(eq=False)
class Launcher:
    workspace: Workspace
    settings: Tests
    layout_of: Callable[[Tree], Layout]
    pending: frozenset[str] = frozenset()  # test functions that may fail, because a pending verifier names them
    _source_digests: Once = field(default_factory=Once)

    def run(self, trial: Trial, experiment: Experiment, job: Mapping[str, object] | None = None) -> Observations:
        """Run it in a process of its own. With a fork server's `job`, it collects the tests, then does the job."""
        log = recording.new_log(trial)
        command, env = self.command(trial, experiment, log, job=job)
        start = self.start_for(trial, experiment)
        with libraries.learning(self.workspace, trial, log, env) if experiment.record.libraries else nullcontext():
            done = trial.run(command, env=env, timeout=experiment.timeout or self.settings.timeout, start=start)
        if not job:  # a job may have had a mutant in place, which must not get into the saved database
            self.save_database(trial, log)
        run = recording.read(
            trial, log, Observations(done.code, trial.relative(done.output), done.seconds, done.timed_out)
        )
        run.had_libraries = start.had_libraries
        if experiment.second_try:
            run.second_tries = recording.read(trial, log.with_suffix(_SECOND_LOG), Observations()).results
        require_copy_was_imported(run)
        return run

    def start_for(self, trial: Trial, experiment: Experiment) -> Start:
        """A run gets a new process if it must be as the project would have it, or free of our patches.

        So does one that watches code look for the test runner, which it may do in the process's command line.
        """
        may_fork = experiment.repeatable and experiment.record.instrumented and not experiment.record.runner
        return self.workspace.warm.start_for(trial, experiment.warmth if may_fork else Warmth.NONE, runs_pytest=True)

    def command(
        self,
        trial: Trial,
        experiment: Experiment,
        log: Path,
        job: Mapping[str, object] | None = None,
        pipes: tuple[int, int] | None = None,
    ) -> tuple[list[str], dict[str, str]]:
        """Return pytest's command line and environment. With `pipes` for requests and replies, it is a fork server."""
        layout, workspace, record = self.layout_of(trial.tree), self.workspace, experiment.record
        conventions = Conventions.of(layout, workspace.python)
        plan = self._plan(trial, experiment, log) | {"job": job, "pipes": pipes, "conventions": vars(conventions)}
        uses_django = conventions.uses_django or "DJANGO_SETTINGS_MODULE" in str(layout.pytest_options).upper()
        lent = os.pathsep.join(filter(None, [self.lent, self._lent_django_plugin if uses_django else ""]))
        for_recorder = recording.variables(trial, log, layout, record, plan)
        env = trial.env(GATEKEEPER_LENT=lent, PYTHONSAFEPATH="1", **for_recorder)
        if experiment.hash_seed is not None and workspace.chooses_hash_seed:
            env["PYTHONHASHSEED"] = str(experiment.hash_seed)

        command = runtime_script(workspace.python, "run_tool.py", "pytest")
        command += ["-p", recording.RESULTS_PLUGIN, "-p", "gatekeeper_runtime.plugin"]
        if record.usage:
            command += ["-p", "gatekeeper_runtime.usage"]
        if record.runner:
            command += ["-p", "gatekeeper_runtime.hide_runner"]
        command += [f"--rootdir={trial.root}", *self.exclusions, *self._additions_in(trial.tree), *self.settings.args]
        if record.all_tests and env.get("PYTHONDONTWRITEBYTECODE"):
            command.append("--assert=plain")  # with no bytecode kept, rewriting assertions is most of collection's cost
        return command, env

    def _plan(self, trial: Trial, experiment: Experiment, log: Path) -> dict[str, object]:
        """What the runtime's pytest plugins are to do."""
        layout, shard = self.layout_of(trial.tree), experiment.shard
        return {
            "tests": None if experiment.tests is None else list(experiment.tests),
            "only_named_files": experiment.timeout_each is not None,
            "repeatable": experiment.repeatable,
            "fail_fast": experiment.until is not Until.THE_END,
            "second_try": experiment.second_try and str(log.with_suffix(_SECOND_LOG)),
            "in_given_order": experiment.in_given_order,
            "tolerate_missing_imports": experiment.tolerate_missing_imports,
            "shard": shard and (shard.index, shard.total),
            "times": times.known(trial.tree, self.settings.times) if shard else {},
            "roots": [os.path.normpath(trial.root / root) for root in self.workspace.import_roots(layout)],
            "verifiers": layout.verifiers.rstrip("/"),
            "workers": self.settings.workers,
            "pending": sorted(self.pending),
            "has_settings": bool(layout.pytest_options),
            "databases": self._provide_database(trial, experiment.database, log),
        }

    def cache_entry(self, name: str, *inputs: object, most_kept: int = 4) -> Entry:
        """Return a cache entry for something learned from tests. Its key covers their settings, but not the tree."""
        return self.workspace.cache_entry(
            name, self.settings, self.exclusions, self.additions, *inputs, most_kept=most_kept
        )

    def source_digest(self, tree: Tree) -> str:
        """Digest all the files that a migration can depend on, which is every file but the test modules."""

        def compute() -> str:
            tests = set(self.layout_of(tree).test_modules)
            return digest(sorted(item for item in tree.entries.items() if item[0] not in tests))

        return self._source_digests.get(tree, compute)

    def save_database(self, trial: Trial, log: Path) -> None:
        if "django" in self.workspace.python.modules:
            self._databases.save(trial, log.with_suffix(""), self.source_digest(trial.tree))

    def _provide_database(self, trial: Trial, database: Database | DatabaseOf, log: Path) -> str:
        """Return the folder where the process finds a migrated database, or else leaves one."""
        if "django" not in self.workspace.python.modules:
            return ""
        if database is not Database.FRESH:
            source = database.source_digest if isinstance(database, DatabaseOf) else self.source_digest(trial.tree)
            self._databases.provide(trial, log.with_suffix(""), source)
        return str(log.with_suffix(""))

    @cached_property
    def _databases(self) -> Databases:
        return Databases(self.cache_entry("databases"))

    @cached_property
    def exclusions(self) -> tuple[str, ...]:
        """The options with which the project's CI leaves tests out."""
        return self._options_of_ci("exclusions", exclusions_of_ci)

    @cached_property
    def additions(self) -> tuple[str, ...]:
        """The options with which the project's CI adds tests, such as doctests."""
        return (*self._own_options, *self._for_doctests)

    @cached_property
    def _own_options(self) -> tuple[str, ...]:
        return self._options_of_ci("own-options", own_options_of_ci)

    @cached_property
    def _for_doctests(self) -> tuple[str, ...]:
        return self._options_of_ci("additions", additions_of_ci)

    def _options_of_ci(self, name: str, read: Callable[[Tree], tuple[str, ...]]) -> tuple[str, ...]:
        """Return what `read` finds in the base's CI, or nothing if `[tests] args` is set. It is slow, and so cached."""
        if self.settings.args:
            return ()
        base = self.workspace.change.base
        return tuple(self.workspace.cache_entry(name, base).get_or_put(lambda: list(read(base))))

    def _additions_in(self, tree: Tree) -> tuple[str, ...]:
        """Return `additions`, less what pytest would stop at: an option or a path that this tree lacks."""
        own = [option for option in self._own_options if option.partition("=")[0] in declared_options(tree)]
        paths = (word for word in self._for_doctests if not word.startswith("-"))
        return (*own, *(self._for_doctests if all(path in tree or tree.under(path) for path in paths) else ()))

    @cached_property
    def lent(self) -> str:
        """A folder that holds our own pytest, for a project that has none. Empty if the project has its own."""
        python = self.workspace.python
        if "pytest" in python.modules:
            if re.match(r"[1-6]\.", version := python.distributions.get("pytest", "")):
                raise GateError(f"the project has pytest {version}, and Gatekeeper needs 7.0 or later; upgrade it")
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
        """Return a new folder with links to these packages of ours, so that the project sees none of our others."""
        folder = self.workspace.scratch / f"lent-{os.urandom(4).hex()}"
        folder.mkdir()
        for name in packages:
            spec = importlib.util.find_spec(name)
            if spec and spec.origin:
                place = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
                for part in (place, *place.parent.glob(f"{name}-*.dist-info")):  # pytest asks for their versions
                    (folder / part.name).symlink_to(part)
        self.workspace.lent += [folder, *folder.iterdir()]
        return str(folder)


def require_copy_was_imported(run: Observations) -> None:
    """Raise an error if the tests imported the checkout or an installed copy, in place of the trial's copy."""
    if originals := run.of(ImportedOriginal):
        raise GateError(
            f"the tests imported {originals[0].absolute_path}, not Gatekeeper's copy of that file, so they checked "
            "other code; remove the absolute path or import hook that points there"
        )
