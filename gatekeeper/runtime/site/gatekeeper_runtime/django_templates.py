"""Finds what is wrong with a Django template, without rendering it.

`Problem` in rungs/smoke/templates.py describes the fields.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, Optional

from django.conf import settings
from django.template import Node, TemplateDoesNotExist, TemplateSyntaxError, engines, loader
from django.urls import get_resolver

Problem = dict[str, Any]
Parameters = Optional[frozenset[str]]  # None for a regular expression, whose groups may be optional


def problems_in(paths: list[str]) -> dict[str, list[Problem]]:
    """Return the problems of each of these files that an engine of Django's own language can load."""
    routes = list(_routes(get_resolver())) if getattr(settings, "ROOT_URLCONF", None) else None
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
    for each in loaders:
        yield from _folders(getattr(each, "loaders", []))
        yield from each.get_dirs() if hasattr(each, "get_dirs") else ()


def _routes(resolver: Any, prefix: str = "", outer: Parameters = frozenset()) -> Iterator[tuple[str, Parameters]]:
    """Yield each route's name and parameters, under the namespace of its instance and that of its application."""
    for entry in resolver.url_patterns:
        names = frozenset(getattr(entry.pattern, "converters", ()))
        is_plain = entry.pattern.regex.groups == len(names) and not getattr(entry, "default_args", None)
        parameters = outer | names if outer is not None and is_plain else None
        if hasattr(entry, "url_patterns"):
            for namespace in {entry.namespace, entry.app_name}:
                yield from _routes(entry, f"{prefix}{namespace}:" if namespace else prefix, parameters)
        elif entry.name:
            yield prefix + entry.name, parameters


def _problem_of_url(node: Any, routes: list[tuple[str, Parameters]]) -> Problem | None:
    route = _literal(node.view_name)
    choices = [parameters for name, parameters in routes if name == route]
    if not route or None in choices:
        return None
    if not choices:
        last = route.rpartition(":")[2]
        is_elsewhere = any(name.rpartition(":")[2] == last for name, _ in routes)
        return {"text": f"there is no route {route}", "route": "" if is_elsewhere else last}
    given = [each for each in choices if each is not None and len(each) == len(node.args or node.kwargs)]
    fits = any(node.args or each.issubset(node.kwargs) for each in given)
    return (
        None
        if fits
        else {"text": f"the route {route} takes other arguments: {', '.join(sorted(choices[0] or ['none']))}"}
    )


def can_load(name: str) -> bool:
    """Whether any engine has the template. The templates of forms come from a renderer of their own."""
    try:
        loader.get_template(name)
    except TemplateDoesNotExist:
        return name.startswith("django/")
    except Exception:
        pass  # it is there, and is reported in its own right
    return True


def _problems(engine: Any, name: str, routes: list[tuple[str, Parameters]] | None) -> Iterator[Problem]:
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
            if problem := _problem_of_url(node, routes):
                yield {**problem, "line": node.token.lineno}
        elif kind in ("ExtendsNode", "IncludeNode"):
            other = _literal(node.parent_name if kind == "ExtendsNode" else node.template)
            if other and not other.startswith(".") and not can_load(other):
                yield {"text": f"there is no template {other}", "line": node.token.lineno}


def _literal(expression: Any) -> str:
    """Return the string that a tag's argument is, or "" if it is a variable or has a filter."""
    return str(expression.var) if isinstance(expression.var, str) and not expression.filters else ""
