"""Reports the warnings of the test run that point into the product, and that the change has caused."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.runtime.site.gatekeeper_runtime.events import Warned
from gatekeeper.syntax.source import Source, last_name, own_parts

_NEVER_AWAITED = re.compile(r"coroutine '(.+?)' was never awaited")
_OF_A_MOCK = "AsyncMockMixin"  # an AsyncMock makes a coroutine of every call, whatever the real object does
# Where a value is only looked at. An exact type is compared, so no base class is listed.
_ONLY_LOOKED_AT = (ast.Expr, ast.If, ast.While, ast.Assert, ast.UnaryOp, ast.Compare, ast.FormattedValue)
_MOST_WARNINGS = 5


def check(subject: Subject) -> list[Finding] | None:
    warnings = subject.warnings() if subject.touched_sources else None
    return None if warnings is None else findings(subject, warnings)


def findings(change: ProjectChange, warnings: Iterable[Warned]) -> list[Finding]:
    """Return one finding for each line. The source of the base says whether a warning is new."""
    never_awaited: dict[tuple[str, int], Finding] = {}
    others: dict[tuple[str, int], Finding] = {}
    for warning in warnings:
        path, line = place = warning.path, warning.line
        file = change.head.file(path) if change.head.is_product(path) else None
        if file is None or not file.statements_on(line) or _OF_A_MOCK in warning.message:
            continue
        is_on_new_code = _is_new(change, file, file.statements_on(line)[-1])
        coroutine = _NEVER_AWAITED.search(warning.message)
        name = coroutine[1].rpartition(".")[2] if coroutine else ""
        if name and _drops_a_coroutine(file, warning, name) and (is_on_new_code or _is_newly_async(change, name)):
            message = f"`{name}` is called here without `await`, so it never runs"
            detail = f"{file.line(line)}\n{warning.category}: {warning.message}"
            never_awaited.setdefault(place, finding("smoke/never-awaited", message, path, line, detail=detail))
        elif is_on_new_code:
            message = f"the tests print a new warning: {warning.category}: {one_line(warning.message)}"
            others.setdefault(place, finding("smoke/new-warning", message, path, line))
    return [*never_awaited.values(), *list(others.values())[:_MOST_WARNINGS]]


def _is_new(change: ProjectChange, file: Source, statement: ast.stmt) -> bool:
    """Whether the file has more statements like this one than it had. Of an `if` or a loop, only the head counts."""

    def shape(each: ast.stmt) -> list[object]:
        parts = own_parts(each)
        return [(type(part), getattr(part, "id", None), getattr(part, "attr", None)) for part in parts]

    def copies_in(source: Source | None) -> int:
        alike = (each for each in source.statements if type(each) is type(statement)) if source else ()
        return sum(shape(each) == shape(statement) for each in alike)

    return file.path in change.touched and copies_in(file) > copies_in(change.base.file(change.old_path(file.path)))


def _is_newly_async(change: ProjectChange, name: str) -> bool:
    definition = re.compile(rf"async +def +{re.escape(name)}\b")
    before, after = (
        sum(len(definition.findall(side.tree.text(path))) for path in change.touched_sources)
        for side in (change.base, change.head)
    )
    return after > before


def _drops_a_coroutine(file: Source, warning: Warned, name: str) -> bool:
    """Whether the line has a call whose result nothing can await. One that is passed on may have met a test's mock."""
    statements = file.statements_on(warning.line)
    calls = [part for statement in statements for part in own_parts(statement) if isinstance(part, ast.Call)]
    named = [call for call in calls if last_name(call) == name]
    only_call = calls if warning.is_origin and len(calls) == 1 else []  # under another name, as a callback is
    return any(_is_dropped(file, call) for call in named or only_call)


def _is_dropped(file: Source, value: ast.AST) -> bool:
    match file.parents[value]:
        case ast.BoolOp() as parent:
            return _is_dropped(file, parent)
        case ast.IfExp(test=test) as parent:
            return value is test or _is_dropped(file, parent)
        case ast.comprehension(ifs=conditions):
            return value in conditions
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)) as assignment:
            uses = _uses(file, assignment, name)
            return isinstance(value, ast.Call) and all(_is_dropped(file, use) for use in uses)
        case parent:
            return type(parent) in _ONLY_LOOKED_AT


def _uses(file: Source, assignment: ast.stmt, name: str) -> Iterator[ast.Name]:
    for node in ast.walk(file.function_around(assignment) or file.module):
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
            yield node
