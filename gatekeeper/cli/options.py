"""Options that several commands take."""

from __future__ import annotations

from pathlib import Path

import click

from gatekeeper.report import Shard

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

base = click.option("--base", metavar="REF", help="The branch to be merged into. Default: the default branch.")
config = click.option("--config", type=FILE, help="Settings to use in place of the base's.")
require = click.option(
    "--require", multiple=True, metavar="NAME", help="Fail until the change meets this verifier. May be repeated."
)
disposable = click.option(
    "--disposable",
    metavar="ADDRESSES",
    multiple=True,
    callback=lambda _context, _parameter, given: ",".join(given) if given else None,
    help="Services whose data experiments may destroy: HOST:PORT or a socket's path, separated by commas. "
    "Default: GATEKEEPER_DISPOSABLE.",
)
python = click.option("--python", metavar="PATH", help="The project's interpreter.")
shard = click.option(
    "--shard",
    metavar="I/N",
    callback=lambda _context, _parameter, text: Shard.parse(text),
    help="Run the Ith of N parts of the test suite; `gatekeeper publish` merges the reports.",
)
