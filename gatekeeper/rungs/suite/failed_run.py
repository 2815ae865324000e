"""Explains a run in which pytest failed although no test did, by comparing it with one on the base."""

from __future__ import annotations

import re

from gatekeeper.core.text import clip, one_line
from gatekeeper.errors import GateError
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.testing.experiment import TRACEBACKS, Database, Experiment, Record
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import NO_TESTS
from gatekeeper.testing.sandbox_needs import mentions_refusal
from gatekeeper.trial.access import Access

_CAUSE = re.compile(r"^(?:E +|ERROR:? |FAIL:? |INTERNALERROR> |.*?: error: )(.+)", re.MULTILINE)
_END_OF_OUTPUT = 200  # characters, shown where no line names a cause
_EXIT_CODES_OF_A_WORKING_PYTEST = (0, 1, NO_TESTS)


def on_base(base: Tree, ran: Observations) -> Experiment:
    """Return the base's experiment to compare with. If no test ran on the head, it only collects the base's tests."""
    if not ran.results:
        return Experiment(base, (), Access.ONLINE, Record(all_tests=True))
    return Experiment(base, None, Access.ONLINE, TRACEBACKS, repeatable=False, database=Database.FRESH)


def explain(ran: Observations, before: Observations) -> Finding:
    """Return the finding for the head's failed run, given the base's. Raise if pytest cannot start on either side."""
    causes = _CAUSE.findall(ran.output)
    cause = one_line(causes[-1] if causes else ran.output[-_END_OF_OUTPUT:]) or "no output"
    # If only our sandbox made the base fail, that is no excuse for the head's failure.
    sandbox_stopped_the_base = before.needs_service or (
        mentions_refusal(before.output) and not mentions_refusal(ran.output)
    )
    if not ran.results:
        if (before.finished and before.code in _EXIT_CODES_OF_A_WORKING_PYTEST) or sandbox_stopped_the_base:
            message = f"pytest stopped before any test ran, with exit code {ran.code}: {cause}"
            return finding("tests/not-collected", message, detail=ran.output)
        raise GateError(f"pytest cannot start, on the base either: {cause}; check its environment", clip(ran.output))
    message = f"every test passed, but pytest exited with code {ran.code}: {cause}"
    if before.code == ran.code and not before.failures and not sandbox_stopped_the_base:
        return finding("tests/red-base", f"{message}; it does so on the base too", detail=ran.output)
    return finding("tests/exit-code", message, detail=ran.output)
