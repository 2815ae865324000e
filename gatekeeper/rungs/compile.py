"""The compile rung: checks that every changed Python file compiles under the project's interpreter."""

from __future__ import annotations

import json
from collections.abc import Sequence

from gatekeeper.checkers.checker import PURPOSE
from gatekeeper.core.text import count, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.syntax.source import MOST_BYTES
from gatekeeper.testing.command import Command
from gatekeeper.testing.executor import Executor
from gatekeeper.trial.access import Access
from gatekeeper.trial.interpreter import RUNTIME


def run(context: Context) -> RungResult:
    change = context.change
    tree = context.layout.code  # the head, without the verifiers' cases, which may be broken on purpose
    if change.conflicts:
        message = "this file has an unresolved merge conflict"
        findings = (finding("compile/conflict", message, change.from_root(path)) for path in change.conflicts)
        return RungResult.of("compile", count(len(change.conflicts), "unresolved conflict"), findings)
    paths = [file.new for file in change.files if file.new and file.new in tree and file.new.endswith((".py", ".pyi"))]
    if not paths:
        return RungResult.skipped("compile", "no Python file changed")
    flags = context.config.compile.args
    broken = _syntax_errors(context.executor, tree, paths, flags)
    if broken:  # only now is it worth asking which files the project excludes, and which were broken before
        # The linter is asked only which files it covers, so they are emptied: it need not parse what is broken.
        covered = context.linter.covered(tree.overlay(dict.fromkeys(broken, b"")))
        old_paths = [change.old_path(path) for path in broken if change.old_path(path) in change.base]
        before = _syntax_errors(context.executor, change.base, old_paths, flags) if old_paths else {}
        broken = {
            path: found
            for path, found in broken.items()
            if not (_is_excluded(path, covered) or _is_the_same_error(found, before.get(change.old_path(path))))
        }
    summary = f"{len(broken)} of {count(len(paths), 'file')} failed" if broken else count(len(paths), "file")
    return RungResult.of("compile", summary, broken.values())


def _is_excluded(path: str, covered_by_linter: set[str] | None) -> bool:
    """Whether the project's linter leaves the file out, as it may a template. None means that it cannot say."""
    # Ruff lists one path a line, so it cannot say whether it covers a name with a line break.
    return covered_by_linter is not None and path not in covered_by_linter and len(path.splitlines()) == 1


def _is_the_same_error(found: Finding, old: Finding | None) -> bool:
    if old is None or found.rule != "compile/syntax":
        return False
    return (old.message, old.detail) == (found.message, found.detail)


def _syntax_errors(executor: Executor, tree: Tree, paths: list[str], flags: Sequence[str]) -> dict[str, Finding]:
    """Compile the files, and return a finding by path for each that fails or is too large to compile."""
    python = [executor.workspace.python.executable, "-I", "-S", *flags]
    with executor.session(tree, Access.FULL, PURPOSE) as session:  # compiling runs none of the code
        sizes = {path: (session.trial.root / path).stat().st_size for path in paths}
        small = [path for path in paths if sizes[path] <= MOST_BYTES]
        done = session.run(Command([*python, str(RUNTIME / "compile_files.py")], stdin=json.dumps(small).encode()))
    if done.code:
        raise GateError(f"the project's Python could not compile the change: {one_line(done.output)}", done.output)
    found = {}
    for path, size in sizes.items():
        if size > MOST_BYTES:
            message = f"{path} has {size:,} bytes; the limit for a Python file is {MOST_BYTES:,}"
            found[path] = finding("compile/too-large", message, path)
    for path, (line, message, text) in json.loads(done.stdout).items():
        found[path] = finding("compile/syntax", message, path, line, detail=text)
    return found
