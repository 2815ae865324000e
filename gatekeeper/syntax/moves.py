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

_MOST_MOVED_MODULES = 50  # each makes the search through every changed file slower


@dataclass(eq=False)
class Moves:
    change: Change
    parser: Parser
    _known: dict[str, bool] = field(default_factory=dict)

    def only_moved(self, path: str) -> bool:
        """Whether a file is unchanged but for its path and the names of moved modules. `path` may be old or new."""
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
        if not self._new_names:
            return False
        for tree in (base, head):
            tree.load(self.change.touched)
        renamed = self._use_of_old_name.sub(lambda found: self._new_names[found[0]], base.read(old) or b"")
        if renamed == head.read(new):
            return True
        if not new.endswith(".py"):
            return False
        # A formatter may have wrapped the lines anew, and sorted the imports.
        expected, actual = self.parser.parse(old, renamed), self.parser.read(head, new)
        return bool(expected and actual and _shape_with_sorted_imports(expected) == _shape_with_sorted_imports(actual))

    @cached_property
    def _new_names(self) -> dict[bytes, bytes]:
        """Each package or module that is gone, with its new name, spelled as a path and as an import."""
        moved = (_what_moved(old, new) for old, new in self.change.renames.items() if old.endswith(".py"))
        files_moved = Counter((old, new) for old, new in moved if old != new)
        head_paths = "\n".join(f"/{path}" for path in self.change.head.files)
        names = {}
        # In reverse, so that a package which was split gets the name to which most of its files went.
        for (old, new), _ in reversed(files_moved.most_common(_MOST_MOVED_MODULES)):
            is_still_there = re.search(rf"(?m)^(/src)?/{re.escape(old)}(/|\.py$)", head_paths)
            if not is_still_there:
                names[old.encode()] = new.encode()
                names[old.replace("/", ".").encode()] = new.replace("/", ".").encode()
        return names

    @cached_property
    def _use_of_old_name(self) -> re.Pattern[bytes]:
        """A name counts where it is imported or is followed by more of a path, and not as a word of its own."""
        names = b"|".join(map(re.escape, sorted(self._new_names, key=len, reverse=True)))
        starts_a_path = rb"(?<![\w.])(%s)(?=[./]\w|[./][\"']| import )" % names
        follows_import = rb"(?<=import )(%s)\b" % names
        return re.compile(starts_a_path + b"|" + follows_import)


def _what_moved(old: str, new: str) -> tuple[str, str]:
    """The two paths without their common ending: ("shop", "store") for shop/cart.py and store/cart.py."""
    before, after = (path.removesuffix(".py").removeprefix("src/").split("/") for path in (old, new))
    while len(before) > 1 and len(after) > 1 and before[-1] == after[-1]:
        del before[-1], after[-1]
    return "/".join(before), "/".join(after)


def _shape_with_sorted_imports(file: Source) -> object:
    imports = [node for node in file.module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    return sorted(map(ast.dump, imports)), shape([node for node in file.module.body if node not in imports])
