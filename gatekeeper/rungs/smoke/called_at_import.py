"""Tells whether an edit inside a function may change what an import does. In doubt, it may."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.syntax.imports import imported_names, top_level_code
from gatekeeper.syntax.source import Function, Source, dotted, names_in

_CALL_NOTHING = ("staticmethod", "classmethod", "property")  # decorators that leave the function uncalled
_ONLY_BINDS_A_NAME = ast.Import | ast.ImportFrom | ast.Constant  # `top_level_code` gives a definition as a constant


class _Definition(NamedTuple):
    node: Function
    owner: ast.ClassDef | None

    @property
    def called_as(self) -> str:
        """The name that a caller writes: the function's own, or the class's for a method such as `__init__`."""
        return self.owner.name if self.owner and self.node.name.startswith("__") else self.node.name

    @property
    def fingerprint(self) -> tuple[str, str]:
        return self.owner.name if self.owner else "", ast.dump(self.node)

    @property
    def may_have_unseen_callers(self) -> bool:
        """Whether a decorator, a base class or Python itself may call it, with no mention of its name."""
        decorators = [*self.node.decorator_list, *(self.owner.decorator_list if self.owner else ())]
        inherits = bool(self.owner and (self.owner.bases or self.owner.keywords))
        is_modules_hook = not self.owner and self.node.name.startswith("__")
        return inherits or is_modules_hook or any(dotted(each) not in _CALL_NOTHING for each in decorators)


def edit_may_run_at_import(base: Project, head: Project, path: str) -> bool:
    """Whether a function that the change edits in `path` may be called while a module is imported.

    The functions are followed to their callers, by name alone, until one is mentioned at a module's top level.
    """
    unchanged = {each.fingerprint for each in _definitions(base.file(path))}
    functions = [each for each in _definitions(head.file(path)) if each.fingerprint not in unchanged]
    aliases: set[str] = set()
    followed: set[str] = set()
    while not any(each.may_have_unseen_callers for each in functions):
        names = {*aliases, *(each.called_as for each in functions)} - followed
        if not names:
            return False
        followed |= names
        files = []
        for file in filter(None, map(head.file, head.mentioning("|".join(names)))):
            if names & _names_used_at_top_level(file):
                return True
            files.append(file)
        functions = [each for file in files for each in _definitions(file) if names & names_in(*each.node.body)]
        aliases = {alias for file in files for alias in _imported_as(file, names)}
    return True


def _names_used_at_top_level(file: Source) -> set[str]:
    return names_in(*(part for part in top_level_code(file) if not isinstance(part, _ONLY_BINDS_A_NAME)))


def _imported_as(file: Source, names: set[str]) -> set[str]:
    """The names under which the file imports any of `names`."""
    return {name for name, origin in imported_names(file) if origin.rpartition(".")[2] in names}


def _definitions(file: Source | None) -> Iterator[_Definition]:
    """Its functions and methods, but not those inside other functions."""

    def within(body: list[ast.stmt], owner: ast.ClassDef | None) -> Iterator[_Definition]:
        for node in body:
            if isinstance(node, Function):
                yield _Definition(node, owner)
            elif isinstance(node, ast.ClassDef):
                yield from within(node.body, node)

    return within(file.module.body if file else [], None)
