"""Finds what a file imports and when, and which of its code runs when it is imported."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from gatekeeper.syntax.source import Function, Source, dotted, is_inert

_CATCHES_IMPORT_ERROR = re.compile(r"\b(ImportError|ModuleNotFoundError|Exception|BaseException)\b")
# In a condition: it asks which platform, Python or library this is, or whether this is a real run at all.
_ASKS_THE_ENVIRONMENT = re.compile(
    r"TYPE_CHECKING|MYPY|^False$|sys\.(platform|version|modules)|os\.name|platform|find_spec|DEBUG|TESTING"
    r"|(?i:(\b|_)(has|have)_|_(available|installed)|is_(win|mac|linux|darwin|posix)|windows|\bpy_?\d)"
)
# The dotted name of a call or a subscript that only a script has at its top level. `st` is Streamlit.
_ACTS_AS_A_SCRIPT = re.compile(
    r"^(input|main|sys\.argv|sys\.stdin.*|st\.\w+)$|\.(parse_args|run|mainloop|run_forever|serve_forever)$"
)
_IMPORT_FUNCTIONS = ("import_module", "__import__")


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
    return list(_imports(file, file.module.body, package, When.AT_IMPORT))


def imported_names(file: Source) -> Iterator[tuple[str, str]]:
    """Yield each imported name with its origin: ("env", "os.environ") for `from os import environ as env`.

    The origin of a relative import has no leading dots.
    """
    for statement in file.statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = statement.module if isinstance(statement, ast.ImportFrom) else None
            for alias in statement.names:
                yield alias.asname or alias.name, f"{module}.{alias.name}" if module else alias.name


def absolute_module(statement: ast.ImportFrom, package: str) -> str | None:
    """The module that a `from` import in `package` takes its names from. None if it climbs out of the top package."""
    if statement.level == 0:
        return statement.module
    parts = package.split(".") if package else []
    if statement.level > len(parts):
        return None
    start = ".".join(parts[: len(parts) - statement.level + 1])
    return f"{start}.{statement.module}" if statement.module else start


def _imports(file: Source, body: list[ast.stmt], package: str, when: When) -> Iterator[Import]:
    for node in body:
        match node:
            case ast.Import(names=names):
                yield from (Import(alias.name, "", node.lineno, when) for alias in names)
            case ast.ImportFrom(names=names) if module := absolute_module(node, package):
                yield from (Import(module, alias.name.strip("*"), node.lineno, when) for alias in names)
            case ast.Assign(value=call) | ast.Return(value=call) | ast.Expr(value=call) if name := _imported_by(call):
                yield Import(name, "", node.lineno, when)
            case _:
                for block in _blocks_of(node):
                    yield from _imports(file, block, package, _when_inside(file, node, when))


def _blocks_of(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    for part in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        for field in ("body", "orelse", "finalbody"):
            if block := getattr(part, field, None):
                yield block


def _imported_by(node: ast.expr | None) -> str:
    """The module that a call such as `import_module("yaml").load(text)` imports."""
    match node:
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if dotted(node.func).endswith(_IMPORT_FUNCTIONS):
            return "" if name.startswith(".") else name
        case ast.Call(func=inner) | ast.Attribute(value=inner):
            return _imported_by(inner)
    return ""


def _when_inside(file: Source, node: ast.stmt, outside: When) -> When:
    """When an import in a block of `node` happens. `outside` is when `node` itself runs."""
    if outside is When.IF_POSSIBLE:
        return outside
    match node:
        case ast.Try() if _allows_for_missing_module(file, node, outside):
            return When.IF_POSSIBLE
        case ast.With(items=[item, *_]) if _CATCHES_IMPORT_ERROR.search(file.text(item.context_expr)):
            return When.IF_POSSIBLE
        case ast.If() if _is_main_guard(node):
            return When.LATER
        case ast.If(test=test) if outside is When.AT_IMPORT or _ASKS_THE_ENVIRONMENT.search(file.text(test)):
            return When.IF_POSSIBLE
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return When.IF_POSSIBLE if _leaves_in_other_environments(file, node) else When.LATER
    return outside


def _allows_for_missing_module(file: Source, node: ast.Try, outside: When) -> bool:
    caught = " ".join(file.text(handler.type) if handler.type else "Exception" for handler in node.handlers)
    if not _CATCHES_IMPORT_ERROR.search(caught):
        return False
    if "Import" in caught or "Module" in caught or outside is When.AT_IMPORT:
        return True
    # A function that catches everything round its real work is not allowing for a missing module.
    work = [statement for statement in node.body if not isinstance(statement, ast.Import | ast.ImportFrom)]
    does_real_work = len(work) > 1 or any(hasattr(statement, "body") for statement in work)
    return not does_real_work


def _leaves_in_other_environments(file: Source, function: Function) -> bool:
    """Whether it has a check such as `if sys.platform != "win32": return`."""
    branches = (statement for statement in function.body if isinstance(statement, ast.If))
    leaving = (branch for branch in branches if isinstance(branch.body[-1], ast.Return | ast.Raise))
    return any(_ASKS_THE_ENVIRONMENT.search(file.text(branch.test)) for branch in leaving)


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
        if isinstance(node, ast.While):
            return True
        if isinstance(node, ast.Call | ast.Subscript) and _ACTS_AS_A_SCRIPT.search(dotted(node)):
            return True
    return False
