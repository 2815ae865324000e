"""The change's one budget of further mutants, for the new tests that their first few did not prove.

It limits what is spent in vain: each proof fills it again. It is only for tests that could get no more than a warning,
so by default it decides no verdict.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gatekeeper.rungs.proof.attempt import Attempt

COST_OF_A_START = 4  # of a mutant that needs pytest to collect again; one in a fork costs 1
_LEAST_SHARE = 2 * COST_OF_A_START  # enough for some of each kind


def share_out(budget: int, attempts: Sequence[Attempt], search: Callable[[Sequence[Attempt], int], object]) -> None:
    """Call `search` with some tests and what each may spend, until `budget` has been spent since the last proof.

    If it cannot serve all, those that have faced the fewest mutants come first.
    """
    waiting, left = list(attempts), budget
    while left > 0 and waiting:
        share = max(left // len(waiting), min(left, _LEAST_SHARE))
        served = sorted(waiting, key=lambda attempt: len(attempt.tried))[: left // share]
        before = {attempt: attempt.spent for attempt in served}
        search(served, share)
        spent = sum(attempt.spent for attempt in served) - sum(before.values())
        left = budget if any(attempt.proof for attempt in served) else left - spent
        waiting = [each for each in waiting if each.needs_more_mutants and each.spent != before.get(each)]
