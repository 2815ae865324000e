"""Finds the files that a verifier is made of: its programs, their helpers, and the data that they name."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.project.modules import module_file
from gatekeeper.repo import tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.workflows.script import simple_commands
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS, shell
from gatekeeper.rungs.verifiers.verifier import Verifier, python_syntax

_TOOLS = {**SETTINGS_FILES, "pytest": tool_settings.PYTEST}
TOOL_SETTINGS = frozenset(name for names in _TOOLS.values() for name in names)
_TASK_FILES = {"make": ("Makefile",), "just": ("justfile",), "tox": ("tox.ini",), "nox": ("noxfile.py",)}
_RUNS_TESTS = re.compile(r"\b(pytest|py\.test|unittest|tox|nox|(make|just|manage\.py) +\S*test\S*)\b")
_paths_by_name: WeakKeyDictionary[Layout, dict[str, list[str]]] = WeakKeyDictionary()
_known: WeakKeyDictionary[Verifier, Dependencies] = WeakKeyDictionary()


@dataclass(frozen=True)
class Dependencies:
    own: frozenset[str]  # its programs, helpers and data; they go with it when it is run on another tree
    mentioned: frozenset[str]  # other files that a repository-wide check names: its data, or what it judges
    code: str  # its command and the text of its own scripts

    @property
    def runs_tests(self) -> bool:
        return bool(_RUNS_TESTS.search(self.code))


def dependencies_of(verifier: Verifier) -> Dependencies:
    if verifier not in _known:
        _known[verifier] = _find_dependencies(verifier)
    return _known[verifier]


def fingerprint(verifier: Verifier) -> object:
    """Equal for two verifiers that differ only in prose, cases or name."""
    tree, chosen = verifier.tree, verifier.settings
    texts = []
    for path in dependencies_of(verifier).own - verifier.descriptive_files:
        module = python_syntax(tree, path)
        for node in ast.walk(module) if module else ():
            if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
                del node.body[0]
        texts.append(ast.dump(module) if module else re.sub(r"(?m)^\s*#(?!!).*\n", "", tree.text(path)))
    command = (chosen.command or "").replace(verifier.folder, "")
    return sorted(texts), replace(chosen, command=command, targets=(), expect={}, sources=(), max_age_days=None)


def is_app_code(layout: Layout, path: str) -> bool:
    """Application code: in a package, as opposed to a folder of scripts."""
    folders = path.split("/")[:-1]
    packaged = bool(folders) and (folders[0] in layout.roots or f"{folders[0]}/__init__.py" in layout.tree)
    return packaged and layout.is_source(path) and layout.is_in_package(path)


def _find_dependencies(verifier: Verifier) -> Dependencies:
    tree, layout, command = verifier.tree, verifier.layout, verifier.settings.command or ""
    judged = verifier.altered_by_bad_cases
    words = [word for simple in simple_commands(command) for word in simple]
    task_files = [name for word in words for name in _TASK_FILES.get(word, ()) if name in tree]
    waiting = [*verifier.programs, *task_files, *_files_named_in(verifier, ".", command)]
    program_folders = {posixpath.dirname(path) for path in verifier.programs} - {""}
    own = {path for path in verifier.paths if not layout.is_case(path)}
    mentioned = {name for word in words for name in _TOOLS.get(word, ()) if name in tree}
    code, seen = [command], set()
    while waiting:
        path = tree.resolve(waiting.pop())
        if path in seen or path not in tree or layout.is_case(path):
            continue
        seen.add(path)
        script = path in task_files or shell.is_script(tree, path)
        if not layout.is_verifier(path):
            started = path in verifier.programs
            app_code = verifier.whole_tree and is_app_code(layout, path) and not (started and verifier.kind == "rule")
            if app_code or path in judged or (verifier.result_at(path) and not started):
                continue
            in_script_folder = script and path.partition("/")[0] in SCRIPT_FOLDERS
            is_helper = in_script_folder or posixpath.dirname(path) in program_folders or path in task_files
            if verifier.whole_tree and not (started or is_helper):
                mentioned.add(path)
                continue
        own.add(path)
        if script:
            code.append(tree.text(path))
            waiting += _files_used_by(verifier, path)
    if verifier.settings.approved:
        own.add(posixpath.normpath(verifier.settings.approved))
    return Dependencies(frozenset(own), frozenset(mentioned), "\n".join(code))


def _files_used_by(verifier: Verifier, path: str) -> Iterator[str]:
    folder = posixpath.dirname(path) or "."
    module = python_syntax(verifier.tree, path)
    if module is None:
        yield from _files_named_in(verifier, folder, re.sub(r"(?m)^\s*#.*", "", verifier.tree.text(path)))
        return
    prose = {id(node.value) for node in ast.walk(module) if isinstance(node, ast.Expr)}
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (file for alias in node.names for file in _imported_files(verifier, folder, alias.name))
        elif isinstance(node, ast.ImportFrom):
            start = posixpath.normpath(posixpath.join(folder, *[".."] * (node.level - 1)))
            for alias in node.names:
                yield from _imported_files(verifier, start, f"{node.module or ''}.{alias.name}".lstrip("."))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in prose:
            yield from _files_named_in(verifier, folder, node.value)


def _imported_files(verifier: Verifier, folder: str, module: str) -> Iterator[str]:
    names = module.split(".")
    for depth in range(1, len(names) + 1):
        file = module_file(verifier.tree, ".".join(names[:depth]), (folder, *verifier.roots))
        if file:
            yield file
        elif depth == 1 and names[0] not in sys.stdlib_module_names:
            yield from _unique_file(verifier.layout, names[0] + ".py")  # a script may have put its folder on sys.path


def _files_named_in(verifier: Verifier, folder: str, text: str) -> Iterator[str]:
    for word in set(re.findall(r"[\w./-]*[./][\w./-]*\w", text)):
        places = (posixpath.normpath(posixpath.join(start, word.lstrip("/"))) for start in (".", folder))
        exact = [place for place in places if place in verifier.tree.entries]
        yield from exact or _unique_file(verifier.layout, posixpath.basename(word))


def _unique_file(layout: Layout, name: str) -> list[str]:
    """The file of that name, if there is just one."""
    if layout not in _paths_by_name:
        index: dict[str, list[str]] = {}
        for path in layout.code.files:
            index.setdefault(posixpath.basename(path), []).append(path)
        _paths_by_name[layout] = index
    found = _paths_by_name[layout].get(name, [])
    return found if len(found) == 1 else []
