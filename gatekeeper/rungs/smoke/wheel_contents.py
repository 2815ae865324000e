"""Decides which of a project's files belong in its wheel, and which of them a change puts in doubt."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gatekeeper.project.model import Project
from gatekeeper.repo import requirements, tool_settings
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.wheel_build import Build
from gatekeeper.syntax.imports import When

WITH_ITS_PACKAGE = "the rest of its package is there"  # the weakest of the reasons why a file belongs in the wheel
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in")
_KEYS_IN_PYPROJECT = (
    "build-system",
    "project.name",
    "project.readme",
    "project.license",
    "project.license-files",
    "tool.setuptools",
    "tool.hatch.build",
    "tool.poetry.packages",
    "tool.poetry.include",
    "tool.poetry.exclude",
    "tool.flit",
    "tool.pdm.build",
    "tool.uv.build-backend",
)
# A line of setup.py that gives the version, a requirement or a classifier.
_LINE_ABOUT_NO_FILE = re.compile(r"""(?m)^.*(version *=|["'][\w\[\], .-]+[<>=~]=|::).*\n""")
# Source code, the source of a translation, a hidden file, or a document.
_NOT_DATA = re.compile(
    r"(?i)\.(pyi?|pyx|pxd|c|h|cpp|rs|po|pot)$|(^|/)(\.[^/]*|(readme|license|changelog|claude|agents)(\.\w+)?)$"
)
_FILE_NAME_IN_STRING = re.compile(r"""([\w.-]+\.\w+)["']""")


def is_data(side: Project, path: str) -> bool:
    layout = side.layout
    return not (_NOT_DATA.search(path) or path in _BUILD_FILES or layout.is_test(path) or layout.is_verifier(path))


@dataclass(frozen=True)
class WheelContents:
    change: ProjectChange
    was_read: Callable[[str], bool]  # whether the source read this file when the tests ran

    def in_doubt(self) -> list[str]:
        """The settings and the files that make a build necessary. Most changes have none."""
        return [*self._changed_settings(), *self._new_modules(), *self._newly_imported_modules(), *self._new_data()]

    def missing(self, side: Project, built: Build) -> dict[str, str]:
        """The files that belong in the wheel and are not there, each with the reason."""
        is_shipped = _shipped_in(side, built)
        own = [path for path in side.sources if not side.owner_of(path)]  # a workspace's member has its own wheel
        side.tree.load(own)
        shipped = list(filter(is_shipped, own))
        left_out = set(own) - set(shipped)
        # On the head, an old module that nothing needs may be left out on purpose.
        base = self.change.base
        unexplained = {path for path in left_out if side is base or path not in base.tree}
        folders = tuple({posixpath.dirname(path) + "/" for path in shipped})
        nearby = (path for path in side.tree.files if path.startswith(folders) or path in self.change.touched)
        data = (path for path in nearby if is_data(side, path) and not side.owner_of(path) and not is_shipped(path))
        return {
            **dict.fromkeys(_in_shipped_packages(side, shipped, unexplained), WITH_ITS_PACKAGE),
            **_needed_by_shipped_code(side, shipped, left_out),
            **self._data_in_use(side, data, shipped),
        }

    def _changed_settings(self) -> Iterator[str]:
        """The settings, if they were edited, and the removed files that they name."""
        change = self.change
        settings = _settings(change.head)
        if any(path in change.touched for path in _BUILD_FILES) and settings != _settings(change.base):
            yield settings
        yield from (path for path in change.touched if path not in change.head.tree and path in settings)

    def _new_modules(self) -> list[str]:
        """Return the added modules that the wheel may leave out.

        A new module beside an old one goes wherever that one goes, unless the settings list single files.
        """
        head, base = self.change.head, self.change.base
        added = [path for path in self.change.touched_sources if path not in base.tree]
        lists_single_files = re.search(r"\w\.py['\"]", str([head.setting(key) for key in _KEYS_IN_PYPROJECT]))
        if added and not lists_single_files:
            old_packages = set(map(_folder_of, base.sources)) - set(head.roots)
            added = [path for path in added if _folder_of(path) not in old_packages]
        return [path for path in added if path.startswith(head.layout.packages) or head.is_product(path)]

    def _newly_imported_modules(self) -> Iterator[str]:
        """The repository's modules that were no part of the product, and that the product now imports."""
        head, base = self.change.head, self.change.base
        for path, each in self.change.new_imports:
            joins_the_product = each.top in head.top_names and each.top not in base.product and head.is_product(path)
            if joins_the_product and each.when is not When.IF_POSSIBLE:
                yield from head.loaded_by(each.full_name)

    def _new_data(self) -> list[str]:
        """The data files in use that are new, or that the source did not name before."""
        head, base = self.change.head, self.change.base
        new_names = set()
        for path in self.change.touched_sources:
            old, new = (set(_FILE_NAME_IN_STRING.findall(side.tree.text(path))) for side in (base, head))
            new_names |= new - old
        paths = (path for path in head.tree.files if path not in base.tree or posixpath.basename(path) in new_names)
        data = [path for path in paths if is_data(head, path)]
        return list(self._data_in_use(head, data, list(filter(head.is_product, head.sources)))) if data else []

    def _data_in_use(self, side: Project, data: Iterable[str], modules: list[str]) -> dict[str, str]:
        """Those of `data` that `modules` need, each with the evidence.

        Outside a package, a file that was read may be an input that a test chose. So there the code must also name the
        file or its folder, in a module that finds files from its own `__file__`.
        """
        in_packages = (path for path in modules if "." in side.module_of(path) or path.endswith("__init__.py"))
        packages = {posixpath.dirname(path) for path in in_packages}
        using_own_file = side.mentioning(r"__file__", modules)
        found = {}
        for path in data:
            folder, name = posixpath.split(path)
            is_in_package = any(path.startswith(f"{package}/") for package in packages)
            naming_file = _naming(side, name, modules if is_in_package else using_own_file)
            naming_folder = []
            if not naming_file and _is_data_folder(folder, packages):
                naming_folder = _naming(side, posixpath.basename(folder), using_own_file)
            if (is_in_package or naming_file or naming_folder) and self.was_read(path):
                found[path] = "the source reads it when the tests run"
            elif is_in_package and naming_file:
                found[path] = f"{naming_file[0]} names it"
            elif is_in_package and naming_folder and not self.change.base.tree.under(folder):
                found[path] = f"{naming_folder[0]} names its folder"
        return found


def _folder_of(path: str) -> str:
    return posixpath.dirname(path) or "."


def _is_data_folder(folder: str, packages: set[str]) -> bool:
    return bool(folder) and folder not in packages and not requirements.is_for_development(posixpath.basename(folder))


def _naming(side: Project, name: str, modules: list[str]) -> list[str]:
    """Return the `modules` that have `name` as a part of a path in a string."""
    return side.mentioning(rf"""["'/]{re.escape(name)}["'/]""", modules)


def _settings(side: Project) -> str:
    """All that decides which files go into the wheel, as one text to compare and to search."""
    in_pyproject = [side.setting(key) for key in _KEYS_IN_PYPROJECT]
    sections = tool_settings.read(side.tree, "setup.cfg", {"setup.cfg": "options"}) or {}
    in_setup_cfg = sorted(
        (section, key, value)
        for section in sections.keys() - {"unreadable"}
        for key, value in sections[section].items()
        if "require" not in section + key
    )
    in_setup_py = _LINE_ABOUT_NO_FILE.sub("", side.tree.text("setup.py"))
    return str((in_pyproject, in_setup_cfg, in_setup_py, side.tree.text("MANIFEST.in")))


def _shipped_in(side: Project, built: Build) -> Callable[[str], bool]:
    """A test of whether a file is in the wheel: at its own place, or at another one that the settings map it to."""
    names_and_sizes = {(posixpath.basename(name), size) for name, size in built.sizes.items() if size}
    roots = (*side.roots, *side.layout.roots)

    def is_shipped(path: str) -> bool:
        if any(path.removeprefix(f"{root}/") in built.sizes for root in roots):
            return True
        name = posixpath.basename(path)
        return name != "__init__.py" and (name, len(side.tree.read(path) or b"")) in names_and_sizes

    return is_shipped


def _in_shipped_packages(side: Project, shipped: list[str], left_out: set[str]) -> Iterator[str]:
    """Those of `left_out` whose top-level package is shipped, unless the settings exclude them or users need none."""
    packages = {side.module_of(path).partition(".")[0] for path in shipped} - {""}
    exclusions = " ".join(re.findall(r"(?s)exclude.*?[\])]", _settings(side)))
    for path in sorted(left_out):
        package, *inner = side.module_of(path).split(".")
        is_excluded = any(re.search(rf"(?<![A-Za-z]){part}", exclusions) for part in inner)
        is_for_developers = side.layout.is_check(path) or any(map(requirements.is_for_development, inner[:-1]))
        if package in packages and not (is_excluded or is_for_developers):
            yield path


def _needed_by_shipped_code(side: Project, shipped: list[str], left_out: set[str]) -> dict[str, str]:
    """Those of `left_out` that a shipped module imports or an entry point names, each with the reason."""
    found: dict[str, str] = {}
    for path, each in side.importers({side.module_of(path) for path in left_out} - {""}):
        if path in shipped and each.when is not When.IF_POSSIBLE and not side.layout.is_check(path):
            found |= dict.fromkeys(left_out.intersection(side.loaded_by(each.full_name)), f"{path} imports it")
    for entry in side.entry_points:
        path = side.modules.get(entry.module, "")
        if path in left_out:
            found[path] = f"it is the entry point `{entry.name}`"
    return found
