"""What differs between the project on the base and on the head. It is worked out from their files alone."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cached_property

from gatekeeper.project.model import Project
from gatekeeper.rungs.smoke.called_at_import import edit_may_run_at_import
from gatekeeper.syntax.imports import Import, top_level_code


class ProjectChange:
    def __init__(self, base: Project, head: Project, old_path: Callable[[str], str]) -> None:
        self.base = base
        self.head = head
        self.old_path = old_path  # where a file of the head was on the base

    def side_with(self, path: str) -> Project:
        """The head, or the base for a file that was removed."""
        return self.head if path in self.head.tree else self.base

    @cached_property
    def touched(self) -> list[str]:
        """The project's files that were added, edited or removed."""
        old, new = self.base.tree.entries, self.head.tree.entries
        return sorted(path for path in {*old, *new} if old.get(path) != new.get(path) and not path.startswith("../"))

    @cached_property
    def touched_sources(self) -> list[str]:
        paths = [path for path in self.touched if self.side_with(path).layout.is_source(path)]
        for side in (self.base, self.head):
            side.tree.load(paths)
        return paths

    @cached_property
    def changed_top_levels(self) -> dict[str, list[str] | None]:
        """The source files that differ outside the bodies of their functions, with what they have there now."""
        after = {path: _top_level(self.head, path) for path in self.touched_sources}
        return {path: code for path, code in after.items() if code != _top_level(self.base, path)}

    @cached_property
    def changed_at_import(self) -> list[str]:
        """The source files whose edits may change what an import does."""
        return [
            path
            for path in self.touched_sources
            if path in self.changed_top_levels or edit_may_run_at_import(self.base, self.head, path)
        ]

    @cached_property
    def new_imports(self) -> list[tuple[str, Import]]:
        """The imports that a file did not have before, or not in that way, each after the file's path."""
        found = []
        for path in self.touched_sources:
            had = {(each.full_name, each.when) for each in self.base.imports(path)}
            found += [(path, each) for each in self.head.imports(path) if (each.full_name, each.when) not in had]
        return found


def _top_level(side: Project, path: str) -> list[str] | None:
    file = side.file(path)
    return [ast.dump(part) for part in top_level_code(file)] if file else None
