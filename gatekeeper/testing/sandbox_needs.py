"""Learns from unaltered runs which tests need a service or a fixed port, and which cannot run in the sandbox."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from gatekeeper.runtime.site.gatekeeper_runtime.events import REFUSAL
from gatekeeper.system import sandbox
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.refused_services import WHOLE_SUITE, Outside
from gatekeeper.testing.results import Cause, Outcome, Result, file_of, function_of
from gatekeeper.trial.access import Access

_COLLECTION = ""  # stands for every test, where pytest cannot even collect them without the network


@dataclass(eq=False)
class SandboxNeeds:
    """What is known so far of how each test function fares in the sandbox."""

    outside: Outside = field(default_factory=Outside)
    failing: set[str] = field(default_factory=set)  # failed in the main run, so the sandbox is not the cause
    blocked: set[str] = field(default_factory=set)  # denied a write even when unaltered; may hold files too
    explained: set[str] = field(default_factory=set)  # have had a control run since they first failed
    _online: set[str] = field(default_factory=set)
    _offline: set[str] = field(default_factory=set)  # seen to pass without the network
    _pass_despite_denials: set[str] = field(default_factory=set)  # seen to pass although something was denied

    def access_for(self, tests: Iterable[str] | None) -> Access:
        """Return ONLINE if any of these tests, functions or files needs it, and else OFFLINE. None means all tests.

        A file needs the network if any of its tests does. If collection needs it, every test does.
        """
        online = {*self._online, *map(file_of, self._online)}
        needed = online if tests is None else online & {_COLLECTION, *map(function_of, tests)}
        return Access.ONLINE if needed else Access.OFFLINE

    def is_blocked(self, test: str) -> bool:
        """Whether the sandbox stops this test even when the code is unaltered."""
        return not self.blocked.isdisjoint({_COLLECTION, function_of(test), file_of(test)})

    def note_unsandboxed(self, run: Observations) -> None:
        self.outside.note(run)
        self.failing |= {function_of(test) for test, result in run.failures.items() if result.kind is not Cause.DENIED}

    def unexplained(self, run: Observations, asked: Iterable[str] | None) -> set[str]:
        """The functions and files of an altered run that need a control run, to rule the sandbox out."""
        return self._maybe_sandboxed(run, asked) - self.explained - self.failing

    def _maybe_sandboxed(self, run: Observations, asked: Iterable[str] | None) -> set[str]:
        """The functions and files whose result in `run` may be the sandbox's doing."""

        def is_suspect(name: str, result: Result) -> bool:
            if result.outcome is Outcome.SKIPPED:
                return function_of(name) in self.outside.passing or bool(run.refused([name]))
            return result.failed and result.kind is not Cause.MISSING

        suspects = [name for name, result in (run.uncollected | run.results).items() if is_suspect(name, result)]
        suspects += run.running
        if run.refused_at_import() or not sandbox.sees_every_connection():  # a conftest file may have left tests out
            suspects += run.unanswered(asked)
        return set(map(function_of, suspects)) - self._offline - self._online

    def learn(
        self, offline: Observations, asked: Iterable[str] | None, run_online: Callable[[], Observations]
    ) -> Observations:
        """Learn from an offline run of unaltered code what its tests need.

        If the sandbox may have spoiled a result, call `run_online` and return that run. Otherwise return `offline`.
        """
        self._note_denials(offline)
        suspects = self._maybe_sandboxed(offline, asked)
        self._offline |= {*map(function_of, offline.passed)} - suspects
        if offline.finished and not suspects and not any(r.kind is Cause.DENIED for r in offline.failures.values()):
            return offline
        online = run_online()
        self._note_denials(online)
        self._online |= {*map(function_of, online.passed - offline.passed)}
        self._online |= {_COLLECTION if name == WHOLE_SUITE else name for name in online.needs_service}
        self.blocked |= {function_of(name) for name, result in online.failures.items() if result.kind is Cause.DENIED}
        stopped_before_any_test = not offline.finished and not offline.running
        if stopped_before_any_test:
            if online.finished:
                self._online.add(_COLLECTION)
            elif mentions_refusal(online.output):
                self.blocked.add(_COLLECTION)
        return online

    def blame_sandbox(self, run: Observations, was_sandboxed: bool) -> Observations:
        """Mark each failure during which the sandbox refused something as DENIED, and return `run`.

        A test that is known to pass in spite of a refusal keeps its own cause.
        """
        for test, result in run.results.items():
            if result.failed and run.was_denied(test) and function_of(test) not in self._pass_despite_denials:
                run.results[test] = replace(result, kind=Cause.DENIED)
        for path, result in run.uncollected.items():
            if result.failed and was_sandboxed and mentions_refusal(result.message):
                run.uncollected[path] = replace(result, kind=Cause.DENIED)
        return run

    def _note_denials(self, unaltered: Observations) -> None:
        self._pass_despite_denials |= {function_of(test) for test in unaltered.passed if unaltered.was_denied(test)}


def mentions_refusal(output: str) -> bool:
    return bool(re.search(REFUSAL, output))
