"""Redraw docs/ladder.svg: .venv/bin/python scripts/ladder-picture.py

Everything is drawn on an opaque card, so the picture reads on any page. The card follows the reader's theme.
"""

from html import escape
from pathlib import Path

from gatekeeper.report import LADDER

# For each rung: what it stops, what it costs, and how that cost ranks from 1 to 5.
RUNGS = {
    "compile": ("syntax errors and merge conflicts", "a look at each changed file", 1),
    "lint": ("new findings of ruff", "running ruff", 1),
    "mypy": ("new type errors", "running your type checker", 2),
    "verifiers": ("changes that fail or weaken your own checks", "running those checks", 2),
    "tests": ("failing tests", "running your test suite", 3),
    "smoke": ("broken imports, dependencies and migrations", "a few imports or a build", 2),
    "integrity": ("weakened tests and CI, code written for the tests", "rerunning edited tests", 3),
    "proof": ("tests that cannot fail, code that only looks done", "rerunning new tests", 3),
    "judge": ("regressions that a model finds (optional)", "requests to a model", 4),
    "human": ("a held change, until it is approved", "a person's time", 5),
}
CAPTION = "A change starts at the bottom, and climbs until a rung fails."
WIDTH, HEADER, ROW = 860, 44, 36
LEFT_RAIL, RIGHT_RAIL, STOPS, DOTS, COSTS = 24, 136, 160, 560, 636

STYLE = """
text { font: 14px -apple-system, "Segoe UI", Helvetica, Arial, "DejaVu Sans", sans-serif; fill: #1f2328 }
.name { font-family: ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; font-weight: bold }
.heading { font-weight: bold; fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 }
.line { stroke: #d1d9e0 }
.ladder { stroke: #0969da; stroke-width: 3; stroke-linecap: round }
.full { fill: #bc4c00 }
.empty { fill: #d1d9e0 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .heading { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d }
  .line { stroke: #3d444d }
  .ladder { stroke: #4493f8 }
  .full { fill: #f0883e }
  .empty { fill: #3d444d }
}
"""


def row(name: str, top: int) -> list[str]:
    stops, costs, rank = RUNGS[name]
    baseline, bottom = top + 23, top + ROW
    dots = (
        f'<circle class="{"full" if dot < rank else "empty"}" cx="{DOTS + 4 + 13 * dot}" cy="{top + 18}" r="4"/>'
        for dot in range(5)
    )
    return [
        f'<line class="ladder" x1="{LEFT_RAIL}" x2="{RIGHT_RAIL}" y1="{bottom}" y2="{bottom}"/>',
        f'<line class="line" x1="{STOPS}" x2="{WIDTH - 20}" y1="{bottom}" y2="{bottom}"/>',
        f'<text class="name" x="{(LEFT_RAIL + RIGHT_RAIL) // 2}" y="{baseline}" text-anchor="middle">{name}</text>',
        f'<text x="{STOPS}" y="{baseline}">{escape(stops)}</text>',
        *dots,
        f'<text x="{COSTS}" y="{baseline}">{escape(costs)}</text>',
    ]


def picture() -> str:
    foot = HEADER + ROW * len(LADDER)
    height = foot + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        "<title>Gatekeeper's rungs, with what each one stops and costs</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="card" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8"/>',
        f'<text class="heading" x="{STOPS}" y="30">What it stops</text>',
        f'<text class="heading" x="{DOTS}" y="30">What it costs, roughly</text>',
        *(f'<line class="ladder" x1="{x}" x2="{x}" y1="24" y2="{foot + 24}"/>' for x in (LEFT_RAIL, RIGHT_RAIL)),
        f'<text class="heading" x="{STOPS}" y="{foot + 27}">{CAPTION}</text>',
    ]
    for index, name in enumerate(reversed(LADDER)):
        parts += row(name, HEADER + ROW * index)
    return "\n".join([*parts, "</svg>", ""])


if __name__ == "__main__":
    (Path(__file__).parent.parent / "docs/ladder.svg").write_text(picture(), encoding="utf-8")
