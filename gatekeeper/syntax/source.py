"""A Python file's text and syntax tree."""

from __future__ import annotations

import ast
import functools
import io
import json
import tokenize
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gatekeeper.repo.tree import Tree

MOST_BYTES = 5_000_000  # a syntax tree takes many times the memory of its text
BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")  # the fields of a statement that hold others
_CONTINUATION = b" \\\n"
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

# The parser reports a project's dubious escapes as warnings, under the name that `Parser.parse` gives it.
warnings.filterwarnings("ignore", module="gatekeeper-source")


class Span(NamedTuple):
    """As the parser counts: lines from 1, columns in UTF-8 bytes."""

    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, node: Any) -> Span:
        return cls(node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)


@dataclass(frozen=True, eq=False)
class Source:
    path: str
    lines: tuple[bytes, ...]  # in UTF-8, with their ends
    encoding: str
    module: ast.Module

    def line(self, number: int) -> str:
        """Return a line without its indentation. Empty if the file has no such line."""
        return b"".join(self.lines[number - 1 : number]).decode().strip()

    def text(self, node: ast.AST) -> str:
        return self.text_of(Span.of(node))

    def text_of(self, span: Span) -> str:
        lines = list(self.lines[span.line - 1 : span.end_line])
        lines[-1] = lines[-1][: span.end_column]
        return b"".join(lines)[span.column :].decode()

    def replacing(self, span: Span, text: str) -> list[bytes]:
        """The lines with `text` in place of `span`. Every later line keeps its number."""
        prefix = self.lines[span.line - 1][: span.column]
        suffix = self.lines[span.end_line - 1][span.end_column :]
        lines_lost = span.end_line - span.line - text.count("\n")
        new = prefix + text.encode() + _CONTINUATION * lines_lost
        is_last_on_its_line = suffix.lstrip()[:1] in (b"", b"#")
        if lines_lost and is_last_on_its_line:  # a backslash must be followed by more code
            new = new.replace(_CONTINUATION, b"\n")
        return [*self.lines[: span.line - 1], *(new + suffix).splitlines(keepends=True), *self.lines[span.end_line :]]

    def encode(self, lines: list[bytes]) -> bytes:
        return b"".join(lines).decode().encode(self.encoding, "replace")

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Each node's parent, outer nodes first. A node's children are found without `ast.walk`, which is slow."""
        found: dict[ast.AST, ast.AST] = {}
        nodes: list[ast.AST] = [self.module]
        for node in nodes:  # the list grows while it is read
            for value in vars(node).values():
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST):
                        found[child] = node
                        nodes.append(child)
        return found

    @cached_property
    def variables(self) -> frozenset[str]:
        """Every plain name that the file's code reads or assigns."""
        return frozenset(node.id for node in self.parents if isinstance(node, ast.Name))

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes that enclose `node`, from the inside out. An `elif` is not inside the branches above it."""
        # Only an expression needs `parents`, which is slow to build, and only as far up as its statement.
        while node not in self._enclosing and node is not self.module and node in self.parents:
            node = self.parents[node]
            yield node
        while node in self._enclosing:
            node = self._enclosing[node]
            yield node

    def function_around(self, node: ast.AST) -> Function | None:
        """Return the innermost function that encloses `node`, if any does."""
        return next((outer for outer in self.around(node) if isinstance(outer, Function)), None)

    @cached_property
    def _enclosing(self) -> dict[ast.AST, ast.AST]:
        """The parent of each statement, handler and case. These are a small part of all the nodes."""
        found: dict[ast.AST, ast.AST] = {}
        for node, parent in blocks_in(self.module):
            is_elif = isinstance(parent, ast.If) and isinstance(node, ast.If) and parent.orelse == [node]
            found[node] = found[parent] if is_elif else parent
        return found

    def statements_on(self, line: int | None) -> list[ast.stmt]:
        """The statements that `line` belongs to. Only the header belongs to a compound statement."""
        return self._by_line.get(line or 0, [])

    @cached_property
    def _by_line(self) -> dict[int, list[ast.stmt]]:
        index: dict[int, list[ast.stmt]] = {}
        for statement in self.statements:
            for line in own_lines(statement):
                index.setdefault(line, []).append(statement)
        return index

    @cached_property
    def constants(self) -> dict[str, list[ast.expr]]:
        """The values that are assigned to each name at the top of the module."""
        found: dict[str, list[ast.expr]] = {}
        for statement in self.module.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                for name in bound_by(statement):
                    found.setdefault(name, []).append(statement.value)
        return found

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """All the statements, at any depth, in the file's order and without docstrings."""
        found = (node for node in self._enclosing if isinstance(node, ast.stmt) and not is_inert(node))
        return sorted(found, key=Span.of)


def blocks_in(root: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each statement, handler and case below `root`, with its parent. Outer ones come first."""
    nodes = [root]
    for node in nodes:  # the list grows while it is read
        for name in BLOCKS:
            for child in getattr(node, name, ()):
                nodes.append(child)
                yield child, node


def is_inert(node: ast.AST) -> bool:
    """Whether a statement is a lone constant, such as a docstring or `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def own_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement that are not in a statement nested in it."""
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        yield node
        children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
        waiting += reversed(children)  # so that the first is taken next


def own_lines(statement: ast.stmt) -> range:
    """Return all the lines of a simple statement, or the header of a compound one with its decorators."""
    body = getattr(statement, "body", None) or [case.pattern for case in getattr(statement, "cases", ())]
    if not body:
        return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
    last = max(_first_line(body[0]) - 1, statement.lineno)  # the body may start on the header's line
    return range(_first_line(statement), last + 1)


def _first_line(node: ast.stmt | ast.pattern) -> int:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    return decorators[0].lineno if decorators else node.lineno


def dotted(node: ast.AST) -> str:
    """Return "os.environ.get" for that expression or a call of it. Arguments and indexes are left out."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=name):
            return f"{dotted(value)}.{name}"
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return dotted(inner)
    return ""


def last_name(node: ast.AST) -> str:
    """'get' for `os.environ.get`, or for a call of it."""
    return dotted(node).rpartition(".")[2]


def names_in(*nodes: ast.AST) -> set[str]:
    """Every name that the nodes mention, as a variable, an attribute, a parameter or a string."""
    found = set()
    for part in (part for node in nodes for part in ast.walk(node)):
        match part:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
                found.add(name)
            case ast.Constant(value=str(name)) if name.isidentifier():
                found.add(name)
    return found


def bound_by(statement: ast.AST) -> set[str]:
    """The names that a statement defines."""
    if isinstance(statement, Definition):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {part.id for part in own_parts(statement) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}


@dataclass(eq=False)
class Parser:
    """Parses each version of a file once."""

    # Returns a file's syntax tree as JSON. It is used where the project's Python is newer than ours.
    fallback: Callable[[bytes], bytes] | None = None
    _known: dict[tuple[str, str], Source | None] = field(default_factory=dict)

    def read(self, tree: Tree, path: str, keep: bool = True) -> Source | None:
        """Parse a file of a tree. Return None if it is missing, too large or not valid Python.

        Without `keep`, a file that has not been parsed yet is not remembered, which saves memory.
        """
        if path not in tree:
            return None
        key = (path, tree.entries[path].oid)
        if key in self._known:
            return self._known[key]
        source = self.parse(path, tree.read(path) or b"")
        return self._known.setdefault(key, source) if keep else source  # threads that race must get the same tree

    def parse(self, path: str, data: bytes) -> Source | None:
        if len(data) > MOST_BYTES:
            return None
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            lines = tuple(data.decode(encoding).encode().splitlines(keepends=True))
            try:
                module = ast.parse(data, "gatekeeper-source")
            except SyntaxError:
                if self.fallback is None:
                    raise
                module = json.loads(self.fallback(data), object_hook=_node_from_json)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
        return Source(path, lines, encoding, module)


def _node_from_json(data: dict[str, Any]) -> Any:
    """Undo what runtime/parse.py does."""
    if "literal" in data:
        return ast.literal_eval(data["literal"])
    if "node" not in data:
        return data
    node_type = _node_type(data["node"], tuple(data["fields"]))
    node = node_type.__new__(node_type)
    vars(node).update(data["parts"])
    return node


@functools.cache
def _node_type(name: str, fields: tuple[str, ...]) -> type[ast.AST]:
    """Return the `ast` class of this name, or make one if our Python is too old to have it."""
    known = getattr(ast, name, None)
    if isinstance(known, type) and issubclass(known, ast.AST):
        return known
    return type(name, (ast.AST,), {"_fields": fields})
