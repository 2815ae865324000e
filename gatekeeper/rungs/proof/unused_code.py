"""Finds new code that was never wired in: a private function, or a class of an application, that only tests use."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.project.model import Project
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Definition, Source, is_inert, last_name

# Any other decorator may register what it decorates.
_PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "dataclass", "cache", "lru_cache", "contextmanager", "final"}
)
# Base classes whose subclasses a framework finds by itself, or that are there to be imported.
_FOUND_OTHERWISE = re.compile(
    r"Model|Command|Migration|Config|^Base$|Error|Exception|Warning|Admin|Enum|Protocol|ABC|Task"
)
_SEARCHES_FOR_CODE = re.compile(r"__subclasses__|__init_subclass__|iter_modules|walk_packages|getmembers|globals\(\)")
_MEANT_FOR_TESTS = re.compile(r"(?i)reset|clear|for_?test|testing|fake|mock|stub|dummy|in_?memory")
_WORD = re.compile(r"[\w-]+")
# The kinds of file that can name a function or a class, and so put it to use.
_WIRING = re.compile(
    r"\.(py|pyi|pyx|toml|cfg|ini|ya?ml|json|html|j2|jinja2?|txt|sh|conf)$|(^|/)(Dockerfile|Procfile|Makefile)$"
)
_SHORTEST_PREFIX = 3  # of a computed name; a shorter string starts many names by chance


def findings(code: ParsedChange, project: Project) -> Iterator[Finding]:
    uses = _Uses(code)
    for file, node in _definitions_that_need_a_caller(code):
        if not uses.is_new_and_tested(node.name):
            continue
        in_a_private_module = any(re.match(r"_[^_]", part) for part in file.path.split("/")[1:])
        is_private = node.name.startswith("_") or in_a_private_module
        # A library's public names are there for its users.
        has_no_outside_users = is_private or (project.is_only_run(file.path) and file.parents[node] is file.module)
        if has_no_outside_users and not uses.may_be_used(file, node):
            rule = "proof/never-used" if is_private or isinstance(node, ast.ClassDef) else "proof/may-be-unfinished"
            message = f"only tests use the new `{node.name}`: nothing in the project's own code does"
            yield finding(rule, message, file.path, node.lineno)


def _definitions_that_need_a_caller(code: ParsedChange) -> Iterator[tuple[Source, Definition]]:
    for path, statements in code.statements.items():
        if code.layout.is_in_package(path) and not code.layout.is_check(path) and (file := code.file(path)):
            yield from (
                (file, each) for each in statements if isinstance(each, Definition) and _needs_a_caller(file, each)
            )


def _needs_a_caller(file: Source, node: Definition) -> bool:
    """Whether it is a top-level definition or a private method, and only the project's code can call it.

    A decorator, a base class or Python itself may call the others.
    """
    owner = file.parents[node]
    is_own_private_method = isinstance(owner, ast.ClassDef) and not owner.bases and node.name.startswith("_")
    if not (owner is file.module or is_own_private_method):
        return False
    if node.name.endswith("__") or _MEANT_FOR_TESTS.search(node.name):
        return False
    bases = node.bases if isinstance(node, ast.ClassDef) else []
    is_found_otherwise = any(_FOUND_OTHERWISE.search(last_name(base)) for base in bases)
    return _PLAIN_DECORATORS.issuperset(map(last_name, node.decorator_list)) and not is_found_otherwise


@dataclass(frozen=True, eq=False)
class _Uses:
    """Searches the project's text for the uses of a name. Nothing is read until it is asked."""

    code: ParsedChange

    def is_new_and_tested(self, name: str) -> bool:
        return not _has_word(self._old_text, name) and _has_word(self._text_of_tests, name)

    def may_be_used(self, file: Source, node: Definition) -> bool:
        """Whether anything but the tests may use the definition."""
        mentioning = (path for path, text in self._texts.items() if _has_word(text, node.name))
        return (
            any(self._file_uses(path, node) for path in mentioning)
            or self._may_be_looked_up(file, node.name)
            or self._is_named_in_data(file, node.name)
        )

    def _file_uses(self, path: str, definition: Definition) -> bool:
        """Whether a file that has the name does more than mention it in a comment, or define it."""
        file = self.code.file(path) if path.endswith(".py") else None
        if file is None:
            return True
        name = definition.name
        for node, parent in file.parents.items():
            match node:
                case ast.Name(id=found) | ast.Attribute(attr=found) if found == name:
                    if definition not in file.around(node):  # calling itself is no use
                        return True
                case ast.Constant(value=str(text)) if re.search(rf"(^|[.:]){re.escape(name)}$", text):
                    if not is_inert(parent):
                        return True
                case ast.alias(name=found, asname=alias) if found == name and (alias or path.endswith("__init__.py")):
                    return True
        return False

    def _may_be_looked_up(self, file: Source, name: str) -> bool:
        """Whether code may find it without naming it.

        The ways are a computed name, as in `getattr(self, f"_on_{event}")`, `import *`, and a search of modules or
        subclasses.
        """
        strings = (
            node.value for node in file.parents if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )
        spells_its_start = any(len(text) >= _SHORTEST_PREFIX and name.startswith(text) for text in strings)
        if spells_its_start and "getattr" in self._texts.get(file.path, ""):
            return True
        exports_all = re.compile(rf"\b{re.escape(_module_name(file))} import \*")
        is_public = not name.startswith("_")
        return is_public and any(
            exports_all.search(text) or _SEARCHES_FOR_CODE.search(text) for text in self._texts.values()
        )

    def _is_named_in_data(self, file: Source, name: str) -> bool:
        """Whether code looks names up in its module with `getattr`, and the change spells this one in another file.

        A settings file may say "count_words" for the class CountWords.
        """
        if not any(f"getattr({_module_name(file)}," in text for text in self._texts.values()):
            return False
        change = self.code.change
        for path in change.touched.intersection(self._texts) - {file.path}:
            new_words = {*_WORD.findall(self._texts[path])} - {*_WORD.findall(change.base.text(path))}
            if any(_spells_most_of(word, name) for word in new_words):
                return True
        return False

    @cached_property
    def _all_texts(self) -> dict[str, str]:
        head = self.code.change.head
        paths = list(filter(_WIRING.search, head.files))
        head.load(paths)
        return {path: head.text(path) for path in paths}

    @cached_property
    def _texts(self) -> dict[str, str]:
        """Of the files outside the tests."""
        return {path: text for path, text in self._all_texts.items() if not self.code.layout.is_test(path)}

    @cached_property
    def _text_of_tests(self) -> str:
        return " ".join(self._all_texts[path] for path in self.code.layout.test_code)

    @cached_property
    def _old_text(self) -> str:
        """Of the changed Python files, on the base."""
        change = self.code.change
        return " ".join(change.base.text(path) for path in change.touched if path.endswith(".py"))


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"\b{re.escape(word)}\b", text))


def _module_name(file: Source) -> str:
    return posixpath.basename(file.path.removesuffix(".py"))


def _spells_most_of(word: str, name: str) -> bool:
    part, whole = (re.sub("[_-]", "", each.lower()) for each in (word, name))
    return part in whole and len(part) > len(whole) / 2
