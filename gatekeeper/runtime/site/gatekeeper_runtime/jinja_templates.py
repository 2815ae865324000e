"""Finds what is wrong with a Jinja template, without rendering it.

`Problem` in rungs/smoke/templates.py describes the fields.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import jinja2
from jinja2 import nodes

Problem = dict[str, Any]
_BUNDLED_EXTENSIONS = [f"jinja2.ext.{name}" for name in ("i18n", "do", "loopcontrols", "debug")]
_TAG_OF_AN_EXTENSION = re.compile(r"unknown tag '(?!end|el)")


def names_in(environment: Any, paths: list[str]) -> dict[str, str]:
    """Return the name by which the environment loads each of these files, if it does."""
    wanted = {os.path.abspath(path): path for path in paths}
    found = {}
    with contextlib.suppress(TypeError, AssertionError):  # it has no loader, or one that cannot list its templates
        for name in environment.list_templates(filter_func=lambda name: any(p.endswith(name) for p in paths)):
            with contextlib.suppress(jinja2.TemplateNotFound, UnicodeError, RuntimeError):
                file = os.path.abspath(environment.loader.get_source(environment, name)[1] or "")
                if file in wanted:
                    found[wanted[file]] = name
    return found


def problems(environment: Any, name: str, apps: list[Any]) -> list[Problem]:
    """`apps` are the web applications whose routes it may name."""
    try:
        tree = environment.parse(environment.loader.get_source(environment, name)[0], name)
        found = [*_unknown_filters(environment, tree), *_missing_templates(environment, tree, name)]
        if not found:
            environment.compile(tree, name)
    except jinja2.TemplateSyntaxError as error:
        return [{"text": error.message, "line": error.lineno}]
    return [*found, *_missing_routes(tree, apps)]


def syntax_problems(path: str) -> list[Problem]:
    """For a template whose environment is made only when it is needed, and so is not known."""
    with open(path, encoding="utf-8", errors="replace") as file:
        source = file.read()
    try:
        jinja2.Environment(extensions=_BUNDLED_EXTENSIONS).parse(source)
    except jinja2.TemplateSyntaxError as error:
        if not _TAG_OF_AN_EXTENSION.search(str(error)):
            return [{"text": error.message, "line": error.lineno}]
    return []


def _unknown_filters(environment: Any, tree: Any) -> Iterator[Problem]:
    for kind, known, word in ((nodes.Filter, environment.filters, "filter"), (nodes.Test, environment.tests, "test")):
        for node in tree.find_all(kind):
            if node.name not in known:
                yield {"text": f"there is no {word} named {node.name}", "line": node.lineno, "filter": node.name}


def _missing_templates(environment: Any, tree: Any, own_name: str) -> Iterator[Problem]:
    for node in tree.find_all((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
        name = getattr(node.template, "value", None)
        is_needed = isinstance(name, str) and not getattr(node, "ignore_missing", False)
        if is_needed and not can_load(environment, environment.join_path(name, own_name)):
            yield {"text": f"there is no template {name}", "line": node.lineno}


def can_load(environment: Any, name: str) -> bool:
    try:
        environment.loader.get_source(environment, name)
    except jinja2.TemplateNotFound:
        return False
    return True


def _missing_routes(tree: Any, apps: list[Any]) -> Iterator[Problem]:
    for call in tree.find_all(nodes.Call) if apps else ():
        is_url_for = "url_for" in (getattr(call.node, "name", None), getattr(call.node, "attr", None))
        name = getattr(call.args[0], "value", None) if is_url_for and call.args else None
        if isinstance(name, str) and not any(_has_route(app, name, call) for app in apps):
            last = re.split(r"[.:]", name)[-1]
            is_named = any(name in getattr(app, "view_functions", ()) for app in apps)
            is_elsewhere = any(_has_route(app, f".{last}", call) for app in apps if hasattr(app, "view_functions"))
            text = f"there is no route {name}" + (" with these arguments" if is_named else "")
            yield {"text": text, "line": call.lineno, "route": "" if is_elsewhere or is_named else last}


def _has_route(app: Any, name: str, call: Any) -> bool:
    if hasattr(app, "view_functions"):  # Flask, where ".list" is a route of the blueprint that renders the template
        rules = [
            rule
            for rule in app.url_map.iter_rules()
            if rule.endpoint == name or (name.startswith(".") and f".{rule.endpoint}".endswith(name))
        ]
        gets_more = call.dyn_kwargs is not None or any(app.url_default_functions.values())
        given = {keyword.key for keyword in call.kwargs}
        fits = any(gets_more or rule.arguments <= given.union(rule.defaults or ()) for rule in rules)
        return fits or bool(app.url_build_error_handlers)
    try:
        app.url_path_for(name, **{keyword.key: "1" for keyword in call.kwargs})
    except Exception as error:  # any other is about the made-up value
        return type(error).__name__ != "NoMatchFound" or call.dyn_kwargs is not None
    return True
