"""Matches each test function of the base with its version on the head, even if it was moved or renamed."""

from __future__ import annotations

import ast
import math
import posixpath
from collections import defaultdict
from dataclasses import dataclass

from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.syntax import same_checks
from gatekeeper.syntax.outline import Imported, TestFunction, shape
from gatekeeper.syntax.source import dotted
from gatekeeper.system.cache import digest
from gatekeeper.testing.base_results import id_on_base
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import file_of, name_of


@dataclass(frozen=True)
class Pair:
    """A test function of the base, and what became of it."""

    old: str  # its id on the base
    new: str | None  # its id on the head; None if it is gone
    edited: bool  # it, or a helper or fixture that it uses, changed in a way that could weaken it
    missing: tuple[str, ...]  # the cases that the base collects and the head does not

    @property
    def is_changed(self) -> bool:
        return self.edited or bool(self.missing)


def pair_up(checks: ChangedChecks) -> list[Pair]:
    pairs = []
    for old, new in _successors(checks).items():
        if new is None and _still_runs_where_it_is_defined(checks, old):
            continue
        is_edited = new is not None and _is_edited(checks, old, new)
        pairs.append(Pair(old, new, is_edited, _missing_cases(checks, old, new)))
    return pairs


def versions(checks: ChangedChecks, pair: Pair) -> tuple[TestFunction | None, TestFunction | None]:
    """Return the test's function on the base and on the head. Either is None if that side has no such function."""
    return checks.before.written(pair.old), checks.after.written(pair.new) if pair.new else None


def is_rewritten(checks: ChangedChecks, pair: Pair) -> bool:
    """Whether its own lines changed, and not only a helper or a fixture that it shares."""
    return bool(pair.missing) or not pair.new or checks.after.is_touched(pair.new)


def replacements(checks: ChangedChecks, pairs: list[Pair]) -> list[str]:
    """The ids of what the change wrote: new functions, rewritten ones, and new parameter sets of old ones."""
    before, after = checks.before, checks.after
    pair_of = {pair.new: pair for pair in pairs}
    found = []
    for function, cases in after.cases.items():
        pair = pair_of.get(function)
        if pair is None:
            found.append(function)
        elif pair.edited or after.is_touched(function):
            was, now = before.written(pair.old), after.written(function)
            old_parameters = {case.removeprefix(pair.old) for case in before.cases[pair.old]}
            if was and now and was.body != now.body:
                found.append(function)
            else:
                found += [case for case in cases if case.removeprefix(function) not in old_parameters]
    return found


def _successors(checks: ChangedChecks) -> dict[str, str | None]:
    """Map the id of each of the base's test functions to its id on the head, or to None if it is gone."""
    before, after = checks.before, checks.after
    same_ids = {old: checks.id_on_head(old) for old in before.cases}
    successors = {old: new if new in after.cases else None for old, new in same_ids.items()}

    def body_apart_from_renamed_code(_function: str, written: TestFunction | None) -> object:
        renamed = checks.source_names.removed | checks.source_names.added
        return written and renamed and digest(shape([written.node.args, written.node.body], renamed))

    # What is left was moved or renamed if a new test has both its name and its body, or else one of them.
    for key_of in (_name_and_body, _body, _name, body_apart_from_renamed_code):
        taken = set(successors.values())
        if None not in taken:
            break
        unmatched = defaultdict(list)
        for new in after.cases:
            if new not in taken:
                unmatched[key_of(new, after.written(new))].append(new)
        for old in [old for old, new in successors.items() if new is None]:
            key = key_of(old, before.written(old))
            if key and unmatched[key]:
                successors[old] = unmatched[key].pop(0)
    return successors


def _name_and_body(function: str, written: TestFunction | None) -> object:
    return written and (_name(function, written), written.body)


def _body(_function: str, written: TestFunction | None) -> object:
    return written and written.body


def _name(function: str, written: TestFunction | None) -> object:
    return written.node.name if written else name_of(function).rpartition(".")[2]


def _still_runs_where_it_is_defined(checks: ChangedChecks, old: str) -> bool:
    """Whether a test that is gone was only imported into its module, and still runs in another.

    pytest collects an imported test class twice, and once is enough.
    """
    before, after = checks.before, checks.after
    if not _was_only_imported(before, old):
        return False
    namesakes = (new for new in after.cases if name_of(new) == name_of(old))
    return any(after.definitions(new) == before.definitions(old) for new in namesakes)


def _was_only_imported(collection: Collection, function: str) -> bool:
    """Whether the test's class is imported into the module that it was collected from, and not defined there."""
    written, module = collection.written(function), collection.outline.module(file_of(function))
    if not (written and module and written.classes):
        return False
    origins = module.named.get(written.classes[0], [])
    return written.classes[0] not in module.ambient_in_class and any(isinstance(node, Imported) for node in origins)


def _missing_cases(checks: ChangedChecks, old: str, new: str | None) -> tuple[str, ...]:
    had = checks.before.cases[old]
    if new is None:
        return tuple(had)
    has = checks.after.cases[new]
    parameters = {case.removeprefix(new) for case in has}
    missing = tuple(case for case in had if case.removeprefix(old) not in parameters)
    # Ids may change from run to run, so it is enough that there are as many cases as there should be.
    return missing if missing and len(has) < _cases_expected(checks, old, new) else ()


def _cases_expected(checks: ChangedChecks, old: str, new: str) -> int:
    """How many cases the new version must have: as many as before, less duplicates of rows that remain."""
    had, was, now = len(checks.before.cases[old]), checks.before.written(old), checks.after.written(new)
    if was and now and _rows(now) < _rows(was) and _only_grew(was, now):
        return had * _rows(now) // _rows(was)
    return had


def _rows(test: TestFunction) -> int:
    """How many parameter sets its decorators spell out."""
    tables = filter(None, map(_parameter_table, test.node.decorator_list))
    return math.prod(len(table.elts) for table in tables)


def _is_edited(checks: ChangedChecks, old: str, new: str) -> bool:
    """Whether the test, or test code that it uses, changed in a way that could weaken it."""
    if not checks.before.definitions(old):  # a doctest, or another plugin's kind of test
        return file_of(old) in checks.files or file_of(old) in checks.doctests
    if not _may_use_a_changed_check(checks, old, new):
        return False
    if id_on_base(checks.change, new) == old and checks.moved_with_its_helpers(file_of(old), file_of(new)):
        return False
    was, now = checks.before.written(old), checks.after.written(new)
    if was is None or now is None:  # generated from its module, with the help of any code that the module can see
        visible = {module.file.path for module in checks.after.outline.visible_from(file_of(new))}
        return not checks.files.isdisjoint({file_of(old), *visible})
    return was.fingerprint() != now.fingerprint() and not (_only_grew(was, now) or _only_renamed_locals(was, now))


def _may_use_a_changed_check(checks: ChangedChecks, old: str, new: str) -> bool:
    """Whether a changed check may affect the test. This looks only at text, which spares parsing most test files."""
    own_files = {file_of(old), *(path for path, _ in checks.before.definitions(old))}
    if checks.suite_wide or not checks.files.isdisjoint(own_files):
        return True
    modules = [posixpath.basename(path).removesuffix(".py") for path in checks.files]
    return any(module in checks.change.head.text(file_of(new)) for module in modules)


def _only_renamed_locals(was: TestFunction, now: TestFunction) -> bool:
    return was.supports().keys() == now.supports().keys() and same_checks.is_the_same(was.node, now.node)


def _only_grew(was: TestFunction, now: TestFunction) -> bool:
    """Whether the test only gained statements at its end or more parameters, which cannot weaken it."""
    if shape(was.node.args) != shape(now.node.args) or not same_checks.only_gained_statements(was.node, now.node):
        return False
    if any(isinstance(part, ast.Yield) for part in ast.walk(now.node)):  # pytest does not run a generator's body
        return False
    old_support, new_support = was.supports(), now.supports()
    gained = [node for digest, node in new_support.items() if digest not in old_support]
    # Whatever is newly behind it must be an import that is there for the added statements alone.
    gained_only_imports = all(isinstance(node, Imported) and dotted(node.elts[-1]) not in was.names for node in gained)
    return (
        old_support.keys() <= new_support.keys()
        and gained_only_imports
        and only_gained_rows(was.node.decorator_list, now.node.decorator_list)
    )


def only_gained_rows(old: list[ast.expr], new: list[ast.expr]) -> bool:
    """Whether two lists of decorators are the same, but for more rows in their tables of parameter sets.

    No other list may grow: in `@patch("acl.ALLOWED", ["a"])`, one more item changes what the test means.
    """
    return len(old) == len(new) and all(map(_is_same_but_for_new_rows, old, new))


def _is_same_but_for_new_rows(old: ast.expr, new: ast.expr) -> bool:
    old_table, new_table = _parameter_table(old), _parameter_table(new)
    if not (old_table and new_table):
        return shape(old) == shape(new)
    new_rows = [shape(row) for row in new_table.elts]
    keeps_every_row = all(shape(row) in new_rows for row in old_table.elts)
    return keeps_every_row and _shape_without(old, old_table) == _shape_without(new, new_table)


def _parameter_table(decorator: ast.expr) -> ast.List | None:
    """The list of parameter sets that a decorator spells out, for pytest or the `parameterized` package."""
    match decorator:
        case ast.Call(args=[_, ast.List() as table, *_]) if dotted(decorator).endswith("parametrize"):
            return table
        case ast.Call(args=[ast.List() as table, *_]) if "parameterized" in dotted(decorator).split("."):
            return table
    return None


def _shape_without(decorator: ast.expr, table: ast.List) -> object:
    return shape([part for part in ast.iter_child_nodes(decorator) if part is not table])
