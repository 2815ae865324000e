"""Rewrites the project's modules as they are imported. This is the only patch of Python's source loader."""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any


class Instrument:
    """One way to rewrite modules. Paths start at the project's folder."""

    depends_on_plan = True  # if not, the rewritten bytecode is kept for later runs

    def begin(self, path: str, source: bytes) -> bool:
        """Called as a module is imported. Returns whether to rewrite it."""
        return False

    def rewrite(self, path: str, tree: ast.Module) -> None:
        raise NotImplementedError

    def loaded(self, path: str, code: CodeType) -> None:
        """Called with the code that the module will run."""


_instruments: list[Instrument] = []


def add(instrument: Instrument, root: str, folder: str) -> None:
    """Start to use an instrument. `folder` keeps this run's bytecode, since a suite may start hundreds of processes."""
    _instruments.append(instrument)
    if len(_instruments) == 1:
        _patch_loader(root, folder)


def _patch_loader(root: str, run_folder: str) -> None:
    get_code = SourceFileLoader.get_code

    def get_instrumented_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        file = os.path.normpath(loader.path)
        if not file.startswith(root) or type(loader) is not SourceFileLoader or "site-packages" in file[len(root) :]:
            return get_code(loader, name)
        path = file[len(root) :]
        source = loader.get_data(file)
        chosen = [each for each in _instruments if each.begin(path, source)]
        try:
            code = _rewritten(root, path, source, chosen, run_folder) if chosen else get_code(loader, name)
        except RecursionError:
            return get_code(loader, name)
        if code:
            for each in _instruments:
                each.loaded(path, code)
        return code

    SourceFileLoader.get_code = get_instrumented_code  # type: ignore[method-assign,assignment]


def statements(tree: ast.AST) -> Iterator[tuple[ast.AST, list[ast.stmt], int]]:
    """Yield each statement as its parent, its block and its position. The last comes first, so inserting is safe."""
    import ast

    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list):
                yield from ((node, block, at) for at in reversed(range(len(block))))


def call(function: str, *constants: Any, at: ast.AST) -> ast.stmt:
    """A statement that calls a built-in name, on the line of `at`."""
    import ast

    statement = ast.Expr(ast.Call(ast.Name(function, ast.Load()), [ast.Constant(value) for value in constants], []))
    for part in ast.walk(statement):
        ast.copy_location(part, at)
    return statement


def _rewritten(root: str, path: str, source: bytes, chosen: list[Instrument], run_folder: str) -> CodeType:
    """The module's code as the `chosen` instruments rewrite it, from the cache if it is there."""
    is_for_this_run = any(each.depends_on_plan for each in chosen)
    folder, name = os.path.split(os.path.join(run_folder if is_for_this_run else root, path))
    # Beside the ordinary bytecode, whose name it must not take.
    cache_file = os.path.join(folder, "__pycache__", f"{name}.{sys.implementation.cache_tag}.gatekeeper")
    key = (root + path, source, [type(each).__name__ for each in chosen])
    if cached := _read_cache(cache_file, key):
        return cached
    import ast

    tree = ast.parse(source, root + path)
    for each in chosen:
        each.rewrite(path, tree)
    code = compile(tree, root + path, "exec", dont_inherit=True)
    _write_cache(cache_file, key, code)
    return code


def _read_cache(cache_file: str, key: Any) -> CodeType | None:
    try:
        with open(cache_file, "rb") as file:
            cached_key, code = marshal.load(file)
    except (OSError, ValueError, EOFError, TypeError):
        return None
    return code if cached_key == key else None


def _write_cache(cache_file: str, key: Any, code: CodeType) -> None:
    try:
        os.makedirs(os.path.dirname(cache_file), exist_ok=True)
        with open(f"{cache_file}.{os.getpid()}", "wb") as draft:
            marshal.dump((key, code), draft)
        os.replace(draft.name, cache_file)
    except OSError:
        pass  # the next process will compile it again
