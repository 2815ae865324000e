"""Lists what a change does to the outside, by comparing the base with the head."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from gatekeeper.engine.effects import declared, running, written
from gatekeeper.project.model import Project
from gatekeeper.report.parts import Effect
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.smoke.subject import Subject

# Given one side and the changed files, each returns names with a value that differs if the thing has changed.
Reader = Callable[[Project, list[str]], Mapping[str, object]]
_READERS: Mapping[str, Reader] = {
    "route": written.routes,
    "command": written.commands,
    "required variable": written.required_variables,
    "migration": declared.migrations,
    "dependency": declared.dependencies,
    "Python version": declared.python_versions,
    "public API": written.public_api,
}


def of_change(context: Context, may_run: bool) -> tuple[Effect, ...]:
    """With `may_run`, an application whose routes or commands may have changed is started in the sandbox, and asked."""
    base, head, paths = context.base_project, context.project, sorted(context.change.touched)
    found = {kind: list(_compared(kind, read(base, paths), read(head, paths))) for kind, read in _READERS.items()}
    found["required variable"] = [each for each in found["required variable"] if written.is_news(each, base, head)]
    found["dependency"] = [declared.with_versions(each, base, head, paths) for each in found["dependency"]]
    is_in_doubt = found["route"] or found["command"] or written.wiring(base, paths) != written.wiring(head, paths)
    if may_run and is_in_doubt and (answers := running.interfaces(Subject(context.executor, base, head))):
        for kind in ("route", "command"):
            if asked := list(_compared(kind, *(dict.fromkeys(answer[kind]) for answer in answers))):
                found[kind] = asked + [each for each in found[kind] if not running.is_covered(each, asked)]
    found["command"] = [each for each in found["command"] if not _comes_with_its_command(each, found["command"])]
    return tuple(effect for effects in found.values() for effect in effects)


def _comes_with_its_command(option: Effect, others: list[Effect]) -> bool:
    command, dash, _ = option.name.partition(" -")
    return bool(dash) and Effect(option.kind, option.how, command) in others


def _compared(kind: str, before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[Effect]:
    """What is removed comes first, since that is what breaks others."""
    yield from (Effect(kind, "removed", name) for name in before if name not in after)
    yield from (Effect(kind, "changed", name) for name in after if name in before and before[name] != after[name])
    yield from (Effect(kind, "added", name) for name in after if name not in before)
