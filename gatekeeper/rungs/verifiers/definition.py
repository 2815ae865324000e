"""Tells the files that define a verifier (its scripts, tests and data) from the files that it judges."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set

from gatekeeper.project.scripts import is_script
from gatekeeper.repo import tool_settings
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS
from gatekeeper.rungs.verifiers.answer import diff
from gatekeeper.rungs.verifiers.dependencies import TOOL_SETTINGS, dependencies_of
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier

_MOST_FILES_SHOWN = 10


def named_files(verifier: Verifier) -> set[str]:
    """Return the files that define the verifier: its folder without the cases, its programs, helpers and data."""
    needs, layout = dependencies_of(verifier), verifier.layout
    if not verifier.whole_tree:
        return set(needs.own)
    files = {path for path in needs.own if not _is_judged_code(verifier, path)}
    # A check that runs the project's code reads other files as input or as expected output.
    # One that does not, such as a link checker, judges those files themselves.
    judged_modules = layout.top_names - {path.removesuffix(".py") for path in files}
    if _mentions_any(needs.code, judged_modules):
        files.update(path for path in needs.mentioned if _is_data(layout, path))
    return files | set(filter(layout.is_test, needs.mentioned))


def _mentions_any(text: str, names: Set[str]) -> bool:
    return not names.isdisjoint(re.findall(r"\w+", text))


def _is_data(layout: Layout, path: str) -> bool:
    """Whether the file is neither a script, nor a tool's settings, nor part of a package."""
    packages = tuple(f"{package}/" for package in layout.packages)
    return not (is_script(layout.tree, path) or path in TOOL_SETTINGS or path.startswith(packages))


def _is_judged_code(verifier: Verifier, path: str) -> bool:
    """Whether the file is code that the verifier judges, as opposed to a part of the check.

    A pending verifier has no bad case to show that, so for a script outside its folder this goes by its kind:
    - tests: yes, unless the command starts that script.
    - a rule: no.
    - an approved example: yes, unless it lies in a folder of scripts.
    - a target: likewise, unless it names another module of the project, and so is the benchmark.
    """
    layout, top = verifier.layout, path.partition("/")[0]
    if layout.is_verifier(path) or layout.is_test(path) or not is_script(verifier.tree, path):
        return False
    if verifier.kind is Kind.TEST:
        return path not in verifier.programs
    if verifier.kind is Kind.RULE or top in SCRIPT_FOLDERS:
        return False
    if verifier.kind is Kind.APPROVED:
        return True
    measures_other_code = _mentions_any(verifier.tree.text(path), layout.top_names - {top.removesuffix(".py")})
    return not measures_other_code


def all_files(verifier: Verifier, other: Layout) -> set[str]:
    """Return `named_files`, and whatever else in either tree can change the outcome of the verifier's tests."""
    files = named_files(verifier)
    if not (verifier.whole_tree and dependencies_of(verifier).runs_tests):
        return files
    tests = {path for layout in (verifier.layout, other) for path in layout.tree.entries if layout.is_test(path)}
    return files | (tests - verifier.altered_by_bad_cases) | _differing_pytest_settings(verifier.tree, other.tree)


def _differing_pytest_settings(one: Tree, other: Tree) -> set[str]:
    places = tool_settings.PYTEST
    return {path for path in places if tool_settings.read(one, path, places) != tool_settings.read(other, path, places)}


def with_defining_files(verifier: Verifier, other: Layout) -> Tree:
    """The other tree's code, with this version of the verifier: its scripts, tests and data."""
    return other.code.taking(verifier.tree, all_files(verifier, other))


def edited_files(verifier: Verifier, other: Layout) -> list[str]:
    """The defining files that differ in the other tree. Those that the verifier names come first."""
    ours, theirs = verifier.tree.entries, other.tree.entries
    edited = {path for path in all_files(verifier, other) if ours.get(path) != theirs.get(path)}
    named = named_files(verifier)
    return [*sorted(edited & named), *sorted(edited - named)]


def diff_of(verifier: Verifier, other: Layout, paths: Sequence[str]) -> str:
    return "\n".join(
        diff(verifier.tree.text(path).splitlines(), other.tree.text(path).splitlines(), f"a/{path}", f"b/{path}")
        for path in paths[:_MOST_FILES_SHOWN]
    )
