"""Searches for something that makes each new test fail: a mutant, or the base's code."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby

from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import NO_ITEM, Kind
from gatekeeper.repo import tool_settings
from gatekeeper.rungs.context import Context
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.assertions import asserts, compares, is_constant, is_vacuous
from gatekeeper.syntax.generated_tests import GeneratedTest
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Function
from gatekeeper.system import cancellation
from gatekeeper.testing.collection import Test
from gatekeeper.testing.experiment import (
    EVERY_LINE,
    UNINSTRUMENTED,
    Database,
    Experiment,
    Until,
    mutant_timeout,
)
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Result, file_of, function_of
from gatekeeper.trial.access import Access

# A few mutants in a process that is already warm cost less than starting one for the base, and mostly suffice.
_BEFORE_THE_BASE = 6
_MOST_SHARED = 3
# For one test, of the mutants that cost a whole start of pytest each:
_LIKELIEST_PROCESSES, _MOST_PROCESSES, _MOST_PREVIEWS, _MOST_SET_ASIDE = 6, 30, 60, 400


@dataclass(eq=False)
class Attempt:
    """The search for one test function's bad case."""

    test: Test
    functions: list[str]  # the ids that it runs under: a mixin has several
    prerequisites: list[str] = field(default_factory=list)  # tests that must run before it
    traced: Observations = field(default_factory=Observations)
    candidates: Iterator[Mutant] = field(default_factory=lambda: iter(()))
    seen: set[Mutant] = field(default_factory=set)  # the mutants that were tried
    costly: list[Mutant] = field(default_factory=list)  # those so far that cannot be put into a warm process
    caught: str = ""  # the mutant that proves it
    killed: Mutant | None = None
    flaky: bool = False  # it fails with no mutant in the code
    blocked: str = ""  # why it fails in the sandbox, although it passes outside
    unreachable: str = ""  # why mutants may not reach the code that it tests
    exhausted: bool = False  # every mutant was tried
    timing: bool = False  # a benchmark that asserts nothing, so no mutant can prove it

    @property
    def tests(self) -> list[str]:
        return [*self.prerequisites, *self.functions]

    @property
    def tried(self) -> int:
        return len(self.seen)

    @property
    def expects_no_exception(self) -> bool:
        return not any("raises" in name.lower() for name in self.test.names)

    @property
    def may_yet_be_proven(self) -> bool:
        return not (self.caught or self.flaky or self.blocked or self.timing)

    @property
    def undecided(self) -> bool:
        return self.may_yet_be_proven and not self.exhausted

    @property
    def denied_paths(self) -> list[str]:
        """Where the sandbox kept it from writing, if that is why it is blocked."""
        return [denial.path for denial in self.traced.of(events.Denied)] if self.blocked else []

    @property
    def untried_costly(self) -> list[Mutant]:
        return [mutant for mutant in self.costly if mutant not in self.seen]

    def passes(self, run: Observations) -> set[str]:
        return {test for test, result in run.results.items() if result.passed and function_of(test) in self.functions}

    def assertions(self, context: Context) -> list[bool]:
        """For each assertion that the test executed, whether it could have failed."""
        found = []
        lines: dict[str, set[int]] = {}
        for path, line in self.traced.reached(self.passes(self.traced)):
            lines.setdefault(path, set()).add(line)
        for path, reached in lines.items():
            is_own = path == self.test.path and isinstance(self.test, TestFunction)
            if (context.layout.is_check(path) or is_own) and (file := context.code.file(path)):
                executed = {statement for line in reached for statement in file.statements_on(line)}
                found += [
                    not is_vacuous(statement)
                    for statement in executed
                    if asserts(statement) and not is_constant(statement)
                ]
        test = self.test
        in_notebook = isinstance(test, GeneratedTest) and test.path.endswith(".ipynb") and test.spells_a_check
        return found or [True] * (bool(self.traced.of(events.Asserted)) or in_notebook)


def prove(context: Context, attempts: list[Attempt]) -> None:
    budget = context.config.proof.mutants

    def begin(attempt: Attempt) -> None:
        _trace(context, attempt)
        _search(context, attempt, min(_BEFORE_THE_BASE, budget), most_costly=2 * _BEFORE_THE_BASE)

    context.executor.map(begin, attempts)
    _share_proofs(context, attempts)
    _on_the_base(context, [attempt for attempt in attempts if attempt.may_yet_be_proven])
    context.executor.map(lambda attempt: _finish(context, attempt, budget), [a for a in attempts if a.undecided])


def _share_proofs(context: Context, attempts: list[Attempt]) -> None:
    """A mutant that one new test caught is the best guess for any other that reaches it."""
    caught = Counter(attempt.killed for attempt in attempts if attempt.killed and attempt.killed.swap)
    for attempt in (each for each in attempts if each.undecided):
        reached = set(attempt.traced.reached())
        likeliest = [m for m, _ in caught.most_common() if (m.path, m.line) in reached and m not in attempt.seen]
        attempt.candidates = chain(likeliest[:_MOST_SHARED], attempt.candidates)
    waiting = [attempt for attempt in attempts if attempt.undecided and caught]
    budget = context.config.proof.mutants
    context.executor.map(lambda each: _search(context, each, min(each.tried + _MOST_SHARED, budget)), waiting)


def _trace(context: Context, attempt: Attempt) -> None:
    executor, head = context.executor, context.change.head
    attempt.traced = executor.run(Experiment(head, attempt.tests, record=EVERY_LINE))
    if attempt.traced.needs_service:
        attempt.blocked = "it needs a service"
        return
    if attempt.traced.failures:  # perhaps it builds on the tests above it
        collected = attempt.traced.collection.tests if attempt.traced.collection else {}
        neighbours = [test for test in collected if file_of(test) == file_of(attempt.functions[0])]
        place = next((at for at, test in enumerate(neighbours) if function_of(test) in attempt.functions), 0)
        attempt.prerequisites = neighbours[:place]
        attempt.traced = executor.run(Experiment(head, attempt.tests, record=EVERY_LINE))
    if not attempt.passes(attempt.traced):  # or it cannot bear being traced
        attempt.traced.results = executor.run(Experiment(head, attempt.tests)).results
    if not attempt.passes(attempt.traced):
        outside = executor.run(Experiment(head, attempt.tests, Access.FULL, UNINSTRUMENTED, database=Database.FRESH))
        failures = [result.message for result in attempt.traced.failures.values()] or [attempt.traced.output[-200:]]
        if attempt.passes(outside):
            attempt.blocked = one_line(failures[-1]) or "it did not run"
        else:
            attempt.flaky = True
    if compiled := sorted(attempt.test.names & attempt.traced.compiled_names):
        attempt.unreachable = f"{compiled[0]} is compiled code, which Gatekeeper cannot mutate"
    elif any(process.isolated for process in attempt.traced.of(events.StartedProcess)):
        attempt.unreachable = "it starts Python with -I, -E or -S, which keeps mutants out of that process"
    attempt.timing = bool(attempt.traced.of(events.Benchmarked)) and not attempt.assertions(context)
    candidates = context.mutants.against(attempt.test, attempt.traced)
    attempt.candidates = (mutant for mutant in candidates if mutant.kind < Kind.ONE_SIDED)


def _search(context: Context, attempt: Attempt, budget: int, most_costly: int = _MOST_SET_ASIDE) -> None:
    """Try mutants in a warm process, until `budget` have been tried. Set aside those that need a new one."""
    while attempt.undecided and attempt.tried < budget and len(attempt.costly) < most_costly:
        if (mutant := next(attempt.candidates, None)) is None:
            return
        if mutant.swap and mutant not in attempt.seen:
            _try(context, attempt, mutant)
        elif not mutant.swap and mutant not in attempt.costly:
            attempt.costly.append(mutant)
            preview = mutant.preview if len(attempt.costly) <= _MOST_PREVIEWS else None
            if preview and _test_that_catches(context, attempt, preview, _run_with(context, attempt, preview)):
                _try(context, attempt, mutant)


def _finish(context: Context, attempt: Attempt, budget: int) -> None:
    """Spend the rest of the budget, with a part of it kept for the mutants that need a new process."""
    _search(context, attempt, budget - min(_LIKELIEST_PROCESSES, budget // 2))
    for mutant in attempt.untried_costly[:_LIKELIEST_PROCESSES]:
        if attempt.undecided and attempt.tried < budget:
            _try(context, attempt, mutant)
    _search(context, attempt, budget)
    # Many more are worth their time only if they are all that is left, so that the test can be called unproven.
    rest, known = attempt.untried_costly, {*attempt.seen, *attempt.costly}
    is_all = attempt.undecided and all(mutant in known for mutant in attempt.candidates)
    if is_all and len(attempt.costly) <= _MOST_PROCESSES and attempt.tried + len(rest) <= budget:
        for mutant in rest:
            if attempt.undecided:
                _try(context, attempt, mutant)
        attempt.exhausted = True


def _try(context: Context, attempt: Attempt, mutant: Mutant) -> None:
    attempt.seen.add(mutant)
    run = _run_with(context, attempt, mutant)
    if run.deadlocked and mutant.kind is Kind.CONDITION and mutant.line in context.change.added_lines(mutant.path):
        # That is how a test of a lock or an event fails. It is no proof, since its assertions had no say.
        attempt.unreachable = attempt.unreachable or f"it waits without end, and so asserts nothing, with {mutant}"
    test = _test_that_catches(context, attempt, mutant, run)
    if test and (run.damaged_copy or not _passes_unaltered(context, attempt, test)):
        # Either the test fails on its second run, and has shown nothing, or a mutant has damaged the copy.
        context.executor.discard_copies()
        attempt.flaky = not all(_passes_unaltered(context, attempt, test) for _ in range(2))
        if attempt.flaky:
            return
        context.executor.discard_copies()
        test = _test_that_catches(context, attempt, mutant, _run_with(context, attempt, mutant))
        context.executor.discard_copies()
    if test:
        attempt.caught, attempt.killed = str(mutant), mutant


def _run_with(context: Context, attempt: Attempt, mutant: Mutant) -> Observations:
    until = Until.THE_END if attempt.prerequisites else Until.A_FAILED_ASSERTION
    timeout = mutant_timeout(attempt.traced.seconds)
    experiment = Experiment(context.change.head, attempt.tests, mutant=mutant, until=until, timeout=timeout)
    experiment = replace(experiment, crash_is_500=attempt.expects_no_exception)
    run = context.executor.run(experiment)
    in_fixture = [test for test, result in run.results.items() if result.kind is Cause.SETUP]
    if in_fixture and mutant.swap and not attempt.prerequisites:  # a fixture's assertion got there first
        return context.executor.run(replace(experiment, tests=in_fixture[:1], mutate_after_setup=True))
    return run


def _test_that_catches(context: Context, attempt: Attempt, mutant: Mutant, run: Observations) -> str | None:
    """The id of a case of this test that failed its own assertion in the mutant's `run`."""
    not_passing = attempt.traced.results.keys() - attempt.passes(attempt.traced)
    for test, result in run.results.items():
        if result.failed and function_of(test) in attempt.functions and test not in not_passing:
            if result.failed_assertion:
                return test if _is_a_real_check(context, attempt, result, mutant) else None
            if _was_refused(context, attempt, result) or (mutant.text == NO_ITEM and _misses_an_entry(context, result)):
                return test
    return None


def _was_refused(context: Context, attempt: Attempt, failure: Result) -> bool:
    """For a test whose point is that nothing is raised: whether the code's own `raise` fired.

    That is not the point of a test which calls old code that has a result, and only forgets to look at it.
    """
    file = context.code.file(failure.path) if failure.kind is Cause.ERROR else None
    raising = [each for each in _raising(context, failure) if isinstance(each, ast.Raise | ast.Assert)]
    if not (file and raising) or attempt.assertions(context) or _spells_an_assertion(attempt.test):
        return False
    function = next((node for node in file.around(raising[0]) if isinstance(node, Function)), file.module)
    if isinstance(function, Function) and not _ran_last(attempt, failure.path, function):
        return False  # it was only a step on the way to what the test is about
    parts = list(ast.walk(function))
    computes = any(isinstance(p, ast.Return) and not isinstance(p.value, ast.Constant | ast.Name | None) for p in parts)
    return not computes or any(isinstance(part, ast.stmt) and context.code.is_changed(part) for part in parts)


def _ran_last(attempt: Attempt, path: str, function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether a function ran in the last of the test's statements to reach new source lines."""
    stretches = groupby(attempt.traced.reached(), key=lambda place: place.path == attempt.test.path)
    last = [list(places) for in_test, places in stretches if not in_test][-1:]
    lines = range(function.lineno, (function.end_lineno or 0) + 1)
    return any(place.path == path and place.line in lines for places in last for place in places)


def _spells_an_assertion(test: Test) -> bool:
    """One that is written and never reached is a fault of its own."""
    parts = ast.walk(test.node) if isinstance(test, TestFunction) else ()
    return any(isinstance(part, ast.stmt) and compares(part) for part in parts)


def _passes_unaltered(context: Context, attempt: Attempt, test: str) -> bool:
    # A notebook's cell cannot run without those above it.
    tests = [*attempt.prerequisites, test if "::" in function_of(test) else function_of(test)]
    run = context.executor.run(Experiment(context.change.head, tests, crash_is_500=attempt.expects_no_exception))
    return run.finished and run.failures.keys() <= set(attempt.prerequisites)


def _raising(context: Context, result: Result) -> Iterator[ast.stmt]:
    """The statements on the line that a failure came from."""
    file = context.code.file(result.path)
    return iter(file.statements_on(result.line) if file else ())


def _is_a_real_check(context: Context, attempt: Attempt, failure: Result, mutant: Mutant) -> bool:
    raising = [statement for statement in _raising(context, failure) if asserts(statement)]
    if raising and all(map(is_vacuous, raising)):
        # `f(x) == f(x)` fails once f returns something incomparable. It is a check only of equality itself.
        holders = mutant.file.statements_on(mutant.line) if mutant.file else []
        in_class_header = any(isinstance(statement, ast.ClassDef) for statement in holders)
        is_equality = in_class_header or getattr(mutant.function, "name", "") in ("__eq__", "__hash__")
        return is_equality or not any(map(compares, raising))
    # The mutant may only have led a test that asserts nothing to an assertion which the real code never reaches.
    return not (attempt.traced.reached() and not attempt.assertions(context) and any(map(compares, raising)))


def _shows_a_regression(context: Context, result: Result) -> bool:
    return result.kind in (Cause.ASSERTION, Cause.VALIDATION, Cause.ERROR) or _misses_an_entry(context, result)


def _misses_an_entry(context: Context, result: Result) -> bool:
    """An assertion that looks for an entry which the result lacks has objected, in its own way."""
    raising = _raising(context, result)
    lookup = result.message.startswith(("KeyError", "IndexError"))
    return lookup and any(asserts(statement) and not is_vacuous(statement) for statement in raising)


def _is_doctest(context: Context, attempt: Attempt) -> bool:
    """It shares a file with the code that it tests, so it cannot be taken to the base."""
    return isinstance(attempt.test, GeneratedTest) and context.layout.is_source(attempt.test.path)


def _on_the_base(context: Context, attempts: list[Attempt]) -> None:
    """Run the new tests on the old code. One that fails there is a regression test, and so is proven."""
    change = context.change
    attempts = [attempt for attempt in attempts if not _is_doctest(context, attempt)]
    of_tests = {path for path in change.touched if context.layout.is_test(path)} | {a.test.path for a in attempts}
    of_tests |= set(tool_settings.differing(change.base, change.head, tool_settings.PYTEST))
    if not attempts or change.touched <= of_tests:
        return

    tree = change.base.taking(change.head, of_tests)

    def run_there(attempt: Attempt) -> None:
        timeout = 5 + mutant_timeout(attempt.traced.seconds)
        run = context.executor.run(Experiment(tree, attempt.tests, tolerate_missing_imports=True, timeout=timeout))
        passing = attempt.passes(attempt.traced)
        for test, result in run.results.items():
            if test in passing and result.failed and _shows_a_regression(context, result):
                attempt.caught = f"the base's code ({one_line(result.message.partition(chr(10))[0], 100)})"
                return
        if run.timed_out and passing & set(run.running) and not run.refused():
            attempt.caught = "the base's code, where it hangs"

    functions = [function for attempt in attempts for function in attempt.functions]
    with context.executor.warm(tree, functions, tolerate_missing_imports=True):
        try:
            context.executor.map(run_there, attempts)
        except GateError:
            cancellation.check_scope()  # otherwise the new tests cannot even load there, which proves nothing
