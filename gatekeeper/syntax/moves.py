"""Recognises the files that a change only moved, or only adapted to the new name of a module that it moved."""

from __future__ import annotations

import ast
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.repo.change import Change
from gatekeeper.syntax.outline import shape
from gatekeeper.syntax.source import Parser, Source

_MOST_NAMES = 50


@dataclass(eq=False)
class Moves:
    change: Change
    parser: Parser
    _known: dict[str, bool] = field(default_factory=dict)

    def only_moved(self, path: str) -> bool:
        """For either the old path of a file or its new one."""
        new = self.change.renames.get(path, path)
        if new not in self._known:
            self._known[new] = bool(self.change.renames) and self._is_the_same(self.change.old_path(new), new)
        return self._known[new]

    def _is_the_same(self, old: str, new: str) -> bool:
        base, head = self.change.base, self.change.head
        if old not in base or new not in head or base.entries[old].mode != head.entries[new].mode:
            return False
        if base.entries[old] == head.entries[new]:
            return True
        if not self._names:
            return False
        for tree in (base, head):
            tree.load(self.change.touched)
        renamed = self._pattern.sub(lambda found: self._names[found[0]], base.read(old) or b"")
        if renamed == head.read(new):
            return True
        # A formatter may have wrapped the lines anew, and sorted the imports.
        files = (self.parser.parse(old, renamed), self.parser.read(head, new)) if new.endswith(".py") else (None, None)
        return bool(files[0] and files[1] and _code(files[0]) == _code(files[1]))

    @cached_property
    def _names(self) -> dict[bytes, bytes]:
        """Each package or module that is gone, with its new name, spelled as a path and as an import."""
        moves = Counter[tuple[str, str]]()
        for old, new in self.change.renames.items():
            before, after = (path.removesuffix(".py").removeprefix("src/").split("/") for path in (old, new))
            while len(before) > 1 and len(after) > 1 and before[-1] == after[-1]:
                del before[-1], after[-1]
            if old.endswith(".py") and before != after:
                moves["/".join(before), "/".join(after)] += 1
        names, paths = dict[bytes, bytes](), "\n".join(f"/{path}" for path in self.change.head.files)
        for (old, new), _ in reversed(moves.most_common(_MOST_NAMES)):
            if not re.search(rf"(?m)^(/src)?/{re.escape(old)}(/|\.py$)", paths):
                names |= {old.replace("/", mark).encode(): new.replace("/", mark).encode() for mark in "/."}
        return names

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        """A name counts where it is imported or leads to something, and not as a word of its own."""
        names = b"|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        return re.compile(rb"(?<![\w.])(%s)(?=[./]\w|[./][\"']| import )|(?<=import )(%s)\b" % (names, names))


def _code(file: Source) -> object:
    imports = [node for node in file.module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    return sorted(map(ast.dump, imports)), shape([node for node in file.module.body if node not in imports])
