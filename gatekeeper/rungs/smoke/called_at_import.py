"""Tells whether an edit inside a function may change what an import does. In doubt, it may."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.project.model import Project
from gatekeeper.syntax.imports import top_level_code
from gatekeeper.syntax.source import Function, dotted, names_in

_CALL_NOTHING = ("staticmethod", "classmethod", "property")


class _Definition(NamedTuple):
    node: Function
    owner: ast.ClassDef | None

    @property
    def names(self) -> set[str]:
        """A method such as `__init__` runs with no mention of its own name."""
        return {self.owner.name} if self.owner and self.node.name.startswith("__") else {self.node.name}

    @property
    def may_have_unseen_callers(self) -> bool:
        """A decorator, a base class or Python itself may call it."""
        decorators = [*self.node.decorator_list, *(self.owner.decorator_list if self.owner else ())]
        inherits = bool(self.owner and (self.owner.bases or self.owner.keywords))
        is_modules_hook = not self.owner and self.node.name.startswith("__")
        return inherits or is_modules_hook or any(dotted(each) not in _CALL_NOTHING for each in decorators)


def edit_may_run_at_import(base: Project, head: Project, path: str) -> bool:
    """Follows the edited functions to their callers, by name alone, until one is mentioned at a top level."""
    old = {(each.owner and each.owner.name, ast.dump(each.node)) for each in _definitions(base, path)}
    reached = [
        each for each in _definitions(head, path) if (each.owner and each.owner.name, ast.dump(each.node)) not in old
    ]
    wanted = {name for each in reached for name in each.names}
    seen: set[str] = set()
    while wanted:
        if any(each.may_have_unseen_callers for each in reached):
            return True
        seen |= wanted
        reached, aliases = [], set()
        for other in head.mentioning("|".join(wanted)):
            if not (file := head.file(other)):
                continue
            code = (part for part in top_level_code(file) if not isinstance(part, _NO_USE))
            if wanted & names_in(*code):
                return True
            reached += [each for each in _definitions(head, other) if wanted & names_in(*each.node.body)]
            renamed = (node for node in ast.walk(file.module) if isinstance(node, ast.alias))
            aliases |= {each.asname for each in renamed if each.asname and each.name in wanted}
        wanted = {*aliases, *(name for each in reached for name in each.names)} - seen
    return any(each.may_have_unseen_callers for each in reached)


_NO_USE = ast.Import | ast.ImportFrom | ast.Constant  # these only bind a name


def _definitions(side: Project, path: str) -> Iterator[_Definition]:
    def within(body: list[ast.stmt], owner: ast.ClassDef | None) -> Iterator[_Definition]:
        for node in body:
            if isinstance(node, Function):
                yield _Definition(node, owner)
            elif isinstance(node, ast.ClassDef):
                yield from within(node.body, node)

    return within(file.module.body if (file := side.file(path)) else [], None)
