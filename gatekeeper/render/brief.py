"""Words the brief for a reviewer: how much is verified, what to read first, and what changes for others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gatekeeper.report.parts import Effect, Evidence, Part, shares

WORDS = {
    Evidence.TESTED: "tested",
    Evidence.EXECUTED: "only executed",
    Evidence.NOT_EXAMINED: "not examined",
    Evidence.NOT_RUN: "not run",
}
SQUARES = {Evidence.TESTED: "🟩", Evidence.EXECUTED: "🟨", Evidence.NOT_EXAMINED: "⬜", Evidence.NOT_RUN: "🟥"}
_SQUARES_IN_THE_BAR = 10
_TITLES = {
    "route": "Routes",
    "command": "Commands and options",
    "required variable": "Required environment variables",
    "migration": "Migrations",
    "dependency": "Dependencies",
}


def bar(parts: Iterable[Part]) -> str:
    """One square for each tenth of the changed lines. A kind of evidence that occurs at all gets one."""
    lines = shares(parts)
    total = sum(lines.values())
    squares = {evidence: max(1, round(_SQUARES_IN_THE_BAR * number / total)) for evidence, number in lines.items()}
    if squares:
        squares[max(squares, key=squares.__getitem__)] += _SQUARES_IN_THE_BAR - sum(squares.values())
    return "".join(SQUARES[evidence] * number for evidence, number in squares.items())


def in_words(parts: Iterable[Part]) -> str:
    """Such as "12 changed lines: 9 tested, 3 not run". Empty if nothing needs evidence."""
    lines = shares(parts)
    total = sum(lines.values())
    listed = ", ".join(f"{number} {WORDS[evidence]}" for evidence, number in lines.items())
    return f"{total} changed line{'' if total == 1 else 's'}: {listed}" if total else ""


def effects_by_kind(effects: Iterable[Effect]) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """Yield each kind's title, with its names under "removed", "changed" and "added"."""
    found: dict[str, dict[str, list[str]]] = {}
    for effect in effects:
        found.setdefault(effect.kind, {}).setdefault(effect.how, []).append(effect.name)
    for kind, names in found.items():
        yield _TITLES.get(kind, kind[:1].upper() + kind[1:]), names
