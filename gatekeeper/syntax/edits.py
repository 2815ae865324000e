"""Splits the change to a Python file into its edited functions, and the rest of the module."""

from __future__ import annotations

import ast
import copy
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from gatekeeper.repo.change import Hunk
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import (
    BLOCKS,
    Function,
    Source,
    bound_by,
    dotted,
    is_inert,
    last_name,
    own_lines,
)

# These give the annotations of a function no meaning. Any other decorator may, as FastAPI's and Typer's do.
_PLAIN_DECORATORS = frozenset({"property", "setter", "cached_property", "staticmethod", "classmethod", "override"})
_Key = tuple[str, int]  # a function's qualified name, and how many of that name come before it


@dataclass(frozen=True, eq=False)
class FunctionEdit:
    """A function that is not nested in another, and whose code differs between the base and the head."""

    name: str
    node: Function | None  # None if it was removed
    old: Function | None  # None if it is new

    @property
    def start(self) -> ast.stmt | None:
        """The first statement of its body that runs. If that ran, the function was called."""
        return next((each for each in self.node.body if not is_inert(each)), None) if self.node else None


@dataclass(frozen=True, eq=False)
class FileEdit:
    file: Source | None  # None if it was removed
    old_file: Source | None  # None if it is new
    functions: list[FunctionEdit]
    written: list[ast.stmt]  # outside the functions: the new and edited statements that can change behavior
    removed: list[ast.stmt]  # the same for those of `old_file` that are gone or were edited

    @classmethod
    def between(cls, old_file: Source | None, file: Source | None) -> FileEdit:
        before, after = _functions(old_file), _functions(file)
        edited = (key for key in {**after, **before} if _code_of(before.get(key)) != _code_of(after.get(key)))
        functions = [FunctionEdit(key[0], after.get(key), before.get(key)) for key in edited]
        old, new = _outside_functions(old_file), _outside_functions(file)
        written, removed = [], []
        matcher = SequenceMatcher(None, list(old.values()), list(new.values()), autojunk=False)
        for how, old_start, old_end, start, end in matcher.get_opcodes():
            if how != "equal":
                written += list(new)[start:end]
                removed += list(old)[old_start:old_end]
        return cls(
            file,
            old_file,
            functions,
            [each for each in written if file and _has_an_effect(each, file, old_file)],
            [each for each in removed if old_file and (_has_an_effect(each, old_file, file) or _is_lost(each, file))],
        )


def lines_of(node: ast.stmt) -> range:
    """All the lines of a statement, with its decorators and its blocks."""
    return range(own_lines(node).start, (node.end_lineno or node.lineno) + 1)


def hunks_within(hunks: tuple[Hunk, ...], edit: FunctionEdit) -> list[Hunk]:
    """Return the hunks that touch a function, each cut down to the function's own lines."""
    old, new = (lines_of(node) if node else range(0) for node in (edit.old, edit.node))
    cut = (Hunk(_overlap(hunk.old, old), _overlap(hunk.new, new) if hunk.new else hunk.new) for hunk in hunks)
    return [hunk for hunk in cut if hunk.old or hunk.new]


def header_of(node: Function) -> object:
    """Return a value to compare by: the decorators, and the annotations if a decorator may read them."""
    reads_annotations = not _PLAIN_DECORATORS.issuperset(map(last_name, node.decorator_list))
    annotated = (node.args, node.returns) if reads_annotations else ()
    return shape(node.decorator_list), [ast.dump(each) for each in annotated if each]


def is_only_for_type_checkers(file: Source, statement: ast.stmt) -> bool:
    inner: ast.AST = statement
    for node in (statement, *file.around(statement)):
        if isinstance(node, ast.If) and last_name(node.test) == "TYPE_CHECKING" and inner not in node.orelse:
            return True
        inner = node
    return False


def _overlap(first: range, second: range) -> range:
    start = max(first.start, second.start)
    return range(start, max(start, min(first.stop, second.stop)))


def _functions(file: Source | None) -> dict[_Key, Function]:
    found, seen = {}, Counter[str]()
    for node in file.statements if file else ():
        if file and isinstance(node, Function) and not file.function_around(node):
            is_a_declaration = "overload" in map(last_name, node.decorator_list) or all(map(is_inert, node.body))
            if not (
                is_only_for_type_checkers(file, node)
                or (is_a_declaration and _is_in_a_protocol_or_overload(file, node))
            ):
                name = ".".join([*_classes_around(file, node), node.name])
                found[name, seen[name]] = node
                seen[name] += 1
    return found


def _is_in_a_protocol_or_overload(file: Source, node: Function) -> bool:
    owner = next(file.around(node), None)
    bases = map(last_name, owner.bases) if isinstance(owner, ast.ClassDef) else ()
    return not {"overload", "abstractmethod", "Protocol"}.isdisjoint([*map(last_name, node.decorator_list), *bases])


def _classes_around(file: Source, node: ast.AST) -> list[str]:
    return [each.name for each in file.around(node) if isinstance(each, ast.ClassDef)][::-1]


def _code_of(node: Function | None) -> object:
    return node and (shape(node), header_of(node))


def _outside_functions(file: Source | None) -> dict[ast.stmt, str]:
    """Each statement that runs when the module is imported, with a text to compare it by."""
    found = {}
    for node in file.statements if file else ():
        if file and not (
            isinstance(node, Function) or file.function_around(node) or is_only_for_type_checkers(file, node)
        ):
            header = copy.copy(node)
            vars(header).update({name: [] for name in BLOCKS if hasattr(node, name)})
            caught = [handler.type and ast.dump(handler.type) for handler in getattr(node, "handlers", ())]
            found[node] = f"{len(list(file.around(node)))} {_classes_around(file, node)} {ast.dump(header)} {caught}"
    return found


def _has_an_effect(statement: ast.stmt, file: Source, other: Source | None) -> bool:
    """Whether a statement that only `file` has, and not the `other` side, matters beyond the code that uses it."""
    match statement:
        case ast.Import() | ast.ImportFrom():
            return any(
                _import_has_an_effect(name, origin, file, other) for name, origin in _names_and_origins(statement)
            )
        case ast.ClassDef(decorator_list=[]):
            return other is not None and statement.name in _class_names(other)  # then its bases changed
        case ast.Assign(value=ast.Call() as call) if dotted(call).endswith(("getLogger", "get_logger", "TypeVar")):
            return False
    return not isinstance(statement, ast.Pass) and "__all__" not in bound_by(statement)


def _is_lost(old: ast.stmt, file: Source | None) -> bool:
    """Whether a class, or a name that a package offered, is no longer there for others to use."""
    if file is None or not (isinstance(old, ast.ClassDef) or file.path.endswith("__init__.py")):
        return False
    was_only_used = isinstance(old, ast.Import) or (
        isinstance(old, ast.ImportFrom) and _is_from_the_standard_library(old)
    )
    return not was_only_used and not bound_by(old) <= {name for each in file.statements for name in bound_by(each)}


def _is_from_the_standard_library(statement: ast.ImportFrom) -> bool:
    return not statement.level and (statement.module or "").partition(".")[0] in sys.stdlib_module_names


def _import_has_an_effect(name: str, origin: str, file: Source, other: Source | None) -> bool:
    """It does if the name now stands for something else, or if nothing uses it, so that importing is its purpose."""
    origins = {each for alias, each in _imports(other) if alias == name}
    if origins:
        return origin not in origins
    is_offered = file.path.endswith("__init__.py") or origin.startswith("__future__")
    is_still_used = other is not None and name in other.variables and name in file.variables
    return is_still_used or not (name in file.variables or is_offered or name in _words_in_strings(file))


def _imports(file: Source | None) -> Iterator[tuple[str, str]]:
    for statement in file.statements if file else ():
        if isinstance(statement, ast.Import | ast.ImportFrom):
            yield from _names_and_origins(statement)


def _names_and_origins(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Yield ("env", "os.environ") for `from os import environ as env`, and ("os", "os") for `import os.path`."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            yield alias.asname or alias.name, f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
        else:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)


def _words_in_strings(file: Source) -> set[object]:
    return {node.value for node in file.parents if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _class_names(file: Source) -> set[str]:
    return {node.name for node in file.statements if isinstance(node, ast.ClassDef)}
