"""Writes the audit as one HTML page that needs no script and no network."""

from __future__ import annotations

import re
from html import escape
from pathlib import Path

from gatekeeper.core.text import count, day, sanitize
from gatekeeper.render import charts
from gatekeeper.report import Finding, Report, RungResult, Severity, Verdict
from gatekeeper.report.facts import Facts

_HEADLINES = {
    Verdict.PASS: "No check has stopped working",
    Verdict.FAIL: "Some checks have decayed",
    Verdict.ERROR: "The audit could not look at everything",
    Verdict.HOLD: "Some checks need a person",
}


def render(report: Report) -> str:
    facts = Facts()
    for rung in report.rungs:
        facts.update(rung.facts)
    counts = [sum(found.severity is level for found in report.findings) for level in (Severity.FAIL, Severity.WARN)]
    where = f"{_text(report.project)} at " if report.project else ""
    when = f", on {day(facts['now'])}" if "now" in facts else ""
    body = [
        f"<header><p class=dim>Gatekeeper audit of {where}<code>{_text(report.head[:7])}</code>{when}</p>",
        f"<h1>{_badge(report.verdict)} {_HEADLINES[report.verdict]}</h1>",
        f"<p>{count(counts[0], 'finding')} to fix, {count(counts[1], 'warning')}.</p></header>",
        "<h2>Health of each check</h2>",
        *map(_check, report.rungs),
        "<h2>When each verifier's parts last changed</h2>",
    ]
    if timelines := facts.get("timelines"):
        body.append("<p class=dim>A mark is a commit. Trouble starts where sources or targets move on alone.</p>")
        for entry in timelines:
            body.append(f"<h3>{_badge(_standing(report, entry['name']))} {_text(entry['name'])}</h3>")
            body.append(charts.timeline(entry["name"], entry["changes"], facts["now"]))
    else:
        body.append("<p class=dim>The project has no verifiers.</p>")
    body.append("<h2>Change frequency against coverage</h2>")
    if files := facts.get("files"):
        body.append("<p class=dim>A circle is a file, sized by its statements. Look to the lower right first.</p>")
        rows = "".join(
            f"<tr><td><code>{_text(f['path'])}</code><td>{f['commits']}<td>{f['executed']} of {f['statements']}"
            for f in files
        )
        table = f"<table><tr><th>file<th>commits<th>statements executed{rows}</table>"
        body += [charts.scatter(files), f"<details><summary>The same as a table</summary>{table}</details>"]
    else:
        body.append("<p class=dim>No coverage was measured.</p>")
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    page = (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>Gatekeeper audit: {report.verdict}</title>\n<style>\n{style}</style>\n<main>\n"
        + "\n".join(body)
        + "\n</main></html>"
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()  # the same in whatever encoding it is printed


def _text(text: str) -> str:
    return escape(sanitize(text))


def _with_code(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", _text(text))


def _standing(report: Report, verifier: str) -> str:
    """The worst that any finding says of one verifier."""
    levels = {found.severity for found in report.findings if f"verifier '{verifier}'" in found.message}
    return next((level.value for level in Severity if level in levels), "pass")


def _badge(word: str) -> str:
    return f'<span class="badge {word}">{word}</span>'


def _check(rung: RungResult) -> str:
    state = "warn" if rung.status == "pass" and rung.findings else rung.status
    row = f"<div class=row>{_badge(state)}<b>{_text(rung.name)}</b><span>{_text(rung.summary)}</span></div>"
    detail = f"<pre>{_text(rung.detail)}</pre>" if rung.detail else ""
    findings = sorted(rung.findings, key=lambda found: list(Severity).index(found.severity))
    return f"<section class=check>{row}{detail}{''.join(map(_finding, findings))}</section>"


def _finding(found: Finding) -> str:
    place = " &middot; " + _text(found.path + (f":{found.line}" if found.line else "")) if found.path else ""
    detail = f"<pre>{_text(found.detail)}</pre>" if found.detail else ""
    if found.detail.count("\n") > 5:
        detail = f"<details><summary>Output</summary>{detail}</details>"
    return (
        f'<div class="finding {found.severity}"><p>{_text(found.message)}</p>{detail}'
        f"<p><b>Fix:</b> {_with_code(found.fix)}</p><p class=dim><code>{_text(found.rule)}{place}</code></p></div>"
    )
