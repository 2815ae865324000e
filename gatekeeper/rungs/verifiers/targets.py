"""Finds the patterns in a verifier's `targets` that match no file."""

from __future__ import annotations

from collections.abc import Iterator, Set

from gatekeeper.core.text import name_some
from gatekeeper.repo import globs
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.verifier import Verifier


def unmatched(verifier: Verifier) -> Iterator[Finding]:
    if verifier.whole_tree:
        return
    for pattern in verifier.empty_targets:
        message = f"the pattern {pattern} in the targets of {verifier.title} matches no file"
        if near := _missed_for_letter_case(verifier, pattern):
            message += f"; it differs from {name_some(near, 1)} only in letter case"
            yield finding("verifiers/target-mistyped", message, verifier.settings_path)
        elif not verifier.pending:  # which may be waiting for its first result
            if any(globs.matched(f"**/{pattern}", path) for path in verifier.layout.code.files):
                message += f"; patterns start at the project's root, so did you mean **/{pattern}?"
            yield finding("verifiers/target-matches-nothing", message, verifier.settings_path)


def unmatched_in_untouched(verifier: Verifier, touched: Set[str]) -> Iterator[Finding]:
    """`unmatched`, for a verifier that the change left alone. It fails only if the change wrote such a result."""
    missed = (path for pattern in verifier.empty_targets for path in _missed_for_letter_case(verifier, pattern))
    wrote_one = not touched.isdisjoint(missed)
    for found in unmatched(verifier):
        yield found if wrote_one else finding("verifiers/target-matches-nothing", found.message, found.path)


def _missed_for_letter_case(verifier: Verifier, pattern: str) -> list[str]:
    if "[" in pattern:  # a set such as [A-Z] shows that the letter case is meant
        return []
    files = (path for path in verifier.layout.code.files if globs.matched(pattern.lower(), path.lower()))
    return [path for path in files if not globs.covers(verifier.settings.targets, path)]
