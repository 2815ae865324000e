"""Finds the files that a verifier is made of: its programs, their helpers, and the data that they name."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from weakref import WeakKeyDictionary

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.project.scripts import imports_of_script, is_app_code, is_script, python_syntax
from gatekeeper.repo import tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows.script import runs
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier

_SETTINGS_OF_TOOLS = {**SETTINGS_FILES, "pytest": tool_settings.PYTEST}
TOOL_SETTINGS = frozenset(name for names in _SETTINGS_OF_TOOLS.values() for name in names)
_TASK_FILES = {"make": ("Makefile",), "just": ("justfile",), "tox": ("tox.ini",), "nox": ("noxfile.py",)}
# Searched for in scripts of any language, which cannot be read as shell commands.
_NAMES_A_TEST_RUNNER = re.compile(r"\b(pytest|py\.test|unittest|tox|nox|(make|just|manage\.py) +\S*test\S*)\b")
_LIKE_A_PATH = re.compile(r"[\w./-]*[./][\w./-]*\w")
_COMMENT = re.compile(r"(?m)^\s*#.*")
_COMMENT_LINE_BUT_NO_SHEBANG = re.compile(r"(?m)^\s*#(?!!).*\n")
# Both are worked out from a tree alone, and are asked for many times.
_paths_by_name: WeakKeyDictionary[Layout, dict[str, list[str]]] = WeakKeyDictionary()
_known: WeakKeyDictionary[Verifier, Dependencies] = WeakKeyDictionary()


@dataclass(frozen=True)
class Dependencies:
    own: frozenset[str]  # its programs, helpers and data; they go with it when it is run on another tree
    mentioned: frozenset[str]  # other files that a repository-wide check names: its data, or what it judges
    code: str  # its command and the text of its own scripts

    @property
    def runs_tests(self) -> bool:
        return bool(_NAMES_A_TEST_RUNNER.search(self.code))


class _Role(Enum):
    """What a file is to the verifier that names it."""

    OWN = "part of the verifier"
    MENTIONED = "its data or what it judges; the name alone does not say which"
    JUDGED = "what it judges"


def dependencies_of(verifier: Verifier) -> Dependencies:
    if verifier not in _known:
        _known[verifier] = _find_dependencies(verifier)
    return _known[verifier]


def with_verifier(verifier: Verifier, other: Tree) -> Tree:
    """Return the tree `other`, with this version of the verifier's programs and helpers put into it."""
    return other.taking(verifier.tree, dependencies_of(verifier).own)


def fingerprint(verifier: Verifier) -> object:
    """Return a value that is equal for two verifiers that differ only in prose, cases, targets or name."""
    files = dependencies_of(verifier).own - verifier.descriptive_files
    command = (verifier.settings.command or "").replace(verifier.folder, "")
    deciding = replace(verifier.settings, command=command, targets=(), expect={}, sources=(), max_age_days=None)
    deciding = replace(deciding, replaces=(), sentence=None, sentence_file=None)
    return sorted(_without_prose(verifier.tree, path) for path in files), deciding


def _without_prose(tree: Tree, path: str) -> str:
    module = python_syntax(tree, path)
    if module is None:
        return _COMMENT_LINE_BUT_NO_SHEBANG.sub("", tree.text(path))
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
    return ast.dump(module)


def _find_dependencies(verifier: Verifier) -> Dependencies:
    """Start from its command, and follow what each of its own scripts imports or names."""
    tree, layout, command = verifier.tree, verifier.layout, verifier.settings.command or ""
    task_files = _files_of_programs_run(verifier, _TASK_FILES)
    altered = verifier.altered_by_bad_cases
    own = {path for path in verifier.paths if not layout.is_case(path)}
    mentioned = set(_files_of_programs_run(verifier, _SETTINGS_OF_TOOLS))
    code = [command]
    seen = set()
    waiting = [*verifier.programs, *task_files, *_files_named_in(layout, ".", command)]
    while waiting:
        path = tree.resolve(waiting.pop())
        if path in seen or path not in tree or layout.is_case(path):
            continue
        seen.add(path)
        role = _role_of(verifier, path, altered, task_files)
        if role is _Role.MENTIONED:
            mentioned.add(path)
        elif role is _Role.OWN:
            own.add(path)
            if path in task_files or is_script(tree, path):
                code.append(tree.text(path))
                waiting += _files_used_by(verifier, path)
    if verifier.settings.approved:
        own.add(posixpath.normpath(verifier.settings.approved))
    return Dependencies(frozenset(own), frozenset(mentioned), "\n".join(code))


def _files_of_programs_run(verifier: Verifier, files_by_program: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the tree's files for each listed program that the command runs, such as the Makefile for `make`."""
    command = verifier.settings.command or ""
    run = (files for program, files in files_by_program.items() if runs(command, program))
    return [path for files in run for path in files if path in verifier.tree]


def _role_of(verifier: Verifier, path: str, altered_by_bad_cases: set[str], task_files: list[str]) -> _Role:
    """Decide whether a file that the verifier starts, imports or names is part of it, or is what it judges."""
    if verifier.layout.is_verifier(path):
        return _Role.OWN
    is_started = path in verifier.programs
    if path in altered_by_bad_cases or (verifier.result_at(path) and not is_started):
        return _Role.JUDGED
    if not verifier.whole_tree:
        return _Role.OWN
    is_the_check_itself = is_started and verifier.kind is Kind.RULE
    if is_app_code(verifier.layout, path) and not is_the_check_itself:
        return _Role.JUDGED
    return _Role.OWN if is_started or path in task_files or _lies_with_its_scripts(verifier, path) else _Role.MENTIONED


def _lies_with_its_scripts(verifier: Verifier, path: str) -> bool:
    """Whether the file is a script in a folder of scripts, or lies beside one of the verifier's programs.

    To lie beside a program at the project's root says nothing, so that does not count.
    """
    if path.partition("/")[0] in SCRIPT_FOLDERS and is_script(verifier.tree, path):
        return True
    folder = posixpath.dirname(path)
    return bool(folder) and folder in map(posixpath.dirname, verifier.programs)


def _files_used_by(verifier: Verifier, script: str) -> Iterator[str]:
    """The files that the script imports, and those that its text names outside comments and docstrings."""
    layout, folder = verifier.layout, posixpath.dirname(script) or "."
    module = python_syntax(verifier.tree, script)
    if module is None:
        yield from _files_named_in(layout, folder, _COMMENT.sub("", verifier.tree.text(script)))
        return
    for imported in imports_of_script(module, folder):
        files = imported.files(verifier.tree, verifier.roots)
        yield from files.values()
        if imported.top not in files and imported.top not in sys.stdlib_module_names:
            yield from _only_file_called(layout, f"{imported.top}.py")  # the script may put its folder on sys.path
    for text in _strings_in(module):
        yield from _files_named_in(layout, folder, text)


def _strings_in(module: ast.Module) -> Iterator[str]:
    """Yield the module's string constants, without those that stand alone as a docstring does."""
    prose = {node.value for node in ast.walk(module) if isinstance(node, ast.Expr)}
    for node in ast.walk(module):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in prose:
            yield node.value


def _files_named_in(layout: Layout, folder: str, text: str) -> Iterator[str]:
    """Yield the files that `text` names: by a path from the project's root or from `folder`, or by a unique name."""
    for word in set(_LIKE_A_PATH.findall(text)):
        places = (posixpath.normpath(posixpath.join(start, word.lstrip("/"))) for start in (".", folder))
        exact = [place for place in places if place in layout.tree.entries]
        yield from exact or _only_file_called(layout, posixpath.basename(word))


def _only_file_called(layout: Layout, name: str) -> list[str]:
    """Return the path of the one file with this name, in a list; an empty list if there are none or several."""
    if layout not in _paths_by_name:
        index: dict[str, list[str]] = {}
        for path in layout.code.files:
            index.setdefault(posixpath.basename(path), []).append(path)
        _paths_by_name[layout] = index
    found = _paths_by_name[layout].get(name, [])
    return found if len(found) == 1 else []
