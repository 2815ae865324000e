"""Finds the statements that a change wrote, and which of them are worth testing."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse

from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.syntax.moves import Moves
from gatekeeper.syntax.outline import Outline
from gatekeeper.syntax.source import Function, Parser, Source, dotted, own_lines, own_parts

_LOGGING = re.compile(
    r"(?i)(^|[._])(log|logger|logging|getLogger)\.(debug|info|warn|warning|error|exception|critical|log)$"
)
_NEVER_RUN = re.compile(r"TYPE_CHECKING|__name__ *== *.__main__")
_COMPILERS = re.compile(r"jit\b|jitclass|vectorize|numba|triton|cython|torch\.compile")  # they read our markers too


@dataclass(frozen=True, eq=False)
class ParsedChange:
    """A change as Python code: its files, its changed statements, and the tests on each side."""

    change: Change
    layout: Layout
    base_layout: Layout
    parser: Parser

    def file(self, path: str) -> Source | None:
        return self.parser.read(self.change.head, path)

    def base_file(self, path: str) -> Source | None:
        return self.parser.read(self.change.base, path)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.parser, self.layout)

    @cached_property
    def base_outline(self) -> Outline:
        return Outline(self.parser, self.base_layout)

    @cached_property
    def moves(self) -> Moves:
        return Moves(self.change, self.parser)

    @cached_property
    def statements(self) -> dict[str, list[ast.stmt]]:
        """For each changed source file, the statements that are on an added line."""
        paths = [file.new for file in self.change.files if file.new and self.layout.is_source(file.new)]
        self.change.head.load(paths)
        found = {}
        for file in filter(None, map(self.file, filterfalse(self.moves.only_moved, paths))):
            added = self.change.added_lines(file.path)
            written = (s for s in file.statements if not added.isdisjoint(own_lines(s)))
            found[file.path] = [statement for statement in written if not is_compiled(file, statement)]
        return {path: statements for path, statements in found.items() if statements}

    def is_changed(self, statement: ast.stmt) -> bool:
        return statement in self._changed

    @cached_property
    def _changed(self) -> frozenset[ast.stmt]:
        return frozenset(statement for statements in self.statements.values() for statement in statements)


def worth_testing(file: Source, statement: ast.stmt) -> bool:
    """False for logging, type-checking blocks, `__repr__`, placeholders and what is marked `no cover`."""
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
            return False
        case ast.Expr(value=ast.Call() as call) if is_logging(call):
            return False
        case ast.Raise(exc=ast.expr() as error) if dotted(error) == "NotImplementedError":
            return False
    return _is_meant_to_run(file, statement)


def _is_meant_to_run(file: Source, statement: ast.stmt) -> bool:
    inner: ast.AST = statement
    for node in (statement, *file.around(statement)):
        if isinstance(node, ast.If) and inner not in node.orelse and _NEVER_RUN.search(file.text(node.test)):
            return False
        if isinstance(node, Function) and (
            node.name == "__repr__" or "overload" in map(_last_name, node.decorator_list)
        ):
            return False
        if isinstance(node, ast.stmt | ast.ExceptHandler) and re.search(r"pragma:? *no *cover", file.line(node.lineno)):
            return False
        inner = node
    return True


def is_logging(call: ast.Call) -> bool:
    return bool(_LOGGING.search(dotted(call)))


def can_go_wrong(file: Source, statement: ast.stmt) -> bool:
    """Whether a statement that no test ran is worth a warning. A plain way out, such as `return []`, is not."""
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and is_logging(call):
        has_values = len(call.args) + len(call.keywords) > 1 or not all(isinstance(a, ast.Constant) for a in call.args)
        return has_values and _is_meant_to_run(file, statement)
    if not worth_testing(file, statement):
        return False
    if isinstance(file.parents[statement], Function):
        return True  # a whole function may never have run
    plain = statement.exc if isinstance(statement, ast.Raise) else None
    calls = (part for part in own_parts(statement) if isinstance(part, ast.Call) and part is not plain)
    computes = any(isinstance(part, ast.BinOp | ast.Subscript | ast.Await) for part in own_parts(statement))
    return computes or any(call.args or call.keywords or isinstance(call.func, ast.Attribute) for call in calls)


def _last_name(node: ast.expr) -> str:
    return dotted(node).rpartition(".")[2]


def is_compiled(file: Source, statement: ast.stmt) -> bool:
    decorators = (d for node in file.around(statement) if isinstance(node, Function) for d in node.decorator_list)
    return any(_COMPILERS.search(dotted(decorator)) for decorator in decorators)
