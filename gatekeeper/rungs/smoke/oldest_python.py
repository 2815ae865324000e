"""Checks with vermin that the oldest Python which the project declares has the names and syntax that new code uses."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.syntax.imports import When
from gatekeeper.syntax.source import BLOCKS, Function, Source, blocks_in, bound_by, own_parts

_MINOR_VERSIONS = range(6, 40)  # of Python 3
_FIRST_WITH_UNIONS = 10
# In the head of a statement: it asks what this Python has, or allows for its lack.
_IS_A_GUARD = re.compile(
    r"version_info|python_version|hexversion|hasattr\(|TYPE_CHECKING|(?i:(\b|_)py(thon)?_?3?_?\d|\bhas_)"
    r"|ImportError|ModuleNotFoundError|AttributeError|NameError|TypeError"
)
_REPORT = re.compile(r"(?m)^[^:]*:(\d+):\d*:[^:]*:3\.(\d+):(.+)$")  # a line of vermin's "parsable" format


class Feature(NamedTuple):
    name: str
    since: int  # the first minor version of Python 3 that has it
    line: int


def check(change: ProjectChange) -> list[Finding] | None:
    head, base = change.head, change.base
    oldest, was_oldest = _oldest_declared(head), _oldest_declared(base)
    is_lowered = bool(oldest and was_oldest and oldest < was_oldest)
    paths = [path for path in (head.sources if is_lowered else change.touched_sources) if _is_shipped(head, path)]
    if not (oldest and paths):
        return None
    too_new = {path: _features(head.file(path), newer_than=oldest) for path in paths}
    if any(too_new.values()) and not is_lowered:
        # If the base already needs a later Python than it declares, more of the same harms nobody.
        needed = _needed_by(base, map(change.old_path, paths), oldest)
        if any(each.since > needed for features in too_new.values() for each in features):
            needed = _needed_by(base, base.sources, needed)
        too_new = {path: [each for each in features if each.since > needed] for path, features in too_new.items()}
    return [_finding(path, found, oldest) for path, found in too_new.items() if found and not _is_optional(head, path)]


def _finding(path: str, features: list[Feature], oldest: int) -> Finding:
    what = name_some([f"{each.name} (new in 3.{each.since})" for each in features])
    message = f"the project declares that it runs on Python 3.{oldest}, which lacks {what}"
    return finding("smoke/too-new-for-python", message, path, features[0].line)


def _oldest_declared(side: Project) -> int | None:
    """Return the oldest minor version that the project allows. None if it sets no lower bound."""
    for text in side.python_requirements:
        poetry_style = re.sub(r"^[\^~](?!=)", ">=", text.strip())
        try:
            allowed = SpecifierSet(poetry_style)
        except InvalidSpecifier:
            continue
        minors = [minor for minor in _MINOR_VERSIONS if f"3.{minor}.0" in allowed or f"3.{minor}.99" in allowed]
        return minors[0] if minors and minors[0] > _MINOR_VERSIONS[0] else None
    return None


def _is_shipped(side: Project, path: str) -> bool:
    """Whether it is product code. A workspace's member declares a Python of its own."""
    return path in side.tree and side.is_product(path) and not side.owner_of(path)


def _is_optional(side: Project, path: str) -> bool:
    """Whether the module is imported only where the code has first asked which Python this is."""
    return {each.when for _, each in side.importers([side.module_of(path)])} == {When.IF_POSSIBLE}


def _needed_by(side: Project, paths: Iterable[str], at_least: int) -> int:
    for path in paths:
        features = _features(side.file(path), newer_than=at_least) if _is_shipped(side, path) else []
        if features and not _is_optional(side, path):
            at_least = max(each.since for each in features)
    return at_least


def _features(file: Source | None, newer_than: int) -> list[Feature]:
    """Return what the file uses, outside any guard, that came after that version."""
    import vermin  # slow to import

    if file is None:
        return []
    module, guarded_names = _without_guarded_code(file)
    evaluates_annotations = not re.search(rb"(?m)^from __future__ import .*annotations", b"".join(file.lines))
    config = vermin.Config()
    config.set_format(vermin.formats.ParsableFormat())
    config.set_eval_annotations(evaluates_annotations)
    visitor = vermin.SourceVisitor(config=config, path="source")
    visitor.set_no_lines(set())
    try:
        visitor.tour(module)
        visitor.minimum_versions()
    except (RecursionError, vermin.InvalidVersionException):  # very deep code, or code that is for Python 2 as well
        return []
    found = [
        Feature(re.sub(r"^'(.*)'( member| module)?$", r"`\1`", name), int(minor), int(line))
        for line, minor, name in _REPORT.findall(visitor.output_text())
        if re.match(r"'?(\w*)", name)[1] not in guarded_names  # type: ignore[index]
    ]
    found += list(_unions_in_annotations(module))[:1] if evaluates_annotations else []
    return sorted((each for each in found if each.since > newer_than), key=lambda each: each.line)


def _without_guarded_code(file: Source) -> tuple[ast.Module, set[str]]:
    """Return a copy of the syntax tree without the guarded statements, and the names that those define.

    After a guard that returns or raises, the rest of its block is guarded too.
    """
    module = copy.deepcopy(file.module)
    names: set[str] = set()
    for node in (module, *(child for child, _ in blocks_in(module))):
        for field in BLOCKS:
            block = getattr(node, field, [])
            for statement in [each for each in block if isinstance(each, ast.stmt) and _is_guarded(each)]:
                if statement in block:
                    names.update(*(bound_by(inner) for inner, _ in blocks_in(statement)))
                    leaves = isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Return | ast.Raise)
                    start = block.index(statement)
                    block[start : None if leaves else start + 1] = [ast.copy_location(ast.Pass(), statement)]
    return module, names


def _is_guarded(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test=test):
            heads = [test]
        case ast.Try(handlers=handlers):
            heads = [each.type for each in handlers if each.type]
            if any(isinstance(each, ast.Import | ast.ImportFrom) for each in statement.body[:1]):
                return bool(handlers)
        case ast.With(items=items):
            heads = [each.context_expr for each in items]
        case _:
            heads = [part.test for part in own_parts(statement) if isinstance(part, ast.IfExp)]
    return any(_IS_A_GUARD.search(ast.unparse(head)) for head in heads)


def _unions_in_annotations(module: ast.Module) -> Iterator[Feature]:
    """Yield each `X | Y` in an annotation that Python evaluates. vermin does not look for these."""
    for statement, parent in blocks_in(module):
        annotations: list[ast.expr | None] = []
        if isinstance(statement, Function):
            parameters = (each for each in ast.walk(statement.args) if isinstance(each, ast.arg))
            annotations = [statement.returns, *(each.annotation for each in parameters)]
        elif isinstance(statement, ast.AnnAssign) and isinstance(parent, ast.Module | ast.ClassDef):
            annotations = [statement.annotation]
        for part in (part for annotation in filter(None, annotations) for part in ast.walk(annotation)):
            if isinstance(part, ast.BinOp) and isinstance(part.op, ast.BitOr):
                yield Feature("`X | Y` in an annotation", _FIRST_WITH_UNIONS, part.lineno)


def plant(project: Project) -> Tree | None:
    """Return the project with a use of a name that came in Python 3.14, if it declares an older one."""
    path = next((path for path in project.sources if _is_shipped(project, path)), None)
    is_older = (_oldest_declared(project) or 14) < 14
    return project.with_appended(path, "def plant():\n    import annotationlib") if path and is_older else None
