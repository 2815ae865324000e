"""The `gatekeeper publish` command, which merges saved reports and publishes the verdict."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from gatekeeper.cli import options, terminal
from gatekeeper.engine import gate
from gatekeeper.engine.policy import open_ruled
from gatekeeper.github.inputs import OPTIONS
from gatekeeper.render import FORMATS
from gatekeeper.rungs.context import Options


@click.command("publish")
@click.argument("reports", nargs=-1, required=True, metavar="REPORT...", type=click.Path(path_type=Path))
@click.option("--working-directory", help=OPTIONS["working-directory"])
@click.option("--fail-on-hold", help=OPTIONS["fail-on-hold"])
@options.base
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="How to print the report.")
def command(
    reports: tuple[Path, ...], working_directory: str | None, fail_on_hold: str | None, base: str | None, form: str
) -> None:
    """Merge saved reports and publish the verdict.

    A REPORT is a JSON file, or a folder of them. None of the change's code runs. In GitHub Actions this asks the
    judge and the person, then writes the comment and the status. Anywhere else it asks the judge and prints the
    merged report; --base and --format are for that case.
    """
    from gatekeeper.github import action, saved_reports

    if "GITHUB_EVENT_NAME" in os.environ:
        listed = "\n".join(map(os.path.abspath, reports))
        sys.exit(action.run({"reports": listed, "working-directory": working_directory, "fail-on-hold": fail_on_hold}))
    with open_ruled(Options(Path(working_directory or "."), base, use_cache=False)) as context:
        report = gate.conclude(saved_reports.merged(reports, context.change.head_sha, context), context)
    terminal.show(report, form)
    sys.exit(report.verdict.exit_code)
