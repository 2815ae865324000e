"""Checks that the project's commands answer `--help`, and that the options of Click's commands fit their functions."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.django_project import MANAGEMENT_COMMAND
from gatekeeper.rungs.smoke.import_failures import is_certain_mistake
from gatekeeper.rungs.smoke.import_runs import DJANGO_SETUP, Outcome, load, stand_ins_for_django
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.rungs.smoke.what_to_import import Origin, can_import
from gatekeeper.runtime.site.gatekeeper_runtime.command_help import CLICK, HELP, OptionsDoNotFit
from gatekeeper.syntax.imports import When

# Other libraries have an `add_argument` and a `@bot.command` too, and a program that uses those would really start.
_PARSES_ARGUMENTS = (
    r"\bargparse\b|parser\.add_argument\(|\b[Tt]yper(\.run)?\(|typer\.(Option|Argument)|@(app|cli|click)\.(command|group)\b"
    r"|(import|from) (rich_)?(click|typer)\b(?s:.*)@(\w+\.)*(command|group)\b"
)
_HAS_CLICK_COMMANDS = r"@click\.|from click import"
_RUNS_AS_A_SCRIPT = r"""__name__ *== *["']__main__"""
_PARSERS = ("click", "typer", "rich", "rich_click")  # Typer prints its help with rich
_MOST_COMMANDS = 12  # a judgement: each takes a process


def check(subject: Subject) -> list[Finding] | None:
    head, base = subject.head, subject.base
    affected = list(_affected_commands(subject))
    targets = dict(affected[:_MOST_COMMANDS])
    if not targets:
        return None
    variables: dict[str, str] = {}
    after = load(subject, head, list(targets), [], variables)
    if DJANGO_SETUP in after and (variables := stand_ins_for_django(subject, head)):
        after = load(subject, head, list(targets), [], variables)
    if DJANGO_SETUP in after:
        return None  # the check of the imports reports that
    on_base = [target for target in after if subject.old_path(targets[target].path) in base.tree]
    before = load(subject, base, on_base, [], variables) if on_base else {}
    by_error: dict[str, Finding] = {}
    for target, outcome in after.items():
        if not (target in before and str(before[target].failure) == str(outcome.failure)):
            by_error.setdefault(str(outcome.failure), _finding(subject, targets[target], outcome))
    left_out = [origin.what for _, origin in affected[_MOST_COMMANDS:]]
    message = f"only {_MOST_COMMANDS} commands were started, and not {name_some(left_out)}"
    return [*by_error.values(), *([finding("smoke/not-checked", message, fix="run them yourself")] if left_out else [])]


def _affected_commands(change: ProjectChange) -> Iterator[tuple[str, Origin]]:
    """Yield each target for the runtime's `command_help` that the change may have broken."""
    head = change.head
    edited = [path for path in change.touched_sources if path in head.tree]
    parsing = head.mentioning(_PARSES_ARGUMENTS, edited)
    entry_points = dict(_of_entry_points(change, edited, parsing))
    yield from entry_points.items()
    started = {origin.path for origin in entry_points.values()}
    for path in sorted({*parsing, *_main_modules_importing(head, parsing)} - started):
        yield from _of_script(head, path)
    for path in head.mentioning(_HAS_CLICK_COMMANDS, edited):
        if can_import(head, path) or (path.endswith("/__main__.py") and head.mentioning(_RUNS_AS_A_SCRIPT, [path])):
            yield head.module_of(path) + CLICK, Origin(f"a command in {path}", path)


def _of_entry_points(change: ProjectChange, edited: list[str], parsing: list[str]) -> Iterator[tuple[str, Origin]]:
    """Yield the declared commands that are new, whose module is edited, or that load an edited parser."""
    head = change.head
    for entry in head.entry_points:
        path = head.modules.get(entry.module)
        if not (path and entry.is_command and ":" in entry.target):
            continue
        is_in_doubt = entry not in change.base.entry_points or path in edited
        loads_a_parser = parsing and not head.reachable([path], *When).isdisjoint(parsing)
        if (is_in_doubt or loads_a_parser) and _parses_arguments(head, path):
            yield entry.target + HELP, Origin(f"`{entry.name} --help`", path)


def _main_modules_importing(side: Project, paths: list[str]) -> Iterator[str]:
    importers = side.importers(filter(None, map(side.module_of, paths)))
    return (path for path, _ in importers if path.endswith("/__main__.py"))


def _of_script(side: Project, path: str) -> Iterator[tuple[str, Origin]]:
    """Yield the way in which a user starts this file, if there is one."""
    module = side.module_of(path)
    if MANAGEMENT_COMMAND.search(path):
        yield f"{module}:Command{HELP}", Origin(f"`python manage.py {module.rpartition('.')[2]} --help`", path)
    elif path.endswith("__init__.py"):
        return  # `python -m` runs a package's __main__.py
    elif path.endswith("__main__.py") or side.mentioning(_RUNS_AS_A_SCRIPT, [path]):
        if module and posixpath.join(posixpath.dirname(path), "__init__.py") in side.tree:
            yield f"{module}:__main__{HELP}", Origin(f"`python -m {module.removesuffix('.__main__')} --help`", path)
        else:
            yield f":{path}{HELP}", Origin(f"`python {path} --help`", path)


def _parses_arguments(side: Project, path: str) -> bool:
    """Whether the module, or one that it imports directly, reads a command line. Any other program ignores `--help`."""
    imported = (other for each in side.imports(path) for other in side.loaded_by(each.full_name))
    return bool(side.mentioning(_PARSES_ARGUMENTS, [path, *imported]))


def _finding(change: ProjectChange, origin: Origin, outcome: Outcome) -> Finding:
    """A command may do anything before it parses, so it fails only for what nothing from outside could mend."""
    failure = outcome.failure
    path, line = (failure.path, failure.line) if failure.path else (origin.path, None)
    is_from_the_parser = failure.library in _PARSERS or OptionsDoNotFit.__name__ in failure.kinds
    is_an_accident = not (outcome.needs or failure.is_deliberate or failure.from_library)
    is_a_mistake = (is_from_the_parser and not failure.lacks) or is_an_accident or is_certain_mistake(change, failure)
    if is_a_mistake and "SystemExit" not in failure.kinds:
        message = f"{origin.what} does not start: {failure}"
        return finding("smoke/command", message, path, line, detail=failure.traceback)
    cause = f", for lack of {outcome.needs}" if outcome.needs else ""
    message = f"could not check that {origin.what} starts{cause}: {failure}"
    return finding("smoke/not-checked", message, path, line, detail=failure.traceback)


def plant(project: Project) -> Tree | None:
    """Return the project with a script whose two options have one name, if it has commands at all."""
    if not any(entry.is_command for entry in project.entry_points):
        return None
    lines = ("import argparse", "if __name__ == '__main__':", "    argparse.ArgumentParser().add_argument('-h')")
    return project.tree.overlay({"gatekeeper_plant.py": "\n".join(lines).encode()})
