"""Tells which tests of a sandboxed run were stopped by a service that experiments may not reach."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gatekeeper.core.text import name_some
from gatekeeper.runtime.site.gatekeeper_runtime.events import ABSENT, UNKNOWN_ADDRESS, Denied
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause, Outcome, Result, file_of, function_of

WHOLE_SUITE = "the test suite"


@dataclass
class Outside:
    """The results outside the sandbox, in the main run. Each set holds test functions and files."""

    passing: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)

    def note(self, run: Observations) -> None:
        self.passing |= {*map(function_of, run.passed), *map(file_of, run.passed)}
        results = run.uncollected | run.results
        self.skipped |= {function_of(name) for name, result in results.items() if result.outcome is Outcome.SKIPPED}


@dataclass(frozen=True)
class Refusals:
    run: Observations
    asked: Sequence[str] | None  # the tests that it was to run; None for the whole suite
    outside: Outside
    is_unaltered: bool  # it ran the head or the base as they are
    sees_every_connection: bool

    def mark(self) -> None:
        """Fill in `run.needs_service`, and give each of those tests a result that no rung takes for an answer."""
        run = self.run
        stopped = self._stopped_with_a_result() | self._stopped_without_a_result()
        for name, addresses in stopped.items():
            message = f"it needs {name_some(sorted(addresses))}, which experiments may not reach"
            for results in (run.results, run.uncollected):
                if name in results:
                    results[name] = replace(results[name], outcome=Outcome.FAILED, kind=Cause.DENIED, message=message)
            run.needs_service[function_of(name)] = frozenset(addresses)
        run.running = [test for test in run.running if test not in stopped]
        for test in self.asked or ():
            if addresses_of_file := run.needs_service.get(file_of(test)):
                run.needs_service[function_of(test)] = addresses_of_file

    def _stopped_with_a_result(self) -> dict[str, set[str]]:
        """Return the tests and files that failed or were skipped for want of a service, each with its addresses."""
        run = self.run
        not_passed = {name: result for name, result in (run.uncollected | run.results).items() if not result.passed}
        # A module or a fixture that was refused once keeps the failure for every test that uses it.
        shared = run.refused_at_import() | run.refused(not_passed)
        found = {name: self._addresses_lacked(name, result, shared) for name, result in not_passed.items()}
        return {name: addresses for name, addresses in found.items() if addresses}

    def _addresses_lacked(self, name: str, result: Result, shared: set[str]) -> set[str]:
        """Return the addresses whose absence kept a test from passing. Empty if it has some other cause.

        `shared` were refused at import or to any test that did not pass, perhaps in a fixture that this test uses too.
        """
        run = self.run
        is_skipped = result.outcome is Outcome.SKIPPED
        is_denied = result.kind is Cause.DENIED
        passes_outside = function_of(name) in self.outside.passing
        if (is_denied or is_skipped) and (own := run.refused([name])):
            return own  # the test itself was refused
        if run.of(Denied, [name]):  # a write explains it
            return set()
        if shared and (is_denied or (is_skipped and function_of(name) not in self.outside.skipped)):
            return shared  # code that it relies on was refused
        if not self.sees_every_connection and not run.of(Denied) and (is_denied or (is_skipped and passes_outside)):
            return {UNKNOWN_ADDRESS}  # it looks refused, and this machine cannot show every connection
        if self.is_unaltered and passes_outside:  # only the sandbox differs
            # A container's port may be passed on by a firewall rule alone, so that nothing seems to listen there.
            found_no_server = is_skipped or "refused" in result.message.lower()
            return shared or run.refused() or (run.addresses(ABSENT, [name]) if found_no_server else set())
        return set()

    def _stopped_without_a_result(self) -> dict[str, set[str]]:
        """Return the tests that have no result for want of a service, each with its addresses.

        Either the process ended while it waited for the service, or a conftest file left the tests out.
        """
        run = self.run
        addresses = run.refused(run.running) if run.running else run.refused_at_import()
        may_be_refused_unseen = not addresses and not self.sees_every_connection
        if may_be_refused_unseen and run.finished and self.is_unaltered:
            # A test that passes outside the sandbox was not even collected in it.
            missing = (test for test in run.unanswered(self.asked) if function_of(test) in self.outside.passing)
            return {test: {UNKNOWN_ADDRESS} for test in missing}
        return dict.fromkeys(self._without_a_result(), addresses) if addresses else {}

    def _without_a_result(self) -> list[str]:
        run = self.run
        if self.asked:  # those that were asked for by name, whether or not pytest collected them
            return [*run.running, *run.unanswered(self.asked)]
        if run.finished:  # the whole suite ran, and nothing says what else there should have been
            return []
        return [*run.running, *run.unreported] or [WHOLE_SUITE]  # it was cut short: those that it had collected
