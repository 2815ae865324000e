"""Tells which of a checker's problems mean that the code will raise when it is reached.

Three things must agree: the kind of problem, the code around it, and what the project's Python finds under that name.
"""

from __future__ import annotations

import ast
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gatekeeper.checkers.checker import PURPOSE, Checker, Crash
from gatekeeper.checkers.problem import Problem
from gatekeeper.project.modules import Modules
from gatekeeper.syntax.imports import absolute_module
from gatekeeper.syntax.source import Function, Source, Span, dotted, last_name, names_in
from gatekeeper.testing.command import ANSWER_FILE, Command, runtime_script
from gatekeeper.testing.experiment import Experiment

_SECONDS = 60
_EXCEPTIONS = {
    Crash.NAME: {"NameError", "UnboundLocalError"},
    Crash.MODULE: {"ImportError", "ModuleNotFoundError"},
    Crash.MEMBER: {"ImportError", "AttributeError"},
    Crash.CALL: {"TypeError"},
}
# A condition that asks what this interpreter or this platform has.
_ASKS_WHAT_EXISTS = re.compile(
    r"\b(hasattr|getattr|find_spec|locals|globals|os\.name|\w*platform|version_info|__version__|VERSION|\w*WINDOWS)\b"
)


class _Place(NamedTuple):
    node: ast.AST
    target: str  # the dotted name that is missing or is called there; empty if only running the code could tell


def among(checker: Checker, problems: Sequence[Problem]) -> set[Problem]:
    """Those of the head's problems that are crashes."""
    modules = Modules(checker.layout_of(checker.workspace.change.head), checker.parser)
    crashes = set()
    to_look_up: dict[Problem, list[_Place]] = {}
    for problem in problems:
        kind, name = _kind_of(checker, problem)
        if kind is None:
            continue
        file = modules.file(problem.path)
        if file is None or kind is Crash.CERTAIN:
            crashes.add(problem)
            continue
        places = _places(modules, file, problem, kind, name)
        places = [place for place in places if not _is_harmless(checker, file, place.node, kind)]
        if places:
            crashes.add(problem)
        if with_targets := [place for place in places if place.target]:
            to_look_up[problem] = with_targets
    return crashes - _refuted(checker, modules, to_look_up) if to_look_up else crashes


def _refuted(checker: Checker, modules: Modules, places_of: dict[Problem, list[_Place]]) -> set[Problem]:
    """The problems for which the project's Python finds the name after all, or finds that the call fits."""
    claims = [
        {
            "folder": posixpath.dirname(problem.path),
            "targets": [place.target for place in places],
            "calls": [_shape(place.node) for place in places],
        }
        for problem, places in places_of.items()
    ]
    command = Command(
        runtime_script(checker.workspace.python, "look_up.py", ANSWER_FILE),
        stdin=json.dumps(claims).encode(),
        timeout=_SECONDS,
        import_roots=list(dict.fromkeys([*checker.workspace.import_roots(modules.layout), *modules.roots])),
    )
    wrong = checker.executor.run(Experiment(modules.tree, command=command, purpose=PURPOSE)).answer.split()
    return {problem for number, problem in enumerate(places_of) if str(number) in wrong}


def _kind_of(checker: Checker, problem: Problem) -> tuple[Crash | None, str]:
    for kind, pattern in checker.crash_patterns:
        if found := re.match(pattern, f"{problem.code}: {problem.message}"):
            return kind, next(filter(None, found.groups()), "")
    return None, ""


def _places(modules: Modules, file: Source, problem: Problem, kind: Crash, name: str) -> list[_Place]:
    """What the problem can be about. Nothing for a name inside quotes, or for an attribute that is assigned to."""
    everything = (node for node in ast.walk(file.module) if isinstance(node, ast.expr | ast.stmt))
    nodes = [node for node in everything if node.lineno <= problem.line <= Span.of(node).end_line]
    if kind is Crash.NAME:
        return _uses_of_variable(modules, file, nodes, name)
    imports = [place for _, place in _imports(modules, file, nodes)]
    if kind is Crash.MODULE:  # another project's module may only be missing from this environment
        is_own = name.startswith(".") or name.partition(".")[0] in modules.layout.top_names
        return [place for place in imports if is_own and f"{name.lstrip('.')}." in f"{place.target}."]
    if kind is Crash.MEMBER:
        read = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == name and _is_read(node)]
        imported = [place for place in imports if place.target.rpartition(".")[2] == name]
        return [*imported, *(_Place(node, _resolved(modules, file, node)) for node in read)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    named = [call for call in calls if last_name(call) in re.findall(r"\w+", problem.message)]
    return [_Place(call, _resolved(modules, file, call.func)) for call in named or calls]


def _uses_of_variable(modules: Modules, file: Source, nodes: list[ast.expr | ast.stmt], name: str) -> list[_Place]:
    variables = (node for node in ast.walk(file.module) if isinstance(node, ast.Name))
    is_assigned = any(node.id == name and not _is_read(node) for node in variables)
    module = "" if is_assigned else _importable_name(modules, file.path)
    target = f"{module}.{name}" if module else ""
    used = [*filter(_is_read, nodes), *(node.target for node in nodes if isinstance(node, ast.AugAssign))]
    return [_Place(node, target) for node in used if isinstance(node, ast.Name) and node.id == name]


def _is_read(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load)


def _is_harmless(checker: Checker, file: Source, node: ast.AST, kind: Crash) -> bool:
    """The node is never evaluated, or the code around it expects the error."""
    while parent := file.parents.get(node):
        match parent:
            case ast.arg(annotation=note) | ast.AnnAssign(annotation=note) if note is node:
                is_local = isinstance(parent, ast.AnnAssign) and isinstance(next(_scopes(file, parent), None), Function)
                return is_local or _defers_annotations(checker, file)
            case ast.FunctionDef(returns=note) | ast.AsyncFunctionDef(returns=note) if note is node:
                return _defers_annotations(checker, file)
            case ast.If(test=test) | ast.IfExp(test=test) | ast.BoolOp(values=[test, *_]) if test is not node:
                if isinstance(parent, ast.If) and dotted(test).endswith("TYPE_CHECKING") and node in parent.body:
                    return True
                if kind is not Crash.CALL and _asks_what_exists(test, kind):
                    return True
            case ast.Try(body=body, handlers=handlers) if node in body:
                if _EXCEPTIONS[kind] & names_in(*(handler.type for handler in handlers if handler.type)):
                    return True
            case ast.With(body=body, items=items) if node in body:  # suppress, pytest.raises, assertRaises
                if _EXCEPTIONS[kind] & names_in(*items):
                    return True
        node = parent
    return file.path.endswith(".pyi")


def _asks_what_exists(test: ast.expr, kind: Crash) -> bool:
    """`hasattr(user, "name")` says nothing of a global name, and is common."""
    asked = set(_ASKS_WHAT_EXISTS.findall(ast.unparse(test)))
    return bool(asked - {"hasattr", "getattr"} if kind is Crash.NAME else asked)


def _scopes(file: Source, node: ast.AST) -> Iterator[ast.AST]:
    return (outer for outer in file.around(node) if isinstance(outer, Function | ast.ClassDef))


def _defers_annotations(checker: Checker, file: Source) -> bool:
    futures = (s for s in file.module.body if isinstance(s, ast.ImportFrom) and s.module == "__future__")
    is_asked_for = any(alias.name == "annotations" for statement in futures for alias in statement.names)
    return is_asked_for or file.path.endswith(".pyi") or checker.workspace.python.version >= (3, 14)


def _shape(node: ast.AST) -> tuple[int, list[str]] | None:
    """How many positional arguments a call has, and which keywords."""
    return (len(node.args), [word.arg for word in node.keywords if word.arg]) if isinstance(node, ast.Call) else None


def _importable_name(modules: Modules, path: str) -> str:
    """Empty for a script, since importing that would run it."""
    is_module = modules.layout.is_in_package(path) and modules.package_of(path) and not path.endswith("__main__.py")
    return modules.module_of(path) if is_module else ""


def _imports(modules: Modules, file: Source, nodes: Iterable[ast.AST]) -> Iterator[tuple[str, _Place]]:
    """Each name that the nodes import, as the file spells it, and what it stands for."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, _Place(node, alias.name)) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = modules.package_of(file.path) if modules.layout.is_in_package(file.path) else ""
            module = absolute_module(node, package) or node.module  # or else it is looked for beside the file
            for alias in node.names:
                yield alias.asname or alias.name, _Place(node, f"{module}.{alias.name}" if module else alias.name)


def _resolved(modules: Modules, file: Source, node: ast.expr) -> str:
    """The full name of an expression such as `lib.tip`, if it starts at an import or a class of this module."""
    written = ast.unparse(node)
    if not re.fullmatch(r"[\w.]+", written):
        return ""
    for name, place in _imports(modules, file, file.statements):
        if f"{written}.".startswith(f"{name}."):
            return place.target + written.removeprefix(name)
    is_own_class = any(isinstance(each, ast.ClassDef) and each.name == written for each in file.module.body)
    module = _importable_name(modules, file.path) if is_own_class else ""
    return f"{module}.{written}" if module else ""
