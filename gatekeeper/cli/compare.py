"""The `gatekeeper compare` command."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from gatekeeper.cli import options, terminal
from gatekeeper.engine.comparison import compare
from gatekeeper.render import comparison
from gatekeeper.rungs.context import Options


@click.command("compare")
@click.argument("files", nargs=-1, required=True, type=options.FILE, metavar="FILE...")
@options.base
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="How to print the results.")
@click.option("--no-cache", is_flag=True, help="Neither use nor keep anything between runs.")
@options.config
@options.python
@options.disposable
def command(
    files: tuple[Path, ...],
    base: str | None,
    form: str,
    no_cache: bool,
    config: Path | None,
    python: str | None,
    disposable: str | None,
) -> None:
    """Run pytest tests on both the base and the working tree.

    The files may lie outside the repository. Exit codes: 1 if a test regressed, 3 if each is broken or flaky, else 0.
    """
    found = compare(
        Options(base=base, config=config, python=python, disposable=disposable, use_cache=not no_cache), files
    )
    terminal.echo(comparison.as_json(found) if form == "json" else comparison.coloured(found))
    sys.exit(found.exit_code)
