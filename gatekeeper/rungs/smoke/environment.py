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
    _brought: dict[tuple[Dependency, bool], set[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace, modules: Iterable[str]) -> Environment:
        command = [workspace.python.executable, str(RUNTIME / "describe_distributions.py")]
        asked = json.dumps(sorted(set(modules))).encode()
        done = process.run(command, Path("/"), workspace.env, stdin=asked, timeout=120, limits=workspace.limits)
        if done.code:
            raise CannotCheck("the installed packages could not be listed", done.output)
        answer = json.loads(done.stdout.splitlines()[-1])
        installed = {str(canonicalize_name(name)): facts for name, facts in answer["distributions"].items()}
        return cls(
            {module: frozenset(map(canonicalize_name, names)) for module, names in answer["providers"].items()},
            {name: [d for line in facts["requires"] for d in _required(line)] for name, facts in installed.items()},
            frozenset(name for name, facts in installed.items() if facts["is_empty"]),
        )

    def brought_by(self, dependency: Dependency, on_purpose: bool = False) -> set[str]:
        """It and all that it installs. `on_purpose` leaves out what it only happens to need at present."""
        if (dependency, on_purpose) in self._brought:
            return self._brought[dependency, on_purpose]
        found: set[tuple[str, frozenset[str]]] = set()
        waiting = [dependency]
        while waiting:
            parent = waiting.pop()
            if (parent.name, parent.extras) not in found:
                found.add((parent.name, parent.extras))
                children = (d for d in self.requires.get(parent.name, ()) if not d.group or d.group in parent.extras)
                waiting += [child for child in children if not on_purpose or self._is_part_of(parent.name, child)]
        return self._brought.setdefault((dependency, on_purpose), {name for name, _ in found})

    def _is_part_of(self, parent: str, child: Dependency) -> bool:
        """An extra that was asked for, the content of a meta-package, or what a plugin or a framework is built on."""
        words = ({*parent.split("-")} & {*child.name.split("-")}) - {"python", "py", "client", "core", "api", "sdk"}
        return bool(child.group or parent in self.without_code or words or child.name in _BUILT_ON.get(parent, ()))


def _required(line: str) -> Iterable[Dependency]:
    extras = re.findall(r"""extra *== *["']([^"']+)""", line)
    groups = [str(canonicalize_name(extra)) for extra in extras] or [""]
    return (each for group in groups for each in requirements.parsed([line.partition(";")[0]], "", Scope.ALWAYS, group))
