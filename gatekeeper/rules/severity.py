"""Applies a project's `[severity]` table. Nothing else reads that table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gatekeeper.core.settings import Config
from gatekeeper.report import Finding, Severity

_FIXED = ("verifiers/required",)  # the caller asked for it, so the project's settings cannot waive it
_SPECIAL_CASE_OF = {"integrity/snapshot-changed": "integrity/old-test-fails"}


def severity_of(rule: str, default: Severity, config: Config) -> Severity | None:
    """The severity that the project gives a finding of this rule; None if the rule is off."""
    if rule in _FIXED:
        return default
    level = config.severity.get(rule) or config.severity.get(_SPECIAL_CASE_OF.get(rule, rule))
    return None if level == "off" else Severity(level or default)


def with_severities(findings: Iterable[Finding], config: Config) -> list[Finding]:
    """The findings at the project's severities, without those whose rule is off."""
    levels = ((found, severity_of(found.rule, found.severity, config)) for found in findings)
    return [replace(found, severity=level) for found, level in levels if level]
