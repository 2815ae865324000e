"""Checks that the wheel still builds, and has the modules and the data files that the code in it needs."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo import requirements, tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.subject import CannotCheck, NoLongerCheckable, Subject
from gatekeeper.rungs.smoke.wheel_build import Build, build, compiles_extensions
from gatekeeper.syntax.imports import When

_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in")
_SETTINGS = (
    *("build-system", "project.name", "project.readme", "project.license", "project.license-files", "tool.setuptools"),
    *("tool.hatch.build", "tool.poetry.packages", "tool.poetry.include", "tool.poetry.exclude", "tool.flit"),
    *("tool.pdm.build", "tool.uv.build-backend"),
)
_NOT_DATA = re.compile(
    r"(?i)\.(pyi?|pyx|pxd|c|h|cpp|rs|po|pot)$|(^|/)(\.[^/]*|(readme|license|changelog|claude|agents)(\.\w+)?)$"
)
_WITH_ITS_PACKAGE = "the rest of its package is there"


def check(subject: Subject) -> list[Finding] | None:
    head = subject.head
    if not head.builds_a_wheel:
        return None
    doubtful = [*_changed_settings(subject), *_modules_in_doubt(subject), *_data_in_doubt(subject)]
    if not doubtful:
        return None
    if compiles_extensions(head) and (compiles_extensions(subject.base) or not subject.base.builds_a_wheel):
        raise CannotCheck("building it would compile extension modules, which can take minutes")
    imports = [(path, each.full_name) for path, each in subject.new_imports]
    return subject.unless_known_clean("wheel", lambda: _findings(subject), doubtful, imports)


def needs_the_tests(subject: Subject) -> bool:
    """Whether the check may ask which files the tests made the source read."""
    return subject.head.builds_a_wheel and any(_is_data(subject.head, path) for path in subject.touched)


def _settings(side: Project) -> str:
    """All that decides which files go into the wheel."""
    sections = tool_settings.read(side.tree, "setup.cfg", {"setup.cfg": "options"}) or {}
    options = [(name, key, value) for name in sections.keys() - {"unreadable"} for key, value in sections[name].items()]
    setup_py = re.sub(r"""(?m)^.*(version *=|["'][\w\[\], .-]+[<>=~]=|::).*\n""", "", side.tree.text("setup.py"))
    in_pyproject = [side.setting(key) for key in _SETTINGS]
    return str(
        (
            in_pyproject,
            [o for o in sorted(options) if "require" not in o[0] + o[1]],
            setup_py,
            side.tree.text("MANIFEST.in"),
        )
    )


def _changed_settings(subject: Subject) -> list[str]:
    """The settings, if they were edited, and the removed files that they name."""
    settings = _settings(subject.head)
    removed = [path for path in subject.touched if path not in subject.head.tree and path in settings]
    is_edited = any(path in subject.touched for path in _BUILD_FILES) and settings != _settings(subject.base)
    return [settings] * is_edited + removed


def _modules_in_doubt(subject: Subject) -> Iterator[str]:
    """A new module beside an old one goes wherever that one goes, unless the settings list single files."""
    head, base = subject.head, subject.base
    if added := [path for path in subject.touched_sources if path not in base.tree]:
        lists_files = re.search(r"\w\.py['\"]", str([head.setting(key) for key in _SETTINGS]))
        safe = set() if lists_files else {posixpath.dirname(path) or "." for path in base.sources} - set(head.roots)
        added = [path for path in added if (posixpath.dirname(path) or ".") not in safe]
        yield from (path for path in added if path.startswith(head.layout.packages) or head.is_product(path))
    for path, each in subject.new_imports:
        if each.top in head.top_names and each.top not in base.product and head.is_product(path):
            yield from head.loaded_by(each.full_name) if each.when is not When.IF_POSSIBLE else ()


def _data_in_doubt(subject: Subject) -> Iterable[str]:
    """The data files in use that are new, or that the source did not name before."""
    head, base = subject.head, subject.base
    names = set()
    for path in subject.touched_sources:
        old, new = (set(re.findall(r"""([\w.-]+\.\w+)["']""", side.tree.text(path))) for side in (base, head))
        names |= new - old
    paths = (path for path in head.tree.files if path not in base.tree or posixpath.basename(path) in names)
    data = [path for path in paths if _is_data(head, path)]
    return _data_in_use(subject, head, data, list(filter(head.is_product, head.sources))) if data else ()


def _is_data(side: Project, path: str) -> bool:
    layout = side.layout
    return not (_NOT_DATA.search(path) or path in _BUILD_FILES or layout.is_test(path) or layout.is_verifier(path))


def _data_in_use(subject: Subject, side: Project, data: Iterable[str], modules: list[str]) -> dict[str, str]:
    """Those of `data` that `modules` need, each with the evidence.

    Outside a package, a file that was read may be an input that a test chose, so the code must also locate it itself.
    """
    in_packages = (path for path in modules if "." in side.module_of(path) or path.endswith("__init__.py"))
    packages = {posixpath.dirname(path) for path in in_packages}
    locating = side.mentioning(r"__file__", modules)
    found = {}
    for path in data:
        folder, name = posixpath.split(path)
        is_inside = any(path.startswith(f"{package}/") for package in packages)
        naming = side.mentioning(_as_part_of_a_path(name), modules if is_inside else locating)
        last = posixpath.basename(folder)
        is_data_folder = folder and folder not in packages and not requirements.is_for_development(last)
        naming_folder = side.mentioning(_as_part_of_a_path(last), locating) if is_data_folder and not naming else []
        if (is_inside or naming or naming_folder) and needs_the_tests(subject) and path in subject.files_read():
            found[path] = "the source reads it when the tests run"
        elif is_inside and naming:
            found[path] = f"{naming[0]} names it"
        elif is_inside and naming_folder and not subject.base.tree.under(folder):
            found[path] = f"{naming_folder[0]} names its folder"
    return found


def _as_part_of_a_path(name: str) -> str:
    return rf"""["'/]{re.escape(name)}["'/]"""


def _findings(subject: Subject) -> Iterator[Finding]:
    head, base = subject.head, subject.base
    on_base = functools.cache(lambda: build(subject.executor, base))

    def base_builds() -> bool:
        return base.builds_a_wheel and not on_base().error

    try:
        built = build(subject.executor, head)
    except CannotCheck as error:  # it took too long, or its backend could not be fetched
        if base_builds():
            raise NoLongerCheckable(error, needs_something_new=True) from None
        raise
    if built.error:
        if not base_builds():
            raise CannotCheck(f"it cannot be built here: {built.cause}", built.error)
        if compiles_extensions(head):  # this machine may lack a compiler
            raise NoLongerCheckable(CannotCheck(built.cause, built.error), needs_something_new=True)
        file = "pyproject.toml" if "build-system" in head.pyproject else "setup.py"
        detail = f"$ uv build --wheel\n{built.error}"
        yield finding("smoke/build", f"the wheel no longer builds: {built.cause}", file, detail=detail)
        return
    if not built.has_code and base.builds_a_wheel and head.sources and on_base().has_code:
        detail = "$ uv build --wheel && unzip -l dist/*.whl"
        yield finding("smoke/not-shipped", "the wheel no longer has any of the project's code", detail=detail)
        return
    missing = _missing(subject, head, built)
    if base.builds_a_wheel and any(subject.old_path(path) in base.tree for path in missing):
        before = on_base()
        missing = _newly_missing(subject, missing, base.tree.files if before.error else _missing(subject, base, before))
    by_folder: dict[str, list[str]] = {}
    for path in sorted(missing, key=lambda path: (missing[path] == _WITH_ITS_PACKAGE, path)):
        by_folder.setdefault(posixpath.dirname(path), []).append(path)
    for paths in by_folder.values():
        message = f"the wheel lacks {name_some(paths)}, although {missing[paths[0]]}"
        yield finding("smoke/not-shipped", message, paths[0], detail="$ uv build --wheel && unzip -l dist/*.whl")


def _newly_missing(subject: Subject, missing: Mapping[str, str], known: Iterable[str]) -> dict[str, str]:
    """A wheel that already lacked files of the same kind is probably not how the project is deployed."""
    known = set(known)
    new = {path: why for path, why in missing.items() if subject.old_path(path) not in known}
    kinds = {posixpath.splitext(path)[1] for path in new}
    same_kind = sorted(path for path in known & missing.keys() if posixpath.splitext(path)[1] in kinds)
    if same_kind and not any(path in subject.base.tree for path in new):
        raise CannotCheck(f"it lacks {name_some(list(new))}, but it already lacked {name_some(same_kind)}")
    return new


def _missing(subject: Subject, side: Project, built: Build) -> dict[str, str]:
    """The files that belong in the wheel and are not there, each with the reason."""
    by_size = {(posixpath.basename(name), size) for name, size in built.sizes.items() if size}
    roots = (*side.roots, *side.layout.roots)

    def is_shipped(path: str) -> bool:
        """At its own place, or at another one that the settings map it to."""
        name = posixpath.basename(path)
        is_in_place = any(path.removeprefix(f"{root}/") in built.sizes for root in roots)
        return is_in_place or (name != "__init__.py" and (name, len(side.tree.read(path) or b"")) in by_size)

    side.tree.load(own := [path for path in side.sources if not side.owner_of(path)])
    shipped = list(filter(is_shipped, own))
    near = tuple({posixpath.dirname(path) + "/" for path in shipped})
    data = (path for path in side.tree.files if path.startswith(near) or path in subject.touched)
    data = (path for path in data if _is_data(side, path) and not side.owner_of(path) and not is_shipped(path))
    modules = _modules_needed(side, shipped, set(own) - set(shipped), subject.base if side is subject.head else None)
    return modules | _data_in_use(subject, side, data, shipped)


def _modules_needed(side: Project, shipped: list[str], left_out: set[str], base: Project | None) -> dict[str, str]:
    tops = {side.module_of(path).partition(".")[0] for path in shipped} - {""}
    excluded = " ".join(re.findall(r"(?s)exclude.*?[\])]", _settings(side)))
    found = {}
    for path in sorted(left_out):
        top, *inner = side.module_of(path).split(".")
        is_excluded = any(re.search(rf"(?<![A-Za-z]){part}", excluded) for part in inner)
        is_for_developers = side.layout.is_check(path) or any(map(requirements.is_for_development, inner[:-1]))
        if top in tops and not (is_excluded or is_for_developers or (base and path in base.tree)):
            found[path] = _WITH_ITS_PACKAGE
    for path, each in side.importers({side.module_of(path) for path in left_out} - {""}):
        if path in shipped and each.when is not When.IF_POSSIBLE and not side.layout.is_check(path):
            found |= dict.fromkeys(left_out.intersection(side.loaded_by(each.full_name)), f"{path} imports it")
    for entry in side.entry_points:
        if (target := side.modules.get(entry.module, "")) in left_out:
            found[target] = f"it is the entry point `{entry.name}`"
    return found


def plant(project: Project) -> Tree | None:
    """A module outside any package, which the first shipped module imports."""
    path = next((path for _, path in sorted(project.modules.items()) if project.is_product(path)), None)
    if not (path and project.builds_a_wheel) or compiles_extensions(project):
        return None
    mistake = b"\n\ndef gatekeeper_plant():\n    import ci.gatekeeper_plant\n"
    return project.tree.overlay({path: (project.tree.read(path) or b"") + mistake, "ci/gatekeeper_plant.py": b"\n"})
