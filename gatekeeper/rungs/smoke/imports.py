"""Checks that changed modules, the modules that import them, and the entry points still load."""

from __future__ import annotations

import posixpath
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.core.schema import build
from gatekeeper.core.text import name_some, one_line
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import django
from gatekeeper.rungs.smoke.project import Project
from gatekeeper.rungs.smoke.subject import CannotCheck, Subject, line_of
from gatekeeper.syntax.imports import Import, When, acts_on_import

_MOST_FAILURES = 20
_DJANGO = "django.setup()"
_MISTAKES = {"ImportError", "NameError", "AttributeError", "TypeError", "SyntaxError"}
_NEEDS_SOMETHING = re.compile(
    r"SystemExit|OSError|EOFError|ValidationError|ImproperlyConfigured|AppRegistryNotReady|OperationalError|NoneType"
    r"|(?i:environ|env var|getenv|settings?\b|api.?key|credential|connect|display|shared object|app(lication)? context)"
    r"|\b[A-Z]+(_[A-Z]+)+\b.* (set|required|missing)|(?i:missing|set) .*\b[A-Z]+(_[A-Z]+)+\b"
)


@dataclass(frozen=True)
class Failure:
    kinds: tuple[str, ...]  # the exception's class, then its bases
    message: str
    module: str = ""  # that an ImportError names
    path: str = ""  # of the innermost of the project's frames
    line: int = 0
    statement: str = ""
    traceback: str = ""

    def __str__(self) -> str:
        message = re.sub(r" \((/|\S+\.py|unknown location)\S*\)", "", self.message)
        return one_line(f"{self.kinds[0]}: {message}")


@dataclass(frozen=True)
class Origin:
    """Why a target must load."""

    what: str
    path: str
    line: int | None = None
    is_module: bool = False  # as opposed to an entry point or an import statement, which name something that must exist


def check(subject: Subject) -> list[Finding] | None:
    first, rest = _targets(subject)
    if not (first or rest):
        return None
    return subject.unless_known_clean("imports", lambda: _findings(subject, first, rest), list(first), list(rest))


def _targets(subject: Subject) -> tuple[dict[str, Origin], dict[str, Origin]]:
    """What needs a process of its own, and what can share one."""
    head, base = subject.head, subject.base
    changed = {(head if path in head.tree else base).module_of(path) for path in subject.changed_at_import} - {""}
    first = {head.module_of(p): Origin(p, p, is_module=True) for p in subject.changed_at_import if _can_import(head, p)}
    rest: dict[str, Origin] = {}
    for path, each in (*head.importers(changed), *subject.new_imports):
        if each.when is When.AT_IMPORT and _can_import(head, path):
            rest.setdefault(head.module_of(path), Origin(path, path, is_module=True))
        elif each.when is not When.IF_POSSIBLE and _names_own_module(subject, path, each):
            target = f"{each.module}:{each.name}" if each.name else each.module
            rest.setdefault(target, Origin(f"the import in {path}", path, each.line))
    for entry in head.entry_points:
        module = entry.target.partition(":")[0]
        if entry not in base.entry_points or module in changed or (changed and _imports_any(head, module, changed)):
            line = line_of(head.tree, entry.path, entry.target)
            rest[entry.target] = Origin(f"the entry point `{entry.name}`", entry.path, line)
    return first, {target: origin for target, origin in rest.items() if target not in first}


def _imports_any(side: Project, module: str, modules: set[str]) -> bool:
    return any(
        {each.module, each.full_name} & modules for path in side.loaded_by(module) for each in side.imports(path)
    )


def _can_import(side: Project, path: str) -> bool:
    """False for a script, and for a file that only a tool can load, as Alembic's are."""
    file = side.file(path) if side.is_product(path) else None
    if file is None or acts_on_import(file) or posixpath.basename(path) in ("__main__.py", "manage.py"):
        return False
    return not any(each.full_name in ("alembic.context", "alembic.op") for each in side.imports(path))


def _names_own_module(subject: Subject, path: str, statement: Import) -> bool:
    head = subject.head
    sibling = posixpath.join(posixpath.dirname(path), statement.top)
    if not head.is_product(path) and "/" in path and (f"{sibling}.py" in head.tree or head.tree.under(sibling)):
        return False  # a script imports from its own folder first
    is_script = statement.module in head.modules and not _can_import(head, head.modules[statement.module])
    return statement.top in head.product | subject.base.product and not is_script


def _load(subject: Subject, side: Project, first: Sequence[str], rest: Sequence[str]) -> dict[str, Failure]:
    other = subject.base if side is subject.head else subject.head
    gone = (name for name in other.modules if name not in side.modules and name.partition(".")[0] in other.product)
    request = {
        "first": first,
        "rest": rest,
        "own": sorted(side.top_names),
        "removed": [name for name in gone if not _exists_otherwise(side, other.modules[name])],
        "django": django.how_to_set_up(subject, side),
        "most_failures": _MOST_FAILURES * (1 if side is subject.head else 3),
    }
    answer = subject.run_script(side, "import_targets.py", request)
    return {target: build(Failure, failure) for target, failure in answer.items()}


def _exists_otherwise(side: Project, path: str) -> bool:
    """As a namespace package or an extension, or because it is generated."""
    stem = path.removesuffix(".py").removesuffix("/__init__")
    is_generated = "version" in posixpath.basename(stem)
    return is_generated or any(name.startswith((f"{stem}/", f"{stem}.")) for name in side.tree.files)


def _findings(subject: Subject, first: Mapping[str, Origin], rest: Mapping[str, Origin]) -> Iterator[Finding]:
    head, base = subject.head, subject.base
    failures = _load(subject, head, list(first), list(rest))
    if not failures:
        return
    origins = {**first, **rest, _DJANGO: Origin("the Django project", head.layout.manage_py or "", is_module=True)}

    def on_base(target: str) -> str:
        origin = origins[target]
        return base.module_of(subject.old_path(origin.path)) if origin.is_module and target != _DJANGO else target

    culprits = {base.module_of(subject.old_path(f.path)) for f in failures.values() if f.path}
    existing = [name for name in {*map(on_base, failures), *culprits} if name.partition(":")[0] in base.modules]
    before = _load(subject, base, [], sorted(existing)) if existing or _DJANGO in failures else {}
    if _DJANGO in before:
        raise CannotCheck(f"Django cannot be set up on the base: {before[_DJANGO]}", before[_DJANGO].traceback)

    by_cause: dict[tuple[str, str], list[str]] = {}
    for target, failure in failures.items():
        origin, old = origins[target], before.get(on_base(target))
        loaded_before = (on_base(target) in existing or target == _DJANGO) and not old
        was_broken = str(failure) in map(str, before.values()) and (origin.is_module or _was_there(subject, target))
        if was_broken and not loaded_before and not _needs_something(subject, failure):
            continue
        if not origin.is_module and on_base(target) not in existing and _was_there(subject, target):
            continue
        is_old_excuse = origin.is_module and old is not None
        if not is_old_excuse and is_mistake(subject, failure, loaded_before and origin.is_module):
            by_cause.setdefault(("smoke/import", str(failure)), []).append(target)
        elif not _is_for_another_platform(failure):
            by_cause.setdefault(("smoke/not-checked", str(failure)), []).append(target)
    for (rule, _), targets in by_cause.items():
        if rule == "smoke/import":
            yield _finding(failures[targets[0]], targets, origins)
        elif any(origins[target].path in subject.touched for target in targets):
            failure = failures[targets[0]]
            message = f"could not check that {name_some(targets)} can be imported: {failure}"
            yield finding(rule, message, origins[targets[0]].path or None, detail=failure.traceback)


def _was_there(subject: Subject, target: str) -> bool:
    """Whether the base already named this target, although it may never have loaded."""
    module, _, name = target.partition(":")
    if any(entry.target == target for entry in subject.base.entry_points):
        return True
    return any((each.module, each.name) == (module, name) for _, each in subject.base.importers([module]))


def is_mistake(subject: Subject, failure: Failure, loaded_before: bool) -> bool:
    """False where the module may only need something that the sandbox lacks: a package, a setting, a service."""
    if _is_for_another_platform(failure):
        return loaded_before
    if _needs_something(subject, failure):
        return False
    is_deliberate = failure.statement.startswith(("raise", "assert"))
    return loaded_before or (not is_deliberate and not _MISTAKES.isdisjoint(failure.kinds))


def _needs_something(subject: Subject, failure: Failure) -> bool:
    if "ModuleNotFoundError" in failure.kinds:
        top, _, inner = failure.module.partition(".")
        if top in subject.head.top_names | subject.base.top_names:
            return _is_built(subject.head, failure.module)
        return not inner or top in ("google", "azure", "opentelemetry")  # namespaces, each part a package of its own
    if "ImportError" in failure.kinds and failure.message.startswith("cannot import name"):
        name = failure.message.split("'")[1]
        is_namespace = (
            "unknown location" in failure.message and failure.module.partition(".")[0] not in subject.head.top_names
        )
        return is_namespace or _is_built(subject.head, f"{failure.module}.{name}")
    if "NameError" in failure.kinds or "partially initialized" in failure.message:
        return False
    if "AttributeError" in failure.kinds and "NoneType" not in failure.message:
        return False
    return "ImportError" in failure.kinds or bool(
        _NEEDS_SOMETHING.search(f"{failure.kinds} {failure} {failure.statement}")
    )


def _is_built(side: Project, module: str) -> bool:
    """Whether a build makes this module of the project's, so that it need not be in the tree."""
    name = module.rpartition(".")[2]
    if name.endswith(("_pb2", "_pb2_grpc")) or name in ("_version", "version"):
        return module not in side.modules and bool(
            re.search(r"pb2|version\.py", name + side.tree.text("pyproject.toml"))
        )
    in_other_language = re.compile(rf"(^|/){re.escape(name)}\.(pyi|pyx|c|cpp|rs)$")
    return any(map(in_other_language.search, side.tree.files))


def _is_for_another_platform(failure: Failure) -> bool:
    top = failure.module.partition(".")[0] or "".join(re.findall(r"^module '(\w+)' has no", failure.message))
    by_platform = ("winreg", "msvcrt", "winsound", "_winapi", "_overlapped", "nt", "fcntl", "termios", "pwd", "grp")
    partly = ("ctypes", "os", "signal", "socket", "subprocess", "asyncio", "select")
    if top in sys.stdlib_module_names:
        return top in by_platform or (
            top in partly and bool(re.search(r"(?i)win|startfile|proactor|kqueue|CREATE_|SIGBREAK", failure.message))
        )
    is_deliberate = failure.statement.startswith(("raise", "assert"))
    names_platform = re.search(r"(?i)platform|windows|win32|macos|darwin", failure.message + failure.statement)
    return bool(
        re.match(r"win32|pywin|pythoncom|AppKit|Foundation|objc|Quartz", top) or (is_deliberate and names_platform)
    )


def _finding(failure: Failure, targets: Sequence[str], origins: Mapping[str, Origin]) -> Finding:
    origin = origins[targets[0]]
    module, _, name = targets[0].partition(":")
    statement = f"from {module} import {name.partition('.')[0]}" if name else f"import {module}"
    command = "python manage.py check" if module == _DJANGO else f"python -c {shlex.quote(statement)}"
    path, line = (failure.path, failure.line) if failure.path else (origin.path, origin.line)
    what = name_some(list(dict.fromkeys(origins[target].what for target in targets)))
    message = f"{what} cannot be loaded: {failure}"
    return finding("smoke/import", message, path or None, line, detail=f"$ {command}\n{failure.traceback}")


def plant(project: Project) -> Tree | None:
    """An import of a name that does not exist, at the end of the first module."""
    paths = (path for _, path in sorted(project.modules.items()) if _can_import(project, path))
    if path := next(paths, None):
        mistake = f"\nfrom {project.module_of(path)} import gatekeeper_planted_name\n".encode()
        return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake})
    return None
