"""Reads a verifier's reference: its author's words on what makes a result acceptable."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterable

from gatekeeper.project.scripts import is_python, python_syntax
from gatekeeper.repo.tree import Tree

_NOT_PROSE = re.compile(r"<!--.*?-->|^\W*(TODO|TBD|FIXME|shellcheck|SPDX|Copyright)\b[^\n]*", re.DOTALL | re.MULTILINE)
_WORD_OUTSIDE_A_HEADING = re.compile(r"^[^#\n]*\w", re.MULTILINE)
_SHEBANG = re.compile(r"\A#!.*\n\s*")
_COMMENT_LINE = re.compile(r"\s*(?:#+|//+|/\*+|\*/?|--)(.*)")


def first_prose(texts: Iterable[str]) -> str:
    """Return the first text that is more than headings, with its comments and TODO lines removed; else ""."""
    for text in texts:
        prose = _NOT_PROSE.sub("", text.replace("\r\n", "\n")).strip()
        if _WORD_OUTSIDE_A_HEADING.search(prose):
            return prose
    return ""


def docstring(tree: Tree, path: str, function: str) -> str:
    """Return the docstring of `function`, or else of the file. Outside Python, return the comment at the top."""
    if not is_python(tree, path):
        return _opening_comment(tree.text(path))
    module = python_syntax(tree, path)
    if module is None:
        return ""
    own = next((node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == function), module)
    return ast.get_docstring(own) or ast.get_docstring(module) or ""


def _opening_comment(text: str) -> str:
    lines = []
    for line in _SHEBANG.sub("", text).splitlines():
        comment = _COMMENT_LINE.match(line)
        if comment is None:
            break
        lines.append(comment[1].removesuffix("*/"))
    return textwrap.dedent("\n".join(lines))
