"""Lists the changed templates, with the lines that were rendered and the faults to try. It starts no process."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper.evidence.choosing_tests import TestChoice
from gatekeeper.evidence.question import Fault, Question
from gatekeeper.mutation import undoing
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.repo.change import Change
from gatekeeper.report.parts import Evidence, Part, PartKind
from gatekeeper.runtime.site.gatekeeper_runtime.events import AT_IMPORT, Rendered, TemplatePiece
from gatekeeper.syntax import templates
from gatekeeper.testing.results import function_of

_USUAL_FAULTS = 3  # a judgement
_MOST_LINES = 400  # whose faults are made at all: each holds a copy of the template
_END_TAG = re.compile(r"\s*\{%-?\s*end\w+[^{]*%\}\s*")
# Each finds something on a line, and gives what to put in its place.
_FAULTS = (
    (re.compile(rb"(\{%-?\s*(?:el)?if\s+)"), rb"\1not "),
    (re.compile(rb"\{\{.*?\}\}"), rb""),
    (re.compile(rb"\|\s*\w+(\([^()]*\)|:(\"[^\"]*\"|'[^']*'|[\w.]+))?(?=[^{}]*[}%]\})"), rb""),  # a filter
    (re.compile(rb"^(?!.*\{%)(\s*)\S.*?(\r?\n)?$"), rb"\1\2"),  # a line with no tag is left out
)


def questions(choice: TestChoice) -> Iterator[Question]:
    code, run = choice.collection.code, choice.run
    renderers: dict[tuple[str, int], set[str]] = {}
    for test, events in run.by_test(Rendered).items():
        if function_of(test) in choice.passing or test == AT_IMPORT:
            for event in events:
                renderers.setdefault(event, set()).add(function_of(test))
    pieces, read = run.of(TemplatePiece), run.files_read()
    for path, lines in code.templates.items():
        own = [piece for piece in pieces if piece.path == path]
        if not own and (path in read or not templates.is_sure_to_be_one(code.change.head, path)):
            continue  # no engine that we know compiled it, so it counts as any other file
        tests_by_line = {line: set[str]() for line in lines}
        unrun = {piece.line for piece in own if (path, piece.number) not in renderers} if own else {*lines, 0}
        for piece in own:
            tests_by_line[piece.line] = renderers.get((path, piece.number), set()) - {AT_IMPORT}
        first = min(lines, default=1)
        part = Part(
            path, None, first, Evidence.EXECUTED, PartKind.TEMPLATE, max(lines, default=None), code.change.size_of(path)
        )
        # Line 0 stands for the template as a whole, which is all that there is to render if lines were only deleted.
        named = _worth_naming(unrun - {0}, code.change.head.text(path))
        unrun_lines = named or ([first] if unrun and not lines else [])
        part = replace(part, size_that_ran=0 if 0 in unrun else max(part.size - len(unrun), 0))
        part = replace(part, unrun=tuple(unrun_lines), why="it is rendered, but no fault could be tried").graded()
        yield _question(part, code.change, choice, tests_by_line)


def _worth_naming(lines: set[int], text: str) -> list[int]:
    """Return the lines without those that only end a block, unless there are no others."""
    end_tags = {number for number, line in enumerate(text.split("\n"), 1) if _END_TAG.fullmatch(line)}
    return sorted(lines - end_tags or lines)


def _question(part: Part, change: Change, choice: TestChoice, tests_by_line: dict[int, set[str]]) -> Question:
    path, text = part.path, (change.head.read(part.path) or b"").splitlines(keepends=True)
    faults = [
        Fault(mutant, choice.among(tests, path))
        for line, tests in list(tests_by_line.items())[:_MOST_LINES]
        if line
        for mutant in _faults_on(path, text, line)
    ]
    tests = choice.among(set[str]().union(*tests_by_line.values()), path)
    old = change.base.read(change.old_path(path))
    undo = [] if old is None else [Fault(undoing.of_template(path, old), tests)]
    return Question(part, [*undo, *faults[:_USUAL_FAULTS]], further=faults[_USUAL_FAULTS:])


def _faults_on(path: str, lines: list[bytes], number: int) -> Iterator[Mutant]:
    line = b"".join(lines[number - 1 : number])
    for pattern, replacement in _FAULTS:
        for found in pattern.finditer(line):
            altered = line[: found.start()] + found.expand(replacement) + line[found.end() :]
            before, after = (each.decode(errors="replace").strip() for each in (line, altered))
            whole = b"".join([*lines[: number - 1], altered, *lines[number:]])
            yield Mutant(path, number, Kind.DROPPED, before, after or "nothing", text=whole)
