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

MOST_OF_A_STATEMENT = 200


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
    in_place: bool = False  # a rough and quick try: see `preview`

    @property
    def data(self) -> bytes:
        return self.file.encode(self._lines) if self.file else self.text if isinstance(self.text, bytes) else b""

    @cached_property
    def _lines(self) -> list[bytes]:
        assert self.file
        assert self.span
        return self.file.replacing(self.span, str(self.text))

    @property
    def swap(self) -> dict[str, object] | None:
        """The altered function alone, on its own lines, for a warm process; None if that cannot show the fault."""
        if self.in_place and (lines := self._assignment):
            return {"text": b"".join(self._lines[lines.start - 1 : lines.stop - 1]).decode(), "first": 0, "last": 0}
        if self.function is None or self.file is None or self.at_import:
            return None
        first = min(node.lineno for node in (self.function, *self.function.decorator_list))
        last = self.function.end_lineno or first
        head = [b"\n"] * (first - 1)
        if self.function.col_offset:
            owner = next((node for node in self.file.around(self.function) if isinstance(node, ast.ClassDef)), None)
            head[-1] = f"class {owner.name}:\n".encode() if owner else b"if 1:\n"
        if first > 2 and any(getattr(node, "module", "") == "__future__" for node in self.file.module.body[:3]):
            head[0] = b"from __future__ import annotations\n"
        text, start = b"".join([*head, *self._lines[first - 1 : last]]), self.function.body[0]
        if "super" in names_in(self.function) and start.lineno > self.function.lineno:
            # A live function takes only code with the same closure, even if the mutant has lost its `super()`.
            text += b"\n" + self.file.lines[start.lineno - 1][: start.col_offset] + b"if 0: __class__\n"
        return {"text": text.decode(), "first": first, "last": last}

    @property
    def preview(self) -> Mutant | None:
        """For a mutant of a module's constant: the same, assigned anew in a warm process.

        What was computed from the constant stays as it was, so this only hints at what the mutant itself would do.
        """
        return replace(self, in_place=True) if self._assignment else None

    @property
    def _assignment(self) -> range | None:
        for statement in self.file.module.body if self.file and not self.function else ():
            if isinstance(statement, ast.Assign | ast.AnnAssign) and self.line in own_lines(statement):
                return own_lines(statement)
        return None

    @property
    def identity(self) -> tuple[object, ...]:
        """The same after its function has moved to other lines."""
        owner = (self.function.name, self.line - self.function.lineno) if self.function else self.line
        return self.path, owner, self.before, self.after

    @property
    def diff(self) -> str:
        return f"- {self.before}\n+ {self.after}"

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: `{one_line(self.before, 90)}` -> `{one_line(self.after, 90)}`"


def of_statement(file: Source, statement: ast.stmt, changed: Container[int] = ()) -> list[Mutant]:
    """Of a huge statement, such as a table of data, only a sample: on its `changed` lines first."""
    function = next((node for node in reversed(list(file.around(statement))) if isinstance(node, Function)), None)
    ways = operators.of_statement(file, statement, function is not None)
    if len(ways) > MOST_OF_A_STATEMENT:
        ways = sorted(ways, key=lambda edit: edit[1].line not in changed)[:MOST_OF_A_STATEMENT]
    mutants = (make(file, span, text, kind, function) for kind, span, text in ways)
    return list({mutant: None for mutant in mutants if mutant.before != mutant.after})


def emptying_arguments(file: Source, statement: ast.stmt) -> Iterator[Mutant]:
    """Mutants of a `return` that also empty a container which the caller passed in."""
    functions = [node for node in file.around(statement) if isinstance(node, Function)]
    if functions and isinstance(statement, ast.Return) and statement.value:
        taken, value = functions[0].args, statement.value
        for name in (argument.arg for argument in (*taken.posonlyargs, *taken.args, *taken.kwonlyargs)):
            if name not in ("self", "cls"):
                text = f"(({file.text(value)}), {name}.clear())[0]"
                yield make(file, Span.of(value), text, Kind.ARGUMENT, functions[-1])


def make(file: Source, span: Span, text: str, kind: Kind = Kind.FORCED, function: Function | None = None) -> Mutant:
    lines = b"".join(file.lines[span.line - 1 : span.end_line])
    tail = len(file.lines[span.end_line - 1]) - span.end_column
    after = lines[: span.column].decode() + text + lines[len(lines) - tail :].decode()
    return Mutant(file.path, span.line, kind, _joined(lines.decode()), _joined(after), span, text, file, function)


def _joined(text: str) -> str:
    return " ".join(line.strip() for line in text.splitlines())
