"""Finds the comments and decorators that a change adds to silence a linter or type checker."""

from __future__ import annotations

import contextlib
import io
import re
import tokenize
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from gatekeeper.checkers.checker import SuppressionSyntax
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree


@dataclass(frozen=True)
class Suppression:
    path: str
    line: int
    blanket: bool
    comment: str
    code: str  # the whole line


def added(layout: Layout, change: Change, syntax: SuppressionSyntax) -> list[Suppression]:
    """Return the new suppressions. One that only moved, or whose line was edited, is not new."""
    paths = [path for path in sorted(change.touched) if path.endswith((".py", ".pyi")) and not layout.is_case(path)]
    change.base.load(paths)
    change.head.load(paths)
    paths = [path for path in paths if _may_differ(change, path, syntax)]
    before = [found for path in paths for found in _in(change.base, path, syntax)]
    now = [found for path in paths for found in _in(change.head, path, syntax)]
    moved = Counter(s.code for s in before if s.code != s.comment)  # a file-wide one does not move along
    edited = Counter((change.renames.get(s.path, s.path), s.comment) for s in before)
    new = []
    for found in sorted(now, key=lambda found: found.line in change.added_lines(found.path)):
        known = moved[found.code] > 0 or edited[found.path, found.comment] > 0
        moved[found.code] -= 1
        edited[found.path, found.comment] -= 1
        if not known:
            new.append(found)
    return new


def _may_differ(change: Change, path: str, syntax: SuppressionSyntax) -> bool:
    """Tokenizing is slow. It is not needed if the lines with a keyword, and those just above them, are as they were."""

    def places(tree: Tree) -> list[list[bytes]]:
        lines = (tree.read(path) or b"").splitlines()
        return [lines[max(at - 1, 0) : at + 1] for at, line in enumerate(lines) if keywords.search(line)]

    keywords = re.compile(syntax.keywords)
    return places(change.base) != places(change.head)


def without(tree: Tree, suppressions: list[Suppression], syntax: SuppressionSyntax) -> Tree:
    """Return the tree with these suppressions disabled, and every line as long as it was."""
    changes = {}
    for path in {found.path for found in suppressions}:
        lines = (tree.read(path) or b"").splitlines(keepends=True)
        for found in suppressions:
            if found.path == path:
                line = lines[found.line - 1]
                at = line.find(b"@" if found.comment.startswith("@") else found.comment[:12].encode(errors="replace"))
                lines[found.line - 1] = line[:at] + re.sub(syntax.keywords, lambda m: b"#" * len(m[0]), line[at:])
        changes[path] = b"".join(lines)
    return tree.overlay(changes)


def _in(tree: Tree, path: str, syntax: SuppressionSyntax) -> Iterator[Suppression]:
    data = tree.read(path) or b""
    with contextlib.suppress(SyntaxError, tokenize.TokenError, ValueError):
        started = False
        for token in tokenize.tokenize(io.BytesIO(data).readline) if re.search(syntax.keywords, data) else ():
            line = token.line.strip()
            text = token.string if token.type == tokenize.COMMENT else line if token.string == "@" else ""
            # Before any code, even an ignore with a code is for the whole file.
            whole_file = not started
            started |= token.type not in (tokenize.ENCODING, tokenize.COMMENT, tokenize.NL)
            blanket = syntax.blanket.search(text)
            if blanket or syntax.specific.search(text):
                yield Suppression(path, token.start[0], bool(blanket) or whole_file, text.strip(), line)
