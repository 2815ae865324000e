"""Shows the progress of the rungs on a terminal, redrawn in place."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence

from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from gatekeeper.core.text import one_line, sanitize
from gatekeeper.render.text import COLOURS
from gatekeeper.report import RungResult, Status


class LiveLadder:
    """A rich renderable. Pass its `update` as the ladder's `Progress`."""

    def __init__(self, names: Sequence[str], lanes: Sequence[Sequence[str]] = (), unicode: bool = True) -> None:
        # A rung is waiting (None), running (since when), or done.
        self._rungs: dict[str, float | RungResult | None] = dict.fromkeys(names)
        self._spinner = Spinner("dots" if unicode else "line", "running", style="cyan")
        self._again = False
        self._next = {name: after for lane in lanes for name, after in itertools.pairwise(lane)}

    def update(self, name: str, result: RungResult | None) -> None:
        rungs = self._rungs
        if isinstance(rungs.get(name), RungResult):
            self._again, rungs = True, dict.fromkeys(rungs)
        self._rungs = {**rungs, name: result or time.monotonic()}  # a new dict: another thread draws the old one

    def __rich__(self) -> Table:
        table = Table.grid(padding=(0, 1), expand=True)
        table.add_column(width=9, no_wrap=True)
        table.add_column(no_wrap=True)
        table.add_column(width=7, justify="right", no_wrap=True)
        table.add_column(ratio=1, no_wrap=True, overflow="crop")
        rungs = self._rungs
        for name, state in rungs.items():
            if state is None:
                table.add_row("waiting", name, style="dim")
            elif isinstance(state, RungResult):
                idle = state.status in (Status.SKIPPED, Status.NOT_RUN)
                status = Text(state.status, "" if idle else f"bold {COLOURS[state.status]}")
                summary = Text(" " + sanitize(one_line(state.summary)))
                table.add_row(status, name, "" if idle else f"{state.seconds:.1f}s", summary, style="dim" * idle)
            elif rungs.get(self._next.get(name, "")):  # its result waits for those of the rungs below it
                table.add_row("ended", name)
            else:
                table.add_row(self._spinner, name, f"{time.monotonic() - state:.1f}s")
        done = sum(isinstance(state, RungResult) for state in rungs.values())
        table.caption = f"{done} of {len(rungs)} done" + ", again under the change's own settings" * self._again
        table.caption_justify, table.caption_style = "left", "dim"
        return table
