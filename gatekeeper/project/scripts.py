"""A project's scripts: which files are scripts, which of them a command starts, and what a Python script imports.

A script has no dotted name and imports from its own folder, so `Modules` cannot answer for it.
"""

from __future__ import annotations

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gatekeeper.project.modules import module_file
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import EXECUTABLE, Tree
from gatekeeper.repo.workflows.script import candidates_for_the_program, simple_commands

INTERPRETERS = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".js": "node",
    ".mjs": "node",
    ".cjs": "node",
    ".ts": "node",
    ".rb": "ruby",
    ".pl": "perl",
    ".php": "php",
    ".lua": "lua",
    ".r": "Rscript",
    ".ps1": "pwsh",
}
_VARIABLE_FOR_THE_FOLDER = re.compile(r"^\$\{?(GITHUB_WORKSPACE|PWD)\}?/")


def interpreter_for(path: str) -> str:
    """Going by the extension; empty if that names none."""
    return INTERPRETERS.get(posixpath.splitext(path)[1].lower(), "")


def has_shebang(tree: Tree, path: str) -> bool:
    return (tree.read(path) or b"").startswith(b"#!")


def is_script(tree: Tree, path: str) -> bool:
    """Whether the file is code that an interpreter can run. A module of a package counts too."""
    if path not in tree:
        return False
    if posixpath.splitext(path)[1]:
        return bool(interpreter_for(path))
    return tree.entries[path].mode == EXECUTABLE or has_shebang(tree, path)


def is_app_code(layout: Layout, path: str) -> bool:
    """Whether it is source in a package. A module at the project's root, or in a plain folder, is only a script."""
    top, is_in_a_folder, _ = path.partition("/")
    if not is_in_a_folder:
        return False
    is_importable = top in layout.roots or f"{top}/__init__.py" in layout.tree
    return is_importable and layout.is_source(path) and layout.is_in_package(path)


def is_python(tree: Tree, path: str) -> bool:
    return path.endswith(".py") or bool(re.match(rb"#![^\n]*python", tree.read(path) or b""))


def python_syntax(tree: Tree, path: str) -> ast.Module | None:
    """A new syntax tree, which the caller may alter. None for another language, or for Python that does not parse."""
    if not is_python(tree, path):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(tree.read(path) or b"")
    except (SyntaxError, ValueError, RecursionError):
        return None


def scripts_started(tree: Tree, shell_text: str, folder: str = ".") -> list[str]:
    """The tree's scripts that `shell_text` starts, when it is run in `folder`."""
    found = []
    for words in simple_commands(shell_text):
        if words[0] == "cd" and len(words) == 2:
            folder = posixpath.join(folder, words[1])
        if script := _script_started(tree, words, folder):
            found.append(script)
    return found


def _script_started(tree: Tree, words: Sequence[str], folder: str) -> str | None:
    for word, is_module in candidates_for_the_program(words):
        if is_module:
            path = module_file(tree, word, (folder, "src"), "__main__")
        else:
            path = tree.resolve(posixpath.normpath(posixpath.join(folder, _VARIABLE_FOR_THE_FOLDER.sub("", word))))
        if path and is_script(tree, path):
            return path
    return None


class ScriptImport(NamedTuple):
    name: str  # dotted; its last part may be a name in a module
    folder: str  # where the search starts: the script's own folder, or one above it for `from .. import`

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]

    def files(self, tree: Tree, roots: Sequence[str]) -> dict[str, str]:
        """The tree's files that it loads, by dotted name: the module, and the packages above it."""
        parts = self.name.split(".")
        names = (".".join(parts[: depth + 1]) for depth in range(len(parts)))
        return {name: path for name in names if (path := module_file(tree, name, (self.folder, *roots)))}


def imports_of_script(module: ast.Module, folder: str) -> Iterator[ScriptImport]:
    """`folder` is the one that holds the script."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (ScriptImport(alias.name, folder) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = posixpath.normpath(posixpath.join(folder, *[".."] * (node.level - 1)))
            prefix = f"{node.module}." if node.module else ""
            yield from (ScriptImport(prefix + alias.name, start) for alias in node.names)
