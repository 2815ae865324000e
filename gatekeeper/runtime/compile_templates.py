"""Compile templates in the project's own engines: compile_templates.py ANSWER_FILE, with the request on standard input.

`Answer` in rungs/smoke/templates.py describes the answer.
"""

from __future__ import annotations

import functools
import gc
import importlib.util
import json
import sys
from collections.abc import Callable
from typing import Any

from gatekeeper_runtime import applications, django_setup, scripts  # type: ignore[import-not-found]


def jinja_environments() -> dict[Any, list[Any]]:
    """Return each environment that loads templates, with the applications whose routes those may name."""
    everything = gc.get_objects()  # an environment is often held by another object, and has no name of its own
    apps = [each for each in everything if applications.is_a(each, "flask", "Flask")]
    owners = {app.jinja_env: [app] for app in apps}
    asgi_apps = [each for each in everything if applications.is_a(each, "starlette.applications", "Starlette")]
    for each in everything:
        if applications.is_a(each, "jinja2", "Environment"):
            owners.setdefault(each, asgi_apps)
    return {environment: its_apps for environment, its_apps in owners.items() if environment.loader}


def jinja_problems(owners: dict[Any, list[Any]], paths: list[str]) -> dict[str, list[dict[str, Any]]]:
    from gatekeeper_runtime import jinja_templates

    found: dict[str, list[dict[str, Any]]] = {}
    for environment, its_apps in owners.items():
        for path, name in jinja_templates.names_in(environment, paths).items():
            problems = jinja_templates.problems(environment, name, its_apps)
            found[path] = min(found.get(path, problems), problems, key=len)  # it need work in only one of them
    return found


def main(request: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, list[dict[str, Any]]] = {}
    error, kept_alive = "", []
    loaders: list[Callable[[str], bool]] = []  # each says whether one engine has a template of that name
    if request["django"]:
        from gatekeeper_runtime import django_templates

        django_setup.set_up(request["django"])
        found.update(django_templates.problems_in(request["paths"]))
        loaders += [django_templates.can_load] if found else []
    for module in request["modules"]:
        try:
            kept_alive.append(applications.things_in(module))
        except (Exception, SystemExit) as raised:
            error = f"{module} does not load: {type(raised).__name__}: {raised}"
    if importlib.util.find_spec("jinja2"):
        from gatekeeper_runtime import jinja_templates

        owners = {} if error else jinja_environments()  # a module that did not load may have had routes or filters
        claimed = jinja_problems(owners, [path for path in request["paths"] if path not in found])
        found.update(claimed)
        unclaimed = [path for path in request["surely_jinja"] if path not in found]
        found.update({path: jinja_templates.syntax_problems(path) for path in unclaimed})
        loaders += [functools.partial(jinja_templates.can_load, each) for each in owners] if claimed else []
    for path, line, name in request["rendered"] if loaders and not error else ():
        if not any(can_load(name) for can_load in loaders):
            found.setdefault(path, []).append({"text": f"there is no template {name}", "line": line})
    return {"problems": [{**problem, "path": path} for path in found for problem in found[path]], "error": error}


del sys.path[0]
answer_file = sys.argv.pop()
scripts.answer_and_exit(answer_file, main(json.load(sys.stdin)))
