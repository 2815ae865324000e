"""Compares two versions of a verifier by reading them.

Running them is better, but a verifier that nothing meets yet rejects everything, however much it was weakened.
"""

from __future__ import annotations

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gatekeeper.project.scripts import python_syntax
from gatekeeper.rungs.verifiers import definition
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.verifier import Verifier
from gatekeeper.testing.results import file_of, function_of

# A call whose text arguments are only a message.
_MESSAGE = re.compile(r"print|(sys\.)?exit|SystemExit|AssertionError|(pytest|self)\.fail|.*\.(append|write)")
_ASSERTION = re.compile(r"(.*\.)?(assert\w*|raises|warns)")


class _Condition(NamedTuple):
    key: str  # to compare by; the same after a renaming
    text: str  # to show


def lost_conditions(old: Verifier, old_tests: Iterable[str], new: Verifier, new_tests: Iterable[str]) -> list[str]:
    """The conditions, values and lines of data that the old version has and the new one lacks.

    Only the given tests count. Renaming, moving, adding and rewording a message lose nothing.
    """
    before = list(_conditions(old, old_tests))
    missing = Counter(each.key for each in before) - Counter(each.key for each in _conditions(new, new_tests))
    return list(dict.fromkeys(each.text for each in before if each.key in missing))


def _conditions(verifier: Verifier, tests: Iterable[str]) -> Iterator[_Condition]:
    tests_by_file: dict[str, set[str]] = {}
    for test in tests:
        tests_by_file.setdefault(file_of(test), set()).add(function_of(test).rpartition("::")[2])
    for path in sorted({*definition.named_files(verifier), *tests_by_file} - verifier.descriptive_files):
        module = python_syntax(verifier.tree, path)
        if module is None:
            yield from _in_text(verifier.tree.text(path))
        elif path in tests_by_file:
            for node in _used_by(module, tests_by_file[path]):
                yield from _in_python(node)
        elif not verifier.layout.is_test(path):
            yield from _in_python(module)
    if not dependencies_of(verifier).runs_tests:
        words = (verifier.settings.command or "").replace(verifier.folder, "").split()
        yield from (_Condition(word, f"`{word}` in the command") for word in words)


def _in_text(text: str) -> Iterator[_Condition]:
    """Yield each line that has a word and is no comment.

    A comma at its end is dropped, since an item of a list gains one when another is added after it.
    """
    lines = (line.strip().rstrip(",") for line in text.splitlines())
    return (_Condition(line, line) for line in lines if re.search(r"\w", line) and not line.startswith("#"))


def _used_by(module: ast.Module, tests: set[str]) -> Iterator[ast.AST]:
    """Yield the definitions of `tests`, and of the helpers, fixtures and constants of their module that they use."""
    not_reached = _definitions(module)
    waiting = sorted(tests)
    while waiting:
        for node in not_reached.pop(waiting.pop(), ()):
            yield node
            waiting += _names_in(node)


def _definitions(module: ast.Module) -> dict[str, list[ast.AST]]:
    """The functions and variables of the module and of its classes, by name."""
    defined: dict[str, list[ast.AST]] = {}
    members = (member for node in module.body if isinstance(node, ast.ClassDef) for member in node.body)
    for node in (*module.body, *members):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                defined.setdefault(name, []).append(node)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                defined.setdefault(name, []).append(node)
    return defined


def _names_in(node: ast.AST) -> Iterator[str]:
    """Yield every name in the node. Parameters count, since they name fixtures."""
    for part in ast.walk(node):
        match part:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name) | ast.keyword(arg=str(name)):
                yield name


def _in_python(node: ast.AST) -> Iterator[_Condition]:
    """Yield the assertions, comparisons and constants in the node. The wording of a message is left out."""
    called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Assert):
        yield _Condition(_without_names(node.test), f"assert {ast.unparse(node.test)}")
    elif isinstance(node, ast.Compare) or _ASSERTION.fullmatch(called):
        yield _Condition(_without_names(node), ast.unparse(node))
    elif isinstance(node, ast.Constant):
        yield _Condition(repr(node.value), repr(node.value))
    elif isinstance(node, ast.Call) and _MESSAGE.fullmatch(called):
        yield _Condition(called, ast.unparse(node))
        for argument in node.args:
            if not isinstance(argument, ast.JoinedStr | ast.Constant):
                yield from _in_python(argument)
    elif not is_docstring:
        for child in ast.iter_child_nodes(node):
            yield from _in_python(child)


def _without_names(node: ast.AST) -> str:
    """Return the node's dump with every name replaced by "_", so that a renaming changes nothing.

    The name of an assertion method stays, since it says what is checked.
    """
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            part.id = "_"
        elif isinstance(part, ast.Attribute) and not part.attr.startswith("assert"):
            part.attr = "_"
    return ast.dump(node)
