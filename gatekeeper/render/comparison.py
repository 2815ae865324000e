"""Writes what `gatekeeper compare` found, as text or as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

import click

from gatekeeper.core.noise import tidy
from gatekeeper.core.text import count, one_line, sanitize
from gatekeeper.probes.results import Comparison, Outcome, Probe, Run
from gatekeeper.render.text import MOST_FINDINGS, quoted

_COLOURS = {"regressed": "red", "fixed": "green", "broken": "yellow", "flaky": "yellow"}


def as_json(comparison: Comparison) -> str:
    def side(run: Run) -> dict[str, str]:
        return {"status": run.status, "message": run.message, "traceback": run.traceback}

    probes = [{**vars(probe), "base": side(probe.base), "head": side(probe.head)} for probe in comparison.probes]
    return json.dumps({**vars(comparison), "probes": probes}, indent=2)


def coloured(comparison: Comparison) -> str:
    """The regressions come last, because a terminal shows the end."""
    lines = []
    for outcome in (Outcome.SAME, Outcome.FIXED, Outcome.BROKEN, Outcome.FLAKY, Outcome.REGRESSED):
        probes = [probe for probe in comparison.probes if probe.outcome is outcome]
        lines += [line for probe in probes[:MOST_FINDINGS] for line in _lines(probe)]
        if len(probes) > MOST_FINDINGS:
            lines.append(f"... and {len(probes) - MOST_FINDINGS} more {outcome}; --format json lists them all")
    if comparison.unprotected:
        lines.append(f"\nsandbox: on this machine a probe can still {'; '.join(comparison.unprotected)}")
    counts = Counter(probe.outcome for probe in comparison.probes)
    totals = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
    return "\n".join([*lines, f"\ncompared {count(counts.total(), 'probe')} with {comparison.base[:7]}: {totals}"])


def _lines(probe: Probe) -> Iterator[str]:
    word = click.style(probe.outcome.ljust(9), fg=_COLOURS.get(probe.outcome), bold=probe.outcome in _COLOURS)
    runs = "the first of " * (probe.outcome is Outcome.FLAKY) + f"{probe.runs} runs on each side"
    yield f"{word} {sanitize(one_line(probe.test, 500))}" + (f" ({runs})" if probe.runs > 1 else "")
    if probe.outcome is not Outcome.SAME:
        yield from quoted(probe.code)
        for name, run in (("base", probe.base), ("head", probe.head)):
            first, _, rest = tidy(run.summary).partition("\n")
            yield f"    {name}: {sanitize(one_line(first, 500))}"
            yield from quoted(rest)
