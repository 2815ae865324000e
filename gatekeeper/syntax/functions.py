"""Splits a module into its functions' bodies and the rest, which runs when it is imported."""

from __future__ import annotations

import ast
import warnings
from collections import Counter
from dataclasses import dataclass, field

from gatekeeper.syntax.source import BLOCKS, Function, Source, bound_by, own_lines

Place = tuple[str, str, int]  # a function or "", a statement's text, and which of its kind it is there


@dataclass
class Split:
    """Functions are named as "Class.method". A nested function is part of the one that holds it."""

    file: Source
    bodies: dict[str, str] = field(default_factory=dict)
    _functions: dict[str, list[Function]] = field(default_factory=dict)
    _at_import: list[ast.stmt] = field(default_factory=list)
    _places: dict[int, Place] = field(default_factory=dict)  # by line; the same in a version where lines have moved

    def __post_init__(self) -> None:
        seen = Counter[tuple[str, str]]()
        waiting: list[tuple[ast.AST, str, str]] = [(self.file.module, "", "")]
        while waiting:
            node, prefix, function = waiting.pop()
            if isinstance(node, ast.stmt):
                text = self._text(own_lines(node))
                seen[function, text] += 1
                self._places.setdefault(node.lineno, (function, text, seen[function, text]))
                self._at_import += [] if function else [node]
            if isinstance(node, Function) and not function:
                function = prefix + node.name
                body = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                self.bodies[function] = self.bodies.get(function, "") + self._text(body)
                self._functions.setdefault(function, []).append(node)
            prefix += f"{node.name}." if isinstance(node, ast.ClassDef) else ""
            children = [child for name in BLOCKS for child in getattr(node, name, ())]
            waiting += [(child, prefix, function) for child in reversed(children)]

    def edited_since(self, old: Split) -> dict[str, str]:
        """The functions that differ, each with the text of both its versions."""
        texts = ((name, old.bodies.get(name, ""), self.bodies.get(name, "")) for name in old.bodies | self.bodies)
        return {name: before + after for name, before, after in texts if before != after}

    def imports_like(self, old: Split, apart_from_tests: bool = False) -> bool:
        """Whether importing this version does just what importing the `old` one did."""
        if _skeleton(self.file.module, apart_from_tests) != _skeleton(old.file.module, apart_from_tests):
            return False
        # A decorator can tell a generator from a plain function without calling it.
        if any(self._yields(name) != old._yields(name) for name in self.edited_since(old) if not apart_from_tests):
            return False
        complaints = self._complaints()
        return not complaints or (complaints <= old._complaints() and None not in complaints)

    def lines_of(self, old: Split) -> dict[int, int]:
        """Where each statement of the `old` version is now."""
        now = {place: line for line, place in self._places.items()}
        return {line: now[place] for line, place in old._places.items() if place in now}

    def definitions_of(self, names: set[str]) -> list[object]:
        """What runs at import and may concern these names: constants, classes, decorated functions and the like."""
        found = []
        for node in self._at_import:
            owners = {holder.name for holder in self.file.around(node) if isinstance(holder, ast.ClassDef)}
            is_plain = isinstance(node, ast.Import | ast.ImportFrom) or (
                isinstance(node, Function) and not node.decorator_list
            )
            if not is_plain and (not bound_by(node) or not names.isdisjoint(bound_by(node) | owners)):
                found.append(self._text(own_lines(node)) if isinstance(node, ast.ClassDef) else _skeleton(node, False))
        return found

    def _yields(self, function: str) -> bool:
        parts = (part for node in self._functions.get(function, ()) for part in ast.walk(node))
        return any(isinstance(part, ast.Yield | ast.YieldFrom) for part in parts)

    def _complaints(self) -> set[str | None]:
        """The compiler's warnings, which a project may treat as errors. None stands for an error."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                compile(self.file.encode(list(self.file.lines)), "source", "exec", dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError):
                return {None}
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
    if isinstance(node, ast.ClassDef) and node.name.startswith("Test") and not (node.bases or node.decorator_list):
        return all(isinstance(part, Function) or ast.dump(part).startswith("Expr(value=Constant") for part in node.body)
    return isinstance(node, Function) and node.name.startswith("test")
