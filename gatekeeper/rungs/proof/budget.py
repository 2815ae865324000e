"""The change's one budget of further mutants, for the new tests that their first few did not prove.

It never decides a verdict. A test that would block if it stayed unproven is searched to the end first. What is left
goes in equal shares to those that could only get a warning. What a proven test did not use goes round again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gatekeeper.rungs.proof.attempt import Attempt

COST_OF_A_START = 4  # of a mutant that needs pytest to collect again; one in a fork costs 1
_LEAST_SHARE = 2 * COST_OF_A_START  # enough for some of each kind
Allowances = Sequence[tuple[Attempt, int]]  # how much each may spend


def share_out(budget: int, attempts: Sequence[Attempt], search: Callable[[Allowances], object]) -> None:
    """Spend `budget` on these tests. If it cannot serve all, those that have faced the fewest mutants come first."""
    waiting = list(attempts)
    while budget > 0 and waiting:
        share = max(budget // len(waiting), min(budget, _LEAST_SHARE))
        served = sorted(waiting, key=lambda attempt: len(attempt.tried))[: budget // share]
        before = {attempt: attempt.spent for attempt in served}
        search([(attempt, share) for attempt in served])
        budget -= sum(attempt.spent - spent for attempt, spent in before.items())
        waiting = [each for each in waiting if each.needs_more_mutants and each.spent != before.get(each)]
