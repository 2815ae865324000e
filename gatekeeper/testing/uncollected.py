"""Finds the tests that a change wrote and that pytest never collects."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from gatekeeper.repo.layout import Layout
from gatekeeper.syntax.assertions import asserts
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Definition, Function, Source, dotted
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of, function_of

_NAMED_AS_A_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")
_PYTESTS_DEFAULT_NAMES = re.compile(r"test_.*\.py|.*_test\.py")
_MEANT_AS_A_TEST = re.compile(r"(?i)test|^(should|it|when)_")
_DECORATES_TESTS = re.compile(r"mark\.|patch|given|skip")  # with any other decorator it may be a fixture or a step
_SAMPLES = re.compile(r"(^|/)(\w*(data|fixtures?|samples?|examples?|templates?|resources)|docs?|scripts|benchmarks?)/")
_RUNS_TESTS = re.compile(r"(^|/)(Makefile|[jJ]ustfile|tox\.ini|noxfile\.py|conftest\.py|\.?[\w.-]+\.(ya?ml|sh))$")


class Uncollected(NamedTuple):
    path: str
    line: int
    names: list[str]
    why: str


def new_tests(code: ParsedChange, run: Observations) -> Iterator[Uncollected]:
    """Yield the new tests that pytest did not collect, grouped by file and cause.

    A folder that the project runs in another way, or never, is left alone.
    """
    collected = {definition for definitions in run.tests.values() for definition in definitions}
    collected_files = {*map(file_of, (*run.tests, *run.deselected)), *(path for path, _ in collected)}
    touched = sorted(path for path in code.change.touched if path.endswith(".py"))
    known_names = {*re.findall(r"def (\w+)", " ".join(map(code.change.base.text, touched)))}
    known_names |= {function_of(test).rpartition("::")[2] for test in run.deselected}
    for path in touched:
        file = code.file(path) if _may_hold_tests(code.layout, path) and path not in run.uncollected else None
        if file is None:
            continue
        by_cause: dict[str, list[Function]] = {}
        for node in file.statements:
            if not isinstance(node, Function) or node.name in known_names or not _looks_like_a_test(node):
                continue
            owners = [each for each in file.around(node) if isinstance(each, Definition)][::-1]
            if (path, ".".join(each.name for each in (*owners, node))) not in collected:
                if path in collected_files:
                    why = _why_not_the_test(code, node, owners)
                else:
                    why = _why_not_the_file(code, file, collected_files)
                by_cause.setdefault(why, []).append(node)
        for why, nodes in by_cause.items():
            if why:
                yield Uncollected(path, nodes[0].lineno, [node.name for node in nodes], why)


def _may_hold_tests(layout: Layout, path: str) -> bool:
    is_test = layout.is_test(path) or _NAMED_AS_A_TEST.search(path)
    return bool(is_test) and not layout.is_verifier(path) and not path.endswith("conftest.py")


def _looks_like_a_test(node: Function) -> bool:
    is_named_so = bool(_MEANT_AS_A_TEST.search(node.name)) and not node.name.startswith("_")
    has_assertion = any(asserts(part) for part in ast.walk(node) if isinstance(part, ast.stmt))
    return is_named_so and has_assertion and all(_DECORATES_TESTS.search(dotted(each)) for each in node.decorator_list)


def _why_not_the_test(code: ParsedChange, node: Function, owners: list[Definition]) -> str:
    """Return why pytest passes over this function, in a file that it collects. Empty if it is not meant as a test.

    `owners` are the classes and functions around it, the outermost first.
    """
    owner = owners[-1] if owners else None
    names = [node.name, owner.name] if isinstance(owner, ast.ClassDef) else [node.name]
    if any(_is_used_by_test_code(code, name) for name in names):
        return ""  # a helper or a mixin
    if isinstance(owner, Function):
        return f"it is indented inside `{owner.name}`"
    if owners and isinstance(owners[0], Function):
        return ""  # a method of a class that a test defines for its own use
    is_in_another_class = owner is not None and not owner.name.startswith("Test")
    if not node.name.startswith("test"):
        return "" if is_in_another_class else "its name does not start with `test`"
    if owner and any(isinstance(part, Function) and part.name == "__init__" for part in owner.body):
        return f"the class `{owner.name}` has an `__init__`"
    if owner and is_in_another_class:
        return f"the name of the class `{owner.name}` does not start with `Test`"
    return ""


def _is_used_by_test_code(code: ParsedChange, name: str) -> bool:
    """Whether any test code mentions the name, other than to define it."""
    head = code.change.head
    head.load(code.layout.test_code)
    use = re.compile(rf"(?<!def )(?<!class )\b{re.escape(name)}\b")
    return any(use.search(head.text(path)) for path in code.layout.test_code)


def _why_not_the_file(code: ParsedChange, file: Source, collected: set[str]) -> str:
    """Return why pytest collects nothing from this file. Empty if that may be on purpose.

    `collected` are the files that it does collect tests from.
    """
    folder, name = posixpath.split(file.path)
    is_a_script = not code.layout.is_test(file.path) and any(b"__main__" in line for line in file.lines)
    if not collected or is_a_script or _SAMPLES.search(file.path):
        return ""
    pytest_looks_there = any(posixpath.dirname(other) == folder for other in collected)
    if (not pytest_looks_there and _is_run_apart(code, file.path)) or _is_named_elsewhere(code, file.path, collected):
        return ""
    if not _PYTESTS_DEFAULT_NAMES.fullmatch(name):
        return f"the file's name does not match the pattern of test files, such as {posixpath.basename(min(collected))}"
    if not pytest_looks_there and code.layout.pytest_options.get("testpaths"):
        usual_folder = posixpath.dirname(min(collected, key=len)) or "."
        return f"pytest does not look in {folder or '.'}/; the project's other tests are in {usual_folder}/"
    return "pytest finds no test there: a function's name must start with `test`, and a class's with `Test`"


def _is_run_apart(code: ParsedChange, path: str) -> bool:
    """Whether a file outside pytest's folders seems to be run in another way.

    It does if its folder already held tests on the base, or if it belongs to an inner project.
    """
    had_tests = any(posixpath.dirname(old) == posixpath.dirname(path) for old in code.base_layout.test_modules)
    inner_folders = PurePosixPath(path).parents[:-1]
    return had_tests or any(f"{folder}/pyproject.toml" in code.change.head for folder in inner_folders)


def _is_named_elsewhere(code: ParsedChange, path: str, collected: set[str]) -> bool:
    """Whether a line that runs, ignores or imports tests names this file, or a folder that is particular to it."""
    head, options = code.change.head, code.layout.pytest_options
    usual_parts = {part for other in collected for part in other.split("/")}
    words = {PurePosixPath(path).stem, *(set(PurePosixPath(path).parts[:-1]) - usual_parts)}
    line = re.compile(rf"(?m)^.*(pytest|unittest|ignore|import).*[ /.=\"']({'|'.join(map(re.escape, words))})\b")
    others = [
        each for each in head.files if each != path and (_RUNS_TESTS.search(each) or each in code.layout.test_code)
    ]
    head.load(others)
    settings = f"{options.get('addopts', '')} {options.get('norecursedirs', '')}"
    ignored_by_the_settings = "ignore " + settings.replace("\n", " ")  # one line, of the kind that `line` looks for
    return any(map(line.search, [ignored_by_the_settings, *map(head.text, others)]))
