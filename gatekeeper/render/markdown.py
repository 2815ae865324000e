"""Writes the report in GitHub's Markdown, for the comment, the job summary and the audit's issue."""

from __future__ import annotations

from dataclasses import dataclass, field
from urllib.parse import quote

from gatekeeper import rules
from gatekeeper.core.text import clip, count, one_line
from gatekeeper.render.escape import block, cell, code, folded, inline
from gatekeeper.render.markdown_brief import MarkdownBrief
from gatekeeper.render.origin import Origin
from gatekeeper.render.presentation import Item, items, shared_errors, tidied
from gatekeeper.report import Finding, Report, RungResult, Severity, Status, Verdict
from gatekeeper.report.parts import to_read
from gatekeeper.rules.headlines import Group, grouped, not_checked

_MARKS = {"pass": "✅", "fail": "❌", "hold": "✋", "error": "💥", "skipped": "⚪", "not-run": "⚪"}
_MEANING = {
    Verdict.PASS: "This change may merge.",
    Verdict.FAIL: "This change is blocked until the problems below are fixed.",
    Verdict.ERROR: "The gate could not decide, so this change is blocked.",
    Verdict.HOLD: "This change may be right, but a person has to approve this commit.",
}
_AUDIT_MEANING = {
    Verdict.PASS: "No check has stopped working.",
    Verdict.FAIL: "Some checks have stopped working.",
    Verdict.ERROR: "The audit could not look at everything.",
    Verdict.HOLD: "Some checks need a person to look at them.",
}
# Entries in each list, and characters of each long output: the first of these that fits the limit is used.
_ROOM = ((1000, 8000), (100, 4000), (30, 1500), (30, 400), (10, 400), (3, 0), (0, 0))
_UNFOLDED_DIFFS = 6  # of one cause
_UNFOLDED_FINDINGS = 10  # of one cause, and of one diff
_APPROVAL = "human/approval-needed"
_SAID_IN_THE_LEAD = ("human/unverified", "human/sensitive-file", "human/too-large", "human/not-all-checked")
_IN_THE_BRIEF = ("proof/not-executed", "proof/survivor")


@dataclass(frozen=True)
class Page:
    """What the report itself does not know about where it is shown."""

    files: str = ""  # the URL that a commit and a path follow; without it, places are not links
    run: str = ""  # the URL of the run that has the whole report
    remarks: tuple[str, ...] = ()  # Markdown, shown under the verdict
    limit: int = 1_000_000  # bytes
    origin: Origin = field(default_factory=Origin.installed)


def render(report: Report, page: Page | None = None) -> str:
    report, page = tidied(report), page or Page()
    for most, length in _ROOM:
        text = _Writer(report, page, most, length).document()
        if len(text.encode()) <= page.limit:
            break
    return text


@dataclass(frozen=True)
class _Writer:
    report: Report
    page: Page
    most: int
    length: int

    def document(self) -> str:
        report = self.report
        name = "Gatekeeper audit" if self.is_audit else "Gatekeeper"
        project = f" for {code(report.project)}" if report.project else ""
        lifters = ", ".join(sorted({code(f"@{login}") for rung in report.rungs for login in rung.lifted_by}))
        groups = grouped(report.findings)
        failures, holds, warnings = ([group for group in groups if group.severity is level] for level in Severity)
        holds = [group for group in holds if group.rule != _APPROVAL] or holds
        approved = grouped(found for group in holds for found in group.findings if found.lifted_by)
        holds = grouped(found for group in holds for found in group.findings if not found.lifted_by)
        brief, has_gaps = MarkdownBrief(report, self.link, self.most).sections(), bool(to_read(report.changes))
        parts = [
            f"## {_MARKS[report.verdict]} {name}{project}: {report.verdict}",
            self.lead(holds),
            f"**Not checked:** {inline(unchecked)}." if (unchecked := not_checked(report)) else "",
            *(f"> {remark}" for remark in self.page.remarks),
            *(f"### {inline(group.title)}\n\n{self.group(group)}" for group in self.some(failures)),
            *(part for rung in report.rungs if rung.status is Status.ERROR for part in self.error(rung)),
            *(brief if has_gaps else ()),
            f"**Holds lifted by {lifters}.**" if lifters else "",
            "**A person will also have to decide:**" if holds and report.verdict.value in ("fail", "error") else "",
            *(
                f"### {inline(group.title)}\n\n{self.group(group)}"
                for group in self.some(holds)
                if not self.is_in_the_lead(group)
            ),
            *(() if has_gaps else brief),  # the holds are then all that there is to read
            *(
                folded(f"Approved at an earlier commit: {inline(each.title)}", self.group(each))
                for each in self.some(approved)
            ),
            *(
                self.warning(group, is_folded=bool(failures or holds or group.rule in _IN_THE_BRIEF))
                for group in self.some(warnings)
            ),
            *self.checks(),
            self.footer(),
        ]
        return "\n\n".join(filter(None, parts))

    def checks(self) -> list[str]:
        """The table of rungs and their notes. A reviewer seldom needs them, so they are folded."""
        parts = list(filter(None, [self.table(), *map(self.notes, self.report.rungs)]))
        if self.is_audit:
            return ["### Checks", *parts]
        tests = self.report.rung("tests")
        summary = f" (tests: {inline(one_line(tests.summary, 80))})" if tests and tests.status is Status.PASS else ""
        return [folded(f"The ladder{summary}", "\n\n".join(parts))]

    def is_in_the_lead(self, group: Group) -> bool:
        return group.rule in _SAID_IN_THE_LEAD and self.report.verdict is Verdict.HOLD

    def some(self, groups: list[Group]) -> list[Group]:
        return groups[: max(self.most, 3)]

    def lead(self, holds: list[Group]) -> str:
        """For a hold: the questions that the reviewer must answer, and what to do then."""
        verdict = self.report.verdict
        if verdict is Verdict.PASS and to_read(self.report.changes):
            return "Nothing blocks this change, but not all of it is verified."
        if self.is_audit or verdict is not Verdict.HOLD or not holds:
            return (_AUDIT_MEANING if self.is_audit else _MEANING)[verdict]
        questions = "\n".join(map(self.question, self.some(holds)))
        lead = f"**Decision needed:**\n\n{questions}\n\nAn approval covers the whole change, so read the rest too."
        if holds[0].rule == _APPROVAL:
            lead = f"**Decision needed: {holds[0].question}**"
        # The usual request for an approval adds nothing to that.
        needed = next((found for found in self.report.findings if found.rule == _APPROVAL), None)
        unusual = needed and holds[0].rule != _APPROVAL and "`" in needed.message + needed.fix
        return (
            f"{lead}\n\n{inline(one_line(f'Note: {needed.message}; {needed.fix}.', 1000))}"
            if needed and unusual
            else lead
        )

    def question(self, group: Group) -> str:
        first = group.findings[0]
        if group.rule in _SAID_IN_THE_LEAD:
            about = "; ".join(one_line(found.message, 300) for found in group.findings[: max(self.most, 1)])
            return f"- **{group.question}** {inline(about[:1].upper() + about[1:])}."
        place = f" in {self.link(first.path, first.line)}" if first.path else ""
        more = " and elsewhere" if place and {found.path for found in group.findings} != {first.path} else ""
        return f"- **{group.question}** {inline(group.title)}{place}{more}."

    @property
    def is_audit(self) -> bool:
        return self.report.rung("compile") is None

    def table(self) -> str:
        rows = [f"| {'check' if self.is_audit else 'rung'} | result | time | summary |", "|---|---|--:|---|"]
        for rung in self.report.rungs:
            result = f"{_MARKS[rung.status]}&nbsp;{'lifted' if rung.lifted_by else rung.status}"
            time = "" if rung.status in (Status.SKIPPED, Status.NOT_RUN) else f"{rung.seconds:.1f}&nbsp;s"
            rows.append(f"| {cell(rung.name)} | {result} | {time} | {cell(one_line(rung.summary, 300))} |")
        return "\n".join(rows)

    def warning(self, group: Group, is_folded: bool) -> str:
        title, body = f"Warning: {inline(group.title)}", self.group(group)
        return folded(title, body) if is_folded else f"**{title}**\n\n{body}"

    def group(self, group: Group) -> str:
        """The first findings with their diffs. The others, and all long output, are folded."""
        findings = group.findings[: self.most]
        one_fix = len({finding.fix for finding in findings}) == 1
        listed = items(findings)
        has_code = any(item.diff or _evidence(item.findings[0]) for item in listed)
        room = _UNFOLDED_DIFFS if has_code else _UNFOLDED_FINDINGS
        texts = [self.item(item, with_fix=not one_fix) for item in listed]
        more = sum(len(item.findings) for item in listed[room:])
        with_output = (f for f in findings if f.detail.strip() and not _evidence(f))
        outputs = (f"{self.place(f)}\n\n{block(clip(f.detail, self.length))}" for f in with_output)
        output = "\n\n".join(outputs) if self.length else ""
        rule = f"[{code(one_line(group.rule, 80))}]({self.page.origin.rule(group.rule[:80])})"
        fix = f"**Fix:** {inline(one_line(findings[0].fix, 1000))} · " if one_fix else ""
        parts = [
            *map(inline, shared_errors(group.findings)),
            *texts[:room],
            folded(f"{more} more", "\n\n".join(texts[room:])) if more else "",
            self.left_out(len(group.findings)),
            folded("Details", output) if output else "",
            f"<sub>{fix}{rule}</sub>" if group.severity is Severity.HOLD else fix + rule,
        ]
        return "\n\n".join(filter(None, parts))

    def item(self, item: Item, with_fix: bool) -> str:
        lines = [
            f"- {self.place(finding)}{inline(one_line(finding.message, 1000))}"
            + (f"<br>**Fix:** {inline(one_line(finding.fix, 1000))}" if with_fix else "")
            for finding in item.findings
        ]
        shown, rest = "\n".join(lines[:_UNFOLDED_FINDINGS]), lines[_UNFOLDED_FINDINGS:]
        parts = (
            shown,
            folded(f"{len(rest)} more with the same cause", "\n".join(rest)) if rest else "",
            *(self.other_places(finding) for finding in item.findings),
            block(clip(item.diff, max(self.length, 2500))) if item.diff and self.length else "",
            *(block(code, "python") for code in map(_evidence, item.findings) if code and self.length),
        )
        return "\n\n".join(filter(None, parts))

    def other_places(self, finding: Finding) -> str:
        places = ", ".join(self.link(place.path, place.line) for place in finding.others[: self.most])
        return folded(f"{count(len(finding.others), 'more place')} with this cause", places) if places else ""

    def place(self, finding: Finding) -> str:
        return f"{self.link(finding.path, finding.line)}: " if finding.path else ""

    def link(self, path: str, line: int | None = None, end_line: int | None = None) -> str:
        path = path[:500]
        label = code(f"{path}:{line}" if line else path)
        if not self.page.files or ".." in path.split("/"):
            return label
        # Without plain=1, GitHub shows a Markdown or CSV file rendered, with no lines to point at.
        lines = f"{'' if path.endswith('.py') else '?plain=1'}#L{line}" if line else ""
        lines += f"-L{end_line}" if line and end_line and end_line > line else ""
        return f"[{label}]({self.page.files}/{self.report.head}/{quote(path, errors='replace')}{lines})"

    def error(self, rung: RungResult) -> list[str]:
        return [
            f"### Error in {inline(rung.name)}",
            inline(one_line(rung.summary, 1000)),
            self.output("Output", rung.detail),
        ]

    def notes(self, rung: RungResult) -> str:
        notes = "\n".join(f"- {inline(one_line(note, 500))}" for note in rung.notes[: self.most])
        detail = "" if rung.status is Status.ERROR else self.output(f"{inline(rung.name)}: output", rung.detail)
        title = f"{inline(rung.name)}: {count(len(rung.notes), 'note')}"
        listed = folded(title, f"{notes}\n\n{self.left_out(len(rung.notes))}".strip()) if notes else ""
        return "\n\n".join(filter(None, (listed, detail)))

    def output(self, title: str, text: str) -> str:
        return folded(title, block(clip(text, self.length))) if text.strip() and self.length else ""

    def left_out(self, total: int) -> str:
        return f"*... and {total - self.most} more, in the JSON report.*" if total > self.most else ""

    def footer(self) -> str:
        head, base = code(self.report.head[:7]), code(self.report.base[:7])
        against = "" if self.is_audit or not self.report.base else f" against {base}"
        run = f" · [the run]({self.page.run})" if self.page.run else ""
        again = f"gatekeeper {'audit' if self.is_audit else 'check'}"
        gaps = inline(one_line("; ".join(self.report.unprotected), 500))
        sandbox = f"<br>This runner's sandbox lets an experiment {gaps}." if gaps else ""
        return f"<sub>Commit {head}{against}{run} · on your own machine: `{again}`{sandbox}</sub>"


def _evidence(finding: Finding) -> str:
    rule = rules.find(finding.rule)
    return clip(finding.detail) if rule and rule.detail_is_evidence else ""
