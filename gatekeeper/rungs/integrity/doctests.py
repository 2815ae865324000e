"""Puts the base's examples back into the docstrings of a source file, so that they can run on the new code."""

from __future__ import annotations

import ast
from dataclasses import replace

from gatekeeper.syntax.source import Definition, Source, Span


def with_old_examples(before: Source, after: Source) -> bytes | None:
    """Return the new file with the old text of each edited docstring that had examples. None if there is none."""
    old, new = _docstrings(before), _docstrings(after)
    had_examples = [name for name in new if name in old and ">>>" in before.text(old[name])]
    edited = [name for name in had_examples if before.text(old[name]) != after.text(new[name])]
    for name in edited:
        # As a one-line literal, so that every other line keeps its number, as mutants need.
        literal = repr(ast.literal_eval(before.text(old[name])))
        after = replace(after, lines=tuple(after.replacing(Span.of(new[name]), literal)))
    return after.encode(list(after.lines)) if edited else None


def _docstrings(file: Source) -> dict[tuple[str, ...], ast.stmt]:
    """Return the file's docstrings, each under the names of its function or class and of those around that."""
    found = {}
    for node in ast.walk(file.module):
        if isinstance(node, Definition | ast.Module) and ast.get_docstring(node):
            names = tuple(holder.name for holder in (node, *file.around(node)) if isinstance(holder, Definition))
            found[names] = node.body[0]
    return found
