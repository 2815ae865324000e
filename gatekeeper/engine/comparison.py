"""Runs `gatekeeper compare`: the user's own probes, on the base and on the working tree."""

from __future__ import annotations

import ast
import os
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gatekeeper.core.text import decode
from gatekeeper.engine.policy import open_ruled
from gatekeeper.errors import UsageError
from gatekeeper.probes import placement, runner
from gatekeeper.probes.results import Comparison, Probe, Run
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.rungs.context import Options
from gatekeeper.system import sandbox
from gatekeeper.testing.results import file_of, function_of

_LARGEST = 4 * 2**20


def compare(options: Options, files: Sequence[Path]) -> Comparison:
    """Each result names its file as the caller did."""
    contents = {file: _read(file) for file in {file.resolve(): file for file in files}.values()}
    if not contents:
        raise UsageError("there is nothing to compare; name a file of pytest tests")
    with open_ruled(options) as context:
        placed: dict[str, Path] = {}
        for file, content in contents.items():
            placed[_path_in_project(context.change, context.layout, file, decode(content), placed)] = file
        probes = runner.run(context.executor, {path: contents[file] for path, file in placed.items()})
        sources = [placed[file_of(probe.test)] for probe in probes]
        named = (_as_written(probe, file, contents[file]) for probe, file in zip(probes, sources, strict=True))
        return Comparison(context.change.base_sha, tuple(named), sandbox.gaps())


def _read(file: Path) -> bytes:
    if file.suffix != ".py":
        raise UsageError(f"{file} is not a Python file; name a .py file of pytest tests")
    try:
        if file.stat().st_size > _LARGEST:
            raise UsageError(f"{file} is larger than {_LARGEST // 2**20} MiB; put the probes in a file of their own")
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def _path_in_project(change: Change, layout: Layout, file: Path, code: str, placed: dict[str, Path]) -> str:
    """A file among the project's tests stays where it is. Any other joins them, under a name that nothing has."""
    path = os.path.relpath(file.resolve(), change.root)
    if layout.is_test(path) and (os.path.dirname(path) or path in change.base):
        return path
    folder = placement.folder_for(layout, file.name, code)
    return placement.free_path(folder, f"probe_{file.stem.removeprefix('test_')}", change.base, change.head, placed)


def _as_written(probe: Probe, file: Path, content: bytes) -> Probe:
    """With the caller's name for its file, and with its code."""
    path, name = file_of(probe.test), str(file)

    def renamed(run: Run) -> Run:
        return replace(run, message=run.message.replace(path, name), traceback=run.traceback.replace(path, name))

    test, code = probe.test.replace(path, name, 1), _code_of(probe.test, content)
    return replace(probe, test=test, base=renamed(probe.base), head=renamed(probe.head), code=code)


def _code_of(test: str, content: bytes) -> str:
    """Empty for a test that the file inherits or generates, or that our Python cannot parse."""
    try:
        node: Any = ast.parse(content)
        for name in function_of(test).split("::")[1:]:
            node = [each for each in node.body if getattr(each, "name", None) == name][-1]
        return textwrap.dedent(decode(b"\n".join(content.splitlines()[node.lineno - 1 : node.end_lineno])))
    except (SyntaxError, ValueError, LookupError, AttributeError):
        return ""
