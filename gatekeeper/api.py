"""The Python API, for calling Gatekeeper from an agent's loop. Import these names from `gatekeeper`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.core.schema import suggest
from gatekeeper.engine import comparison, gate, standalone
from gatekeeper.errors import GateError, UsageError
from gatekeeper.probes.results import Comparison
from gatekeeper.report import LADDER, Finding, Report, Severity, Status, Verdict
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Options

__all__ = ["Comparison", "GateError", "Result", "UsageError", "Verdict", "check", "compare", "verify"]
Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """The outcome of `check` or `verify`. It is truthy only for a pass."""

    verdict: Verdict
    reasons: tuple[str, ...]  # why it is not a pass, most serious first
    report: Report | None = None  # from `check`: every rung and finding, warnings included

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASS

    @property
    def feedback(self) -> str:
        """The reasons as one text, to give back to whoever made the result."""
        return "\n".join(self.reasons)

    def __bool__(self) -> bool:
        return self.passed


def verify(name: str, path: Place | None = None, *, directory: Place = ".", python: str | None = None) -> Result:
    """Ask one verifier about the result at `path`; without one, about all that it guards.

    The verdict is `pass`, `fail`, or `error` if the verifier crashed. A relative `path` starts at `directory`.
    Raises UsageError for an unknown name, a missing result or a broken verifier.toml.
    """
    with standalone.open_standalone(Options(Path(directory), python=python)) as context:
        verifier = context.verifiers.sides.named(name)
        answered = standalone.judge(context.verifiers.runner, verifier, None if path is None else Path(directory, path))
    reasons = []
    for what, answer in answered:
        if not answer.accepted:
            reason = answer.reason if answer.rejected else f"the verifier crashed: {answer.headline}"
            reasons.append(f"{what}: {reason}" if path is None else reason)
    return Result(standalone.verdict(answer for _, answer in answered), tuple(reasons))


def check(
    directory: Place = ".",
    *,
    base: str | None = None,
    up_to: str | None = None,
    fail_fast: bool = False,
    keep_going: bool = False,
    use_cache: bool = True,
    config: Place | None = None,
    python: str | None = None,
    task: str | None = None,
    affected: bool = False,
    require: str | Iterable[str] = (),
) -> Result:
    """Judge the working tree, as `gatekeeper check` does. `task` is the task's text, for the judge.

    `require` names one or more verifiers that the change must meet. With `affected`, only the tests that the
    edits since the last check can reach are run.

    Raises UsageError for bad arguments or settings, and GateError if the change itself cannot be read.
    """
    if up_to is not None and up_to not in LADDER:
        raise UsageError(f"up_to: no rung '{up_to}'; {suggest(up_to, LADDER)}")
    if keep_going and fail_fast:
        raise UsageError("keep_going and fail_fast contradict each other; pass one")
    options = Options(
        Path(directory),
        base,
        config=None if config is None else Path(config),
        python=python,
        task=task,
        up_to=up_to,
        keep_going=keep_going,
        fail_fast=fail_fast,
        require=(require,) if isinstance(require, str) else tuple(require),
        affected=affected,
        use_cache=use_cache,
    )
    report = gate.check(options)
    findings = service_hold.for_an_agent(report).findings
    reasons = [_worded(found) for found in findings if found.severity is Severity.FAIL]
    reasons += [f"{rung.name}: {rung.summary}" for rung in report.rungs if rung.status is Status.ERROR]
    reasons += [_worded(found) for found in findings if found.severity is Severity.HOLD]
    return Result(report.verdict, tuple(reasons), report)


def compare(
    files: Place | Iterable[Place],
    *,
    directory: Place = ".",
    base: str | None = None,
    config: Place | None = None,
    python: str | None = None,
) -> Comparison:
    """Run the pytest tests in `files` on the base and on the working tree, as `gatekeeper compare` does.

    A relative path starts at `directory`. Raises UsageError for a file that cannot be read or is not Python.
    """
    paths = [Path(directory, file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    options = Options(Path(directory), base, config=None if config is None else Path(config), python=python)
    return comparison.compare(options, paths)


def _worded(found: Finding) -> str:
    place = "".join(f"{part}:" for part in (found.path, found.line) if part)
    return "\n".join(
        filter(None, [f"{place} {found.message} [{found.rule}]".strip(), found.detail, f"fix: {found.fix}"])
    )
