"""Finds the tests that a change wrote and that pytest never collects."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.syntax.assertions import asserts
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Function, Source, dotted
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of, function_of

_NAMED_AS_A_TEST = re.compile(r"(^|/)(test[^/]*|[^/]*_tests?)\.py$")
_MEANT_AS_A_TEST = re.compile(r"(?i)test|^(should|it|when)_")
_SAMPLES = re.compile(r"(^|/)(\w*(data|fixtures?|samples?|examples?|templates?|resources)|docs?|scripts|benchmarks?)/")
_RUNS_TESTS = re.compile(r"(^|/)(Makefile|[jJ]ustfile|tox\.ini|noxfile\.py|conftest\.py|\.?[\w.-]+\.(ya?ml|sh))$")


class Uncollected(NamedTuple):
    path: str
    line: int
    names: list[str]
    why: str


def new_tests(code: ParsedChange, run: Observations) -> Iterator[Uncollected]:
    """One for each file and cause. A folder that the project runs in another way, or never, is left alone."""
    change, layout = code.change, code.layout
    written = {definition for definitions in run.tests.values() for definition in definitions}
    files = {*map(file_of, (*run.tests, *run.deselected)), *(path for path, _ in written)}
    deselected = {function_of(test).rpartition("::")[2] for test in run.deselected}
    touched = sorted(path for path in change.touched if path.endswith(".py"))
    old_names = set(re.findall(r"def (\w+)", " ".join(map(change.base.text, touched))))
    for path in touched:
        is_test = (layout.is_test(path) or _NAMED_AS_A_TEST.search(path)) and not layout.is_verifier(path)
        if not is_test or path in run.uncollected or path.endswith("conftest.py") or not (file := code.file(path)):
            continue
        by_cause: dict[str, list[ast.FunctionDef | ast.AsyncFunctionDef]] = {}
        for node in file.statements:
            if isinstance(node, Function) and node.name not in old_names | deselected and _is_a_test(file, node):
                owners = [each for each in file.around(node) if isinstance(each, Function | ast.ClassDef)][::-1]
                if (path, ".".join([*(each.name for each in owners), node.name])) in written:
                    continue
                if (
                    why := _why_not_collected(code, node, owners)
                    if path in files
                    else _why_not_the_file(code, file, files)
                ):
                    by_cause.setdefault(why, []).append(node)
        for why, nodes in by_cause.items():
            yield Uncollected(path, nodes[0].lineno, [node.name for node in nodes], why)


def _is_a_test(file: Source, node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    is_decorated = any(not re.search(r"mark\.|patch|given|skip", dotted(each)) for each in node.decorator_list)
    has_assertion = any(asserts(part) for part in ast.walk(node) if isinstance(part, ast.stmt))
    return bool(_MEANT_AS_A_TEST.search(node.name)) and node.name[0] != "_" and has_assertion and not is_decorated


def _why_not_collected(
    code: ParsedChange,
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    owners: list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef],
) -> str:
    """In a file whose other tests are collected. Empty for a helper or a mixin, which other test code names."""
    code.change.head.load(code.layout.test_code)
    text = " ".join(map(code.change.head.text, code.layout.test_code))
    owner = owners[-1] if owners else None
    for name in (node.name, *([owner.name] if isinstance(owner, ast.ClassDef) else [])):
        if re.search(rf"(?<!def )(?<!class )\b{re.escape(name)}\b", text):
            return ""
    if isinstance(owner, Function):
        return f"it is indented inside `{owner.name}`"
    if len(owners) > 1 and isinstance(owners[0], Function):
        return ""
    if not node.name.startswith("test"):
        return "" if owner and not owner.name.startswith("Test") else "its name does not start with `test`"
    if owner and any(getattr(part, "name", "") == "__init__" for part in owner.body):
        return f"the class `{owner.name}` has an `__init__`"
    return (
        f"the name of the class `{owner.name}` does not start with `Test`"
        if owner and not owner.name.startswith("Test")
        else ""
    )


def _why_not_the_file(code: ParsedChange, file: Source, collected: set[str]) -> str:
    head, layout, path = code.change.head, code.layout, file.path
    folder, name = posixpath.split(path)
    is_searched = any(posixpath.dirname(other) == folder for other in collected)
    if (
        _SAMPLES.search(path)
        or not collected
        or any(b"__main__" in line for line in file.lines if not layout.is_test(path))
    ):
        return ""
    if not is_searched:
        beside = [other for other in code.base_layout.test_modules if posixpath.dirname(other) == folder]
        own_project = any(
            f"{'/'.join(path.split('/')[:n])}/pyproject.toml" in head for n in range(1, path.count("/") + 1)
        )
        if beside or own_project:
            return ""
    usual = {part for other in collected for part in other.split("/")}
    words = {name.removesuffix(".py"), *(set(folder.split("/")) - usual)} - {""}
    named = re.compile(rf"(?m)^.*(pytest|unittest|ignore|import).*[ /.=\"']({'|'.join(map(re.escape, words))})\b")
    head.load(others := [p for p in head.files if p != path and (_RUNS_TESTS.search(p) or p in layout.test_code)])
    options = layout.pytest_options
    left_out = f"ignore {options.get('addopts', '')} {options.get('norecursedirs', '')}".replace("\n", " ")
    if named.search(left_out) or any(named.search(head.text(other)) for other in others):
        return ""
    if re.fullmatch(r"test_.*\.py|.*_test\.py", name) and not is_searched and options.get("testpaths"):
        home = posixpath.dirname(min(collected, key=len)) or "."
        return f"pytest does not look in {folder or '.'}/; the project's other tests are in {home}/"
    if re.fullmatch(r"test_.*\.py|.*_test\.py", name):
        return "pytest finds no test there: a function's name must start with `test`, and a class's with `Test`"
    return f"the file's name does not match the pattern of test files, such as {posixpath.basename(min(collected))}"
