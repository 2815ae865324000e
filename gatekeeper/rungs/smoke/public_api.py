"""Lists the public names that a package loses, and the signatures that would break its callers. griffe decides."""

from __future__ import annotations

import ast
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject
from gatekeeper.syntax.source import Function, bound_by

_MOST_LISTED = 3  # in a message; the finding's detail has them all
# The kinds of breakage that we report, by griffe's names.
_WORDS = {
    "OBJECT_REMOVED": "{name} is removed",
    "OBJECT_CHANGED_KIND": "{name} is another kind of object",
    "PARAMETER_REMOVED": "{name} no longer takes `{parameter}`",
    "PARAMETER_MOVED": "{name} takes `{parameter}` at another position",
    "PARAMETER_CHANGED_KIND": "{name} takes `{parameter}` in another way",
    "PARAMETER_CHANGED_REQUIRED": "{name} now requires `{parameter}`",
    "PARAMETER_ADDED_REQUIRED": "{name} now requires `{parameter}`",
}


def check(subject: Subject) -> list[Finding] | None:
    modules = modules_in_doubt(subject)
    if not modules:
        return None
    folder = subject.workspace.scratch / f"api-{os.urandom(4).hex()}"
    return subject.unless_known_clean("public API", lambda: findings(subject, modules, folder))


def modules_in_doubt(change: ProjectChange) -> list[str]:
    """A library's modules that may have lost something. This is far quicker than griffe."""
    base, head = change.base, change.head
    paths = [path for path in change.changed_top_levels if _interface(base, path) - _interface(head, path)]
    public = [path for path in paths if base.is_library and base.is_product(path) and "/migrations/" not in path]
    return [base.module_of(path) for path in public]


def _interface(side: Project, path: str) -> set[str]:
    """Return one string for each public name and signature in the file, to compare with the other side's."""
    file = side.file(path)
    return set(_public_parts(file.module.body, "", imports_count=path.endswith("__init__.py"))) if file else set()


def _public_parts(body: Iterable[ast.stmt], prefix: str, imports_count: bool) -> Iterator[str]:
    for node in body:
        if isinstance(node, Function):
            if not node.name.startswith("_") or node.name.endswith("__"):
                yield f"{prefix}{node.name}{_signature(node.args)}"
        elif isinstance(node, ast.ClassDef):
            yield prefix + node.name
            yield from _public_parts(node.body, f"{prefix}{node.name}.", imports_count)
        elif isinstance(node, ast.If | ast.Try):
            handlers = (each for handler in getattr(node, "handlers", ()) for each in handler.body)
            yield from _public_parts([*node.body, *handlers, *node.orelse], prefix, imports_count)
        elif "__all__" in bound_by(node):
            yield from (f"__all__ {part.value!r}" for part in ast.walk(node) if isinstance(part, ast.Constant))
        elif imports_count or not isinstance(node, ast.Import | ast.ImportFrom):
            yield from (prefix + name for name in bound_by(node) if not name.startswith("_"))


def _signature(parameters: ast.arguments) -> object:
    """The names and kinds of the parameters, and which have a default. Annotations and values do not count."""
    kinds = (parameters.posonlyargs, parameters.args, parameters.kwonlyargs, [parameters.vararg, parameters.kwarg])
    names = [[each.arg if each else None for each in kind] for kind in kinds]
    return names, len(parameters.defaults), [default is None for default in parameters.kw_defaults]


def findings(change: ProjectChange, modules: list[str], folder: Path) -> Iterator[Finding]:
    """Yield a finding for each module that breaks its callers. The files for griffe are written into `folder`."""
    by_module: dict[str, list[str]] = {}
    for package in sorted({module.partition(".")[0] for module in modules}):
        for module, text in _breakages(change, package, modules, folder):
            by_module.setdefault(module, []).append(text)
    for module, texts in by_module.items():
        yield _finding(change.head.modules.get(module), list(dict.fromkeys(texts)))


def _breakages(change: ProjectChange, package: str, modules: list[str], folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each breakage in one top-level package, as the module that it is in and a description."""
    import griffe

    logging.getLogger("griffe").disabled = True
    try:
        old = _load(change.base, package, modules, folder / "old")
        new = _load(change.head, package, modules, folder / "new")
        breakages = list(griffe.find_breaking_changes(old, new)) if new else []
    except (griffe.GriffeError, RecursionError) as error:
        raise CannotCheck(f"griffe could not read {package}: {error}") from None
    if not new:
        yield package, f"{package} is removed"
    for breakage in breakages:
        if breakage.kind.name not in _WORDS:
            continue
        name = breakage.obj.path
        holders = [module for module in modules if f"{name}.".startswith(f"{module}.")]
        if holders and _is_meant_for_callers(breakage.obj):
            parameter = getattr(breakage.old_value or breakage.new_value, "name", "")
            yield max(holders, key=len), _WORDS[breakage.kind.name].format(name=name, parameter=parameter)


def _finding(path: str | None, breakages: list[str]) -> Finding:
    message = "; ".join(breakages[:_MOST_LISTED])
    more = len(breakages) - _MOST_LISTED
    if more <= 0:
        return finding("smoke/breaking-change", message, path)
    return finding("smoke/breaking-change", f"{message}; and {more} more", path, detail="\n".join(breakages))


def _is_meant_for_callers(member: Any) -> bool:
    """Whether callers are likely to use the member. A module's lower-case variable, such as its logger, is not."""
    if member.is_alias or not member.is_attribute:
        return True
    return bool(member.parent.is_class or member.name[:1].isupper() or member.name in (member.parent.exports or ()))


def _load(side: Project, top: str, modules: list[str], folder: Path) -> Any:
    """Have griffe load the package `top`, or return None if this side lacks it.

    Only `modules`, their packages and what they import are loaded: the rest cannot have changed their interface.
    """
    import griffe

    paths = {path for module in modules for path in side.loaded_by(module)}
    paths |= {other for path in paths for each in side.imports(path) for other in side.loaded_by(each.full_name)}
    inside = [module for module in side.modules if side.modules[module] in paths and module.partition(".")[0] == top]
    side.tree.load(paths)
    for module in inside:
        path = side.modules[module]
        copy = folder / (module.replace(".", "/") + ("/__init__.py" if path.endswith("__init__.py") else ".py"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        file = side.file(path)
        copy.write_bytes(b"".join(file.lines) if file else b"")  # those lines are in UTF-8, which griffe expects
    if not inside:
        return None
    return griffe.load(
        top,
        search_paths=[folder],
        allow_inspection=False,
        try_relative_path=False,
        resolve_aliases=True,
        resolve_external=False,
    )


def plant(project: Project) -> Tree | None:
    """Return the project with its first public module emptied."""
    public = (path for name, path in sorted(project.modules.items()) if "._" not in name and project.is_product(path))
    defining = project.mentioning(r"(?m)^(def|class) [A-Za-z]|^__all__", public) if project.is_library else []
    return project.tree.overlay({defining[0]: b""}) if defining else None
