"""One side of a change, seen as a Python project: what it declares, and which of its modules are the product.

Three sets of files lie inside one another:

- the *source*: every Python file but the tests and the verifiers (`Layout.is_source`);
- the *packages*: the source without tooling, such as setup.py and scripts/ (`Layout.is_in_package`);
- the *product*: those packages that users run or import, and what they need (`Project.is_product`).
"""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gatekeeper.project import entry_points
from gatekeeper.project.entry_points import EntryPoint
from gatekeeper.project.modules import Modules
from gatekeeper.repo import requirements, tool_settings
from gatekeeper.repo.requirements import Dependency
from gatekeeper.repo.tree import Tree
from gatekeeper.syntax.imports import When

# Words in the name of a top-level package that is there for the developers. Used only where nothing names the product.
_NOT_THE_PRODUCT = re.compile(
    r"(?i)(^|_)(evals?|evaluations?|experiments?|notebooks?|demos?|samples?|examples?|scripts?|tools?|dev|devtools"
    r"|bench\w*|tests?|deploy\w*|infra|hooks?|build|debug|research|scratch|skills|docs?)($|_)"
)
# In an __init__.py: it offers names to import. Its version does not count.
_EXPORTS = re.compile(r"(?m)^(from (\.|\w+\.)\S* import (?!.*version)|__all__)")
# In the packaging files: it has a command, or says that it is not to be installed.
_DECLARES_A_PROGRAM = re.compile(
    r"\[(project|tool\.poetry)\.(gui-)?scripts\]|console_scripts|package(-mode)? *= *false"
)
_PYTHON_REQUIRES = re.compile(r"""python_requires\s*=\s*["']?([^"'\n]+)""")
_FILES_THAT_START_A_PROGRAM = ("Dockerfile", "Procfile", "main.py", "app.py")
_MODULES_THAT_START_A_PROGRAM = ("__main__.py", "main.py", "app.py", "wsgi.py")


@dataclass(frozen=True, eq=False)
class Project(Modules):
    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return requirements.toml(self.tree, "pyproject.toml")

    def setting(self, dotted_key: str, default: Any = None) -> Any:
        """A value in pyproject.toml; `default` if there is none, or it is of another type."""
        return tool_settings.nested(self.pyproject, dotted_key, default)

    @cached_property
    def name(self) -> str:
        return requirements.project_name(self.tree)

    @cached_property
    def entry_points(self) -> list[EntryPoint]:
        return entry_points.declared_in(self.tree)

    @cached_property
    def python_requirements(self) -> list[str]:
        """The versions of Python that it declares, as they are written, such as ">=3.10"."""
        for_setuptools = _PYTHON_REQUIRES.findall(self.tree.text("setup.py") + self.tree.text("setup.cfg"))
        in_pyproject = (self.setting(key, "") for key in ("project.requires-python", "tool.poetry.dependencies.python"))
        return [*filter(None, in_pyproject), *for_setuptools]

    def with_appended(self, path: str, text: str) -> Tree:
        """Return its tree with more lines at the end of one file."""
        return self.tree.overlay({path: (self.tree.read(path) or b"") + f"\n\n{text}\n".encode()})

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

    @property
    def is_package(self) -> bool:
        """Whether it is meant to be installed, as opposed to run from its folder."""
        switches = ("tool.uv.package", "tool.poetry.package-mode", "tool.pdm.distribution")
        return bool(self.name or "setup.py" in self.tree) and all(self.setting(key, True) for key in switches)

    @property
    def builds_a_wheel(self) -> bool:
        return self.is_package and ("build-system" in self.pyproject or "setup.py" in self.tree)

    @cached_property
    def is_django_site(self) -> bool:
        """As opposed to a reusable app that keeps a manage.py for its tests."""
        servers = (path for path in self.sources if path.endswith(("/wsgi.py", "/asgi.py")))
        return bool(self.layout.manage_py) and (not self.builds_a_wheel or any(map(self.is_product, servers)))

    @property
    def is_library(self) -> bool:
        """Whether other projects may install it and import from it."""
        return self.is_package and not self.is_django_site

    def is_only_run(self, path: str) -> bool:
        """Whether the package that holds `path` is started as a program, and offers nothing to import."""
        tree = self.tree
        package = next(each for each in self.layout.packages if path == each or path.startswith(f"{each}/"))
        if _EXPORTS.search(tree.text(f"{package}/__init__.py")) or f"{package}/py.typed" in tree:
            return False
        packaging = tree.text("pyproject.toml") + tree.text("setup.py") + tree.text("setup.cfg")
        starters = (*_FILES_THAT_START_A_PROGRAM, *(f"{package}/{name}" for name in _MODULES_THAT_START_A_PROGRAM))
        return bool(self.layout.manage_py or _DECLARES_A_PROGRAM.search(packaging) or any(p in tree for p in starters))

    def is_product(self, path: str) -> bool:
        return self.layout.is_source(path) and self.module_of(path).partition(".")[0] in self.product

    @cached_property
    def product(self) -> frozenset[str]:
        """The names of the top-level packages and modules that users run, as opposed to the tools beside them."""
        in_packages = {name: path for name, path in self.modules.items() if self.layout.is_in_package(path)}
        candidates = {
            _top(name)
            for name, path in in_packages.items()
            if path in self.layout.packages or self._can_be_imported(_top(name))
        }
        found = candidates & self._named_as_the_product(in_packages)
        found = found or {top for top in candidates if not _NOT_THE_PRODUCT.search(top)}
        return frozenset(self._with_what_they_import(found))

    def _named_as_the_product(self, in_packages: dict[str, str]) -> set[str]:
        """The top-level names that an entry point, the project's name or a src/ folder points to."""
        if self.layout.manage_py and "build-system" not in self.pyproject:
            return set()  # a Django site is all its apps, whatever it is called
        under_src = (name for name, path in in_packages.items() if "src" in path.split("/")[:-1])
        return {*map(_top, under_src), *(_top(entry.module) for entry in self.entry_points), self._own_top_name}

    def _with_what_they_import(self, tops: set[str]) -> set[str]:
        if not (others := self.top_names - tops):
            return tops
        paths = [path for name, path in self.modules.items() if _top(name) in tops]
        statement = rf"(?m)^[ \t]*(?:from|import) ({'|'.join(others)})\b"
        needed = (each for path in self.mentioning(statement, paths) for each in self.imports(path))
        more = others & {each.top for each in needed if each.when is not When.IF_POSSIBLE}
        return self._with_what_they_import(tops | more) if more else tops

    def _can_be_imported(self, top: str) -> bool:
        """False for a plain folder of scripts, which has no __init__.py and which nothing imports."""
        return top in self.modules or top == self._own_top_name or top in self._imported_namespaces

    @property
    def _own_top_name(self) -> str:
        return self.name.replace("-", "_")

    @cached_property
    def _imported_namespaces(self) -> frozenset[str]:
        under_src = {_top(name) for name, path in self.modules.items() if path.startswith("src/")}
        namespaces = self.top_names - self.modules.keys()
        return frozenset(top for top in namespaces if top in under_src or self.is_imported(top))


def _top(module: str) -> str:
    return module.partition(".")[0]
