"""The names that a change removes from the source, and those that it adds."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import dropwhile

from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.context import Context
from gatekeeper.syntax.outline import TestFunction, shape
from gatekeeper.syntax.source import Definition, Function, bound_by, dotted, names_in


@dataclass(frozen=True)
class SourceNames:
    removed: frozenset[str]
    added: frozenset[str]
    still_defined: frozenset[str]  # functions and classes that left their place, and whose code is still in the project
    edited: frozenset[str]  # functions that stayed, with other code

    @classmethod
    def of(cls, context: Context) -> SourceNames:
        """Compare the names that the changed source files define on the base and on the head."""
        change = context.change
        old_words, old = _words(context, change.base)
        new_words, new = _words(context, change.head)
        left = {place: node for place, node in old.items() if place not in new}
        arrived = [node for place, node in new.items() if place not in old]
        still_defined = {node.name for node in left.values() if any(_is_much_like(node, other) for other in arrived)}
        stayed = {node: new[place] for place, node in old.items() if place in new and isinstance(node, Function)}
        removed, added = old_words - new_words, new_words - old_words
        return cls(
            frozenset(removed | {n.name for n in left.values()}),
            frozenset(added | {n.name for n in arrived}),
            frozenset(still_defined),
            frozenset(node.name for node in stayed if shape(node.body) != shape(stayed[node].body)),
        )

    def were_all_that_it_tested(self, test: TestFunction) -> bool:
        """False if what was removed may only have set the test up for a function that the change edits."""
        if not self.removed or test.names & self.still_defined:
            return False
        from_the_loss = dropwhile(lambda statement: self.removed.isdisjoint(names_in(statement)), test.node.body)
        statements = list(from_the_loss) or test.node.body  # or else a fixture uses what was removed
        calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
        return self.edited.isdisjoint(dotted(call.func).rpartition(".")[2] for call in calls)


def _words(context: Context, tree: Tree) -> tuple[set[str], dict[tuple[str, ...], Definition]]:
    """What the changed source files define: every name, and each function and class by its place."""
    words: set[str] = set()
    definitions: dict[tuple[str, ...], Definition] = {}
    for path in filter(context.layout.is_source, context.change.touched):
        if file := context.code.parser.read(tree, path):
            words |= {*re.findall(r"\w+", path), *(name for s in file.statements for name in bound_by(s))}
            for node in ast.walk(file.module):
                if isinstance(node, ast.arg):
                    words.add(node.arg)
                elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    words.add(node.attr)
                elif isinstance(node, Definition):
                    owners = (holder.name for holder in file.around(node) if isinstance(holder, Definition))
                    definitions[path, node.name, *owners] = node
    return words, definitions


def _is_much_like(old: Definition, new: Definition) -> bool:
    if old.name == new.name and not old.name.startswith("__"):
        return True
    if isinstance(old, ast.ClassDef) or isinstance(new, ast.ClassDef):
        members = [{name for s in node.body for name in bound_by(s)} for node in (old, new)]
        return type(old) is type(new) and len(members[0] & members[1]) * 2 > len(members[0])
    parameters = [[arg.arg for arg in node.args.args if arg.arg not in ("self", "cls")] for node in (old, new)]
    if parameters[0] == parameters[1] and len(parameters[0]) > 1:
        return True
    before, after = (re.findall(r"\w+", repr(shape([node.args, node.body])))[:2000] for node in (old, new))
    return SequenceMatcher(None, before, after, autojunk=False).ratio() > 0.8
