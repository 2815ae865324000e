"""Finds what is wrong with a Django template, without rendering it.

`Problem` in rungs/smoke/templates.py describes the fields.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.template import Node, TemplateDoesNotExist, TemplateSyntaxError, engines
from django.urls import get_resolver

Problem = dict[str, Any]


def problems_in(paths: list[str]) -> dict[str, list[Problem]]:
    """Return the problems of each of these files that an engine of Django's own language can load."""
    routes = set(_route_names(get_resolver())) if getattr(settings, "ROOT_URLCONF", None) else None
    found = {}
    for engine in (backend.engine for backend in engines.all() if hasattr(backend, "engine")):
        engine.debug = True  # then an error has its line
        folders = [os.path.abspath(folder) + os.sep for folder in _folders(engine.template_loaders)]
        for path in paths:
            file = os.path.abspath(path)
            if name := next((file[len(folder) :] for folder in folders if file.startswith(folder)), ""):
                found[path] = list(_problems(engine, name, routes))
    return found


def _folders(loaders: list[Any]) -> Iterator[str]:
    for loader in loaders:
        yield from _folders(getattr(loader, "loaders", []))
        yield from loader.get_dirs() if hasattr(loader, "get_dirs") else ()


def _route_names(resolver: Any, prefix: str = "") -> Iterator[str]:
    """Yield each name under the namespace of its instance, and under that of its application."""
    for pattern in resolver.url_patterns:
        if hasattr(pattern, "url_patterns"):
            for namespace in {pattern.namespace, pattern.app_name}:
                yield from _route_names(pattern, f"{prefix}{namespace}:" if namespace else prefix)
        elif pattern.name:
            yield prefix + pattern.name


def _problems(engine: Any, name: str, routes: set[str] | None) -> Iterator[Problem]:
    try:
        template = engine.get_template(name)
    except TemplateSyntaxError as error:
        yield {"text": str(error).partition(" Must be one of")[0], "line": error.template_debug["line"]}
        return
    except (TemplateDoesNotExist, UnicodeError):
        return
    for node in template.nodelist.get_nodes_by_type(Node):
        kind = type(node).__name__
        if kind == "URLNode" and routes is not None and not node.asvar:  # with `as`, a missing route is no error
            route = _literal(node.view_name)
            if route and route not in routes:
                last = route.rpartition(":")[2]
                is_elsewhere = any(each.rpartition(":")[2] == last for each in routes)
                problem = {"text": f"there is no route {route}", "route": "" if is_elsewhere else last}
                yield {**problem, "line": node.token.lineno}
        elif kind in ("ExtendsNode", "IncludeNode"):
            other = _literal(node.parent_name if kind == "ExtendsNode" else node.template)
            if other and not other.startswith((".", "django/")) and not _exists(engine, other):
                yield {"text": f"there is no template {other}", "line": node.token.lineno}


def _literal(expression: Any) -> str:
    """Return the string that a tag's argument is, or "" if it is a variable or has a filter."""
    return str(expression.var) if isinstance(expression.var, str) and not expression.filters else ""


def _exists(engine: Any, name: str) -> bool:
    try:
        engine.get_template(name)
    except TemplateDoesNotExist:
        return False
    except (TemplateSyntaxError, UnicodeError):
        pass  # it is reported in its own right
    return True
