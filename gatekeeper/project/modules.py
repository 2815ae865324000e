"""Which module each source file is, and what imports what."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.syntax.imports import Import, When, acts_on_import, imports_of
from gatekeeper.syntax.source import Parser, Source

_FOLDER_OR_MODULE = re.compile(r"(?:^|/)(\w+)(?=/|\.(?:py|pyi|pyx|c|rs)$)")
_IMPORTED_WORD = re.compile(rb"(?:from|import) (?=([^. \n]+)[. \n])")


def short_module_name(path: str) -> str:
    """Return the last part of a file's module name: "cart" for shop/cart.py and for shop/cart/__init__.py."""
    return posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))


def module_file(tree: Tree, module: str, roots: Iterable[str], in_package: str = "__init__") -> str | None:
    """The file that Python loads for a dotted name, searching `roots` in order. `python -m` wants "__main__"."""
    stem = module.replace(".", "/")
    places = (posixpath.normpath(f"{root}/{stem}{end}") for root in roots for end in (".py", f"/{in_package}.py"))
    return next((place for place in places if place in tree), None)


class _TopLevel(NamedTuple):
    imports: list[Import]
    is_safe: bool


@dataclass(frozen=True, eq=False)
class Modules:
    layout: Layout
    parser: Parser
    _top_levels: dict[str, _TopLevel] = field(default_factory=dict)

    @property
    def tree(self) -> Tree:
        return self.layout.tree

    def file(self, path: str) -> Source | None:
        return self.parser.read(self.tree, path)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The Python files that belong neither to the tests nor to a verifier."""
        return tuple(filter(self.layout.is_source, self.tree.files))

    def mentioning(self, pattern: str, paths: Iterable[str] | None = None) -> list[str]:
        """The source files whose text matches. Searching costs far less than parsing."""
        paths = self.sources if paths is None else list(paths)
        self.tree.load(paths)
        search = re.compile(pattern.encode()).search
        return [path for path in paths if search(self.tree.read(path) or b"")]

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The folders that modules are imported from, deepest first."""
        candidates = (*self.layout.members.values(), *self.layout.roots, *sorted(self._folders_that_hold_packages))
        roots = [folder for folder in dict.fromkeys(candidates) if self._is_a_root(folder)]
        return (*sorted(roots, key=len, reverse=True), ".")

    def module_of(self, path: str) -> str:
        """The dotted name of a source file; "" if it has none."""
        root = next(root for root in self.roots if root == "." or path.startswith(root + "/"))
        parts = path.removeprefix(root + "/").removesuffix(".py").removesuffix("/__init__").split("/")
        return ".".join(parts) if all(re.fullmatch(r"\w+", part) for part in parts) else ""

    def package_of(self, path: str) -> str:
        """The package that a file's relative imports start from."""
        module = self.module_of(path)
        return module if path.endswith("__init__.py") else module.rpartition(".")[0]

    @cached_property
    def modules(self) -> dict[str, str]:
        """Each source module's path, by its dotted name."""
        return {name: path for path in self.sources if (name := self.module_of(path))}

    @cached_property
    def top_names(self) -> frozenset[str]:
        return frozenset(name.partition(".")[0] for name in self.modules)

    @cached_property
    def names_anywhere(self) -> frozenset[str]:
        """The name of each folder and module, however deep. Code can put any folder on its path."""
        return frozenset(name for path in self.tree.entries for name in _FOLDER_OR_MODULE.findall(path))

    def imports(self, path: str) -> list[Import]:
        return self._top_level(path).imports

    def is_safe_to_import(self, path: str) -> bool:
        """Whether the file is valid Python, and not a script that starts its work when it is imported."""
        return self._top_level(path).is_safe

    def _top_level(self, path: str) -> _TopLevel:
        """This is asked of thousands of files in a large project, so their syntax trees are not kept."""
        if path not in self._top_levels:
            file = self.parser.read(self.tree, path, keep=False)
            imports = imports_of(file, self.package_of(path)) if file else []
            self._top_levels[path] = _TopLevel(imports, file is not None and not acts_on_import(file))
        return self._top_levels[path]

    def loaded_by(self, dotted_name: str) -> list[str]:
        """The paths of the modules that importing this name runs directly: it, and the packages above it."""
        parts = dotted_name.split(".")
        names = (".".join(parts[: depth + 1]) for depth in range(len(parts)))
        return [self.modules[name] for name in names if name in self.modules]

    def reachable(self, paths: Iterable[str], *kinds: When) -> set[str]:
        """These files, and all that they import in one of these ways, however indirectly."""
        found, waiting = set(), list(paths)
        while waiting:
            path = waiting.pop()
            if path in found:
                continue
            found.add(path)
            for each in self.imports(path):
                if each.when in kinds:
                    waiting += self.loaded_by(each.full_name)
        return found

    def importers(self, modules: Iterable[str]) -> Iterator[tuple[str, Import]]:
        """Each import of one of these modules or of a name in it, with its file."""
        wanted = set(modules)
        if not wanted:
            return
        last_names = "|".join(re.escape(name.rpartition(".")[2]) for name in wanted)
        unread = (path for path in self.sources if path not in self._top_levels)
        mentions = set(self.mentioning(rf"(?:{last_names})\b|from \.+ import", unread))
        for path in self.sources:
            if path in mentions or path in self._top_levels:
                yield from ((path, each) for each in self.imports(path) if {each.module, each.full_name} & wanted)

    def is_imported(self, top_name: str) -> bool:
        """Whether any source file imports this top-level name, going by the text alone."""
        return top_name.encode(errors="replace") in self._imported_words

    @cached_property
    def _imported_words(self) -> set[bytes]:
        self.tree.load(self.sources)
        return {word for path in self.sources for word in _IMPORTED_WORD.findall(self.tree.read(path) or b"")}

    @property
    def _folders_that_hold_packages(self) -> set[str]:
        """Such as `backend`, where there is a backend/app/__init__.py."""
        inits = (path for path in self.sources if path.endswith("/__init__.py") and path.count("/") == 2)
        return {path.partition("/")[0] for path in inits}.intersection(self.layout.packages)

    def _is_a_root(self, folder: str) -> bool:
        if folder == "." or folder.startswith("../") or f"{folder}/__init__.py" in self.tree:
            return False
        # A top-level folder whose own name is imported is a namespace package, unless it holds a package of that name.
        return "/" in folder or not self.is_imported(folder) or bool(self.tree.under(f"{folder}/{folder}"))
