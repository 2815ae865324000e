"""Finds the statements that a change wrote, and which of them are worth testing."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.syntax import templates
from gatekeeper.syntax.edits import FileEdit
from gatekeeper.syntax.moves import Moves
from gatekeeper.syntax.outline import Outline
from gatekeeper.syntax.source import Function, Parser, Source, dotted, last_name, own_lines, own_parts

_LOGGING = re.compile(
    r"(?i)(^|[._])(log|logger|logging|getLogger)\.(debug|info|warn|warning|error|exception|critical|log)$"
)
_FALSE_UNDER_TEST = re.compile(r"TYPE_CHECKING|__name__ *== *.__main__")
_NO_COVER = re.compile(r"pragma:? *no *cover")
# Decorators that compile a function. They would also try to compile the calls that we add to record its lines.
_COMPILERS = re.compile(r"jit\b|jitclass|vectorize|numba|triton|cython|torch\.compile")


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
        edited = (path for path in paths if not self.moves.only_moved(path))
        for file in filter(None, map(self.file, edited)):
            added = self.change.added_lines(file.path)
            written = (statement for statement in file.statements if not added.isdisjoint(own_lines(statement)))
            found[file.path] = [statement for statement in written if not is_compiled(file, statement)]
        return {path: statements for path, statements in found.items() if statements}

    @cached_property
    def edits(self) -> dict[str, FileEdit]:
        """For each changed source file that is still there and did more than move, what was edited in it."""
        found = {}
        for old, new in self.change.files:
            if new and self.layout.is_source(new) and not self.moves.only_moved(new) and (file := self.file(new)):
                found[new] = FileEdit.between(self.base_file(old) if old else None, file)
        return found

    @cached_property
    def lines_to_record(self) -> dict[str, list[int]]:
        """The changed statements, and the first statement of each edited function, which shows who calls it."""
        found = {}
        for path, edit in self.edits.items():
            starts = (
                each.start
                for each in edit.functions
                if each.start and edit.file and not is_compiled(edit.file, each.start)
            )
            statements = (*self.statements.get(path, ()), *starts, *edit.written)
            if (lines := sorted({statement.lineno for statement in statements})) or edit.removed:
                found[path] = lines
        return found

    @cached_property
    def templates(self) -> dict[str, list[int]]:
        """Each changed file that may be a template, with its new and edited lines that have some content."""
        head, found = self.change.head, {}
        for path in sorted(self.change.touched):
            if templates.may_be_one(head, path) and not (self.layout.is_check(path) or self.layout.is_verifier(path)):
                found[path] = sorted(templates.lines_with_content(head, path) & self.change.added_lines(path))
        return found

    def is_changed(self, statement: ast.stmt) -> bool:
        return statement in self._changed

    @cached_property
    def _changed(self) -> frozenset[ast.stmt]:
        return frozenset(statement for statements in self.statements.values() for statement in statements)


def worth_testing(file: Source, statement: ast.stmt) -> bool:
    """Whether a statement deserves a test.

    Imports, declarations, logging and placeholders do not. Nor does code that is only for type checkers or for running
    as a script, a `__repr__`, or what is marked `no cover`.
    """
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
            return False
        case ast.Expr(value=ast.Call() as call) if is_logging(call):
            return False
        case ast.Raise(exc=ast.expr() as error) if dotted(error) == "NotImplementedError":
            return False
    return _is_meant_to_run(file, statement)


def _is_meant_to_run(file: Source, statement: ast.stmt) -> bool:
    """Whether a test could be expected to reach it, going by the blocks around it."""
    inner: ast.AST = statement  # the child of `node` that the statement is in
    for node in (statement, *file.around(statement)):
        if isinstance(node, ast.If) and inner not in node.orelse and _FALSE_UNDER_TEST.search(file.text(node.test)):
            return False
        if isinstance(node, Function) and (node.name == "__repr__" or _is_overload(node)):
            return False
        if isinstance(node, ast.stmt | ast.ExceptHandler) and _NO_COVER.search(file.line(node.lineno)):
            return False
        inner = node
    return True


def _is_overload(function: Function) -> bool:
    return "overload" in map(last_name, function.decorator_list)


def is_logging(call: ast.Call) -> bool:
    return bool(_LOGGING.search(dotted(call)))


def can_go_wrong(file: Source, statement: ast.stmt) -> bool:
    """Whether a statement that no test ran is worth a warning. One as simple as `return []` in a branch is not."""
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call) and is_logging(call):
        return _logs_values(call) and _is_meant_to_run(file, statement)
    if not worth_testing(file, statement):
        return False
    if isinstance(file.parents[statement], Function):
        return True  # a whole function may never have run
    return _computes_something(statement)


def _logs_values(call: ast.Call) -> bool:
    """Whether a logging call has any argument besides one constant message."""
    return len(call.args) + len(call.keywords) > 1 or not all(isinstance(each, ast.Constant) for each in call.args)


def _computes_something(statement: ast.stmt) -> bool:
    """Whether it has arithmetic, an index, an `await` or a call. A raised error or a bare `list()` is no call."""
    raised = statement.exc if isinstance(statement, ast.Raise) else None
    for part in own_parts(statement):
        if isinstance(part, ast.BinOp | ast.Subscript | ast.Await):
            return True
        if isinstance(part, ast.Call) and part is not raised and not _is_bare_call(part):
            return True
    return False


def _is_bare_call(call: ast.Call) -> bool:
    return not (call.args or call.keywords or isinstance(call.func, ast.Attribute))


def is_compiled(file: Source, statement: ast.stmt) -> bool:
    """Whether it is in a function that a decorator compiles, such as numba's."""
    functions = (node for node in file.around(statement) if isinstance(node, Function))
    return any(_COMPILERS.search(dotted(decorator)) for function in functions for decorator in function.decorator_list)
