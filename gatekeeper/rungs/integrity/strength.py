"""Checks that edited tests still catch every mutant that their old versions caught."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate, compress, islice, zip_longest

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import Run, function_of
from gatekeeper.testing.workers import Worker, WorkerPool, mutant_timeout

MOST_TESTS = 30
_MOST_NEWCOMERS = 60
_EACH = 40  # mutants for one test, within the budget for all
_MOST_COLD = 12  # mutants that need a new process each
_SECONDS_EACH = 0.5  # what the budget allows for one mutant, however quick the suite is


@dataclass
class Verdict:
    weighed: bool = False
    lost: list[Mutant] = field(default_factory=list)  # caught by the old test, and by none of its replacements
    has_replacements: bool = False
    covered: bool = False  # the replacements execute all that it did

    @property
    def inherited(self) -> bool:
        return self.weighed and self.has_replacements and self.covered and not self.lost


def weigh(
    context: Context,
    checks: ChangedChecks,
    before: Collection,
    after: Collection,
    pairs: list[Pair],
    chosen: list[Pair],
    notes: list[str],
) -> dict[Pair, Verdict]:
    """Compare each of the `chosen` old tests, which all pass on the new code, with what replaces it."""
    verdicts = {pair: Verdict() for pair in chosen}
    replacements = _replacements(before, after, pairs)
    comparable = [pair for pair in chosen if replacements or not pair.missing]
    for pair in chosen:
        verdicts[pair].weighed = pair not in comparable  # a lost test with nothing to replace it
    earlier, budget = context.earlier_results, context.config.integrity.mutants
    states = {earlier.state_of(test) for test in replacements}
    for pair in [pair for pair in comparable if pair.new and not pair.missing]:
        # It was as strong as its old self, with the help of tests that are all still there.
        helped_by = earlier.get(("as strong", pair.old, budget), pair.new or "")
        if helped_by is not None and states.issuperset(helped_by):
            verdicts[pair].weighed = True
            comparable.remove(pair)
    # Those whose own lines changed come first, then an even sample of those that only share a changed helper.
    direct = [pair for pair in comparable if pair.missing or not pair.new or after.is_touched(pair.new)]
    others = [pair for pair in comparable if pair not in direct]
    sample = [*direct, *others[:: len(others) // MOST_TESTS + 1]][:MOST_TESTS]
    if not sample:
        return verdicts
    own = {pair: [pair.new] if pair.new and (pair.edited or not pair.missing) else [] for pair in sample}
    candidates = list(dict.fromkeys([*(new for news in own.values() for new in news), *replacements[:_MOST_NEWCOMERS]]))
    olds = {pair: [pair.old] if pair.edited or not pair.missing else list(pair.missing) for pair in sample}

    new_pool = context.workers_for(candidates)
    with WorkerPool(context.pytest, checks.old_on_new, [pair.old for pair in sample], lenient=True) as old_pool:

        def mutants_of(worker: Worker, pair: Pair) -> tuple[Run, list[Mutant]]:
            traced, written = worker.run(olds[pair], trace=True), before.describe(pair.old)
            own_mutants = context.mutants.against(written, traced, worker.collected)
            return traced, _varied([m for m in dict.fromkeys(islice(own_mutants, 400)) if m.path not in checks.files])

        old = dict(zip(sample, old_pool.each(mutants_of, sample), strict=True))
        traces = new_pool.each(lambda worker, test: worker.run([test], trace=True), candidates)
        new = {test: run for test, run in zip(candidates, traces, strict=True) if not run.failures}
        reach = {test: set(run.reached()) for test, run in new.items()}
        planned = _within_budget([own_mutants for _, own_mutants in old.values()], budget)
        costs = [sum(traced.seconds for traced, own_mutants in old.values() if m in own_mutants) for m in planned]
        mutants = planned[: affordable(costs, budget, sum(result.seconds for result in after.run.results.values()))]
        if len(mutants) < len(planned):
            notes.append(
                f"the edited tests are slow, so they were compared on {len(mutants)} of {len(planned)} mutants"
            )

        def successors(mutant: Mutant) -> list[str]:
            return [test for pair in sample if mutant in old[pair][1] for test in own[pair] if test in new]

        def escapes_successors(worker: Worker, mutant: Mutant) -> bool:
            return escapes(worker, mutant, sorted(successors(mutant), key=lambda test: new[test].seconds))

        def escapes_the_rest(worker: Worker, mutant: Mutant) -> bool:
            tried = successors(mutant)
            return escapes(worker, mutant, [t for t in new if t not in tried and _may_reach(mutant, reach[t])])

        def escapes(worker: Worker, mutant: Mutant, tests: list[str]) -> bool:
            if not tests:
                return True
            run = worker.run(tests, mutant, timeout=mutant_timeout(sum(new[t].seconds for t in tests)), until="failed")
            ran = {*run.results, *map(function_of, run.results)}  # a test that no longer loads has caught it
            return run.finished and not run.failures and ran.issuperset(tests)

        def was_caught(worker: Worker, mutant: Mutant) -> bool:
            """Whether any old test catches it. Most do not, and one run for all is cheaper than one for each."""
            sharing = [pair for pair in sample if mutant in old[pair][1]]
            tests, seconds = [t for pair in sharing for t in olds[pair]], sum(old[pair][0].seconds for pair in sharing)
            run = worker.run(tests, mutant, timeout=mutant_timeout(seconds), until="failed")
            return bool(run.failures) or not run.finished

        escaped = list(compress(mutants, new_pool.each(escapes_successors, mutants)))
        escaped = list(compress(escaped, old_pool.each(was_caught, escaped)))
        escaped = list(compress(escaped, new_pool.each(escapes_the_rest, escaped)))

        def judge(worker: Worker, pair: Pair) -> Verdict:
            traced, own_mutants = old[pair]
            executed = {place for place in traced.reached() if context.layout.is_source(place[0])}
            covered = bool(own_mutants) and executed <= {place for places in reach.values() for place in places}
            verdict = Verdict(
                not own_mutants or any(m in mutants for m in own_mutants), [], bool(replacements), covered
            )
            for mutant in (mutant for mutant in own_mutants if mutant in escaped and not traced.failures):
                run = worker.run(olds[pair], mutant, timeout=mutant_timeout(traced.seconds), until="failed_assertion")
                # `raises(ValueError)` catches another type of exception by letting it through.
                if any(
                    r.failed_assertion or (r.failed and mutant.kind is Kind.EXCEPTION) for r in run.results.values()
                ):
                    verdict.lost.append(mutant)
                if len(verdict.lost) == 3:
                    break
            if verdict.lost and worker.run(olds[pair]).failures:  # it fails on a second run with no mutant too
                verdict.lost.clear()
            return verdict

        verdicts |= dict(zip(sample, old_pool.each(judge, sample), strict=True))
    for pair in sample:
        if pair.new and verdicts[pair].weighed and not verdicts[pair].lost and None not in states:
            earlier.put(list(states), ("as strong", pair.old, budget), pair.new)
    earlier.save()
    return verdicts


def _may_reach(mutant: Mutant, reached: set[tuple[str, int]]) -> bool:
    """Whether a test ran the mutant's function. Python reports no line for a constant inside a long statement."""
    if mutant.function is None:
        return True
    lines = range(mutant.function.lineno, (mutant.function.end_lineno or mutant.line) + 1)
    return any((mutant.path, line) in reached for line in lines)


def _replacements(before: Collection, after: Collection, pairs: list[Pair]) -> list[str]:
    """What the change wrote: new functions, rewritten ones, and new parameter sets of old ones."""
    matched = {pair.new: pair for pair in pairs}
    found = []
    for function, cases in after.cases.items():
        pair = matched.get(function)
        if pair is None:
            found.append(function)
        elif after.is_touched(function) or pair.edited:
            was, now = before.written(pair.old), after.written(function)
            known = {case.removeprefix(pair.old) for case in before.cases[pair.old]}
            rewritten = was and now and was.body != now.body
            found += [function] if rewritten else [case for case in cases if case.removeprefix(function) not in known]
    return found


def _varied(mutants: list[Mutant]) -> list[Mutant]:
    """Take every kind of mutant in turn. Any test catches `return None`; only subtler ones expose a weaker test."""
    kinds = [[mutant for mutant in mutants if mutant.kind is kind] for kind in Kind]
    return [mutant for turn in zip_longest(*kinds) for mutant in turn if mutant][:_EACH]


def affordable(costs: list[float], budget: int, suite_seconds: float) -> int:
    """How many of the mutants with these costs to try: about a run of the suite, but at least a quarter of `budget`."""
    allowed = max(_SECONDS_EACH * budget, suite_seconds)
    return max(sum(total <= allowed for total in accumulate(costs)), (budget + 3) // 4)


def _within_budget(lists: list[list[Mutant]], budget: int) -> list[Mutant]:
    in_turn = list({mutant: None for turn in zip_longest(*lists) for mutant in turn if mutant})
    cold = [mutant for mutant in in_turn if mutant.function is None]
    spared = set(cold[_MOST_COLD if len(cold) == len(in_turn) else _MOST_COLD // 3 :])
    return [mutant for mutant in in_turn if mutant not in spared][:budget]
