"""Makes the short before-and-after diffs that a reviewer sees beside a finding."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from gatekeeper.core.text import count
from gatekeeper.repo.change import Change, Hunk

_MOST_LINES = 18  # in one excerpt, apart from the last edit that is begun
_MOST_ON_A_SIDE = 8  # removed lines of one edit, and added lines
_WIDTH = 200
_VISIBLE = 90  # characters that a comment shows without scrolling
_LONGEST_COMPARED = 2000  # lines; difflib is slow on more
_LEFT_OUT = re.compile(r"(?m)^[+-]\.\.\. \d+ more line|^@@ and \d+ more edit|^@@ .* is a binary file$|^[+-].*\S\.\.\.$")


def of_file(change: Change, path: str, line: int | None = None) -> str:
    """The edits to a file. With `line`, only the edit nearest to it."""
    if path not in change.touched:
        return ""
    path = change.renames.get(path, path)
    texts = change.base.text(change.old_path(path)), change.head.text(path)
    if any("\0" in text for text in texts):
        return f"@@ {path} is a binary file"
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in texts)
    hunks = change.hunks(path) if path in change.head else (Hunk(range(1, len(old) + 1), range(1, 1)),)
    if line and hunks:
        hunk = min(hunks, key=lambda hunk: _distance(line, hunk.new))
        hunks = (hunk._replace(new=_around(line, hunk.new)),)
    return _excerpt(path, old, new, hunks)


def of_texts(title: str, before: str, after: str, old_line: int | None = None) -> str:
    """The edits from `before` to `after`. Those nearest to `old_line` of `before`, counted from 1, come first."""
    old, new = (textwrap.dedent(text).splitlines()[:_LONGEST_COMPARED] for text in (before, after))
    edits = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    hunks = [Hunk(range(a + 1, b + 1), range(c + 1, d + 1)) for kind, a, b, c, d in edits if kind != "equal"]
    if old_line:
        hunks.sort(key=lambda hunk: _distance(old_line, hunk.old))
        hunks[:1] = [hunk._replace(old=_around(old_line, hunk.old)) for hunk in hunks[:1]]
    return _excerpt(title, old, new, hunks)


def edits_in(excerpt: str) -> Iterator[tuple[str, str]]:
    """Each edit of an excerpt: its changed lines, which tell it from other edits, and its whole text."""
    for text in filter(None, re.split(r"\n(?=@@ )", excerpt)):
        yield "\n".join(line for line in text.split("\n") if line.startswith(("+", "-"))) or text, text


def is_shortened(excerpt: str) -> bool:
    """Whether the excerpt leaves out some lines or edits, or the end of a long line."""
    return _LEFT_OUT.search(excerpt) is not None


def _distance(line: int, span: range) -> int:
    return max(span.start - line, line - span.stop + 1, 0)


def _around(line: int, span: range) -> range:
    """Of a long span, the part that shows `line`."""
    far = line in span and line >= span.start + _MOST_ON_A_SIDE
    return range(line - _MOST_ON_A_SIDE // 2, span.stop) if far else span


def _excerpt(title: str, old: Sequence[str], new: Sequence[str], hunks: Iterable[Hunk]) -> str:
    """An edit that is made in several places is shown once."""
    first: dict[tuple[tuple[str, ...], ...], Hunk] = {}
    times: Counter[tuple[tuple[str, ...], ...]] = Counter()
    for hunk in hunks:
        sides = tuple(tuple(lines[s.start - 1 : s.stop - 1]) for lines, s in ((old, hunk.old), (new, hunk.new)))
        if any(line.strip() for side in sides for line in side):
            first.setdefault(sides, hunk)
            times[sides] += 1
    chosen, room = [], _MOST_LINES
    for sides, hunk in first.items():
        if room > 0:
            chosen.append((hunk.old.start, hunk, sides))
            room -= 2 + sum(min(len(side), _MOST_ON_A_SIDE) for side in sides)
    rows: list[str] = []
    end = None
    for _, hunk, sides in sorted(chosen, key=lambda each: each[0]):
        if end is not None and 0 <= hunk.old.start - end <= 4 and times[sides] == 1:
            above = old[end - 1 : hunk.old.start - 1]
        else:
            rows.append(f"@@ {title}" + (f" (in {times[sides]} places)" if times[sides] > 1 else ""))
            above = _context(old, hunk.old.start - 1) if new else []
        rows += [*(f" {line[:_VISIBLE]}{'...' * (len(line) > _VISIBLE)}" for line in above), *_changed_rows(*sides)]
        end = hunk.old.stop if times[sides] == 1 else None
    if len(first) > len(chosen):
        rows.append(f"@@ and {count(len(first) - len(chosen), 'more edit')} in {title}")
    return "\n".join(rows)


def _context(lines: Sequence[str], at: int) -> list[str]:
    """A line close above that is indented less, such as a CSS selector, or else the line just above."""
    above = [line for line in lines[max(0, at - 4) : at] if line.strip()]
    depth = _indent(lines[at]) if at < len(lines) else 0
    return [line for line in above if _indent(line) < depth][-1:] or above[-1:]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _changed_rows(removed: Sequence[str], added: Sequence[str]) -> Iterator[str]:
    for sign, lines, others in (("-", removed, added), ("+", added, removed)):
        for number, line in enumerate(lines[:_MOST_ON_A_SIDE]):
            yield sign + _cut(line, others[number] if number < len(others) else "")
        if len(lines) > _MOST_ON_A_SIDE:
            yield f"{sign}... {count(len(lines) - _MOST_ON_A_SIDE, 'more line')}"


def _cut(line: str, other: str = "") -> str:
    """Of a long line, its start and the part where it begins to differ from `other`."""
    line = line.rstrip()
    same = next((at for at, (a, b) in enumerate(zip(line, other, strict=False)) if a != b), min(len(line), len(other)))
    if same > _VISIBLE:
        line = f"{line[:35]} ... {line[same - 35 :]}"
    return line if len(line) <= _WIDTH else f"{line[:_WIDTH]}..."
