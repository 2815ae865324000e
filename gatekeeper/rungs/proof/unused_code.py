"""Finds new code that was never wired in: a private function, or a class of an application, that only tests use."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.syntax.source import Definition, Source, dotted, is_inert

_PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "dataclass", "cache", "lru_cache", "contextmanager", "final"}
)
# A framework finds such classes by itself, or they are there to be imported.
_FOUND_OTHERWISE = re.compile(
    r"Model|Command|Migration|Config|^Base$|Error|Exception|Warning|Admin|Enum|Protocol|ABC|Task"
)
_DISCOVERS = re.compile(r"__subclasses__|__init_subclass__|iter_modules|walk_packages|getmembers|globals\(\)")
_FOR_TESTS = re.compile(r"(?i)reset|clear|for_?test|testing|fake|mock|stub|dummy|in_?memory")
_WORD = re.compile(r"[\w-]+")
_WIRING = re.compile(
    r"\.(py|pyi|pyx|toml|cfg|ini|ya?ml|json|html|j2|jinja2?|txt|sh|conf)$|(^|/)(Dockerfile|Procfile|Makefile)$"
)


def findings(context: Context) -> Iterator[Finding]:
    code, head = context.code, context.change.head
    new = [
        (file, node)
        for path, statements in code.statements.items()
        if code.layout.is_in_package(path) and not code.layout.is_check(path) and (file := code.file(path))
        for node in statements
        if isinstance(node, Definition) and _needs_a_caller(file, node)
    ]
    if not new:
        return
    head.load(paths := [path for path in head.files if _WIRING.search(path)])
    texts = {path: head.text(path) for path in paths}
    tests = " ".join(text for path, text in texts.items() if path.endswith(".py") and code.layout.is_test(path))
    product = {path: text for path, text in texts.items() if not code.layout.is_test(path)}
    before = " ".join(context.change.base.text(path) for path in context.change.touched if path.endswith(".py"))
    for file, node in new:
        word = re.compile(rf"\b{re.escape(node.name)}\b")
        if word.search(before) or not word.search(tests):
            continue
        is_private = node.name[0] == "_" or any(re.match(r"_[^_]", part) for part in file.path.split("/")[1:])
        if not (is_private or (context.project.is_only_run(file.path) and isinstance(file.parents[node], ast.Module))):
            continue
        if any(_uses(context, path, node) for path, text in product.items() if word.search(text)):
            continue
        if not (_may_be_looked_up(file, node, product) or _is_named_in_data(context, file, node.name, product)):
            is_clear = is_private or isinstance(node, ast.ClassDef)
            message = f"only tests use the new `{node.name}`: nothing in the project's own code does"
            yield finding(
                "proof/never-used" if is_clear else "proof/may-be-unfinished", message, file.path, node.lineno
            )


def _needs_a_caller(file: Source, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    """False for what a decorator, a base class or Python itself may call."""
    owner = file.parents[node]
    is_own = isinstance(owner, ast.Module) or (
        isinstance(owner, ast.ClassDef) and not owner.bases and node.name[0] == "_"
    )
    if not is_own or node.name.endswith("__") or _FOR_TESTS.search(node.name):
        return False
    if not {dotted(decorator).rpartition(".")[2] for decorator in node.decorator_list} <= _PLAIN_DECORATORS:
        return False
    return not any(_FOUND_OTHERWISE.search(dotted(base).rpartition(".")[2]) for base in getattr(node, "bases", ()))


def _uses(context: Context, path: str, definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> bool:
    """Whether a file that has the name does more than mention it in a comment, or define it."""
    if not path.endswith(".py") or not (file := context.code.file(path)):
        return True
    name = definition.name
    for node, parent in file.parents.items():
        match node:
            case ast.Name(id=found) | ast.Attribute(attr=found) if found == name:
                if definition not in file.around(node):
                    return True
            case ast.Constant(value=str(text)) if re.search(rf"(^|[.:]){re.escape(name)}$", text) and not is_inert(
                parent
            ):
                return True
            case ast.alias(name=found, asname=alias) if found == name and (alias or path.endswith("__init__.py")):
                return True
    return False


def _may_be_looked_up(
    file: Source, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, product: dict[str, str]
) -> bool:
    """By a computed name, as in `getattr(self, f"_on_{event}")`, or by a search of modules or subclasses."""
    prefixes = (part.value for part in file.parents if isinstance(part, ast.Constant) and isinstance(part.value, str))
    if "getattr" in product.get(file.path, "") and any(
        len(text) > 2 and node.name.startswith(text) for text in prefixes
    ):
        return True
    module = posixpath.basename(file.path.removesuffix(".py"))
    is_exported = any(re.search(rf"\b{re.escape(module)} import \*", text) for text in product.values())
    return node.name[0] != "_" and (is_exported or any(map(_DISCOVERS.search, product.values())))


def _is_named_in_data(context: Context, file: Source, name: str, product: dict[str, str]) -> bool:
    """Some code takes names from its module, and the change spells this one, as "count_words" for CountWordsSkill."""
    module = posixpath.basename(file.path.removesuffix(".py"))
    if not any(f"getattr({module}," in text for text in product.values()):
        return False
    letters = name.lower().replace("_", "")
    for path in context.change.touched.intersection(product) - {file.path}:
        new_words = {*_WORD.findall(product[path])} - {*_WORD.findall(context.change.base.text(path))}
        spellings = (word.lower().replace("_", "").replace("-", "") for word in new_words)
        if any(2 * len(spelling) > len(letters) and spelling in letters for spelling in spellings):
            return True
    return False
