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
from gatekeeper.syntax.source import (
    Function,
    Parser,
    Source,
    blocks_in,
    bound_by,
    dotted,
    is_inert,
    last_name,
    names_in,
)
from gatekeeper.system.cache import digest

# The start of a name that pytest, unittest or Python itself uses, with no mention of it in a test.
_USED_BY_THE_RUNNER = re.compile(r"(?i)pytest_|pytestmark|collect_ignore|(async)?(set_?up|tear_?down)|run$|__")
# In a call of these, a string among the first two arguments is the name of some code. "object" is `patch.object`.
_TAKES_NAME_AS_STRING = frozenset(
    {"getattr", "setattr", "delattr", "hasattr", "object", "spy", "patch", "import_module"}
)
_FIELDS_WITHOUT_EFFECT = frozenset({"ctx", "type_comment", "kind", "returns", "annotation", "type_params"})


def shape(node: object, renamed: frozenset[str] = frozenset()) -> object:
    """Return a value to compare code by. It leaves out layout, docstrings and annotations.

    To compare across a renaming, pass the old and the new names as `renamed`. They then all count as one name, and
    imports are left out.
    """
    if isinstance(node, list):
        kept = (item for item in node if not (renamed and _is_about_imports(item)))
        return [shape(item, renamed) for item in kept if not is_inert(item)]
    if isinstance(node, ast.AnnAssign) and node.value:
        return "Assign", [shape(node.target, renamed)], shape(node.value, renamed)
    if isinstance(node, ast.If):
        return _shape_of_if(node, renamed)
    if renamed and isinstance(node, ast.Call) and last_name(node.func) in _TAKES_NAME_AS_STRING:
        names = [shape(arg.value if isinstance(arg, ast.Constant) else arg, renamed) for arg in node.args[:2]]
        return "Call", shape(node.func, renamed), names, shape([node.args[2:], node.keywords], renamed)
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "." not in node.value:
        return "Constant", node.value  # data, even if it is spelled like a name that was changed
    if isinstance(node, ast.AST):
        fields = (getattr(node, name, None) for name in node._fields if name not in _FIELDS_WITHOUT_EFFECT)
        return type(node).__name__, *(shape(value, renamed) for value in fields)
    if renamed and isinstance(node, str):
        return _shape_of_name(node, renamed)
    return node


def _shape_of_if(node: ast.If, renamed: frozenset[str]) -> object:
    """Return the shape of an `if` with its `elif` branches in one list. A long chain is too deep for recursion."""
    branches = [node]
    while len(branches[-1].orelse) == 1 and isinstance(branches[-1].orelse[0], ast.If):
        branches.append(branches[-1].orelse[0])
    return (
        "If",
        [shape([branch.test, branch.body], renamed) for branch in branches],
        shape(branches[-1].orelse, renamed),
    )


def _shape_of_name(name: str, renamed: frozenset[str]) -> object:
    """Return "_" for a renamed name. In "shop.cart.total", leave out the modules if any of them was renamed."""
    if re.fullmatch(r"\w+(\.\w+)+", name):
        *modules, last = name.split(".")
        kept_modules = modules if renamed.isdisjoint(modules) else False
        return kept_modules, _shape_of_name(last, renamed)
    return "_" if name in renamed else name


def _is_about_imports(node: object) -> bool:
    extends_the_path = isinstance(node, ast.Expr) and dotted(node.value) in ("sys.path.insert", "sys.path.append")
    return extends_the_path or isinstance(node, ast.Import | ast.ImportFrom | Imported)


class Imported(ast.List):
    """A node that stands for an import. `from shop import cart` gives the list of names `[shop, cart]`."""


@dataclass(eq=False)
class Module:
    """One file of test code."""

    file: Source
    functions: dict[str, Function] = field(default_factory=dict)  # by qualified name
    # By name: the statements at the top of the module that define it.
    named: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))
    # By class: its header, and what takes effect without being named, such as `setUp`.
    ambient_in_class: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))
    # By class: its other methods and attributes, but not its tests.
    named_in_class: dict[str, list[ast.AST]] = field(default_factory=lambda: defaultdict(list))
    # What is at the top of the module and affects a test without being named by it, such as a hook.
    ambient: list[ast.AST] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)  # dotted names, without the leading dots of a relative import

    def __post_init__(self) -> None:
        self._index(self.file.module.body, "")

    @cached_property
    def _names_mentioned(self) -> set[str]:
        return names_in(self.file.module)

    def holds_tests(self, class_name: str) -> bool:
        return any(f"{class_name}.test" in name for name in self.functions)

    def _index(self, body: list[ast.stmt], prefix: str) -> None:
        """`prefix` is "" at the top of the module, and "Outer.Inner." in a class."""
        for node in body:
            if isinstance(node, ast.If | ast.Try | ast.With):
                if "__main__" not in self.file.line(node.lineno):
                    self._index(_statements_directly_in(node), prefix)
            elif isinstance(node, ast.ClassDef):
                header = ast.Tuple([*node.decorator_list, *node.bases, *(k.value for k in node.keywords)], ast.Load())
                self.ambient_in_class[node.name].append(header)
                self._index(node.body, f"{prefix}{node.name}.")
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._index_import(node)
            elif isinstance(node, Function):
                self._index_function(node, prefix)
            elif not is_inert(node) and not isinstance(node, ast.Pass):
                names = bound_by(node)
                self._add_support(node, prefix, names, is_ambient=not names or isinstance(node, ast.For | ast.While))

    def _index_function(self, node: Function, prefix: str) -> None:
        self.functions[prefix + node.name] = node
        inner = (part for part, _ in blocks_in(node) if isinstance(part, Function))
        self.functions |= {f"{prefix}{node.name}.<locals>.{part.name}": part for part in inner}
        decorators = " ".join(map(self.file.text, node.decorator_list))
        is_fixture = "fixture" in decorators
        if node.name.startswith("test") and not is_fixture:
            return
        names = {node.name, *re.findall(r"name=.(\w+)", decorators)}  # as in `@fixture(name="db")`
        # A function that nothing names was registered by its decorator, as a BDD step is.
        is_registered = bool(decorators) and not is_fixture and not prefix and node.name not in self._names_mentioned
        self._add_support(node, prefix, names, is_ambient="autouse" in decorators or is_registered)

    def _add_support(self, node: ast.stmt, prefix: str, names: set[str], is_ambient: bool) -> None:
        """Note a statement that is no test, and that defines `names`."""
        is_ambient = is_ambient or any(map(_USED_BY_THE_RUNNER.match, names))
        if prefix:
            class_name = prefix.removesuffix(".").rpartition(".")[2]
            by_class = self.ambient_in_class if is_ambient else self.named_in_class
            by_class[class_name].append(node)
            return
        if is_ambient:
            self.ambient.append(node)
        for name in names:
            self.named[name].append(node)

    def _index_import(self, node: ast.Import | ast.ImportFrom) -> None:
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            full = f"{module}.{alias.name}".strip(".")
            self.imports += [module, full]
            # Each part as a name, so that a helper which is imported under another name is still found.
            origin = Imported([ast.Name(part, ast.Load()) for part in full.split(".")], ast.Load())
            self.named[(alias.asname or alias.name).partition(".")[0]].append(origin)

    def definitions_of(self, names: set[str]) -> list[ast.AST]:
        """Return the statements that define these names. For a class, that is only its `ambient_in_class`."""
        return [node for name in names for node in (*self.named.get(name, ()), *self.ambient_in_class.get(name, ()))]

    def methods_used(self, names: set[str]) -> Iterator[ast.AST]:
        """Yield the methods and attributes that a test may use, of the classes among `names`.

        A method of a test class counts only if it is among `names` too. In any other class, such as a fake, they all
        count, since the source may call any.
        """
        for class_name in names & self.named_in_class.keys():
            is_test_class = self.holds_tests(class_name)
            for node in self.named_in_class[class_name]:
                if not is_test_class or bound_by(node) & names or not isinstance(node, Function):
                    yield node


def _statements_directly_in(node: ast.stmt) -> list[ast.stmt]:
    """Return the statements one level inside an `if`, a `with` or a `try`, including its `except` blocks."""
    found: list[ast.stmt] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ExceptHandler):
            found += child.body
        elif isinstance(child, ast.stmt):
            found.append(child)
    return found


@dataclass(frozen=True, eq=False)
class TestFunction:
    """A test as it is written. One function may stand behind many of pytest's ids."""

    outline: Outline
    module: Module
    qualname: str
    collected_from: str  # the file in its pytest id, which differs from `path` for a test of a mixin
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
        modules = self.outline.visible_from(self.collected_from, self.path)
        found = dict.fromkeys(node for module in modules for node in module.ambient)
        own_classes = {*self.classes, *self.qualname.split(".")[:-1]}
        new_names = names_in(self.node, *found) | own_classes
        seen: set[str] = set()
        while new_names := new_names - seen:
            seen |= new_names
            reached: list[ast.AST] = []
            for module in modules:
                reached += module.definitions_of(new_names)
                reached += module.methods_used(seen)  # a class and its method may be named in different rounds
            new_nodes = [node for node in reached if node not in found and node is not self.node]
            found |= dict.fromkeys(new_nodes)
            new_names = names_in(*new_nodes)
        return list(found)

    def supports(self, renamed: frozenset[str] = frozenset()) -> dict[str, ast.AST]:
        """Return the nodes of `support` by their digests. `renamed` is as for `shape`."""
        nodes = (node for node in self.support if not (renamed and _is_about_imports(node)))
        return {self.outline.digest(node, renamed): node for node in nodes}

    def fingerprint(self, renamed: frozenset[str] = frozenset()) -> str:
        """A digest that changes whenever the function or any test code behind it does."""
        own = shape([self.node.args, self.node.body, self.node.decorator_list], renamed)
        return digest(own, sorted(self.supports(renamed)))

    @cached_property
    def names(self) -> set[str]:
        return names_in(self.node, *self.support)

    @property
    def statements(self) -> list[ast.stmt]:
        """The statements of the test and of its `support`, at any depth."""
        return [part for node in (self.node, *self.support) for part in ast.walk(node) if isinstance(part, ast.stmt)]

    @cached_property
    def literals(self) -> list[object]:
        nodes = (part for node in (self.node, *self.support) for part in ast.walk(node))
        return [part.value for part in nodes if isinstance(part, ast.Constant)]


@dataclass(eq=False)
class Outline:
    """The test code of one tree."""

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

    def function(self, test: str, definitions: tuple[tuple[str, str], ...]) -> TestFunction | None:
        """Return the function behind a pytest id. None for a doctest or another plugin's kind of test.

        `definitions` are the places where it may be written, each a path and a qualified name.
        """
        collected_from, *names = test.partition("[")[0].split("::")  # "tests/a.py::TestCart::test_total[2]"
        classes = names[:-1]
        for path, qualname in definitions:
            if (module := self.module(path)) and qualname in module.functions:
                return TestFunction(self, module, qualname, collected_from, tuple(classes))
        return None

    def digest(self, node: ast.AST, renamed: frozenset[str]) -> str:
        if (node, renamed) not in self._digests:
            self._digests[node, renamed] = digest(shape(node, renamed))
        return self._digests[node, renamed]

    def visible_from(self, *paths: str) -> list[Module]:
        """These files, the conftest files above the first, and the test code that any of those import."""
        if paths not in self._visible:
            queue, found = [*paths, *filter(self.layout.is_check, _files_loaded_before(paths[0]))], {}
            for path in queue:  # the list grows while it is read
                if path not in found and (module := self.module(path)):
                    found[path] = module
                    queue += self._test_code_imported_by(module)
            self._visible[paths] = list(found.values())
        return self._visible[paths]

    def _test_code_imported_by(self, module: Module) -> Iterator[str]:
        """Every file whose path ends like an imported name, since it is not known which folders are on sys.path."""
        plugin_nodes = (part for node in module.named.get("pytest_plugins", ()) for part in ast.walk(node))
        plugins = [str(part.value) for part in plugin_nodes if isinstance(part, ast.Constant)]
        for name in (*module.imports, *plugins):
            ending = "/" + name.replace(".", "/")
            same_last_name = self._test_code_by_name.get(name.rpartition(".")[2], ())
            yield from (path for path in same_last_name if _module_path(path).endswith(ending))

    @cached_property
    def _test_code_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.layout.tree.files:
            if path.endswith(".py") and self.layout.is_check(path):
                found[posixpath.basename(_module_path(path))].append(path)
        return found


def _files_loaded_before(path: str) -> list[str]:
    """The conftest.py and __init__.py that each folder above `path` may have, from the top down."""
    folders = ["/".join(path.split("/")[:depth]) for depth in range(path.count("/") + 1)]
    return [posixpath.join(folder, name) for folder in folders for name in ("conftest.py", "__init__.py")]


def _module_path(path: str) -> str:
    return "/" + path.removesuffix(".py").removesuffix("/__init__")
