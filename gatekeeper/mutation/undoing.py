"""Makes the mutants that undo an edit. That is a change's natural bad case, and the only one for a deleted line."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.repo.change import Hunk
from gatekeeper.syntax.edits import FileEdit, FunctionEdit, header_of, lines_of
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import Function, Source, Span, bound_by, is_inert, last_name, own_lines


@dataclass(frozen=True)
class Undo(Mutant):
    """Whole lines are replaced by any number of others, so later lines may move. `after` says what is undone."""

    @cached_property
    def _lines(self) -> list[bytes]:
        assert self.file
        assert self.span
        old = str(self.text).encode().splitlines(keepends=True)
        return [*self.file.lines[: self.span.line - 1], *old, *self.file.lines[self.span.end_line :]]

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self.text

    @property
    def description(self) -> str:
        return self.after


def of_function(edit: FileEdit, function: FunctionEdit, hunks: Sequence[Hunk]) -> Iterator[Undo]:
    """Yield mutants that put back the old body, the old header, and each deleted statement. `hunks` are its own."""
    file, old_file, node, old = edit.file, edit.old_file, function.node, function.old
    if not (file and old_file and node and old) or node.col_offset != old.col_offset:
        return
    header, old_header = own_lines(node), own_lines(old)
    body, old_body = range(header.stop, lines_of(node).stop), range(old_header.stop, lines_of(old).stop)
    if not (body and old_body):  # it is written on one line
        yield _undo(file, lines_of(node), _text(old_file, lines_of(old)), "without this edit", node)
        return
    if shape(node.body) != shape(old.body):
        yield _undo(file, body, _text(old_file, old_body), "without this edit", node)
    for hunk in hunks:
        is_the_whole_edit = len(hunks) == 1 and not hunk.new
        for statement, line in () if is_the_whole_edit else _deleted(old_file, file, hunk):
            if statement.lineno in old_body and body.start <= line <= body.stop:
                text = _text(old_file, lines_of(statement))
                first_line = text.strip().splitlines()[0]
                yield _undo(file, range(line, line), text, f"with the deleted `{first_line}` put back", node)
    if _names(node) == _names(old) and (header_of(node), shape(node.args)) != (header_of(old), shape(old.args)):
        yield _undo(file, header, _text(old_file, old_header), _with_the_old(old_file, old_header, file, header))
    elif shape(node.decorator_list) != shape(old.decorator_list):
        decorators = _text(old_file, range(old_header.start, old.lineno))
        yield _undo(
            file, range(header.start, node.lineno), decorators, _with_the_old(old_file, old_header, file, header)
        )


def _deleted(old_file: Source, file: Source, hunk: Hunk) -> Iterator[tuple[ast.stmt, int]]:
    """Yield each of a hunk's old statements that no new one stands for, with the line at which to put it back."""
    whole = [
        each for each in old_file.statements if {each.lineno, each.end_lineno} <= {*hunk.old} and not is_inert(each)
    ]
    successors = Counter(_role(each) for each in file.statements if each.lineno in hunk.new)
    line = hunk.new.start
    for statement in (each for each in whole if old_file.parents[each] not in whole):
        if successors[_role(statement)]:
            successors[_role(statement)] -= 1
            line = hunk.new.stop
        elif not isinstance(statement, ast.Return):  # it would only cut the function short
            yield statement, line


def _role(statement: ast.stmt) -> object:
    """Return what a statement has in common with an edited version of itself."""
    called = last_name(statement.value) if isinstance(statement, ast.Expr) else ""
    return type(statement), frozenset(bound_by(statement)), called


def _with_the_old(old_file: Source, old_header: range, file: Source, header: range) -> str:
    kept = _text(file, header).splitlines()
    gone = [line.strip() for line in _text(old_file, old_header).splitlines() if line not in kept]
    return f"with the old `{gone[0]}`" if gone else "without its new decorator"


def of_statement(edit: FileEdit, statement: ast.stmt) -> Undo | None:
    """For an assignment outside the functions, return the mutant that has the old assignment of that name."""
    file, old_file = edit.file, edit.old_file
    if not (file and old_file and isinstance(statement, ast.Assign | ast.AnnAssign)):
        return None
    for old in edit.removed:
        is_its_old_version = type(old) is type(statement) and bound_by(old) == bound_by(statement) != set()
        if is_its_old_version and old.col_offset == statement.col_offset:
            name = min(bound_by(statement))
            return _undo(file, own_lines(statement), _text(old_file, own_lines(old)), f"with the old `{name}`")
    return None


def of_template(path: str, old_text: bytes) -> Undo:
    return Undo(path, 1, Kind.DROPPED, "", "without this edit", text=old_text)


def _undo(file: Source, lines: range, text: str, description: str, function: Function | None = None) -> Undo:
    span = Span(lines.start, 0, lines.stop - 1, 0)
    return Undo(file.path, lines.start, Kind.DROPPED, "", description, span, text, file, function)


def _text(file: Source, lines: range) -> str:
    text = b"".join(file.lines[lines.start - 1 : lines.stop - 1]).decode()
    return text if text.endswith("\n") or not text else text + "\n"


def _names(function: Function) -> list[str]:
    return [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
