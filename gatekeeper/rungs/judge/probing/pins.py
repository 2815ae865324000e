"""Checks the model's claim that one of the change's tests pins a new behaviour."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gatekeeper.probes import runner
from gatekeeper.probes.results import Outcome
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.results import file_of


def confirmed(code: ParsedChange, executor: Executor, claimed: Iterable[str]) -> set[str]:
    """Return the `claimed` test names that do pin a new behaviour: they fail on the base and pass on the head.

    Only a test in a file that the change edits counts.
    """
    names = {claim: _function_name(claim) for claim in claimed if claim}
    tests = _edited_tests_named(code, set(names.values())) if names else []
    files = {path: code.change.head.read(path) or b"" for path in map(file_of, tests)}
    results = runner.run(executor, files, repeat_if=lambda _: False, only=tests)
    pinning = {_function_name(result.test) for result in results if result.outcome is Outcome.FIXED}
    return {claim for claim, name in names.items() if name in pinning}


def _edited_tests_named(code: ParsedChange, names: set[str]) -> list[str]:
    """pytest's ids of the functions with these names in the test files that the change touches."""
    paths = (path for path in code.layout.test_modules if path in code.change.touched)
    return [
        f"{module.file.path}::{qualified.replace('.', '::')}"
        for module in filter(None, map(code.outline.module, paths))
        for qualified in module.functions
        if _function_name(qualified) in names
    ]


def _function_name(test: str) -> str:
    """Return "test_a" for any way to write it: "test_a()", "Class.test_a" or "tests/test_it.py::test_a[1]"."""
    return re.split(r"::|\.", test.partition("[")[0].strip().removesuffix("()"))[-1]
