"""Writes the report as lines of text, for a person at a terminal and for an agent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import click

from gatekeeper.core.text import count, name_some, one_line, sanitize
from gatekeeper.render import brief
from gatekeeper.render.presentation import items, not_examined, shared_errors, tidied
from gatekeeper.report import Finding, Report, RungResult, Severity, Status, Verdict
from gatekeeper.report.parts import to_read
from gatekeeper.rules.headlines import grouped, not_checked

COLOURS = {"pass": "green", "fail": "red", "error": "magenta", "hold": "yellow", "warn": "cyan"}
MOST_FINDINGS = 20  # of one rule
MOST_DETAILS = 5  # of one rule
MOST_NOTES = 12
MOST_PARTS = 8
MOST_DETAIL_LINES = 50  # enough for a probe with its results
# A traceback would add nothing to their diff.
_SHOWN_BY_DIFF = ("integrity/old-test-fails", "integrity/failing-test-edited", "integrity/snapshot-changed")
_INDENT = " " * 8


def render(report: Report) -> str:
    return click.unstyle(coloured(report))


def coloured(report: Report) -> str:
    """The ladder, then each rung's findings, then the verdict. It is last because a terminal shows the end."""
    report = tidied(report)
    width = max((len(rung.name) for rung in report.rungs), default=0)
    blocks = [[_row(rung, width) for rung in report.rungs], *map(_section, report.rungs)]
    blocks += [_evidence(report), _effects(report), _unexamined(report), _closing(report)]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def reasons(findings: Iterable[Finding], most: int = MOST_FINDINGS, details: int = MOST_DETAILS) -> Iterator[str]:
    """Findings grouped by cause: `most` of each rule, and `details` of those with their diff and their output."""
    for group in grouped(findings):
        rule, rest = group.rule, group.findings[most:]
        if group.severity is Severity.HOLD:
            yield f"  {_bold(_line(group.title + '.'))} {group.question}"
        yield from (f"  {_line(sentence)}" for sentence in shared_errors(group.findings))
        listed = items(group.findings[:most])
        for index, item in enumerate(listed):
            yield from map(_heading, item.findings)
            last = item.findings[-1]
            if index < details:
                yield from quoted(item.diff)
                yield from quoted("" if item.diff and rule in _SHOWN_BY_DIFF else last.detail)
            if last.fix and (item is listed[-1] or listed[index + 1].findings[-1].fix != last.fix):
                yield f"{_INDENT}{_bold('fix:')} {_line(last.fix)}"
        if rest:
            places = Counter(finding.path for finding in rest if finding.path)
            where = f" in {_line(name_some([f'{path} ({n})' for path, n in places.most_common()]))}" if places else ""
            yield f"{_INDENT}... and {len(rest)} more of {_line(rule)}{where}; --format json lists them all"


def quoted(detail: str) -> list[str]:
    """Long output behind a bar, so that none of its lines can be mistaken for ours."""
    lines = sanitize(detail.strip("\r\n").rstrip()).splitlines()
    if (extra := len(lines) - MOST_DETAIL_LINES) > 1:
        start = MOST_DETAIL_LINES // 3
        lines[start : start + extra] = [f"[... {extra} lines left out ...]"]
    return [f"{_INDENT}{click.style('|', dim=True)} {line[:500]}".rstrip() for line in lines]


def _row(rung: RungResult, width: int) -> str:
    idle = rung.status in (Status.SKIPPED, Status.NOT_RUN)
    seconds = "" if idle else f"{rung.seconds:.1f}s"
    rest = f"{_line(rung.name):{width}} {seconds:>7}  {_line(rung.summary)}".rstrip()
    return f"{_word(rung.status, 8)} {click.style(rest, dim=True) if idle else rest}"


def _section(rung: RungResult) -> list[str]:
    lines = [*reasons(rung.findings), *quoted(rung.detail)]
    lines += [f"  {click.style('note', dim=True)}  {_line(note)}" for note in rung.notes[:MOST_NOTES]]
    if len(rung.notes) > MOST_NOTES:
        lines.append(f"{_INDENT}... and {len(rung.notes) - MOST_NOTES} more; --format json lists them all")
    return [_bold(f"{_line(rung.name)}:"), *lines] if lines else []


def _evidence(report: Report) -> list[str]:
    shares, lacking = brief.in_words(report.changes), [part for part in to_read(report.changes) if part.path]
    lines = []
    for part in lacking[:MOST_PARTS]:
        place = _bold(_line(part.path + (f":{part.line}" if part.line else "")))
        name = f" {_line(part.name)}" if part.name else ""
        lines.append(f"  {part.evidence:12}  {place}{name}: {_line(part.why)}")
    if len(lacking) > MOST_PARTS:
        lines.append(f"{_INDENT}... and {len(lacking) - MOST_PARTS} more; --format json lists them all")
    return [f"{_bold('evidence:')} {shares}", *lines] if shares else []


def _effects(report: Report) -> list[str]:
    lines = [
        f"  {_line(title)}: " + _line("; ".join(f"{how} {name_some(names)}" for how, names in by_how.items()))
        for title, by_how in brief.effects_by_kind(report.effects)
    ]
    return [_bold("outside the code:"), *lines] if lines else []


def _unexamined(report: Report) -> list[str]:
    lines = [f"  {title}: {_line(name_some(list(entries), MOST_NOTES))}" for title, entries in not_examined(report)]
    return [_bold("not examined:"), *lines] if lines else []


def _heading(finding: Finding) -> str:
    place = (finding.path or "") + (f":{finding.line}" if finding.path and finding.line else "")
    parts = (
        place and _bold(_line(place + ":")),
        _line(finding.message),
        click.style(f"[{_line(finding.rule)}]", dim=True),
    )
    return f"  {_word(finding.severity, 5)} {' '.join(filter(None, parts))}"


def _closing(report: Report) -> list[str]:
    found = {level: [f for f in report.findings if f.severity is level] for level in Severity}
    parts = []
    if found[Severity.FAIL]:
        parts.append(f"{count(len(found[Severity.FAIL]), 'finding')} to fix")
    if undecided := [rung.name for rung in report.rungs if rung.status is Status.ERROR]:
        parts.append(f"could not decide {name_some(undecided)}")
    if found[Severity.HOLD]:
        parts.append(f"{count(len(found[Severity.HOLD]), 'finding')} for a person to decide")
    if warned := Counter(finding.rule for finding in found[Severity.WARN]):
        parts.append(f"{count(warned.total(), 'warning')} ({', '.join(f'{n} {r}' for r, n in warned.most_common())})")
    if unchecked := not_checked(report):
        parts.append(f"not checked: {unchecked}")
    if left_out := sum(rung.facts.get("left_out", 0) for rung in report.rungs):
        parts.append(f"partial: --affected left out {count(left_out, 'test')}")
    if report.shard:
        parts.append(f"shard {report.shard.index}/{report.shard.total} only")
    if report.cached:
        parts.append("from the cache")
    lines = [f"{_bold('verdict:')} {_word(report.verdict)}{' - ' if parts else ''}{_line('; '.join(parts))}"]
    if report.unprotected:
        lines.insert(0, f"sandbox: on this machine an experiment can still {_line('; '.join(report.unprotected))}")
    if report.base_name:
        base = f"{_line(report.base_name)} ({_line(report.base[:7])})"
        lines.insert(0, f"nothing differs from {base}" if report.unchanged else f"compared with {base}")
    if report.verdict is not Verdict.PASS and (blocking := found[Severity.FAIL] or found[Severity.HOLD]):
        lines.insert(0, click.style(f"more on a rule: gatekeeper explain {_line(blocking[0].rule)}", dim=True))
    return lines


def _word(word: str, width: int = 0) -> str:
    return click.style(word.ljust(width), fg=COLOURS.get(word), bold=word in COLOURS, dim=word not in COLOURS)


def _bold(text: str) -> str:
    return click.style(text, bold=True)


def _line(text: str) -> str:
    return sanitize(one_line(text, 1000))
