"""Lists the changed parts of the Python source, with the lines that ran and the faults to try. It starts no process."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from gatekeeper.evidence.choosing_tests import TestChoice
from gatekeeper.evidence.question import Fault, Question
from gatekeeper.mutation import pieces, undoing
from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import CRASH, Kind
from gatekeeper.mutation.survivors import worth_reporting
from gatekeeper.report.parts import Evidence, Part, PartKind
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Line
from gatekeeper.syntax.changes import ParsedChange, is_compiled, worth_testing
from gatekeeper.syntax.edits import FileEdit, FunctionEdit, hunks_within, is_only_for_type_checkers, lines_of
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import Source, is_inert, own_lines

_USUAL_STATEMENTS = 3  # of one function, that get a fault each; a judgement
_USUAL_UNDOS = 3
_USUAL_PIECES = 2
_USUAL_PREVIEWS = 6
_MOST_STATEMENTS = 400  # of one part, whose mutants are made at all
_SPARE_KINDS = (Kind.FORCED, Kind.TEXT, Kind.ARGUMENT, Kind.CONSTANT)  # in this order; they crash less often
_NO_FAULT = "it runs, but no fault that was put into it made an assertion fail"
_AT_IMPORT = "it runs when the module is imported, and no test was seen to check it"


def unexamined(code: ParsedChange, why: str) -> list[Part]:
    """Return every part, for a check in which no run of the tests recorded their lines."""
    return [_unexamined(part, why) for part, _, _ in _outlines(code)]


@dataclass(frozen=True, eq=False)
class PythonParts:
    finder: MutantFinder
    choice: TestChoice

    def questions(self) -> Iterator[Question]:
        recorded = self.choice.run.measured(self._code.edits)
        for part, edit, function in _outlines(self._code):
            if edit is None or edit.file is None or (function and function.node is None):
                yield Question(part)
            elif part.path not in recorded or (function and function.start and is_compiled(edit.file, function.start)):
                yield Question(
                    _unexamined(part, "it is compiled or rewritten on import, so its lines cannot be recorded")
                )
            elif function:
                yield self._of_function(part, edit.file, edit, function)
            else:
                yield self._of_module(part, edit.file, edit)

    @property
    def _code(self) -> ParsedChange:
        return self.finder.code

    @cached_property
    def _tests_by_line(self) -> dict[Line, set[str]]:
        """The passing test functions that ran each line. One that failed, or was meant to, shows nothing."""
        counted = {AT_IMPORT, *self.choice.passing}
        found = {line: tests & counted for line, tests in self.choice.run.functions_by_line().items()}
        return {line: tests for line, tests in found.items() if tests}

    def _unrun(self, file: Source, statements: Sequence[ast.stmt]) -> tuple[int, ...]:
        lines = {each.lineno for each in statements if _can_be_recorded(file, each)}
        return tuple(sorted(line for line in lines if Line(file.path, line) not in self._tests_by_line))

    def _reaching(self, file: Source, statement: ast.stmt | None) -> set[str]:
        return self._tests_by_line.get(Line(file.path, statement.lineno), set()) - {AT_IMPORT} if statement else set()

    def _of_function(self, part: Part, file: Source, edit: FileEdit, function: FunctionEdit) -> Question:
        assert function.node
        lines, path = lines_of(function.node), file.path
        changed = [
            each for each in self._code.statements.get(path, ()) if each.lineno in lines and each is not function.node
        ]
        unrun = self._unrun(file, [*changed, *filter(None, [function.start])])
        callers = self._reaching(file, function.start)
        if unrun and not (function.start and function.start.lineno in unrun):
            lines_not_run = {line for each in changed if each.lineno in unrun for line in own_lines(each)}
            part = replace(part, size_that_ran=max(part.size - len(lines_not_run), 0))
        # Those that reach a changed line are the likeliest to notice that the edit is undone.
        tests = self.choice.among({test for each in changed for test in self._reaching(file, each)} | callers, path)
        hunks = hunks_within(self._code.change.hunks(path), function)
        undos = [Fault(undo, tests) for undo in undoing.of_function(edit, function, hunks)]

        testable = [each for each in changed if worth_testing(file, each)][:_MOST_STATEMENTS]
        by_statement = [
            self._faults_of(file, each, worth_reporting(self.finder.of_statement(file, each), each))
            for each in testable
        ]
        by_statement = sorted(filter(None, by_statement), key=lambda faults: faults[0].mutant.kind is Kind.RESULT)
        ranked = [fault for turn in zip_longest(*by_statement) for fault in turn if fault]
        spare = [fault for kind in _SPARE_KINDS for each in testable[::-1] for fault in self._spare(file, each, kind)]
        in_pieces = [fault for each in testable for fault in self._of_pieces(file, each)]
        in_the_header = [Fault(each, tests) for each in self._pieces(file, function.node)]
        usual = min(_USUAL_STATEMENTS, len(by_statement))
        first = [*undos[:_USUAL_UNDOS], *ranked[:usual], *in_pieces[:_USUAL_PIECES]]
        further = [*undos[_USUAL_UNDOS:], *ranked[usual:], *in_pieces[_USUAL_PIECES:], *in_the_header]
        return Question(replace(part, unrun=unrun, why=_NO_FAULT).graded(), first, spare, further)

    def _pieces(self, file: Source, statement: ast.stmt) -> list[Mutant]:
        return pieces.of_statement(file, statement, self._code.change.added_lines(file.path))

    def _of_pieces(self, file: Source, statement: ast.stmt) -> list[Fault]:
        return self._faults_of(file, statement, self._pieces(file, statement))

    def _faults_of(self, file: Source, statement: ast.stmt, mutants: list[Mutant]) -> list[Fault]:
        reaching = self._reaching(file, statement)
        tests, is_on_every_path = self.choice.among(reaching, file.path), self.choice.is_most_of_the_suite(reaching)

        def breaks_any_test(mutant: Mutant) -> bool:
            return mutant.text == CRASH or (is_on_every_path and mutant.kind is Kind.RESULT)

        return [Fault(each, tests, is_telling=not breaks_any_test(each)) for each in mutants]

    def _spare(self, file: Source, statement: ast.stmt, kind: Kind) -> list[Fault]:
        """Those that only replace a value by None are left out, since they crash."""
        mutants = (
            each for each in self.finder.of_statement(file, statement) if each.kind is kind and each.text != "None"
        )
        last_first = list(mutants)[::-1] if kind is Kind.FORCED else list(mutants)  # an empty value before `not`
        return self._faults_of(file, statement, last_first[:1])

    def _of_module(self, part: Part, file: Source, edit: FileEdit) -> Question:
        """Each statement needs a fault of its own, since the lines that run at import run under any test."""
        is_imported = file.path in self.choice.run.changed_files_imported()
        unrun = self._unrun(file, edit.written) if is_imported else (part.line or 1,)
        size_that_ran = max(part.size - len(unrun), 0) if is_imported else 0
        part = replace(part, unrun=unrun, size_that_ran=size_that_ran, why=_AT_IMPORT).graded()
        tests = self.choice.for_module(file.path)
        written = edit.written[:_MOST_STATEMENTS]
        undos = {each: undo for each in written if (undo := undoing.of_statement(edit, each))}
        if len(edit.removed) > len(undos):
            return Question(part if edit.written else replace(part, why="something was removed from the module"))
        faults = [
            Fault(mutant, tests, statement=each.lineno)
            for each in written
            for mutant in (*filter(None, [undos.get(each)]), *self._of_declaration(file, each))
        ]
        previews = [each._replace(mutant=each.mutant.preview) for each in faults if each.mutant.preview]
        lines = {each.lineno for each in edit.written}
        return Question(part, previews[:_USUAL_PREVIEWS], further=faults, unsettled=lines)

    def _of_declaration(self, file: Source, statement: ast.stmt) -> list[Mutant]:
        """Return the mutants of its pieces. A call is also left out, and a statement with no piece gets any mutant."""
        whole = sorted(self.finder.of_statement(file, statement), key=lambda each: each.kind is Kind.DROPPED)
        dropped = [each for each in whole if each.kind is Kind.DROPPED and isinstance(statement, ast.Expr)]
        return [*dropped, *self._pieces(file, statement)] or whole[:1]


def _outlines(code: ParsedChange) -> Iterator[tuple[Part, FileEdit | None, FunctionEdit | None]]:
    """Yield each part, as far as that is known without a run, with the edits that it stands for."""
    change = code.change
    moved_in = [shape(each.node) for edit in code.edits.values() for each in edit.functions if each.old is None]
    for old, new in change.files:
        path = new or old or ""
        if not (code.layout if new else code.base_layout).is_source(path) or code.layout.is_check(path):
            continue
        edit, plain = code.edits.get(path), Part(path, None, 1 if new else None, Evidence.EXECUTED, PartKind.CODE)
        if new is None:
            yield replace(plain, size=len(change.base.text(path).splitlines()), why="it was removed"), None, None
            continue
        if old and old != new:
            yield replace(plain, why=f"it was moved from {old}"), None, None
        if edit is None:
            if not code.moves.only_moved(path):
                yield _unexamined(plain, "it is a link, or could not be parsed"), None, None
            continue
        for function in edit.functions:
            if function.node or shape(function.old) not in moved_in:
                yield _outline_of_function(plain, code, function), edit, function
        if edit.written or edit.removed:
            lines = [line for each in edit.written for line in own_lines(each)]
            size = len(change.added_lines(path).intersection(lines)) or len(edit.removed)
            yield replace(plain, line=min(lines, default=1), end_line=max(lines, default=None), size=size), edit, None


def _outline_of_function(plain: Part, code: ParsedChange, function: FunctionEdit) -> Part:
    if function.node is None:
        assert function.old
        return replace(plain, name=function.name, line=None, size=len(lines_of(function.old)), why="it was removed")
    lines, hunks = lines_of(function.node), hunks_within(code.change.hunks(plain.path), function)
    first = min(
        (min(hunk.new.start, lines[-1]) for hunk in hunks if hunk.new.start in range(lines.start, lines.stop + 1)),
        default=lines[0],
    )
    last = max((hunk.new[-1] for hunk in hunks if hunk.new), default=first)
    size = sum(max(len(hunk.new), len(hunk.old)) for hunk in hunks)
    return replace(plain, name=function.name, line=first, end_line=max(first, last), size=size)


def _unexamined(part: Part, why: str) -> Part:
    return replace(part, evidence=Evidence.NOT_EXAMINED, why=why)


def _can_be_recorded(file: Source, statement: ast.stmt) -> bool:
    is_a_future_import = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
    return not (is_inert(statement) or is_a_future_import or is_only_for_type_checkers(file, statement))
