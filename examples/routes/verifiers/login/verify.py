"""Every route has `@login_required` or `@public` below its route decorator, where Flask will call it."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

ROUTES = {"route", "get", "post", "put", "patch", "delete"}
GUARDS = {"login_required", "public"}


def name_of(decorator: ast.expr) -> str:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    return ast.unparse(called).rpartition(".")[2]


def open_routes(source: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            names = [name_of(each) for each in node.decorator_list]
            routes = [at for at, name in enumerate(names) if name in ROUTES]
            if routes and GUARDS.isdisjoint(names[routes[-1] :]):
                yield f"line {node.lineno}: {node.name} needs @login_required below its route"


if __name__ == "__main__":
    if found := list(open_routes(Path(sys.argv[1]).read_text(encoding="utf-8"))):
        sys.exit("\n".join(found))
