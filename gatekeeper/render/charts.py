"""Draws the two charts of the audit's page as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape

from gatekeeper.core.text import count, day, sanitize
from gatekeeper.report.facts import FileCoverage

_WIDTH = 860
_MOST_LABELS = 5


def timeline(name: str, lanes: Mapping[str, Sequence[float]], now: float) -> str:
    """One row of marks for each lane, the last of them large and dated."""
    left, right, step = 80, _WIDTH - 130, 24
    first = min([now - 7 * 86400, *(time for times in lanes.values() for time in times)])

    def x(time: float) -> float:
        return round(left + (right - left) * (min(time, now) - first) / (now - first), 1)

    parts = []
    for number, (lane, times) in enumerate(lanes.items()):
        y = 14 + number * step
        parts += [_label(0, y + 4, lane), f'<line class="grid" x1="{left}" x2="{right}" y1="{y}" y2="{y}"/>']
        for at, time in reversed(list(enumerate(times))):
            shape = f'class="{lane} {"old" if at else "last"}" cx="{x(time)}" cy="{y}" r="{3.5 if at else 6}"'
            parts.append(f"<circle {shape}><title>{day(time)}</title></circle>")
        parts.append(_label(right + 22, y + 4, day(times[0]) if times else "none"))
    bottom = 14 + len(lanes) * step
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        time = first + share * (now - first)
        parts.append(_label(x(time), bottom, day(time), anchor))
    return _svg(bottom + 8, f"Changes to verifier {name}", parts)


def scatter(files: Sequence[FileCoverage]) -> str:
    left, right, top, bottom = 64, _WIDTH - 30, 40, 330
    step = math.ceil(max(4, *(file["commits"] for file in files)) / 4)
    largest = max(file["statements"] for file in files)

    def place(commits: float, share: float) -> tuple[float, float]:
        return round(left + (right - left) * commits / (4 * step), 1), round(bottom - (bottom - top) * share, 1)

    x, y = place(2 * step, 0.5)
    parts = [f'<rect class="risk" x="{x}" y="{y}" width="{right - x}" height="{bottom - y}"/>']
    for n in range(5):
        x, y = place(n * step, n / 4)
        parts += [f'<line class="grid" x1="{left}" x2="{right}" y1="{y}" y2="{y}"/>']
        parts += [_label(left - 22, y + 4, f"{n * 25}%", "end"), _label(x, bottom + 30, str(n * step), "middle")]
    parts.append(_label((left + right) / 2, bottom + 52, "commits in the year up to the last one", "middle"))
    parts.append(_label(0, 16, "statements that the tests execute"))

    def risk(file: FileCoverage) -> float:
        return float(file["commits"] * (1.05 - file["executed"] / file["statements"]))

    taken: list[tuple[float, float]] = []
    labels = []
    for rank, file in enumerate(sorted(files, key=risk, reverse=True)):
        share = file["executed"] / file["statements"]
        (x, y), radius = place(file["commits"], share), round(4 + 10 * math.sqrt(file["statements"] / largest), 1)
        title = escape(sanitize(f"{file['path']}: {count(file['commits'], 'commit')}, {share:.0%} executed"))
        kind = "thin" if share < 0.75 else "covered"
        parts.append(f'<circle class="{kind}" cx="{x}" cy="{y}" r="{radius}"><title>{title}</title></circle>')
        name = "/".join(file["path"].split("/")[-2:])[-30:]
        at = (min(max(x, left + 60), right - 60), y + radius + 14 if share > 0.5 else y - radius - 6)
        if rank < _MOST_LABELS and all(abs(at[0] - a) > 150 or abs(at[1] - b) > 15 for a, b in taken):
            taken.append(at)
            labels.append(_label(*at, name, "middle", "name"))
    return _svg(bottom + 60, "Each file's number of commits against its coverage", parts + labels)


def _label(x: float, y: float, text: str, anchor: str = "start", kind: str = "axis") -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(sanitize(text))}</text>'


def _svg(height: int, description: str, parts: Sequence[str]) -> str:
    opening = f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(sanitize(description))}">'
    return f"<figure>{opening}{''.join(parts)}</svg></figure>"
