"""The `gatekeeper audit` command."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from gatekeeper import audit
from gatekeeper.cli import options, terminal
from gatekeeper.engine import standalone
from gatekeeper.render import FORMATS
from gatekeeper.rungs.context import Options


@click.command("audit")
@click.option(
    "--format", "form", type=click.Choice((*FORMATS, "html")), default="text", help="How to print the report."
)
@click.option("--no-cache", is_flag=True, help="Neither use nor keep anything between runs.")
@options.config
@options.python
@options.disposable
def command(form: str, no_cache: bool, config: Path | None, python: str | None, disposable: str | None) -> None:
    """Look through the repository and its history for checks that have decayed."""
    chosen = Options(config=config, python=python, disposable=disposable, use_cache=not no_cache)
    with standalone.open_standalone(chosen) as context, terminal.live_ladder(audit.NAMES) as progress:
        report = audit.run(context, progress)
    terminal.show(report, form)
    sys.exit(report.verdict.exit_code)
