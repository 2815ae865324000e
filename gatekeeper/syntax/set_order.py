"""Finds changed code whose result may depend on the hash seed: it takes the items of a set in their order."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Function, Source, dotted, last_name, own_parts

_SORTS = re.compile(rb"\bsorted\(|\.sort\(")
_RETURN_A_SET = frozenset({"set", "frozenset", "union", "intersection", "difference", "symmetric_difference"})
_DEPENDS_ON_CHANCE = re.compile(r"^hash$|(^|\.)shuffle$|(^|\.)random\.(choices?|sample)$")
_IGNORE_ORDER = frozenset({"sorted", "len", "any", "all", "sum", "bool", "isinstance", *_RETURN_A_SET})
_IGNORE_ORDER |= {"add", "discard", "remove", "update", "clear", "issubset", "issuperset", "isdisjoint"}
_SET_TYPE = re.compile(r"(?i)(\w+\.)*(frozen|abstract|mutable)?set\b")


def order_sensitive(code: ParsedChange) -> Iterator[tuple[str, ast.stmt]]:
    """The changed statements that can show a set's order, that draw at random, or that stand where a sort did."""
    for path in sorted(filter(code.layout.is_source, code.change.touched)):
        if code.moves.only_moved(path):
            continue
        file, old = code.file(path), code.base_file(code.change.old_path(path))
        if file is None:
            continue
        sorting_less = set(_functions_that_sort_less(old, file)) if old else set()
        sets = _Sets(file)
        for statement in code.statements.get(path, ()):
            shows_order = any(map(sets.shows_order, own_parts(statement)))
            if shows_order or not sorting_less.isdisjoint(file.around(statement)):
                yield path, statement
        for function in sorting_less:  # deleting `items.sort()` leaves no changed statement
            yield path, function


def _functions_that_sort_less(old: Source, new: Source) -> Iterator[Function]:
    """Yield the functions that have lost a sort, unless the file has as many as before: then it may have moved."""
    if _count_sorts(new.lines) < _count_sorts(old.lines):
        before = {function.name: sorts for function, sorts in _sorts_in_each_function(old) if sorts}
        yield from (
            function for function, sorts in _sorts_in_each_function(new) if sorts < before.get(function.name, 0)
        )


def _sorts_in_each_function(file: Source) -> Iterator[tuple[Function, int]]:
    for node in file.statements:
        if isinstance(node, Function):
            yield node, _count_sorts(file.lines[node.lineno - 1 : node.end_lineno])


def _count_sorts(lines: tuple[bytes, ...]) -> int:
    return len(_SORTS.findall(b"".join(lines)))


class _Sets:
    """The names that stand for a set somewhere in one file."""

    def __init__(self, file: Source) -> None:
        self.file, self.names = file, set[str]()
        for node in file.statements:
            match node:
                case ast.Assign(targets=[target], value=value) if self.is_set(value):
                    self.names.add(last_name(target))
                case ast.AnnAssign(target=target, annotation=hint) if _is_a_set_type(hint):
                    self.names.add(last_name(target))
                case ast.FunctionDef(args=taken) | ast.AsyncFunctionDef(args=taken):
                    hinted = ((each.arg, each.annotation) for each in (*taken.args, *taken.kwonlyargs))
                    self.names.update(name for name, hint in hinted if hint and _is_a_set_type(hint))
                case ast.Return(value=ast.expr() as value) if self.is_set(value):
                    self.names.update(f.name for f in file.around(node) if isinstance(f, Function))

    def is_set(self, node: ast.AST) -> bool:
        match node:
            case ast.Set() | ast.SetComp():
                return True
            case ast.Call():
                return last_name(node) in _RETURN_A_SET or last_name(node) in self.names
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                return last_name(node) in self.names
            case ast.BinOp(left=left, op=ast.BitOr() | ast.BitAnd() | ast.BitXor() | ast.Sub(), right=right):
                return any(self.is_set(side) or last_name(side) in ("keys", "items") for side in (left, right))
        return False

    def shows_order(self, node: ast.AST) -> bool:
        """Whether an expression draws at random, or is a set whose order can be seen, here or where it is used."""
        if isinstance(node, ast.Call) and _DEPENDS_ON_CHANCE.search(dotted(node)):
            return not any(getattr(function, "name", "") == "__hash__" for function in self.file.around(node))
        if not self.is_set(node):
            return False
        if isinstance(parent := self.file.parents[node], ast.Assign | ast.AnnAssign):
            name = last_name(parent.targets[0] if isinstance(parent, ast.Assign) else parent.target)
            uses = (use for use in self.file.parents if isinstance(use, ast.Name | ast.Attribute))
            return any(last_name(use) == name and self.is_set(use) and self._is_exposed(use) for use in uses)
        return self._is_exposed(node)

    def _is_exposed(self, node: ast.AST) -> bool:
        """Whether the order of `node` can show. It is a set, or a comprehension that runs through one."""
        match parent := self.file.parents[node]:
            case ast.Call(func=function, keywords=keywords) if function is not node:  # it is an argument
                keeps_order_of_ties = last_name(function) == "sorted" and any(each.arg == "key" for each in keywords)
                return keeps_order_of_ties or last_name(function) not in _IGNORE_ORDER
            case ast.Attribute(attr=method):  # `.pop()` shows it, and `.add(x)` does not
                return method not in _IGNORE_ORDER
            case ast.comprehension():  # what is built has the same order, unless it is a set again
                built = self.file.parents[parent]
                return not isinstance(built, ast.SetComp) and self._is_exposed(built)
            case ast.BinOp(op=operator) | ast.AugAssign(op=operator):  # `items += a_set`, or `"%s" % a_set`
                return isinstance(operator, ast.Add | ast.Mod)
            case ast.Compare() | ast.UnaryOp() | ast.If() | ast.While():  # only a yes or no comes of it
                return False
            case ast.Call():  # it is the name of a function that returns a set, and the call is judged by itself
                return False
        return True


def _is_a_set_type(hint: ast.expr) -> bool:
    if isinstance(hint, ast.BinOp):
        return _is_a_set_type(hint.left)
    return bool(_SET_TYPE.match(str(hint.value) if isinstance(hint, ast.Constant) else dotted(hint)))
