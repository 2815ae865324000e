"""Reads routes, commands, required variables and the public API from one side's changed source, without running it."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator

from gatekeeper.project import variables
from gatekeeper.project.model import Project
from gatekeeper.report.parts import Effect
from gatekeeper.rungs.smoke.django_project import MANAGEMENT_COMMAND
from gatekeeper.syntax.source import Definition, Function, Source, bound_by, last_name

_METHODS = frozenset({"get", "post", "put", "patch", "delete", "websocket"})
_TAKES_A_PATH = frozenset({"route", "api_route", "add_url_rule", "add_api_route", "Route"})
_IN_DJANGOS_URLS = frozenset({"path", "re_path", "register"})
_WIRES = frozenset(
    {"include_router", "register_blueprint", "APIRouter", "Blueprint", "mount", "add_command", "add_typer"}
    | {"Option", "Argument"}
)


def routes(side: Project, paths: list[str]) -> dict[str, None]:
    """Return each route as it is written, without the prefix of its router."""
    found = []
    for file, call in _calls(side, paths, r"route|Route|urlpatterns|url_rule|@\w+\.(get|post|put|patch|delete|webs)"):
        name, path = last_name(call), _first_string(call)
        is_a_decorator = call in getattr(file.parents[call], "decorator_list", ())
        if path is None:
            continue
        if name in _METHODS and is_a_decorator and path[:1] in ("", "/"):
            found.append(f"{name.upper()} {path or '/'}")
        elif name in _TAKES_A_PATH and path[:1] == "/":
            listed = (each.value for each in call.keywords if each.arg == "methods")
            methods = [each.value for value in listed for each in ast.walk(value) if isinstance(each, ast.Constant)]
            found += (f"{method!s} {path}" for method in methods or ["GET"])
        elif name in _IN_DJANGOS_URLS and "urlpatterns" in file.variables:
            found.append("/" + path.lstrip("^").rstrip("$"))
    return dict.fromkeys(found)


def commands(side: Project, paths: list[str]) -> dict[str, None]:
    """Return the programs, subcommands and options. An option of click's comes after its command's name."""
    found = [f"manage.py {_stem(path)}" for path in paths if MANAGEMENT_COMMAND.search(path) and path in side.tree]
    found += (entry.name for entry in side.entry_points if entry.path in paths)
    for file, call in _calls(side, paths, r"add_argument|add_parser|\.(command|option)\("):
        name, owner = last_name(call), file.parents[call]
        words = [each.value for each in call.args if isinstance(each, ast.Constant) and isinstance(each.value, str)]
        option = max((word for word in words if word.startswith("-")), key=len, default="")
        if isinstance(owner, Function) and call in owner.decorator_list and name in ("command", "option"):
            found.append(f"{_command_name(owner)} {option}".strip())
        elif (name == "add_argument" and option) or (name == "add_parser" and words):
            found.append(option or words[0])
    return dict.fromkeys(found)


def wiring(side: Project, paths: list[str]) -> list[str]:
    """Return what can change the routes or the commands in a way that only the running application shows."""
    calls = [call for _, call in _calls(side, paths, "|".join(_WIRES) + r"|\.command\(")]
    files = filter(None, map(side.file, side.mentioning(r"\.command\(", _sources(side, paths))))
    signatures = [
        node.args for file in files for node in file.statements if isinstance(node, Function) and node.decorator_list
    ]
    return sorted(map(ast.dump, [*(call for call in calls if last_name(call) in _WIRES), *signatures]))


def required_variables(side: Project, paths: list[str]) -> dict[str, None]:
    """Return the environment variables that the code reads with no default."""
    return dict.fromkeys(variables.required_in(side, paths))


def is_news(variable: Effect, base: Project, head: Project) -> bool:
    """False if a file that did not change requires the variable too."""
    other_side = base if variable.how == "added" else head
    return variable.name not in required_variables(other_side, other_side.mentioning(re.escape(variable.name)))


def public_api(side: Project, paths: list[str]) -> dict[str, object]:
    """For a library, return each public function, class and method with its parameters."""
    found: dict[str, object] = {}
    for path in _sources(side, paths) if side.is_library else ():
        module, file = side.module_of(path), side.file(path)
        is_public = side.is_product(path) and "._" not in module and "/migrations/" not in path
        if file and is_public and side.layout.is_in_package(path) and not side.is_only_run(path):
            found |= _public_names(file.module.body, module)
            if path.endswith("__init__.py"):
                found |= dict.fromkeys(f"{module}.{name}" for name in _offered_names(file, module))
    return found


def _offered_names(file: Source, package: str) -> Iterator[str]:
    """Yield the names that a package imports from its own modules."""
    for node in file.module.body:
        if isinstance(node, ast.ImportFrom) and (node.level or (node.module or "").startswith(package)):
            yield from (name for name in sorted(bound_by(node)) if not name.startswith("_"))


def _public_names(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, object]]:
    for node in body:
        if isinstance(node, Definition) and (not node.name.startswith("_") or node.name == "__init__"):
            name = f"{prefix}.{node.name}"
            if isinstance(node, ast.ClassDef):
                yield name, None
                yield from _public_names(node.body, name)
            else:
                parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
                yield (
                    name,
                    (parameters, [ast.dump(each) for each in (*node.args.defaults, *node.args.kw_defaults) if each]),
                )


def _sources(side: Project, paths: list[str]) -> list[str]:
    return [path for path in paths if path in side.tree and side.layout.is_source(path)]


def _calls(side: Project, paths: list[str], pattern: str) -> Iterator[tuple[Source, ast.Call]]:
    """Yield the calls in those of the files whose text matches, in the order in which they are written."""
    for file in filter(None, map(side.file, side.mentioning(pattern, _sources(side, paths)))):
        calls = (node for node in file.parents if isinstance(node, ast.Call))
        yield from ((file, call) for call in sorted(calls, key=lambda call: call.lineno))


def _first_string(call: ast.Call) -> str | None:
    match call.args:
        case [ast.Constant(value=str(text)), *_]:
            return text
    return None


def _command_name(function: Function) -> str:
    calls = (each for each in function.decorator_list if isinstance(each, ast.Call) and last_name(each) == "command")
    return next(filter(None, map(_first_string, calls)), function.name.replace("_", "-"))


def _stem(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")
