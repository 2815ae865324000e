"""The `gatekeeper times` command."""

from __future__ import annotations

import click

from gatekeeper.cli import options
from gatekeeper.core.text import clip, count
from gatekeeper.engine.standalone import open_standalone
from gatekeeper.errors import GateError
from gatekeeper.rungs.context import Options
from gatekeeper.testing import times
from gatekeeper.testing.experiment import (
    Experiment,
)
from gatekeeper.trial.access import Access


@click.command("times")
@options.python
def command(python: str | None) -> None:
    """Run the suite and write each test's time to the file that balances shards."""
    with open_standalone(Options(python=python)) as context:
        run = context.executor.run(Experiment(context.change.head, None, Access.FULL))
        if not run.finished or not run.results:
            raise GateError("the suite did not run to its end, so there are no times to write", clip(run.output))
        path = context.config.tests.times
        (context.change.root / path).write_text(times.render(run), encoding="utf-8")
    click.echo(f"wrote the times of {count(len(run.results), 'test')} to {path}; commit it")
