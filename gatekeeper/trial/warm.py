"""Keeps a run's warm processes, and chooses the one that an experiment is forked from.

The first has imported nothing but pytest. The second is a fork of it, and has also imported the libraries that the
head's own suite does. Even while it is hidden, a library may have registered itself somewhere, as a codec does. So the
second is only for the head's tests, which find those libraries there in the whole suite too.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from gatekeeper.system import forking, process, sandbox
from gatekeeper.system.cache import Entry
from gatekeeper.system.forking import ForkDiffered, NoFork, Preloaded, WarmProcess
from gatekeeper.system.once import Once
from gatekeeper.trial import home
from gatekeeper.trial.access import Access
from gatekeeper.trial.host import Host
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.trial import Trial

# Python and the C library read these variables as they start, so a fork cannot be given other values.
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "GLIBC_", "COVERAGE_PROCESS_", "GATEKEEPER_ORIGINS")
_SET_BY_TRIALS = ("HOME", "PATH", "PWD", "TMPDIR", "UV_CACHE_DIR", *home.XDG_FOLDERS)
_PYTEST = ("pytest", "pdb", "gatekeeper_runtime.events")  # every run of pytest imports these
_Variables = tuple[tuple[str, str], ...]
_STARTS_BEFORE_WARMING = 2  # of scripts; a warm process costs about as much
_MOST_ATTEMPTS = 4  # to import the libraries. Each leaves out those that the one before could not import.
_MOST_REPLACEMENTS = 3  # of the process with the libraries, each time because of one that differed in a fork


class Warmth(Enum):
    """What a process may be forked from."""

    NONE = "nothing: it is a new process"
    PYTHON = "a process that has imported no library but pytest"
    LIBRARIES = "a process with the head's libraries, if there is one yet"


@dataclass(frozen=True)
class Imported:
    """What the head's pytest has imported, once it has collected the tests."""

    libraries: list[str]
    own: list[str]  # the project's modules at the top level


@dataclass(eq=False)
class Start:
    """A `process.Start`, which remembers whether the process began with the head's libraries."""

    warm: WarmProcesses
    trial: Trial
    warmth: Warmth
    runs_pytest: bool
    had_libraries: bool = False

    @contextlib.contextmanager
    def __call__(
        self, args: Sequence[str | Path], cwd: Path, env: Mapping[str, str], limits: process.Limits, **streams: Any
    ) -> Iterator[process.Child]:
        """After ForkDiffered, run it again: no fork will differ in that way twice."""
        is_a_script = args[0] == self.trial.host.python.executable and str(args[1]).endswith(".py")
        parent = self.warm.parent_for(self.trial, env, self.warmth, self.runs_pytest) if is_a_script else None
        with contextlib.ExitStack() as stack:
            child: process.Child | None = None
            if parent:
                with contextlib.suppress(NoFork):
                    child = stack.enter_context(parent.start(args[1:], cwd, env, self.trial.sandbox, **streams))
                    self.had_libraries = self.warm.has_libraries(parent)
            try:
                yield child or stack.enter_context(process.start(args, cwd, env, limits, **streams))
            except ForkDiffered as difference:
                if parent and difference.fork is child:
                    self.warm.retire(parent, difference.library)
                raise


@dataclass(eq=False)
class WarmProcesses:
    host: Host
    cache_entry: Callable[..., Entry]
    in_background: Callable[[Callable[[], object]], None]
    keep_open: Callable[[contextlib.AbstractContextManager[Any]], Any]
    trusts_libraries: bool = True  # until a test fails with them, and passes without
    trusts_fork_servers: bool = True  # until a test fails in their forks, and passes in a new process
    seconds_importing: float = 0  # about how much longer a new process takes to start than a fork
    _first: Once = field(default_factory=Once)  # by the interpreter, and the variables that it started with
    _starts: Counter[object] = field(default_factory=Counter)
    _retired: set[WarmProcess] = field(default_factory=set)
    _lent: Sequence[str] = ()  # the folders that hold our own pytest, for a project that has none
    _imported: Imported | None = None
    _left_out: set[str] = field(default_factory=set)
    _with_libraries: list[WarmProcess] = field(default_factory=list)  # the newest comes last
    _importing: threading.Lock = field(default_factory=threading.Lock)

    def start_for(self, trial: Trial, warmth: Warmth, runs_pytest: bool = False) -> Start:
        return Start(self, trial, warmth, runs_pytest)

    def start_early(self) -> None:
        """Have pytest imported while the run is still finding out what to test."""
        self.in_background(lambda: forking.can_fork() and self._with_pytest())

    def parent_for(self, trial: Trial, env: Mapping[str, str], warmth: Warmth, runs_pytest: bool) -> WarmProcess | None:
        # A probe is not forked, since the warm process's memory holds the secrets that are kept from it.
        is_sandboxed = trial.access in (Access.OFFLINE, Access.ONLINE)
        is_a_rerun = trial.access is Access.FULL and runs_pytest
        if warmth is Warmth.NONE or not (is_sandboxed or is_a_rerun) or not forking.can_fork():
            return None
        variables = _at_start(env)
        if variables == _at_start(self.host.env):
            return (is_sandboxed and warmth is Warmth.LIBRARIES and self._usable_libraries()) or self._with_pytest()
        self._starts[variables] += 1
        return self._first_for(variables, []) if self._starts[variables] > _STARTS_BEFORE_WARMING else None

    def has_libraries(self, parent: WarmProcess) -> bool:
        return parent in self._with_libraries

    def learn(self, imported: Imported, env: Mapping[str, str]) -> None:
        """Take what the head's pytest imports, and start to import the same."""
        if forking.can_fork() and self._imported is None:
            self._imported = imported
            self._lent = list(filter(None, env["GATEKEEPER_LENT"].split(os.pathsep)))
            self.in_background(self._import_libraries)

    def retire(self, parent: WarmProcess, library: str) -> None:
        self._retired.add(parent)
        if parent in self._with_libraries:
            self._left_out.add(library)
            self.in_background(self._import_libraries)

    def _usable_libraries(self) -> WarmProcess | None:
        newest = self._with_libraries[-1] if self._with_libraries and self.trusts_libraries else None
        return None if newest in self._retired else newest

    def _with_pytest(self) -> WarmProcess | None:
        return self._first_for(_at_start(self.host.env), _PYTEST)

    def _first_for(self, variables: _Variables, modules: Sequence[str]) -> WarmProcess | None:
        parent = self._first.get((self.host.executable, variables), lambda: self._start_first(variables, modules))
        return None if parent in self._retired else parent

    def _start_first(self, variables: _Variables, modules: Sequence[str]) -> WarmProcess | None:
        host, warm = self.host, self.keep_open(contextlib.closing(WarmProcess(self.host.user)))
        control = warm.their_end.fileno()
        command = [host.executable, str(RUNTIME / "warm_process.py"), str(control)]
        env = {name: value for name, value in host.env.items() if not name.startswith(_READ_AT_START)} | dict(variables)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "pass_fds": [control]}
        self.keep_open(process.start(command, Path("/"), env, host.limits, **quiet))
        return warm if self._preload(warm, modules, left_out=()).is_ready else None

    def _preload(self, warm: WarmProcess, modules: Sequence[str], left_out: Sequence[str]) -> Preloaded:
        began = time.monotonic()
        result = warm.preload(modules=modules, left_out=left_out, varying=_SET_BY_TRIALS, more_path=self._lent)
        if result.is_ready:
            self.seconds_importing += time.monotonic() - began
        return result

    def _import_libraries(self) -> None:
        with self._importing:
            imported, first = self._imported, self._with_pytest()
            if not (imported and first) or self._usable_libraries() or len(self._with_libraries) > _MOST_REPLACEMENTS:
                return
            known = self.cache_entry("libraries left out")  # it only saves an attempt
            self._left_out.update(known.get() or (), imported.own)
            for _ in range(_MOST_ATTEMPTS):
                warm = self.keep_open(contextlib.closing(WarmProcess(self.host.user)))
                try:
                    self.keep_open(first.start_another(warm, self._sandbox_round_every_trial))
                except NoFork:
                    return
                wanted = [name for name in imported.libraries if name not in self._left_out]
                left_out = sorted(self._left_out)
                result = self._preload(warm, wanted, left_out)
                newly_refused = set(result.refused).difference(left_out)
                self._left_out |= newly_refused
                if result.is_ready:
                    self._with_libraries.append(warm)
                if result.is_ready or not newly_refused:
                    break
            known.put(sorted(self._left_out))

    @property
    def _sandbox_round_every_trial(self) -> sandbox.Sandbox:
        host = self.host
        return sandbox.Sandbox((host.scratch, *filter(None, [host.cache.folder]), *host.also_writable), None)


def _at_start(env: Mapping[str, str]) -> _Variables:
    """A fork acts on PYTHONSAFEPATH by itself."""
    names = (name for name in sorted(env) if name.startswith(_READ_AT_START) and name != "PYTHONSAFEPATH")
    return tuple((name, env[name]) for name in names)
