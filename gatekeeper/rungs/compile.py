"""The compile rung: checks that every changed Python file compiles under the project's interpreter."""

from __future__ import annotations

import json

from gatekeeper.core.text import count, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.syntax.source import MOST_BYTES
from gatekeeper.trial.interpreter import RUNTIME
from gatekeeper.trial.trial import Access


def run(context: Context) -> RungResult:
    change, head = context.change, context.layout.code
    paths = [file.new for file in change.files if file.new and file.new in head and file.new.endswith((".py", ".pyi"))]
    if conflicts := [change.from_root(path) for path in change.conflicts]:
        findings = (finding("compile/conflict", "this file has an unresolved merge conflict", p) for p in conflicts)
        return RungResult.of("compile", count(len(conflicts), "unresolved conflict"), findings)
    if not paths:
        return RungResult.skipped("compile", "no Python file changed")
    broken = _broken(context, head, paths)
    if broken:
        # Only now is it worth asking which files the project excludes, and which were broken before.
        covered = context.linter.covered(head.overlay(dict.fromkeys(broken, b"")))
        edited = [change.old_path(path) for path in broken if change.old_path(path) in change.base]
        before = _broken(context, change.base, edited) if edited else {}
        broken = {
            path: found
            for path, found in broken.items()
            # Ruff lists one path a line, so it cannot say whether it covers a name with a line break.
            if (covered is None or path in covered or len(path.splitlines()) > 1)
            and not _as_before(context, found, before)
        }
    summary = f"{len(broken)} of {count(len(paths), 'file')} failed" if broken else count(len(paths), "file")
    return RungResult.of("compile", summary, broken.values())


def _as_before(context: Context, found: Finding, before: dict[str, Finding]) -> bool:
    old = before.get(context.change.old_path(found.path or ""))
    return (
        old is not None
        and found.rule == "compile/syntax"
        and (old.message, old.detail) == (found.message, found.detail)
    )


def _broken(context: Context, tree: Tree, paths: list[str]) -> dict[str, Finding]:
    # Compiling runs none of the code, so it needs no sandbox.
    with context.workspace.trial(tree, "static", Access.FULL) as trial:
        sizes = {path: (trial.root / path).stat().st_size for path in paths}
        small = [path for path in paths if sizes[path] <= MOST_BYTES]
        command = [
            context.python.executable,
            "-I",
            "-S",
            *context.config.compile.args,
            str(RUNTIME / "compile_files.py"),
        ]
        done = trial.run(command, stdin=json.dumps(small).encode())
    if done.code:
        raise GateError(f"the project's Python could not compile the change: {one_line(done.output)}", done.output)
    limit = f"the limit for a Python file is {MOST_BYTES:,}"
    return {
        path: finding("compile/too-large", f"{path} has {size:,} bytes; {limit}", path)
        for path, size in sizes.items()
        if size > MOST_BYTES
    } | {
        path: finding("compile/syntax", message, path, line, detail=text)
        for path, (line, message, text) in json.loads(done.stdout).items()
    }
