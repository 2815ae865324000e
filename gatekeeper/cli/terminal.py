"""What a command shows while it works, and how it prints its report."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import TextIO

import click

from gatekeeper.engine.ladder import LANES, Progress, no_progress
from gatekeeper.render import render, text
from gatekeeper.report import LADDER, Report


@contextlib.contextmanager
def live_ladder(names: Sequence[str] = LADDER) -> Iterator[Progress]:
    """Progress on standard error, wiped at the end. Nothing off a terminal, or where a pager may have the screen."""
    if not _is_terminal(sys.stderr) or stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        yield no_progress
        return
    from rich.console import Console
    from rich.live import Live

    from gatekeeper.render.live import LiveLadder

    console = Console(stderr=True, color_system="standard" if _wants_colour(sys.stderr) else None)
    ladder = LiveLadder(names, LANES, unicode=console.encoding.startswith("utf"))
    with Live(ladder, console=console, transient=True, refresh_per_second=8, redirect_stdout=False):
        yield ladder.update


def show(report: Report, form: str = "text") -> None:
    if form == "text" and _wants_colour(sys.stdout):
        click.echo(text.coloured(report), color=True)
    else:
        click.echo(render(report, form))


def echo(coloured: str) -> None:
    click.echo(coloured, color=_wants_colour(sys.stdout))


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def _wants_colour(stream: TextIO) -> bool:
    return _is_terminal(stream) and not os.environ.get("NO_COLOR")
