"""Finds changed source that asks a mock for a method or an argument which the real object does not have."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gatekeeper.core.sequences import in_turns
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode
from gatekeeper.runtime.site.gatekeeper_runtime.events import Refused
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment, Record
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import function_of
from gatekeeper.testing.reuse import EarlierResults

# Tests that reach the same statement mostly mock the same things, so a few of them are enough.
_MOST_READ_FOR_A_STATEMENT = 8
_MOST_RUN_FOR_A_STATEMENT = 2
_MOST_TESTS = 30
_NAMES_A_MOCK = re.compile(r"(?i)mock|patch|fake|stub|dummy")
_QUESTION = "sound mocks"  # what the answer is kept under


def tests_to_watch(changed: ChangedCode, earlier: EarlierResults) -> list[str]:
    """A few tests with mocks for each changed statement, apart from those that an earlier run found sound."""

    def has_mocks(test: str) -> bool:
        written = changed.collection.written(test)
        return bool(written and any(map(_NAMES_A_MOCK.search, written.names)))

    groups = {
        tuple(changed.reaching(function.file, [statement])[:_MOST_READ_FOR_A_STATEMENT])
        for function in changed.functions
        for statement in function.statements
    }
    tests = in_turns(list(filter(has_mocks, group))[:_MOST_RUN_FOR_A_STATEMENT] for group in sorted(groups))
    return [test for test in tests[:_MOST_TESTS] if not earlier.get(_QUESTION, test)]


def findings(changed: ChangedCode, tests: list[str], executor: Executor, earlier: EarlierResults) -> list[Finding]:
    if not tests:
        return []
    run = executor.run(Experiment(changed.head, tests, record=Record(mocks=True)))
    for test in {*map(function_of, run.passed)} - {*map(function_of, run.by_test(Refused))}:
        earlier.put(True, _QUESTION, test)
    return list(mismatches(changed.code, run))


def mismatches(code: ParsedChange, run: Observations) -> Iterator[Finding]:
    """Report each changed line on which the run saw a call of a mock that the real object would have refused."""
    reported = set()
    for test, refusals in run.by_test(Refused).items():
        for path, line, why in refusals:
            file = code.file(path)
            if file and any(map(code.is_changed, file.statements_on(line))) and (path, line) not in reported:
                reported.add((path, line))
                message = f"{why}; {function_of(test)} passes only because it mocks that"
                yield finding("proof/mock-mismatch", message, path, line)
