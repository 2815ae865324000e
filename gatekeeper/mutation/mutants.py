"""Makes mutants: copies of the code with one small bug each. The same code always gives the same ones."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from gatekeeper.core.text import one_line
from gatekeeper.mutation import operators
from gatekeeper.mutation.operators import Kind
from gatekeeper.syntax.source import Function, Source, Span, names_in, own_lines

# Each mutant holds the statement's text, so without a limit a table of data would cost the square of its size.
MOST_OF_A_STATEMENT = 200
_MOST_SHOWN_CHARACTERS = 90  # of a line, in a message
_STATEMENTS_THAT_MAY_BE_FUTURE_IMPORTS = 3  # only a docstring and other such imports may come before one


@dataclass(frozen=True)
class Mutant:
    path: str
    line: int
    kind: Kind
    before: str  # the line as it is, and as it becomes
    after: str
    span: Span | None = None
    text: str | bytes = b""  # what replaces `span`; without a span, the whole file
    file: Source | None = field(default=None, compare=False)
    function: Function | None = field(default=None, compare=False)  # the outermost one whose body holds it
    at_import: bool = False  # it must be in the file before the import, as for a function that is compiled or cached
    is_preview: bool = False  # it is the `preview` of another mutant

    @property
    def data(self) -> bytes:
        """The whole altered file."""
        if self.file:
            return self.file.encode(self._lines)
        return self.text if isinstance(self.text, bytes) else b""

    @cached_property
    def _lines(self) -> list[bytes]:
        assert self.file
        assert self.span
        return self.file.replacing(self.span, str(self.text))

    @property
    def _lines_gained(self) -> int:
        return len(self._lines) - len(self.file.lines) if self.file else 0

    @property
    def is_cheap(self) -> bool:
        """Whether it can be put into a process that is already running. Any other mutant costs a start of pytest."""
        return self.swap is not None

    @property
    def swap(self) -> dict[str, object] | None:
        """What a running process needs to take on the fault without a new import; None if it cannot.

        That is the `text` of the altered function, and its `first` and `last` line. For a preview it is the altered
        assignment, and both lines are 0.
        """
        if self.is_preview and (lines := self._assignment):
            assignment = self._lines[lines.start - 1 : lines.stop - 1 + self._lines_gained]
            return {"text": b"".join(assignment).decode(), "first": 0, "last": 0}
        if self.function is None or self.file is None or self.at_import:
            return None
        first = min(node.lineno for node in (self.function, *self.function.decorator_list))
        last = self.function.end_lineno or first
        parts = [
            *_lines_to_put_before(self.file, self.function, first),
            *self._lines[first - 1 : last + self._lines_gained],
            _line_to_keep_closure(self.file, self.function),
        ]
        return {"text": b"".join(parts).decode(), "first": first, "last": last}

    @property
    def preview(self) -> Mutant | None:
        """A cheap trial version of a mutant of a module's constant. None for any other mutant.

        It assigns the constant anew in a warm process. What was computed from the constant stays as it was, so it only
        hints at what the mutant itself would do.
        """
        return replace(self, is_preview=True) if self._assignment else None

    @property
    def _assignment(self) -> range | None:
        """The lines of the module's own assignment that the mutant is in, if it is in one."""
        if self.file is None or self.function:
            return None
        for statement in self.file.module.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign) and self.line in own_lines(statement):
                return own_lines(statement)
        return None

    @property
    def identity(self) -> tuple[object, ...]:
        """A key for the mutant that stays the same when its function moves to other lines."""
        owner = (self.function.name, self.line - self.function.lineno) if self.function else self.line
        return self.path, owner, self.before, self.after

    @property
    def leaves_out_a_part(self) -> bool:
        return self.text in (operators.NO_ITEM, operators.NO_KEYWORD, "pass")

    @property
    def diff(self) -> str:
        return f"- {self.before}\n+ {self.after}"

    @property
    def description(self) -> str:
        """The end of a sentence that starts with "the tests still pass"."""
        before, after = (one_line(text, _MOST_SHOWN_CHARACTERS).replace("`", "'") for text in (self.before, self.after))
        if self.file and self.span and self.text in (operators.CRASH, operators.NO_ITEM, operators.NO_KEYWORD):
            piece = one_line(self.file.text_of(self.span), _MOST_SHOWN_CHARACTERS).replace("`", "'")
            how = "with a crash in place of" if self.text == operators.CRASH else "without"
            return f"{how} `{piece}` on line {self.line}"
        if self.after in ("pass", "nothing") or self.text == operators.NO_DECORATOR:
            return f"without `{before}` on line {self.line}"
        return f"with line {self.line} as `{after}`"

    def __str__(self) -> str:
        before, after = (one_line(text, _MOST_SHOWN_CHARACTERS) for text in (self.before, self.after))
        return f"{self.path}:{self.line}: `{before}` -> `{after}`"


def _lines_to_put_before(file: Source, function: Function, first: int) -> list[bytes]:
    """Lines that let a function compile alone as it does in its file, where it starts on line `first`."""
    lines = [b"\n"] * (first - 1)
    is_indented = function.col_offset > 0
    if is_indented:  # the name of its class is part of a method's private names
        owner = next((node for node in file.around(function) if isinstance(node, ast.ClassDef)), None)
        lines[-1] = f"class {owner.name}:\n".encode() if owner else b"if 1:\n"
    opening = file.module.body[:_STATEMENTS_THAT_MAY_BE_FUTURE_IMPORTS]
    has_room = len(lines) > 1
    if has_room and any(getattr(node, "module", "") == "__future__" for node in opening):
        lines[0] = b"from __future__ import annotations\n"
    return lines


def _line_to_keep_closure(file: Source, function: Function) -> bytes:
    """Return a line that keeps `__class__` in a method's closure, even if the mutant has lost its `super()`.

    Python replaces a live function's code only by code with the same closure.
    """
    start = function.body[0]
    if "super" in names_in(function) and start.lineno > function.lineno:
        indent = file.lines[start.lineno - 1][: start.col_offset]
        return b"\n" + indent + b"if 0: __class__\n"
    return b""


def of_statement(file: Source, statement: ast.stmt, changed: Container[int] = ()) -> list[Mutant]:
    """Return a statement's mutants. A huge one, such as a table of data, gives a sample, `changed` lines first."""
    function = outermost_function(file, statement)
    edits = operators.of_statement(file, statement, in_function=function is not None)
    if len(edits) > MOST_OF_A_STATEMENT:
        edits = sorted(edits, key=lambda edit: edit[1].line not in changed)[:MOST_OF_A_STATEMENT]
    mutants = (make(file, span, text, kind, function) for kind, span, text in edits)
    return list(dict.fromkeys(mutant for mutant in mutants if mutant.before != mutant.after))


def emptying_arguments(file: Source, statement: ast.stmt) -> Iterator[Mutant]:
    """Mutants of a `return` that also empty a container which the caller passed in."""
    function = file.function_around(statement)
    if function and isinstance(statement, ast.Return) and (value := statement.value):
        for parameter in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs):
            if parameter.arg not in ("self", "cls"):
                text = f"(({file.text(value)}), {parameter.arg}.clear())[0]"
                yield make(file, Span.of(value), text, Kind.ARGUMENT, outermost_function(file, statement))


def without_rows(file: Source, statement: ast.stmt) -> Iterator[Mutant]:
    """A mutant of a `return` that gives an empty array or table. Any other wrong result only crashes its reader."""
    if isinstance(statement, ast.Return) and isinstance(value := statement.value, ast.Call | ast.Attribute | ast.Name):
        yield make(file, Span.of(value), f"({file.text(value)})[:0]", Kind.FORCED, outermost_function(file, statement))


def without_objects(file: Source, node: ast.ClassDef) -> Iterator[Mutant]:
    """A mutant of a class of which no object can be made. A view that has it answers every request with an error."""
    if first := next((each for each in node.body if isinstance(each, ast.Assign | ast.AnnAssign | ast.Pass)), None):
        text = f"{file.text(first)}; __init__ = None"
        yield make(file, Span.of(first), text, Kind.FORCED, outermost_function(file, first))


def make(file: Source, span: Span, text: str, kind: Kind = Kind.FORCED, function: Function | None = None) -> Mutant:
    """The mutant that has `text` in place of `span`."""
    before = b"".join(file.lines[span.line - 1 : span.end_line]).decode()
    prefix = file.lines[span.line - 1][: span.column].decode()
    suffix = file.lines[span.end_line - 1][span.end_column :].decode()
    after = prefix + text + suffix
    return Mutant(file.path, span.line, kind, _joined(before), _joined(after), span, text, file, function)


def outermost_function(file: Source, statement: ast.stmt) -> Function | None:
    functions = [node for node in file.around(statement) if isinstance(node, Function)]
    return functions[-1] if functions else None


def _joined(text: str) -> str:
    return " ".join(line.strip() for line in text.splitlines())
