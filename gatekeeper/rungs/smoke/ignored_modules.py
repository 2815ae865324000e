"""Finds new imports of source files that git ignores. They work in this checkout, and in no clone."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gatekeeper.repo.git import Git
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.generated import is_built
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.syntax.imports import When

# The usual templates of .gitignore have these for other purposes, and they are also natural names for a package.
_STOCK_RULES = frozenset(
    {"bin", "build", "cache", "cover", "data", "dist", "downloads", "env", "instance", "lib", "lib64", "local", "log"}
    | {"logs", "media", "models", "out", "output", "parts", "site", "static", "target", "temp", "tmp", "var", "wheels"}
)
_HEADER_BYTES = 500  # a judgement: a generator says so in the first few lines


class _IgnoreRule(NamedTuple):
    file: str
    line: str
    pattern: str


def files_of(subject: Subject, module: str) -> list[str]:
    """The ignored files that importing this name would load, innermost first, by their paths from the git root."""
    parts = module.split(".")
    names = ("/".join(parts[:depth]) for depth in range(len(parts), 0, -1))
    stems = (name if root == "." else f"{root}/{name}" for name in names for root in subject.head.roots)
    paths = (stem + ending for stem in stems for ending in (".py", "/__init__.py"))
    untracked = (subject.workspace.change.to_root(path) for path in paths if path not in subject.head.tree)
    return [path for path in untracked if path in subject.workspace.ignored]


def findings(subject: Subject) -> Iterator[Finding]:
    git = subject.workspace.change.git
    reported = set()
    for path, statement in subject.new_imports:
        files = [] if statement.when is When.IF_POSSIBLE else files_of(subject, statement.full_name)
        if not files or files[0] in reported or _is_expected_to_be_absent(subject, files[0]):
            continue
        file = files[0]
        rule = _rule_that_ignores(git, file)
        if rule is None:
            continue
        reported.add(file)
        why = f"`{rule.pattern}` in {rule.file}:{rule.line} ignores it"
        message = f"{path} imports {file}, which a clone does not have: {why}"
        if _is_meant_for(rule.pattern, file) or _says_it_is_generated(git.root / file):
            fix = "name the file in the build's settings or the Makefile that generates it"
            yield finding("smoke/not-checked", message, path, statement.line, fix=fix)
        else:
            fix = "narrow that rule, and commit the file; if it is generated, say so in a comment at its top"
            yield finding("smoke/import", message, path, statement.line, fix=fix)


def _is_expected_to_be_absent(subject: Subject, file: str) -> bool:
    """Whether a build makes the file, or the base already imported it without having it."""
    module = subject.head.module_of(os.path.relpath(file, subject.workspace.change.project or "."))
    base_did_without = module not in subject.base.modules and any(subject.base.importers([module]))
    return base_did_without or is_built(subject.head, module)


def _rule_that_ignores(git: Git, file: str) -> _IgnoreRule | None:
    """Return the line of a .gitignore that ignores the file, or None if none does, as for a submodule's file."""
    answer = git.attempt(
        "--no-literal-pathspecs", "check-ignore", "-z", "-v", "--stdin", stdin=os.fsencode(file) + b"\0"
    )
    if answer.code:
        return None
    source, line, pattern, *_ = os.fsdecode(answer.stdout).split("\0")
    return _IgnoreRule(source, line, pattern)


def _says_it_is_generated(file: Path) -> bool:
    with open(file, "rb") as content:
        lines = content.read(_HEADER_BYTES).lower().splitlines()
    return any(b"generated" in line for line in lines if line.startswith((b"#", b'"""')))


def _is_meant_for(rule: str, file: str) -> bool:
    """Whether the rule was written for this code: it names Python files, or this very place."""
    name = rule.strip("/")
    return name not in _STOCK_RULES and (name.endswith(".py") or f"/{file}".startswith(f"/{name}/") or "/" in name)
