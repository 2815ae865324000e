"""Compares two versions of a test by the mutants that each catches.

The old version, run on the new source, shows which code to mutate. A mutant that it catches, and that no new or edited
test does, shows that the change weakened the tests. Doubt goes to the author: the old test must catch it by an
assertion, and any failure of a new one will do.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import accumulate, compress, islice, zip_longest

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.pairs import Pair
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax import same_checks
from gatekeeper.testing.experiment import (
    EVERY_LINE,
    Experiment,
    Record,
    Until,
    mutant_timeout,
)
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of

MOST_TESTS = 30  # unless more were rewritten
MOST_REWRITTEN = 300
_LEAST_FOR_A_REWRITTEN_TEST = 3  # mutants, whatever the budget
_MOST_REPLACEMENTS = 60
_MOST_SHOWN = 3  # lost mutants, for one test
_MOST_FOR_A_TEST = 40  # mutants for one test, within the budget for all
_MOST_AT_IMPORT = 12  # mutants of code that runs at import, which need a new process each
_WORK_EACH = 30  # what the budget allows for one mutant, however small the suite is: see `_work`


@dataclass
class KillComparison:
    """An old test beside the new and edited tests that could take its place."""

    was_compared: bool = False  # False if the budget did not reach it
    lost: list[Mutant] = field(default_factory=list)  # caught by the old test, and by none of its replacements
    has_replacements: bool = False
    is_covered: bool = False  # the replacements execute all that it did
    shows_nothing: str = ""  # for a test whose assertions changed: why mutants cannot tell its versions apart

    @property
    def is_as_strong(self) -> bool:
        return self.was_compared and not (self.lost or self.shows_nothing)

    @property
    def fully_replaced(self) -> bool:
        return self.is_as_strong and self.has_replacements and self.is_covered


def compare_kills(
    checks: ChangedChecks, chosen: list[Pair], new_tests: list[str], notes: list[str]
) -> dict[Pair, KillComparison]:
    """Compare each of the `chosen` old tests, which all pass on the new code, with what replaces it."""
    context = checks.context
    earlier, budget = context.earlier_results, context.config.integrity.mutants
    states = {earlier.state_of(test) for test in new_tests}

    def needs_no_experiment(pair: Pair) -> bool:
        if pair.missing:
            return not new_tests  # then it is simply lost
        # An earlier run found it as strong as its old version, with the help of tests that are all still there.
        helped_by = earlier.get(("as strong", pair.old, budget), pair.new) if pair.new else None
        return helped_by is not None and states.issuperset(helped_by)

    comparisons = {pair: KillComparison(was_compared=needs_no_experiment(pair)) for pair in chosen}
    # Those whose own lines changed come first, then an even sample of those that only share a changed helper.
    waiting = [pair for pair in chosen if not comparisons[pair].was_compared]
    rewritten = [pair for pair in waiting if is_rewritten(checks, pair)]
    others = [pair for pair in waiting if pair not in rewritten]
    sample = [*rewritten, *others[:: len(others) // MOST_TESTS + 1]]
    sample = sample[: min(max(MOST_TESTS, len(rewritten)), MOST_REWRITTEN)]
    if sample:
        comparisons |= _MutantRuns(checks, sample, new_tests).compare(notes)
    for pair in sample:
        if pair.new and comparisons[pair].is_as_strong and None not in states:
            earlier.put(list(states), ("as strong", pair.old, budget), pair.new)
    earlier.save()
    return comparisons


def is_rewritten(checks: ChangedChecks, pair: Pair) -> bool:
    """Whether its own lines changed, and not only a helper or a fixture that it shares."""
    return bool(pair.missing) or not pair.new or checks.after.is_touched(pair.new)


@dataclass(eq=False)
class _MutantRuns:
    """Puts the same mutants before the old tests and the new ones. Both run on the head's source."""

    checks: ChangedChecks
    sample: list[Pair]
    replacements: list[str]
    old_runs: dict[Pair, Observations] = field(default_factory=dict)  # with no mutant, and every line recorded
    new_runs: dict[str, Observations] = field(default_factory=dict)  # the same, for the new tests that pass
    mutants_of: dict[Pair, list[Mutant]] = field(default_factory=dict)  # of the code that the old test executes

    def compare(self, notes: list[str]) -> dict[Pair, KillComparison]:
        context, executor = self.checks.context, self.checks.context.executor
        new_versions = [test for pair in self.sample for test in _new_version(pair)]
        new_tests = list(dict.fromkeys([*new_versions, *self.replacements[:_MOST_REPLACEMENTS]]))
        with (
            executor.warm(context.change.head, new_tests),
            executor.warm(self.checks.old_on_new, [pair.old for pair in self.sample], tolerate_missing_imports=True),
        ):
            executor.map(self._trace_old, self.sample)
            runs = executor.map(lambda test: self._run_new([test], record=EVERY_LINE), new_tests)
            self.new_runs = {test: run for test, run in zip(new_tests, runs, strict=True) if not run.failures}
            tried = self._affordable_mutants(notes)
            # Most mutants drop out at this first step, which is the cheapest.
            suspects = list(compress(tried, executor.map(self._escapes_new_versions, tried)))
            caught = set(tried) - set(suspects)
            in_doubt = [pair for pair in self.sample if self._lost_an_assertion(pair)]
            for pair in in_doubt:
                for mutant in self.mutants_of[pair]:  # whatever the budget, until its new version is seen to fail
                    if mutant in tried or not caught.isdisjoint(self.mutants_of[pair]):
                        continue
                    tried.append(mutant)
                    if self._escapes_new_versions(mutant):
                        suspects.append(mutant)
                    else:
                        caught.add(mutant)
            for step in (self._is_caught_by_an_old_test, self._escapes_other_new_tests):
                suspects = list(compress(suspects, executor.map(step, suspects)))
            lost = executor.map(lambda pair: self._caught_by_old_version(pair, suspects), self.sample)
        reached = {place for run in self.new_runs.values() for place in run.reached()}
        comparisons = {}
        for pair, its_lost in zip(self.sample, lost, strict=True):
            mutants = self.mutants_of[pair]
            executed = {place for place in self.old_runs[pair].reached() if context.layout.is_source(place.path)}
            was_compared, is_covered = (
                not mutants or any(m in tried for m in mutants),
                bool(mutants) and executed <= reached,
            )
            comparisons[pair] = KillComparison(was_compared, its_lost, bool(self.replacements), is_covered)
            if pair in in_doubt and self.old_runs[pair].failures:
                comparisons[pair].shows_nothing = "its old version fails when it runs alone"
            elif pair in in_doubt and caught.isdisjoint(mutants):
                comparisons[pair].shows_nothing = "no small bug put into the code made it fail"
        return comparisons

    def _lost_an_assertion(self, pair: Pair) -> bool:
        was, now = self.checks.before.written(pair.old), pair.new and self.checks.after.written(pair.new)
        return bool(was and now and not same_checks.keeps_its_assertions(was.node, now.node))

    def _trace_old(self, pair: Pair) -> None:
        run = self.old_runs[pair] = self._run_old(_old_version(pair), record=EVERY_LINE)
        mutants = islice(self.checks.context.mutants.against(self.checks.before.describe(pair.old), run), 400)
        self.mutants_of[pair] = _varied([m for m in dict.fromkeys(mutants) if m.path not in self.checks.files])

    def _affordable_mutants(self, notes: list[str]) -> list[Mutant]:
        budget, suite = self.checks.context.config.integrity.mutants, self.checks.after.run
        planned = _within_budget([self.mutants_of[pair] for pair in self.sample], budget)
        costs = [sum(_work(self.old_runs[pair]) for pair in self._reaching(mutant)) for mutant in planned]
        mutants = planned[: affordable(costs, budget, len(suite.results))]
        if len(mutants) < len(planned):
            notes.append(
                f"the edited tests are large, so they were compared on {len(mutants)} of {len(planned)} mutants"
            )
        rewritten = (pair for pair in self.sample if is_rewritten(self.checks, pair))
        return list(dict.fromkeys([*mutants, *(m for pair in rewritten for m in self._least_for(pair, mutants))]))

    def _least_for(self, pair: Pair, planned: list[Mutant]) -> list[Mutant]:
        """More mutants for a test that the budget has hardly reached. One that runs at import costs a process."""
        its_own = self.mutants_of[pair]
        lacking = _LEAST_FOR_A_REWRITTEN_TEST - sum(mutant in planned for mutant in its_own)
        quick = [mutant for mutant in its_own if mutant.function and mutant not in planned]
        is_unreached = lacking == _LEAST_FOR_A_REWRITTEN_TEST
        return quick[: max(lacking, 0)] or (its_own[:1] if is_unreached else [])

    def _escapes_new_versions(self, mutant: Mutant) -> bool:
        return self._escapes(mutant, sorted(self._new_versions_for(mutant), key=lambda t: self.new_runs[t].seconds))

    def _escapes_other_new_tests(self, mutant: Mutant) -> bool:
        others = (test for test in self.new_runs if test not in self._new_versions_for(mutant))
        return self._escapes(mutant, [test for test in others if _may_reach(mutant, {*self.new_runs[test].reached()})])

    def _escapes(self, mutant: Mutant, tests: list[str]) -> bool:
        if not tests:
            return True
        timeout = mutant_timeout(sum(self.new_runs[test].seconds for test in tests))
        run = self.checks.context.executor.run(
            Experiment(self.checks.context.change.head, tests, mutant=mutant, until=Until.A_FAILURE, timeout=timeout)
        )
        ran = {*run.results, *map(function_of, run.results)}  # a test that no longer loads has caught it
        return run.finished and not run.failures and ran.issuperset(tests)

    def _is_caught_by_an_old_test(self, mutant: Mutant) -> bool:
        """Most are not, and one run for all the old tests is cheaper than one for each."""
        run = self._run_old_with(mutant, self._reaching(mutant), Until.A_FAILURE)
        return bool(run.failures) or not run.finished

    def _caught_by_old_version(self, pair: Pair, suspects: list[Mutant]) -> list[Mutant]:
        def is_caught(mutant: Mutant) -> bool:
            results = self._run_old_with(mutant, [pair], Until.A_FAILED_ASSERTION).results.values()
            # `raises(ValueError)` catches another type of exception by letting it through.
            return any(r.failed_assertion or (r.failed and mutant.kind is Kind.EXCEPTION) for r in results)

        its_own = [m for m in self.mutants_of[pair] if m in suspects and not self.old_runs[pair].failures]
        caught = list(islice(filter(is_caught, its_own), _MOST_SHOWN))
        fails_without_a_mutant = caught and self._run_old(_old_version(pair)).failures
        return [] if fails_without_a_mutant else caught

    def _reaching(self, mutant: Mutant) -> list[Pair]:
        return [pair for pair in self.sample if mutant in self.mutants_of[pair]]

    def _new_versions_for(self, mutant: Mutant) -> list[str]:
        return [test for pair in self._reaching(mutant) for test in _new_version(pair) if test in self.new_runs]

    def _run_new(self, tests: list[str], record: Record) -> Observations:
        return self.checks.context.executor.run(Experiment(self.checks.context.change.head, tests, record=record))

    def _run_old(self, tests: list[str], record: Record | None = None) -> Observations:
        return self.checks.context.executor.run(replace(self.checks.old_tests(tests), record=record or Record()))

    def _run_old_with(self, mutant: Mutant, pairs: list[Pair], until: Until) -> Observations:
        experiment = self.checks.old_tests([test for pair in pairs for test in _old_version(pair)])
        timeout = mutant_timeout(sum(self.old_runs[pair].seconds for pair in pairs))
        return self.checks.context.executor.run(replace(experiment, mutant=mutant, until=until, timeout=timeout))


def _old_version(pair: Pair) -> list[str]:
    """The ids to run. Of a test that only lost some parameter sets, those sets."""
    return [pair.old] if pair.edited or not pair.missing else list(pair.missing)


def _new_version(pair: Pair) -> list[str]:
    return [pair.new] if pair.new and (pair.edited or not pair.missing) else []


def _may_reach(mutant: Mutant, reached: set[events.Line]) -> bool:
    """Whether a test ran the mutant's function. Python reports no line for a constant inside a long statement."""
    if mutant.function is None:
        return True
    lines = range(mutant.function.lineno, (mutant.function.end_lineno or mutant.line) + 1)
    return any((mutant.path, line) in reached for line in lines)


def replacements(checks: ChangedChecks, pairs: list[Pair]) -> list[str]:
    """What the change wrote: new functions, rewritten ones, and new parameter sets of old ones."""
    before, after = checks.before, checks.after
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
    return [mutant for turn in zip_longest(*kinds) for mutant in turn if mutant][:_MOST_FOR_A_TEST]


def _work(traced: Observations) -> int:
    """What a run costs, in small test cases. Seconds would let a busy machine change the verdict."""
    return len(traced.results) + len(traced.reached()) // 100 + 20 * len(traced.by_test(events.StartedProcess))


def affordable(costs: list[int], budget: int, suite_cases: int) -> int:
    """How many of the mutants with these costs to try: about a run of the suite, but at least a quarter of `budget`."""
    allowed = max(_WORK_EACH * budget, suite_cases)
    return max(sum(total <= allowed for total in accumulate(costs)), (budget + 3) // 4)


def _within_budget(lists: list[list[Mutant]], budget: int) -> list[Mutant]:
    in_turn = list({mutant: None for turn in zip_longest(*lists) for mutant in turn if mutant})
    at_import = [mutant for mutant in in_turn if mutant.function is None]
    left_out = set(at_import[_MOST_AT_IMPORT if len(at_import) == len(in_turn) else _MOST_AT_IMPORT // 3 :])
    return [mutant for mutant in in_turn if mutant not in left_out][:budget]
