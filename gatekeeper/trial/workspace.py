"""The workspace of one run: it hands out trials, and owns their copies, environment and processes."""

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

from gatekeeper.core.settings import SandboxSettings
from gatekeeper.errors import GateError
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import LOCATING_VARIABLES
from gatekeeper.repo.layout import Layout, normalized
from gatekeeper.repo.tree import Tree
from gatekeeper.runtime.site.gatekeeper_runtime.paths import is_a_runtime
from gatekeeper.system import cancellation, process, sandbox
from gatekeeper.system.cache import Cache, Entry
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.system.user import User, acting_as
from gatekeeper.trial import home, ignored_files, interpreter, location, sealed
from gatekeeper.trial.connection_log import ConnectionLog
from gatekeeper.trial.contents import Contents
from gatekeeper.trial.copy import Copy, FileSource, parents, remove, walk
from gatekeeper.trial.interpreter import RUNTIME, Python
from gatekeeper.trial.trial import Access, Trial
from gatekeeper.trial.unchecked import Unchecked

T = TypeVar("T")
HASH_SEED = 0  # fixed, so that one tree has one verdict
_KEPT_COPIES = 8
_WITHHELD = frozenset(
    {"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
    | {"GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"}
    | {"PYTHONHOME", "PYTHONPYCACHEPREFIX", "MYPY_CACHE_DIR", "RUFF_OUTPUT_FILE", "PYTEST_CURRENT_TEST"}
    | {"PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "FORCE_COLOR", "MYPY_FORCE_COLOR", *LOCATING_VARIABLES}
)
# Variables that a shell, a terminal, a hook or a timer changes between two runs, and that no test should depend on.
_VOLATILE = frozenset(
    {"_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "TMUX_PANE", "SSH_TTY"}
    | {f"{agent}_PROJECT_DIR" for agent in ("CLAUDE", "CURSOR", "GEMINI")}
    | {"HYPERFINE_RANDOMIZED_ENVIRONMENT_OFFSET", "HYPERFINE_ITERATION"}
)


@dataclass(eq=False)
class Workspace:
    change: Change
    scratch: Path
    cache: Cache = field(default_factory=Cache)
    interpreter: str | None = None  # --python
    user: User | None = None
    withheld: frozenset[str] = frozenset()  # more variables that the change's code must not see
    sandbox_settings: SandboxSettings = field(default_factory=SandboxSettings)
    disposable: Disposable = field(default_factory=Disposable)
    unchecked: Unchecked = field(default_factory=Unchecked)
    family: process.Family = field(default_factory=process.Family)
    portable_cache: tuple[Cache, str] | None = None  # from another machine, and a key for this environment in it
    notify: Callable[[str], None] = lambda _: None  # tells the user something while they wait
    ran_experiments: bool = False
    always_sandboxed: bool = False  # the head is an old commit, which the user would not have run either
    files_read: set[str] = field(default_factory=set)  # outside the copies, by unaltered runs and those that are reused
    paths_looked_for: set[str] = field(default_factory=set)  # the same, where only their existence was asked about
    paths_created: set[str] = field(default_factory=set)  # the same, where they made something new
    used_unknown: bool = False  # an unaltered run used a service, or a program whose reads are not recorded
    skipped_tests: bool = False
    lent: list[Path] = field(default_factory=list)  # our own packages, for a project that lacks them
    _background: cancellation.Scope = field(default_factory=cancellation.Scope)
    _installed: list[Path] = field(default_factory=list)
    _idle: dict[str, list[Copy]] = field(default_factory=dict)
    _held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _lock: threading.Lock = field(default_factory=threading.Lock)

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
        spare, *private = (self.folder(f"{kind}{number}") for kind in ("sht" if sandboxed else "st"))
        try:
            try:
                extras = self._unlinked_extras if sandboxed and not sandbox.protects_files() else self.extras
                sources = self.contents.of(tree, sealed.build_products(extras) if access is Access.SEALED else extras)
                copy.sync(sources, first=first)
                variables = (
                    self._private_variables(access, first_home, *private) if sandboxed else {"TMPDIR": str(private[0])}
                )
            except OSError as error:
                raise GateError(f"cannot make a copy of the project: {error}") from None
            connections = ConnectionLog(self.unchecked, self.user, is_offline=access is Access.OFFLINE)
            yield Trial(self, tree, copy, sources, spare, access, tuple(private), variables, connections)
        finally:
            with acting_as(self.user):
                for folder in (spare, *private):
                    remove(folder)
            with self._lock:
                idle.append(copy)

    def guards_network(self, access: Access) -> bool:
        """Whether a trial with this access is kept from the services that are not disposable."""
        is_an_experiment = access in (Access.OFFLINE, Access.ONLINE)
        return access is Access.SEALED or (is_an_experiment and not self.sandbox_settings.network)

    def adopt(self, trial: Trial, interpreter: str) -> None:
        """Use an environment that was installed from `trial`, which must stay open.

        What the install generated there appears in every later copy, and imports are redirected from it.
        """
        with acting_as(self.user):
            listing = walk(str(trial.copy.folder), frozenset({".git"}))
            ours = {*trial.copy.known, *(folder for path in trial.copy.known for folder in parents(path))}
            made = [path for path, _ in listing if path not in ours]
            generated = ignored_files.gather(trial.copy.folder, made, untrusted=True)
        self.extras = self.extras | generated
        self._installed.append(trial.copy.folder)
        self.interpreter = interpreter
        vars(self).pop("python", None)

    def folder(self, name: str) -> Path:
        """A folder that the change's code may write to. It is gone when the run ends."""
        path = self.scratch / name
        if not path.is_dir():
            path.mkdir(exist_ok=True)
            if self.user:
                self.scratch.chmod(0o711)
                os.chown(path, self.user.uid, self.user.gid)
        return path

    @cached_property
    def python(self) -> Python:
        return interpreter.describe(self.executable, self.env, self.limits)

    @property
    def executable(self) -> str:
        return interpreter.locate(self.interpreter, self.change.root, self.change.git.root)

    @property
    def env(self) -> dict[str, str]:
        """Our environment, less what the change's code must not see."""
        hidden = ("GATEKEEPER_", "INPUT_", "ACTIONS_") if "GITHUB_ACTIONS" in os.environ else ("GATEKEEPER_",)
        env = {k: v for k, v in os.environ.items() if k not in _WITHHELD | self.withheld and not k.startswith(hidden)}
        paths = [os.path.abspath(path) for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
        env["PYTHONPATH"] = os.pathsep.join([str(RUNTIME / "site"), *(p for p in paths if not is_a_runtime(p))])
        env["GATEKEEPER_ORIGINS"] = os.pathsep.join(map(str, (self.change.git.root, *self._installed)))
        env["TMPDIR"] = str(self.folder("t"))
        env["PYTHONHASHSEED"] = env.get("PYTHONHASHSEED") or str(HASH_SEED)
        if self.user:
            env |= {"HOME": str(self.folder("home")), "USER": "nobody", "LOGNAME": "nobody"}
        return env

    @property
    def chooses_hash_seed(self) -> bool:
        """False if the user has set one."""
        return not os.environ.get("PYTHONHASHSEED")

    @cached_property
    def extras(self) -> dict[str, FileSource]:
        return ignored_files.ignored(self.change.git) if self.change.in_working_tree else {}

    @property
    def limits(self) -> process.Limits:
        """For our own helper scripts, when they run in the project's interpreter."""
        return process.Limits(self.user, self.family)

    @property
    def also_writable(self) -> list[Path]:
        return [(self.change.root / os.path.expanduser(path)).resolve() for path in self.sandbox_settings.writable]

    @property
    def private_folders(self) -> tuple[Path, ...]:
        """What a sealed trial may not read. The checkout and the other copies hold ignored files, such as `.env`."""
        git, caches = self.change.git, [self.cache.folder.parent] if self.cache.folder else []
        return (*sealed.private_folders(), git.root, git.common, self.scratch, *caches)

    def cache_entry(self, name: str, *inputs: object, most_kept: int = 4) -> Entry:
        """For something that the project's tools have shown. Its key has their whole environment, and `inputs`."""
        if self.portable_cache:
            cache, environment = self.portable_cache
            return cache.entry(name, environment, self.sandbox_settings, self.disposable, *inputs, most_kept=most_kept)
        return self.cache.entry(name, self.surroundings, self.python, *inputs, most_kept=most_kept)

    @property
    def surroundings(self) -> object:
        """All that a run depends on besides its tree, as far as that is known without starting the project's Python."""
        variables = sorted(item for item in os.environ.items() if item[0] not in _VOLATILE | _WITHHELD)
        ignored = sorted((path, source.key) for path, source in self.extras.items())
        gatekeeper = (sys.executable, __file__, os.stat(__file__).st_mtime_ns)  # two installs of ours may differ
        today = (time.localtime()[:3], time.gmtime()[:3])
        settings = (self.sandbox_settings, self.disposable, location.settings_above(self.change.git.root))
        return self.executable, variables, ignored, gatekeeper, today, settings

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.change, self.scratch, self.user)

    def import_roots(self, layout: Layout) -> tuple[str, ...]:
        """The folders of a copy that take the place of the project's installed packages, editable or not."""
        installed = {*map(normalized, self.python.distributions)}
        members = (root for name, root in layout.members.items() if name in installed)
        return tuple(dict.fromkeys([*layout.roots, *members]))

    def syntax_tree(self, source: bytes) -> bytes:
        """Have the project's own Python parse `source`, and return the tree as JSON."""
        command = [self.python.executable, "-I", "-S", str(interpreter.RUNTIME / "parse.py")]
        return process.run(command, Path("/"), self.env, stdin=source, limits=self.limits).stdout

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
    def _unlinked_extras(self) -> dict[str, FileSource]:
        return ignored_files.without_links(self.extras, self.change.git.root)

    def _private_variables(
        self, access: Access, as_at_first: bool, scratch_home: Path, temporary: Path
    ) -> dict[str, str]:
        env = self.env
        variables = home.variables(scratch_home, env) | {"TMPDIR": str(temporary)}
        with acting_as(self.user):
            if access is Access.SEALED:
                variables["PYTHONUSERBASE"] = site.getuserbase()
            elif sandbox.protects_files():
                home.link(scratch_home, env, self.paths_created if as_at_first else ())
            else:
                home.copy_files(scratch_home, env, self.files_read)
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
