"""Finds tests that ran on the base, and that the head skips or expects to fail."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gatekeeper.core.text import name_some, one_line
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.testing.experiment import Experiment
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Outcome, Result, file_of, function_of
from gatekeeper.trial.access import Access


def all_skipped(results: Iterable[Result | None]) -> bool:
    """Here an expected failure counts as skipped: neither checks anything."""
    return all(result and result.outcome in (Outcome.SKIPPED, Outcome.XFAILED) for result in results)


def run_on_base(checks: ChangedChecks, tests: Sequence[str], only_warns: bool = False) -> Observations:
    experiment = Experiment(checks.context.change.base, tests, Access.ONLINE, only_warns=only_warns, may_reuse=True)
    return checks.context.executor.run(experiment) if tests else Observations()


def _could_skip(checks: ChangedChecks, tests: Sequence[str]) -> bool:
    """Whether the change alters anything that these tests may run, read or look for."""
    change, layout = checks.context.change, checks.context.layout
    used = {*map(file_of, tests), *checks.head_run.files_read()}
    is_used = (path in used or path not in change.head or layout.is_source(path) for path in change.touched)
    return bool(checks.suite_wide) or any(is_used)


def newly_skipped(checks: ChangedChecks, pairs: list[Pair]) -> Iterator[tuple[Pair, str]]:
    """Each such test, with a message."""
    cases_of, head = checks.after.cases, checks.head_run.results
    skipped = {
        pair: [case for case in cases_of[pair.new] if all_skipped([head.get(case)])] for pair in pairs if pair.new
    }
    suspects = [pair for pair in skipped if skipped[pair]]
    # Collecting the base has shown only which tests a mark skips. The others must be run there.
    unknown = [pair.old for pair in suspects if checks.before.cases[pair.old][0] not in checks.base_run.results]
    on_base = run_on_base(checks, unknown, only_warns=not _could_skip(checks, unknown))
    base = checks.base_run.results | on_base.results
    for pair in suspects:
        assert pair.new
        if pair.old in on_base.needs_service or pair.old in checks.base_run.needs_service:
            if pair.edited:  # the hold for the service would not say what the reviewer most needs to know
                yield pair, f"{pair.new} was edited, and is skipped: {one_line(head[skipped[pair][0]].message)}"
            continue
        # Cases are compared by their parameters, since the function may have moved.
        ran_before = {
            t.removeprefix(pair.old) for t in base if function_of(t) == pair.old and not all_skipped([base[t]])
        }
        lost = [case for case in skipped[pair] if case.removeprefix(pair.new) in ran_before]
        still_running = len(cases_of[pair.new]) - len(skipped[pair])
        if lost or still_running < len(ran_before) - len(pair.missing) or (ran_before and not still_running):
            cases = lost or skipped[pair]
            how = "is now skipped" if head[cases[0]].outcome is Outcome.SKIPPED else "is now expected to fail"
            yield pair, f"{name_some(cases)} ran on the base and {how}: {one_line(head[cases[0]].message)}"
