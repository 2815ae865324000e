"""Options that several commands take."""

from __future__ import annotations

import re
from pathlib import Path

import click

from gatekeeper.errors import UsageError
from gatekeeper.report import Shard

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
MOST_SHARDS = 256


def parse_shard(text: str | None) -> Shard | None:
    if not text:
        return None
    match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
        raise UsageError(f"shard {text!r} must be I/N, as in 2/4, with I from 1 to N and N at most {MOST_SHARDS}")
    return Shard(int(match[1]), int(match[2]))


base = click.option("--base", metavar="REF", help="The branch to be merged into. Default: the default branch.")
config = click.option("--config", type=FILE, help="Settings to use in place of the base's.")
python = click.option("--python", metavar="PATH", help="The project's interpreter.")
shard = click.option(
    "--shard",
    metavar="I/N",
    callback=lambda _context, _parameter, text: parse_shard(text),
    help="Run the Ith of N parts of the test suite; `gatekeeper publish` merges the reports.",
)
