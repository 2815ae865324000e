"""Searches for something that makes each new test fail: a mutant, or the base's code."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError
from gatekeeper.mutation.candidates import MutantFinder
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.mutation.planting import Fate, Rerun, plant, time_limit
from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.proof.attempt import Assertions, Attempt
from gatekeeper.rungs.proof.budget import COST_OF_A_START, share_out
from gatekeeper.rungs.proof.catching import Catching
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.generated_tests import GeneratedTest
from gatekeeper.system import cancellation
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import EVERY_LINE, UNINSTRUMENTED, Database, Experiment, Until
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, file_of, function_of
from gatekeeper.trial.access import Access

FROM_THE_BASE = "the base's code"  # how the words of such a proof begin
# These limits are for one test, and are judgements. A mutant is "costly" if it needs a whole start of pytest.
_BEFORE_THE_BASE = 6  # a few in a warm process cost less than starting one for the base, and mostly suffice
_COSTLY_BEFORE_THE_BASE = 12  # how many may be set aside in looking for those
_MOST_SHARED = 3  # of the mutants that other new tests caught
_LIKELIEST_COSTLY = 6  # these are tried before the last of the cheap ones
_MOST_COSTLY = 30  # tried only if they are all that is left, so that the test can be called unproven
_ENOUGH_FOR_A_LOOSE_TEST = 30  # one that accepts nearly anything is unproven once it has missed this many
_MOST_PREVIEWS = 60  # of costly mutants: see `Mutant.preview`
_MOST_SET_ASIDE = 400  # ends the search in a project that is nearly all declarations
_MORE_SECONDS_ON_THE_BASE = 5  # the old code may be slow where the change made it quick
_MOST_QUOTED = 100  # characters of a failure's message
_END_OF_OUTPUT = 200  # characters, where pytest says why it stopped


@dataclass(frozen=True, eq=False)
class ProofSearch:
    executor: Executor
    finder: MutantFinder
    budget: int  # `[proof] mutants`: see `budget.py`. It is also the most that one test faces.

    def run(self, attempts: list[Attempt]) -> None:
        """Fill in each attempt. The cheapest ways come first, and a test that is proven drops out."""
        self.executor.map(self._begin, attempts)
        self._share_proofs(attempts)
        self._try_the_base([attempt for attempt in attempts if attempt.may_yet_be_proven])
        waiting = [attempt for attempt in attempts if attempt.needs_more_mutants]
        decisive = [attempt for attempt in waiting if self._would_block(attempt)]
        self.executor.map(self._finish, decisive, long=True)
        others = [attempt for attempt in waiting if attempt not in decisive]
        share_out(self.budget, others, self._spend_on_each)

    @property
    def _code(self) -> ParsedChange:
        return self.finder.code

    @property
    def _head(self) -> Tree:
        return self._code.change.head

    def _begin(self, attempt: Attempt) -> None:
        """Trace the test, list its mutants, and try the first few cheap ones."""
        self._trace(attempt)
        if attempt.traced.needs_service:
            attempt.blocked = "it needs a service"
            return
        if not attempt.passing_cases:
            self._explain_failure(attempt)
        attempt.unreachable = _why_out_of_reach(attempt)
        is_a_benchmark = bool(attempt.traced.of(events.Benchmarked))
        attempt.is_only_a_benchmark = is_a_benchmark and attempt.assertions(self._code) is Assertions.NONE
        test, traced = attempt.test, attempt.traced
        candidates = chain(self.finder.against(test, traced), self.finder.last_resorts(test, traced))
        # A test that catches a subtler kind, from ONE_SIDED on, would catch one of these too.
        attempt.candidates = (mutant for mutant in candidates if mutant.kind < Kind.ONE_SIDED)
        self._try_cheap_mutants(attempt, min(_BEFORE_THE_BASE, self.budget), _COSTLY_BEFORE_THE_BASE)

    def _trace(self, attempt: Attempt) -> None:
        """Run the test with no mutant, and record each line that it executes."""
        attempt.traced = self.executor.run(Experiment(self._head, attempt.tests_to_run, record=EVERY_LINE))
        if attempt.traced.needs_service:
            return
        if attempt.traced.failures:  # perhaps it builds on the tests above it
            attempt.prerequisites = _tests_above(attempt)
            attempt.traced = self.executor.run(Experiment(self._head, attempt.tests_to_run, record=EVERY_LINE))
        if not attempt.passing_cases:  # or it cannot bear being traced
            attempt.traced.results = self.executor.run(Experiment(self._head, attempt.tests_to_run)).results

    def _explain_failure(self, attempt: Attempt) -> None:
        """For a test that passed in the main run and fails here, find out whether it is flaky or blocked.

        It is blocked if it passes outside the sandbox.
        """
        outside = Experiment(self._head, attempt.tests_to_run, Access.FULL, UNINSTRUMENTED, database=Database.FRESH)
        if not attempt.cases_passing_in(self.executor.run(outside)):
            attempt.flaky = True
            return
        messages = [failure.message for failure in attempt.traced.failures.values()]
        cause = messages[-1] if messages else attempt.traced.output[-_END_OF_OUTPUT:]
        attempt.blocked = one_line(cause) or "it did not run"

    def _share_proofs(self, attempts: list[Attempt]) -> None:
        """Try the mutants that other new tests caught on each unproven test that reaches them."""
        caught = Counter(each.caught_mutant for each in attempts if each.caught_mutant and each.caught_mutant.is_cheap)
        waiting = [attempt for attempt in attempts if attempt.needs_more_mutants and caught]
        for attempt in waiting:
            reached = set(attempt.traced.reached())
            in_reach = (mutant for mutant, _ in caught.most_common() if (mutant.path, mutant.line) in reached)
            likeliest = [mutant for mutant in in_reach if mutant not in attempt.tried]
            attempt.candidates = chain(likeliest[:_MOST_SHARED], attempt.candidates)

        def try_them(attempt: Attempt) -> None:
            self._try_cheap_mutants(attempt, min(len(attempt.tried) + _MOST_SHARED, self.budget))

        self.executor.map(try_them, waiting)

    def _would_block(self, attempt: Attempt) -> bool:
        """Whether it would if no mutant proved it: it asserts next to nothing, or has so few that all can be tried."""
        if attempt.assertions(self._code) is not Assertions.REAL or attempt.accepts_nearly_anything:
            return True
        known, ahead = {*attempt.tried, *attempt.costly}, []
        while len(known) <= self.budget and (mutant := next(attempt.candidates, None)):
            known.add(mutant)
            ahead.append(mutant)
        attempt.candidates = chain(ahead, attempt.candidates)
        return len(known) <= self.budget and sum(not mutant.is_cheap for mutant in known) <= _MOST_COSTLY

    def _spend_on_each(self, attempts: Sequence[Attempt], allowance: int) -> None:
        self.executor.map(lambda attempt: self._spend(attempt, allowance), attempts, long=True)

    def _spend(self, attempt: Attempt, allowance: int) -> None:
        """Try more mutants for about this cost. The likeliest of the costly ones get their turn halfway."""
        limit = attempt.spent + allowance
        self._try_cheap_mutants(attempt, self.budget, most_spent=limit - allowance // 2)
        self._try_costly_mutants(attempt, attempt.costly[:_LIKELIEST_COSTLY], limit)
        self._try_cheap_mutants(attempt, self.budget, most_spent=limit)
        self._try_costly_mutants(attempt, attempt.untried_costly, limit)

    def _try_costly_mutants(self, attempt: Attempt, mutants: list[Mutant], most_spent: int) -> None:
        for mutant in mutants:
            if mutant not in attempt.tried and attempt.spent + COST_OF_A_START <= most_spent:
                self._try_each(attempt, [mutant])

    def _finish(self, attempt: Attempt) -> None:
        """Try as many mutants as one test may face, with a part of that kept for the costly ones."""
        self._try_cheap_mutants(attempt, self.budget - min(_LIKELIEST_COSTLY, self.budget // 2))
        self._try_each(attempt, attempt.untried_costly[:_LIKELIEST_COSTLY])
        self._try_cheap_mutants(attempt, self.budget)
        rest, known = attempt.untried_costly, {*attempt.tried, *attempt.costly}
        are_all_that_is_left = attempt.needs_more_mutants and all(mutant in known for mutant in attempt.candidates)
        are_affordable = len(attempt.costly) <= _MOST_COSTLY and len(attempt.tried) + len(rest) <= self.budget
        if are_all_that_is_left and are_affordable:
            self._try_each(attempt, rest)
            attempt.exhausted = True
        elif attempt.accepts_nearly_anything:
            self._try_each(attempt, attempt.untried_costly[: max(_ENOUGH_FOR_A_LOOSE_TEST - len(attempt.tried), 0)])
            attempt.exhausted = len(attempt.tried) >= _ENOUGH_FOR_A_LOOSE_TEST

    def _try_cheap_mutants(
        self, attempt: Attempt, up_to: int, most_set_aside: int = _MOST_SET_ASIDE, most_spent: float = math.inf
    ) -> None:
        """Try the candidates that need no new process, until the test is proven or has faced `up_to` mutants in all.

        Each costly candidate is set aside. It is tried at once if the test catches its preview, which is a cheap
        imitation of it. The search also stops once `most_set_aside` have been set aside, or `most_spent` is spent.
        """
        while attempt.needs_more_mutants and len(attempt.tried) < up_to and len(attempt.costly) < most_set_aside:
            mutant = next(attempt.candidates, None) if attempt.spent < most_spent else None
            if mutant is None:
                return
            if mutant.is_cheap and mutant not in attempt.tried:
                self._try(attempt, mutant)
            elif not mutant.is_cheap and mutant not in attempt.costly:
                attempt.costly.append(mutant)
                preview = mutant.preview if len(attempt.costly) <= _MOST_PREVIEWS else None
                if preview and self._rerun(attempt, preview).fate is Fate.CAUGHT:
                    self._try(attempt, mutant)

    def _try_each(self, attempt: Attempt, mutants: list[Mutant]) -> None:
        for mutant in mutants:
            if attempt.needs_more_mutants and len(attempt.tried) < self.budget:
                self._try(attempt, mutant)

    def _try(self, attempt: Attempt, mutant: Mutant) -> None:
        attempt.tried.add(mutant)
        rerun = self._rerun(attempt, mutant)
        is_new_condition = mutant.kind is Kind.CONDITION and mutant.line in self._code.change.added_lines(mutant.path)
        if rerun.run.deadlocked and is_new_condition and not attempt.unreachable:
            # That is how a test of a lock or an event fails. It is no proof, since its assertions had no say.
            attempt.unreachable = f"it waits without end, and so asserts nothing, with {mutant}"
        if rerun.fate is not Fate.CAUGHT or not self._confirm(attempt, mutant, rerun):
            return
        if self._breaks_every_witness(attempt, mutant):
            attempt.general_faults.append(mutant)
        else:
            attempt.proof, attempt.caught_mutant = str(mutant), mutant

    def _breaks_every_witness(self, attempt: Attempt, mutant: Mutant) -> bool:
        """Whether the mutant is like `return None` in a hook that all requests pass through."""
        is_in_what_the_test_names = mutant.function is not None and mutant.function.name in attempt.test.names
        if not attempt.witnesses or is_in_what_the_test_names:
            return False
        timeout = _MORE_SECONDS_ON_THE_BASE + time_limit(attempt.traced.seconds) * len(attempt.witnesses)
        experiment = Experiment(self._head, attempt.witnesses, timeout=timeout, only_warns=True)
        return {*map(function_of, plant(self.executor, mutant, experiment).catchers)}.issuperset(attempt.witnesses)

    def _confirm(self, attempt: Attempt, mutant: Mutant, rerun: Rerun) -> bool:
        """Whether the mutant caused the failure.

        A test may also fail because it is run a second time, or because an earlier mutant damaged the copy.
        """
        case, run = next(iter(rerun.catchers)), rerun.run
        is_in_doubt = run.damaged_copy or case in run.failing_anyway
        if not is_in_doubt and (case in run.passing_anyway or self._passes_unaltered(attempt, case)):
            return True
        self.executor.discard_copies()
        attempt.flaky = not all(self._passes_unaltered(attempt, case) for _ in range(2))  # in a new copy, then again
        if attempt.flaky:
            return False
        self.executor.discard_copies()
        is_caught_again = self._rerun(attempt, mutant).fate is Fate.CAUGHT
        self.executor.discard_copies()
        return is_caught_again

    def _passes_unaltered(self, attempt: Attempt, case: str) -> bool:
        """Run one case with no mutant."""
        is_a_notebook_cell = "::" not in function_of(case)  # which cannot run without those above it
        tests = [*attempt.prerequisites, function_of(case) if is_a_notebook_cell else case]
        run = self.executor.run(Experiment(self._head, tests, crash_is_500=attempt.expects_no_exception))
        return run.finished and run.failures.keys() <= set(attempt.prerequisites)

    def _rerun(self, attempt: Attempt, mutant: Mutant) -> Rerun:
        """Run the test with the mutant.

        If that breaks a fixture, try again with the mutant planted after the fixtures.
        """
        attempt.spent += 1 if mutant.is_cheap else COST_OF_A_START
        experiment = Experiment(
            self._head,
            attempt.tests_to_run,
            until=Until.THE_END if attempt.prerequisites else Until.A_FAILED_ASSERTION,
            timeout=time_limit(attempt.traced.seconds),
            crash_is_500=attempt.expects_no_exception,
        )
        counts = partial(Catching(self._code, attempt).catches, mutant)
        rerun = plant(self.executor, mutant, experiment, counts, will_confirm=True)
        stopped_in_a_fixture = [case for case, result in rerun.run.results.items() if result.kind is Cause.SETUP]
        if stopped_in_a_fixture and mutant.is_cheap and not attempt.prerequisites:
            after_the_fixtures = replace(experiment, tests=stopped_in_a_fixture[:1], mutate_after_setup=True)
            return plant(self.executor, mutant, after_the_fixtures, counts, will_confirm=True)
        return rerun

    def _try_the_base(self, attempts: list[Attempt]) -> None:
        """Run the new tests on the old code. One that fails there is a regression test, and so is proven."""
        change, layout = self._code.change, self._code.layout
        # A doctest shares a file with the code that it tests, so it cannot be taken to the base.
        doctests = [a for a in attempts if isinstance(a.test, GeneratedTest) and layout.is_source(a.test.path)]
        attempts = [attempt for attempt in attempts if attempt not in doctests]
        tree = old_code_with_new_checks(self._code, (attempt.test.path for attempt in attempts))
        only_tests_changed = all(tree.entries.get(path) == change.head.entries.get(path) for path in change.touched)
        if not attempts or only_tests_changed:  # then the old code is the new code
            return

        def run_there(attempt: Attempt) -> None:
            timeout = _MORE_SECONDS_ON_THE_BASE + time_limit(attempt.traced.seconds)
            experiment = Experiment(
                tree, attempt.tests_to_run, tolerate_missing_imports=True, timeout=timeout, is_meant_to_fail=True
            )
            attempt.proof = proof_from_the_base(self._code, attempt, self.executor.run(experiment))

        functions = [function for attempt in attempts for function in attempt.functions]
        with self.executor.warm(tree, functions, tolerate_missing_imports=True):
            try:
                self.executor.map(run_there, attempts)
            except GateError:
                # Unless the check was cancelled, the new tests cannot even load on the base, which proves nothing.
                cancellation.check_scope()


def old_code_with_new_checks(code: ParsedChange, test_files: Iterable[str]) -> Tree:
    """Return the base, with the tests, their helpers and pytest's settings as they are on the head."""
    change = code.change
    settings = tool_settings.differing(change.base, change.head, tool_settings.PYTEST)
    return change.base.taking(change.head, {*filter(code.layout.is_test, change.touched), *test_files, *settings})


def proof_from_the_base(code: ParsedChange, attempt: Attempt, on_base: Observations) -> str:
    """What a run of the new test on the old code proves, in words. Empty if nothing."""
    passing, catching = attempt.passing_cases, Catching(code, attempt)
    for case, failure in on_base.failures.items():
        if case in passing and catching.shows_a_regression(failure):
            return f"{FROM_THE_BASE} ({one_line(failure.first_line, _MOST_QUOTED)})"
    hangs = on_base.timed_out and not passing.isdisjoint(on_base.running)
    return f"{FROM_THE_BASE}, where it hangs" if hangs and not on_base.refused() else ""


def _tests_above(attempt: Attempt) -> list[str]:
    """Return the cases that pytest collects before this test in its file."""
    collected = attempt.traced.collection.tests if attempt.traced.collection else {}
    in_its_file = [case for case in collected if file_of(case) == file_of(attempt.name)]
    place = next((at for at, case in enumerate(in_its_file) if function_of(case) in attempt.functions), 0)
    return in_its_file[:place]


def _why_out_of_reach(attempt: Attempt) -> str:
    """Say why mutants may not reach the code that the test runs. Empty if they do."""
    if compiled := sorted(attempt.test.names & attempt.traced.compiled_names):
        return f"{compiled[0]} is compiled code, which Gatekeeper cannot mutate"
    if any(process.isolated for process in attempt.traced.of(events.StartedProcess)):
        return "it starts Python with -I, -E or -S, which keeps mutants out of that process"
    return ""
