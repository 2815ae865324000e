"""The `gatekeeper check` command."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from gatekeeper.cli import options, terminal
from gatekeeper.core.text import decode
from gatekeeper.engine import gate
from gatekeeper.render import FORMATS
from gatekeeper.report import LADDER, Shard
from gatekeeper.rungs.context import Options


@click.command("check")
@options.base
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="How to print the report.")
@click.option("--keep-going", is_flag=True, help="Run every deterministic rung, even after one has failed.")
@click.option("--fail-fast", is_flag=True, help="Run the likeliest tests first, and stop at the first failure.")
@click.option("--affected", is_flag=True, help="Run only the tests that the edits since the last run can reach.")
@click.option("--up-to", type=click.Choice(LADDER), metavar="RUNG", help="The highest rung to run.")
@click.option("--no-cache", is_flag=True, help="Neither use nor keep anything between runs.")
@options.config
@options.python
@options.disposable
@click.option("--task", type=options.FILE, help="What the change was meant to do, for the judge.")
@click.option("--print-judge-request", is_flag=True, help="Print exactly what the judge would be sent, and stop.")
@options.require
@options.shard
def command(
    base: str | None,
    form: str,
    keep_going: bool,
    fail_fast: bool,
    affected: bool,
    up_to: str | None,
    no_cache: bool,
    config: Path | None,
    python: str | None,
    disposable: str | None,
    task: Path | None,
    print_judge_request: bool,
    require: tuple[str, ...],
    shard: Shard | None,
) -> None:
    """Judge the working tree against its merge base."""
    if keep_going and fail_fast:
        raise click.UsageError("--keep-going and --fail-fast contradict each other; pass one")
    chosen = Options(
        base=base,
        config=config,
        python=python,
        disposable=disposable,
        task=decode(task.read_bytes()) if task else None,
        up_to=up_to,
        keep_going=keep_going,
        fail_fast=fail_fast,
        use_cache=not no_cache,
        affected=affected,
        notify=terminal.notify,
        require=require,
        shard=shard,
    )
    if print_judge_request:
        from gatekeeper.cli.judge import print_requests

        print_requests(chosen)
        return
    with terminal.live_ladder() as progress:
        report = gate.check(chosen, progress)
    terminal.show(report, form)
    sys.exit(report.verdict.exit_code)
