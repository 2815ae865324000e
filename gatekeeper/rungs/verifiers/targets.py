"""Finds the patterns in a verifier's `targets` that match no file."""

from __future__ import annotations

from collections.abc import Iterator, Set

from gatekeeper.core.text import name_some
from gatekeeper.repo import globs
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.verifier import Verifier

_MISTYPED = "verifiers/target-mistyped"  # a failure
_MATCHES_NOTHING = "verifiers/target-matches-nothing"  # a warning


def unmatched(verifier: Verifier) -> Iterator[Finding]:
    """Yield a finding for each pattern that matches no file: a failure if only its letter case is wrong."""
    for pattern in verifier.empty_targets:
        yield from _about_pattern(verifier, pattern)


def unmatched_in_untouched(verifier: Verifier, touched: Set[str]) -> Iterator[Finding]:
    """Yield the same findings for a verifier that the change left alone, with its old failures lowered to warnings.

    A mistyped pattern stays a failure only if the change wrote a file that this pattern was meant to match.
    """
    for pattern in verifier.empty_targets:
        for found in _about_pattern(verifier, pattern):
            wrote_a_missed_file = not touched.isdisjoint(_missed_for_letter_case(verifier, pattern))
            yield found if wrote_a_missed_file else finding(_MATCHES_NOTHING, found.message, found.path)


def _about_pattern(verifier: Verifier, pattern: str) -> Iterator[Finding]:
    if verifier.whole_tree:  # it does not use its targets
        return
    message = f"the pattern {pattern} in the targets of {verifier.title} matches no file"
    if near := _missed_for_letter_case(verifier, pattern):
        message += f"; it differs from {name_some(near, 1)} only in letter case"
        yield finding(_MISTYPED, message, verifier.settings_path)
    elif not verifier.pending:  # a pending verifier may be waiting for its first result
        if any(globs.matched(f"**/{pattern}", path) for path in verifier.layout.code.files):
            message += f"; patterns start at the project's root, so did you mean **/{pattern}?"
        yield finding(_MATCHES_NOTHING, message, verifier.settings_path)


def _missed_for_letter_case(verifier: Verifier, pattern: str) -> list[str]:
    """Return the unguarded files that the pattern would match if letter case were ignored."""
    if "[" in pattern:  # a set such as [A-Z] shows that the letter case is meant
        return []
    files = (path for path in verifier.layout.code.files if globs.matched(pattern.lower(), path.lower()))
    return [path for path in files if not globs.covers(verifier.settings.targets, path)]
