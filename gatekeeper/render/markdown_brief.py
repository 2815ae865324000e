"""Writes the brief for a reviewer in Markdown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gatekeeper.core.text import count, one_line
from gatekeeper.render import brief
from gatekeeper.render.escape import code, folded, inline
from gatekeeper.render.presentation import not_examined
from gatekeeper.report import Report
from gatekeeper.report.parts import Evidence, Part, to_read

# These keep an ordinary change's comment on one screen.
_UNFOLDED_PARTS = 6
_MOST_NAMES = 6  # in one list of names
_MOST_NAMES_FOLDED = 60


@dataclass(frozen=True)
class MarkdownBrief:
    report: Report
    link: Callable[[str, int | None, int | None], str]  # of a path, a line and a last line
    most: int  # entries in each list

    def sections(self) -> list[str]:
        return [*self._what_to_read(), *self._effects()]

    def _what_to_read(self) -> list[str]:
        parts = self.report.changes
        if not (shares := brief.in_words(parts)):
            return []
        lacking = [part for part in to_read(parts) if part.path][: self.most]
        tested = [part for part in parts if part.evidence is Evidence.TESTED and part.path][: self.most]
        first, rest = lacking[:_UNFOLDED_PARTS], lacking[_UNFOLDED_PARTS:]
        return [
            "### What to read" if lacking else "### What was verified",
            f"{brief.bar(parts)} {shares}.",
            "\n".join(f"{number}. {self._entry(part)}" for number, part in enumerate(first, 1)),
            folded(f"{len(rest)} more to read", self._listed(rest)) if rest else "",
            folded(f"{count(len(tested), 'tested part')}", self._listed(tested)) if tested else "",
        ]

    def _listed(self, parts: list[Part]) -> str:
        return "\n".join(f"- {self._entry(part)}" for part in parts)

    def _entry(self, part: Part) -> str:
        is_gone = part.line is None and part.name is None
        place = code(part.path[:500]) if is_gone else self.link(part.path, part.line, part.end_line)
        name = f"{code(one_line(part.name))} in " if part.name else ""
        size = f" ({count(part.size, 'line')})" if part.size else ""
        return f"{brief.SQUARES[part.evidence]} {name}{place}{size}: {inline(one_line(part.why, 300))}"

    def _effects(self) -> list[str]:
        lines, is_cut = [], False
        for title, by_how in brief.effects_by_kind(self.report.effects):
            lines.append((inline(one_line(title)), by_how))
            is_cut |= any(len(names) > _MOST_NAMES for names in by_how.values())
        lines += [(title, {"": list(names)}) for title, names in not_examined(self.report)]

        def listed(most: int) -> str:
            return "\n".join(f"- **{title}:** {self._names(by_how, min(most, self.most))}" for title, by_how in lines)

        whole = folded("The longer lists", listed(_MOST_NAMES_FOLDED)) if is_cut else ""
        return ["### What changes outside the code", listed(_MOST_NAMES), whole] if lines else []

    def _names(self, by_how: dict[str, list[str]], most: int) -> str:
        lists = []
        for how, names in by_how.items():
            more = f" and {len(names) - most} more" if len(names) > most else ""
            lists.append(
                f"{inline(one_line(how))} {', '.join(code(one_line(name)) for name in names[:most])}{more}".strip()
            )
        return "; ".join(lists)
