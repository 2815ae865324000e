"""Finds what a verifier lacks before anything runs: a program, cases, a reference, or sound settings."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from gatekeeper.core.schema import suggest
from gatekeeper.core.text import name_some
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.verifier import REFERENCE, Verifier


def find(verifier: Verifier, working_tree: Path | None) -> Iterator[Finding]:
    """Yield what the verifier lacks. `working_tree` is the project's folder on disk, if that is what is checked."""
    who = verifier.title
    if verifier.settings_error:
        yield finding("verifiers/broken-settings", verifier.settings_error, verifier.place)
        return
    if not verifier.runnable:
        message = f"{who} has nothing to run: no verify script, `command` or `function`"
        yield finding("verifiers/no-program", message, verifier.place)
    if misnamed := verifier.misnamed_settings:
        message = f"{misnamed} is not read; the settings of {who} belong in {verifier.settings_path}"
        yield finding("verifiers/broken-settings", message, misnamed, fix="rename the file to verifier.toml")
    yield from _missing_cases(verifier, working_tree)
    if not verifier.reference:
        fix = f"say what makes a result acceptable in {verifier.folder}/{REFERENCE}, or in the script's docstring"
        yield finding("verifiers/no-reference", f"{who} has no written reference", verifier.place, fix=fix)
    yield from _unknown_cases(verifier)


def _missing_cases(verifier: Verifier, working_tree: Path | None) -> Iterator[Finding]:
    who, folder = verifier.title, verifier.folder
    project_is_its_bad_case = verifier.pending and (verifier.whole_tree or bool(verifier.results))
    if not verifier.bad and not project_is_its_bad_case:
        message = f"{who} has no committed bad case{_why_files_do_not_count(verifier, 'bad', working_tree)}"
        fix = f"commit a result that it must reject to {folder}/bad/"
        if verifier.whole_tree:
            fix = (
                f"commit a .patch or a folder of files that it must reject to {folder}/bad/; "
                f"if this change is what meets it, `gatekeeper verifier done {verifier.name}` makes the patch"
            )
        yield finding("verifiers/no-bad-case", message, verifier.place, fix=fix)
    if not verifier.good and not verifier.whole_tree:
        message = f"{who} has no committed good case{_why_files_do_not_count(verifier, 'good', working_tree)}"
        fix = f"commit a result that it must accept to {folder}/good/"
        yield finding("verifiers/no-good-case", message, verifier.place, fix=fix)


def _why_files_do_not_count(verifier: Verifier, good_or_bad: str, working_tree: Path | None) -> str:
    """A remark in brackets, if the author may think that this folder has a case; else empty."""
    folder = f"{verifier.folder}/{good_or_bad}"
    if present := [path for path in verifier.paths if path == folder or path.startswith(f"{folder}/")]:
        names = [path.removeprefix(f"{verifier.folder}/") for path in present]
        return f" (links and placeholders do not count: {name_some(names)})"
    if working_tree and any(path.is_file() for path in (working_tree / folder).rglob("*")):
        return f" (git ignores what is in {folder}/)"
    return ""


def _unknown_cases(verifier: Verifier) -> Iterator[Finding]:
    names = [case.name for case in verifier.bad]
    for name in verifier.settings.expect:
        if names and name not in names:
            message = f"'expect' names {name!r}, which is not a bad case of {verifier.title}; {suggest(name, names)}"
            yield finding("verifiers/unknown-case", message, verifier.settings_path)
