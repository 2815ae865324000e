"""Finds the gaps in the base's list of tests, where collecting them was refused a service. A loss could hide there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.runtime.site.gatekeeper_runtime.events import UNKNOWN_ADDRESS
from gatekeeper.syntax.source import Function
from gatekeeper.testing.refused_services import WHOLE_SUITE
from gatekeeper.testing.results import file_of, function_of
from gatekeeper.trial.unchecked import Need


def needs(checks: ChangedChecks, refuses_unseen: bool) -> Iterator[Need]:
    """Yield a need for a service for each gap in which this change could have removed a test unnoticed.

    `refuses_unseen` says that this machine's sandbox may refuse a connection without telling us.
    """
    yield from _stopped_while_collecting(checks)
    if refuses_unseen:
        yield from _changed_and_unlisted(checks)
    if checks.base_run.refused():
        yield from _perhaps_left_out_after_a_refusal(checks)


def _stopped_while_collecting(checks: ChangedChecks) -> Iterator[Need]:
    """Yield a need for each base test or file that lacked a service, if the head edits it or does not pass it."""
    head = checks.head_run
    still_run = {*map(function_of, head.passed), *map(file_of, head.passed)}
    for name, addresses in checks.base_run.needs_service.items():
        if name == WHOLE_SUITE:
            some_did_not_pass = len(head.passed) < len(head.results | head.uncollected)
            may_be_lost = bool(checks.files) or some_did_not_pass
        else:
            may_be_lost = _was_edited(checks, file_of(name)) or name not in still_run
        if may_be_lost:
            yield Need(name, addresses)


def _changed_and_unlisted(checks: ChangedChecks) -> Iterator[Need]:
    """Yield a need for each changed test module in which the base's collection found nothing."""
    base = checks.base_run
    listed = {*map(file_of, (*base.tests, *base.uncollected))}
    for path in sorted(checks.files.intersection(checks.code.base_layout.test_modules) - listed):
        yield Need(path, frozenset(base.refused() or [UNKNOWN_ADDRESS]))


def _perhaps_left_out_after_a_refusal(checks: ChangedChecks) -> Iterator[Need]:
    """Yield a need for each edited test module that the base skipped or listed only in part."""
    base = checks.base_run
    skipped = {*map(file_of, base.uncollected | base.results)}  # a skip on both sides may have two causes
    for path in checks.code.base_layout.test_modules:
        is_changed_and_skipped = path in skipped and path in checks.files
        if is_changed_and_skipped or (_was_edited(checks, path) and _has_unlisted_tests(checks, path)):
            yield Need(path, frozenset(base.refused()))


def _was_edited(checks: ChangedChecks, path: str) -> bool:
    return bool(checks.suite_wide) or path in checks.files


def _has_unlisted_tests(checks: ChangedChecks, path: str) -> bool:
    """Whether the base's file may define tests that were not collected.

    A conftest file can leave out a module or single tests, and a module may define a test only if a server is up.
    """
    file = checks.code.base_file(path)
    written = {node.name for node in ast.walk(file.module) if isinstance(node, Function)} if file else set()
    definitions = (definition for found in checks.base_run.tests.values() for definition in found)
    listed = {name.rpartition(".")[2] for place, name in definitions if place == path}
    is_deselected = path in map(file_of, checks.base_run.deselected)
    return not listed or is_deselected or any(name.startswith("test") for name in written - listed)
