"""Checks that a newly required environment variable is in the example and deployment files that list the older ones."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.text import name_some
from gatekeeper.project import variables
from gatekeeper.project.model import Project
from gatekeeper.project.variables import Variable
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.syntax.source import Function

_EXAMPLE = re.compile(r"(?i)(^|/)(\.?env[\w.-]*[._-](example|sample|template|dist)\w*|(example|sample|template)\.env)$")
_DEPLOYMENT = re.compile(
    r"(?i)\.(ya?ml|tf|service|env|bicep|nomad)$|(^|/)(app\.json|fly\.toml|[\w.-]*task-?def[\w.-]*)$"
)
_DEPLOYS_NOTHING = re.compile(r"(?i)(^|/)(docs?|examples?|\.devcontainer)/|(^|[/._-])(tests?|ci)[._-][^/]*$")
_RUNS_THE_TESTS = re.compile(r"\b(pytest|tox|nox|manage\.py test)\b")
_LOADS_MORE_FROM_ELSEWHERE = re.compile(r"env_file|envFrom|EnvironmentFile|fromGroup")
_SET_BY_THE_PLATFORM = re.compile(
    r"HOME|PATH|USER|SHELL|PWD|LANG|TMPDIR|HOSTNAME|PORT|(LOCAL)?APPDATA|AWS_REGION|(GITHUB|RUNNER|AWS_LAMBDA|KUBERNETES)_.*"
)


def check(change: ProjectChange) -> list[Finding] | None:
    head, base = change.head, change.base
    required = variables.required_in(head, filter(head.is_product, change.touched_sources))
    new = [each for each in required.values() if _is_always_needed(head, each) and not _was_required(base, each.name)]
    if not new:
        return None
    return list(_Lists(change).findings(new))


def _was_required(base: Project, name: str) -> bool:
    return name in variables.required_in(base, base.mentioning(f"(?i){name}|BaseSettings"))


def _is_always_needed(head: Project, variable: Variable) -> bool:
    """Whether the code cannot go on without it.

    It can if it reads the variable only in a branch or after an early return, asks for it first, or sets it itself.
    """
    for outer in variable.file.around(variable.node):
        if isinstance(outer, Function):
            earlier = (each for each in outer.body if isinstance(each, ast.If) and each.lineno < variable.node.lineno)
            if any(isinstance(each.body[-1], ast.Return) for each in earlier):
                return False
            break
        if isinstance(outer, ast.If | ast.IfExp | ast.Try | ast.match_case | ast.BoolOp):
            return False
    name = f"""["']{variable.name}["']"""
    sets_or_asks = rf"environ\[{name}\] *=[^=]|setdefault\({name}|{name} (not )?in (os\.)?environ"
    return not (_SET_BY_THE_PLATFORM.fullmatch(variable.name) or head.mentioning(sets_or_asks))


@dataclass(frozen=True)
class _Lists:
    """The head's files that may list variables."""

    change: ProjectChange

    def findings(self, new: list[Variable]) -> Iterator[Finding]:
        """Yield one finding for the variables that the same files lack."""
        by_files: dict[tuple[str, ...], list[Variable]] = {}
        for variable in new:
            if lacking := tuple(path for path in self._texts if self._should_list(path, variable)):
                by_files.setdefault(lacking, []).append(variable)
        for files, missing in by_files.items():
            names, where = name_some([each.name for each in missing]), name_some(list(files))
            message = f"the code now requires {names}, which is missing from the list of variables in {where}"
            yield finding("smoke/unlisted-variable", message, missing[0].file.path, missing[0].node.lineno)

    def _should_list(self, path: str, variable: Variable) -> bool:
        """Whether the file lacks the variable, and is where its kind is kept.

        An example need list only one older variable. A deployment file may be for another program, so it must list
        most of those that are required beside the new one.
        """
        if self._has(path, variable.name):
            return False
        others = [other for other in self._texts if self._has(other, variable.name)]
        if _EXAMPLE.search(path):
            listed = self._listed(path, {each.name for each in self._older})
            others = [other for other in others if _EXAMPLE.search(other)]
        else:
            neighbours = self._neighbours(variable)
            listed = self._listed(path, neighbours)
            if 2 * len(listed) <= len(neighbours) or (others and _LOADS_MORE_FROM_ELSEWHERE.search(self._texts[path])):
                return False
            others = [other for other in others if not _EXAMPLE.search(other)]
        # Settings are often shared between two files, one of them for secrets. A file that repeats this one is no such.
        return bool(listed) and all(self._listed(other, listed) == listed for other in others)

    def _neighbours(self, variable: Variable) -> set[str]:
        """Return the variables that the base requires in the same module, or else anywhere."""
        required = [each for each in self._older if each.is_required]
        module = self.change.old_path(variable.file.path)
        return {each.name for each in required if each.file.path == module} or {each.name for each in required}

    def _listed(self, path: str, names: Collection[str]) -> set[str]:
        return {name for name in names if re.search(rf"\b{name}\b", self._texts[path])}

    def _has(self, path: str, name: str) -> bool:
        """Whether the file mentions it. pydantic ignores case, and reads a nested setting from `NAME__FIELD`."""
        return bool(re.search(rf"(?i)\b{name}(\b|__)", self._texts[path]))

    @cached_property
    def _older(self) -> list[Variable]:
        base = self.change.base
        found = variables.read_in(base, filter(base.is_product, base.sources))
        return [each for each in found if not _SET_BY_THE_PLATFORM.fullmatch(each.name)]

    @cached_property
    def _texts(self) -> dict[str, str]:
        head = self.change.head
        paths = [path for path in head.tree.files if _EXAMPLE.search(path) or _DEPLOYMENT.search(path)]
        paths = [path for path in paths if not (_DEPLOYS_NOTHING.search(path) or head.layout.is_test(path))]
        head.tree.load(paths)
        texts = {path: head.tree.text(path) for path in paths if not head.layout.is_verifier(path)}
        return {path: text for path, text in texts.items() if _EXAMPLE.search(path) or not _RUNS_THE_TESTS.search(text)}


def plant(project: Project) -> Tree | None:
    """Return the project with one more required variable, if it has an example file that lists its variables."""
    examples = "\n".join(project.tree.text(path) for path in project.tree.files if _EXAMPLE.search(path))
    found = variables.read_in(project, filter(project.is_product, project.sources)) if examples else ()
    listed = (each for each in found if each.name in examples and not _SET_BY_THE_PLATFORM.fullmatch(each.name))
    if variable := next(listed, None):
        return project.with_appended(variable.file.path, "def plant():\n    return os.environ['GATEKEEPER_PLANT']")
    return None
