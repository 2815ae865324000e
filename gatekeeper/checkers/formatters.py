"""Runs the formatters that the project's CI enforces, and finds the changed files that they would rewrite."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from gatekeeper.checkers.checker import Checker
from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows import commands
from gatekeeper.repo.workflows.script import Filters
from gatekeeper.testing.command import Command

_CHECKING = frozenset({"--check", "--check-only", "-c", "--diff"})
_ONLY_CHANGES_THE_OUTPUT = re.compile(r"--(check|check-only|diff|color|quiet|verbose|output-format=.*)|-[cqv]")
_FILE_OF_A_DIFF = re.compile(r"(?m)^--- (.+?)(?::before)?(?:\t.*)?\n(?=\+\+\+ )")


@dataclass(frozen=True)
class Formatter:
    program: str
    arguments: tuple[str, ...]  # CI's own, less those that make it a check
    place: str  # the file in which CI starts it
    filters: Filters = ()  # for a pre-commit hook: each pattern, and whether a file has to match it

    @property
    def name(self) -> str:
        return "ruff format" if self.program == "ruff" else self.program

    def is_given(self, path: str) -> bool:
        return all(bool(re.search(pattern, path)) is wanted for pattern, wanted in self.filters)

    def paths_in(self, tree: Tree) -> list[str]:
        words = (os.path.normpath(word) for word in self.arguments)
        return [word for word in words if word == "." or word.endswith((".py", ".pyi")) or tree.under(word)]

    def options_in(self, tree: Tree) -> list[str]:
        return [word for word in self.arguments if os.path.normpath(word) not in self.paths_in(tree)]


def kept_for(linter: Checker) -> list[Formatter]:
    """Return those that the head's CI enforces. Reading that is slow, so the answer is cached."""
    head, project = linter.workspace.change.head, linter.workspace.change.project
    modules = (path for path in head.files if path.endswith(".py") and not path.endswith("noxfile.py"))
    entry = linter.workspace.cache_entry("formatters", head.without(modules))
    kept = entry.get_or_put(lambda: [json.dumps(astuple(each)) for each in enforced_by(head, project)])
    rows = map(json.loads, kept)
    return [Formatter(program, tuple(arguments), place, filters) for program, arguments, place, filters in rows]


def enforced_by(tree: Tree, project: str) -> list[Formatter]:
    """Return each formatter that can fail CI: in a step, or in a task or a pre-commit hook that a step starts."""
    from gatekeeper.repo.workflows import statements  # a cached answer does not need it

    found = {}
    for of_one_file in commands.reached_by_ci(tree, project):
        fails_on_any_edit = any({"git", "diff", "--exit-code"} <= {*command.words} for command in of_one_file)
        for command in of_one_file:
            path, *words = command.words[statements.program_at(command.words) :] or [""]
            program = os.path.basename(path.lstrip("@")).partition("@")[0]
            is_a_formatter = program in ("black", "isort") or (program, *words[:1]) == ("ruff", "format")
            if is_a_formatter and (fails_on_any_edit or not _CHECKING.isdisjoint(words)):
                kept = tuple(word for word in words if not (_ONLY_CHANGES_THE_OUTPUT.fullmatch(word) or "$" in word))
                found[program, kept] = Formatter(program, kept, command.path, command.filters)
    return list(found.values())


def unformatted(linter: Checker, formatter: Formatter) -> dict[str, str]:
    """Return the diff for each changed file that the base had formatted, or lacks. May raise GateError."""
    change, program = linter.workspace.change, _program(linter, formatter)
    modules = (path for path in change.touched if path.endswith((".py", ".pyi")))
    changed = {path for path in modules if formatter.is_given(change.to_root(path))}
    on_head = {path: diff for path, diff in _diffs(linter, change.head, program, formatter).items() if path in changed}
    has_old_files = any(change.old_path(path) in change.base for path in on_head)
    on_base = _diffs(linter, change.base, program, formatter) if has_old_files else {}
    return {path: diff for path, diff in on_head.items() if change.old_path(path) not in on_base}


def _program(linter: Checker, formatter: Formatter) -> Sequence[str]:
    python = linter.workspace.python
    if own := python.program(formatter.program):
        return [own]
    if formatter.program == "ruff":
        from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

        return [find_ruff_bin()]
    raise GateError("the project's environment does not have it")


def _diffs(linter: Checker, tree: Tree, program: Sequence[str], formatter: Formatter) -> dict[str, str]:
    """Run it on what CI gives it, so that its own settings decide which files are left out."""
    where = () if formatter.paths_in(tree) else (".",)
    no_cache = ("--no-cache",) if formatter.program == "ruff" else ()
    done = linter.run(tree, Command([*program, *formatter.arguments, *where, *no_cache, "--diff"], is_tool=True))
    text = done.stdout.decode(errors="replace")
    headers = list(_FILE_OF_A_DIFF.finditer(text))
    if done.code and not headers and not re.search(r"(?i)(cannot|failed to) (format|parse) ", done.output):
        raise GateError(f"it failed here: {one_line(done.output)}", clip(done.output))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    diffs = {
        os.path.join(done.root, header[1]): text[header.end() : end] for header, end in zip(headers, ends, strict=False)
    }
    return {os.path.relpath(path, done.root): diff.strip().partition("\n")[2] for path, diff in diffs.items()}
