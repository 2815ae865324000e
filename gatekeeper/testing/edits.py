"""Decides whether an edit to one file is of a kind whose effect on the tests is known.

Three kinds are: an edit inside a function's body, an edit to the tests of a test module, and an edit to prose.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import LINK, Entry
from gatekeeper.syntax.functions import ModuleParts

_PROSE = re.compile(r"\.(md|rst)$|(^|/)(LICEN[CS]E|NOTES|AUTHORS|CHANGE(S|LOG))[^/.]*$")


@dataclass(frozen=True)
class Edit:
    """A file as it was when the tests last ran, and as it is."""

    path: str
    before: Entry | None
    after: Entry | None
    old: ModuleParts | None = None  # None unless it is valid Python
    new: ModuleParts | None = None


@dataclass(frozen=True)
class Effect:
    """What an edit can affect: the users of some functions or, if `unknown` gives a reason, any test."""

    functions: dict[str, str] = field(default_factory=dict)  # the edited ones, with their old and new text
    unknown: str = ""  # why the edit may affect any test


def effect_of(edit: Edit, layout: Layout, is_test_module: bool) -> Effect:
    path, old, new = edit.path, edit.old, edit.new
    functions = new.edited_since(old) if old and new else {}
    if unknown := _why_not_a_content_edit(edit, layout):
        return Effect(functions, unknown)
    shared = f"{path}, which any test may depend on, has changed"
    if not path.endswith(".py"):
        is_prose = _PROSE.search(path) and not (layout.is_test(path) or layout.is_in_package(path))
        return Effect(unknown="" if is_prose and layout.tree.text(path).strip() else shared)
    if not (is_test_module or layout.is_source(path)):
        return Effect(functions, shared)
    if not (old and new):
        return Effect(unknown=f"{path} cannot be parsed")
    if not new.same_at_import_as(old, apart_from_tests=is_test_module):
        return Effect(functions, f"code that runs when {path} is imported has changed")
    return Effect(functions)


def _why_not_a_content_edit(edit: Edit, layout: Layout) -> str:
    """Return why an edit may affect any test, whatever the file holds. Empty if only a file's content changed.

    The usage map does not record that a test only checked for a file, and it records a link under the link's name.
    """
    path, before, after, tree = edit.path, edit.before, edit.after, layout.tree
    if before is None or after is None:
        return f"{path} was {'added' if after else 'removed'}"
    if before.mode != after.mode:
        return f"the mode of {path} has changed"
    if not after.is_file:
        return f"{path} is a link or a submodule"
    if path.startswith("../"):
        return f"{path} lies outside the project"
    for link, entry in tree.entries.items():
        if entry.mode == LINK and PurePosixPath(path).is_relative_to(tree.resolve(link)):
            return f"{path} can also be reached through the link {link}"
    return ""
