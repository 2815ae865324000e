"""Runs the rungs. Independent ones run in parallel, and the report reads as if they had run in order."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from typing import cast

from gatekeeper.core.settings import RUNGS, Config, Lane, rungs_in
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo.change import Change
from gatekeeper.report import APPROVALS, DETERMINISTIC, LADDER, RungResult, Severity, Status
from gatekeeper.rules import headlines
from gatekeeper.rules.severity import with_severities
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context, Options
from gatekeeper.system import cancellation
from gatekeeper.system.once import Once

LANES = (rungs_in(Lane.STATIC), rungs_in(Lane.TESTS))

# Called with (name, None) when a rung starts, and with (name, result), in the ladder's order, when it has ended.
Progress = Callable[[str, RungResult | None], None]


def no_progress(name: str, result: RungResult | None) -> None:
    """The Progress that shows nothing."""


def climb(context: Context, progress: Progress = no_progress) -> tuple[RungResult, ...]:
    """The deterministic rungs."""
    events: queue.SimpleQueue[tuple[str, RungResult | BaseException | None]] = queue.SimpleQueue()
    cancels = {name: threading.Event() for name in DETERMINISTIC}
    prepared = Once()  # what a rung has done ahead of its turn, by its name

    def follow(lane: tuple[str, ...]) -> None:
        for name in lane:
            try:
                if not cancels[name].is_set():
                    events.put((name, None))
                result = run_rung(name, context, cancels[name], prepared)
                for other in _stopped_by(result, context.options):
                    cancels[other].set()
                for later in (each for each in DETERMINISTIC if RUNGS[each].prepares_after == name):
                    start(_prepare, later, context, cancels[later], prepared)
                events.put((name, result))
            except BaseException as error:
                events.put((name, error))
                return
        for name in DETERMINISTIC if lane == rungs_in(Lane.STATIC) else ():  # the tests are probably still running
            if _will_run(name, context) and not cancels[name].is_set():
                import_module(RUNGS[name].module)

    def start(work: Callable[..., None], *args: object) -> None:
        thread = threading.Thread(target=work, args=args, daemon=True)
        thread.start()
        threads.append(thread)

    threads: list[threading.Thread] = []
    ended: dict[str, RungResult] = {}
    results: list[RungResult] = []
    try:
        context.workspace.in_background(lambda: context.python)  # both lanes need it, once they are imported
        if _will_run("tests", context) and context.change.files:
            context.workspace.warm.start_early()
        for lane in LANES:
            start(follow, lane)
        while len(results) < len(DETERMINISTIC):
            name, event = events.get()
            if isinstance(event, BaseException):
                raise event
            if event is None:
                progress(name, None)
                continue
            ended[name] = event
            for name in DETERMINISTIC[len(results) :]:
                if name not in ended:
                    break
                stopper = None if context.options.keep_going else stopped_at(results)
                results.append(not_run(name, f"stopped at {stopper}") if stopper else ended[name])
                progress(name, results[-1])
    finally:
        for cancel in cancels.values():
            cancel.set()
        for thread in threads:
            thread.join()
    return service_hold.only_once(results)


def _will_run(name: str, context: Context) -> bool:
    return context.config.rung(name).enabled and LADDER.index(name) <= LADDER.index(context.options.up_to or name)


def _prepare(name: str, context: Context, cancel: threading.Event, prepared: Once) -> None:
    """Give a rung a head start. If that fails, the rung meets the same error when its turn comes, and reports it."""
    if _will_run(name, context) and not cancel.is_set():
        with contextlib.suppress(Exception, cancellation.Cancelled):
            scope = cancellation.Scope(cancel, time.monotonic() + context.config.rung(name).timeout)
            scope.run(lambda: _prepared(name, context.with_pending_tests(), prepared))


def _prepared(name: str, context: Context, prepared: Once) -> tuple[object, float]:
    """What the rung's `prepare` returns, and how many seconds that took."""

    def prepare() -> tuple[object, float]:
        began = time.monotonic()
        return import_module(RUNGS[name].module).prepare(context), round(time.monotonic() - began, 2)

    return prepared.get(name, prepare)


def stopped_at(results: Iterable[RungResult]) -> str | None:
    return next((result.name for result in results if result.status.stops), None)


def not_run(name: str, why: str) -> RungResult:
    return RungResult(name, Status.NOT_RUN, why)


def _stopped_by(result: RungResult, options: Options) -> tuple[str, ...]:
    if options.keep_going or not result.status.stops:
        return ()
    if options.fail_fast and result.status is Status.FAIL:
        # Compile and lint answer at once, and name a mistake more exactly than a test that fails because of it.
        return DETERMINISTIC[min(DETERMINISTIC.index(result.name), DETERMINISTIC.index("mypy")) :]
    return DETERMINISTIC[DETERMINISTIC.index(result.name) :]


def run_rung(
    name: str, context: Context, cancel: threading.Event | None = None, prepared: Once | None = None
) -> RungResult:
    """One rung of the ladder, unless it is off or above --up-to."""
    up_to = context.options.up_to
    if up_to and LADDER.index(name) > LADDER.index(up_to):
        return not_run(name, f"above --up-to {up_to}")
    settings = context.config.rung(name)
    # Even when they are switched off, an approval must lift a hold and a required verifier must run.
    if not (settings.enabled or name in APPROVALS or (name == "verifiers" and context.options.require)):
        return RungResult.skipped(name, "switched off in the settings")

    def work(context: Context) -> RungResult:
        rung = import_module(RUNGS[name].module)  # only now, since a cancelled rung must not delay the report
        if not RUNGS[name].prepares_after:
            return cast(RungResult, rung.run(context))
        done_ahead, seconds = _prepared(name, context, prepared or Once())
        return replace(cast(RungResult, rung.run(context, done_ahead)), seconds=seconds)

    return attempt(name, work, context, settings.timeout, cancel)


def attempt(
    name: str,
    work: Callable[[Context], RungResult],
    context: Context,
    timeout: float,
    cancel: threading.Event | None = None,
) -> RungResult:
    """Run `work` with a time limit, apply the project's severities, and turn any exception into an `error`."""
    began = time.monotonic()
    overdue = f"not done in {timeout:g} s; raise [{name}] timeout if it needs longer"
    scope = cancellation.Scope(cancel or threading.Event(), began + timeout + cancellation.GRACE, overdue)
    results: list[RungResult] = []
    try:
        scope.check()
        runs_tests = name in rungs_in(Lane.TESTS)
        scope.run(lambda: results.append(work(context.with_pending_tests() if runs_tests else context)))
        result = results[0]
    except cancellation.Cancelled:
        return not_run(name, "stopped by another rung")
    except UsageError:
        raise
    except GateError as error:
        result = RungResult(name, Status.ERROR, str(error), detail=error.detail)
    except Exception as error:
        import traceback

        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"Gatekeeper itself failed: {type(error).__name__}: {error}"
        result = RungResult(name, Status.ERROR, cause, detail=f"in {place.name}, {place.filename}:{place.lineno}")
    if name not in rungs_in(Lane.STATIC):  # those run beside the others, and no test
        result = service_hold.added_to(result, context.workspace.unchecked.take())
    seconds = max(result.seconds, round(time.monotonic() - began, 2))  # it may have begun ahead of its turn
    return replace(graded(result, context.config, context.change), seconds=seconds)


def graded(result: RungResult, config: Config, change: Change) -> RungResult:
    """Apply `[severity]`, and make the paths relative to the repository's root."""
    graded = result.with_findings(
        replace(
            finding,
            path=finding.path and change.to_root(finding.path),
            others=tuple(replace(place, path=change.to_root(place.path)) for place in finding.others),
        )
        for finding in with_severities(result.findings, config)
    )
    if graded.status is Status.ERROR or _blocking(graded) == _blocking(result):
        return graded
    # The rung wrote its summary for the default severities.
    return replace(graded, summary=f"{headlines.summary(graded.findings) or 'nothing to report'}, as set in [severity]")


def _blocking(result: RungResult) -> list[Severity]:
    return [finding.severity for finding in result.findings if finding.severity is not Severity.WARN]
