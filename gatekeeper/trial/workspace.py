"""The workspace of one run: it hands out trials, and owns their copies and the cache of what they showed."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import site
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.system import cancellation, sandbox
from gatekeeper.system.cache import Cache, Entry
from gatekeeper.system.user import acting_as
from gatekeeper.trial import home, ignored_files, location, sealed
from gatekeeper.trial.access import Access
from gatekeeper.trial.connection_log import ConnectionLog
from gatekeeper.trial.contents import Contents
from gatekeeper.trial.copy import Copy, FileSource, parents, remove, walk
from gatekeeper.trial.host import WITHHELD, Host
from gatekeeper.trial.trial import Trial
from gatekeeper.trial.warm import WarmProcesses

T = TypeVar("T")
_KEPT_COPIES = 8
# Variables that a shell, a terminal, a hook or a timer changes between two runs, and that no test should depend on.
_VOLATILE = frozenset(
    {"_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "TMUX_PANE", "SSH_TTY"}
    | {f"{agent}_PROJECT_DIR" for agent in ("CLAUDE", "CURSOR", "GEMINI")}
    | {"HYPERFINE_RANDOMIZED_ENVIRONMENT_OFFSET", "HYPERFINE_ITERATION"}
)


@dataclass(eq=False)
class Workspace(Host):
    portable_cache: tuple[Cache, str] | None = None  # from another machine, and a key for this environment in it
    notify: Callable[[str], None] = lambda _: None  # tells the user something while they wait
    ran_experiments: bool = False
    always_sandboxed: bool = False  # the head is an old commit, which the user would not have run either
    _background: cancellation.Scope = field(default_factory=cancellation.Scope)
    _idle: dict[str, list[Copy]] = field(default_factory=dict)
    _held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.warm = WarmProcesses(self, self.cache_entry, self.in_background, self.keep_open)

    @contextlib.contextmanager
    def trial(
        self, tree: Tree, purpose: str = "trial", access: Access = Access.OFFLINE, first_home: bool = False
    ) -> Iterator[Trial]:
        """A copy that holds `tree`. Trials with one `purpose` reuse the same folders, so that caches stay warm.

        With `first_home`, a sandboxed trial's home folder lacks what the project's own runs have added to the real one.
        """
        if access is Access.SEALED:  # what it leaves, such as bytecode, must never run with more access
            purpose = f"sealed-{purpose}"
        with self._lock:
            idle = self._idle.setdefault(purpose, [])
            copy, first = (idle.pop(), False) if idle else (self._claim(purpose), True)
            number = next(self._numbers)
        access = Access.ONLINE if self.always_sandboxed and access is Access.FULL else access
        sandboxed = access.is_sandboxed
        self.ran_experiments |= sandboxed
        # The names are short, since a socket's whole path may have only about 100 characters.
        spare, temporary = self.folder(f"s{number}"), self.folder(f"t{number}")
        private = (self.folder(f"h{number}"), temporary) if sandboxed else (temporary,)
        try:
            try:
                ignored = self._ignored_without_links if sandboxed and not sandbox.protects_files() else self.ignored
                sources = self.contents.of(tree, sealed.build_products(ignored) if access is Access.SEALED else ignored)
                copy.sync(sources, first=first)
                variables = (
                    self._private_variables(access, first_home, *private) if sandboxed else {"TMPDIR": str(temporary)}
                )
            except OSError as error:
                raise GateError(f"cannot make a copy of the project: {error}") from None
            connections = ConnectionLog(self.unchecked, self.user, is_offline=access is Access.OFFLINE)
            yield Trial(self, tree, copy, sources, spare, access, private, variables, connections)
        finally:
            with acting_as(self.user):
                for folder in (spare, *private):
                    remove(folder)
            with self._lock:
                idle.append(copy)

    def adopt(self, trial: Trial, interpreter: str) -> None:
        """Use an environment that was installed from `trial`, which must stay open.

        What the install generated there appears in every later copy, and imports are redirected from it.
        """
        with acting_as(self.user):
            listing = walk(str(trial.copy.folder), frozenset({".git"}))
            ours = {*trial.copy.known, *(folder for path in trial.copy.known for folder in parents(path))}
            made = [path for path, _ in listing if path not in ours]
            generated = ignored_files.gather(trial.copy.folder, made, untrusted=True)
        self.ignored = self.ignored | generated
        self._installed.append(trial.copy.folder)
        self.interpreter = interpreter
        vars(self).pop("python", None)

    @cached_property
    def ignored(self) -> dict[str, FileSource]:
        return ignored_files.ignored(self.change.git) if self.change.in_working_tree else {}

    def cache_entry(self, name: str, *inputs: object, most_kept: int = 4) -> Entry:
        """For something that the project's tools have shown. Its key has their whole environment, and `inputs`."""
        if self.portable_cache:
            cache, environment = self.portable_cache
            return cache.entry(name, environment, self.sandbox_settings, self.disposable, *inputs, most_kept=most_kept)
        return self.cache.entry(name, self.surroundings, self.python, *inputs, most_kept=most_kept)

    @property
    def surroundings(self) -> object:
        """All that a run depends on besides its tree, as far as that is known without starting the project's Python."""
        variables = sorted(item for item in os.environ.items() if item[0] not in _VOLATILE | WITHHELD)
        ignored = sorted((path, source.key) for path, source in self.ignored.items())
        gatekeeper = (sys.executable, __file__, os.stat(__file__).st_mtime_ns)  # two installs of ours may differ
        today = (time.localtime()[:3], time.gmtime()[:3])
        settings = (self.sandbox_settings, self.disposable, location.settings_above(self.change.git.root))
        return self.executable, variables, ignored, gatekeeper, today, settings

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.change, self.scratch, self.user)

    def in_background(self, work: Callable[[], object]) -> None:
        """Start work whose result may be wanted later. Its errors are dropped, and it ends with the run."""
        self._background.start(work)

    def keep_open(self, resource: contextlib.AbstractContextManager[T]) -> T:
        """Enter `resource`, and leave it when the run ends."""
        return self._held.enter_context(resource)

    def close(self) -> None:
        self._background.stop()
        self.family.kill()
        self._held.close()

    @cached_property
    def _ignored_without_links(self) -> dict[str, FileSource]:
        return ignored_files.without_links(self.ignored, self.change.git.root)

    def _private_variables(
        self, access: Access, as_at_first: bool, scratch_home: Path, temporary: Path
    ) -> dict[str, str]:
        env = self.env
        variables = home.variables(scratch_home, env) | {"TMPDIR": str(temporary)}
        with acting_as(self.user):
            if access is Access.SEALED:
                variables["PYTHONUSERBASE"] = site.getuserbase()
            elif sandbox.protects_files():
                home.link(scratch_home, env, self.outside_use.paths_created if as_at_first else ())
            else:
                home.copy_files(scratch_home, env, self.outside_use.files_read)
                variables["PYTHONUSERBASE"] = site.getuserbase()
        return variables

    def _claim(self, purpose: str) -> Copy:
        """Find a folder that no other run is using: a kept one if there is a cache, else a new one."""
        checkout, kept = self.change.git.root, self.cache.folder
        if self.user:  # who may not be allowed to read what lies above the checkout
            return Copy(self.folder(f"copy-{next(self._numbers)}") / (checkout.name or "project"), self.user)
        if kept and location.can_hold_copies(kept, checkout):
            for number in range(_KEPT_COPIES):
                with contextlib.suppress(OSError):
                    return self._lock_kept_copy(kept / f"{purpose}-{number}")
        return Copy(location.mirror_settings(self.folder(f"copy-{next(self._numbers)}"), checkout), None)

    def _lock_kept_copy(self, slot: Path) -> Copy:
        with contextlib.ExitStack() as stack:
            fcntl.flock(stack.enter_context(open(f"{slot}.lock", "w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            known = self.cache.entry(f"files of {slot.name}")
            copy = Copy(location.mirror_settings(slot, self.change.git.root), None, known.get() or {})
            stack.callback(lambda: known.put(copy.file_record()))
            self._held.push(stack.pop_all())
            return copy
