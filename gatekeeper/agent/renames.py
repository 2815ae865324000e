"""Follows files and test functions that were renamed or moved, so that a finding about one keeps its identity."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from gatekeeper.errors import GateError
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding

# A test's name as pytest writes it, without its parameters.
_TEST_NAME = re.compile(r"\S+\.py(::\w+)+")


@dataclass(frozen=True)
class Renames:
    change: Change  # from an earlier tree to the present one

    def undone(self, found: Finding) -> Finding:
        """Return the finding as it would read with the earlier names."""
        try:
            return self._undone(found)
        except GateError:  # git cannot compare a large file that the note holds only the hash of
            return found

    def _undone(self, found: Finding) -> Finding:
        change = self.change
        if found.path is None:
            return found
        path = change.from_root(found.path)
        old_path, message = change.old_path(path), found.message
        test = _TEST_NAME.match(message)
        if test and (old_name := self._former_name(test[0])):
            if path == _file_of(test[0]):
                old_path = _file_of(old_name)
            message = old_name + message[test.end() :]
        elif test:
            file = _file_of(test[0])
            message = change.old_path(file) + message.removeprefix(file)
        return replace(found, path=change.to_root(old_path), message=message)

    def _former_name(self, test: str) -> str | None:
        """For a new function, the name of the one that is gone and had the same code."""
        before, now = self._functions
        if test in before or test not in now:
            return None
        gone = [name for name, code in before.items() if code == now[test] and name not in now]
        return gone[0] if len(gone) == 1 else None

    @cached_property
    def _functions(self) -> tuple[dict[str, str], dict[str, str]]:
        """The code of the edited files' functions by their names, before and now."""
        paths = [path for path in self.change.touched if path.endswith(".py")]
        return dict(_functions_in(self.change.base, paths)), dict(_functions_in(self.change.head, paths))


def _file_of(test: str) -> str:
    return test.partition("::")[0]


def _functions_in(tree: Tree, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    for path in paths:
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # then its tests look new
            yield from _functions_under(path, ast.parse(tree.read(path) or b"").body)


def _functions_under(prefix: str, body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions_under(f"{prefix}::{node.name}", node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield f"{prefix}::{node.name}", "".join(map(ast.dump, [*node.decorator_list, node.args, *node.body]))
