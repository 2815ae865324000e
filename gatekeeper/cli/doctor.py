"""The `gatekeeper doctor` command."""

from __future__ import annotations

import sys
from itertools import chain
from pathlib import Path

import click

from gatekeeper.agent.diagnosis import hooks_found
from gatekeeper.audit import doctor, services
from gatekeeper.audit.evidence import Evidence
from gatekeeper.cli import options, terminal
from gatekeeper.core.text import one_line, sanitize
from gatekeeper.engine import standalone
from gatekeeper.render.text import quoted
from gatekeeper.rungs.context import Options

_WORDS = {True: ("ok", "green"), False: ("FAILED", "red"), None: ("off", None)}


@click.command("doctor")
@options.config
@options.python
@options.disposable
def command(config: Path | None, python: str | None, disposable: str | None) -> None:
    """Show that each rung can say no in this project.

    Plants a lint error, a type error, a failing test, a mistake for each smoke check and a bug in a copy of the
    project. Exits with 1 if a rung misses its own.
    """
    broken = []
    with (
        standalone.open_standalone(Options(config=config, python=python, disposable=disposable)) as context,
        terminal.waiting_lines() as progress,
    ):
        for label, text in chain(doctor.setup_found(context), hooks_found(context.change.git, context.change.project)):
            click.echo(f"{label:13} {sanitize(one_line(text, 500))}")
        click.echo()
        shared = Evidence(context.code)
        for result in doctor.diagnose(context, shared, progress):
            word, colour = _WORDS[result.works]
            evidence = sanitize(one_line(result.evidence, 400))
            click.echo(f"{result.rung:5}  {click.style(f'{word:6}', fg=colour, bold=True)}  {evidence}")
            if result.works is False:
                broken.append(result.rung)
                click.echo("\n".join([*quoted(result.detail), f"        fix: {sanitize(result.fix)}"]))
        if context.config.tests.enabled:
            click.echo()
            for label, text in services.used_by_tests(context, shared):
                click.echo(f"{label:13} {sanitize(one_line(text, 500))}")
    if broken:
        click.echo(f"\nNot ready: {', '.join(broken)} cannot say no here.")
        sys.exit(1)
    click.echo("\nEvery rung that is on can say no here. Next, `gatekeeper replay` tries the gate on your last merges.")
