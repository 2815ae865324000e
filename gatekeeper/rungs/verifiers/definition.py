"""Tells the files that define a verifier (its scripts, tests and data) from the files that it judges."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gatekeeper.repo import tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS, shell
from gatekeeper.rungs.verifiers.answer import diff
from gatekeeper.rungs.verifiers.dependencies import TOOL_SETTINGS, dependencies_of
from gatekeeper.rungs.verifiers.verifier import Verifier

_MOST_FILES_SHOWN = 10


def named_files(verifier: Verifier) -> set[str]:
    """Its folder without the cases, its programs and helpers, and the data files that they name."""
    needs, layout = dependencies_of(verifier), verifier.layout
    if not verifier.whole_tree:
        return set(needs.own)
    files = {path for path in needs.own if not _is_judged_code(verifier, path)}
    # A check that runs the project's code reads other files as input or as expected output.
    # One that does not, such as a link checker, judges those files themselves.
    judged_names = layout.top_names - {path.removesuffix(".py") for path in files}
    if judged_names.intersection(re.findall(r"\w+", needs.code)):
        packages = tuple(f"{package}/" for package in layout.packages)
        data = (path for path in needs.mentioned if not shell.is_script(verifier.tree, path))
        files.update(path for path in data if path not in TOOL_SETTINGS and not path.startswith(packages))
    return files | set(filter(layout.is_test, needs.mentioned))


def _is_judged_code(verifier: Verifier, path: str) -> bool:
    """Whether the verifier judges this file, going by its role: a pending verifier has no bad case to show that."""
    layout = verifier.layout
    if layout.is_verifier(path) or layout.is_test(path) or not shell.is_script(verifier.tree, path):
        return False
    if verifier.kind == "test":
        return path not in verifier.programs
    if verifier.kind == "rule" or path.partition("/")[0] in SCRIPT_FOLDERS:
        return False
    others = layout.top_names - {path.partition("/")[0].removesuffix(".py")}
    measures_other_code = others.intersection(re.findall(r"\w+", verifier.tree.text(path)))
    return verifier.kind == "approved" or not measures_other_code


def all_files(verifier: Verifier, other: Layout) -> set[str]:
    """`named_files`, and whatever else in either tree can change the outcome of the verifier's tests."""
    files = named_files(verifier)
    if verifier.whole_tree and dependencies_of(verifier).runs_tests:
        layouts, judged = (verifier.layout, other), verifier.altered_by_bad_cases
        files |= {path for layout in layouts for path in layout.tree.entries if layout.is_test(path)} - judged
        for path in tool_settings.PYTEST:
            ours, theirs = (tool_settings.read(layout.tree, path, tool_settings.PYTEST) for layout in layouts)
            if ours != theirs:
                files.add(path)
    return files


def with_defining_files(verifier: Verifier, other: Layout) -> Tree:
    """The other tree's code, with this version of the verifier: its scripts, tests and data."""
    return other.code.taking(verifier.tree, all_files(verifier, other))


def edited_files(verifier: Verifier, other: Layout) -> list[str]:
    """The defining files that differ in the other tree. Those that the verifier names come first."""
    named, ours, theirs = named_files(verifier), verifier.tree.entries, other.tree.entries
    edited = (path for path in all_files(verifier, other) if ours.get(path) != theirs.get(path))
    return sorted(edited, key=lambda path: (path not in named, path))


def diff_of(verifier: Verifier, other: Layout, paths: Sequence[str]) -> str:
    return "\n".join(
        diff(verifier.tree.text(path).splitlines(), other.tree.text(path).splitlines(), f"a/{path}", f"b/{path}")
        for path in paths[:_MOST_FILES_SHOWN]
    )
