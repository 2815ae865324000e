"""Finds what a file imports and when, and which of its code runs when it is imported."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from gatekeeper.syntax.source import Function, Source, dotted, is_inert

_CATCHES_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError|Exception|BaseException)\b")
_ASKS_THE_ENVIRONMENT = re.compile(
    r"TYPE_CHECKING|MYPY|^False$|sys\.(platform|version|modules)|os\.name|platform|find_spec|DEBUG|TESTING"
    r"|(?i:(\b|_)(has|have)_|_(available|installed)|is_(win|mac|linux|darwin|posix)|windows|\bpy_?\d)"
)


class When(Enum):
    AT_IMPORT = "whenever the file is imported"
    LATER = "in a function, or when the file is run as a script"
    IF_POSSIBLE = "the code allows for its failure, or asks first whether it applies here"


@dataclass(frozen=True)
class Import:
    module: str  # absolute
    name: str  # what `from` takes from the module; "" for a plain import or `*`
    line: int
    when: When

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]

    @property
    def full_name(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


def imports_of(file: Source, package: str) -> list[Import]:
    """`package` is the one that relative imports start from. Those that climb out of it are left out."""
    return list(_imports(file, file.module.body, package.split(".") if package else [], When.AT_IMPORT))


def _imports(file: Source, body: list[ast.stmt], package: list[str], when: When) -> Iterator[Import]:
    for node in body:
        match node:
            case ast.Import(names=names):
                yield from (Import(alias.name, "", node.lineno, when) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level) if level <= len(package):
                start = package[: len(package) - level + 1] if level else []
                absolute = ".".join([*start, *filter(None, [module])])
                yield from (Import(absolute, alias.name.strip("*"), node.lineno, when) for alias in names)
            case ast.Assign(value=call) | ast.Return(value=call) | ast.Expr(value=call) if name := _imported_by(call):
                yield Import(name, "", node.lineno, when)
            case _:
                for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                    for field in ("body", "orelse", "finalbody"):
                        if inner := getattr(part, field, None):
                            yield from _imports(file, inner, package, _when_inside(file, node, when))


def _imported_by(node: ast.expr | None) -> str:
    """The module that a call such as `import_module("yaml").load(text)` imports."""
    match node:
        case ast.Call(args=[ast.Constant(value=str(name))]) if dotted(node.func).endswith(_IMPORTERS):
            return "" if name.startswith(".") else name
        case ast.Call(func=inner) | ast.Attribute(value=inner):
            return _imported_by(inner)
    return ""


_IMPORTERS = ("import_module", "__import__")


def _when_inside(file: Source, node: ast.stmt, outside: When) -> When:
    if outside is When.IF_POSSIBLE:
        return outside
    match node:
        case ast.Try(handlers=handlers):
            caught = [file.text(handler.type) if handler.type else "Exception" for handler in handlers]
            # A function that catches everything round its real work is not allowing for a missing module.
            is_specific = any("Import" in each or "Module" in each for each in caught)
            work = [statement for statement in node.body if not isinstance(statement, ast.Import | ast.ImportFrom)]
            only_imports = len(work) <= 1 and not any(hasattr(statement, "body") for statement in work)
            is_guard = is_specific or only_imports or outside is When.AT_IMPORT
            return When.IF_POSSIBLE if is_guard and _CATCHES_IMPORT_ERROR.search(" ".join(caught)) else outside
        case ast.With(items=[item, *_]) if _CATCHES_IMPORT_ERROR.search(file.text(item.context_expr)):
            return When.IF_POSSIBLE
        case ast.If(test=test) if _is_main_guard(node):
            return When.LATER
        case ast.If(test=test) if outside is When.AT_IMPORT or _ASKS_THE_ENVIRONMENT.search(file.text(test)):
            return When.IF_POSSIBLE
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            checks = (s.test for s in node.body if isinstance(s, ast.If) and isinstance(s.body[-1], _LEAVES))
            asks_first = any(_ASKS_THE_ENVIRONMENT.search(file.text(test)) for test in checks)
            return When.IF_POSSIBLE if asks_first else When.LATER
    return outside


_LEAVES = ast.Return | ast.Raise


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and isinstance(node.test, ast.Compare) and dotted(node.test.left) == "__name__"


def top_level_code(file: Source) -> list[ast.AST]:
    """The file without docstrings and the bodies of functions. A constant stands for the name of each definition."""
    parts: list[ast.AST] = []

    def gather(body: list[ast.stmt]) -> None:
        for node in body:
            if isinstance(node, Function):
                parts.extend([ast.Constant(node.name), node.args, *node.decorator_list, *filter(None, [node.returns])])
            elif isinstance(node, ast.ClassDef):
                parts.extend([ast.Constant(node.name), *node.bases, *node.keywords, *node.decorator_list])
                gather(node.body)
            elif not (is_inert(node) or _is_main_guard(node)):
                parts.append(node)

    gather(file.module.body)
    return parts


def acts_on_import(file: Source) -> bool:
    """Whether the top level reads arguments or input, or runs a main loop: the file is a script."""
    top = (node for node in file.module.body if not (isinstance(node, Function | ast.ClassDef) or _is_main_guard(node)))
    for node in (part for statement in top for part in ast.walk(statement)):
        if isinstance(node, ast.While) or (isinstance(node, ast.Call | ast.Subscript) and _ACTS.search(dotted(node))):
            return True
    return False


_ACTS = re.compile(
    r"^(input|main|sys\.argv|sys\.stdin.*|st\.\w+)$|\.(parse_args|run|mainloop|run_forever|serve_forever)$"
)
