"""What the project's code runs with during one run of the gate: its interpreter, user, variables and limits."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gatekeeper.core.settings import SandboxSettings
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import LOCATING_VARIABLES
from gatekeeper.repo.layout import Layout, normalized
from gatekeeper.runtime.site.gatekeeper_runtime.paths import is_a_runtime
from gatekeeper.system import process
from gatekeeper.system.cache import Cache
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.system.user import User
from gatekeeper.trial import interpreter, sealed
from gatekeeper.trial.access import Access
from gatekeeper.trial.interpreter import RUNTIME, Python
from gatekeeper.trial.outside_use import OutsideUse
from gatekeeper.trial.unchecked import Unchecked

HASH_SEED = 0  # fixed, so that one tree has one verdict
# Secrets, the runner's command files, and variables that would make a tool act on something other than the copy.
WITHHELD = frozenset(
    {"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
    | {"GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"}
    | {"PYTHONHOME", "PYTHONPYCACHEPREFIX", "MYPY_CACHE_DIR", "RUFF_OUTPUT_FILE", "PYTEST_CURRENT_TEST"}
    | {"PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "FORCE_COLOR", "MYPY_FORCE_COLOR", *LOCATING_VARIABLES}
)


@dataclass(eq=False)
class Host:
    change: Change
    scratch: Path  # a temporary folder that lasts as long as the run
    cache: Cache = field(default_factory=Cache)
    interpreter: str | None = None  # --python
    user: User | None = None
    withheld: frozenset[str] = frozenset()  # more variables that the change's code must not see
    sandbox_settings: SandboxSettings = field(default_factory=SandboxSettings)
    disposable: Disposable = field(default_factory=Disposable)
    variables: Mapping[str, str] = field(default_factory=dict)  # those that the change's code gets in place of ours
    family: process.Family = field(default_factory=process.Family)
    unchecked: Unchecked = field(default_factory=Unchecked)
    outside_use: OutsideUse = field(default_factory=OutsideUse)
    lent: list[Path] = field(default_factory=list)  # our own packages, for a project that lacks them
    _installed: list[Path] = field(default_factory=list)  # the copies that the project was installed from

    def guards_network(self, access: Access) -> bool:
        """Whether a trial with this access is kept from the services that are not disposable."""
        is_an_experiment = access in (Access.OFFLINE, Access.ONLINE)
        return access is Access.SEALED or (is_an_experiment and not self.sandbox_settings.network)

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
        given = {**os.environ, **self.variables}
        env = {k: v for k, v in given.items() if k not in WITHHELD | self.withheld and not k.startswith(hidden)}
        paths = [os.path.abspath(path) for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
        env["PYTHONPATH"] = os.pathsep.join([str(RUNTIME / "site"), *(p for p in paths if not is_a_runtime(p))])
        env["GATEKEEPER_ORIGINS"] = os.pathsep.join(map(str, (self.change.git.root, *self._installed)))
        env["TMPDIR"] = str(self.folder("t"))
        env["PYTHONHASHSEED"] = env.get("PYTHONHASHSEED") or str(HASH_SEED)
        if self.user:
            env |= {"HOME": str(self.folder("home")), "USER": "nobody", "LOGNAME": "nobody"}
        return env

    @property
    def search_path(self) -> str:
        """The PATH on which the change's code finds its programs."""
        return self.variables.get("PATH") or os.environ.get("PATH", os.defpath)

    @property
    def chooses_hash_seed(self) -> bool:
        """False if the user has set one."""
        return not os.environ.get("PYTHONHASHSEED")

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

    def import_roots(self, layout: Layout) -> tuple[str, ...]:
        """The folders of a copy that take the place of the project's installed packages, editable or not."""
        installed = {*map(normalized, self.python.distributions)}
        members = (root for name, root in layout.members.items() if name in installed)
        return tuple(dict.fromkeys([*layout.roots, *members]))

    def syntax_tree(self, source: bytes) -> bytes:
        """Have the project's own Python parse `source`, and return the tree as JSON."""
        command = [self.python.executable, "-I", "-S", str(interpreter.RUNTIME / "parse.py")]
        return process.run(command, Path("/"), self.env, stdin=source, limits=self.limits).stdout
