"""Compile templates in the project's own engines: compile_templates.py ANSWER_FILE, with the request on standard input.

`Answer` in rungs/smoke/templates.py describes the answer.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
from typing import Any

from gatekeeper_runtime import applications, django_setup, scripts  # type: ignore[import-not-found]


def jinja_problems(paths: list[str]) -> dict[str, list[dict[str, Any]]]:
    from gatekeeper_runtime import jinja_templates

    everything = gc.get_objects()  # an environment is often held by another object, and has no name of its own
    apps = [each for each in everything if applications.is_a(each, "flask", "Flask")]
    owners = {app.jinja_env: [app] for app in apps}
    asgi_apps = [each for each in everything if applications.is_a(each, "starlette.applications", "Starlette")]
    for each in everything:
        if applications.is_a(each, "jinja2", "Environment"):
            owners.setdefault(each, asgi_apps)
    found: dict[str, list[dict[str, Any]]] = {}
    for environment, its_apps in owners.items():
        for path, name in jinja_templates.names_in(environment, paths).items():
            problems = jinja_templates.problems(environment, name, its_apps)
            found[path] = min(found.get(path, problems), problems, key=len)  # it need work in only one of them
    return found


def main(request: dict[str, Any]) -> dict[str, Any]:
    found, error, kept_alive = {}, "", []
    if request["django"]:
        from gatekeeper_runtime import django_templates

        django_setup.set_up(request["django"])
        found.update(django_templates.problems_in(request["paths"]))
    for module in request["modules"]:
        try:
            kept_alive.append(applications.things_in(module))
        except (Exception, SystemExit) as raised:
            error = f"{module} does not load: {type(raised).__name__}: {raised}"
    others = [path for path in request["paths"] if path not in found]
    if "jinja2" in sys.modules and not error:  # a module that did not load may have had routes or filters
        found.update(jinja_problems(others))
    with contextlib.suppress(ImportError):
        from gatekeeper_runtime import jinja_templates

        unclaimed = (path for path in request["surely_jinja"] if path not in found and os.path.exists(path))
        found.update({path: jinja_templates.syntax_problems(path) for path in unclaimed})
    return {"problems": [{**problem, "path": path} for path in found for problem in found[path]], "error": error}


del sys.path[0]
answer_file = sys.argv.pop()
scripts.answer_and_exit(answer_file, main(json.load(sys.stdin)))
