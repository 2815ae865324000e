"""gatekeeper publish"""

from __future__ import annotations

import os
import sys

import click

from gatekeeper.github.inputs import OPTIONS


@click.command("publish")
@click.argument("reports", nargs=-1, required=True, metavar="REPORT...")
@click.option("--working-directory", help=OPTIONS["working-directory"])
@click.option("--fail-on-hold", help=OPTIONS["fail-on-hold"])
def command(reports: tuple[str, ...], working_directory: str | None, fail_on_hold: str | None) -> None:
    """Merge saved reports and put the verdict on GitHub.

    For a GitHub Actions job that runs none of the change's code: it asks the judge and the person, then writes
    the comment and the status. A REPORT is a JSON file, or a folder of them.
    """
    from gatekeeper.github import action

    listed = "\n".join(map(os.path.abspath, reports))
    sys.exit(action.run({"reports": listed, "working-directory": working_directory, "fail-on-hold": fail_on_hold}))
