"""Indexes a tree's test code: each test function, and the helpers, fixtures and constants that it depends on."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.repo.layout import Layout
from gatekeeper.syntax.source import Function, Parser, Source, blocks_in, bound_by, dotted, is_inert, names_in
from gatekeeper.system.cache import digest

_AMBIENT = re.compile(r"(?i)pytest_|pytestmark|collect_ignore|(async)?(set_?up|tear_?down)|run$|__")
_TAKES_AN_ATTRIBUTES_NAME = frozenset(
    {"getattr", "setattr", "delattr", "hasattr", "object", "spy", "patch", "import_module"}
)
_NOISE = frozenset({"ctx", "type_comment", "kind", "returns", "annotation", "type_params"})


def shape(node: object, blank: frozenset[str] = frozenset()) -> object:
    """Code without what cannot change its behaviour: layout, docstrings, annotations.

    To compare across a renaming, pass the old and new names as `blank`. Imports are then left out too.
    """
    if isinstance(node, list):
        kept = (item for item in node if not (blank and _is_about_imports(item)))
        return [shape(item, blank) for item in kept if not is_inert(item)]
    if isinstance(node, ast.AnnAssign) and node.value:
        return "Assign", [shape(node.target, blank)], shape(node.value, blank)
    if isinstance(node, ast.If):  # flat, since a long `elif` chain is nested too deeply for recursion
        branches = [node]
        while len(branches[-1].orelse) == 1 and isinstance(branches[-1].orelse[0], ast.If):
            branches.append(branches[-1].orelse[0])
        return (
            "If",
            [shape([branch.test, branch.body], blank) for branch in branches],
            shape(branches[-1].orelse, blank),
        )
    if blank and isinstance(node, ast.Call) and dotted(node.func).rpartition(".")[2] in _TAKES_AN_ATTRIBUTES_NAME:
        named = [shape(arg.value if isinstance(arg, ast.Constant) else arg, blank) for arg in node.args[:2]]
        return "Call", shape(node.func, blank), named, shape([node.args[2:], node.keywords], blank)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "." not in node.value:
        return "Constant", node.value  # data, even if it is spelled like a name that was changed
    if isinstance(node, ast.AST):
        return type(node).__name__, *(shape(getattr(node, f, None), blank) for f in node._fields if f not in _NOISE)
    if blank and isinstance(node, str) and re.fullmatch(r"\w+(\.\w+)+", node):  # as in `patch("shop.cart.total")`
        *modules, name = node.split(".")
        return (blank.isdisjoint(modules) and modules, shape(name, blank))
    return "_" if isinstance(node, str) and node in blank else node


def _is_about_imports(node: object) -> bool:
    extends_the_path = isinstance(node, ast.Expr) and dotted(node.value) in ("sys.path.insert", "sys.path.append")
    return extends_the_path or isinstance(node, ast.Import | ast.ImportFrom | Imported)


class Imported(ast.List):
    """Where an imported name comes from, as a list of names."""


@dataclass(eq=False)
class Module:
    """One file of test code."""

    file: Source
    functions: dict[str, Function] = field(default_factory=dict)  # by qualified name
    named: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))  # what defines each name
    members: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))  # what runs by itself
    methods: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))  # the rest; no tests
    ambient: list[ast.AST] = field(default_factory=list)  # what affects a test without being named by it
    imports: list[tuple[int, str]] = field(default_factory=list)  # level and dotted name

    def __post_init__(self) -> None:
        self._index(self.file.module.body, "")

    @cached_property
    def _used(self) -> set[str]:
        return names_in(self.file.module)

    def holds_tests(self, class_name: str) -> bool:
        return any(f"{class_name}.test" in name for name in self.functions)

    def _index(self, body: list[ast.stmt], owner: str) -> None:
        for node in body:
            if isinstance(node, ast.If | ast.Try | ast.With):
                if "__main__" not in self.file.line(node.lineno):
                    self._index([c for c in _nested(node) if isinstance(c, ast.stmt)], owner)
            elif isinstance(node, ast.ClassDef):
                header = ast.Tuple([*node.decorator_list, *node.bases, *(k.value for k in node.keywords)], ast.Load())
                self.members[node.name].append(header)
                self._index(node.body, f"{owner}{node.name}.")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._import(node)
            elif not is_inert(node) and not isinstance(node, ast.Pass):
                self._define(node, owner)

    def _define(self, node: ast.stmt, owner: str) -> None:
        names = bound_by(node)
        if isinstance(node, Function):
            self.functions[owner + node.name] = node
            inner = (part for part, _ in blocks_in(node) if isinstance(part, Function))
            self.functions |= {f"{owner}{node.name}.<locals>.{part.name}": part for part in inner}
            decorators = " ".join(map(self.file.text, node.decorator_list))
            if node.name.startswith("test") and "fixture" not in decorators:
                return
            names |= set(re.findall(r"name=.(\w+)", decorators))
            # A function that nothing names was registered by its decorator, as a BDD step is.
            is_registered = decorators and "fixture" not in decorators and not owner and node.name not in self._used
            names |= {"__autouse"} if "autouse" in decorators or is_registered else set()
        ambient = not names or isinstance(node, ast.For | ast.While) or any(map(_AMBIENT.match, names))
        if ambient:
            (self.members[owner.split(".")[-2]] if owner else self.ambient).append(node)
        for name in () if owner else names:
            self.named[name].append(node)
        if owner and not ambient:
            self.methods[owner.split(".")[-2]].append(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        level, module = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            full = f"{module}.{alias.name}".strip(".")
            self.imports += [(level, module), (level, full)]
            # Each part as a name, so that a helper which is imported under another name is still found.
            origin = Imported([ast.Name(part, ast.Load()) for part in full.split(".")], ast.Load())
            self.named[(alias.asname or alias.name).partition(".")[0]].append(origin)


def _nested(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield from ast.iter_child_nodes(child) if isinstance(child, ast.ExceptHandler) else (child,)


@dataclass(frozen=True, eq=False)
class TestFunction:
    outline: Outline
    module: Module
    qualname: str
    user: str  # the file that it is collected from, which differs for a mixin
    classes: tuple[str, ...]  # the classes that it is collected from

    @property
    def node(self) -> Function:
        return self.module.functions[self.qualname]

    @property
    def path(self) -> str:
        return self.module.file.path

    @property
    def line(self) -> int:
        return self.node.lineno

    @cached_property
    def body(self) -> str:
        """A digest that stays the same when the function is only renamed, moved or given other parameter sets."""
        return digest(shape([self.node.args, self.node.body]))

    @cached_property
    def support(self) -> list[ast.AST]:
        """The helpers, fixtures, constants and hooks behind it. Found by name, which errs towards too many."""
        modules = self.outline.visible_from(self.user, self.path)
        found = {id(node): node for module in modules for node in module.ambient}
        seen: set[str] = set()
        suites = {*self.classes, *self.qualname.split(".")[:-1]}
        wanted = names_in(self.node, *found.values()) | suites
        while wanted := wanted - seen:
            seen |= wanted
            more = []
            for module in modules:
                more += [n for name in wanted for n in (*module.named.get(name, ()), *module.members.get(name, ()))]
                # The source may call any method of a fake. A test class's methods matter only where they are named.
                more += [
                    node
                    for name in seen & module.methods.keys()
                    for node in module.methods[name]
                    if not module.holds_tests(name) or bound_by(node) & seen or not isinstance(node, Function)
                ]
            more = [node for node in more if id(node) not in found and node is not self.node]
            found |= {id(node): node for node in more}
            wanted = names_in(*more)
        return list(found.values())

    def supports(self, blank: frozenset[str] = frozenset()) -> dict[str, ast.AST]:
        """Its support, by digest. Where names are blanked for a renaming, their imports are left out too."""
        nodes = (node for node in self.support if not (blank and _is_about_imports(node)))
        return {self.outline.digest(node, blank): node for node in nodes}

    def fingerprint(self, blank: frozenset[str] = frozenset()) -> str:
        """A digest that changes whenever the function or any test code behind it does."""
        own = shape([self.node.args, self.node.body, self.node.decorator_list], blank)
        return digest(own, sorted(self.supports(blank)))

    @cached_property
    def names(self) -> set[str]:
        return names_in(self.node, *self.support)

    @property
    def statements(self) -> list[ast.stmt]:
        """Its own, and those of the helpers and fixtures behind it."""
        return [part for node in (self.node, *self.support) for part in ast.walk(node) if isinstance(part, ast.stmt)]

    @cached_property
    def literals(self) -> list[object]:
        nodes = (part for node in (self.node, *self.support) for part in ast.walk(node))
        return [part.value for part in nodes if isinstance(part, ast.Constant)]


@dataclass(eq=False)
class Outline:
    parser: Parser
    layout: Layout
    _modules: dict[str, Module | None] = field(default_factory=dict)
    _visible: dict[tuple[str, ...], list[Module]] = field(default_factory=dict)
    _digests: dict[tuple[ast.AST, frozenset[str]], str] = field(default_factory=dict)

    def module(self, path: str) -> Module | None:
        if path not in self._modules:
            file = self.parser.read(self.layout.tree, path)
            self._modules[path] = Module(file) if file else None
        return self._modules[path]

    def function(self, test: str, homes: tuple[tuple[str, str], ...]) -> TestFunction | None:
        """The function behind a pytest id; None for a doctest or another plugin's kind of test."""
        user, *classes = test.partition("[")[0].split("::")[:-1] or [test]
        for path, qualname in homes:
            if (module := self.module(path)) and qualname in module.functions:
                return TestFunction(self, module, qualname, user, tuple(classes))
        return None

    def digest(self, node: ast.AST, blank: frozenset[str]) -> str:
        if (node, blank) not in self._digests:
            self._digests[node, blank] = digest(shape(node, blank))
        return self._digests[node, blank]

    def visible_from(self, *paths: str) -> list[Module]:
        """These files, the conftest files above them, and the test code that any of those import."""
        if paths not in self._visible:
            folders = ["/".join(paths[0].split("/")[:depth]) for depth in range(paths[0].count("/") + 1)]
            above = [posixpath.join(folder, name) for folder in folders for name in ("conftest.py", "__init__.py")]
            queue, found = [*paths, *filter(self.layout.is_check, above)], {}
            for path in queue:
                if path not in found and (module := self.module(path)):
                    found[path] = module
                    queue += self._imported(module)
            self._visible[paths] = list(found.values())
        return self._visible[paths]

    def _imported(self, module: Module) -> Iterator[str]:
        plugins = [part for node in module.named.get("pytest_plugins", ()) for part in ast.walk(node)]
        listed = [(0, str(part.value)) for part in plugins if isinstance(part, ast.Constant)]
        for _, name in (*module.imports, *listed):
            tail = "/" + name.replace(".", "/")
            yield from (path for path in self._by_name.get(name.rpartition(".")[2], ()) if _stem(path).endswith(tail))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.layout.tree.files:
            if path.endswith(".py") and self.layout.is_check(path):
                found[posixpath.basename(_stem(path))].append(path)
        return found


def _stem(path: str) -> str:
    return "/" + path.removesuffix(".py").removesuffix("/__init__")
