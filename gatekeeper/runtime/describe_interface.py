"""List an application's routes and commands: describe_interface.py ANSWER_FILE, with the request on standard input.

The answer has the lists `route` and `command`. If the project does not load, there is no answer.
"""

from __future__ import annotations

import importlib
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from gatekeeper_runtime import django_setup, scripts  # type: ignore[import-not-found]
from gatekeeper_runtime.applications import is_a, things_in  # type: ignore[import-not-found]

NAMED_GROUP = re.compile(r"\(\?P<(\w+)>[^()]*\)")
FORMAT_SUFFIX = re.compile(r"\.<format>|<drf_format_suffix:")  # Django REST framework adds one such twin to each route
IMPLIED_METHODS = {"HEAD", "OPTIONS"}


def with_methods(path: str, methods: Any) -> list[str]:
    return [f"{method} {path}" for method in sorted(set(methods or ()) - IMPLIED_METHODS)] or [path]


def routes_of(app: Any) -> Iterator[str]:
    if is_a(app, "flask", "Flask"):
        for rule in app.url_map.iter_rules():
            yield from with_methods(rule.rule, rule.methods) if rule.endpoint != "static" else ()
    elif is_a(app, "fastapi", "FastAPI"):
        for path, operations in app.openapi().get("paths", {}).items():
            yield from with_methods(path, map(str.upper, operations))
    elif is_a(app, "starlette.applications", "Starlette"):
        for route in app.routes:
            yield from with_methods(getattr(route, "path", ""), getattr(route, "methods", ()))


def django_routes(patterns: Any, prefix: str = "/") -> Iterator[str]:
    for each in patterns:
        path = prefix + NAMED_GROUP.sub(r"<\1>", str(each.pattern).lstrip("^").rstrip("$"))
        if hasattr(each, "url_patterns"):
            yield from django_routes(each.url_patterns, path)
        elif not FORMAT_SUFFIX.search(path):
            yield path


def commands_of(command: Any, words: list[str]) -> Iterator[str]:
    """Yield the command, each of its options, and the same for its subcommands. The program's own name is left out."""
    if words:
        yield " ".join(words)
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield " ".join([*words, max(parameter.opts, key=len)])
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands_of(inner, [*words, name])


def main(request: dict[str, Any]) -> dict[str, list[str]]:
    routes: list[str] = []
    if request["django"]:
        django_setup.set_up(request["django"])
        if getattr(sys.modules["django.conf"].settings, "ROOT_URLCONF", None):
            routes += django_routes(importlib.import_module("django.urls").get_resolver().url_patterns)
    things = [thing for module in request["modules"] for thing in things_in(module)]
    commands = [thing for thing in things if is_a(thing, "click", "Command")]
    typers = [thing for thing in things if is_a(thing, "typer", "Typer")]
    inner_typers = [group.typer_instance for each in typers for group in each.registered_groups]
    commands += [sys.modules["typer.main"].get_command(each) for each in typers if each not in inner_typers]
    inner = [each for command in commands for each in getattr(command, "commands", {}).values()]
    return {
        "route": routes + [route for thing in things for route in routes_of(thing)],
        "command": [text for command in commands if command not in inner for text in commands_of(command, [])],
    }


del sys.path[0]
answer_file = sys.argv.pop()
scripts.answer_and_exit(answer_file, main(json.load(sys.stdin)))
