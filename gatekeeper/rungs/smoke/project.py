"""One side of a change, seen as a Python project: its modules, what they import, and what it declares."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from gatekeeper.repo import requirements, tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.requirements import Dependency
from gatekeeper.repo.tree import Tree
from gatekeeper.syntax.imports import Import, When, imports_of
from gatekeeper.syntax.source import Parser, Source

_NOT_THE_PRODUCT = re.compile(
    r"(?i)(^|_)(evals?|evaluations?|experiments?|notebooks?|demos?|samples?|examples?|scripts?|tools?|dev|devtools"
    r"|bench\w*|tests?|deploy\w*|infra|hooks?|build|debug|research|scratch|skills|docs?)($|_)"
)
_REFERENCE = r"([A-Za-z_][\w.]*(?: *: *[A-Za-z_][\w.]*)?)"


class EntryPoint(NamedTuple):
    name: str
    target: str  # "module" or "module:attribute"
    path: str  # of the file that declares it


@dataclass(frozen=True, eq=False)
class Project:
    layout: Layout
    parser: Parser
    _imports: dict[str, list[Import]] = field(default_factory=dict)

    @property
    def tree(self) -> Tree:
        return self.layout.tree

    def file(self, path: str) -> Source | None:
        return self.parser.read(self.tree, path)

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return requirements.toml(self.tree, "pyproject.toml")

    def setting(self, dotted_key: str, default: Any = None) -> Any:
        """A value in pyproject.toml; `default` if there is none, or it is of another type."""
        value: Any = self.pyproject
        for key in dotted_key.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value if default is None or isinstance(value, type(default)) else default

    @cached_property
    def name(self) -> str:
        return requirements.project_name(self.tree)

    @property
    def is_package(self) -> bool:
        """Whether it is meant to be installed, as opposed to run from its folder."""
        switches = ("tool.uv.package", "tool.poetry.package-mode", "tool.pdm.distribution")
        return bool(self.name or "setup.py" in self.tree) and all(self.setting(key, True) for key in switches)

    @property
    def builds_a_wheel(self) -> bool:
        return self.is_package and ("build-system" in self.pyproject or "setup.py" in self.tree)

    @cached_property
    def is_web_application(self) -> bool:
        """A Django site, as opposed to a reusable app that keeps a manage.py for its tests."""
        servers = (path for path in self.sources if path.endswith(("/wsgi.py", "/asgi.py")))
        return bool(self.layout.manage_py) and (not self.builds_a_wheel or any(map(self.is_product, servers)))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return tuple(filter(self.layout.is_source, self.tree.files))

    def mentioning(self, pattern: str, paths: Iterable[str] | None = None) -> list[str]:
        """The source files whose text matches. Searching costs far less than parsing."""
        self.tree.load(paths := self.sources if paths is None else list(paths))
        search = re.compile(pattern.encode()).search
        return [path for path in paths if search(self.tree.read(path) or b"")]

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The folders that modules are imported from, deepest first."""
        inits = (path.split("/") for path in self.sources if path.endswith("/__init__.py") and path.count("/") == 2)
        holders = {parts[0] for parts in inits if parts[0] in self.layout.packages}  # such as backend/ in backend/app/
        named = (*self.layout.members.values(), *self.layout.roots, *sorted(holders))
        roots = [root for root in dict.fromkeys(named) if f"{root}/__init__.py" not in self.tree and root != "."]
        roots = [
            root for root in roots if "/" in root or not self._is_imported(root) or self.tree.under(f"{root}/{root}")
        ]
        return (*sorted((root for root in roots if not root.startswith("../")), key=len, reverse=True), ".")

    def _is_imported(self, top: str) -> bool:
        return bool(self.mentioning(rf"(from|import) {re.escape(top)}[. \n]"))

    def module_of(self, path: str) -> str:
        """The dotted name of a source file; "" if it has none."""
        root = next(root for root in self.roots if root == "." or path.startswith(root + "/"))
        parts = path.removeprefix(root + "/").removesuffix(".py").removesuffix("/__init__").split("/")
        return ".".join(parts) if all(re.fullmatch(r"\w+", part) for part in parts) else ""

    @cached_property
    def modules(self) -> dict[str, str]:
        """Each source module's path, by its dotted name."""
        return {name: path for path in self.sources if (name := self.module_of(path))}

    @cached_property
    def top_names(self) -> frozenset[str]:
        return frozenset(name.partition(".")[0] for name in self.modules)

    def imports(self, path: str) -> list[Import]:
        if path not in self._imports:
            file, module = self.file(path), self.module_of(path)
            package = module if path.endswith("__init__.py") else module.rpartition(".")[0]
            self._imports[path] = imports_of(file, package) if file else []
        return self._imports[path]

    def loaded_by(self, dotted_name: str) -> list[str]:
        """The paths of the modules that importing this name runs directly: it, and the packages above it."""
        parts = dotted_name.split(".")
        names = (".".join(parts[: depth + 1]) for depth in range(len(parts)))
        return [self.modules[name] for name in names if name in self.modules]

    def reachable(self, paths: Iterable[str], *kinds: When) -> set[str]:
        """These files, and all that they import in one of these ways, however indirectly."""
        found, waiting = set(), list(paths)
        while waiting:
            if (path := waiting.pop()) not in found:
                found.add(path)
                waiting += [
                    p for each in self.imports(path) if each.when in kinds for p in self.loaded_by(each.full_name)
                ]
        return found

    def importers(self, modules: Iterable[str]) -> Iterator[tuple[str, Import]]:
        """Each import of one of these modules or of a name in it, with its file."""
        wanted = set(modules)
        last_names = "|".join(re.escape(name.rpartition(".")[2]) for name in wanted)
        for path in self.mentioning(rf"(?:{last_names})\b|from \.+ import") if wanted else ():
            yield from ((path, each) for each in self.imports(path) if {each.module, each.full_name} & wanted)

    @cached_property
    def entry_points(self) -> list[EntryPoint]:
        tables = [self.setting(key, {}) for key in ("project.scripts", "project.gui-scripts", "tool.poetry.scripts")]
        for key in ("project.entry-points", "tool.poetry.plugins"):
            tables += groups.values() if isinstance(groups := self.setting(key), dict) else ()
        found = [
            EntryPoint(name, match[1].replace(" ", ""), "pyproject.toml")
            for table in tables
            for name, value in (table.items() if isinstance(table, dict) else ())
            if (
                match := re.match(
                    _REFERENCE + r" *(\[|$)", str(value.get("callable", "") if isinstance(value, dict) else value)
                )
            )
        ]
        sections = tool_settings.read(self.tree, "setup.cfg", {"setup.cfg": "options.entry_points"}) or {}
        texts = {
            "setup.cfg": "\n".join(sections.get("options.entry_points", {}).values()),
            "setup.py": self.tree.text("setup.py").partition("entry_points")[2],
        }
        for path, text in texts.items():
            listed = re.findall(r"([\w.-]+) *= *([A-Za-z_][\w.]* *: *[A-Za-z_][\w.]*)", text)
            found += [EntryPoint(name, target.replace(" ", ""), path) for name, target in listed]
        return found

    @cached_property
    def product(self) -> frozenset[str]:
        """The top-level packages and modules that users run, as opposed to scripts and tools beside them."""
        listed = self.layout.packages
        folders = tuple(f"{package}/" for package in listed)
        paths = {name: path for name, path in self.modules.items() if path in listed or path.startswith(folders)}
        tops = {name.partition(".")[0] for name, path in paths.items() if path in listed or self._is_in_package(name)}
        named = {re.split("[.:]", entry.target)[0] for entry in self.entry_points}
        named |= {self.name.replace("-", "_")}
        named |= {name.partition(".")[0] for name, path in paths.items() if re.search(r"(^|/)src/", path)}
        if self.layout.manage_py and "build-system" not in self.pyproject:
            named = set()
        found = tops & named or {top for top in tops if not _NOT_THE_PRODUCT.search(top)}
        return frozenset(self._with_what_they_import(found))

    def _with_what_they_import(self, tops: set[str]) -> set[str]:
        if not (others := self.top_names - tops):
            return tops
        paths = [path for name, path in self.modules.items() if name.partition(".")[0] in tops]
        statement = rf"(?m)^[ \t]*(?:from|import) ({'|'.join(others)})\b"
        needed = (each for path in self.mentioning(statement, paths) for each in self.imports(path))
        more = others & {each.top for each in needed if each.when is not When.IF_POSSIBLE}
        return self._with_what_they_import(tops | more) if more else tops

    def _is_in_package(self, module: str) -> bool:
        top = module.partition(".")[0]
        return top in self.modules or top == self.name.replace("-", "_") or top in self._imported_namespaces

    @cached_property
    def _imported_namespaces(self) -> frozenset[str]:
        below_a_root = {name.partition(".")[0] for name, path in self.modules.items() if path.startswith("src/")}
        return frozenset(t for t in self.top_names - self.modules.keys() if t in below_a_root or self._is_imported(t))

    def is_product(self, path: str) -> bool:
        return self.layout.is_source(path) and self.module_of(path).partition(".")[0] in self.product

    @cached_property
    def declarations(self) -> dict[str, list[Dependency]]:
        """What each file of dependencies declares."""
        paths = [p for p in self.tree.files if requirements.declares_dependencies(p) and not self.layout.is_case(p)]
        self.tree.load(paths)
        return {path: requirements.declared_in(self.tree, path) for path in paths}

    @cached_property
    def dependencies(self) -> list[Dependency]:
        return [each for declared in self.declarations.values() for each in declared]

    def owner_of(self, path: str) -> str:
        """The folder of the nearest package of a workspace that holds `path`; "" for the project itself."""
        while path := posixpath.dirname(path):
            if f"{path}/pyproject.toml" in self.declarations or f"{path}/setup.py" in self.declarations:
                break
        return path
