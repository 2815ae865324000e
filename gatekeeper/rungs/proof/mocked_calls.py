"""Finds changed source that asks a mock for a method or an argument which the real object does not have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, zip_longest

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode
from gatekeeper.runtime.site.gatekeeper_runtime.events import Refused
from gatekeeper.testing.experiment import Experiment, Record
from gatekeeper.testing.results import function_of

_MOST_TESTS, _MOST_FOR_A_STATEMENT = 30, 2
_DOUBLES = re.compile(r"(?i)mock|patch|fake|stub|dummy")


def tests_to_watch(changed: ChangedCode) -> list[str]:
    """A few tests with mocks for each changed statement, apart from those that an earlier run found sound."""

    def has_doubles(test: str) -> bool:
        written = changed.collection.written(test)
        return bool(written and any(map(_DOUBLES.search, written.names)))

    reaching = {tuple(changed.reaching(file, [s])[:8]) for file, _, statements in changed.functions for s in statements}
    each = ([*filter(has_doubles, tests)][:_MOST_FOR_A_STATEMENT] for tests in sorted(reaching))
    tests = list(dict.fromkeys(filter(None, chain(*zip_longest(*each)))))[:_MOST_TESTS]
    return [test for test in tests if not changed.context.earlier_results.get("sound mocks", test)]


def findings(changed: ChangedCode, tests: list[str]) -> Iterator[Finding]:
    context, found = changed.context, dict[tuple[str, int], tuple[str, str]]()
    if not tests:
        return
    run = context.executor.run(Experiment(context.change.head, tests, record=Record(mocks=True)))
    for test, refusals in run.by_test(Refused).items():
        for path, line, why in refusals:
            file = context.code.file(path)
            if file and any(map(context.code.is_changed, file.statements_on(line))):
                found.setdefault((path, line), (function_of(test), why))
    for test in {*map(function_of, run.passed)} - {*map(function_of, run.by_test(Refused))}:
        context.earlier_results.put(True, "sound mocks", test)
    for (path, line), (test, why) in found.items():
        yield finding("proof/mock-mismatch", f"{why}; {test} passes only because it mocks that", path, line)
