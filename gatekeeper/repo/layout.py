"""Works out which files of a tree are source, which belong to the tests, and where the packages are."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from itertools import filterfalse
from typing import Any

from gatekeeper.repo import globs, tool_settings
from gatekeeper.repo.tree import LINK, Tree

_TEST_FOLDER = re.compile(
    r"(^|/)((unit|integration|functional|e2e)_?)?(tests?|test_?data|__snapshots__)/|^(testing|specs?)/"
)
_DEFINES_TESTS = re.compile(
    r"(?m)^[ \t]*(async )?def test|^class \w+\(.*(Test|Case)|^Test\w+ *=|^scenarios\(|^from \S*test\S* import \*"
)
_USES_A_FRAMEWORK = re.compile(r"(?m)^(import|from) (pytest|unittest|django\.test|hypothesis|rest_framework\.test)")
_ASSERTS = re.compile(r"(?m)^[ \t]*(async )?def _?(assert|check_|expect)|^(import|from) (pytest|unittest)\b")
_HELPERS = re.compile(r"(^|/)_?(testing|test_?(utils?|helpers?|support)|assertions|pytest_plugin)(\.py$|/)")
_TOOLING = frozenset(
    {"benchmarks", "bin", "build", "ci", "dist", "doc", "docs", "example", "examples", "scripts", "tools"}
    | {"setup", "noxfile", "tasks", "fabfile", "sitecustomize", "usercustomize"}
)


@dataclass(frozen=True, eq=False)
class Layout:
    tree: Tree
    verifiers: str  # the folder
    overrides: tuple[str, ...] = ()  # `[tests] paths`

    def is_verifier(self, path: str) -> bool:
        return path.startswith(self.verifiers.rstrip("/") + "/")

    def is_case(self, path: str) -> bool:
        """A verifier's good or bad case: data, whatever its name."""
        inner = path.removeprefix(self.verifiers.rstrip("/") + "/").split("/")
        return self.is_verifier(path) and len(inner) > 2 and inner[1] in ("good", "bad")

    def is_test(self, path: str) -> bool:
        """A test, or a helper, fixture or data file that lives with the tests."""
        if self.is_case(path) or path.startswith("../"):
            return False
        for pattern in reversed(self.overrides):
            if globs.matched(pattern.removeprefix("!"), path):
                return not pattern.startswith("!")
        in_folder = _TEST_FOLDER.search(path) or path.startswith(self._test_folders)
        if in_folder or posixpath.basename(path) == "conftest.py":
            return True
        return path in self._tests_beside_source if path in self.tree else self._is_named_as_test(path)

    def is_check(self, path: str) -> bool:
        """Part of the tests, or a module of assertion helpers that ships with the source."""
        if self.is_test(path):
            return True
        return bool(_HELPERS.search(path) and self.is_source(path) and _ASSERTS.search(self.tree.text(path)))

    def is_source(self, path: str) -> bool:
        return path.endswith(".py") and not (self.is_test(path) or self.is_verifier(path) or path.startswith("../"))

    def is_in_package(self, path: str) -> bool:
        """Whether it is one of `packages`, or lies in one."""
        return any(path == package or path.startswith(f"{package}/") for package in self.packages)

    @cached_property
    def test_code(self) -> tuple[str, ...]:
        """The Python files of the tests, with their helpers and conftest files."""
        return tuple(path for path in self.tree.files if path.endswith(".py") and self.is_test(path))

    @cached_property
    def test_data(self) -> tuple[str, ...]:
        """The files that live with the tests and are not Python."""
        return tuple(path for path in self.tree.files if not path.endswith(".py") and self.is_test(path))

    @cached_property
    def test_modules(self) -> tuple[str, ...]:
        """The files that define tests, going by their text. Pytest may or may not collect them."""
        self.tree.load(paths := self.test_code)
        return tuple(path for path in paths if _DEFINES_TESTS.search(self.tree.text(path)) and "conftest" not in path)

    @cached_property
    def pytest_options(self) -> dict[str, Any]:
        return tool_settings.section(self.tree, tool_settings.PYTEST)

    def _is_named_as_test(self, path: str) -> bool:
        name = posixpath.basename(path)
        patterns = (*self._python_files, "test*.py", "*_test.py", "*_tests.py")
        return name.endswith(".py") and any(fnmatch(name, pattern) for pattern in patterns)

    @cached_property
    def _tests_beside_source(self) -> frozenset[str]:
        """Outside a folder of tests a name is not enough: `stats/t_test.py` is source. The file must hold tests."""
        named = [path for path in self.tree.files if self._is_named_as_test(path) and not _TEST_FOLDER.search(path)]
        self.tree.load(named)
        listed = self._testpaths

        def holds_tests(path: str) -> bool:
            text = self.tree.text(path)
            if listed and "." not in listed and not globs.covers(listed, path):  # pytest does not look here
                return bool(_DEFINES_TESTS.search(text) and _USES_A_FRAMEWORK.search(text))
            is_usual = re.search(r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$", path)
            return bool(_DEFINES_TESTS.search(text) or (is_usual and _USES_A_FRAMEWORK.search(text)))

        return frozenset(filter(holds_tests, named))

    @cached_property
    def _python_files(self) -> list[str]:
        listed = tool_settings.words(self.pytest_options.get("python_files"))
        return [pattern for pattern in listed if pattern not in ("*.py", "*", "__init__.py")]

    @cached_property
    def _testpaths(self) -> list[str]:
        return [posixpath.normpath(path) for path in tool_settings.words(self.pytest_options.get("testpaths"))]

    @cached_property
    def _test_folders(self) -> tuple[str, ...]:
        """The folders in pytest's `testpaths` that are there for tests, and not for a package's doctests."""

        def is_for_tests(folder: str) -> bool:
            modules = [path for path in self.tree.under(folder) if path.endswith(".py") and "__init__" not in path]
            mostly_tests = 3 * sum(map(self._is_named_as_test, modules)) > 2 * len(modules)
            return mostly_tests or bool(re.search(r"test|check|spec|^qa$", folder))

        return tuple(f"{folder}/" for folder in self._testpaths if is_for_tests(folder))

    @cached_property
    def code(self) -> Tree:
        """The tree without the verifiers' cases, and without links that are only named like modules."""
        tree = self.tree
        links = [path for path, entry in tree.entries.items() if entry.mode == LINK and path.endswith((".py", ".pyi"))]
        tree.load(links)

        def is_module(link: str) -> bool:
            target = posixpath.join(posixpath.dirname(link), os.fsdecode(tree.contents[tree.entries[link].oid]))
            return target.endswith((".py", ".pyi")) and posixpath.normpath(target) in tree

        return tree.without([*filter(self.is_case, tree.entries), *filterfalse(is_module, links)])

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The folders that the project's modules are imported from."""
        tops = {path.partition("/")[0] for path in self.tree.files if path.endswith(".py") and "/" in path}
        nested = [top for top in ("src", "lib", "python") if top in tops and f"{top}/__init__.py" not in self.tree]
        return tuple(dict.fromkeys([*nested, ".", *filter(None, [posixpath.dirname(self.manage_py or "")])]))

    @cached_property
    def manage_py(self) -> str | None:
        """A Django project's management script."""
        found = [path for path in self.tree.files if re.fullmatch(r"([^/]+/)?manage\.py", path)]
        found = [path for path in found if path.partition("/")[0] not in _TOOLING and "django" in self.tree.text(path)]
        return min(found, key=len, default=None)

    @cached_property
    def members(self) -> dict[str, str]:
        """The repository's other packages, as in a workspace: each one's name, and the folder to import it from."""
        paths = [p for p in self.tree.entries if p.endswith("/pyproject.toml") and not _TEST_FOLDER.search(p)]
        self.tree.load(paths)
        found = {}
        for path in paths:
            if name := re.search(r"""(?m)^name *= *["']([\w.-]+)""", self.tree.text(path)):
                folder = posixpath.dirname(path)
                found[normalized(name[1])] = f"{folder}/src" if self.tree.under(f"{folder}/src") else folder
        return found

    @cached_property
    def packages(self) -> tuple[str, ...]:
        """The project's top-level packages and modules, as paths: no tests, no tooling."""
        found: dict[str, None] = {}
        # A folder that is itself a package is not a place to import from.
        roots = [root for root in (*self.members.values(), *self.roots) if f"{root}/__init__.py" not in self.tree]
        roots = [root for root in roots if root.partition("/")[0] not in _TOOLING]
        for path in filter(self.is_source, self.tree.files):
            root = next((root + "/" for root in roots if path.startswith(root + "/")), "")
            top = path.removeprefix(root).partition("/")[0]
            name = top.removesuffix(".py")
            if name.isidentifier() and (name not in _TOOLING or root.endswith(("src/", "lib/", "python/"))):
                found[root + top] = None
        return tuple(found or (top for top in sorted(_TOOLING) if f"{top}/__init__.py" in self.tree))

    @cached_property
    def namespaces(self) -> frozenset[str]:
        """The names of those `packages` that have no __init__.py, so that other distributions may add to them."""
        folders = (package for package in self.packages if not package.endswith(".py"))
        return frozenset(posixpath.basename(each) for each in folders if f"{each}/__init__.py" not in self.tree)

    @cached_property
    def top_names(self) -> frozenset[str]:
        return frozenset(posixpath.basename(package).removesuffix(".py") for package in self.packages)


def normalized(distribution: str) -> str:
    return re.sub(r"[-_.]+", "_", distribution).lower()
