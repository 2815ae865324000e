"""Compares two versions of a verifier by reading them.

Running them is better, but a verifier that nothing meets yet rejects everything, however much it was weakened.
"""

from __future__ import annotations

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from gatekeeper.rungs.verifiers import definition
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.verifier import Verifier, python_syntax
from gatekeeper.testing.results import file_of, function_of

_MESSAGE = re.compile(r"print|(sys\.)?exit|SystemExit|AssertionError|(pytest|self)\.fail|.*\.(append|write)")
_ASSERTION = re.compile(r"(.*\.)?(assert\w*|raises|warns)")


def lost_conditions(old: Verifier, old_tests: Iterable[str], new: Verifier, new_tests: Iterable[str]) -> list[str]:
    """The conditions, values and lines of data that the old version has and the new one lacks.

    Only the given tests count. Renaming, moving, adding and rewording a message lose nothing.
    """
    before = list(_conditions(old, old_tests))
    missing = Counter(key for key, _ in before) - Counter(key for key, _ in _conditions(new, new_tests))
    return list(dict.fromkeys(text for key, text in before if key in missing))


def _conditions(verifier: Verifier, tests: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each as a key to compare by, and its text."""
    names: dict[str, set[str]] = {}
    for test in tests:
        names.setdefault(file_of(test), set()).add(function_of(test).rpartition("::")[2])
    for path in sorted({*definition.named_files(verifier), *names} - verifier.descriptive_files):
        module = python_syntax(verifier.tree, path)
        if module is None:
            lines = (line.strip().rstrip(",") for line in verifier.tree.text(path).splitlines())
            yield from ((line, line) for line in lines if re.search(r"\w", line) and not line.startswith("#"))
        elif path in names:
            yield from (found for node in _used_by(module, names[path]) for found in _in_python(node))
        elif not verifier.layout.is_test(path):
            yield from _in_python(module)
    if not dependencies_of(verifier).runs_tests:
        words = (verifier.settings.command or "").replace(verifier.folder, "").split()
        yield from ((word, f"`{word}` in the command") for word in words)


def _used_by(module: ast.Module, tests: set[str]) -> Iterator[ast.AST]:
    """These tests, and the helpers, fixtures and constants of their module that they use."""
    defined: dict[str, list[ast.AST]] = {}
    members = (member for node in module.body if isinstance(node, ast.ClassDef) for member in node.body)
    for node in (*module.body, *members):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                defined.setdefault(name, []).append(node)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                defined.setdefault(name, []).append(node)
    waiting = sorted(tests)
    while waiting:
        for found in defined.pop(waiting.pop(), ()):
            yield found
            waiting += [getattr(part, field, "") for part in ast.walk(found) for field in ("id", "arg", "attr")]


def _in_python(node: ast.AST) -> Iterator[tuple[str, str]]:
    called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    if isinstance(node, ast.Assert):
        yield _without_names(node.test), f"assert {ast.unparse(node.test)}"
    elif isinstance(node, ast.Compare) or _ASSERTION.fullmatch(called):
        yield _without_names(node), ast.unparse(node)
    elif isinstance(node, ast.Constant):
        yield repr(node.value), repr(node.value)
    elif isinstance(node, ast.Call) and _MESSAGE.fullmatch(called):
        yield called, ast.unparse(node)
        computed = (part for part in node.args if not isinstance(part, ast.JoinedStr | ast.Constant))
        yield from (found for part in computed for found in _in_python(part))
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # a docstring
        yield from (found for child in ast.iter_child_nodes(node) for found in _in_python(child))


def _without_names(node: ast.AST) -> str:
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            part.id = "_"
        elif isinstance(part, ast.Attribute) and not part.attr.startswith("assert"):
            part.attr = "_"
    return ast.dump(node)
