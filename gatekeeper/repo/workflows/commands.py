"""List the commands that a project's CI, pre-commit and task runners would run, without running any of them."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows import OTHER_SYSTEMS, WORKFLOW
from gatekeeper.repo.workflows.script import Script, arguments_of, simple_commands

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


def _from_root(path: str) -> str:
    return re.sub(r"^(\.\./)+", "", path)


def _is_ci_file(path: str) -> bool:
    return bool(WORKFLOW.fullmatch(_from_root(path))) or _from_root(path) in OTHER_SYSTEMS


def _split(script: Script, path: str) -> Iterator[Command]:
    for line in script.text.replace("\\\n", " ").splitlines():
        ignored = script.failure_ignored or bool(re.search(r"^\t@?-|\|\|\s*(true|:|echo|exit 0)", line))
        for words in simple_commands(line):
            yield Command(tuple(words), path, script.variables, ignored or "--exit-zero" in words)


def _scripts(tree: Tree, path: str) -> list[Script]:
    if path == "pyproject.toml" and not re.search(r"tool\.(poe|taskipy|pdm\.s|pixi|hatch\.envs|tox)", tree.text(path)):
        return []
    # Imported late: most checks need no YAML parser.
    from gatekeeper.repo.workflows import actions, jobs, other_systems, runners
    from gatekeeper.repo.workflows.files import Files, Unreadable

    name = _from_root(path)
    if above := path.removesuffix(name):  # in a monorepo, CI's files are read from the repository's root
        tree = replace(tree, entries={p.removeprefix(above): e for p, e in tree.entries.items() if p.startswith(above)})
    files = Files(tree)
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
