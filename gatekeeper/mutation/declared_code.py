"""Finds the declarations that a library reads on a test's behalf: routes, views, schemas and models.

No line of them runs during the test, and the test may not name them.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.mutation.untraced import Place, UntracedCode, names_used
from gatekeeper.runtime.site.gatekeeper_runtime.events import Instantiated
from gatekeeper.syntax.source import Function, Source, names_in, own_parts
from gatekeeper.testing.collection import Test

_FIXED_START = re.compile(r"\^?/?([\w./-]*)")  # of a route's pattern: "users/" in "/users/{id}"
_MOST_FILES_WITH_ROUTES = 30  # to parse for one test


class Route(NamedTuple):
    file: Source
    statement: ast.stmt
    pattern: ast.Constant


@dataclass(frozen=True, eq=False)
class DeclaredCode:
    untraced: UntracedCode

    def routes(self, test: Test) -> list[Route]:
        """The calls outside functions that are given a part of a URL which the test spells, the best match first."""
        urls = [text.partition("?")[0] + "/" for text in test.literals if isinstance(text, str) and text[:1] == "/"]
        found = [route for file in self._files_quoting(urls) for route in _possible_routes(file)]
        matching = [route for route in found if _fixed(route) and any(f"/{_fixed(route)}/" in url for url in urls)]
        return sorted(matching, key=lambda route: (not _ends_one_of(route, urls), -len(_fixed(route))))

    def classes(
        self, test: Test, executed: list[Place], instantiated: Iterable[Instantiated], routes: Iterable[Route] = ()
    ) -> list[tuple[Source, ast.ClassDef]]:
        """The classes that a library used, although neither the test nor the code that it executed names them.

        Either the library made an object of one, or a decorated function has it in its header, as a request's schema.
        """
        code = self.untraced.code
        around = [file.function_around(statement) for file, statement in executed]
        functions = (node for node in (*around, *(route.statement for route in routes)) if isinstance(node, Function))
        in_headers = names_in(*(part for node in functions if node.decorator_list for part in _header(node)))
        defined = [(path, name) for name in sorted(in_headers) for path in self.untraced.files_defining({name})]
        named = names_used(test, executed)
        found: list[tuple[Source, ast.ClassDef]] = []
        for path, name in dict.fromkeys([*instantiated, *defined]):
            if name not in named and code.layout.is_source(path) and (file := code.file(path)):
                classes = (node for node in file.statements if isinstance(node, ast.ClassDef))
                found += [(file, node) for node in classes if node.name == name]
        return found

    def _files_quoting(self, urls: list[str]) -> list[Source]:
        """The source files in which a string starts with a word of these URLs. This spares parsing the others."""
        words = sorted({word for url in urls for word in re.findall(r"[a-zA-Z][\w.-]*", url)})
        if not words:
            return []
        quoted = re.compile(rf"""["']\^?/?({"|".join(map(re.escape, words))})["'/$]""")
        code = self.untraced.code
        paths = [path for path, text in self.untraced.source_texts() if quoted.search(text)]
        likeliest = sorted(paths, key=lambda path: not re.search(r"url|route|api|view|app\.|main", path))
        return list(filter(None, map(code.file, likeliest[:_MOST_FILES_WITH_ROUTES])))


def declarations_of(file: Source, node: ast.ClassDef) -> list[Place]:
    """The assignments in a class and in the classes nested there, and its header if that lists a mixin."""
    assignments = (part for part in ast.walk(node) if isinstance(part, ast.Assign | ast.AnnAssign))
    header = [node] if len(node.bases) > 1 else []
    return [(file, statement) for statement in (*header, *assignments) if not file.function_around(statement)]


def _header(function: Function) -> list[ast.AST]:
    parameters = (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)
    annotations = (function.returns, *(parameter.annotation for parameter in parameters))
    return [*function.decorator_list, *filter(None, annotations)]


def _possible_routes(file: Source) -> Iterator[Route]:
    """Each call outside functions whose first argument, or whose prefix, is a string."""
    for statement in file.statements:
        calls = () if file.function_around(statement) else own_parts(statement)
        for call in (part for part in calls if isinstance(part, ast.Call)):
            prefixes = (keyword.value for keyword in call.keywords if str(keyword.arg).endswith("prefix"))
            for each in (*call.args[:1], *prefixes):
                if isinstance(each, ast.Constant) and isinstance(each.value, str):
                    yield Route(file, statement, each)


def _fixed(route: Route) -> str:
    found = _FIXED_START.match(str(route.pattern.value))
    return found[1].strip("/") if found else ""


def _ends_one_of(route: Route, urls: list[str]) -> bool:
    """Whether the whole pattern matches the end of a URL, with any text for each `{id}` or `<int:id>`."""
    pieces = re.split(r"\{[^}]*\}|<[^>]*>", str(route.pattern.value).strip("^$/"))
    return any(re.search(f"/{'[^/]*'.join(map(re.escape, pieces))}/+$", url) for url in urls)
