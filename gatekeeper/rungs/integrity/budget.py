"""Chooses which edited tests are compared with their old versions, and on which mutants.

The limits are judgements that keep the comparison near the cost of one run of the suite. None counts seconds, which
would let a busy machine change the verdict.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping
from itertools import accumulate, islice
from typing import NamedTuple

from gatekeeper.core.sequences import in_turns
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.testing.observations import Observations

_MOST_TESTS = 30  # unless more were rewritten
_MOST_REWRITTEN_TESTS = 300
_MOST_LOOKED_AT = 400  # mutants for one test, to choose from
_MOST_FOR_A_TEST = 40
_LEAST_FOR_A_REWRITTEN_TEST = 3  # whatever the budget
# A mutant of code that runs at import needs a new process.
_MOST_AT_IMPORT = 4
_MOST_AT_IMPORT_IF_NO_OTHERS = 12
# Work is counted in small test cases.
_WORK_FOR_A_MUTANT = 30  # what the budget allows, however small the suite is
_LINES_IN_A_CASE = 100
_CASES_IN_A_CHILD_PROCESS = 20
_LEAST_SHARE = 1 / 4  # of the budget, however large the tests are


class Plan(NamedTuple):
    mutants: list[Mutant]
    note: str  # empty unless the tests' size cut the plan short


def sample_of_tests(pairs: list[Pair], rewritten: list[Pair]) -> list[Pair]:
    """Choose the tests to compare: the `rewritten` ones, then an even sample of those with only a changed helper."""
    others = [pair for pair in pairs if pair not in rewritten]
    step = len(others) // _MOST_TESTS + 1
    size = min(max(_MOST_TESTS, len(rewritten)), _MOST_REWRITTEN_TESTS)
    return [*rewritten, *others[::step]][:size]


def to_choose_from(likeliest_first: Iterable[Mutant], left_alone: Container[str]) -> list[Mutant]:
    """Return the first of a test's mutants, each once, outside the files that are `left_alone`."""
    return [each for each in dict.fromkeys(islice(likeliest_first, _MOST_LOOKED_AT)) if each.path not in left_alone]


def of_one_test(mutants: list[Mutant]) -> list[Mutant]:
    """Choose the mutants for one test, each kind in turn.

    Any test catches `return None`; only subtler mutants expose a weaker test.
    """
    return in_turns([mutant for mutant in mutants if mutant.kind is kind] for kind in Kind)[:_MOST_FOR_A_TEST]


def plan(
    mutants_of: Mapping[Pair, list[Mutant]],
    traces: Mapping[Pair, Observations],
    rewritten: list[Pair],
    budget: int,
    suite: Observations,
) -> Plan:
    """Share `budget` mutants among the tests. `traces` has a run of each old version, which shows what it costs."""
    wanted = _with_few_at_import(in_turns(mutants_of.values()))[:budget]
    work = {pair: _work(trace) for pair, trace in traces.items()}
    costs = [sum(work[pair] for pair, its_own in mutants_of.items() if mutant in its_own) for mutant in wanted]
    chosen = wanted[: affordable(costs, budget, len(suite.results))]
    note = ""
    if len(chosen) < len(wanted):
        note = f"the edited tests are large, so they were compared on {len(chosen)} of {len(wanted)} mutants"
    more = [mutant for pair in rewritten for mutant in _top_up(mutants_of[pair], chosen)]
    return Plan(list(dict.fromkeys([*chosen, *more])), note)


def affordable(costs: list[int], budget: int, suite_cases: int) -> int:
    """Return how many mutants to try, given the cost of each: about as much work as one run of the suite."""
    allowed = max(_WORK_FOR_A_MUTANT * budget, suite_cases)
    within = sum(total <= allowed for total in accumulate(costs))
    return max(within, math.ceil(budget * _LEAST_SHARE))


def _work(trace: Observations) -> int:
    """Estimate the cost of repeating a run, in small test cases."""
    for_lines = len(trace.reached()) // _LINES_IN_A_CASE
    for_processes = _CASES_IN_A_CHILD_PROCESS * len(trace.by_test(events.StartedProcess))
    return len(trace.results) + for_lines + for_processes


def _with_few_at_import(mutants: list[Mutant]) -> list[Mutant]:
    """Drop all but the first few mutants of code that runs at import."""
    at_import = [mutant for mutant in mutants if mutant.function is None]
    most = _MOST_AT_IMPORT_IF_NO_OTHERS if len(at_import) == len(mutants) else _MOST_AT_IMPORT
    left_out = set(at_import[most:])
    return [mutant for mutant in mutants if mutant not in left_out]


def _top_up(its_own: list[Mutant], chosen: list[Mutant]) -> list[Mutant]:
    """Return more mutants for a rewritten test that has too few among the `chosen`.

    A mutant of code that runs at import is slow, so one is added only if the test would otherwise have none.
    """
    already = sum(mutant in chosen for mutant in its_own)
    quick = [mutant for mutant in its_own if mutant.function and mutant not in chosen]
    if more := quick[: max(_LEAST_FOR_A_REWRITTEN_TEST - already, 0)]:
        return more
    return [] if already else its_own[:1]
