"""Groups findings by their cause, under their rule's headline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gatekeeper.report import Finding, Report, Severity
from gatekeeper.rules import Rule, find


@dataclass(frozen=True)
class Group:
    """The findings of one rule at one severity."""

    rule: str
    severity: Severity
    findings: tuple[Finding, ...]

    @property
    def headline(self) -> str:
        rung, _, name = self.rule.partition("/")
        entry = find(self.rule)
        return entry.headline if entry and entry.headline else f"{rung.capitalize()}: {name.replace('-', ' ')}"

    @property
    def question(self) -> str:
        entry = find(self.rule)
        return entry.question if entry else Rule.question

    @property
    def title(self) -> str:
        return self.headline + (f" ({len(self.findings)})" if len(self.findings) > 1 else "")


def grouped(findings: Iterable[Finding]) -> list[Group]:
    """Failures first, then holds, then warnings."""
    found: dict[tuple[str, Severity], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: list(Severity).index(finding.severity)):
        found.setdefault((finding.rule, finding.severity), []).append(finding)
    return [Group(rule, severity, tuple(members)) for (rule, severity), members in found.items()]


def summary(findings: Iterable[Finding]) -> str:
    """One line that names the causes that block, or the warnings if none does."""
    groups = grouped(findings)
    blocking = [group for group in groups if group.severity is not Severity.WARN]
    titles = "; ".join(_in_sentence(group.title) for group in blocking or groups)
    return titles if blocking or not groups else f"warning: {titles}"


def not_checked(report: Report) -> str:
    """For the verdict's line: what has no answer, although that does not block. Empty if there is nothing."""
    let_through = (
        finding
        for rung in report.rungs
        for finding in rung.findings
        if finding.severity is Severity.WARN or rung.lifted_by
    )
    rules = (find(finding.rule) for finding in let_through)
    return ", ".join(dict.fromkeys(rule.not_checked for rule in rules if rule and rule.undecided))


def _in_sentence(title: str) -> str:
    return title if title.startswith(("CI", "Gatekeeper")) else title[0].lower() + title[1:]
