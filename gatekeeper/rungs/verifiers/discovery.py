"""Finds the verifiers in a tree, and reads their settings."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from gatekeeper.errors import UsageError
from gatekeeper.project.scripts import INTERPRETERS, is_script
from gatekeeper.repo import globs
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import LINK, Tree
from gatekeeper.rungs.verifiers import settings
from gatekeeper.rungs.verifiers.settings import Settings
from gatekeeper.rungs.verifiers.verifier import Verifier

_NOT_A_VERIFIERS_SCRIPT = ("readme", "conftest.", "test_")  # how the file's name starts


def discover(layout: Layout, ignore: tuple[str, ...]) -> dict[str, Verifier]:
    """Return the verifiers by name. Each is a folder in the verifiers' folder, a script there, or both."""
    paths_by_name = _paths_by_name(layout, ignore)
    found = {name: _load(name, layout, tuple(paths)) for name, paths in sorted(paths_by_name.items())}
    return _without_adopted_scripts(found)


def _paths_by_name(layout: Layout, ignore: tuple[str, ...]) -> dict[str, list[str]]:
    tree, home = layout.tree, layout.verifiers.rstrip("/")
    paths = [path for path in tree.under(home) if not path.startswith((f"{home}/_", f"{home}/."))]
    tree.load(path for path in paths if not layout.is_case(path))
    grouped: dict[str, list[str]] = {}
    for path in paths:
        entry_name, is_in_a_folder, _ = path.removeprefix(f"{home}/").partition("/")
        if globs.covers(ignore, posixpath.join(home, entry_name)):
            continue
        if is_in_a_folder:
            grouped.setdefault(entry_name, []).append(path)
        elif _is_a_verifiers_script(tree, path):
            grouped.setdefault(posixpath.splitext(entry_name)[0], []).append(path)
    return grouped


def _is_a_verifiers_script(tree: Tree, path: str) -> bool:
    """Whether a file that lies directly in the verifiers' folder is the program of a verifier."""
    name = posixpath.basename(path)
    if name.lower().startswith(_NOT_A_VERIFIERS_SCRIPT):
        return False
    if tree.entries[path].mode == LINK:
        return posixpath.splitext(name)[1] in ("", *INTERPRETERS)
    return is_script(tree, path)


def _load(name: str, layout: Layout, paths: tuple[str, ...]) -> Verifier:
    """Read one verifier. A mistake in its settings becomes its `settings_error`, so that the others still work."""
    bare = Verifier(name, layout, paths, Settings())
    path, tree = bare.settings_path, layout.tree
    try:
        verifier = replace(bare, settings=settings.parse(tree.read(tree.resolve(path)) or b"", path))
    except UsageError as error:
        return replace(bare, settings_error=str(error))
    if verifier.settings.approved and verifier.approved is None:
        missing = f"'approved' names {verifier.settings.approved}, which git does not have"
        return replace(verifier, settings_error=f"{path}: {missing}; save the approved output there")
    return verifier


def _without_adopted_scripts(found: Mapping[str, Verifier]) -> dict[str, Verifier]:
    """Drop each lone script that another verifier's settings run. It is that one's program, and no second verifier.

    A script is lone if it has no cases or other files of its own.
    """
    run_by_settings = (verifier for verifier in found.values() if not verifier.script)
    adopted = {path for verifier in run_by_settings for path in verifier.programs}
    return {
        name: verifier
        for name, verifier in found.items()
        if not (verifier.script and adopted.issuperset(verifier.paths))
    }
