"""Finds tests that ran on the base, and that the head skips or expects to fail."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gatekeeper.core.text import name_some, one_line
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, Result, file_of, function_of


def to_run_on_base(checks: ChangedChecks, pairs: list[Pair]) -> list[str]:
    """Return the tests that the head skips, and that the base may have run.

    Collecting the base's tests gives a result only for those that a mark skips, so the rest must be run.
    """
    skipped = (pair for pair in pairs if _skipped_cases(checks, pair))
    return [pair.old for pair in skipped if checks.before.cases[pair.old][0] not in checks.base_run.results]


def change_could_skip(checks: ChangedChecks, tests: Sequence[str]) -> bool:
    """Whether the change alters anything that these tests may run, read or look for."""
    change = checks.change
    used = {*map(file_of, tests), *checks.head_run.files_read()}
    may_matter = (path in used or path not in change.head or checks.layout.is_source(path) for path in change.touched)
    return bool(checks.suite_wide) or any(may_matter)


def newly_skipped(checks: ChangedChecks, pairs: list[Pair], on_base: Observations) -> Iterator[tuple[Pair, str]]:
    """Yield each newly skipped test with a message. `on_base` is the base's run of the tests from `to_run_on_base`."""
    base_results = checks.base_run.results | on_base.results
    for pair in pairs:
        if not (skipped := _skipped_cases(checks, pair)):
            continue
        if pair.old in on_base.needs_service or pair.old in checks.base_run.needs_service:
            if pair.edited:  # the hold for the service would not say what the reviewer most needs to know
                reason = one_line(checks.head_run.results[skipped[0]].message)
                yield pair, f"{pair.new} was edited, and is skipped: {reason}"
        elif lost := _lost_cases(checks, pair, skipped, base_results):
            result = checks.head_run.results[lost[0]]
            how = "is now skipped" if result.outcome is Outcome.SKIPPED else "is now expected to fail"
            yield pair, f"{name_some(lost)} ran on the base and {how}: {one_line(result.message)}"


def _skipped_cases(checks: ChangedChecks, pair: Pair) -> list[str]:
    """Return the test's cases that the head skips or expects to fail."""
    results, cases = checks.head_run.results, checks.after.cases[pair.new] if pair.new else []
    return [case for case in cases if case in results and results[case].checked_nothing]


def _lost_cases(checks: ChangedChecks, pair: Pair, skipped: list[str], base_results: dict[str, Result]) -> list[str]:
    """Return the `skipped` cases that ran on the base.

    Ids may differ between the sides. So if none matches, and yet fewer cases run now, all the skipped ones are
    returned.
    """
    assert pair.new
    # Cases are compared by their parameters, since the function may have moved.
    ran_before = {
        case.removeprefix(pair.old)
        for case, result in base_results.items()
        if function_of(case) == pair.old and not result.checked_nothing
    }
    if lost := [case for case in skipped if case.removeprefix(pair.new) in ran_before]:
        return lost
    still_running = len(checks.after.cases[pair.new]) - len(skipped)
    fewer_run = still_running < len(ran_before) - len(pair.missing)
    none_is_left = ran_before and not still_running
    return skipped if fewer_run or none_is_left else []
