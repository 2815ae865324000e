"""Checks the model's claim that one of the change's tests pins a new behaviour."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gatekeeper.probes import runner
from gatekeeper.probes.results import Outcome
from gatekeeper.rungs.context import Context
from gatekeeper.testing.results import file_of


def confirmed(context: Context, claimed: Iterable[str]) -> set[str]:
    """Those that name a test in a file that the change edits, which fails on the base and passes on the head."""
    names = {claim: _function_name(claim) for claim in claimed if claim}
    edited = (path for path in context.layout.test_modules if names and path in context.change.touched)
    tests = [
        f"{module.file.path}::{qualified.replace('.', '::')}"
        for module in filter(None, map(context.code.outline.module, edited))
        for qualified in module.functions
        if _function_name(qualified) in names.values()
    ]
    files = {path: context.change.head.read(path) or b"" for path in map(file_of, tests)}
    results = runner.run(context.executor, files, repeat_if=lambda _: False, only=tests) if tests else []
    pinning = {_function_name(result.test) for result in results if result.outcome is Outcome.FIXED}
    return {claim for claim, name in names.items() if name in pinning}


def _function_name(test: str) -> str:
    return re.split(r"::|\.", test.partition("[")[0].strip().removesuffix("()"))[-1]
