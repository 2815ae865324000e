"""What is installed for the project: which distribution provides a module, and what each one brings with it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.rungs.smoke.subject import CannotCheck
from gatekeeper.system import process
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.workspace import Workspace

_SECONDS = 120  # a judgement: a large environment has thousands of records to read
_WORDS_OF_MANY_PACKAGES = {"python", "py", "client", "core", "api", "sdk"}  # to share one says nothing
# Frameworks whose own manuals tell users to import these.
_BUILT_ON = {
    "boto3": ("botocore",),
    "celery": ("kombu", "billiard"),
    "django": ("asgiref",),
    "fastapi": ("starlette", "pydantic"),
    "fastmcp": ("mcp", "pydantic", "starlette"),
    "flask": ("werkzeug", "jinja2", "markupsafe", "itsdangerous", "click"),
    "jinja2": ("markupsafe",),
    "mcp": ("pydantic", "starlette", "anyio"),
    "sqlmodel": ("sqlalchemy", "pydantic"),
    "textual": ("rich",),
    "typer": ("click", "rich"),
}


@dataclass(frozen=True)
class Environment:
    providers: Mapping[str, frozenset[str]]  # by module; "" stands for Python itself, or for a plain folder on its path
    requires: Mapping[str, list[Dependency]]  # by distribution; `group` is the extra that asks for one
    without_code: frozenset[str]  # distributions that only bring others
    _brought: dict[tuple[Dependency, bool], set[str]] = field(default_factory=dict)  # the answers of `brought_by`

    @classmethod
    def of(cls, workspace: Workspace, modules: Iterable[str]) -> Environment:
        command = [workspace.python.executable, str(RUNTIME / "describe_distributions.py")]
        asked = json.dumps(sorted(set(modules))).encode()
        done = process.run(command, Path("/"), workspace.env, stdin=asked, timeout=_SECONDS, limits=workspace.limits)
        if done.code:
            raise CannotCheck("the installed packages could not be listed", done.output)
        answer = json.loads(done.stdout.splitlines()[-1])
        installed = {str(canonicalize_name(name)): facts for name, facts in answer["distributions"].items()}
        return cls(
            providers={name: frozenset(map(canonicalize_name, found)) for name, found in answer["providers"].items()},
            requires={name: required_by(facts["requires"]) for name, facts in installed.items()},
            without_code=frozenset(name for name, facts in installed.items() if facts["is_empty"]),
        )

    def brought_by(self, dependency: Dependency, on_purpose: bool = False) -> set[str]:
        """Return the names of the dependency and of all that installing it brings.

        With `on_purpose`, only the packages that users may rely on are followed: see `_is_part_of`.
        """
        if (dependency, on_purpose) not in self._brought:
            self._brought[dependency, on_purpose] = self._follow(dependency, on_purpose)
        return self._brought[dependency, on_purpose]

    def _follow(self, dependency: Dependency, on_purpose: bool) -> set[str]:
        followed: set[tuple[str, frozenset[str]]] = set()  # a package brings more when it is asked for with extras
        waiting = [dependency]
        while waiting:
            parent = waiting.pop()
            if (parent.name, parent.extras) in followed:
                continue
            followed.add((parent.name, parent.extras))
            for child in self.requires.get(parent.name, ()):
                is_installed = not child.group or child.group in parent.extras
                if is_installed and (not on_purpose or self._is_part_of(parent.name, child)):
                    waiting.append(child)
        return {name for name, _ in followed}

    def _is_part_of(self, parent: str, child: Dependency) -> bool:
        """Whether `parent` brings `child` on purpose: for an extra, as a meta-package, or as what it is built on."""
        shared_words = (set(parent.split("-")) & set(child.name.split("-"))) - _WORDS_OF_MANY_PACKAGES
        is_built_on_it = bool(shared_words) or child.name in _BUILT_ON.get(parent, ())
        return bool(child.group) or parent in self.without_code or is_built_on_it


def required_by(lines: Iterable[str]) -> list[Dependency]:
    """Reads a distribution's metadata, such as `cryptography>=3; extra == "crypto"`. Other conditions are dropped."""
    found: list[Dependency] = []
    for line in lines:
        extras = [str(canonicalize_name(extra)) for extra in re.findall(r"""extra *== *["']([^"']+)""", line)]
        for extra in extras or [""]:
            found += requirements.parsed([line.partition(";")[0]], "", Scope.ALWAYS, extra)
    return found
