"""Matches each test function of the base with its version on the head, even if it was moved or renamed."""

from __future__ import annotations

import ast
import math
from collections import defaultdict
from dataclasses import dataclass

from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.syntax import same_checks
from gatekeeper.syntax.outline import Imported, TestFunction, shape
from gatekeeper.syntax.source import dotted
from gatekeeper.testing.base_results import id_on_base
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import file_of, name_of


@dataclass(frozen=True)
class Pair:
    """A test function of the base, and what became of it."""

    old: str  # its id on the base
    new: str | None  # its id on the head; None if it is gone
    edited: bool  # it, or a helper or fixture that it uses, changed in a way that could weaken it
    missing: tuple[str, ...]  # parameter sets that the base collects and the head does not


def pair_up(checks: ChangedChecks) -> list[Pair]:
    change, before, after = checks.context.change, checks.before, checks.after
    moved_to = {
        old: change.renames.get(file_of(old), file_of(old)) + old.removeprefix(file_of(old)) for old in before.cases
    }
    successors: dict[str, str | None] = {old: new if new in after.cases else None for old, new in moved_to.items()}

    # What is left was moved or renamed if a new test has its body, or else its name.
    taken = set(successors.values())
    unmatched = [new for new in after.cases if new not in taken] if None in taken else []
    for key in (_name_and_body, _body, _name):
        waiting = defaultdict(list)
        for new in unmatched:
            waiting[key(new, after.written(new))].append(new)
        for old in [old for old, new in successors.items() if new is None]:
            mark = key(old, before.written(old))
            if mark and waiting[mark]:
                successors[old] = waiting[mark].pop(0)
        taken = set(successors.values())
        unmatched = [new for new in unmatched if new not in taken]

    # A test class that a module only imported was collected twice. It is enough that it runs where it is defined.
    still_collected = (
        {(name_of(new), after.run.tests[cases[0]]) for new, cases in after.cases.items()} if None in taken else ()
    )
    for old in [old for old, new in successors.items() if new is None and _was_only_imported(before, old)]:
        if (name_of(old), before.run.tests[before.cases[old][0]]) in still_collected:
            del successors[old]

    pairs = []
    for old, successor in successors.items():
        kept = {case.removeprefix(successor) for case in after.cases[successor]} if successor else set()
        missing = tuple(case for case in before.cases[old] if case.removeprefix(old) not in kept)
        if missing and successor and len(after.cases[successor]) >= _cases_expected(before, after, old, successor):
            missing = ()  # as many as there should be, under other ids: those may change from run to run
        pairs.append(Pair(old, successor, successor is not None and _is_edited(checks, old, successor), missing))
    return pairs


def _was_only_imported(collection: Collection, function: str) -> bool:
    written, module = collection.written(function), collection.outline.module(file_of(function))
    if not (written and module and written.classes):
        return False
    origins = module.named.get(written.classes[0], [])
    return written.classes[0] not in module.members and any(isinstance(node, Imported) for node in origins)


def _cases_expected(before: Collection, after: Collection, old: str, new: str) -> int:
    """How many cases the new version must have: as many as before, less duplicates of rows that remain."""
    had, was, now = len(before.cases[old]), before.written(old), after.written(new)
    if was and now and _rows(now) < _rows(was) and _only_grew(was, now):
        return had * _rows(now) // _rows(was)
    return had


def _rows(test: TestFunction) -> int:
    """How many parameter sets its decorators spell out."""
    calls = (call for call in test.node.decorator_list if isinstance(call, ast.Call))
    tables = (call.args[1] for call in calls if dotted(call.func).endswith("parametrize") and len(call.args) > 1)
    return math.prod(len(table.elts) for table in tables if isinstance(table, ast.List))


def _name_and_body(function: str, written: TestFunction | None) -> object:
    return written and (_name(function, written), written.body)


def _body(_function: str, written: TestFunction | None) -> object:
    return written and written.body


def _name(function: str, written: TestFunction | None) -> object:
    return written.node.name if written else name_of(function).rpartition(".")[2]


def _is_edited(checks: ChangedChecks, old: str, new: str) -> bool:
    before, after = checks.before, checks.after
    definitions = before.run.tests[before.cases[old][0]]
    if not definitions:
        return file_of(old) in checks.files or file_of(old) in checks.doctests
    # Without a changed helper, only a test in a changed file can differ, and the other files need not be parsed.
    if not checks.suite_wide and checks.files.isdisjoint({file_of(old), *(path for path, _ in definitions)}):
        names = [path.rpartition("/")[2].removesuffix(".py") for path in checks.files]
        if not any(name in checks.context.change.head.text(file_of(new)) for name in names):
            return False
    if id_on_base(checks.context.change, new) == old and checks.only_moved(file_of(old), file_of(new)):
        return False
    was, now = before.written(old), after.written(new)
    if was is None or now is None:  # generated from its module, with the help of any code that the module can see
        visible = {module.file.path for module in after.outline.visible_from(file_of(new))}
        return not checks.files.isdisjoint({file_of(old), *visible})
    return was.fingerprint() != now.fingerprint() and not (_only_grew(was, now) or _only_renamed_locals(was, now))


def _only_renamed_locals(was: TestFunction, now: TestFunction) -> bool:
    return was.supports().keys() == now.supports().keys() and same_checks.is_the_same(was.node, now.node)


def _only_grew(was: TestFunction, now: TestFunction) -> bool:
    """Whether the test only gained statements at its end or more parameters, which cannot weaken it."""
    if shape(was.node.args) != shape(now.node.args) or not same_checks.only_gained_statements(was.node, now.node):
        return False
    if any(isinstance(part, ast.Yield) for part in ast.walk(now.node)):
        return False
    # Whatever is newly behind it must be there for the added statements alone.
    old_support, new_support = was.supports(), now.supports()
    gained = [node for digest, node in new_support.items() if digest not in old_support]
    return (
        old_support.keys() <= new_support.keys()
        and all(isinstance(node, Imported) and dotted(node.elts[-1]) not in was.names for node in gained)
        and has_only_grown(was.node.decorator_list, now.node.decorator_list)
    )


def has_only_grown(old: object, new: object) -> bool:
    if isinstance(old, ast.List) and isinstance(new, ast.List):
        have = [shape(item) for item in new.elts]
        return all(shape(item) in have for item in old.elts)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(has_only_grown, old, new))
    if isinstance(old, ast.Call) and isinstance(new, ast.Call):
        return shape([old.func, old.keywords]) == shape([new.func, new.keywords]) and has_only_grown(old.args, new.args)
    return shape(old) == shape(new)
