"""Splits a module into its functions' bodies and the rest, which runs when it is imported."""

from __future__ import annotations

import ast
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.syntax.source import BLOCKS, Function, Source, bound_by, is_inert, own_lines


class _StatementKey(NamedTuple):
    """Names a statement in a way that stays the same when lines move."""

    function: str  # "" outside any
    text: str
    occurrence: int  # among the statements of that function with the same text


@dataclass
class ModuleParts:
    """A module, as the text of each function and the statements that run at import.

    Functions are named as "Class.method". A nested function is part of the one that holds it.
    """

    file: Source
    bodies: dict[str, str] = field(default_factory=dict)  # each function's text
    _functions: dict[str, list[Function]] = field(default_factory=dict)
    _at_import: list[ast.stmt] = field(default_factory=list)
    _keys_by_line: dict[int, _StatementKey] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seen = Counter[tuple[str, str]]()
        # Each node comes with the classes around it, as in "Outer.Inner.", and with the function that it is in.
        waiting: list[tuple[ast.AST, str, str]] = [(self.file.module, "", "")]
        while waiting:
            node, prefix, function = waiting.pop()
            if isinstance(node, ast.stmt):
                text = self._text(own_lines(node))
                seen[function, text] += 1
                self._keys_by_line.setdefault(node.lineno, _StatementKey(function, text, seen[function, text]))
                if not function:
                    self._at_import.append(node)
            if isinstance(node, Function) and not function:
                function = prefix + node.name
                self._add_function(function, node)
            elif isinstance(node, ast.ClassDef):
                prefix += f"{node.name}."
            children = [child for name in BLOCKS for child in getattr(node, name, ())]
            waiting += [(child, prefix, function) for child in reversed(children)]

    def _add_function(self, name: str, node: Function) -> None:
        """Record a function's text. Those of the same name, such as a property's getter and setter, are joined."""
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        self.bodies[name] = self.bodies.get(name, "") + self._text(lines)
        self._functions.setdefault(name, []).append(node)

    def edited_since(self, old: ModuleParts) -> dict[str, str]:
        """The functions that differ, each with the text of both its versions."""
        texts = ((name, old.bodies.get(name, ""), self.bodies.get(name, "")) for name in old.bodies | self.bodies)
        return {name: before + after for name, before, after in texts if before != after}

    def same_at_import_as(self, old: ModuleParts, apart_from_tests: bool = False) -> bool:
        """Whether importing this version does just what importing the `old` one did."""
        if _skeleton(self.file.module, apart_from_tests) != _skeleton(old.file.module, apart_from_tests):
            return False
        # A decorator can tell a generator from a plain function without calling it.
        if not apart_from_tests and any(self._yields(name) != old._yields(name) for name in self.edited_since(old)):
            return False
        return self._compiles_as_cleanly_as(old)

    def new_line_numbers(self, old: ModuleParts) -> dict[int, int]:
        """Map the line of each statement of the `old` version to its line in this one, if it is still there."""
        now = {key: line for line, key in self._keys_by_line.items()}
        return {line: now[key] for line, key in old._keys_by_line.items() if key in now}

    def definitions_of(self, names: set[str]) -> list[object]:
        """Return the code that runs at import and may concern these names, as values that are only to be compared.

        That is constants, classes, decorated functions, and statements that define no name.
        """
        return [
            self._text(own_lines(node)) if isinstance(node, ast.ClassDef) else _skeleton(node, without_tests=False)
            for node in self._at_import
            if self._may_concern(node, names)
        ]

    def _may_concern(self, node: ast.stmt, names: set[str]) -> bool:
        """Whether it defines one of these names, is in a class that has one, or could affect any."""
        is_plain_function = isinstance(node, Function) and not node.decorator_list
        if is_plain_function or isinstance(node, ast.Import | ast.ImportFrom):
            return False
        defined = bound_by(node)
        if not defined:
            return True  # it runs for its effect, which may be on anything
        classes = {outer.name for outer in self.file.around(node) if isinstance(outer, ast.ClassDef)}
        return not names.isdisjoint(defined | classes)

    def _yields(self, function: str) -> bool:
        parts = (part for node in self._functions.get(function, ()) for part in ast.walk(node))
        return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in parts)

    def _compiles_as_cleanly_as(self, old: ModuleParts) -> bool:
        """Whether it compiles, and with no warning that `old` lacked. A project may treat warnings as errors."""
        found = self._compiler_warnings()
        if found is None:
            return False
        return not found or found <= (old._compiler_warnings() or set())

    def _compiler_warnings(self) -> set[str] | None:
        """None if the file does not compile."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                compile(self.file.encode(list(self.file.lines)), "source", "exec", dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError):
                return None
        return {str(warning.message) for warning in caught}

    def _text(self, lines: range) -> str:
        return b"".join(self.file.lines[lines.start - 1 : lines.stop - 1]).decode().rstrip() + "\n"


def _skeleton(node: object, without_tests: bool) -> object:
    """A syntax tree without its functions' bodies. Their docstrings stay, since a help text can show them."""
    if isinstance(node, list):
        return [_skeleton(item, without_tests) for item in node if not (without_tests and _is_a_test(item))]
    if isinstance(node, ast.expr):
        return ast.dump(node)
    if not isinstance(node, ast.AST):
        return node
    fields = dict(ast.iter_fields(node))
    if isinstance(node, Function):
        fields["body"] = ast.get_docstring(node, clean=False)
    elif without_tests and isinstance(node, ast.ImportFrom):
        del fields["names"]  # a test may import another name; a new module is noticed when it runs
    return type(node).__name__, [_skeleton(value, without_tests) for value in fields.values()]


def _is_a_test(node: object) -> bool:
    """A test function, or a test class whose definition runs nothing."""
    if isinstance(node, ast.ClassDef) and node.name.startswith("Test") and not (node.bases or node.decorator_list):
        return all(isinstance(part, Function) or is_inert(part) for part in node.body)
    return isinstance(node, Function) and node.name.startswith("test")
