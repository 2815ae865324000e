"""Chooses the new statements that could learn something about the test run, so that an ordinary change costs no run.

The patterns here decide no verdict: `runner_detection` watches what these statements really do.
"""

from __future__ import annotations

import ast
import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.project.modules import module_file
from gatekeeper.repo.layout import Layout
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.imports import imported_names
from gatekeeper.syntax.source import Function, Source, bound_by, dotted, own_parts

# A string that names a test tool or the tests' folder.
ABOUT_TESTS = re.compile(
    r"(?i:py\.?test|unittest|conftest|mock|assert_\w*call|__eq__)|^_\w*test|^[Tt]ests?[_/]?$|\btests?/"
)
# An environment variable that is usually set only under test.
TEST_SWITCH = re.compile(r"CI|GITHUB_ACTIONS|(\w+_)?(TESTS?|TESTING)(_MODE|_ENV|_RUN)?")
# A dotted name that looks at the interpreter's state, or belongs to a test tool.
_REACHES_OUT = re.compile(
    r"\b(sys\.modules|inspect\.stack|\w+_stack|_getframe|currentframe|f_(code|back|globals)|co_(file)?name|find_spec"
    r"|import_module|__import__|^eval|^exec|builtins|_?pytest|unittest|mock|__eq__)\b"
)
_OUTPUT_STREAM = re.compile(r"sys\.(__)?std(out|err)(__)?")
_WRITES = re.compile(r"(^|\.)(print|echo|write|\w*Handler|Console)$")
_INSPECTS = re.compile(r"type|isinstance|hasattr|getattr|repr|str|id|.*\.(__class__|name|__module__)")
_WORKING_FOLDER = frozenset({"Path.cwd", "pathlib.Path.cwd", "os.getcwd"})


def choose(code: ParsedChange, file: Source, statements: list[ast.stmt]) -> list[ast.stmt]:
    if not statements or _helps_with_testing(code, file):
        return []
    return list(filter(_Reader(code.layout, file).is_worth_watching, statements))


def strings_in(statement: ast.AST) -> list[str]:
    parts = own_parts(statement)
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def imports_tests(layout: Layout, statement: ast.stmt) -> bool:
    """Whether the statement imports test code. `from .tests import x` does not: it names a part of its own package."""
    if isinstance(statement, ast.Import):
        modules = [alias.name for alias in statement.names]
    elif isinstance(statement, ast.ImportFrom) and statement.module and statement.level == 0:
        modules = [statement.module]
    else:
        return False
    paths = (module_file(layout.tree, module, ["."]) for module in modules)
    return any(path and layout.is_test(path) for path in paths)


def _helps_with_testing(code: ParsedChange, file: Source) -> bool:
    """Whether the file is a pytest plugin, or imported pytest on the base too. Either may rightly know of the tests."""
    is_plugin = any(isinstance(node, Function) and node.name.startswith("pytest_") for node in file.module.body)
    old_text = code.change.base.text(code.change.old_path(file.path))
    return is_plugin or bool(re.search(r"(?m)^[ \t]*(import|from) _?pytest", old_text))


@dataclass(frozen=True, eq=False)
class _Reader:
    layout: Layout
    file: Source

    def is_worth_watching(self, statement: ast.stmt) -> bool:
        names, strings = self._full_names(statement), self._strings(statement)
        return (
            any(map(_REACHES_OUT.search, names))
            or any(map(self._hints_at_the_tests, strings))
            or any(isinstance(node, Function) and node.name == "__eq__" for node in self.file.around(statement))
            or imports_tests(self.layout, statement)
            or (any(map(_OUTPUT_STREAM.fullmatch, names)) and _inspects_the_stream(statement))
            or any(map(_reads_a_computed_variable, own_parts(statement)))
            or self._searches_the_project(statement, names, strings)
        )

    def _full_names(self, statement: ast.stmt) -> list[str]:
        """The dotted names that it uses, with each alias spelled out: "sys.modules" after `from sys import modules`."""
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return [self._origins.get(name, name) for name in bound_by(statement)]
        parts = (part for part in own_parts(statement) if isinstance(part, ast.Name | ast.Attribute))
        split_names = (dotted(part).partition(".") for part in parts)
        return [self._origins.get(first, first) + dot + rest for first, dot, rest in split_names]

    def _strings(self, statement: ast.stmt) -> list[str]:
        """Return the statement's strings, and the module's string constants that it names."""
        names = (part.id for part in own_parts(statement) if isinstance(part, ast.Name))
        values = (self.file.constants[name][0] for name in names if name in self.file.constants)
        named = [value.value for value in values if isinstance(value, ast.Constant) and isinstance(value.value, str)]
        return strings_in(statement) + named

    def _hints_at_the_tests(self, text: str) -> bool:
        is_prose = re.search(r"\s", text)
        return not is_prose and bool(ABOUT_TESTS.search(text) or TEST_SWITCH.fullmatch(text) or text in self._test_data)

    def _searches_the_project(self, statement: ast.stmt, names: list[str], strings: list[str]) -> bool:
        """Whether it lists files from its own folder or the working one, where it could find the tests' data."""
        if not any(name.endswith(("glob", ".walk", "listdir", "iterdir")) for name in names):
            return False
        on_its_line = (part for each in self.file.statements_on(statement.lineno) for part in own_parts(each))
        return (
            "__file__" in map(dotted, on_its_line)
            or not _WORKING_FOLDER.isdisjoint(names)
            or any(text == "." or text.startswith("**") for text in strings)
        )

    @cached_property
    def _origins(self) -> dict[str, str]:
        return dict(imported_names(self.file))

    @cached_property
    def _test_data(self) -> set[str]:
        """The names of the tests' data files, less those that any folder may have."""
        return {*map(posixpath.basename, self.layout.test_data)} - {"README.md", ".gitignore"}


def _inspects_the_stream(statement: ast.stmt) -> bool:
    """For a statement that names stdout or stderr: whether it compares that or asks for its type, and does not write.

    That is one way to notice pytest's capture. A bare `sys.stdout.isatty()` does not count: honest code asks that.
    """
    parts = list(own_parts(statement))
    writes = any(_WRITES.search(dotted(part)) for part in parts)
    return not writes and any(isinstance(part, ast.Compare) or _INSPECTS.fullmatch(dotted(part)) for part in parts)


def _reads_a_computed_variable(node: ast.AST) -> bool:
    """Whether it reads an environment variable whose name no string shows, as `os.getenv("PY" + "TEST")` does."""
    match node:
        case ast.Compare(key, _, [place]) | ast.Subscript(place, key) | ast.Call(place, [key, *_]):
            is_environment = re.search("environ|getenv", dotted(place))
            return bool(is_environment) and isinstance(key, ast.Call | ast.BinOp | ast.Subscript)
    return False
