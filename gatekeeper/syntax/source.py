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

MOST_BYTES = 5_000_000
BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")  # the fields of a statement that hold others
Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

# The parser reports a project's dubious escapes as warnings, under the name that `_parse` gives it.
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
        return b"".join(self.lines[number - 1 : number]).decode().strip()

    def text(self, node: ast.AST) -> str:
        span = Span.of(node)
        lines = list(self.lines[span.line - 1 : span.end_line])
        lines[-1] = lines[-1][: span.end_column]
        return b"".join(lines)[span.column :].decode()

    def replacing(self, span: Span, text: str) -> list[bytes]:
        """The lines with `text` in place of `span`. Every later line keeps its number."""
        spare = span.end_line - span.line - text.count("\n")
        new = self.lines[span.line - 1][: span.column] + text.encode() + b" \\\n" * spare
        rest = self.lines[span.end_line - 1][span.end_column :]
        if spare and rest.lstrip()[:1] in (b"", b"#"):
            new = new.replace(b" \\\n", b"\n")
        return [*self.lines[: span.line - 1], *(new + rest).splitlines(keepends=True), *self.lines[span.end_line :]]

    def encode(self, lines: list[bytes]) -> bytes:
        return b"".join(lines).decode().encode(self.encoding, "replace")

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Each node's parent, outer nodes first. A node's children are found without `ast.walk`, which is slow."""
        found: dict[ast.AST, ast.AST] = {}
        nodes: list[ast.AST] = [self.module]
        for node in nodes:
            for value in vars(node).values():
                for child in value if type(value) is list else (value,):
                    if isinstance(child, ast.AST):
                        found[child] = node
                        nodes.append(child)
        return found

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes that enclose `node`, from the inside out. An `elif` is not inside the branches above it."""
        while node not in self._enclosing and node is not self.module and node in self.parents:
            yield (node := self.parents[node])
        while node in self._enclosing:
            yield (node := self._enclosing[node])

    @cached_property
    def _enclosing(self) -> dict[ast.AST, ast.AST]:
        """For statements alone, which are a small part of the nodes."""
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
        """In the file's order, without docstrings."""
        found = (node for node in self._enclosing if isinstance(node, ast.stmt) and not is_inert(node))
        return sorted(found, key=Span.of)


def blocks_in(root: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each statement, handler and case below `root`, with its parent. Outer ones come first."""
    nodes = [root]
    for node in nodes:
        for name in BLOCKS:
            for child in getattr(node, name, ()):
                nodes.append(child)
                yield child, node


def is_inert(node: ast.AST) -> bool:
    """A docstring or a bare `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def own_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement that are not in a statement nested in it."""
    waiting = [statement]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)][::-1]


def own_lines(statement: ast.stmt) -> range:
    """All of a simple statement; the header of a compound one."""
    body = getattr(statement, "body", None) or [case.pattern for case in getattr(statement, "cases", ())]
    last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or statement.lineno
    if body and getattr(body[0], "decorator_list", None):
        last = max(body[0].decorator_list[0].lineno - 1, statement.lineno)
    return range(min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))), last + 1)


def dotted(node: ast.AST) -> str:
    """'os.environ.get' for that expression or a call of it. Anything else in the chain is left out."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=name):
            return f"{dotted(value)}.{name}"
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return dotted(inner)
    return ""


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

    def read(self, tree: Tree, path: str) -> Source | None:
        """None for a file that is missing, too large or not valid Python."""
        if path not in tree:
            return None
        key = (path, tree.entries[path].oid)
        if key not in self._known:  # if two threads race, both must get the same syntax tree
            self._known.setdefault(key, self.parse(path, tree.read(path) or b""))
        return self._known[key]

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
                module = json.loads(self.fallback(data), object_hook=_node)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
        return Source(path, lines, encoding, module)


def _node(data: dict[str, Any]) -> Any:
    if "literal" in data:
        return ast.literal_eval(data["literal"])
    if "node" not in data:
        return data
    kind = _node_type(data["node"], tuple(data["fields"]))
    node = kind.__new__(kind)
    vars(node).update(data["parts"])
    return node


@functools.cache
def _node_type(name: str, fields: tuple[str, ...]) -> type[ast.AST]:
    known = getattr(ast, name, None)
    return (
        known if isinstance(known, type) and issubclass(known, ast.AST) else type(name, (ast.AST,), {"_fields": fields})
    )
