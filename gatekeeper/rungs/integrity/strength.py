"""Compares two versions of a test by the mutants that each catches.

The old version, run on the new source, shows which code to mutate. A mutant that it catches, and that no new or edited
test does, shows that the change weakened the tests. Doubt goes to the author: the old test must catch it by an
assertion, and any failure of a new one will do.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice

from gatekeeper.core.settings import Integrity
from gatekeeper.core.text import one_line
from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.mutation.planting import Counts, Fate, any_failure, plant, time_limit
from gatekeeper.rungs.integrity import budget
from gatekeeper.rungs.integrity.changed_checks import ChangedChecks
from gatekeeper.rungs.integrity.lost_checks import LostChecks, Search
from gatekeeper.rungs.integrity.pairs import Pair, is_rewritten, versions
from gatekeeper.syntax import dropped_assertions, same_checks, templates
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import EVERY_LINE, Experiment, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Result, function_of
from gatekeeper.testing.reuse import EarlierResults

_MOST_REPLACEMENTS = 60  # other new tests that may catch a mutant; each costs a traced run
_MOST_QUOTED = 80  # characters of an assertion
_MOST_LOST_SHOWN = 3  # for one test; the search ends there


@dataclass
class Strength:
    """An old test beside the new and edited tests that could take its place."""

    was_compared: bool = False  # False if the budget did not reach it
    lost: list[Mutant] = field(default_factory=list)  # caught by the old test, and by none of its replacements
    has_replacements: bool = False
    is_covered: bool = False  # the replacements execute all that it did
    why_unknown: str = ""  # for a test whose assertions changed: why mutants cannot tell its versions apart
    lacked_a_service: bool = False

    @property
    def is_as_strong(self) -> bool:
        return self.was_compared and not (self.lost or self.why_unknown)

    @property
    def is_fully_replaced(self) -> bool:
        return self.is_as_strong and self.has_replacements and self.is_covered


@dataclass(eq=False)
class StrengthComparison:
    """Puts the same mutants before the old tests and the new ones. Both run on the head's source."""

    checks: ChangedChecks
    executor: Executor
    finder: MutantFinder
    earlier: EarlierResults
    settings: Integrity
    notes: list[str] = field(default_factory=list)
    _old_runs: dict[Pair, Observations] = field(default_factory=dict)  # with no mutant, and every line recorded
    _new_runs: dict[str, Observations] = field(default_factory=dict)  # the same, for the new tests that pass
    _mutants_of: dict[Pair, list[Mutant]] = field(default_factory=dict)  # of the code that the old test executes
    _searches: dict[Pair, Search] = field(default_factory=dict)  # for those that seem to have lost a check

    def compare(self, pairs: list[Pair], new_tests: list[str]) -> dict[Pair, Strength]:
        """Compare each of these old tests, which all pass on the new code, with the tests that the change wrote."""
        states = {self.earlier.state_of(test) for test in new_tests}
        strengths = {pair: Strength(was_compared=self._needs_no_experiment(pair, states)) for pair in pairs}
        waiting = [pair for pair in pairs if not strengths[pair].was_compared]
        sample = budget.sample_of_tests(waiting, [pair for pair in waiting if is_rewritten(self.checks, pair)])
        if sample:
            strengths |= self._by_mutants(sample, new_tests)
        for pair in sample:
            if pair.new and strengths[pair].is_as_strong and None not in states:
                self.earlier.put(list(states), self._question(pair), pair.new)
        self.earlier.save()
        return strengths

    def _needs_no_experiment(self, pair: Pair, states_of_new_tests: set[str | None]) -> bool:
        """Whether the answer is known without mutants."""
        if pair.missing:
            return not states_of_new_tests  # with nothing to replace it, it is simply lost
        # An earlier run found it as strong as its old version, with the help of tests that are all still there.
        helped_by = self.earlier.get(self._question(pair), pair.new) if pair.new else None
        return helped_by is not None and states_of_new_tests.issuperset(helped_by)

    def _question(self, pair: Pair) -> object:
        """Return the key under which the earlier results keep this comparison."""
        return "as strong", pair.old, self.settings.mutants

    def _by_mutants(self, sample: list[Pair], replacements: list[str]) -> dict[Pair, Strength]:
        """Find, for each old test, the mutants that it catches and that no new or edited test does."""
        new_versions = [test for pair in sample for test in _new_version(pair)]
        new_tests = list(dict.fromkeys([*new_versions, *replacements[:_MOST_REPLACEMENTS]]))
        with (
            self.executor.warm(self.checks.change.head, new_tests),
            self.executor.warm(self.checks.old_on_new, [pair.old for pair in sample], tolerate_missing_imports=True),
        ):
            self._trace_old_and_choose_mutants(sample, self._losses(sample, replacements))
            self._trace_new(new_tests)
            # Three sieves, the cheapest first. Most mutants are caught by a test's own new version.
            tried, suspects = self._try_on_new_versions(sample)
            caught = set(tried) - set(suspects)
            suspects = self._those_where(self._may_be_caught_by_an_old_test, suspects)
            suspects = self._those_where(self._survives_other_new_tests, suspects)
            lost = self.executor.map(lambda pair: self._caught_by_old_version(pair, suspects), sample)

        reached = {line for run in self._new_runs.values() for line in run.reached()}
        strengths = {}
        for pair, its_lost in zip(sample, lost, strict=True):
            mutants = self._mutants_of[pair]
            executed = {line for line in self._old_runs[pair].reached() if self.checks.layout.is_source(line.path)}
            strengths[pair] = Strength(
                was_compared=not mutants or any(mutant in tried for mutant in mutants),
                lost=its_lost,
                has_replacements=bool(replacements),
                is_covered=bool(mutants) and executed <= reached,
                why_unknown=self._why_unknown(pair, caught),
            )
        return strengths

    def _losses(self, sample: list[Pair], replacements: list[str]) -> dict[Pair, dropped_assertions.Loss]:
        """Read what each test that is gone, or that lost an assertion, seems to have lost."""
        after, edited = self.checks.after, {pair.new for pair in sample}
        written = {name: test for name in map(function_of, replacements) if (test := after.written(name))}
        losses = {}
        for pair in sample:
            was, now = versions(self.checks, pair)
            others = [test for name, test in written.items() if not (now and name in edited)]
            if was and (self._lost_an_assertion(pair) or (others and not pair.new)):
                losses[pair] = dropped_assertions.loss(was, now, others[:_MOST_REPLACEMENTS])
        return losses

    def _trace_old_and_choose_mutants(self, sample: list[Pair], losses: dict[Pair, dropped_assertions.Loss]) -> None:
        """Run each old version with no mutant, and choose its mutants from the lines that it executed."""

        def trace(pair: Pair) -> Observations:
            record = replace(EVERY_LINE, reads=pair in losses)
            return self.executor.run(replace(self.checks.old_tests(_old_version(pair)), record=record))

        lost_checks = LostChecks()
        for pair, run in zip(sample, self.executor.map(trace, sample), strict=True):
            new_version = map(self.checks.after.describe, _new_version(pair))
            old_version = self.checks.before.describe(pair.old)
            likeliest = budget.to_choose_from(self.finder.against(old_version, run, new_version), self.checks.files)
            self._old_runs[pair] = run
            self._mutants_of[pair] = budget.of_one_test(likeliest)
            if pair in losses:
                declared = self.finder.of_all_declarations(old_version, run)
                more = (each for each in declared if each.path not in self.checks.files)
                candidates = list(dict.fromkeys([*likeliest, *more]))
                head = self.checks.change.head
                renders = any(path in head and templates.is_sure_to_be_one(head, path) for path in run.files_read())
                self._searches[pair] = lost_checks.search(losses[pair], candidates, renders)

    def _trace_new(self, new_tests: list[str]) -> None:
        """Run each new test with no mutant. One that fails even so is dropped, since it would catch every mutant."""
        head = self.checks.change.head
        runs = self.executor.map(lambda test: self.executor.run(Experiment(head, [test], record=EVERY_LINE)), new_tests)
        self._new_runs = {test: run for test, run in zip(new_tests, runs, strict=True) if not run.failures}

    def _try_on_new_versions(self, sample: list[Pair]) -> tuple[list[Mutant], list[Mutant]]:
        """Return the mutants that were tried, and those of them that survived."""
        rewritten = [pair for pair in sample if is_rewritten(self.checks, pair)]
        plan = budget.plan(self._mutants_of, self._old_runs, rewritten, self.settings.mutants, self.checks.head_run)
        self.notes += filter(None, [plan.note])
        for pair, search in self._searches.items():
            self._mutants_of[pair] = list(dict.fromkeys([*search.mutants, *self._mutants_of[pair]]))
        tried = list(dict.fromkeys(chain(plan.mutants, *(search.mutants for search in self._searches.values()))))
        survivors = self._those_where(self._survives_new_versions, tried)
        # A test with other assertions must be seen to fail at least once, whatever the budget.
        for pair in filter(self._lost_an_assertion, sample):
            its_own = self._mutants_of[pair]
            for mutant in [each for each in its_own if each not in tried]:
                if any(each in tried and each not in survivors for each in its_own):
                    break
                tried.append(mutant)
                if self._survives_new_versions(mutant):
                    survivors.append(mutant)
        return tried, survivors

    def _why_unknown(self, pair: Pair, caught: set[Mutant]) -> str:
        """For a test that lost an assertion, say why mutants cannot compare its versions. Empty if they can."""
        if in_doubt := self._searches.get(pair, Search()).in_doubt:
            assertion = one_line(ast.unparse(in_doubt).partition("\n")[0], _MOST_QUOTED).replace("`", "'")
            return f"nothing as strict replaces `{assertion}`, and it guards more code than mutants can cover"
        if not self._lost_an_assertion(pair):
            return ""
        if self._old_runs[pair].failures:
            return "its old version fails when it runs alone"
        return "no small bug put into the code made it fail" if caught.isdisjoint(self._mutants_of[pair]) else ""

    def _lost_an_assertion(self, pair: Pair) -> bool:
        was, now = versions(self.checks, pair)
        return bool(was and now and not same_checks.keeps_its_assertions(was.node, now.node))

    def _those_where(self, experiment: Callable[[Mutant], bool], mutants: list[Mutant]) -> list[Mutant]:
        """Return the mutants for which the experiment gives True. The experiments run in parallel."""
        return list(compress(mutants, self.executor.map(experiment, mutants)))

    def _survives_new_versions(self, mutant: Mutant) -> bool:
        quickest_first = sorted(self._new_versions_for(mutant), key=lambda test: self._new_runs[test].seconds)
        return self._survives(mutant, quickest_first)

    def _survives_other_new_tests(self, mutant: Mutant) -> bool:
        others = (test for test in self._new_runs if test not in self._new_versions_for(mutant))
        return self._survives(mutant, [test for test in others if _may_reach(self._new_runs[test], mutant)])

    def _survives(self, mutant: Mutant, new_tests: list[str]) -> bool:
        if not new_tests:
            return True
        timeout = time_limit(sum(self._new_runs[test].seconds for test in new_tests))
        experiment = Experiment(self.checks.change.head, new_tests, until=Until.A_FAILURE, timeout=timeout)
        return plant(self.executor, mutant, experiment).fate is Fate.SURVIVED

    def _may_be_caught_by_an_old_test(self, mutant: Mutant) -> bool:
        """Run all the old tests that reach the mutant at once.

        Most mutants survive, and then need no run for each test.
        """
        return self._fate_with_old(mutant, self._pairs_for(mutant), Until.A_FAILURE) is not Fate.SURVIVED

    def _caught_by_old_version(self, pair: Pair, suspects: list[Mutant]) -> list[Mutant]:
        """Return the first few `suspects` that the old test catches, or none if it also fails with no mutant."""

        def is_caught(mutant: Mutant) -> bool:
            def counts(test: str, failure: Result) -> bool:
                # `raises(ValueError)` catches another type of exception by letting it through.
                is_one_test = "::" in test
                return failure.failed_assertion or (is_one_test and mutant.kind is Kind.EXCEPTION)

            return self._fate_with_old(mutant, [pair], Until.A_FAILED_ASSERTION, counts) is Fate.CAUGHT

        if self._old_runs[pair].failures:
            return []
        its_own = (mutant for mutant in self._mutants_of[pair] if mutant in suspects)
        caught = list(islice(filter(is_caught, its_own), _MOST_LOST_SHOWN))
        fails_without_a_mutant = caught and self.executor.run(self.checks.old_tests(_old_version(pair))).failures
        return [] if fails_without_a_mutant else caught

    def _fate_with_old(self, mutant: Mutant, pairs: list[Pair], until: Until, counts: Counts = any_failure) -> Fate:
        experiment = self.checks.old_tests([test for pair in pairs for test in _old_version(pair)])
        timeout = time_limit(sum(self._old_runs[pair].seconds for pair in pairs))
        return plant(self.executor, mutant, replace(experiment, until=until, timeout=timeout), counts).fate

    def _pairs_for(self, mutant: Mutant) -> list[Pair]:
        """Return the tests for which this mutant was chosen."""
        return [pair for pair, mutants in self._mutants_of.items() if mutant in mutants]

    def _new_versions_for(self, mutant: Mutant) -> list[str]:
        return [test for pair in self._pairs_for(mutant) for test in _new_version(pair) if test in self._new_runs]


def _old_version(pair: Pair) -> list[str]:
    """Return the base's ids to run: the whole function, or if it only lost parameter sets, those sets."""
    return [pair.old] if pair.edited or not pair.missing else list(pair.missing)


def _new_version(pair: Pair) -> list[str]:
    """Return the head's id of the test, in a list. It is empty if the test is gone or only lost parameter sets."""
    return [pair.new] if pair.new and (pair.edited or not pair.missing) else []


def _may_reach(traced: Observations, mutant: Mutant) -> bool:
    """Whether a test ran the mutant's function. Python reports no line for a constant inside a long statement."""
    if mutant.function is None:
        return True
    lines = range(mutant.function.lineno, (mutant.function.end_lineno or mutant.line) + 1)
    return any(path == mutant.path and line in lines for path, line in traced.reached())
