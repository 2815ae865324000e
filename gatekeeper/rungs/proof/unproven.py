"""Says why a new test was never seen to fail."""

from __future__ import annotations

from collections.abc import Iterator

from gatekeeper.core.text import count, name_some
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.attempt import Assertions, Attempt
from gatekeeper.syntax.assertions import asserts, is_vacuous
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.trial.unchecked import Need


def findings(code: ParsedChange, unproven: list[Attempt]) -> Iterator[Finding]:
    for attempt in unproven:
        if attempt.blocked:
            yield from _of_blocked(attempt)
        elif not service_needed(attempt):
            rule, predicate = _why(attempt, attempt.assertions(code))
            yield _about(attempt, rule, predicate)
    if denied := [attempt for attempt in unproven if attempt.denied_paths]:
        names = name_some([attempt.name for attempt in denied])
        paths = name_some(sorted({path for attempt in denied for path in attempt.denied_paths}))
        message = f"{names} could not be proven, since experiments may not write to {paths}"
        yield finding("proof/needs-writable", message, denied[0].test.path, denied[0].test.line)


def service_needed(attempt: Attempt) -> Need | None:
    """Return the service that the test was refused, if it passed all the same, perhaps by a path that checks less."""
    refused = attempt.traced.refused()
    return Need(attempt.name, frozenset(refused)) if refused and not (attempt.blocked or attempt.flaky) else None


def _of_blocked(attempt: Attempt) -> Iterator[Finding]:
    written = attempt.test.statements
    if written and not any(asserts(statement) and not is_vacuous(statement) for statement in written):
        yield _about(attempt, "proof/no-assertion", "has no assertion")
    elif not (attempt.traced.needs_service or attempt.denied_paths):  # one hold stands for all those tests
        predicate = f"passes, but not in Gatekeeper's sandbox, so it could not be proven: {attempt.blocked}"
        yield _about(attempt, "proof/sandboxed", predicate)


def _why(attempt: Attempt, assertions: Assertions) -> tuple[str, str]:
    """Return the rule to report, and the rest of a sentence that starts with the test's name."""
    tried = len(attempt.tried)
    if attempt.flaky:
        return "proof/unproven", "is not repeatable: it fails on unchanged code when it is run again by itself"
    if attempt.general_faults:
        fault = attempt.general_faults[0]
        return (
            "proof/only-general-faults",
            f"runs none of the changed code, and fails only when other tests do too, as with {fault}",
        )
    if attempt.is_only_a_benchmark:
        return "proof/benchmark", "times the code, and asserts nothing about its result"
    if assertions is Assertions.NONE:
        return "proof/no-assertion", "ran no assertion"
    if assertions is Assertions.REAL and attempt.unreachable:
        return "proof/unreachable", f"could not be proven: {attempt.unreachable}"
    if assertions is Assertions.REAL and not attempt.exhausted:
        return (
            "proof/out-of-budget",
            f"is not proven: it missed the first {count(tried, 'bug')} put into the code",
        )
    # Either every mutant was tried, or its assertions are vacuous, so that no further mutant could fail it.
    if not tried:
        return "proof/unproven", "may be unable to fail: it uses none of the project's code"
    return (
        "proof/unproven",
        f"may be unable to fail: no assertion of it failed with any of {count(tried, 'bug')} put into the code",
    )


def _about(attempt: Attempt, rule: str, predicate: str) -> Finding:
    return finding(rule, f"{attempt.name} {predicate}", attempt.test.path, attempt.test.line)
