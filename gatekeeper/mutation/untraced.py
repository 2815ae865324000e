"""Finds, by their names, the statements that a test may depend on although its trace does not show them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.project.modules import short_module_name
from gatekeeper.syntax.assertions import asserts
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Definition, Function, Source, bound_by, is_inert, last_name, names_in, own_parts
from gatekeeper.testing.collection import Test

# How far names are followed: a constant, what it is built from, and what that is built from. Each round reads more
# files, and finds statements that are less likely to matter.
_ROUNDS = 3
_TOP_LEVEL_DEFINITION = re.compile(r"^(?:class |def |async def )?(\w+) *[:=(\[]", re.MULTILINE)

Place = tuple[Source, ast.stmt]


@dataclass(eq=False)
class UntracedCode:
    """Finds code by name. Each method takes `executed`, the statements that the test's trace does show."""

    code: ParsedChange

    def run_at_import(self, test: Test, executed: list[Place]) -> list[Place]:
        """Return the statements that ran at import, and that the test or the code that it executed names.

        Each round also follows the names in what the last one found: to other constants, and into the functions that
        built them.
        """
        wanted = names_used(test, executed)
        found: dict[ast.stmt, Source] = {}
        for file, statement in executed:  # the `def` and `class` lines around them ran at import
            found |= {node: file for node in file.around(statement) if isinstance(node, Definition)}
        ran = {*found, *(statement for _, statement in executed)}
        named_modules = [path for path in self._sources if _module_name(path) in test.names]
        paths = list(dict.fromkeys([*(file.path for file, _ in executed), *named_modules]))
        wanted_helpers: set[str] = set()  # functions that built a constant, and decorators
        for _ in range(_ROUNDS):
            paths += [path for path in self.files_defining(wanted) if path not in paths]
            for file in filter(None, map(self.code.file, paths)):
                for statement in file.statements:
                    if function := file.function_around(statement):
                        is_needed = function.name in wanted_helpers and function not in ran
                    else:
                        is_needed = _concerns(file, statement, test.names, wanted)
                    if is_needed and statement not in ran:
                        found.setdefault(statement, file)
            outside_functions = (statement for statement, file in found.items() if not file.function_around(statement))
            wanted = {name for statement in outside_functions for name in _names_used_by(statement)}
            wanted_helpers = wanted - test.names
        return [(file, statement) for statement, file in found.items()]

    def in_decorated_functions(self, test: Test, executed: list[Place]) -> list[Place]:
        """Decorated functions that the test calls and the trace did not see: they are compiled, or cached at import."""
        ran = {node for file, statement in executed for node in file.around(statement)}
        names = names_used(test, executed)
        places = []
        for file in filter(None, map(self.code.file, self.files_defining(names))):
            for node in file.module.body:
                if isinstance(node, Function) and node.decorator_list and node.name in names and node not in ran:
                    places += body_of(file, node)
        return sorted(places, key=lambda place: not self.code.is_changed(place[1]))  # the changed ones first

    def called_at_import(self, test: Test) -> list[tuple[Source, Function]]:
        """The functions whose results the test gets ready-made.

        They were called at the top of its module, in its decorators, or for a source's constant that it asserts on.
        """
        if not isinstance(test, TestFunction):
            return []
        at_import = [*test.node.decorator_list, *(node for node in test.support if not isinstance(node, Definition))]
        asserted = names_in(*filter(asserts, test.statements))
        for file in filter(None, map(self.code.file, self.files_defining(asserted))):
            at_import += [value for name, values in file.constants.items() if name in asserted for value in values]
        names = {last_name(part) for node in at_import for part in ast.walk(node) if isinstance(part, ast.Call)}
        files = filter(None, map(self.code.file, self.files_defining(names)))
        functions = ((file, node) for file in files for node in file.module.body if isinstance(node, Function))
        return [(file, node) for file, node in functions if node.name in names]

    def in_child_processes(self, test: Test, executed: list[Place]) -> list[Place]:
        """What a program that the test starts may run: the changed statements, and modules that its strings name."""
        words = {word for text in test.literals if isinstance(text, str) for word in re.findall(r"\w+", text)}
        changed = self.code.statements
        named = [path for path in self._sources if _module_name(path) in words and path not in changed]
        ran = {statement for _, statement in executed}
        places = []
        for file in filter(None, map(self.code.file, [*changed, *named])):
            statements = changed.get(file.path, file.statements)
            places += [(file, statement) for statement in statements if statement not in ran]
        return places

    def source_texts(self) -> Iterator[tuple[str, str]]:
        head = self.code.change.head
        head.load(self._sources)
        return ((path, head.text(path)) for path in self._sources)

    def files_defining(self, names: set[str]) -> list[str]:
        return [path for path in self._sources if names & self._top_level_names[path]]

    @cached_property
    def _sources(self) -> list[str]:
        return [path for path in self.code.change.head.files if self.code.layout.is_source(path)]

    @cached_property
    def _top_level_names(self) -> dict[str, set[str]]:
        """Read from the text, since parsing every file of a large project would cost more than the proof."""
        return {path: set(_TOP_LEVEL_DEFINITION.findall(text)) for path, text in self.source_texts()}


def body_of(file: Source, function: Function) -> list[Place]:
    statements = (part for part in ast.walk(function) if isinstance(part, ast.stmt) and part is not function)
    return [(file, statement) for statement in statements if not is_inert(statement)]


def names_used(test: Test, executed: list[Place]) -> set[str]:
    """The names in a test and in the statements that it executed."""
    return test.names.union(*(_names_used_by(statement) for _, statement in executed))


def _concerns(file: Source, statement: ast.stmt, named_by_test: set[str], wanted: set[str]) -> bool:
    """Whether a statement outside any function concerns a `wanted` name, or is a field of a class in the test."""
    names = bound_by(statement) or _names_used_by(statement)
    is_import = isinstance(statement, ast.Import | ast.ImportFrom)
    if names & (named_by_test if is_import else wanted):
        return True
    classes = (node for node in file.around(statement) if isinstance(node, ast.ClassDef))
    return not isinstance(statement, Definition) and any(node.name in named_by_test for node in classes)


def _module_name(path: str) -> str:
    """Return the name by which a test would import or run this file. `python -m shop` runs shop/__main__.py."""
    return short_module_name(path.removesuffix("/__main__.py"))


def _names_used_by(statement: ast.stmt) -> set[str]:
    return names_in(*(part for part in own_parts(statement) if isinstance(part, ast.Name | ast.Attribute)))
