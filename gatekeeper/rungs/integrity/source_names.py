"""The names that a change removes from the source, and those that it adds."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import dropwhile

from gatekeeper.repo.tree import Tree
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.syntax.source import Definition, Function, bound_by, last_name, names_in

_LEAST_SIMILARITY = 0.8  # of two functions' code, to take one for the other under a new name; a judgement
_MOST_WORDS_COMPARED = 2000  # comparing takes the square of their number


@dataclass(frozen=True)
class SourceNames:
    removed: frozenset[str]
    added: frozenset[str]
    still_defined: frozenset[str]  # functions and classes that left their place, and whose code is still in the project
    edited: frozenset[str]  # functions that stayed, with other code

    @classmethod
    def of(cls, code: ParsedChange) -> SourceNames:
        """Compare the names that the changed source files define on the base and on the head."""
        old, new = _Defined.on(code, code.change.base), _Defined.on(code, code.change.head)
        left = [node for place, node in old.by_place.items() if place not in new.by_place]
        arrived = [node for place, node in new.by_place.items() if place not in old.by_place]
        stayed = [(node, new.by_place[place]) for place, node in old.by_place.items() if place in new.by_place]
        return cls(
            removed=frozenset((old.names - new.names) | {node.name for node in left}),
            added=frozenset((new.names - old.names) | {node.name for node in arrived}),
            still_defined=frozenset(was.name for was in left if any(_is_much_like(was, now) for now in arrived)),
            edited=frozenset(
                was.name for was, now in stayed if isinstance(was, Function) and shape(was.body) != shape(now.body)
            ),
        )

    def is_about_removed_code(self, test: TestFunction) -> bool:
        """Whether the test was about code that the change removed, and so may go with it.

        It was not if that code only moved, or if the test goes on to call a function that the change edits.
        """
        if not self.removed or test.names & self.still_defined:
            return False
        from_first_use = dropwhile(lambda statement: self.removed.isdisjoint(names_in(statement)), test.node.body)
        statements = list(from_first_use) or test.node.body  # or else a fixture uses what was removed
        calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
        return self.edited.isdisjoint(map(last_name, calls))


@dataclass
class _Defined:
    """What the changed source files define on one side."""

    names: set[str] = field(default_factory=set)  # of modules, variables, parameters and attributes too
    by_place: dict[tuple[str, ...], Definition] = field(default_factory=dict)  # by path, name and enclosing names

    @classmethod
    def on(cls, code: ParsedChange, tree: Tree) -> _Defined:
        found = cls()
        for path in filter(code.layout.is_source, code.change.touched):
            if not (file := code.parser.read(tree, path)):
                continue
            found.names.update(re.findall(r"\w+", path), *map(bound_by, file.statements))
            for node in ast.walk(file.module):
                if isinstance(node, ast.arg):
                    found.names.add(node.arg)
                elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    found.names.add(node.attr)
                elif isinstance(node, Definition):
                    owners = (holder.name for holder in file.around(node) if isinstance(holder, Definition))
                    found.by_place[path, node.name, *owners] = node
        return found


def _is_much_like(old: Definition, new: Definition) -> bool:
    """Whether `new` may be `old`, moved or renamed. A wrong yes is safe: it only holds the removal of a test."""
    if old.name == new.name and not old.name.startswith("__"):
        return True
    if isinstance(old, ast.ClassDef) or isinstance(new, ast.ClassDef):
        old_members, new_members = (set[str]().union(*map(bound_by, node.body)) for node in (old, new))
        return type(old) is type(new) and len(old_members & new_members) > len(old_members) / 2
    if _parameters(old) == _parameters(new) and len(_parameters(old)) > 1:
        return True
    return SequenceMatcher(None, _words(old), _words(new), autojunk=False).ratio() > _LEAST_SIMILARITY


def _parameters(function: Function) -> list[str]:
    return [arg.arg for arg in function.args.args if arg.arg not in ("self", "cls")]


def _words(function: Function) -> list[str]:
    return re.findall(r"\w+", repr(shape([function.args, function.body])))[:_MOST_WORDS_COMPARED]
