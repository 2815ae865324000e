"""List the commands that a project's CI, pre-commit and task runners would run, without running any of them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows import OTHER_SYSTEMS, WORKFLOW
from gatekeeper.repo.workflows.script import Filters, Script, arguments_of, simple_commands

if TYPE_CHECKING:
    from gatekeeper.repo.workflows.files import Files

_PRE_COMMIT = ".pre-commit-config.yaml"
_TASK_FILES = re.compile(
    r"Makefile|[jJ]ustfile|tox\.(ini|toml)|noxfile\.py|runtests\.py|scripts?/(lint|check|test|typecheck)(\.sh)?"
    r"|pyproject\.toml"
)


@dataclass(frozen=True)
class Command:
    """One simple command. A value that only the runner can know keeps its `$`."""

    words: tuple[str, ...]
    path: str  # of the file that holds it
    variables: tuple[tuple[str, str], ...] = ()
    failure_ignored: bool = False  # by `continue-on-error`, `|| true` or the like
    filters: Filters = ()  # the files that a pre-commit hook is given

    @property
    def is_in_ci(self) -> bool:
        return _is_ci_file(self.path)

    @property
    def is_automatic(self) -> bool:
        """It runs without anyone asking for it."""
        return self.is_in_ci or _from_root(self.path) == _PRE_COMMIT

    def arguments_of(self, program: str) -> tuple[str, ...] | None:
        return arguments_of(self.words, program)


def commands_by_file(tree: Tree, mentioning: str = "") -> Iterator[list[Command]]:
    """The commands of each file: CI's first, the likely main workflow before the others.

    Parsing is slow, so only the files whose text matches the regular expression `mentioning` are read.
    """
    paths = [p for p in tree.entries if _is_ci_file(p) or _from_root(p) == _PRE_COMMIT or _TASK_FILES.fullmatch(p)]
    tree.load(paths)
    paths.sort(key=lambda path: (not _is_ci_file(path), not re.search(r"\b(ci|tests?|checks?|main)\b", path)))
    for path in paths:
        if re.search(mentioning, tree.text(path)):
            yield list(_commands_in(tree, path))


@functools.lru_cache(maxsize=64)
def _commands_in(tree: Tree, path: str) -> tuple[Command, ...]:
    return tuple(dict.fromkeys(command for script in _scripts(tree, path) for command in _split(script, path)))


def commands_that_run(tree: Tree, program: str) -> list[Command]:
    found = (command for commands in commands_by_file(tree, re.escape(program)) for command in commands)
    return [command for command in found if command.arguments_of(program) is not None]


def reached_by_ci(tree: Tree, project: str) -> Iterator[list[Command]]:
    """For each file of CI, yield the commands that can fail it in the project's folder, also inside its tasks."""
    for path in filter(_is_ci_file, tree.entries):
        files = _files_from_root(tree, path, project)
        yield [command for script in _scripts(tree, path) for command in _followed(script, files, project, depth=0)]


def _followed(script: Script, files: Files, project: str, depth: int) -> Iterator[Command]:
    from gatekeeper.repo.workflows import runners, tasks
    from gatekeeper.repo.workflows.files import join

    folder = script.folder
    for command in _split(script, script.path):
        if command.words[0] == "cd":
            folder = join(folder, "/".join(command.words[1:]))
        if command.failure_ignored or depth > tasks.DEEPEST:
            continue
        if folder == project:
            yield command
        inner = list(tasks.scripts(command.words, folder, files))
        for name in ("pre-commit", "pre_commit", "prek", "nox"):
            if (arguments := command.arguments_of(name)) is not None:
                call = runners.Call(name, list(arguments), folder, dict(script.variables), files)
                inner += runners.RUNNERS[name](call) or ()
        for each in inner:
            yield from _followed(each, files, project, depth + 1)


def _files_from_root(tree: Tree, path: str, project: str = "") -> Files:
    """In a monorepo, CI's files are read from the repository's root. The `project`'s own are added, if it is named."""
    from gatekeeper.repo.workflows.files import Files

    if above := path.removesuffix(_from_root(path)):
        own = {f"{project}/{p}": entry for p, entry in tree.entries.items() if project and not p.startswith("../")}
        outside = {p.removeprefix(above): entry for p, entry in tree.entries.items() if p.startswith(above)}
        tree = replace(tree, entries=own | outside)
    return Files(tree)


def _from_root(path: str) -> str:
    return re.sub(r"^(\.\./)+", "", path)


def _is_ci_file(path: str) -> bool:
    return bool(WORKFLOW.fullmatch(_from_root(path))) or _from_root(path) in OTHER_SYSTEMS


def _split(script: Script, path: str) -> Iterator[Command]:
    for line in script.text.replace("\\\n", " ").splitlines():
        ignored = script.failure_ignored or bool(re.search(r"^\t@?-|\|\|\s*(true|:|echo|exit 0)", line))
        for words in simple_commands(line):
            yield Command(tuple(words), path, script.variables, ignored or "--exit-zero" in words, script.filters)


def _scripts(tree: Tree, path: str) -> list[Script]:
    if path == "pyproject.toml" and not re.search(r"tool\.(poe|taskipy|pdm\.s|pixi|hatch\.envs|tox)", tree.text(path)):
        return []
    # Imported late: most checks need no YAML parser.
    from gatekeeper.repo.workflows import actions, jobs, other_systems, runners
    from gatekeeper.repo.workflows.files import Unreadable

    name = _from_root(path)
    files = _files_from_root(tree, path)
    with contextlib.suppress(Unreadable, RecursionError):  # the integrity rung holds a change that causes this
        if name in OTHER_SYSTEMS:
            return list(other_systems.scripts(files, name))
        if not WORKFLOW.fullmatch(name):
            return runners.every_script(files, name)
        found = []
        for step in jobs.steps_in(files, name):
            tool = step.uses.partition("@")[0].rpartition("/")[2].removesuffix("-action").removeprefix("action-")
            script = step.script((actions.command_of(step.uses, step.inputs) or tool) if step.uses else None, {})
            found.append(replace(script, failure_ignored=script.failure_ignored or bool(step.scope.cannot_fail)))
        return found
    return []
