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
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject
from gatekeeper.syntax.source import Function, bound_by

_MOST_LISTED = 3
_WORDS = {
    "OBJECT_REMOVED": "{name} is removed",
    "OBJECT_CHANGED_KIND": "{name} is another kind of object",
    "PARAMETER_REMOVED": "{name} no longer takes `{parameter}`",
    "PARAMETER_MOVED": "{name} takes `{parameter}` at another position",
    "PARAMETER_CHANGED_KIND": "{name} takes `{parameter}` in another way",
    "PARAMETER_CHANGED_REQUIRED": "{name} now requires `{parameter}`",
    "PARAMETER_ADDED_REQUIRED": "{name} now requires `{parameter}`",
}


def _interface(side: Project, path: str) -> set[str]:
    """Enough of a file to tell, without griffe, that nothing was taken away."""

    def names(body: Iterable[ast.stmt], prefix: str) -> Iterator[str]:
        for node in body:
            if isinstance(node, Function):
                if not node.name.startswith("_") or node.name.endswith("__"):
                    kinds = (
                        node.args.posonlyargs,
                        node.args.args,
                        node.args.kwonlyargs,
                        [node.args.vararg, node.args.kwarg],
                    )
                    optional = len(node.args.defaults), [default is None for default in node.args.kw_defaults]
                    yield f"{prefix}{node.name}{[[each and each.arg for each in kind] for kind in kinds]}{optional}"
            elif isinstance(node, ast.ClassDef):
                yield from (prefix + node.name, *names(node.body, f"{prefix}{node.name}."))
            elif "__all__" in (bound := bound_by(node)):
                yield from (f"__all__ {part.value!r}" for part in ast.walk(node) if isinstance(part, ast.Constant))
            elif path.endswith("__init__.py") or not isinstance(node, ast.Import | ast.ImportFrom):
                yield from (prefix + name for name in bound if not name.startswith("_"))

    return set(names(file.module.body, "")) if (file := side.file(path)) else set()


def check(subject: Subject) -> list[Finding] | None:
    base, head = subject.base, subject.head
    paths = [path for path in subject.changed_top_levels if _interface(base, path) - _interface(head, path)]
    paths = [path for path in paths if base.is_library and base.is_product(path) and "/migrations/" not in path]
    if not paths:
        return None
    modules = [base.module_of(path) for path in paths]
    return subject.unless_known_clean("public API", lambda: _findings(subject, modules))


def _findings(subject: Subject, modules: list[str]) -> Iterator[Finding]:
    import griffe

    logging.getLogger("griffe").disabled = True
    folder = subject.workspace.scratch / f"api-{os.urandom(4).hex()}"
    by_module: dict[str, dict[str, None]] = {}
    for top in sorted({module.partition(".")[0] for module in modules}):
        try:
            old, new = (
                _load(side, top, modules, folder / name)
                for name, side in (("old", subject.base), ("new", subject.head))
            )
            breakages = list(griffe.find_breaking_changes(old, new)) if new else []
        except (griffe.GriffeError, RecursionError) as error:
            raise CannotCheck(f"griffe could not read {top}: {error}") from None
        if not new:
            by_module[top] = {f"{top} is removed": None}
        for breakage in (each for each in breakages if each.kind.name in _WORDS):
            name = breakage.obj.path
            module = next((m for m in sorted(modules, key=len, reverse=True) if f"{name}.".startswith(f"{m}.")), None)
            if module and (
                breakage.obj.is_alias or not breakage.obj.is_attribute or _is_constant_or_field(breakage.obj)
            ):
                parameter = getattr(breakage.old_value or breakage.new_value, "name", "")
                by_module.setdefault(module, {})[_WORDS[breakage.kind.name].format(name=name, parameter=parameter)] = (
                    None
                )
    for module, found in by_module.items():
        changes = list(found)
        more = len(changes) - _MOST_LISTED
        message = "; ".join(changes[:_MOST_LISTED]) + (f"; and {more} more" if more > 0 else "")
        yield finding(
            "smoke/breaking-change", message, subject.head.modules.get(module), detail="\n".join(changes) * (more > 0)
        )


def _is_constant_or_field(attribute: Any) -> bool:
    """A module's lower-case variable, such as its logger, is rarely meant for callers."""
    parent = attribute.parent
    return bool(parent.is_class or attribute.name[:1].isupper() or attribute.name in (parent.exports or ()))


def _load(side: Project, top: str, modules: list[str], folder: Path) -> Any:
    """Only these modules, their packages, and what those import: the rest cannot have changed their interface."""
    import griffe

    paths = {path for module in modules for path in side.loaded_by(module)}
    paths |= {p for path in paths for each in side.imports(path) for p in side.loaded_by(each.full_name)}
    inside = [module for module in side.modules if side.modules[module] in paths and module.partition(".")[0] == top]
    side.tree.load(paths)
    for module in inside:
        path = side.modules[module]
        copy = folder / (module.replace(".", "/") + ("/__init__.py" if path.endswith("__init__.py") else ".py"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(b"".join(file.lines) if (file := side.file(path)) else b"")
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
    """The first public module, emptied."""
    public = (path for name, path in sorted(project.modules.items()) if "._" not in name and project.is_product(path))
    defining = project.mentioning(r"(?m)^(def|class) [A-Za-z]|^__all__", public) if project.is_library else []
    return project.tree.overlay({defining[0]: b""}) if defining else None
