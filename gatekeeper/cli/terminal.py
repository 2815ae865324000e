"""What a command shows while it works, and how it prints its report."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TextIO

import click

from gatekeeper.core.text import one_line, sanitize
from gatekeeper.engine.ladder import LANES, Progress, no_progress
from gatekeeper.render import render, text
from gatekeeper.report import LADDER, Report, RungResult

_FIRST_LINE_SECONDS, _NEXT_LINE_SECONDS = 3, 30


@contextlib.contextmanager
def live_ladder(names: Sequence[str] = LADDER) -> Iterator[Progress]:
    """Progress on standard error, wiped at the end. Nothing where a pager may have the screen."""
    if not _is_terminal(sys.stderr):
        with waiting_lines() as progress:
            yield progress
        return
    if stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        yield no_progress
        return
    from rich.console import Console
    from rich.live import Live

    from gatekeeper.render.live import LiveLadder

    console = Console(stderr=True, color_system="standard" if _wants_colour(sys.stderr) else None)
    ladder = LiveLadder(names, LANES, unicode=console.encoding.startswith("utf"))
    with Live(ladder, console=console, transient=True, refresh_per_second=8, redirect_stdout=False):
        yield ladder.update


@contextlib.contextmanager
def waiting_lines() -> Iterator[Progress]:
    """Plain lines on standard error that name each slow rung. A quick run prints none."""
    running: dict[str, float] = {}  # since when
    due: dict[str, float] = {}
    ended = threading.Event()

    def update(name: str, result: RungResult | None) -> None:
        # A result is held back until those below it are in, so the start of a lane's next rung ends one too.
        for other in next((lane for lane in LANES if name in lane and result is None), (name,)):
            running.pop(other, None)
        if result is None:
            due[name] = time.monotonic() + _FIRST_LINE_SECONDS
            running[name] = time.monotonic()

    def announce() -> None:
        while not ended.wait(0.25):
            for name, since in running.copy().items():
                if (now := time.monotonic()) >= due[name]:
                    due[name] = now + _NEXT_LINE_SECONDS
                    click.echo(f"gatekeeper: waiting for {name} ({now - since:.0f} s)", err=True)

    (thread := threading.Thread(target=announce, daemon=True)).start()
    try:
        yield update
    finally:
        ended.set()
        thread.join()


def notify(news: str) -> None:
    """A line on standard error: at once on a terminal, and elsewhere only if the run then takes a while."""
    delay = 0 if _is_terminal(sys.stderr) else _FIRST_LINE_SECONDS
    timer = threading.Timer(delay, lambda: print(f"gatekeeper: {sanitize(one_line(news))}", file=sys.stderr))
    timer.daemon = True
    timer.start()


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
